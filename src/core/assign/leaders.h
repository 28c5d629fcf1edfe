/*
 * The race among centres for a lone row, for *.simd.c files.
 */
#ifndef KM_LEADERS_H
#define KM_LEADERS_H

#include <math.h>
#include <stdbool.h>

#include "core/simd/vector.h"

/* In each lane, the two least costs so far, and the first slot of the vector with the least. */
typedef struct KmLeaders
{
	Floats first;
	Floats second;
	Ints slots;
} KmLeaders;

ALWAYS_INLINE KmLeaders
no_leaders(void)
{
	return (KmLeaders){floats_of(INFINITY), floats_of(INFINITY), ints_of(0)};
}

ALWAYS_INLINE void
enter_race(KmLeaders *leaders, Floats costs, int first_slot)
{
	leaders->slots = ints_select(costs < leaders->first, ints_of(first_slot), leaders->slots);
	leaders->second = floats_min(leaders->second, floats_max(leaders->first, costs));
	leaders->first = floats_min(leaders->first, costs);
}

ALWAYS_INLINE int
leading_slot(const KmLeaders *leaders, float least)
{
	int lane = __builtin_ctz(mask_bits(leaders->first == least));

	return leaders->slots[lane] + lane;
}

/* Whether only one cost is within a limit, which the least of them is. */
ALWAYS_INLINE bool
leads_alone(const KmLeaders *leaders, float limit)
{
	uint32_t lanes = mask_bits(leaders->first <= limit);

	return ((lanes & (lanes - 1)) | mask_bits(leaders->second <= limit)) == 0;
}

#endif

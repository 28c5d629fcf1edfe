/*
 * The rows of highest priority, out of any number that are offered in any number of places.
 *
 * With a priority of size / u, for a uniform random u, this is priority sampling (Duffield, Lund
 * and Thorup, 2007): each row that stays had the chance min(1, size / threshold).  The result does
 * not depend on the order of offers or merges.
 */
#ifndef KM_RESERVOIR_H
#define KM_RESERVOIR_H

#include "core/base/codec.h"

typedef struct KmEntry
{
	double priority;
	double identity; /* of entries equal in this and in priority, only one stays */
	double size;
	double weight;
	double cells[]; /* may be NaN */
} KmEntry;

typedef struct KmReservoir
{
	KmEnv *env;
	int width;
	int capacity;
	double threshold; /* only a higher priority gets in */

	int n_entries; /* may pass the capacity until km_reservoir_settle */
	int n_allocated;
	double *entries;
} KmReservoir;

static inline KmEntry *
km_reservoir_entry(const KmReservoir *reservoir, int index)
{
	return (KmEntry *) ((char *) reservoir->entries +
						(sizeof(KmEntry) + sizeof(double) * reservoir->width) * index);
}

/* Makes room for an entry whose priority is above the threshold.  The caller fills it. */
extern KmEntry *km_reservoir_add(KmReservoir *reservoir);
/* Sorts the entries, highest first, and drops those past the capacity. */
extern void km_reservoir_settle(KmReservoir *reservoir);
/* Both must have the same width and capacity. */
extern void km_reservoir_merge(KmReservoir *reservoir, const KmReservoir *other);
/* Settles it before writing.  To read, set only "env". */
extern void km_reservoir_visit(KmCodec *codec, KmReservoir *reservoir);

/* The most rows that a reservoir of this width may hold. */
extern int km_reservoir_limit(int width);

#endif

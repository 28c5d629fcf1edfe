/*
 * One point against many that are stored by column, for *.simd.c files.
 */
#ifndef KM_SWEEP_H
#define KM_SWEEP_H

#include <stddef.h>

#include "core/simd/vector.h"

#define SWEEP_VECTORS 4
#define VECTOR_AT(array, index) (*(Doubles *) ((array) + (index)))

/* Eight running sums, added up thus, give equal bits for any number of lanes. */
ALWAYS_INLINE double
sum_of_eight(const double *sums)
{
	return ((sums[0] + sums[4]) + (sums[2] + sums[6])) +
		   ((sums[1] + sums[5]) + (sums[3] + sums[7]));
}

typedef enum SweepTerm
{
	SWEEP_SQUARED,
	SWEEP_ABSOLUTE,
	SWEEP_PRODUCT
} SweepTerm;

ALWAYS_INLINE Doubles
sweep_term(SweepTerm term, double value, Doubles others)
{
	Doubles difference = others - value;

	if (term == SWEEP_PRODUCT)
		return others * value;
	if (term == SWEEP_SQUARED)
		return difference * difference;
	return doubles_abs(difference);
}

ALWAYS_INLINE void
sweep_tile(SweepTerm term, const double *point, int dims, const double *columns, size_t stride,
		   int n_vectors, double *sums)
{
	Doubles tile[SWEEP_VECTORS] = {0};

	for (int d = 0; d < dims; d++)
	{
		const Doubles *others = (const Doubles *) (columns + d * stride);

		UNROLL
		for (int v = 0; v < n_vectors; v++)
			tile[v] += sweep_term(term, point[d], others[v]);
	}
	UNROLL
	for (int v = 0; v < n_vectors; v++)
		((Doubles *) sums)[v] = tile[v];
}

/* sums[i] adds up the terms of point[d] and columns[d * stride + i], in the order of d. */
ALWAYS_INLINE void
sweep(SweepTerm term, const double *point, int dims, const double *columns, size_t stride,
	  int count, double *sums)
{
	int i = 0;

	for (; i + SWEEP_VECTORS * DOUBLE_LANES <= count; i += SWEEP_VECTORS * DOUBLE_LANES)
		sweep_tile(term, point, dims, columns + i, stride, SWEEP_VECTORS, sums + i);
	for (; i + DOUBLE_LANES <= count; i += DOUBLE_LANES)
		sweep_tile(term, point, dims, columns + i, stride, 1, sums + i);
	for (; i < count; i++)
	{
		sums[i] = 0;
		for (int d = 0; d < dims; d++)
			sums[i] += sweep_term(term, point[d], doubles_of(columns[d * stride + i]))[0];
	}
}

#endif

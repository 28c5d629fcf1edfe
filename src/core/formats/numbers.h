/*
 * Converting and checking runs of stored numbers.  Sources may have any alignment.
 */
#ifndef KM_NUMBERS_H
#define KM_NUMBERS_H

#include "core/base/env.h"
#include "core/simd/dispatch.h"

typedef struct KmNumberKernels
{
	void (*from_halves)(const void *source, int count, double *cells);
	void (*from_floats)(const void *source, int count, double *cells);
	void (*from_int16s)(const void *source, int count, double *cells);
	void (*from_int32s)(const void *source, int count, double *cells);

	/* Returns whether all are finite. */
	bool (*copy_floats)(const void *source, int count, float *cells);
	/* False if any cell is NaN, or larger than KM_MAX_MAGNITUDE in size. */
	bool (*are_in_range)(const double *cells, int count);
} KmNumberKernels;

KM_SIMD_DECLARE(KmNumberKernels, km_number_kernels);

#endif

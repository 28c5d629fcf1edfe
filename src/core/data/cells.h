/*
 * Kernels that convert between the cell types of a store.
 */
#ifndef KM_CELLS_H
#define KM_CELLS_H

#include "core/data/store.h"
#include "core/simd/dispatch.h"

typedef struct KmCellKernels
{
	/* The narrowest type that holds these cells without loss. */
	KmCellType (*narrowest)(const void *cells, KmCellType type, size_t count);
	/* The two arrays must not overlap. */
	void (*convert)(const void *cells, KmCellType type, size_t count, void *out,
					KmCellType out_type);
	/* out[i] = (cells[i] - shift[i % period]) * factor[i % period] */
	void (*scale)(const void *cells, KmCellType type, size_t count, const double *shift,
				  const double *factor, size_t period, double *out);
} KmCellKernels;

KM_SIMD_DECLARE(KmCellKernels, km_cell_kernels);

#endif

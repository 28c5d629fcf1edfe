/*
 * Kernels that convert between the cell types of a store.
 */
#ifndef KM_CELLS_H
#define KM_CELLS_H

#include "core/data/store.h"
#include "core/simd/dispatch.h"

/* Which cells to widen to float64, and how. */
typedef struct KmWidening
{
	const int32_t *picks; /* numbers of runs; NULL for a single one */
	int n_runs;
	size_t run_length;
	/* Unless NULL, cell i of a run becomes (cell - shifts[i % period]) * factors[i % period]. */
	const double *shifts;
	const double *factors;
	size_t period;
} KmWidening;

typedef struct KmCellKernels
{
	/* The narrowest type that holds these cells without loss. */
	KmCellType (*narrowest)(const void *cells, KmCellType type, size_t count);
	/* The two arrays must not overlap. */
	void (*convert)(const void *cells, KmCellType type, size_t count, void *out,
					KmCellType out_type);
	void (*widen)(const void *cells, KmCellType type, const KmWidening *widening, double *out);
} KmCellKernels;

KM_SIMD_DECLARE(KmCellKernels, km_cell_kernels);

#endif

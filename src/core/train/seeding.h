/*
 * Kernels for k-means++, over float32 points laid out by column.
 */
#ifndef KM_SEEDING_H
#define KM_SEEDING_H

#include "core/base/env.h"
#include "core/simd/dispatch.h"

/* Points lie in panels of this many, each dims x KM_PANEL. */
#define KM_PANEL 32
/* Candidates are measured this many at a time. */
#define KM_CANDIDATE_STEP 2

typedef struct KmSeedingKernels
{
	/* costs[c * stride + i]: from candidate c, which is row-major, to point i of the panel. */
	void (*panel_costs)(const float *panel, const float *candidates, int n_candidates, int dims,
						float *costs, size_t stride);
	/* The sum of weights times the lesser of two costs.  "count" is a number of whole panels. */
	double (*potential)(const float *weights, const float *least, const float *costs, size_t count);
	/* Lowers "least" to "costs", and leaves each panel's weighted sum of it in "panel_sums". */
	void (*lower)(const float *weights, float *least, const float *costs, size_t count,
				  double *panel_sums);
} KmSeedingKernels;

KM_SIMD_DECLARE(KmSeedingKernels, km_seeding_kernels);

#endif

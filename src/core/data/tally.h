/*
 * One batch's share of KmStats.  It holds only the clusters that the batch touched, so its cost
 * does not grow with k.
 */
#ifndef KM_TALLY_H
#define KM_TALLY_H

#include "core/data/stats.h"
#include "core/simd/dispatch.h"

typedef struct KmTally
{
	int n_entries;
	int32_t *entry_of; /* by centre; -1 if untouched */
	int32_t *center_of;
	double *entries;
} KmTally;

typedef struct KmTallyKernels
{
	/* A tally lives in a task's partial result.  "max_adds" is the most rows that it will take. */
	size_t (*size)(const KmCenters *centers, int max_adds);
	KmTally *(*begin)(void *buffer, const KmCenters *centers, int max_adds);
	/* Adds rows with a sign of 1, or takes them out with -1.  Skips those whose centre is -1. Costs
	 * are squared, whatever the norm. */
	void (*add)(KmTally *tally, const KmCenters *centers, const double *points,
				const double *weights, const int32_t *nearest, int n_rows, double sign);
	void (*merge)(KmStats *stats, const KmTally *tally);
} KmTallyKernels;

KM_SIMD_DECLARE(KmTallyKernels, km_tally_kernels);

#endif

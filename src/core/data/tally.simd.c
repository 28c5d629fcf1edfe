#include "core/data/tally.h"

#include <string.h>

#include "core/assign/cost.h"
#include "core/base/threads.h"

enum
{
	ENTRY_SIZE,
	ENTRY_WEIGHT,
	ENTRY_COST,
	N_ENTRY_TOTALS = 4
};

static KmTally *
carve_tally(KmCarver *carver, const KmCenters *centers, int max_adds)
{
	size_t max_entries = KM_MIN(centers->k, max_adds);
	KmTally *place = KM_CARVE(carver, KmTally, 1);
	KmTally tally = {0};

	tally.entry_of = KM_CARVE(carver, int32_t, centers->k);
	tally.center_of = KM_CARVE(carver, int32_t, max_entries);
	tally.entries = KM_CARVE(carver, double, max_entries *(centers->dims + N_ENTRY_TOTALS));
	if (place != NULL)
		*place = tally;
	return place;
}

static size_t
size(const KmCenters *centers, int max_adds)
{
	KmCarver carver = {0};

	(void) carve_tally(&carver, centers, max_adds);
	return carver.used;
}

static KmTally *
begin(void *buffer, const KmCenters *centers, int max_adds)
{
	KmCarver carver = {buffer};
	KmTally *tally = carve_tally(&carver, centers, max_adds);

	memset(tally->entry_of, -1, sizeof(int32_t) * centers->k);
	return tally;
}

static int32_t
new_entry(KmTally *tally, int32_t center, size_t stride)
{
	int32_t entry = tally->n_entries++;

	tally->entry_of[center] = entry;
	tally->center_of[entry] = center;
	memset(tally->entries + entry * stride, 0, sizeof(double) * stride);
	return entry;
}

ALWAYS_INLINE void
add_rows(KmTally *tally, const KmCenters *centers, const double *points, const double *weights,
		 const int32_t *nearest, int n_rows, double sign, int dims)
{
	size_t stride = (size_t) dims + N_ENTRY_TOTALS;
	const int32_t *entry_of = tally->entry_of;
	const double *center_points = centers->points;
	double *entries = tally->entries;

	for (size_t row = 0; row < (size_t) n_rows; row++)
	{
		const double *restrict point = points + row * dims;
		const double *restrict center;
		double *restrict sums;
		double weight = sign * weights[row];
		double cost;
		int32_t entry;

		if (nearest[row] < 0)
			continue;
		entry = entry_of[nearest[row]];
		if (__builtin_expect(entry < 0, false))
			entry = new_entry(tally, nearest[row], stride);
		center = center_points + (size_t) nearest[row] * dims;
		sums = entries + entry * stride;
		cost = exact_cost(KM_NORM_SQUARED, point, center, dims);
		if (centers->norm != KM_NORM_SQUARED)
			cost = km_cost(centers->norm, point, center, dims);
		for (int i = 0; i < dims; i++)
		{
			sums[i] += weight * (point[i] - center[i]);
		}
		sums[dims + ENTRY_SIZE] += sign;
		sums[dims + ENTRY_WEIGHT] += weight;
		sums[dims + ENTRY_COST] += weight * cost;
	}
}

static void
add(KmTally *tally, const KmCenters *centers, const double *points, const double *weights,
	const int32_t *nearest, int n_rows, double sign)
{
	WITH_CONSTANT_DIMS(centers->dims, add_rows, tally, centers, points, weights, nearest, n_rows,
					   sign)
}

static void
merge(KmStats *stats, const KmTally *tally)
{
	int dims = stats->dims;

	for (size_t entry = 0; entry < (size_t) tally->n_entries; entry++)
	{
		const double *restrict sums = tally->entries + entry * (dims + N_ENTRY_TOTALS);
		int32_t center = tally->center_of[entry];
		double *restrict pull = km_pull(stats, center);

		for (int i = 0; i < dims; i++)
			pull[i] += sums[i];
		stats->size[center] += (int64_t) sums[dims + ENTRY_SIZE];
		stats->weight[center] += sums[dims + ENTRY_WEIGHT];
		stats->cost[center] += sums[dims + ENTRY_COST];
	}
}

const KmTallyKernels KM_SIMD_NAME(km_tally_kernels) = {size, begin, add, merge};

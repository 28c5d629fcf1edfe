#include "core/quality/distances.h"

#include "core/base/env.h"
#include "core/simd/vector.h"

#define TILE_VECTORS 2
#define TILE_POINTS (TILE_VECTORS * DOUBLE_LANES)
#define ROWS_AT_ONCE 4
/* Rows are taken in chunks that stay in the second-level cache while every tile visits them. */
#define CHUNK_CELLS 16384

ALWAYS_INLINE Doubles
add_cost(KmMetric metric, Doubles difference, Doubles cost)
{
	if (metric == KM_METRIC_MANHATTAN)
		return cost + doubles_abs(difference);
	return doubles_multiply_add(difference, difference, cost);
}

ALWAYS_INLINE Doubles
distances_of(KmMetric metric, Doubles costs)
{
	if (metric == KM_METRIC_EUCLIDEAN)
		return doubles_sqrt(costs);
	UNROLL
	for (int lane = 0; lane < DOUBLE_LANES; lane++)
		costs[lane] = km_metric_distance(metric, costs[lane]);
	return costs;
}

/* "metric" and "n_rows" are constants wherever this is inlined. */
ALWAYS_INLINE void
add_rows(KmMetric metric, const Doubles *tile, int dims, const double *rows, const double *weights,
		 int n_rows, Doubles *sums)
{
	Doubles costs[ROWS_AT_ONCE][TILE_VECTORS] = {{{0}}};

	for (int d = 0; d < dims; d++)
	{
		UNROLL
		for (int r = 0; r < n_rows; r++)
		{
			Doubles value = doubles_of(rows[(size_t) r * dims + d]);

			UNROLL
			for (int v = 0; v < TILE_VECTORS; v++)
				costs[r][v] = add_cost(metric, tile[d * TILE_VECTORS + v] - value, costs[r][v]);
		}
	}
	UNROLL
	for (int r = 0; r < n_rows; r++)
	{
		UNROLL
		for (int v = 0; v < TILE_VECTORS; v++)
			sums[v] = doubles_multiply_add(distances_of(metric, costs[r][v]),
										   doubles_of(weights[r]), sums[v]);
	}
}

ALWAYS_INLINE void
add_chunk(KmMetric metric, const KmTiles *tiles, const double *rows, const double *weights,
		  int n_rows, double *sums)
{
	int dims = tiles->dims;

	for (int t = 0; t < tiles->count; t++)
	{
		const Doubles *tile = (const Doubles *) (tiles->cells + (size_t) t * dims * TILE_POINTS);
		Doubles chunk_sums[TILE_VECTORS] = {{0}};
		int r = 0;

		for (; r + ROWS_AT_ONCE <= n_rows; r += ROWS_AT_ONCE)
			add_rows(metric, tile, dims, rows + (size_t) r * dims, weights + r, ROWS_AT_ONCE,
					 chunk_sums);
		for (; r < n_rows; r++)
			add_rows(metric, tile, dims, rows + (size_t) r * dims, weights + r, 1, chunk_sums);
		for (int v = 0; v < TILE_VECTORS; v++)
			((Doubles *) sums)[t * TILE_VECTORS + v] += chunk_sums[v];
	}
}

static void
add_distances(KmMetric metric, const KmTiles *tiles, const double *rows, const double *weights,
			  int n_rows, double *sums)
{
	int chunk_rows = KM_ROUND_UP(CHUNK_CELLS / tiles->dims, ROWS_AT_ONCE);

	for (int first = 0; first < n_rows; first += chunk_rows)
	{
		const double *chunk = rows + (size_t) first * tiles->dims;
		int count = KM_MIN(chunk_rows, n_rows - first);

		if (metric == KM_METRIC_COSINE)
			add_chunk(KM_METRIC_COSINE, tiles, chunk, weights + first, count, sums);
		else if (metric == KM_METRIC_MANHATTAN)
			add_chunk(KM_METRIC_MANHATTAN, tiles, chunk, weights + first, count, sums);
		else if (metric == KM_METRIC_HAVERSINE)
			add_chunk(KM_METRIC_HAVERSINE, tiles, chunk, weights + first, count, sums);
		else
			add_chunk(KM_METRIC_EUCLIDEAN, tiles, chunk, weights + first, count, sums);
	}
}

const KmDistanceKernels KM_SIMD_NAME(km_distance_kernels) = {TILE_POINTS, add_distances};

#include "core/quality/distances.h"

#include "core/base/env.h"
#include "core/simd/vector.h"

#define TILE_VECTORS 2
#define TILE_POINTS (TILE_VECTORS * DOUBLE_LANES)
#define DIFFERENCE_ROWS 4
#define PRODUCT_ROWS 6
/* From this width, half the arithmetic of dot products is worth checking them for. */
#define PRODUCT_DIMS 24
/* A cost this far below the squared lengths has lost too many digits to cancellation. */
#define LEAST_COST_SHARE 1e-4
/* Rows are taken in chunks that stay in the second-level cache while every tile visits them. */
#define CHUNK_CELLS 16384
#define SERIES_TERMS 16

/* One tile's visit to some rows. */
typedef struct Visit
{
	const Doubles *tile;
	const Doubles *squares;
	const KmWeightedRows *rows;
	int dims;
	Doubles sums[TILE_VECTORS];
} Visit;

/* By its series, after halving the angle where that would converge slowly.  "x" is in [0, 1]. */
ALWAYS_INLINE Doubles
arc_sines(Doubles x)
{
	Longs is_large = (Longs) (x > 0.5);
	Doubles small = doubles_select(is_large, doubles_sqrt((1 - x) / 2), x);
	Doubles sum = doubles_of(1);

	UNROLL
	for (int odd = 2 * SERIES_TERMS - 1; odd > 0; odd -= 2)
		sum = doubles_multiply_add(small * small * (odd * odd / ((odd + 1.0) * (odd + 2))), sum,
								   doubles_of(1));
	return doubles_select(is_large, M_PI / 2 - 2 * small * sum, small * sum);
}

/* In what follows, "metric" and "n_rows" are constants wherever a function is inlined. */

/* km_metric_distance, for each lane. */
ALWAYS_INLINE Doubles
distances_of(KmMetric metric, Doubles costs)
{
	if (metric == KM_METRIC_HAVERSINE)
		return 2 * KM_EARTH_RADIUS_METERS *
			   arc_sines(doubles_min(doubles_sqrt(costs) / 2, doubles_of(1)));
	if (metric == KM_METRIC_COSINE)
		return costs / 2;
	return metric == KM_METRIC_MANHATTAN ? costs : doubles_sqrt(costs);
}

ALWAYS_INLINE void
add_costs(KmMetric metric, Visit *visit, int first, int n_rows, Doubles (*costs)[TILE_VECTORS])
{
	UNROLL
	for (int r = 0; r < n_rows; r++)
	{
		UNROLL
		for (int v = 0; v < TILE_VECTORS; v++)
			visit->sums[v] =
				doubles_multiply_add(distances_of(metric, costs[r][v]),
									 doubles_of(visit->rows->weights[first + r]), visit->sums[v]);
	}
}

ALWAYS_INLINE Doubles
add_term(KmMetric metric, bool is_product, Doubles a, Doubles b, Doubles sum)
{
	if (is_product)
		return doubles_multiply_add(a, b, sum);
	if (metric == KM_METRIC_MANHATTAN)
		return sum + doubles_abs(a - b);
	return doubles_multiply_add(a - b, a - b, sum);
}

ALWAYS_INLINE void
sum_terms(KmMetric metric, bool is_product, const Visit *visit, int first, int n_rows,
		  Doubles (*sums)[TILE_VECTORS])
{
	const double *rows = visit->rows->points + (size_t) first * visit->dims;

	for (size_t d = 0; d < (size_t) visit->dims; d++)
	{
		UNROLL
		for (int r = 0; r < n_rows; r++)
		{
			Doubles value = doubles_of(rows[(size_t) r * visit->dims + d]);

			UNROLL
			for (int v = 0; v < TILE_VECTORS; v++)
				sums[r][v] = add_term(metric, is_product, visit->tile[d * TILE_VECTORS + v], value,
									  sums[r][v]);
		}
	}
}

ALWAYS_INLINE void
add_by_differences(KmMetric metric, Visit *visit, int first, int n_rows)
{
	Doubles costs[DIFFERENCE_ROWS][TILE_VECTORS] = {{{0}}};

	sum_terms(metric, false, visit, first, n_rows, costs);
	add_costs(metric, visit, first, n_rows, costs);
}

/* Returns false, and adds nothing, if some pair lies too close for this. */
ALWAYS_INLINE bool
add_by_products(KmMetric metric, Visit *visit, int first)
{
	Doubles costs[PRODUCT_ROWS][TILE_VECTORS] = {{{0}}};
	Longs is_close = {0};

	sum_terms(metric, true, visit, first, PRODUCT_ROWS, costs);
	UNROLL
	for (int r = 0; r < PRODUCT_ROWS; r++)
	{
		UNROLL
		for (int v = 0; v < TILE_VECTORS; v++)
		{
			Doubles squares = visit->squares[v] + visit->rows->squares[first + r];

			costs[r][v] = squares - 2 * costs[r][v];
			is_close |= (Longs) (costs[r][v] < LEAST_COST_SHARE * squares);
		}
	}
	if (mask_bits((Ints) is_close) != 0)
		return false;
	add_costs(metric, visit, first, PRODUCT_ROWS, costs);
	return true;
}

ALWAYS_INLINE void
add_rows(KmMetric metric, Visit *visit, int first, int end)
{
	/* After one close pair more are likely, so the rest of the chunk goes by differences. */
	if (metric != KM_METRIC_MANHATTAN && visit->dims >= PRODUCT_DIMS)
	{
		while (first + PRODUCT_ROWS <= end && add_by_products(metric, visit, first))
			first += PRODUCT_ROWS;
	}
	for (; first + DIFFERENCE_ROWS <= end; first += DIFFERENCE_ROWS)
		add_by_differences(metric, visit, first, DIFFERENCE_ROWS);
	for (; first < end; first++)
		add_by_differences(metric, visit, first, 1);
}

ALWAYS_INLINE void
add_chunk(KmMetric metric, const KmTiles *tiles, const KmWeightedRows *rows, int first, int end,
		  double *sums)
{
	for (size_t t = 0; t < (size_t) tiles->count; t++)
	{
		Visit visit = {.tile = (const Doubles *) (tiles->cells + t * tiles->dims * TILE_POINTS),
					   .squares = (const Doubles *) tiles->squares + t * TILE_VECTORS,
					   .rows = rows,
					   .dims = tiles->dims};

		add_rows(metric, &visit, first, end);
		for (int v = 0; v < TILE_VECTORS; v++)
			((Doubles *) sums)[t * TILE_VECTORS + v] += visit.sums[v];
	}
}

static void
add_distances(KmMetric metric, const KmTiles *tiles, const KmWeightedRows *rows, int first, int end,
			  double *sums)
{
	int chunk_rows = KM_ROUND_UP(CHUNK_CELLS / tiles->dims, 2 * PRODUCT_ROWS);

	for (; first < end; first += chunk_rows)
	{
		int chunk_end = KM_MIN(first + chunk_rows, end);

		if (metric == KM_METRIC_COSINE)
			add_chunk(KM_METRIC_COSINE, tiles, rows, first, chunk_end, sums);
		else if (metric == KM_METRIC_MANHATTAN)
			add_chunk(KM_METRIC_MANHATTAN, tiles, rows, first, chunk_end, sums);
		else if (metric == KM_METRIC_HAVERSINE)
			add_chunk(KM_METRIC_HAVERSINE, tiles, rows, first, chunk_end, sums);
		else
			add_chunk(KM_METRIC_EUCLIDEAN, tiles, rows, first, chunk_end, sums);
	}
}

const KmDistanceKernels KM_SIMD_NAME(km_distance_kernels) = {TILE_POINTS, add_distances};

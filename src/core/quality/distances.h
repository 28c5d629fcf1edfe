/*
 * The silhouette's inner loop: weighted sums of distances from a few points to many rows.
 *
 * It subtracts before it squares, in float64, so near pairs keep their digits.
 */
#ifndef KM_DISTANCES_H
#define KM_DISTANCES_H

#include "core/simd/dispatch.h"
#include "core/space/metric.h"

#define KM_MAX_TILE_POINTS 16

/* Points in groups of "tile_points".  Each tile holds its points by column: dims x tile_points. */
typedef struct KmTiles
{
	const double *cells;
	int count;
	int dims;
} KmTiles;

typedef struct KmDistanceKernels
{
	int tile_points;
	/* Adds, for each point, the sum of weight * distance over the row-major "rows" to its sum. */
	void (*add_distances)(KmMetric metric, const KmTiles *tiles, const double *rows,
						  const double *weights, int n_rows, double *sums);
} KmDistanceKernels;

KM_SIMD_DECLARE(KmDistanceKernels, km_distance_kernels);

#endif

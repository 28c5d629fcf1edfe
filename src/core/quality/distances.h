/*
 * The silhouette's inner loop: weighted sums of distances from a few points to many rows, in
 * float64.  Each distance is good to about eleven digits or more.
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
	const double *squares; /* each point's squared length */
	int count;
	int dims;
} KmTiles;

typedef struct KmWeightedRows
{
	const double *points; /* row-major */
	const double *squares;
	const double *weights;
} KmWeightedRows;

typedef struct KmDistanceKernels
{
	int tile_points;
	/* Adds to each point's sum that of weight * distance over the rows from "first" up to "end". */
	void (*add_distances)(KmMetric metric, const KmTiles *tiles, const KmWeightedRows *rows,
						  int first, int end, double *sums);
} KmDistanceKernels;

KM_SIMD_DECLARE(KmDistanceKernels, km_distance_kernels);

#endif

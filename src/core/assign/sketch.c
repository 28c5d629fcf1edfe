#include "core/assign/sketch.h"

#include <math.h>
#include <string.h>

#include "core/assign/screen.h"
#include "core/linear/matrix.h"

#define N_DIRECTIONS (KM_SKETCH_DIMS - 1)
#define FEWEST_CENTERS 128
#define FEWEST_DIMS 64
#define POWER_STEPS 4
/* A float64 cost takes as long as this many centres of the int16 screen. */
#define COST_OF_SURVIVOR 8

/*
 * The length of the rest is the root of a difference of squares, so it is good to a few millionths
 * of the point's length.  Rounding to float32 loses less.
 */
#define RELATIVE_ERROR 3e-5
#define ABSOLUTE_ERROR 0x1p-20

/* Sketches, bounds and lengths are in the screen's narrow units. */
struct KmSketches
{
	const KmCenters *centers;
	double *axes; /* dims x KM_SKETCH_DIMS: a direction, or zeros, per column */
	float *tiles;
	double *offset;
	float *bounds;
	int32_t *survivors;
};

bool
km_sketches_may_pay(const KmCenters *centers)
{
	return km_can_screen(centers) && centers->k >= FEWEST_CENTERS && centers->dims >= FEWEST_DIMS;
}

static const double *
from_origin(const KmSketches *sketches, const double *point)
{
	const KmScreen *screen = sketches->centers->screen;
	int dims = sketches->centers->dims;
	double *offset = memcpy(sketches->offset, point, sizeof(double) * dims);

	km_matrix()->add_scaled(offset, -1, screen->origin, dims);
	return offset;
}

/* Zeroes a row that lies in the span of those before it. */
static void
orthonormalize(double *rows, int dims)
{
	for (size_t i = 0; i < N_DIRECTIONS; i++)
	{
		double *row = rows + i * dims;

		km_normalize(row, dims);
		/* The second round takes out what rounding left of the first. */
		for (size_t step = 0; step < 2 * i; step++)
		{
			const double *earlier = rows + step % i * dims;

			km_matrix()->add_scaled(row, -km_matrix()->dot(row, earlier, dims), earlier, dims);
		}
		if (!(km_matrix()->dot(row, row, dims) > 1e-12))
			memset(row, 0, sizeof(double) * dims);
		km_normalize(row, dims);
	}
}

/* Any orthonormal directions give true bounds, so a rough guess at the principal ones will do. */
static void
find_axes(KmEnv *env, const KmSketches *sketches)
{
	const KmCenters *centers = sketches->centers;
	int dims = centers->dims;
	double square_unit = centers->screen->unit * centers->screen->unit;
	size_t size = sizeof(double) * KM_SKETCH_DIMS * dims;
	double *rows = km_alloc_zero(env, size);
	double *next = km_alloc(env, size);

	for (int i = 0; i < N_DIRECTIONS; i++)
		km_matrix()->add_scaled(
			rows + (size_t) i * dims, centers->screen->unit,
			from_origin(sketches, km_center(centers, i * centers->k / N_DIRECTIONS)), dims);
	for (int step = 0; step < POWER_STEPS; step++)
	{
		orthonormalize(rows, dims);
		memset(next, 0, size);
		for (int j = 0; j < centers->k; j++)
		{
			const double *center = from_origin(sketches, km_center(centers, j));

			km_attend(env);
			for (size_t i = 0; i < N_DIRECTIONS; i++)
				km_matrix()->add_scaled(
					next + i * dims, square_unit * km_matrix()->dot(center, rows + i * dims, dims),
					center, dims);
		}
		memcpy(rows, next, size);
	}
	orthonormalize(rows, dims);
	km_transpose(rows, KM_SKETCH_DIMS, dims, sketches->axes);
	km_free(env, rows);
	km_free(env, next);
}

/* Returns the point's length, or NaN if it is too long for a sketch. */
static double
sketch_point(const KmSketches *sketches, const double *point, float *sketch, size_t step)
{
	int dims = sketches->centers->dims;
	double unit = sketches->centers->screen->unit;
	const double *offset = from_origin(sketches, point);
	double square_length = km_matrix()->dot(offset, offset, dims) * unit * unit;
	double square_rest = square_length;
	double along[KM_SKETCH_DIMS] = {0};

	if (!(square_length <= KM_MOST_SQUARE_NORM))
		return NAN;
	km_matrix()->add_product(along, (KmStrided){offset, 0, 1}, sketches->axes, 1, dims,
							 KM_SKETCH_DIMS);
	for (size_t i = 0; i < N_DIRECTIONS; i++)
	{
		along[i] *= unit;
		square_rest -= along[i] * along[i];
		sketch[i * step] = (float) along[i];
	}
	sketch[N_DIRECTIONS * step] = (float) sqrt(KM_MAX(square_rest, 0));
	return sqrt(square_length);
}

KmSketches *
km_sketches_create(KmEnv *env, const KmCenters *centers)
{
	KmSketches *sketches = KM_NEW(env, KmSketches, 1);
	size_t n_slots = centers->screen->n_slots;

	sketches->centers = centers;
	sketches->axes = KM_NEW(env, double, KM_SKETCH_DIMS *(size_t) centers->dims);
	sketches->tiles = KM_NEW_ZERO(env, float, KM_SKETCH_DIMS *n_slots);
	sketches->offset = KM_NEW(env, double, centers->dims);
	sketches->bounds = KM_NEW(env, float, n_slots);
	sketches->survivors = KM_NEW(env, int32_t, n_slots);
	find_axes(env, sketches);
	for (size_t j = 0; j < n_slots; j++)
	{
		float *sketch = sketches->tiles + j / KM_TILE * KM_TILE * KM_SKETCH_DIMS + j % KM_TILE;

		km_attend(env);
		/* The unit keeps every centre short enough. */
		if (j < (size_t) centers->k)
			(void) sketch_point(sketches, km_center(centers, (int) j), sketch, KM_TILE);
		else
			sketch[0] = INFINITY;
	}
	return sketches;
}

/* A centre whose bound is larger costs more than "cost" from a point of this length. */
static float
bound_limit(const KmSketches *sketches, double cost, double length)
{
	double distance = sqrt(cost) * sketches->centers->screen->unit;

	distance += RELATIVE_ERROR * (length + 2 * distance) + ABSOLUTE_ERROR;
	return (float) (distance * distance);
}

int32_t
km_sketches_nearest(KmSketches *sketches, const double *point)
{
	const KmCenters *centers = sketches->centers;
	int n_slots = centers->screen->n_slots;
	int allowance = centers->k / COST_OF_SURVIVOR;
	float sketch[KM_SKETCH_DIMS];
	double length = sketch_point(sketches, point, sketch, 1);
	int32_t likeliest;
	int32_t best;
	double best_cost;
	float limit;
	int n_survivors;

	if (isnan(length))
		return -1;
	best = likeliest =
		km_sketch_kernels()->measure(sketches->tiles, n_slots, sketch, sketches->bounds);
	best_cost = km_cost(KM_NORM_SQUARED, point, km_center(centers, best), centers->dims);
	limit = bound_limit(sketches, best_cost, length);
	n_survivors = km_sketch_kernels()->list(sketches->bounds, n_slots, limit, sketches->survivors);
	for (int i = 0; i < n_survivors; i++)
	{
		int32_t index = sketches->survivors[i];
		double cost;

		if (index == likeliest || sketches->bounds[index] > limit)
			continue;
		if (allowance-- == 0)
			return -1;
		cost = km_cost(KM_NORM_SQUARED, point, km_center(centers, index), centers->dims);
		if (cost < best_cost || (cost == best_cost && index < best))
		{
			best = index;
			best_cost = cost;
			limit = bound_limit(sketches, cost, length);
		}
	}
	return best;
}

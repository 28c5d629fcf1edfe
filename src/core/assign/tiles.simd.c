/*
 * Assignment in many dimensions: int16 dot products of a few rows with 16 centres at a time, which
 * is twice float32's arithmetic per instruction from half the memory.
 *
 * |x|^2 + |c|^2 - 2 x.c is then off by at most e (|x|^2 + |c|^2), where e is the sum of the two
 * relative rounding errors.  So each cost is an interval, and where a rival's interval overlaps
 * that of the row's best centre, float64 decides.  Bounds kept between passes skip whole groups of
 * tiles, as in Yinyang k-means (Ding and others, 2015).
 */
#include <string.h>

#include "core/assign/cost.h"
#include "core/assign/quantize.h"
#include "core/base/threads.h"

#define TILE_VECTORS (KM_TILE / FLOAT_LANES)
#define TOGETHER (TILE_VECTORS == 4 ? 2 : TILE_VECTORS == 2 ? 4 : 8) /* rows per tile at a time */
#define ROUND_UP_FACTOR (1 + 0x1p-21F)
#define ROUND_DOWN_FACTOR (1 - 0x1p-21F)
/* Covers points that count as zero. */
#define ABSOLUTE_ERROR 0x1p-54F
#define UNKNOWN (-1)

/* One row's search for its nearest centre. */
typedef struct Contest
{
	float dot_factor; /* -2 times the row's step */
	float square_norm;
	float error;
	int32_t slot; /* of the best centre so far, or UNKNOWN */
	float low;    /* its cost lies between these, in narrow units */
	float high;
	double cost; /* or UNKNOWN, until it is needed */
	const double *point;
	const int32_t *pairs;
	float *lower; /* the row's bounds, or NULL */
} Contest;

typedef struct Workspace
{
	Contest *contests;
	int16_t *quantized;
	float *staging;
	int32_t *entrants; /* for each group, the rows that must try it */
} Workspace;

typedef struct Round
{
	const KmCenters *centers;
	const KmScreen *screen;
	int tiles_per_group;
	int n_pairs;
} Round;

static void
prepare(const KmCenters *centers)
{
	KmScreen *screen = centers->screen;
	int n_pairs = KM_CEIL_DIV(centers->dims, 2);
	int16_t *rounded = (int16_t *) (screen->staging + padded_dims(centers->dims));

	screen->relative_error = 0;
	for (int slot = 0; slot < screen->n_slots; slot++)
	{
		int32_t *lane =
			screen->tiles + (size_t) (slot / KM_TILE) * n_pairs * KM_TILE + slot % KM_TILE;
		Quantized center = {.square_norm = INFINITY};

		if (slot < centers->k)
			center = quantize(screen, km_center(centers, screen->center_at[slot]), centers->dims,
							  screen->staging, rounded);
		for (int pair = 0; pair < n_pairs; pair++)
			memcpy(&lane[(size_t) pair * KM_TILE], &rounded[(size_t) 2 * pair], sizeof(int32_t));
		screen->steps[slot] = center.step;
		screen->square_norms[slot] = center.square_norm;
		screen->relative_error = KM_MAX(screen->relative_error, center.relative_error);
	}
}

static Workspace
carve_workspace(KmCarver *carver, int dims, int max_rows)
{
	Workspace workspace;

	workspace.contests = KM_CARVE(carver, Contest, max_rows);
	workspace.quantized = KM_CARVE(carver, int16_t, (size_t) max_rows * padded_dims(dims));
	workspace.staging = KM_CARVE(carver, float, padded_dims(dims));
	workspace.entrants = KM_CARVE(carver, int32_t, (size_t) (max_rows + 16) * KM_MOST_GROUPS);
	return workspace;
}

static size_t
scratch_size(int dims, int max_rows)
{
	KmCarver carver = {0};

	(void) carve_workspace(&carver, dims, max_rows);
	return carver.used;
}

static double
cost_to_slot(const Round *round, const Contest *contest, int slot)
{
	return exact_cost(KM_NORM_SQUARED, contest->point,
					  km_center(round->centers, round->screen->center_at[slot]),
					  round->centers->dims);
}

ALWAYS_INLINE void
record_exact_cost(const Round *round, Contest *contest, double cost)
{
	float narrow = (float) (cost * round->screen->unit * round->screen->unit);

	contest->cost = cost;
	contest->low = narrow * ROUND_DOWN_FACTOR - ABSOLUTE_ERROR;
	contest->high = narrow * ROUND_UP_FACTOR + ABSOLUTE_ERROR;
}

ALWAYS_INLINE void
lower_bound_to(float *bound, float cost)
{
	float distance = sqrtf(KM_MAX(cost, 0)) * ROUND_DOWN_FACTOR;

	*bound = KM_MIN(*bound, distance);
}

/* Tries a centre whose cost is at least "low", which is no more than the best one's may be. */
static void
challenge(const Round *round, Contest *contest, int slot, float low)
{
	const KmScreen *screen = round->screen;
	float high = low + 2 * contest->error * (contest->square_norm + screen->square_norms[slot]) +
				 2 * ABSOLUTE_ERROR;
	double cost = UNKNOWN;

	if (high >= contest->low)
	{
		if (contest->cost == UNKNOWN)
			record_exact_cost(round, contest, cost_to_slot(round, contest, contest->slot));
		cost = cost_to_slot(round, contest, slot);
		if (cost > contest->cost ||
			(cost == contest->cost && screen->center_at[slot] > screen->center_at[contest->slot]))
			return;
	}
	if (contest->lower != NULL && contest->slot != UNKNOWN)
		lower_bound_to(&contest->lower[contest->slot / KM_TILE / round->tiles_per_group],
					   contest->low);
	contest->slot = slot;
	contest->cost = cost;
	contest->low = low;
	contest->high = high;
	if (cost != UNKNOWN)
		record_exact_cost(round, contest, cost);
}

/* The least of a tile's costs, leaving out one lane, which need not be in the tile. */
ALWAYS_INLINE float
least_but(const Floats *costs, int lane)
{
	Floats least = floats_of(INFINITY);

	UNROLL for (int v = 0; v < TILE_VECTORS; v++)
	{
		Ints is_left_out = lane_numbers() + v * FLOAT_LANES == lane;

		/* Clearing the sign of minus infinity raises that lane's cost to infinity. */
		least = floats_min(least, floats_max(costs[v], (Floats) (~(is_left_out & INT32_MIN) &
																 (Ints) floats_of(-INFINITY))));
	}
	return floats_least(least);
}

ALWAYS_INLINE uint32_t
lanes_up_to(const Floats *costs, float limit)
{
	uint32_t bits = 0;

	UNROLL for (int v = 0; v < TILE_VECTORS; v++)
	{
		bits |= mask_bits(costs[v] <= limit) << (v * FLOAT_LANES);
	}
	return bits;
}

/* Lets a tile's centres challenge, likeliest first.  Returns the least cost among the losers. */
static float
hold_challenges(const Round *round, Contest *contest, int first_slot, const Floats *costs,
				float least)
{
	const float *lows = (const float *) costs;
	unsigned own_lane = (unsigned) (contest->slot - first_slot);
	uint32_t tried = own_lane < KM_TILE ? 1U << own_lane : 0;
	uint32_t bits = lanes_up_to(costs, least) & ~tried;

	while (bits != 0)
	{
		int lane = __builtin_ctz(bits);

		challenge(round, contest, first_slot + lane, lows[lane]);
		tried |= 1U << lane;
		bits = lanes_up_to(costs, contest->high) & ~tried;
	}
	return least_but(costs, contest->slot - first_slot);
}

ALWAYS_INLINE void
judge_tile(const Round *round, Contest *contest, int tile, int group, const Ints *dots)
{
	const Floats *steps = (const Floats *) (round->screen->steps + (size_t) tile * KM_TILE);
	const Floats *square_norms =
		(const Floats *) (round->screen->square_norms + (size_t) tile * KM_TILE);
	float shrink = 1 - contest->error;
	float base = contest->square_norm * shrink - ABSOLUTE_ERROR;
	Floats costs[TILE_VECTORS];
	float least;

	UNROLL for (int v = 0; v < TILE_VECTORS; v++)
	{
		costs[v] = floats_multiply_add(
			__builtin_convertvector(dots[v], Floats) * steps[v], floats_of(contest->dot_factor),
			floats_multiply_add(square_norms[v], floats_of(shrink), floats_of(base)));
	}
	least = least_but(costs, contest->slot - tile * KM_TILE);
	if (least <= contest->high)
	{
		Floats spilled[TILE_VECTORS];

		memcpy(spilled, costs, sizeof(spilled));
		least = hold_challenges(round, contest, tile * KM_TILE, spilled, least);
	}
	if (contest->lower != NULL)
		lower_bound_to(&contest->lower[group], least);
}

ALWAYS_INLINE void
try_tile(const Round *round, Contest *contests, const int32_t *entrants, int tile, int group,
		 int n_rows)
{
	const Ints *centers =
		(const Ints *) (round->screen->tiles + (size_t) tile * round->n_pairs * KM_TILE);
	const int32_t *pairs[TOGETHER];
	Ints dots[TOGETHER][TILE_VECTORS];

	UNROLL for (int row = 0; row < n_rows; row++)
	{
		pairs[row] = contests[entrants[row]].pairs;
		UNROLL for (int v = 0; v < TILE_VECTORS; v++)
		{
			dots[row][v] = (Ints){0};
		}
	}
	_Pragma("GCC unroll 2") for (int pair = 0; pair < round->n_pairs;
								 pair++, centers += TILE_VECTORS)
	{
		Ints loaded[TILE_VECTORS];

		UNROLL for (int v = 0; v < TILE_VECTORS; v++)
		{
			loaded[v] = centers[v];
		}
		UNROLL for (int row = 0; row < n_rows; row++)
		{
			Ints repeated = ints_of(pairs[row][pair]);

			UNROLL for (int v = 0; v < TILE_VECTORS; v++)
			{
				dots[row][v] += pairs_dot(repeated, loaded[v]);
			}
		}
	}
	UNROLL for (int row = 0; row < n_rows; row++)
	{
		judge_tile(round, &contests[entrants[row]], tile, group, dots[row]);
	}
}

static void
try_group(const Round *round, Contest *contests, const int32_t *entrants, int n_entrants, int group)
{
	int first = group * round->tiles_per_group;
	int end = KM_MIN(first + round->tiles_per_group, round->screen->n_slots / KM_TILE);

	for (int tile = first; tile < end; tile++)
	{
		int done = 0;

		for (; done + TOGETHER <= n_entrants; done += TOGETHER)
			try_tile(round, contests, entrants + done, tile, group, TOGETHER);
		for (; done + 2 <= n_entrants; done += 2)
			try_tile(round, contests, entrants + done, tile, group, 2);
		if (done < n_entrants)
			try_tile(round, contests, entrants + done, tile, group, 1);
	}
}

/* Starts from the row's last centre, and returns the groups that its bounds leave open. */
static uint64_t
open_groups(const Round *round, Contest *contest, int32_t last_center, int n_groups)
{
	uint64_t groups = 0;
	float reach;

	contest->slot = round->screen->slot_of[last_center];
	record_exact_cost(round, contest, cost_to_slot(round, contest, contest->slot));
	reach = sqrtf(contest->high) * ROUND_UP_FACTOR;
	for (int group = 0; group < n_groups; group += FLOAT_LANES)
		groups |= (uint64_t) mask_bits(*(const Floats *) (contest->lower + group) <= reach)
				  << group;
	return groups;
}

/* Returns false for a row too far out to screen, which it settles by the plain path. */
static bool
enter_row(const Round *round, Contest *contest, float *staging, int16_t *rounded)
{
	const KmScreen *screen = round->screen;
	int dims = round->centers->dims;
	Quantized row = quantize(screen, contest->point, dims, staging, rounded);

	if (row.square_norm > MOST_SQUARE_NORM)
	{
		contest->slot =
			screen->slot_of[km_exact_kernels()->nearest(round->centers, contest->point)];
		contest->high = INFINITY;
		contest->cost = UNKNOWN;
		return false;
	}
	contest->pairs = (const int32_t *) rounded;
	contest->dot_factor = -2 * row.step;
	contest->square_norm = row.square_norm;
	/* The last term is for float32's own rounding, mostly in summing the norms. */
	contest->error =
		1.01F * (row.relative_error + screen->relative_error) + ((float) dims / 8 + 32) * 0x1p-23F;
	return true;
}

static void
assign(const KmCenters *centers, const double *points, int n_rows, void *scratch,
	   const KmBounds *bounds, int32_t *nearest, double *cost)
{
	int dims = centers->dims;
	KmCarver carver = {scratch};
	Workspace workspace = carve_workspace(&carver, dims, n_rows);
	int n_groups = bounds != NULL ? bounds->n_groups : 1;
	Round round = {.centers = centers,
				   .screen = centers->screen,
				   .tiles_per_group = bounds != NULL ? bounds->tiles_per_group : centers->k,
				   .n_pairs = KM_CEIL_DIV(dims, 2)};
	/* Lists a power of two apart would compete for the same cache lines. */
	size_t list_stride = (size_t) n_rows + 16;
	int n_entrants[KM_MOST_GROUPS];
	int16_t *rounded = workspace.quantized;

	memset(n_entrants, 0, sizeof(int) * n_groups);
	for (int row = 0; row < n_rows; row++)
	{
		Contest *contest = &workspace.contests[row];
		uint64_t groups = UINT64_MAX >> (64 - n_groups);
		bool is_entered;

		*contest = (Contest){.slot = UNKNOWN,
							 .low = INFINITY,
							 .high = INFINITY,
							 .point = points + (size_t) row * dims};
		if (bounds != NULL)
		{
			contest->lower = bounds->lower + (size_t) bounds->rows[row] * bounds->stride;
			if (nearest[row] != UNKNOWN)
				groups &= open_groups(&round, contest, nearest[row], n_groups);
		}
		if (groups == 0)
			continue;
		is_entered = enter_row(&round, contest, workspace.staging, rounded);
		rounded += padded_dims(dims);
		for (; groups != 0; groups &= groups - 1)
		{
			int group = __builtin_ctzll(groups);

			if (bounds != NULL)
				contest->lower[group] = INFINITY;
			workspace.entrants[group * list_stride + n_entrants[group]] = row;
			n_entrants[group] += is_entered;
		}
		if (!is_entered && bounds != NULL)
			memset(contest->lower, 0, sizeof(float) * n_groups);
	}
	for (int group = 0; group < n_groups; group++)
		try_group(&round, workspace.contests, workspace.entrants + group * list_stride,
				  n_entrants[group], group);
	for (int row = 0; row < n_rows; row++)
	{
		const Contest *contest = &workspace.contests[row];

		nearest[row] = centers->screen->center_at[contest->slot];
		if (cost != NULL)
			cost[row] = contest->cost != UNKNOWN ? contest->cost
												 : cost_to_slot(&round, contest, contest->slot);
		if (bounds != NULL)
			bounds->upper[bounds->rows[row]] = sqrtf(contest->high) * ROUND_UP_FACTOR;
	}
}

static void
loosen(const KmBounds *bounds, int n_rows, const int32_t *nearest, const float *drift,
	   const float *group_drift, bool *is_open)
{
	typedef float Four __attribute__((vector_size(16), aligned(1), may_alias));
	typedef int64_t FourMasks __attribute__((vector_size(16)));

	for (int row = 0; row < n_rows; row++)
	{
		Four *lower = (Four *) (bounds->lower + (size_t) row * bounds->stride);
		float upper = (bounds->upper[row] + drift[nearest[row]]) * ROUND_UP_FACTOR;
		FourMasks open = {0};

		for (int i = 0; i < bounds->stride / 4; i++)
		{
			lower[i] = (lower[i] - ((const Four *) group_drift)[i]) * ROUND_DOWN_FACTOR;
			open |= (FourMasks) (lower[i] <= upper);
		}
		bounds->upper[row] = upper;
		is_open[row] = (open[0] | open[1]) != 0;
	}
}

const KmTileKernels KM_SIMD_NAME(km_tile_kernels) = {prepare, scratch_size, assign, loosen};

/*
 * Assignment in many dimensions: int16 dot products of a few rows with 16 centres at a time, which
 * is twice float32's arithmetic per instruction from half the memory.
 *
 * |x|^2 + |c|^2 - 2 x.c is then off by at most e (|x|^2 + |c|^2), where e is the sum of the two
 * relative rounding errors.  So each cost is an interval, and where a rival's interval overlaps
 * that of the row's best centre, float64 decides.  Bounds kept between passes skip whole groups of
 * tiles, as in Yinyang k-means (Ding and others, 2015).
 */
#include <math.h>
#include <string.h>

#include "core/assign/cost.h"
#include "core/assign/leaders.h"
#include "core/base/threads.h"

#define TILE_VECTORS (KM_TILE / FLOAT_LANES)
#define TOGETHER (TILE_VECTORS == 4 ? 2 : TILE_VECTORS == 2 ? 4 : 8) /* rows per tile at a time */
/* Covers points that count as zero. */
#define ABSOLUTE_ERROR 0x1p-54F
#define PREFETCH_BYTES 768
#define UNKNOWN (-1)

/* Two int16 cells. */
typedef int32_t Pair __attribute__((may_alias));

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
	int32_t row;
	uint64_t groups; /* that it must try */
	const Pair *pairs;
	float *lower; /* the row's bounds, or NULL */
} Contest;

typedef struct Workspace
{
	Contest *contests;
	int32_t *entrants; /* for each group, the rows that must try it */
} Workspace;

typedef struct Round
{
	const KmCenters *centers;
	const KmScreen *screen;
	const KmRoundedRows *rows;
	size_t stride;
	int group_slots;
	int n_pairs;
} Round;

static Workspace
carve_workspace(KmCarver *carver, int max_rows)
{
	Workspace workspace;

	workspace.contests = KM_CARVE(carver, Contest, max_rows);
	workspace.entrants = KM_CARVE(carver, int32_t, (size_t) (max_rows + 16) * KM_MOST_GROUPS);
	return workspace;
}

static size_t
scratch_size(int max_rows)
{
	KmCarver carver = {0};

	(void) carve_workspace(&carver, max_rows);
	return carver.used;
}

static double
cost_to_slot(const Round *round, const double *point, int slot)
{
	return exact_cost(KM_NORM_SQUARED, point,
					  km_center(round->centers, round->screen->center_at[slot]),
					  round->centers->dims);
}

ALWAYS_INLINE float
highest_cost(const Round *round, const Contest *contest, int slot, float low)
{
	return low + 2 * contest->error * (contest->square_norm + round->screen->square_norms[slot]) +
		   2 * ABSOLUTE_ERROR;
}

ALWAYS_INLINE void
record_exact_cost(const Round *round, Contest *contest, double cost)
{
	float narrow = (float) (cost * round->screen->unit * round->screen->unit);

	contest->cost = cost;
	contest->low = narrow * KM_ROUNDED_DOWN - ABSOLUTE_ERROR;
	contest->high = narrow * KM_ROUNDED_UP + ABSOLUTE_ERROR;
}

ALWAYS_INLINE void
lower_bound_to(float *bound, float cost)
{
	float distance = sqrtf(KM_MAX(cost, 0)) * KM_ROUNDED_DOWN;

	*bound = KM_MIN(*bound, distance);
}

/* Tries a centre whose cost is at least "low", which is no more than the best one's may be. */
static void
challenge(const Round *round, Contest *contest, int slot, float low)
{
	const KmScreen *screen = round->screen;
	float high = highest_cost(round, contest, slot, low);
	double cost = UNKNOWN;

	if (high >= contest->low)
	{
		const double *point = round->rows->point(round->rows->context, contest->row);

		if (contest->cost == UNKNOWN)
			record_exact_cost(round, contest, cost_to_slot(round, point, contest->slot));
		cost = cost_to_slot(round, point, slot);
		if (cost > contest->cost ||
			(cost == contest->cost && screen->center_at[slot] > screen->center_at[contest->slot]))
			return;
	}
	if (contest->lower != NULL && contest->slot != UNKNOWN)
		lower_bound_to(&contest->lower[contest->slot / round->group_slots], contest->low);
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

/* The least that each of FLOAT_LANES centres can cost. */
ALWAYS_INLINE Floats
lowest_costs(const KmScreen *screen, const Contest *contest, int first_slot, Ints dots)
{
	Floats steps = *(const Floats *) (screen->steps + first_slot);
	Floats square_norms = *(const Floats *) (screen->square_norms + first_slot);
	float shrink = 1 - contest->error;
	float base = contest->square_norm * shrink - ABSOLUTE_ERROR;

	return floats_multiply_add(
		__builtin_convertvector(dots, Floats) * steps, floats_of(contest->dot_factor),
		floats_multiply_add(square_norms, floats_of(shrink), floats_of(base)));
}

ALWAYS_INLINE void
judge_tile(const Round *round, Contest *contest, int tile, int group, const Ints *dots)
{
	Floats costs[TILE_VECTORS];
	float least;

	UNROLL for (int v = 0; v < TILE_VECTORS; v++)
	{
		costs[v] = lowest_costs(round->screen, contest, tile * KM_TILE + v * FLOAT_LANES, dots[v]);
	}
	least = least_but(costs, contest->slot - tile * KM_TILE);
	/* The group's bounds are taken afresh, from every centre in it that the row does not keep. */
	if (contest->lower != NULL && tile * KM_TILE == group * round->group_slots)
		contest->lower[group] = INFINITY;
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
	const Pair *pairs[TOGETHER];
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
	int first = group * round->group_slots / KM_TILE;
	int end = KM_MIN((group + 1) * round->group_slots, round->screen->n_slots) / KM_TILE;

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

ALWAYS_INLINE float
lowest_cost(const Round *round, const Contest *contest, int slot)
{
	const KmScreen *screen = round->screen;
	const Ints *center = (const Ints *) (screen->cells + slot * round->stride);
	Ints dots = {0};
	int32_t dot = 0;

	_Pragma("GCC unroll 4") for (size_t v = 0; v < round->stride / 2 / FLOAT_LANES; v++)
	{
		dots += pairs_dot(((const Ints *) contest->pairs)[v], center[v]);
	}
	for (int lane = 0; lane < FLOAT_LANES; lane++)
		dot += dots[lane];
	return (contest->square_norm + screen->square_norms[slot]) * (1 - contest->error) -
		   ABSOLUTE_ERROR + (float) dot * screen->steps[slot] * contest->dot_factor;
}

/* Where each centre is a group of its own (Elkan, 2003), a row tries them while it is in the cache.
 */
static void
try_singly(const Round *round, Contest *contest)
{
	for (; contest->groups != 0; contest->groups &= contest->groups - 1)
	{
		int slot = __builtin_ctzll(contest->groups);
		float low;

		contest->lower[slot] = INFINITY;
		if (slot == contest->slot)
			continue;
		low = lowest_cost(round, contest, slot);
		if (low <= contest->high)
			challenge(round, contest, slot, low);
		if (slot != contest->slot)
			lower_bound_to(&contest->lower[slot], low);
	}
}

/* Starts from the row's last centre, and returns the groups that its bounds leave open. */
ALWAYS_INLINE uint64_t
open_groups(const Round *round, Contest *contest, int32_t last_center, int n_groups)
{
	int slot = round->screen->slot_of[last_center];
	uint64_t groups = 0;
	float reach;

	contest->slot = slot;
	contest->low = lowest_cost(round, contest, slot);
	contest->high = highest_cost(round, contest, slot, contest->low);
	reach = sqrtf(contest->high) * KM_ROUNDED_UP;
	for (int group = 0; group < n_groups; group += FLOAT_LANES)
		groups |= (uint64_t) mask_bits(*(const Floats *) (contest->lower + group) <= reach)
				  << group;
	return groups;
}

/* In place: copying a fresh one stalls on its many small stores. */
ALWAYS_INLINE void
clear_contest(const Round *round, Contest *contest, int row, const KmBounds *bounds)
{
	const KmRounded *rounded = &round->rows->rounded[row];
	/* For float32's own rounding, mostly in summing the norms. */
	float float_error = ((float) round->n_pairs / 4 + 32) * 0x1p-23F;

	*contest = (Contest){
		.dot_factor = -2 * rounded->step,
		.square_norm = rounded->square_norm,
		.error = 1.01F * (rounded->relative_error + round->screen->relative_error) + float_error,
		.slot = UNKNOWN,
		.low = INFINITY,
		.high = INFINITY,
		.cost = UNKNOWN,
		.row = row,
		.pairs = (const Pair *) (round->rows->cells + row * round->stride),
		.lower = bounds != NULL ? bounds->lower + (size_t) row * bounds->stride : NULL};
}

/* Returns the groups that the row must try. */
ALWAYS_INLINE uint64_t
begin_contest(const Round *round, Contest *contest, int row, const KmBounds *bounds,
			  const int32_t *last_center)
{
	clear_contest(round, contest, row, bounds);
	if (contest->square_norm > KM_MOST_SQUARE_NORM)
	{
		const double *point = round->rows->point(round->rows->context, row);

		contest->slot = round->screen->slot_of[km_exact_kernels()->nearest(round->centers, point)];
		if (bounds != NULL)
			memset(contest->lower, 0, sizeof(float) * bounds->n_groups);
		return 0;
	}
	if (bounds == NULL)
		return 1;
	return UINT64_MAX >> (64 - bounds->n_groups) &
		   (*last_center == UNKNOWN ? UINT64_MAX
									: open_groups(round, contest, *last_center, bounds->n_groups));
}

static void
assign(const KmCenters *centers, const KmRoundedRows *rows, void *scratch, const KmBounds *bounds,
	   int32_t *nearest)
{
	KmCarver carver = {scratch};
	Workspace workspace = carve_workspace(&carver, rows->n_picks);
	int n_groups = bounds != NULL ? bounds->n_groups : 1;
	Round round = {.centers = centers,
				   .screen = centers->screen,
				   .rows = rows,
				   .stride = km_rounding_kernels()->stride(centers->dims),
				   .group_slots = bounds != NULL ? bounds->group_slots : centers->screen->n_slots,
				   .n_pairs = KM_CEIL_DIV(centers->dims, 2)};
	/* Lists a power of two apart would compete for the same cache lines. */
	size_t list_stride = (size_t) rows->n_picks + 16;
	int ahead = KM_MAX((int) (PREFETCH_BYTES / sizeof(int16_t) / round.stride), 2);
	int n_entrants[KM_MOST_GROUPS];

	memset(n_entrants, 0, sizeof(int) * n_groups);
	for (int pick = 0; pick < rows->n_picks; pick++)
	{
		Contest *contest = &workspace.contests[pick];

		if (rows->picks != NULL && pick + ahead < rows->n_picks)
			prefetch_row(rows->cells + rows->picks[pick + ahead] * round.stride,
						 sizeof(int16_t) * round.stride);
		contest->groups =
			begin_contest(&round, contest, rows->picks != NULL ? rows->picks[pick] : pick, bounds,
						  &nearest[pick]);
		if (round.group_slots == 1)
			try_singly(&round, contest);
	}
	for (int pick = 0; round.group_slots > 1 && pick < rows->n_picks; pick++)
	{
		uint64_t groups = workspace.contests[pick].groups;

		/* With few groups, trying each is cheaper than a mispredicted loop. */
		for (int group = 0; n_groups <= 8 ? group < n_groups : groups != 0; group++)
		{
			group = n_groups <= 8 ? group : __builtin_ctzll(groups);
			workspace.entrants[group * list_stride + n_entrants[group]] = pick;
			n_entrants[group] += (int) (groups >> group & 1);
			groups &= ~((uint64_t) 1 << group);
		}
	}
	for (int group = 0; round.group_slots > 1 && group < n_groups; group++)
		try_group(&round, workspace.contests, workspace.entrants + group * list_stride,
				  n_entrants[group], group);
	for (int pick = 0; pick < rows->n_picks; pick++)
	{
		const Contest *contest = &workspace.contests[pick];

		nearest[pick] = centers->screen->center_at[contest->slot];
		if (bounds != NULL)
			bounds->upper[contest->row] = sqrtf(contest->high) * KM_ROUNDED_UP;
	}
}

ALWAYS_INLINE void
race_tiles(const Round *round, const Contest *contest, int tile, int n_tiles, KmLeaders *leaders)
{
	size_t tile_size = (size_t) round->n_pairs * TILE_VECTORS;
	const Ints *centers = (const Ints *) round->screen->tiles + tile * tile_size;
	Ints dots[TOGETHER * TILE_VECTORS] = {{0}};

	for (int pair = 0; pair < round->n_pairs; pair++, centers += TILE_VECTORS)
	{
		Ints repeated = ints_of(contest->pairs[pair]);

		UNROLL for (int v = 0; v < n_tiles * TILE_VECTORS; v++)
		{
			dots[v] +=
				pairs_dot(repeated, centers[v / TILE_VECTORS * tile_size + v % TILE_VECTORS]);
		}
	}
	UNROLL for (int v = 0; v < n_tiles * TILE_VECTORS; v++)
	{
		int slot = tile * KM_TILE + v * FLOAT_LANES;

		enter_race(leaders, lowest_costs(round->screen, contest, slot, dots[v]), slot);
	}
}

/* A lone row has no others to hide its wrong branches behind, so this has none until the end. */
ALWAYS_INLINE int32_t
race(const KmCenters *centers, const KmRoundedRows *rows)
{
	const KmScreen *screen = centers->screen;
	Round round = {.centers = centers,
				   .screen = screen,
				   .rows = rows,
				   .n_pairs = KM_CEIL_DIV(centers->dims, 2)};
	Contest contest;
	KmLeaders leaders = no_leaders();
	int n_tiles = screen->n_slots / KM_TILE;
	int tile = 0;
	int slot;
	float low;

	clear_contest(&round, &contest, 0, NULL);
	if (contest.square_norm > KM_MOST_SQUARE_NORM)
		return UNKNOWN;
	for (; tile + TOGETHER <= n_tiles; tile += TOGETHER)
		race_tiles(&round, &contest, tile, TOGETHER, &leaders);
	for (; tile < n_tiles; tile++)
		race_tiles(&round, &contest, tile, 1, &leaders);

	low = floats_least(leaders.first);
	slot = leading_slot(&leaders, low);
	if (!leads_alone(&leaders, highest_cost(&round, &contest, slot, low)))
		return UNKNOWN;
	return screen->center_at[slot];
}

static int32_t
clear_winner(const KmCenters *centers, const KmRoundedRows *rows)
{
	return race(centers, rows);
}

/*
 * Finding a short row's own step takes as long as the race.  So any row within a fixed length gets
 * the step, norm and error of one that has that length.  The wrong norm adds alike to every cost.
 */
static int32_t
clear_winner_of_short(const KmCenters *centers, const double *restrict point)
{
	const KmScreen *screen = centers->screen;
	const double *restrict origin = screen->origin;
	double scale = screen->short_row_scale;
	int dims = centers->dims;
	_Alignas(64) int16_t cells[KM_MOST_SHORT_ROW_DIMS + 2];
	KmRoundedRows rows = {.n_picks = 1, .rounded = &screen->short_row, .cells = cells};
	Doubles squares = {0};
	double square_steps = 0;
	int i = 0;

	for (; i + DOUBLE_LANES <= dims; i += DOUBLE_LANES)
	{
		Doubles steps = (*(const Doubles *) (point + i) - *(const Doubles *) (origin + i)) * scale;

		squares = doubles_multiply_add(steps, steps, squares);
		store_rounded(cells + i, steps);
	}
	for (; i < dims; i++)
	{
		double steps = (point[i] - origin[i]) * scale;

		square_steps += steps * steps;
		cells[i] = rounded_to_short(steps);
	}
	cells[dims] = 0;
	for (int lane = 0; lane < DOUBLE_LANES; lane++)
		square_steps += squares[lane];
	if (!(square_steps <= KM_SHORT_ROW_STEPS * KM_SHORT_ROW_STEPS))
		return UNKNOWN;
	return race(centers, &rows);
}

const KmTileKernels KM_SIMD_NAME(km_tile_kernels) = {scratch_size, assign, clear_winner,
													 clear_winner_of_short};

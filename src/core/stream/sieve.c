#include "core/stream/sieve.h"

#include <float.h>
#include <string.h>

#include "core/data/cells.h"
#include "core/prepare/prepare.h"
#include "core/stream/arena.h"

#define PILOTS_PER_CENTER 2
#define FEWEST_PILOTS 16
#define MOST_PILOTS 256
#define KEPT_ROWS_PER_PILOT 16
#define SEEDING_ROWS_PER_PILOT 16
#define SEEDING_TRIALS 2
#define SLICE_CELLS 4096
#define MOST_RATE_STEPS 32

/* How the kept rows are shared out.  The even part serves cluster sizes, which ignore weights. */
#define SHARE_BY_COST 0.5
#define SHARE_BY_PILOT 0.25
#define SHARE_EVENLY 0.25

/* The rows nearest to one pilot.  Drawing from them at even intervals keeps their number right. */
typedef struct Stratum
{
	double rate; /* the chance per unit of weight */
	double until_draw;
	double rest_of_interval;
} Stratum;

typedef struct ConstantCell
{
	int index;
	double value;
} ConstantCell;

struct KmSieve
{
	const KmCoreset *coreset;
	KmEnv *env;
	KmRandom random;

	KmSpace *space; /* NULL if no row had any weight */
	KmCenters *pilots;
	Stratum *strata;
	double cost_rate; /* the chance per unit of weighted cost */
	double even_rate;

	/* The space has no scale for these, so it cannot tell how far away another value is. */
	ConstantCell *constants;
	int n_constants;

	/* For the rows that the sieve was made from, and later for a slice of new ones. */
	int32_t *nearest;
	double *cost;

	int slice_rows;
	double *points;
	void *scratch;
};

/* NaN, a missing value, equals itself here. */
static inline bool
is_same_value(double a, double b)
{
	return a == b || (isnan(a) && isnan(b));
}

static void
find_constant_cells(KmSieve *sieve)
{
	const KmCoreset *coreset = sieve->coreset;
	double *values = KM_NEW(sieve->env, double, coreset->width);

	sieve->constants = KM_NEW(sieve->env, ConstantCell, coreset->width);
	sieve->n_constants = -1;
	for (const KmChunk *chunk = coreset->first; chunk != NULL; chunk = chunk->next)
	{
		size_t row_size = km_cell_size(chunk->type) * coreset->width;

		for (int row = 0; row < chunk->n_rows && sieve->n_constants != 0; row++)
		{
			int n_left = 0;

			if (km_tag_weight(coreset, km_chunk_tag(chunk, row)) == 0)
				continue;
			km_cell_kernels()->convert((char *) chunk->cells + row * row_size, chunk->type,
									   coreset->width, values, KM_CELL_DOUBLE);
			for (int i = 0; sieve->n_constants < 0 && i < coreset->width; i++)
				sieve->constants[n_left++] = (ConstantCell){i, values[i]};
			for (int i = 0; i < sieve->n_constants; i++)
				if (is_same_value(values[sieve->constants[i].index], sieve->constants[i].value))
					sieve->constants[n_left++] = sieve->constants[i];
			sieve->n_constants = n_left;
		}
		km_attend(sieve->env);
	}
	km_free(sieve->env, values);
}

/* A feature that has been missing in every row so far has no mean yet.  Zero will do. */
static KmFeaturePlan *
fill_empty_features(const KmSieve *sieve)
{
	const KmLayout *layout = sieve->coreset->layout;
	KmFeaturePlan *features = KM_NEW(sieve->env, KmFeaturePlan, layout->n_features);
	int constant = 0;
	int end = 0;

	for (int index = 0; index < layout->n_features; index++)
	{
		features[index] = *km_plan_feature(sieve->coreset->plan, index);
		end += layout->features[index].width;
		for (; constant < sieve->n_constants && sieve->constants[constant].index < end; constant++)
			features[index].has_fill |= isnan(sieve->constants[constant].value) &&
										layout->features[index].kind != KM_FEATURE_CATEGORY;
	}
	return features;
}

/* The user's space, short of the steps that are costly or that drop dimensions. */
static KmSpace *
fit_plain_space(const KmSieve *sieve, const KmStore *store)
{
	KmPlan plan = *sieve->coreset->plan;

	plan.algorithm = KM_ALGORITHM_AUTO;
	plan.pca = 0;
	plan.init_centers = NULL;
	plan.n_init_centers = 0;
	plan.features = fill_empty_features(sieve);
	return km_space_fit(sieve->env, &plan, sieve->coreset->layout, store);
}

/* Counts are ignored, so that a new cluster gets pilots before it has much of the weight. */
static void
seed_pilots(KmSieve *sieve, const KmRows *rows, int n_pilots)
{
	KmEnv *env = sieve->env;
	int64_t n_rows = KM_MIN((int64_t) n_pilots * SEEDING_ROWS_PER_PILOT, rows->n_rows);
	int64_t step = rows->n_rows / n_rows;
	int64_t *positions = KM_NEW(env, int64_t, n_rows);
	double *points = KM_NEW(env, double, n_rows * rows->dims);
	KmRows *sample;

	for (int64_t i = 0; i < n_rows; i++)
		positions[i] = i * rows->n_rows / n_rows + km_random_below(&sieve->random, step);
	km_rows_fetch(rows, positions, n_rows, points, NULL);
	sample = km_rows_of(env, points, NULL, n_rows, rows->dims);
	km_free(env, points);
	km_free(env, positions);

	sieve->pilots = km_centers_create(env, n_pilots, rows->dims);
	km_seed_greedily(sample, n_pilots, SEEDING_TRIALS, &sieve->random, sieve->pilots);
	km_rows_free(sample);
}

static void
record_assignment(void *context, const KmBatch *batch, void *scratch, void *partial)
{
	KmSieve *sieve = context;

	/* There is one thread.  Rates hold the strata's weights until they are inverted. */
	for (int i = 0; i < batch->n_rows; i++)
	{
		double weight = batch->weights[i];

		sieve->nearest[batch->first_row + i] = batch->nearest[i];
		sieve->cost[batch->first_row + i] = weight > 0 ? weight * batch->cost[i] : 0;
		sieve->strata[batch->nearest[i]].rate += weight;
	}
}

/*
 * The rate at which chances of rate * cost, cut off at 1, add up to "n_kept".  Outliers are cut off
 * first and then left out, so they cannot use up the chances of nearer clusters.
 */
static double
rate_to_keep(KmEnv *env, const double *costs, int64_t n_rows, double n_kept)
{
	double rate = 0;

	for (int step = 0; step < MOST_RATE_STEPS; step++)
	{
		double last_rate = rate;
		double total = 0;
		int64_t n_certain = 0;

		for (int64_t row = 0; row < n_rows; row++)
		{
			bool is_certain = rate * costs[row] >= 1;

			n_certain += is_certain;
			total += is_certain ? 0 : costs[row];
		}
		rate = total > 0 ? fmin((n_kept - (double) n_certain) / total, DBL_MAX) : DBL_MAX;
		if (total == 0 || rate < 1.1 * last_rate)
			return fmax(rate, last_rate);
		km_attend(env);
	}
	return rate;
}

static void
start_interval(KmSieve *sieve, Stratum *stratum)
{
	double offset = km_random_uniform(&sieve->random);

	stratum->until_draw += stratum->rest_of_interval + offset;
	stratum->rest_of_interval = 1 - offset;
}

static void
create_strata(KmSieve *sieve, int count)
{
	sieve->strata = KM_NEW_ZERO(sieve->env, Stratum, count);
	for (int i = 0; i < count; i++)
		start_interval(sieve, &sieve->strata[i]);
}

static void
measure_rows(KmSieve *sieve, KmStore *store, int n_pilots, double n_kept)
{
	KmScan scan = {.context = sieve, .map = record_assignment};
	KmRows *rows;

	find_constant_cells(sieve);
	sieve->space = fit_plain_space(sieve, store);
	rows = km_rows_create(store, sieve->space);
	seed_pilots(sieve, rows, n_pilots);
	create_strata(sieve, sieve->pilots->k);
	sieve->nearest = KM_NEW(sieve->env, int32_t, rows->n_rows);
	sieve->cost = KM_NEW(sieve->env, double, rows->n_rows);
	scan.centers = sieve->pilots;
	km_scan(rows, &scan);

	sieve->cost_rate = rate_to_keep(sieve->env, sieve->cost, rows->n_rows, SHARE_BY_COST * n_kept);
	for (int i = 0; i < sieve->pilots->k; i++)
		sieve->strata[i].rate =
			fmin(SHARE_BY_PILOT * n_kept / sieve->pilots->k / sieve->strata[i].rate, DBL_MAX);
	km_rows_free(rows);
}

KmSieve *
km_sieve_create(const KmCoreset *coreset, int64_t k, int64_t n_kept, uint64_t seed)
{
	KmEnv *env = km_arena_create(coreset->env);
	KmSieve *sieve = KM_NEW_ZERO(env, KmSieve, 1);
	KmStore *store = km_coreset_store(env, coreset);
	int64_t n_pilots = KM_CLAMP(PILOTS_PER_CENTER * k, FEWEST_PILOTS, MOST_PILOTS);

	sieve->coreset = coreset;
	sieve->env = env;
	sieve->random.seed = seed;
	sieve->even_rate = SHARE_EVENLY * (double) n_kept / (double) coreset->n_rows;
	if (store->weight > 0)
		measure_rows(sieve, store, (int) KM_CLAMP(n_kept / KEPT_ROWS_PER_PILOT, 1, n_pilots),
					 (double) n_kept);
	else
		create_strata(sieve, 1);
	km_store_free(store);
	return sieve;
}

void
km_sieve_free(KmSieve *sieve)
{
	km_arena_free(sieve->env);
}

static inline bool
draw(KmSieve *sieve, Stratum *stratum, double weight, double weighted_cost, KmTag *tag)
{
	double chance =
		sieve->cost_rate * weighted_cost + stratum->rate * weight + sieve->even_rate * tag->count;
	int n_draws = 0;

	if (!(chance < 1))
		return true;
	stratum->until_draw -= chance;
	if (stratum->until_draw >= 0)
		return false;
	for (; stratum->until_draw < 0; n_draws++)
		start_interval(sieve, stratum);
	tag->count *= n_draws / chance;
	return true;
}

bool
km_sieve_keeps(void *context, int64_t row, KmTag *tag)
{
	KmSieve *sieve = context;

	if (sieve->space == NULL)
		return draw(sieve, sieve->strata, 0, 0, tag);
	return draw(sieve, &sieve->strata[sieve->nearest[row]], km_tag_weight(sieve->coreset, *tag),
				sieve->cost[row], tag);
}

void
km_sieve_turn_to_new_rows(KmSieve *sieve)
{
	KmEnv *env = sieve->env;
	int n_rows;

	sieve->slice_rows = 1;
	if (sieve->space == NULL)
		return;
	n_rows = sieve->slice_rows = KM_MAX(SLICE_CELLS / sieve->space->dims, 16);
	km_free(env, sieve->nearest);
	km_free(env, sieve->cost);
	sieve->nearest = KM_NEW(env, int32_t, n_rows);
	sieve->cost = KM_NEW(env, double, n_rows);
	sieve->points = KM_NEW(env, double, n_rows * sieve->space->dims);
	sieve->scratch = km_alloc(env, KM_MAX(km_space_scratch_size(sieve->space, n_rows),
										  km_assign_scratch_size(sieve->pilots, n_rows)));
}

/* "index" is the row's place in the slice that was last assigned. */
static inline bool
admits(KmSieve *sieve, const double *row, int index, KmTag *tag)
{
	if (sieve->space == NULL)
		return tag->weight > 0 || draw(sieve, sieve->strata, 0, 0, tag);
	for (int i = 0; i < sieve->n_constants; i++)
		if (!is_same_value(row[sieve->constants[i].index], sieve->constants[i].value))
			return true;
	return draw(sieve, &sieve->strata[sieve->nearest[index]], tag->weight,
				tag->weight * sieve->cost[index], tag);
}

void
km_sieve_sift(KmSieve *sieve, KmChunk *chunk, int first)
{
	size_t width = sieve->coreset->width;
	double *rows = chunk->cells;
	int n_kept = first;

	/* Under so extreme a scale, a new row might have no finite point. */
	if (sieve->space != NULL && sieve->space->may_overflow)
		return;
	for (; first < chunk->n_rows; first += sieve->slice_rows)
	{
		int n_rows = KM_MIN(sieve->slice_rows, chunk->n_rows - first);

		if (sieve->space != NULL)
		{
			km_space_apply(sieve->space, rows + first * width, n_rows, sieve->scratch,
						   sieve->points);
			km_assign(sieve->pilots, sieve->points, n_rows, sieve->scratch, sieve->nearest,
					  sieve->cost);
		}
		for (int row = first; row < first + n_rows; row++)
		{
			if (!admits(sieve, rows + row * width, row - first, &chunk->tags[row]))
				continue;
			memmove(rows + n_kept * width, rows + row * width, sizeof(double) * width);
			chunk->tags[n_kept++] = chunk->tags[row];
		}
	}
	chunk->n_rows = n_kept;
}

#include "core/stream/estimate.h"

#include <string.h>

#include "core/data/rows.h"

#define SHARE_PAST_REACH (1.0 / KM_ROWS_PER_UNUSUAL_ROW)
/* Leaves twelve bits of the mantissa. */
#define LOWEST_REACH_BIT 40

typedef struct Estimate
{
	KmEnv *env;
	KmModel *model;
	int64_t n_rows;
	int32_t *nearest;
	double *costs;
	double *cluster_counts;

	/* The reach leaves out rows of no weight, so these count them as none. */
	double *reach_counts; /* by row */
	double *reach_totals; /* by cluster */
} Estimate;

static void
record_costs(void *context, const KmBatch *batch, void *scratch, void *partial)
{
	Estimate *estimate = context;

	for (int i = 0; i < batch->n_rows; i++)
	{
		int64_t row = batch->first_row + i;

		estimate->nearest[row] = batch->nearest[i];
		estimate->costs[row] = batch->cost[i];
	}
}

static void
assign_rows(Estimate *estimate, KmStore *store)
{
	KmRows *rows = km_rows_create(store, estimate->model->space);
	KmCenters *centers = km_model_centers(estimate->env, estimate->model);
	KmScan scan = {.context = estimate, .centers = centers, .map = record_costs};

	km_scan(rows, &scan);
	km_centers_free(centers);
	km_rows_free(rows);
}

static void
sum_clusters(Estimate *estimate, const KmCoreset *coreset)
{
	KmModel *model = estimate->model;
	KmMetric metric = model->space->metric;
	double total_weight = 0;
	int64_t row = 0;

	for (int index = 0; index < model->k; index++)
		model->clusters[index].summary.weight = model->clusters[index].summary.inertia = 0;
	for (const KmChunk *chunk = coreset->first; chunk != NULL; chunk = chunk->next)
	{
		km_attend(estimate->env);
		for (int i = 0; i < chunk->n_rows; i++, row++)
		{
			KmTag tag = km_chunk_tag(chunk, i);
			KmSummary *summary = &model->clusters[estimate->nearest[row]].summary;
			double weight = tag.weight * tag.count;

			estimate->reach_counts[row] = weight > 0 ? tag.count : 0;
			estimate->reach_totals[estimate->nearest[row]] += estimate->reach_counts[row];
			estimate->cluster_counts[estimate->nearest[row]] += tag.count;
			total_weight += weight;
			summary->weight += weight;
			if (weight == 0)
				continue;
			summary->inertia += weight * km_metric_inertia(metric, estimate->costs[row]);
			summary->radius =
				fmax(summary->radius, km_metric_distance(metric, estimate->costs[row]));
		}
	}

	for (int index = 0; index < model->k; index++)
		model->clusters[index].summary.weight *= coreset->weight / total_weight;
}

/* Doubles that are not negative are ordered as their bits are. */
static inline uint64_t
bits_of(double cost)
{
	uint64_t bits;

	memcpy(&bits, &cost, sizeof(bits));
	return bits;
}

/* Sets this bit of each cluster's bound if that still leaves more than the tail at or past it. */
static void
raise_bounds(const Estimate *estimate, uint64_t *bounds, uint64_t bit)
{
	double *counts = KM_NEW_ZERO(estimate->env, double, estimate->model->k);

	for (int64_t row = 0; row < estimate->n_rows; row++)
	{
		int index = estimate->nearest[row];

		if (bits_of(estimate->costs[row]) >= (bounds[index] | bit))
			counts[index] += estimate->reach_counts[row];
	}
	for (int index = 0; index < estimate->model->k; index++)
		if (counts[index] > SHARE_PAST_REACH * estimate->reach_totals[index])
			bounds[index] |= bit;
	km_free(estimate->env, counts);
}

/* A weighted quantile per cluster, found bit by bit: quicker than a sort, and easy to cancel. */
static void
find_reaches(const Estimate *estimate)
{
	KmModel *model = estimate->model;
	uint64_t *bounds = KM_NEW_ZERO(estimate->env, uint64_t, model->k);

	for (int place = 62; place >= LOWEST_REACH_BIT; place--)
	{
		raise_bounds(estimate, bounds, (uint64_t) 1 << place);
		km_attend(estimate->env);
	}
	for (int index = 0; index < model->k; index++)
		model->clusters[index].summary.reach = model->clusters[index].summary.radius;
	for (int64_t row = 0; row < estimate->n_rows; row++)
	{
		int index = estimate->nearest[row];
		KmSummary *summary = &model->clusters[index].summary;

		if (estimate->reach_counts[row] > 0 && bits_of(estimate->costs[row]) >= bounds[index])
			summary->reach = fmin(summary->reach,
								  km_metric_distance(model->space->metric, estimate->costs[row]));
	}
	km_free(estimate->env, bounds);
}

/* A cluster has at least the rows that are held.  The rows that were let go are shared out. */
static void
round_sizes(const Estimate *estimate, int64_t n_rows)
{
	KmModel *model = estimate->model;
	double total = 0;
	double so_far = 0;
	int64_t n_gone = n_rows - estimate->n_rows;
	int64_t n_given = 0;

	for (int index = 0; index < model->k; index++)
		model->clusters[index].summary.size = 0;
	for (int64_t row = 0; row < estimate->n_rows; row++)
		model->clusters[estimate->nearest[row]].summary.size++;
	for (int index = 0; index < model->k; index++)
		total += estimate->cluster_counts[index] - (double) model->clusters[index].summary.size;
	for (int index = 0; index < model->k; index++)
	{
		KmSummary *summary = &model->clusters[index].summary;
		int64_t n_due;

		so_far += estimate->cluster_counts[index] - (double) summary->size;
		n_due = total > 0 ? llround(so_far / total * (double) n_gone) : n_gone;
		summary->size += n_due - n_given;
		n_given = n_due;
	}
	model->n_rows = n_rows;
}

void
km_estimate_summaries(const KmCoreset *coreset, KmStore *store, KmModel *model)
{
	KmEnv *env = store->env;
	Estimate estimate = {
		.env = env,
		.model = model,
		.n_rows = store->n_rows,
		.nearest = KM_NEW(env, int32_t, store->n_rows),
		.costs = KM_NEW(env, double, store->n_rows),
		.cluster_counts = KM_NEW_ZERO(env, double, model->k),
		.reach_counts = KM_NEW(env, double, store->n_rows),
		.reach_totals = KM_NEW_ZERO(env, double, model->k),
	};

	assign_rows(&estimate, store);
	sum_clusters(&estimate, coreset);
	find_reaches(&estimate);
	round_sizes(&estimate, coreset->n_rows);
	for (int index = 0; index < model->k && !coreset->is_weighted; index++)
		model->clusters[index].summary.weight = (double) model->clusters[index].summary.size;
	km_model_sum_inertia(env, model);
	km_model_number_clusters(env, model);

	km_free(env, estimate.nearest);
	km_free(env, estimate.costs);
	km_free(env, estimate.cluster_counts);
	km_free(env, estimate.reach_counts);
	km_free(env, estimate.reach_totals);
}

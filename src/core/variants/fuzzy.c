/*
 * Fuzzy c-means (Bezdek, 1981): every row pulls every centre, by a power of its membership.
 */
#include <string.h>

#include "core/variants/fuzzy_kernel.h"
#include "core/variants/method.h"
#include "core/variants/start.h"

/* The steps are short and keep their direction, so longer ones save passes. */
#define OVERSHOOT 0.3
/* Moving a centre into the data can leave another without rows. */
#define MOST_REHOMINGS 8

typedef struct Fuzzy
{
	KmMethod method;
	KmFuzzyCenters centers;
	KmStats *stats; /* of the pass under way */
} Fuzzy;

static size_t
sums_size(const KmFuzzyCenters *centers)
{
	return sizeof(double) * (KM_FUZZY_PULL + centers->dims) * centers->stride;
}

static void
sum_batch(void *context, const KmBatch *batch, void *scratch, void *partial)
{
	const KmFuzzyCenters *columns = &((const Fuzzy *) context)->centers;

	km_fuzzy_kernels()->add(columns, batch, memset(partial, 0, sums_size(columns)));
}

static void
add_sums(void *context, int64_t batch_index, void *partial)
{
	const Fuzzy *fuzzy = context;
	KmStats *stats = fuzzy->stats;
	size_t stride = fuzzy->centers.stride;
	const double *sums = partial;

	for (int j = 0; j < stats->k; j++)
	{
		stats->weight[j] += sums[KM_FUZZY_WEIGHT * stride + j];
		stats->cost[j] += sums[KM_FUZZY_COST * stride + j];
		for (int d = 0; d < stats->dims; d++)
			km_pull(stats, j)[d] += sums[(KM_FUZZY_PULL + d) * stride + j];
	}
}

static void
pass(KmData *data, const KmCenters *centers, KmStats *stats)
{
	Fuzzy *fuzzy = (Fuzzy *) data;
	KmFuzzyCenters *columns = &fuzzy->centers;

	columns->k = centers->k;
	columns->stride = KM_ROUND_UP(centers->k, 8);
	columns->dims = centers->dims;
	columns->columns = KM_NEW_ZERO(data->env, double, (size_t) columns->stride * centers->dims);
	for (int j = 0; j < centers->k; j++)
	{
		for (int d = 0; d < centers->dims; d++)
			columns->columns[(size_t) d * columns->stride + j] = km_center(centers, j)[d];
	}
	km_stats_clear(stats, centers->k);
	fuzzy->stats = stats;
	km_scan(data->rows, &(KmScan){.context = fuzzy,
								  .operations_per_row = 8 * km_assign_operations(centers),
								  .partial_size = sums_size(columns),
								  .map = sum_batch,
								  .fold = add_sums});
	km_free(data->env, columns->columns);
}

static void
refine_on(KmTraining *training, const KmRows *rows)
{
	Fuzzy *fuzzy = km_method_create(sizeof(Fuzzy), rows, pass);
	KmRefinement refinement = km_method_refinement(training->plan, rows);

	fuzzy->centers.fuzziness = training->plan->fuzziness;
	refinement.overshoot = OVERSHOOT;
	km_run_method(training, &fuzzy->method.data, refinement);
}

/* Every centre has some membership, but a twin of another is nearest to no row. */
static bool
rehome_twins(KmTraining *training)
{
	KmData *data = training->data;
	KmStats *stats = km_stats_create(training->env, training->centers->capacity, data->dims);
	bool has_moved;

	data->ops->pass(data, training->centers, stats);
	has_moved = km_rehome_empty(data, training->centers, stats->weight);
	km_stats_free(stats);
	return has_moved;
}

void
km_train_fuzzy(KmTraining *training)
{
	const KmRows *rows = training->data->rows;
	KmRows *sample = km_start_sample_with_far_rows(training);
	bool is_given = training->centers->k == training->plan->k;

	km_start_plainly(training, sample);
	if (!is_given && sample->n_rows < rows->n_rows / 2)
		refine_on(training, sample);
	km_rows_free(sample);
	refine_on(training, rows);
	if (training->plan->max_iter == 0 || !rehome_twins(training))
		return;

	/* If the centres draw together once more, the twins stay where they are put. */
	if (training->converged)
		refine_on(training, rows);
	for (int i = 0; i < MOST_REHOMINGS; i++)
	{
		if (!rehome_twins(training))
			return;
	}
	km_drop_empty_centers(training);
}

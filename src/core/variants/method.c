#include "core/variants/method.h"

/*
 * Reweighing closes in on its answer step by step, where k-means jumps to it.  On so few rows,
 * passes are cheap enough to go on until the centres have a few more digits.
 */
#define FEW_CELLS 200000
#define FEW_CELLS_TOL_FACTOR 1e-5

static KmRows *
sample_plainly(KmData *data, const KmCenters *centers, int64_t n_rows, uint64_t seed)
{
	KmData *plain = ((KmMethod *) data)->plain;

	return plain->ops->sample(plain, centers, n_rows, seed);
}

static int
find_farthest_plainly(KmData *data, const KmCenters *centers, int n_points, double *points)
{
	KmData *plain = ((KmMethod *) data)->plain;

	return plain->ops->farthest(plain, centers, n_points, points);
}

static void
summarize_plainly(KmData *data, const KmCenters *centers, KmMetric metric, KmSummary *summaries)
{
	KmData *plain = ((KmMethod *) data)->plain;

	plain->ops->summarize(plain, centers, metric, summaries);
}

static void
free_method(KmData *data)
{
	KmMethod *method = (KmMethod *) data;

	if (method->release != NULL)
		method->release(method);
	method->plain->ops->free(method->plain);
	km_free(data->env, method);
}

void *
km_method_create(size_t size, const KmRows *rows, KmPass pass)
{
	KmMethod *method = km_alloc_zero(rows->env, size);

	method->plain = km_local_data(rows);
	method->ops = (KmDataOps){.sample = sample_plainly,
							  .pass = pass,
							  .farthest = find_farthest_plainly,
							  .summarize = summarize_plainly,
							  .free = free_method};
	method->data = *method->plain;
	method->data.ops = &method->ops;
	return method;
}

typedef struct StatsJob
{
	const KmData *data;
	const KmCenters *centers;
	KmAddBatch add;
	KmStats *total;
} StatsJob;

static void
map_stats(void *context, const KmBatch *batch, void *scratch, void *partial)
{
	const StatsJob *job = context;
	KmStats *stats = km_stats_place(partial, job->centers->k, job->centers->dims);

	km_stats_clear(stats, job->centers->k);
	job->add(job->data, job->centers, batch, scratch, stats);
}

static void
fold_stats(void *context, int64_t batch_index, void *partial)
{
	const StatsJob *job = context;

	km_stats_merge(job->total, km_stats_place(partial, job->centers->k, job->centers->dims));
}

void
km_scan_stats(const KmData *data, const KmCenters *centers, KmStatsScan scan, KmStats *stats)
{
	StatsJob job = {.data = data, .centers = centers, .add = scan.add, .total = stats};

	km_stats_clear(stats, centers->k);
	km_scan(data->rows, &(KmScan){.context = &job,
								  .centers = scan.assigns ? centers : NULL,
								  .operations_per_row = 4.0 * centers->k * centers->dims,
								  .scratch_size = scan.scratch_size,
								  .partial_size = km_stats_size(centers->k, centers->dims),
								  .map = map_stats,
								  .fold = fold_stats});
}

void
km_aim_center(KmStats *stats, const KmCenters *centers, int index, const double *target)
{
	const double *center = km_center(centers, index);

	stats->weight[index] = 1;
	for (int d = 0; d < centers->dims; d++)
		stats->pull[(size_t) index * centers->dims + d] = target[d] - center[d];
}

KmRefinement
km_method_refinement(const KmPlan *plan, const KmRows *rows)
{
	bool is_few = rows->n_rows * rows->dims <= FEW_CELLS;

	return (KmRefinement){.k = plan->k,
						  .max_iter = plan->max_iter,
						  .tol = plan->tol * (is_few ? FEW_CELLS_TOL_FACTOR : 1),
						  .spherical = km_metric_is_spherical(plan->metric)};
}

double
km_refine_method(KmTraining *training, KmData *method, KmRefinement refinement)
{
	KmCenters *centers = training->centers;
	KmStats *stats = km_stats_create(training->env, centers->capacity, centers->dims);

	km_set_phase(training->env, "refining the centres");
	km_refine(method, &refinement, centers, stats);
	training->iterations = refinement.iterations;
	training->converged = refinement.converged;
	km_stats_free(stats);
	return refinement.cost;
}

void
km_run_method(KmTraining *training, KmData *method, KmRefinement refinement)
{
	km_refine_method(training, method, refinement);
	method->ops->free(method);
}

KmData *
km_metric_data(const KmPlan *plan, const KmRows *rows)
{
	if (km_plan_norm(plan) == KM_NORM_MANHATTAN)
		return km_medians_data(rows, plan->trim, plan->seed);
	return km_local_data(rows);
}

KmRows *
km_select_rows(const KmRows *rows, const int64_t *positions, int64_t n_rows)
{
	KmEnv *env = rows->env;
	KmStore *store = km_store_create(env, rows->dims, true);
	double *points = KM_NEW(env, double, (size_t) rows->batch_rows * rows->dims);
	double *weights = KM_NEW(env, double, rows->batch_rows);
	KmRows *selection;

	for (int64_t first = 0; first < n_rows; first += rows->batch_rows)
	{
		int64_t count = KM_MIN(rows->batch_rows, n_rows - first);

		km_rows_fetch(rows, positions + first, count, points, weights);
		km_store_append(store, points, KM_CELL_DOUBLE, weights, count);
		km_attend(env);
	}
	km_free(env, points);
	km_free(env, weights);
	km_store_seal(store);
	if (store->weight == 0)
	{
		km_store_free(store);
		return NULL;
	}
	selection = km_rows_create(store, NULL);
	selection->owns_store = true;
	return selection;
}

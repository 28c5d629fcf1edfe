/*
 * The default algorithm: seed and search on a sample, and touch all rows only to finish.
 */
#include <string.h>

#include "core/data/sample.h"
#include "core/train/training.h"
#include "core/train/tune.h"

#define MOST_LANDMARKS 32
#define LANDMARK_SAMPLE_ROWS 1024
#define FEWEST_ROWS_PER_LANDMARK 8

/*
 * A few rough centres in the bulk of the data.  Rows far from all of them are the ones that a
 * uniform sample would miss, or else would count many times over.
 */
static KmCenters *
find_bulk(KmTraining *training, bool spherical)
{
	KmData *data = training->data;
	int k = KM_MIN(training->plan->k, MOST_LANDMARKS);
	KmRows *sample =
		data->ops->sample(data, NULL, LANDMARK_SAMPLE_ROWS, km_random_bits(&training->random));
	KmData *local = km_local_data(sample);
	KmCenters *bulk = km_centers_create(training->env, k, data->dims);
	KmStats *stats = km_stats_create(training->env, k, data->dims);
	KmRefinement refinement = {.max_iter = 2, .spherical = spherical};
	int64_t enough = 0;
	int n_kept = 0;

	km_seed_greedily(sample, k, 2, &training->random, bulk);
	km_refine(local, &refinement, bulk, stats);
	local->ops->pass(local, bulk, stats);
	for (int j = 0; j < bulk->k; j++)
		enough = KM_MAX(enough, KM_MIN(stats->size[j], FEWEST_ROWS_PER_LANDMARK));
	for (int j = 0; j < bulk->k; j++)
		if (stats->size[j] >= enough)
			memmove(km_center(bulk, n_kept++), km_center(bulk, j), sizeof(double) * bulk->dims);
	bulk->k = n_kept;
	km_centers_prepare(bulk);
	km_stats_free(stats);
	local->ops->free(local);
	km_rows_free(sample);
	return bulk;
}

static void
seed_from(KmTraining *training, const KmRows *rows, const KmCenters *bulk)
{
	int k = training->plan->k;
	KmRows *sample;

	if (training->centers->k >= k || training->plan->init_method == KM_INIT_RANDOM)
	{
		km_seed(training->data, training->plan->init_method, k, &training->random,
				training->centers);
		return;
	}
	sample = km_rows_sample_by_cost(rows, bulk, km_seeding_rows(k, rows->dims, T("seedrows", 16)),
									km_random_bits(&training->random));
	km_seed_greedily(sample, k, T("trials", 3), &training->random, training->centers);
	km_rows_free(sample);
}

static double
attempt_auto(KmTraining *training)
{
	const KmPlan *plan = training->plan;
	KmData *data = training->data;
	bool spherical = km_metric_is_spherical(plan->metric);
	int64_t n_rows = KM_MAX(plan->k * T("rows", 256), T("minrows", 4096));
	KmCenters *bulk = NULL;
	KmRows *sample;

	km_set_phase(training->env, "sampling");
	if (data->n_rows < 2 * n_rows)
		n_rows = data->n_rows;
	else
		bulk = find_bulk(training, spherical);
	sample = data->ops->sample(data, bulk, n_rows, km_random_bits(&training->random));
	if (T("v", 0))
		printf("sampled %ld %.3f\n", (long) sample->n_rows, NOW());
	km_set_phase(training->env, "seeding");
	seed_from(training, sample, bulk);
	if (T("v", 0))
		printf("seeded %.3f\n", NOW());
	km_set_phase(training->env, "searching on a sample");
	if (plan->max_iter > 0)
		km_search(sample, plan->effort, spherical, &training->random, training->centers);
	if (T("v", 0))
		printf("searched %.3f\n", NOW());
	km_rows_free(sample);
	if (bulk != NULL)
		km_centers_free(bulk);
	return km_finish_training(training, training->centers, T("fover", 0.7));
}

void
km_train_auto(KmTraining *training)
{
	km_train_best_of(training, attempt_auto);
}

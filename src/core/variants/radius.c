/*
 * max_radius: while some clusters are too wide, give each a new centre at its farthest row, and
 * refine.
 */
#include <math.h>
#include <string.h>

#include "core/variants/method.h"
#include "core/variants/start.h"

#define PASSES_PER_ROUND 6
/* Refining can widen a cluster again.  Later rounds only add centres, so the growth must end. */
#define REFINED_ROUNDS 48

typedef struct Farthest
{
	double cost;
	int64_t row;
} Farthest;

typedef struct Search
{
	int k;
	Farthest *farthest; /* by cluster */
} Search;

static void
map_farthest(void *context, const KmBatch *batch, void *scratch, void *partial)
{
	Farthest *farthest = memset(partial, 0, sizeof(Farthest) * ((const Search *) context)->k);

	for (int i = 0; i < batch->n_rows; i++)
	{
		if (batch->cost[i] > farthest[batch->nearest[i]].cost && batch->weights[i] > 0)
			farthest[batch->nearest[i]] = (Farthest){batch->cost[i], batch->first_row + i};
	}
}

static void
fold_farthest(void *context, int64_t batch_index, void *partial)
{
	const Search *search = context;
	const Farthest *farthest = partial;

	for (int j = 0; j < search->k; j++)
	{
		if (farthest[j].cost > search->farthest[j].cost)
			search->farthest[j] = farthest[j];
	}
}

static bool
is_too_far(const KmPlan *plan, double cost)
{
	return km_metric_distance(plan->metric, cost) > plan->max_radius;
}

/* Neighbouring clusters are often too wide at the same spot, where one new centre serves both. */
static bool
is_covered(const KmPlan *plan, const KmCenters *centers, int first_new, const double *point)
{
	for (int j = first_new; j < centers->k; j++)
	{
		if (!is_too_far(plan, km_cost(centers->norm, point, km_center(centers, j), centers->dims)))
			return true;
	}
	return false;
}

static void
check_room(KmEnv *env, const KmPlan *plan, const KmCenters *centers)
{
	int limit = KM_MIN(KM_MAX_K, KM_MAX_CENTER_CELLS / centers->dims);

	if (centers->k >= limit)
		km_fail(env, KM_ERROR_LIMIT, "Use a larger max_radius.  It is measured after scaling.",
				"max_radius of %g needs more than the limit of %d clusters", plan->max_radius,
				limit);
}

/* Returns whether any cluster was too wide. */
static bool
add_centers(KmTraining *training, const KmRows *rows)
{
	KmEnv *env = training->env;
	KmCenters *old = training->centers;
	KmCenters *grown = km_centers_create(env, 2 * old->k, old->dims);
	Search search = {.k = old->k, .farthest = KM_NEW_ZERO(env, Farthest, old->k)};

	km_scan(rows, &(KmScan){.context = &search,
							.centers = old,
							.partial_size = sizeof(Farthest) * old->k,
							.map = map_farthest,
							.fold = fold_farthest});
	grown->k = old->k;
	grown->norm = old->norm;
	memcpy(grown->points, old->points, sizeof(double) * old->k * old->dims);
	for (int j = 0; j < search.k; j++)
	{
		double *point = km_center(grown, grown->k);

		if (!is_too_far(training->plan, search.farthest[j].cost))
			continue;
		km_attend(env);
		km_rows_fetch(rows, &search.farthest[j].row, 1, point, NULL);
		if (is_covered(training->plan, grown, search.k, point))
			continue;
		check_room(env, training->plan, grown);
		grown->k++;
	}
	km_centers_prepare(grown);
	km_centers_free(old);
	km_free(env, search.farthest);
	training->centers = grown;
	return grown->k > search.k;
}

static void
refine_on(KmTraining *training, const KmRows *rows, int max_iter)
{
	KmRefinement refinement = km_method_refinement(training->plan, rows);

	refinement.k = training->centers->k;
	refinement.max_iter = KM_MIN(refinement.max_iter, max_iter);
	km_run_method(training, km_metric_data(training->plan, rows), refinement);
}

void
km_train_within_radius(KmTraining *training)
{
	const KmPlan *plan = training->plan;
	const KmRows *rows = training->data->rows;
	int iterations;

	km_start_plainly(training, rows);
	refine_on(training, rows, plan->max_iter);
	iterations = training->iterations;
	for (int round = 0; add_centers(training, rows); round++)
	{
		if (round >= REFINED_ROUNDS)
			continue;
		refine_on(training, rows, PASSES_PER_ROUND);
		iterations += training->iterations;
		training->converged = plan->max_iter > 0;
	}
	training->iterations = iterations;
}

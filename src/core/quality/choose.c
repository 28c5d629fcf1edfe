#include "core/quality/choose.h"

#include "core/data/sample.h"
#include "core/prepare/prepare.h"
#include "core/quality/gap.h"
#include "core/quality/silhouette.h"
#include "core/variants/variants.h"

#define SAMPLE_ROWS 12000
#define SAMPLE_ROWS_PER_CENTER 256
#define SAMPLE_CELLS 3000000
#define FINISH_PASSES 100
#define FINISH_TOL 1e-5
/* In standard errors of the gap: the most that it may still rise, and the least change of slope. */
#define LEVEL_ERRORS 0.5
#define BEND_ERRORS 1.5
/* A clear peak of the gap: its least height, the least fall after it, and what may follow. */
#define PEAK_GAP 1.0
#define PEAK_FALL 0.1
#define RIPPLE_HEIGHT 0.5

/* What the sample says of one k. */
typedef struct Step
{
	KmCenters *centers;
	double inertia;
	double plain_cost; /* per unit of weight, of plain k-means, which is what the gap compares */
	double gap;
	double gap_se;
} Step;

/* The steps are k = 1, then the range with one more on each side, so that its ends can be judged.
 */
typedef struct Sweep
{
	KmEnv *env;
	const KmPlan *plan;
	KmRandom random;
	int k_min;
	int k_max;
	KmRows *sample;
	KmData *data;
	double n_counted; /* see KmClusterScatter */
	int n_steps;
	int *ks;
	Step *steps;
} Sweep;

/* Half of the draws go by distance, so that a few far rows are not missed. */
static KmRows *
draw_sample(Sweep *sweep, const KmRows *rows)
{
	int64_t n_rows = KM_MAX(KM_MIN(SAMPLE_ROWS, SAMPLE_CELLS / rows->dims),
							(int64_t) SAMPLE_ROWS_PER_CENTER * sweep->k_max);
	KmRows *even = km_rows_sample(rows, n_rows, km_random_bits(&sweep->random));
	KmData *data;
	KmCenters *centers;
	KmRows *sample;

	if (rows->n_rows <= n_rows)
		return even;
	data = km_local_data(even);
	centers = km_centers_create(sweep->env, sweep->k_max, rows->dims);
	km_seed(data, KM_INIT_PLUS_PLUS, sweep->k_max, &sweep->random, centers);
	data->ops->free(data);
	km_rows_free(even);
	sample = km_rows_sample_by_cost(rows, centers, n_rows, km_random_bits(&sweep->random));
	km_centers_free(centers);
	return sample;
}

/* Returns whether the sample has k distinct points. */
static bool
grow_centers(Sweep *sweep, int k, KmCenters *centers, KmStats *stats)
{
	bool spherical = km_metric_is_spherical(sweep->plan->metric);
	KmRefinement refinement = {
		.k = k, .max_iter = FINISH_PASSES, .tol = FINISH_TOL, .spherical = spherical};

	km_seed(sweep->data, KM_INIT_PLUS_PLUS, k, &sweep->random, centers);
	if (centers->k < k)
		return false;
	if (k > 1)
		km_search(sweep->sample, sweep->plan->effort, spherical, &sweep->random, centers);
	km_refine(sweep->data, &refinement, centers, stats);
	return centers->k == k;
}

/* A variant of k-means starts from the plain centres. */
static KmCenters *
finish_centers(Sweep *sweep, const KmCenters *plain)
{
	KmPlan plan = *sweep->plan;
	KmTraining training = {.env = sweep->env,
						   .plan = &plan,
						   .data = sweep->data,
						   .random = {km_random_bits(&sweep->random), 0},
						   .centers =
							   km_centers_of(sweep->env, plain->points, plain->k, plain->dims)};
	KmTrainer trainer;

	plan.k = plain->k;
	plan.min_size = plan.max_size = 0;
	plan.max_radius = 0;
	trainer = km_variant_trainer(&plan);
	if (trainer != NULL)
		trainer(&training);
	return training.centers;
}

static Step
take_step(Sweep *sweep, const KmCenters *plain)
{
	Step step = {.centers = finish_centers(sweep, plain)};
	KmScatter *scatter = km_scatter(sweep->sample, plain, plain, sweep->plan->metric, NULL);

	step.plain_cost = scatter->total.squares / scatter->total.weight;
	km_scatter_free(scatter);
	scatter = km_scatter(sweep->sample, step.centers, step.centers, sweep->plan->metric, NULL);
	step.inertia = scatter->total.inertia;
	sweep->n_counted = scatter->total.count;
	km_scatter_free(scatter);
	return step;
}

static void
take_steps(Sweep *sweep)
{
	int last = sweep->k_max + 1;
	KmCenters *centers = km_centers_create(sweep->env, last, sweep->sample->dims);
	KmStats *stats = km_stats_create(sweep->env, last, sweep->sample->dims);

	for (int k = 1; k <= last; k = KM_MAX(k + 1, sweep->k_min - 1))
	{
		if (!grow_centers(sweep, k, centers, stats))
			break;
		sweep->ks[sweep->n_steps] = k;
		sweep->steps[sweep->n_steps++] = take_step(sweep, centers);
		km_set_phase(sweep->env, "trying each k on a sample");
		sweep->env->progress = (double) k / last;
	}
	km_stats_free(stats);
	km_centers_free(centers);
}

static void
measure_gaps(Sweep *sweep)
{
	KmGapReference *references = KM_NEW(sweep->env, KmGapReference, sweep->n_steps);

	km_set_phase(sweep->env, "computing the gap statistic");
	km_gap_references(sweep->sample, km_metric_is_spherical(sweep->plan->metric), sweep->ks,
					  sweep->n_steps, &sweep->random, references);
	for (int i = 0; i < sweep->n_steps; i++)
	{
		sweep->steps[i].gap = references[i].log_cost - log(sweep->steps[i].plain_cost);
		sweep->steps[i].gap_se = references[i].standard_error;
	}
	km_free(sweep->env, references);
}

static Sweep
run_sweep(const KmPlan *plan, const KmRows *rows, int k_min, int k_max)
{
	KmEnv *env = rows->env;
	Sweep sweep = {.env = env,
				   .plan = plan,
				   .random = {plan->seed, 0},
				   .k_min = k_min,
				   .k_max = k_max,
				   .ks = KM_NEW(env, int, k_max - k_min + 4),
				   .steps = KM_NEW(env, Step, k_max - k_min + 4)};

	sweep.sample = draw_sample(&sweep, rows);
	sweep.data = km_local_data(sweep.sample);
	take_steps(&sweep);
	measure_gaps(&sweep);
	return sweep;
}

static void
end_sweep(Sweep *sweep)
{
	for (int i = 0; i < sweep->n_steps; i++)
		km_centers_free(sweep->steps[i].centers);
	sweep->data->ops->free(sweep->data);
	km_rows_free(sweep->sample);
	km_free(sweep->env, sweep->steps);
	km_free(sweep->env, sweep->ks);
}

static bool
is_in_range(const Sweep *sweep, int step)
{
	return sweep->ks[step] >= sweep->k_min && sweep->ks[step] <= sweep->k_max;
}

/* Where the logarithm of the inertia lies farthest below the line between its ends.  0 if no k. */
static int
elbow_k(const Sweep *sweep)
{
	int first = sweep->k_min > 2 && sweep->n_steps > 1 ? 1 : 0;
	int last = sweep->n_steps - 1;
	double slope;
	double lowest = INFINITY;
	int elbow = 0;

	while (last > first && sweep->steps[last].inertia <= 0)
		last--;
	slope = last == first ? 0
						  : log(sweep->steps[last].inertia / sweep->steps[first].inertia) /
								(sweep->ks[last] - sweep->ks[first]);
	for (int i = first; i < sweep->n_steps; i++)
	{
		double height = i <= last ? log(sweep->steps[i].inertia) - slope * sweep->ks[i] : INFINITY;

		if (is_in_range(sweep, i) && (elbow == 0 || height < lowest))
		{
			lowest = height;
			elbow = sweep->ks[i];
		}
	}
	return elbow;
}

/*
 * Whether the gap rises to this step and then stops.  Its highest value alone would not do, because
 * on stretched or skewed clusters it creeps up without end.
 */
static bool
gap_levels_off(const Sweep *sweep, int index, double error)
{
	const Step *step = &sweep->steps[index];
	double before = index > 0 ? step->gap - step[-1].gap : INFINITY;
	double after = index + 1 < sweep->n_steps ? step[1].gap - step->gap : 0;

	return after < LEVEL_ERRORS * error && before - after > BEND_ERRORS * error;
}

/* Steadier than any one step's, which comes from a few sets. */
static double
mean_gap_error(const Sweep *sweep)
{
	double sum = 0;
	int count = 0;

	for (; count < sweep->n_steps && !isnan(sweep->steps[count].gap_se); count++)
		sum += sweep->steps[count].gap_se;
	return sum / KM_MAX(count, 1);
}

/*
 * After a clear peak the gap dips and recovers, as each group is cut into equal parts.  It ends in
 * infinity, where every distinct point is a cluster.  Neither shows new groups.
 */
static bool
is_ripple(double gap, double peak, double trough)
{
	return peak >= PEAK_GAP && peak - trough > PEAK_FALL &&
		   (isinf(gap) || gap < peak + RIPPLE_HEIGHT);
}

/* The last k at which the gap is the highest so far, and levels off.  0 if there is none. */
static int
gap_k(const Sweep *sweep)
{
	double error = mean_gap_error(sweep);
	double highest = -INFINITY;
	double peak = 0;   /* the gap at k */
	double trough = 0; /* the lowest since */
	int k = 0;

	/* Clusters of one row fit perfectly, and mean nothing. */
	for (int i = 0; i < sweep->n_steps && 2 * sweep->ks[i] <= sweep->n_counted; i++)
	{
		double gap = sweep->steps[i].gap;

		if (is_in_range(sweep, i) && gap > highest && gap_levels_off(sweep, i, error) &&
			!is_ripple(gap, peak, trough))
		{
			k = sweep->ks[i];
			peak = trough = gap;
		}
		highest = fmax(highest, gap);
		trough = fmin(trough, gap);
	}
	return k;
}

static int
recommended_k(const Sweep *sweep)
{
	int k = gap_k(sweep);

	return k > 0 ? k : elbow_k(sweep);
}

static double
smallest_share(const KmScatter *scatter)
{
	double smallest = INFINITY;

	for (int c = 0; c < scatter->means->k; c++)
		smallest = fmin(smallest, scatter->clusters[c].weight);
	return smallest / scatter->total.weight;
}

/* Finds the means on the sample.  Those of plain k-means on a large source are just its centres. */
static KmScatter *
scatter_of(const Sweep *sweep, const KmCenters *centers, const KmRows *rows)
{
	const KmCenters *means = centers;

	if (rows->n_rows == sweep->sample->n_rows || sweep->plan->metric != KM_METRIC_EUCLIDEAN ||
		km_variant_trainer(sweep->plan) != NULL)
	{
		KmStats *stats = km_stats_create(sweep->env, centers->k, rows->dims);

		means = km_cluster_means(sweep->data, centers, stats);
		km_stats_free(stats);
	}
	return km_scatter(rows, centers, means, sweep->plan->metric, NULL);
}

static void
free_scatter(KmScatter *scatter, const KmCenters *centers)
{
	KmCenters *means = (KmCenters *) scatter->means;

	km_scatter_free(scatter);
	if (means != centers)
		km_centers_free(means);
}

static KmCandidate
score_step(const Sweep *sweep, int index, const KmRows *rows, const KmClusterScatter *whole)
{
	const KmPlan *plan = sweep->plan;
	const Step *step = &sweep->steps[index];
	KmSilhouetteRequest request = km_silhouette_request(
		plan->metric, rows->dims, plan->silhouette_rows, KM_CHOICE_SILHOUETTE_ROWS, plan->seed);
	KmScatter *scatter = scatter_of(sweep, step->centers, rows);
	KmCandidate candidate = {
		.k = sweep->ks[index],
		.inertia = scatter->total.inertia,
		.explained_share = whole->inertia > 0 ? 1 - scatter->total.inertia / whole->inertia : NAN,
		.smallest_share = smallest_share(scatter),
		.davies_bouldin = km_davies_bouldin(scatter),
		.calinski_harabasz = km_calinski_harabasz(scatter, whole->squares - scatter->total.squares),
		.gap = step->gap,
		.gap_se = step->gap_se};

	/* Drawing the silhouette's rows from the sample spares a scan. */
	if (rows->n_rows > request.exact_rows && sweep->sample->n_rows > request.sample_rows)
	{
		rows = sweep->sample;
		free_scatter(scatter, step->centers);
		scatter = scatter_of(sweep, step->centers, rows);
		request.exact_rows = request.sample_rows;
	}
	candidate.silhouette = km_silhouette(rows, step->centers, scatter, &request, NULL).mean;
	free_scatter(scatter, step->centers);
	return candidate;
}

static KmClusterScatter
scatter_of_one_cluster(const Sweep *sweep, const KmRows *rows)
{
	KmScatter *scatter = scatter_of(sweep, sweep->steps[0].centers, rows);
	KmClusterScatter whole = scatter->total;

	free_scatter(scatter, sweep->steps[0].centers);
	return whole;
}

KmChoice
km_choose_k(const KmPlan *plan, const KmRows *rows, int k_min, int k_max)
{
	Sweep sweep = run_sweep(plan, rows, k_min, k_max);
	KmChoice choice = {0, KM_NEW(rows->env, KmCandidate, sweep.n_steps)};
	KmClusterScatter whole = scatter_of_one_cluster(&sweep, rows);
	int elbow = elbow_k(&sweep);
	int recommended = recommended_k(&sweep);

	km_set_phase(rows->env, "scoring each k");
	for (int i = 0; i < sweep.n_steps; i++)
	{
		KmCandidate *candidate = &choice.candidates[choice.count];

		if (!is_in_range(&sweep, i))
			continue;
		rows->env->progress = (double) i / sweep.n_steps;
		*candidate = score_step(&sweep, i, rows, &whole);
		candidate->is_elbow = candidate->k == elbow;
		candidate->recommended = candidate->k == recommended;
		choice.count++;
	}
	end_sweep(&sweep);
	return choice;
}

KmSpace *
km_choice_space(KmEnv *env, const KmPlan *plan, const KmLayout *layout, const KmStore *store,
				int k_max)
{
	KmPlan widest = *plan;
	KmSpace *space;

	if (plan->algorithm == KM_ALGORITHM_SPECTRAL)
		km_fail(env, KM_ERROR_UNSUPPORTED,
				"Its space depends on k, so scores for different k do not compare.  Give k.",
				"k cannot be chosen for spectral clustering");
	widest.k = k_max;
	space = km_space_fit(env, &widest, layout, store);
	km_fit_landmarks(env, &widest, store, space);
	km_check_shape(env, k_max, space->dims);
	return space;
}

int
km_recommend_k(KmEnv *env, const KmPlan *plan, const KmLayout *layout, KmStore *store)
{
	KmRows *rows =
		km_rows_create(store, km_choice_space(env, plan, layout, store, KM_DEFAULT_K_MAX));
	Sweep sweep = run_sweep(plan, rows, KM_DEFAULT_K_MIN, KM_DEFAULT_K_MAX);
	int64_t k = recommended_k(&sweep);

	end_sweep(&sweep);
	km_rows_free(rows);
	if (plan->min_size > 0)
		k = KM_MIN(k, store->n_rows / plan->min_size);
	if (plan->max_size > 0)
		k = KM_MAX(k, KM_CEIL_DIV(store->n_rows, plan->max_size));
	km_check_shape(env, k, 1);
	return (int) KM_MAX(k, 1);
}

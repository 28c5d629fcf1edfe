/*
 * Each of our distances is convex, so a row's mean distance to a cluster is at least its distance
 * to that cluster's mean.  That rules out most clusters without visiting their rows, and changes no
 * result.
 */
#include "core/quality/silhouette.h"

#include <string.h>

#include "core/quality/distances.h"
#include "core/quality/members.h"

#define MAX_TASK_ROWS 128
/* If no cluster is ruled out.  Smaller tasks of wide rows would leave their tiles half empty. */
#define TASK_OPERATIONS 1e9
#define TASK_BOUNDS 500000
/* Past this width a default sample shrinks, so that it costs no more. */
#define FULL_SAMPLE_DIMS 32
#define DRAW_SALT 0x51170E77EU

typedef struct Scoring
{
	const KmMembers *members;
	KmMetric metric;
	int task_rows;
	double *scores; /* by member */
	/* Weighted sums of the scores as they would be without each group, and those weights. */
	double sums_without[KM_MEMBER_GROUPS];
	double weights_without[KM_MEMBER_GROUPS];
} Scoring;

typedef struct Partial
{
	double sums_without[KM_MEMBER_GROUPS];
	double weights_without[KM_MEMBER_GROUPS];
} Partial;

/* A row's mean distance to a cluster, and what it would be without each group.  NaN for no rows. */
typedef struct Reach
{
	double all;
	double without[KM_MEMBER_GROUPS];
} Reach;

typedef struct Subject
{
	const KmMember *member;
	Reach own;
	Reach neighbor;    /* the least over the other clusters so far */
	double rival_cost; /* a cluster whose mean costs less may be nearer still */
	int likeliest;     /* the other cluster whose mean is nearest */
} Subject;

/* Consecutive members that one task scores. */
typedef struct Task
{
	const Scoring *scoring;
	int first;
	int count;
	Subject *subjects;
	double *bounds;  /* count x k */
	int *visitors;   /* the subjects that need the cluster at hand */
	bool *is_wanted; /* by cluster: whether any subject may need it */
	double *tiles;
	double *tile_squares;
	double *sums; /* n_groups x task_rows */
	size_t size;
} Task;

KmSilhouetteRequest
km_silhouette_request(KmMetric metric, int dims, int64_t given_rows, int64_t default_rows,
					  uint64_t seed)
{
	int64_t rows = KM_MIN(given_rows > 0 ? given_rows : default_rows, KM_SILHOUETTE_CELLS / dims);
	double shrink = given_rows > 0 ? 1 : sqrt(fmin(1, (double) FULL_SAMPLE_DIMS / dims));

	return (KmSilhouetteRequest){metric, rows, (int64_t) ((double) rows * shrink), seed, 0};
}

static Task
carve_task(const Scoring *scoring, void *buffer)
{
	const KmMembers *members = scoring->members;
	size_t rows = scoring->task_rows;
	KmCarver carver = {buffer, 0};
	Task task = {.scoring = scoring};

	task.subjects = KM_CARVE(&carver, Subject, rows);
	task.bounds = KM_CARVE(&carver, double, rows * members->k);
	task.visitors = KM_CARVE(&carver, int, rows);
	task.is_wanted = KM_CARVE(&carver, bool, members->k);
	task.tiles = KM_CARVE(&carver, double, rows * members->dims);
	task.tile_squares = KM_CARVE(&carver, double, rows);
	task.sums = KM_CARVE(&carver, double, rows * members->n_groups);
	task.size = carver.used;
	return task;
}

static void
bound_subject(Task *task, int index)
{
	const KmMembers *members = task->scoring->members;
	double *bounds = task->bounds + (size_t) index * members->k;
	Subject *subject = &task->subjects[index];
	int own = members->members[task->first + index].cluster;
	int likeliest = own;
	double least = INFINITY;

	km_costs(members->means, members->points + (size_t) (task->first + index) * members->dims,
			 bounds);
	bounds[own] = INFINITY;
	for (int c = 0; c < members->k; c++)
	{
		if (bounds[c] < least && members->cluster_weights[c] > 0)
		{
			least = bounds[c];
			likeliest = c;
		}
	}
	bounds[likeliest] = INFINITY;
	*subject = (Subject){.member = &members->members[task->first + index],
						 .neighbor.all = INFINITY,
						 .likeliest = likeliest};
	for (int g = 0; g < members->n_groups; g++)
		subject->neighbor.without[g] = INFINITY;
	task->is_wanted[own] = task->is_wanted[likeliest] = true;
}

static void
want_rivals(Task *task, int index)
{
	const KmMembers *members = task->scoring->members;
	const double *bounds = task->bounds + (size_t) index * members->k;
	double rival_cost = task->subjects[index].rival_cost;

	for (int c = 0; c < members->k; c++)
	{
		if (bounds[c] < rival_cost && members->cluster_weights[c] > 0)
			task->is_wanted[c] = true;
	}
}

static KmTiles
tile_visitors(const Task *task, int n_visitors)
{
	const KmMembers *members = task->scoring->members;
	int width = km_distance_kernels()->tile_points;
	size_t dims = members->dims;
	KmTiles tiles = {task->tiles, task->tile_squares, KM_CEIL_DIV(n_visitors, width),
					 members->dims};

	for (int v = 0; v < tiles.count * width; v++)
	{
		int member = task->first + task->visitors[KM_MIN(v, n_visitors - 1)];
		const double *point = members->points + member * dims;
		double *column = task->tiles + (v / width) * dims * width + v % width;

		task->tile_squares[v] = members->squares[member];
		for (size_t d = 0; d < dims; d++)
			column[d * width] = point[d];
	}
	return tiles;
}

/* From a visitor's sums, which lie a task's rows apart. */
static Reach
reach_of(const Scoring *scoring, int cluster, const double *sums, double own_weight)
{
	const KmMembers *members = scoring->members;
	const double *group_weights = members->group_weights + (size_t) cluster * members->n_groups;
	double weight = members->cluster_weights[cluster] - own_weight;
	double rounding = members->cluster_weights[cluster] * 1e-14;
	double sum = 0;
	Reach reach = {0};

	for (size_t g = 0; g < (size_t) members->n_groups; g++)
		sum += sums[g * scoring->task_rows];
	reach.all = weight > rounding ? sum / weight : NAN;
	for (size_t g = 0; g < (size_t) members->n_groups; g++)
		reach.without[g] = weight - group_weights[g] > rounding
							   ? (sum - sums[g * scoring->task_rows]) / (weight - group_weights[g])
							   : reach.all;
	return reach;
}

static void
note_reach(const Scoring *scoring, Subject *subject, int cluster, const double *sums)
{
	Reach reach;

	if (cluster == subject->member->cluster)
	{
		subject->own = reach_of(scoring, cluster, sums, subject->member->own_weight);
		return;
	}
	reach = reach_of(scoring, cluster, sums, 0);
	subject->neighbor.all = KM_MIN(subject->neighbor.all, reach.all);
	for (int g = 0; g < scoring->members->n_groups; g++)
		subject->neighbor.without[g] = KM_MIN(subject->neighbor.without[g], reach.without[g]);
	subject->rival_cost = km_metric_cost(scoring->metric, subject->neighbor.all);
}

static void
visit_cluster(Task *task, int cluster, int n_visitors)
{
	const KmMembers *members = task->scoring->members;
	const int *starts = members->starts + (size_t) cluster * members->n_groups;
	size_t stride = task->scoring->task_rows;
	KmTiles tiles = tile_visitors(task, n_visitors);
	KmWeightedRows rows = {members->points, members->squares, members->weights};

	for (int g = 0; g < members->n_groups; g++)
	{
		memset(task->sums + g * stride, 0,
			   sizeof(double) * KM_ROUND_UP(n_visitors, KM_MAX_TILE_POINTS));
		km_distance_kernels()->add_distances(task->scoring->metric, &tiles, &rows, starts[g],
											 starts[g + 1], task->sums + g * stride);
	}
	for (int v = 0; v < n_visitors; v++)
		note_reach(task->scoring, &task->subjects[task->visitors[v]], cluster, task->sums + v);
}

static bool
needs_visit(const Task *task, int index, int cluster, bool is_first_round)
{
	const Subject *subject = &task->subjects[index];
	double bound = task->bounds[(size_t) index * task->scoring->members->k + cluster];

	if (is_first_round)
		return cluster == subject->member->cluster || cluster == subject->likeliest;
	return bound < subject->rival_cost;
}

static void
visit_clusters(Task *task, bool is_first_round)
{
	for (int c = 0; c < task->scoring->members->k; c++)
	{
		int n_visitors = 0;

		if (!task->is_wanted[c])
			continue;
		task->is_wanted[c] = false;
		for (int i = 0; i < task->count; i++)
		{
			if (needs_visit(task, i, c, is_first_round))
				task->visitors[n_visitors++] = i;
		}
		if (n_visitors > 0)
			visit_cluster(task, c, n_visitors);
	}
}

static double
score_of(double a, double b)
{
	return a + b > 0 ? (b - a) / KM_MAX(a, b) : 0;
}

static void
score_members(void *context, int64_t task_index, void *scratch, void *result)
{
	const Scoring *scoring = context;
	const KmMembers *members = scoring->members;
	Task task = carve_task(scoring, scratch);
	Partial *partial = memset(result, 0, sizeof(Partial));

	task.first = (int) task_index * scoring->task_rows;
	task.count = KM_MIN(scoring->task_rows, members->count - task.first);
	memset(task.is_wanted, 0, sizeof(bool) * members->k);
	for (int i = 0; i < task.count; i++)
		bound_subject(&task, i);
	visit_clusters(&task, true);
	for (int i = 0; i < task.count; i++)
		want_rivals(&task, i);
	visit_clusters(&task, false);
	for (int i = 0; i < task.count; i++)
	{
		const Subject *subject = &task.subjects[i];
		double weight = members->weights[task.first + i];

		scoring->scores[task.first + i] = score_of(subject->own.all, subject->neighbor.all);
		for (int g = 0; g < members->n_groups; g++)
		{
			if (g == subject->member->group)
				continue;
			partial->sums_without[g] +=
				weight * score_of(subject->own.without[g], subject->neighbor.without[g]);
			partial->weights_without[g] += weight;
		}
	}
}

static void
fold_partial(void *context, int64_t task_index, void *result)
{
	Scoring *scoring = context;
	const Partial *partial = result;

	for (int g = 0; g < KM_MEMBER_GROUPS; g++)
	{
		scoring->sums_without[g] += partial->sums_without[g];
		scoring->weights_without[g] += partial->weights_without[g];
	}
}

static void
score_all(Scoring *scoring)
{
	const KmMembers *members = scoring->members;
	/* A square root costs about as much as ten dimensions, and an arc sine many more. */
	double pair_operations = members->dims + (scoring->metric == KM_METRIC_HAVERSINE ? 60 : 10);
	double row_operations = (members->count + members->k) * pair_operations;
	int rows = (int) fmin(TASK_OPERATIONS / row_operations, (double) TASK_BOUNDS / members->k);
	KmJob job = {.context = scoring,
				 .operations = row_operations * members->count,
				 .partial_size = sizeof(Partial),
				 .map = score_members,
				 .fold = fold_partial};

	scoring->task_rows = KM_ROUND_UP(KM_CLAMP(rows, 1, MAX_TASK_ROWS), KM_MAX_TILE_POINTS);
	job.n_tasks = KM_CEIL_DIV(members->count, scoring->task_rows);
	job.scratch_size = carve_task(scoring, NULL).size;
	km_run(members->env, &job);
}

/*
 * The jackknife over groups.  The sample is also what each row is measured against, so the spread
 * of the scores would understate the error, and the least of several noisy means is biased low.
 */
static KmSilhouette
jackknife(const Scoring *scoring, double estimate, double unsampled_share)
{
	int n = scoring->members->n_groups;
	double means[KM_MEMBER_GROUPS];
	double mean = 0;
	double squares = 0;

	for (int g = 0; g < n; g++)
	{
		means[g] = scoring->sums_without[g] / scoring->weights_without[g];
		mean += means[g] / n;
	}
	for (int g = 0; g < n; g++)
		squares += (means[g] - mean) * (means[g] - mean);
	estimate += (n - 1) * (estimate - mean) * unsampled_share;
	return (KmSilhouette){KM_CLAMP(estimate, -1, 1), sqrt(squares * (n - 1) / n * unsampled_share)};
}

static double
mean_score(const Scoring *scoring, int first_cluster, int end_cluster)
{
	const KmMembers *members = scoring->members;
	double sum = 0;
	double weight = 0;

	for (int i = members->starts[first_cluster * members->n_groups];
		 i < members->starts[end_cluster * members->n_groups]; i++)
	{
		sum += members->weights[i] * scoring->scores[i];
		weight += members->weights[i];
	}
	return weight > 0 ? sum / weight : NAN;
}

static bool
has_two_clusters(const KmMembers *members)
{
	return members->count > 0 &&
		   members->members[0].cluster != members->members[members->count - 1].cluster;
}

KmSilhouette
km_silhouette(const KmRows *rows, const KmCenters *centers, const KmScatter *scatter,
			  const KmSilhouetteRequest *request, double *by_cluster)
{
	int64_t n_wanted = rows->n_rows <= request->exact_rows ? rows->n_rows : request->sample_rows;
	int64_t population = KM_MAX(request->population, rows->n_rows);
	KmMembers *members =
		km_members_draw(rows, centers, scatter, n_wanted, request->seed ^ DRAW_SALT);
	Scoring scoring = {.members = members, .metric = request->metric};
	KmSilhouette silhouette = {NAN, NAN};

	if (has_two_clusters(members))
	{
		scoring.scores = KM_NEW(rows->env, double, members->count);
		score_all(&scoring);
		silhouette = (KmSilhouette){mean_score(&scoring, 0, centers->k), 0};
		if (members->n_groups > 1)
			silhouette =
				jackknife(&scoring, silhouette.mean, 1 - members->count / (double) population);
	}
	for (int c = 0; by_cluster != NULL && c < centers->k; c++)
		by_cluster[c] = scoring.scores != NULL ? mean_score(&scoring, c, c + 1) : NAN;
	km_free(rows->env, scoring.scores);
	km_members_free(members);
	return silhouette;
}

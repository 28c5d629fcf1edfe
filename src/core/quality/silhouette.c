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

/* A row's weighted distances to one cluster. */
typedef struct Reach
{
	int cluster;
	double sum;
	double by_group[KM_MEMBER_GROUPS];
} Reach;

typedef struct Subject
{
	Reach own;
	Reach neighbor;
	double neighbor_distance;
	int likeliest; /* the other cluster whose mean is nearest */
} Subject;

/* Consecutive members that one task scores. */
typedef struct Task
{
	const Scoring *scoring;
	int first;
	int count;
	Subject *subjects;
	double *bounds; /* count x k */
	int *visitors;  /* the subjects that need the cluster at hand */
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

	km_costs(members->means, members->points + (size_t) (task->first + index) * members->dims,
			 bounds);
	subject->own.cluster = own;
	subject->likeliest = own;
	subject->neighbor_distance = INFINITY;
	bounds[own] = INFINITY;
	for (int c = 0; c < members->k; c++)
	{
		if (members->cluster_weights[c] <= 0)
			bounds[c] = INFINITY;
		if (bounds[c] < bounds[subject->likeliest])
			subject->likeliest = c;
	}
	bounds[subject->likeliest] = INFINITY;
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
	{
		Subject *subject = &task->subjects[task->visitors[v]];
		Reach reach = {.cluster = cluster};

		for (int g = 0; g < members->n_groups; g++)
			reach.sum += reach.by_group[g] = task->sums[g * stride + v];
		if (cluster == subject->own.cluster)
			subject->own = reach;
		else if (reach.sum / members->cluster_weights[cluster] < subject->neighbor_distance)
		{
			subject->neighbor = reach;
			subject->neighbor_distance = reach.sum / members->cluster_weights[cluster];
		}
	}
}

static bool
needs_visit(const Task *task, int index, int cluster, bool is_first_round)
{
	const Subject *subject = &task->subjects[index];
	double bound = task->bounds[(size_t) index * task->scoring->members->k + cluster];

	if (is_first_round)
		return cluster == subject->own.cluster || cluster == subject->likeliest;
	return bound < INFINITY &&
		   km_metric_distance(task->scoring->metric, bound) < subject->neighbor_distance;
}

static void
visit_clusters(Task *task, bool is_first_round)
{
	for (int c = 0; c < task->scoring->members->k; c++)
	{
		int n_visitors = 0;

		for (int i = 0; i < task->count; i++)
		{
			if (needs_visit(task, i, c, is_first_round))
				task->visitors[n_visitors++] = i;
		}
		if (n_visitors > 0)
			visit_cluster(task, c, n_visitors);
	}
}

/* NaN if no weight is left.  "left_out" is a group, or -1. */
static double
mean_distance(const KmMembers *members, const Reach *reach, double own_weight, int left_out)
{
	double whole = members->cluster_weights[reach->cluster];
	double weight = whole - own_weight;
	double sum = reach->sum;

	if (left_out >= 0)
	{
		weight -= members->group_weights[reach->cluster * members->n_groups + left_out];
		sum -= reach->by_group[left_out];
	}
	return weight > whole * 1e-14 ? sum / weight : NAN;
}

static double
score_of(const KmMembers *members, const Subject *subject, int member, int left_out,
		 double otherwise)
{
	double a = mean_distance(members, &subject->own, members->members[member].own_weight, left_out);
	double b = mean_distance(members, &subject->neighbor, 0, left_out);

	return a + b > 0 ? (b - a) / fmax(a, b) : otherwise;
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
	for (int i = 0; i < task.count; i++)
		bound_subject(&task, i);
	visit_clusters(&task, true);
	visit_clusters(&task, false);
	for (int i = 0; i < task.count; i++)
	{
		int member = task.first + i;
		double score = score_of(members, &task.subjects[i], member, -1, 0);

		scoring->scores[member] = score;
		for (int g = 0; g < members->n_groups; g++)
		{
			if (g == members->members[member].group)
				continue;
			partial->sums_without[g] +=
				members->weights[member] * score_of(members, &task.subjects[i], member, g, score);
			partial->weights_without[g] += members->weights[member];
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
	double pair_operations = members->dims + (scoring->metric == KM_METRIC_HAVERSINE ? 100 : 10);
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
 * The jackknife over groups.  The spread of the scores alone would miss that the sample is also
 * what each row is measured against.
 */
static double
standard_error(const Scoring *scoring, double sampled_share)
{
	int n = scoring->members->n_groups;
	double means[KM_MEMBER_GROUPS];
	double mean = 0;
	double squares = 0;

	if (n == 1)
		return 0;
	for (int g = 0; g < n; g++)
	{
		means[g] = scoring->sums_without[g] / scoring->weights_without[g];
		mean += means[g] / n;
	}
	for (int g = 0; g < n; g++)
		squares += (means[g] - mean) * (means[g] - mean);
	return sqrt(squares * (n - 1) / n * (1 - sampled_share));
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
		silhouette.mean = mean_score(&scoring, 0, centers->k);
		silhouette.standard_error =
			standard_error(&scoring, (double) members->count / (double) population);
	}
	for (int c = 0; by_cluster != NULL && c < centers->k; c++)
		by_cluster[c] = scoring.scores != NULL ? mean_score(&scoring, c, c + 1) : NAN;
	km_free(rows->env, scoring.scores);
	km_members_free(members);
	return silhouette;
}

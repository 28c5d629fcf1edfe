#include "core/data/tracker.h"

#include <math.h>
#include <string.h>

#include "core/assign/screen.h"
#include "core/data/tally.h"
#include "core/linear/matrix.h"

/* A sum that has shrunk to this share of its peak has lost too many digits, and is taken again. */
#define LEAST_SHARE_OF_PEAK 1e-5
#define LARGEST_DRIFT 0x1p60

struct KmTracker
{
	const KmRows *rows;
	int capacity;
	int bound_stride;
	KmPages *pages; /* for each batch: its rows' centres, upper bounds and lower bounds */
	size_t page_size;

	/* As of the last pass. */
	double *positions;
	uint64_t arrangement;
	KmStats *stats;
	double *peak_cost;
	double *peak_weight;

	/* For the sweep under way. */
	const KmCenters *centers;
	const KmScan *scan; /* or NULL */
	bool has_labels;
	bool has_bounds;
	bool *recounts; /* by centre: its sums start from zero */
	float *drift;
	float group_drift[KM_MOST_GROUPS];
	KmBounds shape;
};

typedef struct Scratch
{
	KmReader reader;
	void *page;
	bool *is_open;
	int32_t *picks;
	int32_t *nearest;
	int32_t *tallied;
	double *weights;
	double *cost;
	void *assign;
	void *callers;
} Scratch;

bool
km_tracking_pays(const KmCenters *centers)
{
	return centers->screen->is_tiled && km_can_screen(centers);
}

/* More groups rule out more, but cost time per row, and most if they spill. */
static int
choose_bound_stride(const KmRows *rows, int capacity)
{
	int64_t affordable =
		(int64_t) (rows->env->memory_budget * 2 / 3 / sizeof(float)) / rows->n_rows;
	int useful = KM_MIN(KM_CEIL_DIV(capacity, KM_TILE), KM_MIN(2 * rows->dims, KM_MOST_GROUPS));

	return (int) KM_MIN(KM_ROUND_UP(useful, 4), KM_MAX(affordable - 2, rows->dims / 8 + 4) / 4 * 4);
}

KmTracker *
km_tracker_create(const KmRows *rows, int capacity)
{
	KmEnv *env = rows->env;
	KmTracker *tracker = KM_NEW_ZERO(env, KmTracker, 1);

	tracker->rows = rows;
	tracker->capacity = capacity;
	tracker->bound_stride = choose_bound_stride(rows, capacity);
	tracker->page_size =
		sizeof(float) * ((size_t) rows->batch_rows * (2 + tracker->bound_stride) + KM_TILE);
	tracker->pages = km_pages_create(env);
	for (int64_t batch = 0; batch < rows->n_batches; batch++)
	{
		km_pages_append(tracker->pages, NULL, tracker->page_size);
		km_attend(env);
	}
	tracker->positions = KM_NEW(env, double, (size_t) capacity * rows->dims);
	tracker->stats = km_stats_create(env, capacity, rows->dims);
	tracker->peak_cost = KM_NEW(env, double, capacity);
	tracker->peak_weight = KM_NEW(env, double, capacity);
	tracker->recounts = KM_NEW(env, bool, capacity);
	tracker->drift = KM_NEW(env, float, capacity);
	return tracker;
}

void
km_tracker_free(KmTracker *tracker)
{
	KmEnv *env = tracker->rows->env;

	km_pages_free(tracker->pages);
	km_stats_free(tracker->stats);
	km_free(env, tracker->positions);
	km_free(env, tracker->peak_cost);
	km_free(env, tracker->peak_weight);
	km_free(env, tracker->recounts);
	km_free(env, tracker->drift);
	km_free(env, tracker);
}

int
km_tracker_capacity(const KmTracker *tracker)
{
	return tracker->capacity;
}

/* Restates a cluster's sums about its new centre, and returns how far that moved, squared. */
static double
follow_center(KmTracker *tracker, int index)
{
	KmStats *stats = tracker->stats;
	int dims = stats->dims;
	const double *center = km_center(tracker->centers, index);
	double *position = tracker->positions + (size_t) index * dims;
	double *pull = km_pull(stats, index);
	double weight = stats->weight[index];
	double square_drift;

	if (memcmp(position, center, sizeof(double) * dims) == 0)
		return 0;
	square_drift = km_cost(KM_NORM_SQUARED, position, center, dims);
	km_matrix()->add_scaled(position, -1, center, dims);
	stats->cost[index] += weight * square_drift + 2 * km_matrix()->dot(position, pull, dims);
	km_matrix()->add_scaled(pull, weight, position, dims);
	memcpy(position, center, sizeof(double) * dims);
	tracker->peak_cost[index] = KM_MAX(tracker->peak_cost[index], stats->cost[index]);
	return square_drift;
}

static void
follow_centers(KmTracker *tracker)
{
	const KmScreen *screen = tracker->centers->screen;
	int group_slots = KM_TILE * tracker->shape.tiles_per_group;

	memset(tracker->group_drift, 0, sizeof(tracker->group_drift));
	for (int j = 0; j < tracker->centers->k; j++)
	{
		double drift = sqrt(follow_center(tracker, j)) * screen->unit * (1 + 0x1p-20);
		float *group_drift = &tracker->group_drift[screen->slot_of[j] / group_slots];

		tracker->drift[j] = (float) KM_MIN(drift, LARGEST_DRIFT);
		*group_drift = KM_MAX(*group_drift, tracker->drift[j]);
	}
}

static void
start_recount(KmTracker *tracker, int index)
{
	KmStats *stats = tracker->stats;

	stats->size[index] = 0;
	stats->weight[index] = stats->cost[index] = 0;
	memset(km_pull(stats, index), 0, sizeof(double) * stats->dims);
	tracker->peak_cost[index] = tracker->peak_weight[index] = 0;
	tracker->recounts[index] = true;
}

static void
begin_sweep(KmTracker *tracker, const KmCenters *centers)
{
	int n_tiles = KM_CEIL_DIV(centers->k, KM_TILE);

	tracker->centers = centers;
	tracker->shape.stride = tracker->bound_stride;
	tracker->shape.tiles_per_group = KM_CEIL_DIV(n_tiles, tracker->bound_stride);
	tracker->shape.n_groups = KM_CEIL_DIV(n_tiles, tracker->shape.tiles_per_group);
	tracker->has_labels = tracker->stats->k == centers->k;
	tracker->has_bounds =
		tracker->has_labels && tracker->arrangement == centers->screen->arrangement;
	if (!tracker->has_bounds)
		km_arrange_tiles(centers);
	tracker->arrangement = centers->screen->arrangement;

	if (tracker->has_labels)
	{
		follow_centers(tracker);
		return;
	}
	tracker->stats->k = centers->k;
	memcpy(tracker->positions, centers->points, sizeof(double) * centers->k * centers->dims);
	for (int j = 0; j < centers->k; j++)
		start_recount(tracker, j);
}

static Scratch
carve_scratch(KmCarver *carver, const KmTracker *tracker)
{
	int n_rows = tracker->rows->batch_rows;
	Scratch scratch;

	scratch.page = km_carve(carver, tracker->page_size);
	scratch.is_open = KM_CARVE(carver, bool, n_rows);
	scratch.picks = KM_CARVE(carver, int32_t, n_rows);
	scratch.nearest = KM_CARVE(carver, int32_t, n_rows);
	scratch.tallied = KM_CARVE(carver, int32_t, n_rows);
	scratch.weights = KM_CARVE(carver, double, n_rows);
	scratch.cost = KM_CARVE(carver, double, n_rows);
	scratch.assign = km_carve(carver, km_assign_scratch_size(tracker->centers, n_rows));
	scratch.reader = km_carve_reader(carver, tracker->rows);
	scratch.callers = km_carve(carver, tracker->scan == NULL ? 0 : tracker->scan->scratch_size);
	return scratch;
}

/* Lists the rows that must be read, each with its last centre if its bounds hold. */
static int
pick_rows(const KmTracker *tracker, const Scratch *scratch, const KmBounds *bounds,
		  const int32_t *labels, int n_rows)
{
	int n_picks = 0;

	if (!tracker->has_bounds)
	{
		/* The padding of each row's bounds must never look open. */
		for (size_t i = 0; i < (size_t) n_rows * bounds->stride; i++)
			bounds->lower[i] = INFINITY;
		for (int row = 0; row < n_rows; row++)
		{
			scratch->picks[row] = row;
			scratch->nearest[row] = -1;
		}
		return n_rows;
	}
	km_tile_kernels()->loosen(bounds, n_rows, labels, tracker->drift, tracker->group_drift,
							  scratch->is_open);
	for (int row = 0; row < n_rows; row++)
	{
		scratch->picks[n_picks] = row;
		scratch->nearest[n_picks] = labels[row];
		n_picks += scratch->is_open[row] | tracker->recounts[labels[row]] | (tracker->scan != NULL);
	}
	return n_picks;
}

static void
tally_moves(const KmTracker *tracker, const Scratch *scratch, const KmBatch *batch, int n_picks,
			int32_t *labels, KmTally *tally)
{
	const KmTallyKernels *kernels = km_tally_kernels();

	for (int i = 0; i < n_picks; i++)
	{
		int32_t before = labels[scratch->picks[i]];
		bool leaves =
			tracker->has_labels && before != scratch->nearest[i] && !tracker->recounts[before];

		scratch->weights[i] = batch->weights[scratch->picks[i]];
		scratch->tallied[i] = leaves ? before : -1;
	}
	kernels->add(tally, tracker->centers, batch->points, scratch->weights, scratch->tallied,
				 n_picks, -1);
	for (int i = 0; i < n_picks; i++)
	{
		int32_t *label = &labels[scratch->picks[i]];
		int32_t now = scratch->nearest[i];

		scratch->tallied[i] = *label != now || tracker->recounts[now] ? now : -1;
		*label = now;
	}
	kernels->add(tally, tracker->centers, batch->points, scratch->weights, scratch->tallied,
				 n_picks, 1);
}

static size_t
tally_size(const KmTracker *tracker)
{
	return km_tally_kernels()->size(tracker->centers, 2 * tracker->rows->batch_rows);
}

static void
sweep_batch(void *context, int64_t index, void *memory, void *partial)
{
	const KmTracker *tracker = context;
	const KmRows *rows = tracker->rows;
	const KmCenters *centers = tracker->centers;
	KmCarver carver = {memory};
	Scratch scratch = carve_scratch(&carver, tracker);
	KmBatch batch = km_begin_batch(rows, &scratch.reader, index);
	KmTally *tally = km_tally_kernels()->begin(partial, centers, 2 * rows->batch_rows);
	int32_t *labels = km_pages_read(tracker->pages, index, 0, tracker->page_size, scratch.page);
	KmBounds bounds = tracker->shape;
	int n_picks;

	bounds.rows = scratch.picks;
	bounds.upper = (float *) labels + rows->batch_rows;
	bounds.lower = bounds.upper + rows->batch_rows;
	n_picks = pick_rows(tracker, &scratch, &bounds, labels, batch.n_rows);
	if (n_picks > 0)
	{
		batch.points = km_read_points(rows, &scratch.reader, &batch, scratch.picks, n_picks);
		km_tile_kernels()->assign(centers, batch.points, n_picks, scratch.assign, &bounds,
								  scratch.nearest, tracker->scan == NULL ? NULL : scratch.cost);
		tally_moves(tracker, &scratch, &batch, n_picks, labels, tally);
	}
	km_pages_write(tracker->pages, index, 0, tracker->page_size, labels);
	if (tracker->scan == NULL)
		return;
	batch.nearest = scratch.nearest;
	batch.cost = scratch.cost;
	tracker->scan->map(tracker->scan->context, &batch, scratch.callers,
					   (char *) partial + tally_size(tracker));
}

static void
fold_batch(void *context, int64_t index, void *partial)
{
	KmTracker *tracker = context;

	km_tally_kernels()->merge(tracker->stats, partial);
	if (tracker->scan != NULL)
		tracker->scan->fold(tracker->scan->context, index, (char *) partial + tally_size(tracker));
}

/* Returns whether any cluster must be counted again. */
static bool
end_sweep(KmTracker *tracker)
{
	KmStats *stats = tracker->stats;
	bool recounts_any = false;

	for (int j = 0; j < stats->k; j++)
	{
		tracker->recounts[j] = false;
		tracker->peak_cost[j] = KM_MAX(tracker->peak_cost[j], stats->cost[j]);
		tracker->peak_weight[j] = KM_MAX(tracker->peak_weight[j], stats->weight[j]);
		if (stats->cost[j] < LEAST_SHARE_OF_PEAK * tracker->peak_cost[j] || stats->cost[j] < 0 ||
			stats->weight[j] < LEAST_SHARE_OF_PEAK * tracker->peak_weight[j])
		{
			start_recount(tracker, j);
			recounts_any = true;
		}
	}
	return recounts_any;
}

static bool
sweep(KmTracker *tracker, const KmCenters *centers, const KmScan *scan)
{
	KmCarver carver = {0};
	KmJob job = {.context = tracker,
				 .n_tasks = tracker->rows->n_batches,
				 .operations = km_assign_operations(centers) * (double) tracker->rows->n_rows,
				 .map = sweep_batch,
				 .fold = fold_batch};

	tracker->scan = scan;
	begin_sweep(tracker, centers);
	(void) carve_scratch(&carver, tracker);
	job.scratch_size = carver.used;
	job.partial_size = tally_size(tracker) + (scan == NULL ? 0 : scan->partial_size);
	km_run(tracker->rows->env, &job);
	return end_sweep(tracker);
}

void
km_tracker_pass(KmTracker *tracker, const KmCenters *centers, KmStats *stats)
{
	if (sweep(tracker, centers, NULL))
		(void) sweep(tracker, centers, NULL);
	km_stats_clear(stats, centers->k);
	km_stats_merge(stats, tracker->stats);
}

void
km_tracker_scan(KmTracker *tracker, const KmScan *scan)
{
	(void) sweep(tracker, scan->centers, scan);
}

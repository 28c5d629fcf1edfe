#include "core/stream/coreset.h"

#include <string.h>

#include "core/data/cells.h"
#include "core/stream/sieve.h"
#include "core/stream/twins.h"

#define FIRST_OPEN_CELLS 64
#define MOST_OPEN_CELLS 8192
#define MOST_OPEN_ROWS 1024
#define FEWEST_OPEN_ROWS 4
/* What fitting needs for each row, which matters for narrow ones. */
#define ROW_OVERHEAD 8

/*
 * A centre estimated from n rows raises its cluster's inertia by about 1/n.  So thinning waits for
 * enough rows per centre, even past the budget, unless they are huge.
 */
#define GOOD_ROWS_PER_CENTER 256
#define FEWEST_ROWS_PER_CENTER 8
#define MOST_EXCESS_SIZE ((size_t) 32 * 1024 * 1024)
/* Keeping more than this gains little, and leaves less room until the next thinning. */
#define AMPLE_ROWS_PER_CENTER 512
#define AMPLE_ROWS 32768
#define MOST_TWIN_SETS (1 << 24)
/* The most that is tried when k is left to be chosen. */
#define ASSUMED_K 12

KmCoreset *
km_coreset_create(KmEnv *env, const KmPlan *plan, const KmLayout *layout, bool is_weighted)
{
	KmCoreset *coreset = KM_NEW_ZERO(env, KmCoreset, 1);

	coreset->env = env;
	coreset->plan = plan;
	coreset->layout = layout;
	coreset->width = layout->width;
	coreset->is_weighted = is_weighted;
	coreset->open.type = KM_CELL_DOUBLE;
	coreset->first = &coreset->open;
	coreset->link_to_open = &coreset->first;
	return coreset;
}

static size_t
cells_size(const KmCoreset *coreset, const KmChunk *chunk)
{
	return km_cell_size(chunk->type) * chunk->n_rows * coreset->width;
}

static void
reserve_open_rows(KmCoreset *coreset, int capacity)
{
	KmEnv *env = coreset->env;
	KmChunk *open = &coreset->open;
	bool needs_tags =
		coreset->is_weighted || coreset->is_sample || coreset->plan->half_life_time_size > 0;
	double *cells = KM_NEW(env, double, (size_t) capacity * coreset->width);
	KmTag *tags = needs_tags ? KM_NEW(env, KmTag, capacity) : NULL;

	if (open->n_rows > 0)
		memcpy(cells, open->cells, cells_size(coreset, open));
	for (int row = 0; needs_tags && row < open->n_rows; row++)
		tags[row] = km_chunk_tag(open, row);
	km_free(env, open->cells);
	km_free(env, open->tags);
	open->cells = cells;
	open->tags = tags;
	coreset->open_capacity = capacity;
}

/* Copies a chunk, in the narrowest type that loses nothing, to just before the open one. */
static KmChunk *
add_closed_chunk(KmCoreset *coreset, const KmChunk *source)
{
	size_t n_cells = (size_t) source->n_rows * coreset->width;
	size_t tags_size = source->tags != NULL ? sizeof(KmTag) * source->n_rows : 0;
	KmCellType type = km_cell_kernels()->narrowest(source->cells, source->type, n_cells);
	size_t size = sizeof(KmChunk) + tags_size + n_cells * km_cell_size(type);
	KmChunk *chunk = km_alloc(coreset->env, size);

	chunk->next = &coreset->open;
	chunk->n_rows = source->n_rows;
	chunk->type = type;
	chunk->tags = tags_size > 0 ? memcpy(chunk + 1, source->tags, tags_size) : NULL;
	chunk->cells = (char *) (chunk + 1) + tags_size;
	km_cell_kernels()->convert(source->cells, source->type, n_cells, chunk->cells, type);

	*coreset->link_to_open = chunk;
	coreset->link_to_open = &chunk->next;
	coreset->closed_rows += chunk->n_rows;
	coreset->closed_size += size + (size_t) ROW_OVERHEAD * chunk->n_rows;
	return chunk;
}

static void
close_open_rows(KmCoreset *coreset)
{
	if (coreset->open.n_rows > 0)
		add_closed_chunk(coreset, &coreset->open);
	coreset->open.n_rows = 0;
	coreset->n_sifted = 0;
}

KmChunk *
km_coreset_append(KmCoreset *coreset, const KmChunk *chunk)
{
	close_open_rows(coreset);
	return add_closed_chunk(coreset, chunk);
}

static void
drop_sieve(KmCoreset *coreset)
{
	if (coreset->sieve != NULL)
		km_sieve_free(coreset->sieve);
	coreset->sieve = NULL;
}

/* Empties the coreset.  The result is the caller's to free, up to the open chunk. */
static KmChunk *
take_chunks(KmCoreset *coreset)
{
	KmChunk *first;

	close_open_rows(coreset);
	drop_sieve(coreset);
	first = coreset->first;
	coreset->first = &coreset->open;
	coreset->link_to_open = &coreset->first;
	coreset->closed_rows = 0;
	coreset->closed_size = 0;
	return first;
}

static int
most_open_rows(const KmCoreset *coreset)
{
	return KM_CLAMP(MOST_OPEN_CELLS / coreset->width, FEWEST_OPEN_ROWS, MOST_OPEN_ROWS);
}

static int64_t
expected_k(const KmCoreset *coreset)
{
	return coreset->plan->k > 0 ? coreset->plan->k : ASSUMED_K;
}

static void
check_may_sample(const KmCoreset *coreset)
{
	const KmPlan *plan = coreset->plan;
	const char *option = plan->min_size > 0     ? "min_size"
						 : plan->max_size > 0   ? "max_size"
						 : plan->max_radius > 0 ? "max_radius"
												: NULL;

	if (option != NULL)
		km_fail(coreset->env, KM_ERROR_LIMIT,
				"Raise work_mem, or use kmeans.fit or kmeans.cluster, which spill to disk.",
				"option \"%s\" needs all the rows of a group, but they exceed work_mem", option);
}

static void
reopen_row(KmCoreset *coreset, const KmChunk *chunk, int row, KmTag tag)
{
	KmChunk *open = &coreset->open;
	size_t width = coreset->width;

	km_cell_kernels()->convert((char *) chunk->cells + km_cell_size(chunk->type) * row * width,
							   chunk->type, width, (double *) open->cells + open->n_rows * width,
							   KM_CELL_DOUBLE);
	open->tags[open->n_rows++] = tag;
	if (open->n_rows == coreset->open_capacity)
		close_open_rows(coreset);
}

static void
filter_rows(KmCoreset *coreset, KmRowFilter keeps, void *context)
{
	int64_t first = 0;

	for (KmChunk *chunk = take_chunks(coreset), *next; chunk != &coreset->open; chunk = next)
	{
		for (int row = 0; row < chunk->n_rows; row++)
		{
			KmTag tag = km_chunk_tag(chunk, row);

			if (keeps(context, first + row, &tag))
				reopen_row(coreset, chunk, row, tag);
		}
		first += chunk->n_rows;
		next = chunk->next;
		km_free(coreset->env, chunk);
		km_attend(coreset->env);
	}
	close_open_rows(coreset);
}

/* Does nothing unless that would free half of the memory.  Rows of different ages are not equal. */
static bool
merge_twins(KmCoreset *coreset)
{
	size_t row_size = coreset->closed_size / coreset->closed_rows + sizeof(KmTag);
	int64_t most_distinct = (int64_t) KM_MIN(coreset->closed_size / 2 / row_size, MOST_TWIN_SETS);
	KmTwins *twins;

	if (coreset->plan->half_life_time_size > 0)
		return false;
	twins = km_twins_find(coreset, most_distinct);
	if (twins == NULL)
		return false;
	filter_rows(coreset, km_twins_keep, twins);
	km_twins_free(twins);
	return true;
}

/* Later rows are sifted at the same rate. */
static void
draw_sample(KmCoreset *coreset)
{
	int64_t k = expected_k(coreset);
	int64_t ample_rows =
		KM_MAX(KM_MAX(AMPLE_ROWS, AMPLE_ROWS_PER_CENTER * k), coreset->closed_rows / 8);
	KmSieve *sieve = km_sieve_create(coreset, k, KM_MIN(coreset->closed_rows / 2, ample_rows),
									 km_hash(coreset->plan->seed, (uint64_t) coreset->n_samples++));

	filter_rows(coreset, km_sieve_keeps, sieve);
	km_sieve_turn_to_new_rows(sieve);
	coreset->sieve = sieve;
}

/* Keeps at most about half of the rows. */
static void
thin(KmCoreset *coreset)
{
	check_may_sample(coreset);
	close_open_rows(coreset);
	drop_sieve(coreset);
	coreset->is_sample = true;
	reserve_open_rows(coreset, most_open_rows(coreset));
	if (coreset->n_samples > 0 || !merge_twins(coreset))
		draw_sample(coreset);
}

static bool
is_overfull(const KmCoreset *coreset)
{
	int64_t rows_per_center =
		coreset->closed_size > MOST_EXCESS_SIZE ? FEWEST_ROWS_PER_CENTER : GOOD_ROWS_PER_CENTER;

	return coreset->closed_size > coreset->env->memory_budget &&
		   coreset->closed_rows > KM_MAX(rows_per_center * expected_k(coreset), MOST_OPEN_ROWS);
}

static void
make_room(KmCoreset *coreset)
{
	int capacity = coreset->open_capacity;

	if (capacity < most_open_rows(coreset))
	{
		capacity = KM_MAX(4 * capacity, KM_CEIL_DIV(FIRST_OPEN_CELLS, coreset->width));
		reserve_open_rows(coreset, KM_MIN(capacity, most_open_rows(coreset)));
		return;
	}
	if (coreset->sieve != NULL)
	{
		km_sieve_sift(coreset->sieve, &coreset->open, coreset->n_sifted);
		coreset->n_sifted = coreset->open.n_rows;
		if (coreset->n_sifted < capacity / 2)
			return;
	}
	close_open_rows(coreset);
	if (is_overfull(coreset))
		thin(coreset);
}

void
km_coreset_add(KmCoreset *coreset, const double *row, double weight)
{
	KmChunk *open = &coreset->open;

	if (open->n_rows == coreset->open_capacity)
		make_room(coreset);
	memcpy((double *) open->cells + (size_t) open->n_rows * coreset->width, row,
		   sizeof(double) * coreset->width);
	if (open->tags != NULL)
		open->tags[open->n_rows] = (KmTag){weight, 1, (double) coreset->n_rows};
	open->n_rows++;
	coreset->n_rows++;
	coreset->weight += weight;
}

void
km_coreset_merge(KmCoreset *coreset, const KmCoreset *other)
{
	drop_sieve(coreset);
	for (const KmChunk *source = other->first; source != NULL; source = source->next)
	{
		KmChunk *chunk;

		if (source->n_rows == 0)
			continue;
		chunk = km_coreset_append(coreset, source);
		for (int row = 0; chunk->tags != NULL && row < chunk->n_rows; row++)
			chunk->tags[row].position += (double) coreset->n_rows;
		km_attend(coreset->env);
	}
	coreset->n_rows += other->n_rows;
	coreset->weight += other->weight;
	coreset->is_sample |= other->is_sample;
	if (is_overfull(coreset))
		thin(coreset);
}

void
km_coreset_shrink(KmCoreset *coreset, size_t size)
{
	while (coreset->closed_size > size)
		thin(coreset);
}

/* Rewrites in slices, since the new rows may be far wider than the old. */
static void
rewrite_chunk(KmCoreset *coreset, const KmChunk *chunk, int old_width, KmRowRewriter rewrite,
			  void *context)
{
	int slice_rows = KM_MIN(most_open_rows(coreset), chunk->n_rows);
	double *rows = KM_NEW(coreset->env, double, (size_t) slice_rows * coreset->width);

	for (int first = 0; first < chunk->n_rows; first += slice_rows)
	{
		KmChunk slice = {
			.n_rows = KM_MIN(slice_rows, chunk->n_rows - first),
			.type = chunk->type,
			.cells = (char *) chunk->cells + km_cell_size(chunk->type) * first * old_width,
			.tags = chunk->tags != NULL ? chunk->tags + first : NULL,
		};

		rewrite(context, &slice, rows);
		slice.type = KM_CELL_DOUBLE;
		slice.cells = rows;
		add_closed_chunk(coreset, &slice);
		if (coreset->width > old_width && is_overfull(coreset))
			thin(coreset);
		km_attend(coreset->env);
	}
	km_free(coreset->env, rows);
}

void
km_coreset_rewrite(KmCoreset *coreset, const KmLayout *layout, KmRowRewriter rewrite, void *context)
{
	int old_width = coreset->width;
	KmChunk *chunk;

	drop_sieve(coreset);
	coreset->layout = layout;
	if (rewrite == NULL)
		return;

	chunk = take_chunks(coreset);
	coreset->width = layout->width;
	coreset->open_capacity = 0;
	for (KmChunk *next; chunk != &coreset->open; chunk = next)
	{
		next = chunk->next;
		rewrite_chunk(coreset, chunk, old_width, rewrite, context);
		km_free(coreset->env, chunk);
	}
}

KmStore *
km_coreset_store(KmEnv *env, const KmCoreset *coreset)
{
	bool is_weighted = coreset->is_weighted || coreset->is_sample;
	KmStore *store = km_store_create(env, coreset->width, is_weighted);

	for (const KmChunk *chunk = coreset->first; chunk != NULL; chunk = chunk->next)
	{
		double *weights = is_weighted ? KM_NEW(env, double, chunk->n_rows) : NULL;

		for (int row = 0; is_weighted && row < chunk->n_rows; row++)
		{
			KmTag tag = km_chunk_tag(chunk, row);

			weights[row] = coreset->is_sample ? km_tag_weight(coreset, tag) : tag.weight;
		}
		km_store_append(store, chunk->cells, chunk->type, weights, chunk->n_rows);
		km_free(env, weights);
	}
	km_store_seal(store);
	return store;
}

/*
 * The rows farthest from their centres.  Equal rows have equal costs, so keeping one row per cost
 * keeps them distinct.
 */
#include "core/base/select.h"
#include "core/data/local.h"

typedef struct Far
{
	int count;
	KmRanked rows[];
} Far;

typedef struct Search
{
	int n_wanted;
	int capacity;
	double threshold;
	Far *kept;
} Search;

static void
list_rows(void *context, const KmBatch *batch, void *scratch, void *partial)
{
	Far *far = partial;

	far->count = 0;
	for (int row = 0; row < batch->n_rows; row++)
		if (batch->weights[row] > 0 && batch->cost[row] > 0)
			far->rows[far->count++] = (KmRanked){batch->cost[row], batch->first_row + row};
}

static void
keep_farthest(Search *search)
{
	Far *kept = search->kept;
	int count = 0;

	km_sort_ranked(kept->rows, kept->count);
	for (int i = 0; i < kept->count && count < search->n_wanted; i++)
		if (count == 0 || kept->rows[i].key != kept->rows[count - 1].key)
			kept->rows[count++] = kept->rows[i];
	kept->count = count;
	if (count == search->n_wanted)
		search->threshold = kept->rows[count - 1].key;
}

static void
collect_rows(void *context, int64_t batch_index, void *partial)
{
	Search *search = context;
	const Far *far = partial;

	for (int i = 0; i < far->count; i++)
	{
		if (far->rows[i].key <= search->threshold)
			continue;
		search->kept->rows[search->kept->count++] = far->rows[i];
		if (search->kept->count == search->capacity)
			keep_farthest(search);
	}
}

int
km_local_farthest(KmData *data, const KmCenters *centers, int n_points, double *points)
{
	Search search = {.n_wanted = n_points, .capacity = 2 * n_points + 16};
	KmScan scan = {.context = &search,
				   .centers = centers,
				   .partial_size = sizeof(Far) + sizeof(KmRanked) * data->rows->batch_rows,
				   .map = list_rows,
				   .fold = collect_rows};
	int n_found;

	search.kept = km_alloc(data->env, sizeof(Far) + sizeof(KmRanked) * search.capacity);
	search.kept->count = 0;
	km_local_scan(data, &scan);
	keep_farthest(&search);
	n_found = search.kept->count;
	for (int i = 0; i < n_found; i++)
		km_rows_fetch(data->rows, &search.kept->rows[i].index, 1, points + (size_t) i * data->dims,
					  NULL);
	km_free(data->env, search.kept);
	return n_found;
}

/*
 * The distinct rows farthest from their centres.  Equal rows have equal costs, but so do many
 * others (rare categories, points on a grid), so a hash of the point tells them apart.
 */
#include <stdlib.h>

#include "core/base/random.h"
#include "core/data/local.h"

typedef struct FarRow
{
	double cost;
	uint64_t hash;
	int64_t index;
} FarRow;

typedef struct Far
{
	int count;
	FarRow rows[];
} Far;

typedef struct Search
{
	int dims;
	int n_wanted;
	int capacity;
	/* No row of this cost or less is wanted.  Tasks read it only to spare themselves hashing. */
	_Atomic double threshold;
	Far *kept;
} Search;

static void
list_rows(void *context, const KmBatch *batch, void *scratch, void *partial)
{
	Search *search = context;
	double threshold = search->threshold;
	const double *point = batch->points;
	Far *far = partial;

	far->count = 0;
	for (int row = 0; row < batch->n_rows; row++, point += search->dims)
		if (batch->weights[row] > 0 && batch->cost[row] > threshold)
			far->rows[far->count++] = (FarRow){batch->cost[row], km_hash_point(point, search->dims),
											   batch->first_row + row};
}

static int
compare_rows(const void *left, const void *right)
{
	const FarRow *a = left;
	const FarRow *b = right;

	if (a->cost != b->cost)
		return a->cost > b->cost ? -1 : 1;
	if (a->hash != b->hash)
		return a->hash < b->hash ? -1 : 1;
	return (a->index > b->index) - (a->index < b->index);
}

static void
keep_farthest(Search *search)
{
	Far *kept = search->kept;
	int count = 0;

	qsort(kept->rows, kept->count, sizeof(FarRow), compare_rows);
	for (int i = 0; i < kept->count && count < search->n_wanted; i++)
		if (count == 0 || kept->rows[i].hash != kept->rows[count - 1].hash)
			kept->rows[count++] = kept->rows[i];
	kept->count = count;
	if (count == search->n_wanted)
		search->threshold = kept->rows[count - 1].cost;
}

static void
collect_rows(void *context, int64_t batch_index, void *partial)
{
	Search *search = context;
	const Far *far = partial;

	for (int i = 0; i < far->count; i++)
	{
		if (far->rows[i].cost <= search->threshold)
			continue;
		search->kept->rows[search->kept->count++] = far->rows[i];
		if (search->kept->count == search->capacity)
			keep_farthest(search);
	}
}

int
km_local_farthest(KmData *data, const KmCenters *centers, int n_points, double *points)
{
	Search search = {.dims = data->dims,
					 .n_wanted = n_points,
					 .capacity = 2 * n_points + 16,
					 .threshold = km_negligible_cost(data->rows)};
	KmScan scan = {.context = &search,
				   .centers = centers,
				   .wants_points = true,
				   .partial_size = sizeof(Far) + sizeof(FarRow) * data->rows->batch_rows,
				   .map = list_rows,
				   .fold = collect_rows};
	int n_found;

	search.kept = km_alloc(data->env, sizeof(Far) + sizeof(FarRow) * search.capacity);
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

/*
 * Escaping local optima, after Fritzke's breathing k-means (2020).  A breath splits the clusters
 * with the most cost, refines, merges back the pairs that are missed least, and refines again.  It
 * is kept if it helped.  Breaths start deep and get shallower as they fail.
 */
#include <string.h>

#include "core/base/select.h"
#include "core/data/nearby.h"
#include "core/train/hartigan.h"
#include "core/train/merge.h"
#include "core/train/training.h"
#include "core/train/tune.h"

typedef struct Search
{
	KmData *data;
	KmRandom *random;
	bool spherical;
	int k;
	KmCenters *centers;
	KmStats *stats;
	int n_passes;

	uint64_t seed;
	KmRanked *far_rows; /* by centre: one of its rows, drawn by cost */
	KmRanked *splits;
	double *point;
} Search;

typedef struct Bid
{
	int32_t center;
	double priority;
} Bid;

static void
place_bids(void *context, const KmBatch *batch, void *scratch, void *partial)
{
	const Search *search = context;
	Bid *bids = partial;

	for (int row = 0; row < batch->n_rows; row++)
		bids[row] = (Bid){batch->nearest[row],
						  batch->weights[row] * batch->cost[row] /
							  (1 - km_hash_uniform(search->seed, batch->first_row + row))};
	bids[batch->n_rows].center = -1;
}

static void
take_highest_bids(void *context, int64_t batch_index, void *partial)
{
	Search *search = context;
	int64_t position = batch_index * search->data->rows->batch_rows;

	for (const Bid *bid = partial; bid->center >= 0; bid++, position++)
		if (bid->priority > search->far_rows[bid->center].key)
			search->far_rows[bid->center] = (KmRanked){bid->priority, position};
}

static void
draw_far_rows(Search *search)
{
	KmScan scan = {.context = search,
				   .centers = search->centers,
				   .partial_size = sizeof(Bid) * (search->data->rows->batch_rows + 1),
				   .map = place_bids,
				   .fold = take_highest_bids};

	search->seed = km_random_bits(search->random);
	memset(search->far_rows, 0, sizeof(KmRanked) * search->centers->k);
	km_local_scan(search->data, &scan);
	search->n_passes++;
}

/* Gives the costliest clusters a second centre each, part of the way to one of their rows. */
static void
split_clusters(Search *search, const double *costs, int n_splits)
{
	KmCenters *centers = search->centers;
	int k = centers->k;
	int dims = centers->dims;
	/* In many dimensions a row is far from every other, so the whole way would leave it alone. */
	double share = KM_MIN(T("share", 1) / sqrt(dims), 0.7);

	draw_far_rows(search);
	for (int j = 0; j < k; j++)
		search->splits[j] =
			(KmRanked){costs[j] * (1 + T("noise", 2) * km_random_uniform(search->random)), j};
	km_sort_ranked(search->splits, k);
	for (int i = 0; i < k && centers->k < k + n_splits; i++)
	{
		int index = (int) search->splits[i].index;
		const double *center = km_center(centers, index);
		double *added = km_center(centers, centers->k);

		if (search->far_rows[index].key == 0)
			continue;
		km_rows_fetch(search->data->rows, &search->far_rows[index].index, 1, added, NULL);
		for (int d = 0; d < dims; d++)
			added[d] = center[d] + share * (added[d] - center[d]);
		centers->k += !search->spherical || km_normalize(added, dims);
	}
	km_centers_prepare(centers);
}

static double
refine(Search *search, int k, int max_iter, double tol)
{
	KmRefinement refinement = {.k = k,
							   .max_iter = max_iter,
							   .tol = tol,
							   .spherical = search->spherical,
							   .overshoot = T("over", 0.7)};

	km_refine(search->data, &refinement, search->centers, search->stats);
	search->n_passes += refinement.iterations;
	return refinement.cost;
}

static double
breathe(Search *search, const double *costs, int depth)
{
	double tol = T("stol", 1e-3) * KM_MIN(1, T("stolk", 10) * depth / search->k);

	split_clusters(search, costs, depth);
	(void) refine(search, search->centers->k, T("inpass", 4), tol);
	km_merge_centers(search->centers, search->stats->weight, search->k, search->spherical);
	if (T("hin", 0) && km_hartigan_pays(search->data->rows, search->k))
	{
		refine(search, search->k, 2, tol);
		km_hartigan(search->data->rows, T("hin", 0), search->spherical, search->centers);
		search->n_passes += 4;
	}
	return refine(search, search->k, T("outpass", 10), tol);
}

static void
search_rows(const KmRows *rows, int most_passes, bool spherical, KmRandom *random, KmCenters *best)
{
	KmEnv *env = rows->env;
	int k = best->k;
	int deepest = (int) ceil(k * T("deep", 0.5));
	int depth = deepest;
	Search search = {.data = km_local_data(rows),
					 .random = random,
					 .spherical = spherical,
					 .k = k,
					 .centers = km_centers_create(env, k + deepest, rows->dims),
					 .stats = km_stats_create(env, k + deepest, rows->dims),
					 .far_rows = KM_NEW(env, KmRanked, k),
					 .splits = KM_NEW(env, KmRanked, k)};
	double *costs = KM_NEW(env, double, k);
	double least_cost;
	int n_failures = 0;

	km_centers_set(search.centers, best->points, k);
	least_cost = refine(&search, k, T("firstpass", 4), 1e-3);
	km_centers_set(best, search.centers->points, search.centers->k);
	memcpy(costs, search.stats->cost, sizeof(double) * best->k);
	while (search.n_passes < most_passes && least_cost > 0 && best->k == k &&
		   n_failures < T("fails", 1000))
	{
		double cost = breathe(&search, costs, depth);

		if (T("v", 0))
			printf("  depth %d passes %d cost %.6g best %.6g t %.3f\n", depth, search.n_passes,
				   cost, least_cost, NOW());
		if (cost > least_cost * (1 - T("enough", 0.02) * depth / k))
			depth = depth > 1
						? depth * T("decay", 0.5)
						: KM_MAX(1, km_random_below(random, KM_MIN(deepest, T("redepth", 6)) + 1));
		n_failures = cost < least_cost * (1 - 1e-5) ? 0 : n_failures + 1;
		if (cost < least_cost && search.centers->k == k)
		{
			least_cost = cost;
			km_centers_set(best, search.centers->points, k);
			memcpy(costs, search.stats->cost, sizeof(double) * k);
		}
		else
			km_centers_set(search.centers, best->points, k);
	}
	km_free(env, costs);
	km_free(env, search.splits);
	km_free(env, search.far_rows);
	km_stats_free(search.stats);
	km_centers_free(search.centers);
	search.data->ops->free(search.data);
}

void
km_search(const KmRows *rows, KmEffort effort, bool spherical, KmRandom *random, KmCenters *centers)
{
	KmRows *sorted = km_sorting_pays(rows, centers->k) ? km_rows_sorted_nearby(rows) : NULL;

	search_rows(sorted != NULL ? sorted : rows, centers->k > 1 ? T("passes", 100) : 0, spherical,
				random, centers);
	if (T("hend", 8) && km_hartigan_pays(rows, centers->k))
		km_hartigan(rows, T("hend", 8), spherical, centers);
	if (sorted != NULL)
		km_rows_free(sorted);
}

void
km_reduce(KmCenters *centers, const double *weights, int k, bool spherical, KmRandom *random)
{
	KmRows *rows;

	if (centers->k <= k)
		return;
	rows = km_rows_of(centers->env, centers->points, weights, centers->k, centers->dims);
	centers->k = 0;
	km_seed_greedily(rows, k, 2 + (int) log(k), random, centers);
	km_search(rows, KM_EFFORT_NORMAL, spherical, random, centers);
	km_rows_free(rows);
}

#include "core/data/stats.h"

#include <string.h>

#include "core/linear/matrix.h"

size_t
km_stats_size(int capacity, int dims)
{
	return sizeof(KmStats) + (sizeof(int64_t) + sizeof(double) * (2 + (size_t) dims)) * capacity;
}

KmStats *
km_stats_place(void *buffer, int capacity, int dims)
{
	KmStats *stats = buffer;

	*stats = (KmStats){.dims = dims, .size = (int64_t *) (stats + 1)};
	stats->weight = (double *) (stats->size + capacity);
	stats->cost = stats->weight + capacity;
	stats->pull = stats->cost + capacity;
	return stats;
}

KmStats *
km_stats_create(KmEnv *env, int capacity, int dims)
{
	KmStats *stats = km_stats_place(km_alloc(env, km_stats_size(capacity, dims)), capacity, dims);

	stats->env = env;
	return stats;
}

void
km_stats_free(KmStats *stats)
{
	km_free(stats->env, stats);
}

void
km_stats_clear(KmStats *stats, int k)
{
	stats->k = k;
	memset(stats->size, 0, sizeof(int64_t) * k);
	memset(stats->weight, 0, sizeof(double) * k);
	memset(stats->cost, 0, sizeof(double) * k);
	memset(stats->pull, 0, sizeof(double) * k * stats->dims);
}

void
km_stats_add(KmStats *stats, const KmCenters *centers, int index, const double *point,
			 double weight, double cost)
{
	const double *center = km_center(centers, index);
	double *pull = km_pull(stats, index);

	stats->size[index]++;
	stats->weight[index] += weight;
	stats->cost[index] += weight * cost;
	for (int i = 0; i < stats->dims; i++)
		pull[i] += weight * (point[i] - center[i]);
}

void
km_stats_merge(KmStats *stats, const KmStats *other)
{
	for (int j = 0; j < stats->k; j++)
	{
		stats->size[j] += other->size[j];
		stats->weight[j] += other->weight[j];
		stats->cost[j] += other->cost[j];
	}
	km_matrix()->add_scaled(stats->pull, 1, other->pull, stats->k * stats->dims);
}

double
km_stats_total_cost(const KmStats *stats)
{
	double total = 0;

	for (int j = 0; j < stats->k; j++)
		total += stats->cost[j];
	return total;
}

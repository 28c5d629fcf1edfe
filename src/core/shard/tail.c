#include "core/shard/tail.h"

#include <string.h>

/* A bucket is a cost's exponent and the first three bits of its fraction. */
#define BUCKET_SHIFT 49
#define LAST_BUCKET (KM_TAIL_BUCKETS - 1)
#define REACH_SHARE 0.99

static int
bucket_of(double cost)
{
	uint64_t bits;

	cost = fabs(cost);
	memcpy(&bits, &cost, sizeof(bits));
	return (int) (bits >> BUCKET_SHIFT);
}

static double
start_of_bucket(int bucket)
{
	uint64_t bits = (uint64_t) KM_MAX(bucket, 0) << BUCKET_SHIFT;
	double cost;

	memcpy(&cost, &bits, sizeof(cost));
	return cost;
}

static void
raise_max_cost(KmTail *tail, double cost)
{
	int shift = bucket_of(cost) - bucket_of(tail->max_cost);

	tail->max_cost = cost;
	for (int i = LAST_BUCKET - 1; shift > 0 && i >= 0; i--)
	{
		tail->counts[KM_MIN(i + shift, LAST_BUCKET)] += tail->counts[i];
		tail->counts[i] = 0;
	}
}

void
km_tail_add(KmTail *tail, KmMetric metric, double weight, double cost)
{
	tail->size++;
	if (weight == 0)
		return;
	tail->weight += weight;
	tail->inertia += weight * km_metric_inertia(metric, cost);
	if (cost > tail->max_cost)
		raise_max_cost(tail, cost);
	tail->counts[KM_CLAMP(bucket_of(tail->max_cost) - bucket_of(cost), 0, LAST_BUCKET)]++;
}

void
km_tail_merge(KmTail *tail, const KmTail *other)
{
	int shift;

	tail->size += other->size;
	tail->weight += other->weight;
	tail->inertia += other->inertia;
	if (other->max_cost > tail->max_cost)
		raise_max_cost(tail, other->max_cost);
	shift = bucket_of(tail->max_cost) - bucket_of(other->max_cost);
	for (int i = 0; i < KM_TAIL_BUCKETS; i++)
		tail->counts[KM_MIN(i + shift, LAST_BUCKET)] += other->counts[i];
}

/* Takes the costs within a bucket to be evenly spread. */
static double
reach_cost(const KmTail *tail)
{
	int top = bucket_of(tail->max_cost);
	double n_rows = 0;
	double beyond;

	for (int i = 0; i < KM_TAIL_BUCKETS; i++)
		n_rows += (double) tail->counts[i];
	beyond = n_rows - ceil(REACH_SHARE * n_rows);
	for (int i = 0; i < LAST_BUCKET; i++)
	{
		double count = (double) tail->counts[i];
		double high = fmin(start_of_bucket(top - i + 1), tail->max_cost);

		if (beyond < count)
			return high - (high - start_of_bucket(top - i)) * beyond / count;
		beyond -= count;
	}
	return start_of_bucket(top - LAST_BUCKET + 1);
}

KmSummary
km_tail_summary(const KmTail *tail, KmMetric metric)
{
	return (KmSummary){.size = tail->size,
					   .weight = tail->weight,
					   .inertia = tail->inertia,
					   .radius = km_metric_distance(metric, tail->max_cost),
					   .reach = km_metric_distance(metric, reach_cost(tail))};
}

void
km_tail_visit(KmCodec *codec, KmTail *tail)
{
	km_visit_int64(codec, "size", &tail->size, 0, KM_MAX_SHARD_ROWS);
	km_visit_real(codec, "weight", &tail->weight);
	km_visit_real(codec, "inertia", &tail->inertia);
	km_visit_real(codec, "max_cost", &tail->max_cost);
	km_codec_require(codec, tail->weight >= 0 && tail->inertia >= 0 && tail->max_cost >= 0,
					 "cluster summary");
	for (int i = 0; i < KM_TAIL_BUCKETS; i++)
		km_visit_int64(codec, "count", &tail->counts[i], 0, tail->size);
}

#include "core/shard/tail.h"

#include <string.h>

/* A bucket is a cost's exponent and the first three bits of its fraction. */
#define BUCKET_SHIFT 49
#define OCTAVES_PER_ALLOCATION 8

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
	uint64_t bits = (uint64_t) bucket << BUCKET_SHIFT;
	double cost;

	memcpy(&cost, &bits, sizeof(cost));
	return cost;
}

static void
insert_octave(KmEnv *env, KmTail *tail, int place, int exponent)
{
	if (tail->n_octaves % OCTAVES_PER_ALLOCATION == 0)
	{
		KmOctave *larger = KM_NEW(env, KmOctave, tail->n_octaves + OCTAVES_PER_ALLOCATION);

		if (tail->n_octaves > 0)
			memcpy(larger, tail->octaves, sizeof(KmOctave) * tail->n_octaves);
		km_free(env, tail->octaves);
		tail->octaves = larger;
	}
	memmove(tail->octaves + place + 1, tail->octaves + place,
			sizeof(KmOctave) * (tail->n_octaves++ - place));
	tail->octaves[place] = (KmOctave){.exponent = exponent};
}

/* Adds it if it is not there. */
static KmOctave *
find_octave(KmEnv *env, KmTail *tail, int exponent)
{
	int place = 0;

	/* There are usually a dozen or two, and counting has no branch to mispredict. */
	for (int i = 0; i < tail->n_octaves; i++)
		place += tail->octaves[i].exponent > exponent;
	if (place == tail->n_octaves || tail->octaves[place].exponent != exponent)
		insert_octave(env, tail, place, exponent);
	return &tail->octaves[place];
}

void
km_tail_add(KmEnv *env, KmTail *tail, KmMetric metric, double weight, double cost)
{
	int bucket = bucket_of(cost);

	tail->size++;
	if (weight == 0)
		return;
	tail->weight += weight;
	tail->inertia += weight * km_metric_inertia(metric, cost);
	tail->max_cost = KM_MAX(tail->max_cost, cost);
	find_octave(env, tail, bucket / KM_OCTAVE_BUCKETS)->counts[bucket % KM_OCTAVE_BUCKETS]++;
}

void
km_tail_merge(KmEnv *env, KmTail *tail, const KmTail *other)
{
	tail->size += other->size;
	tail->weight += other->weight;
	tail->inertia += other->inertia;
	tail->max_cost = KM_MAX(tail->max_cost, other->max_cost);
	for (int i = 0; i < other->n_octaves; i++)
	{
		KmOctave *octave = find_octave(env, tail, other->octaves[i].exponent);

		for (int part = 0; part < KM_OCTAVE_BUCKETS; part++)
			octave->counts[part] += other->octaves[i].counts[part];
	}
}

/* Takes the costs within a bucket to be evenly spread, and those of the lowest to be zero. */
static double
reach_cost(const KmTail *tail)
{
	double n_rows = 0;
	double beyond;

	for (int i = 0; i < tail->n_octaves; i++)
		for (int part = 0; part < KM_OCTAVE_BUCKETS; part++)
			n_rows += (double) tail->octaves[i].counts[part];
	beyond = floor(n_rows / KM_ROWS_PER_UNUSUAL_ROW);
	for (int i = 0; i < tail->n_octaves; i++)
		for (int part = KM_OCTAVE_BUCKETS - 1; part >= 0; part--)
		{
			int bucket = tail->octaves[i].exponent * KM_OCTAVE_BUCKETS + part;
			double count = (double) tail->octaves[i].counts[part];
			double high = fmin(start_of_bucket(bucket + 1), tail->max_cost);

			if (beyond < count && bucket > 0)
				return high - (high - start_of_bucket(bucket)) * (beyond / count);
			beyond -= count;
		}
	return 0;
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

static void
visit_octaves(KmCodec *codec, KmTail *tail)
{
	int n_octaves = tail->n_octaves;
	int highest = bucket_of(tail->max_cost) / KM_OCTAVE_BUCKETS;

	km_visit_int(codec, "n_octaves", &n_octaves, 0, highest + 1);
	for (int i = 0; i < n_octaves; i++)
	{
		if (km_codec_is_reading(codec))
			insert_octave(km_codec_env(codec), tail, i, 0);
		km_visit_int(codec, "exponent", &tail->octaves[i].exponent, 0, highest);
		highest = tail->octaves[i].exponent - 1;
		for (int part = 0; part < KM_OCTAVE_BUCKETS; part++)
			km_visit_int64(codec, "count", &tail->octaves[i].counts[part], 0, tail->size);
	}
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
	visit_octaves(codec, tail);
}

/*
 * A cluster's summary in a form that merges.  All is exact but the reach, which comes from a
 * histogram of the costs whose buckets are about 4% of a distance wide.  It holds only the powers
 * of two that occur, so it is as fine at any spread.
 */
#ifndef KM_TAIL_H
#define KM_TAIL_H

#include "core/base/codec.h"
#include "core/data/stats.h"
#include "core/space/metric.h"

#define KM_OCTAVE_BUCKETS 8
/* More than any table has, and few enough that merging counts cannot overflow. */
#define KM_MAX_SHARD_ROWS ((int64_t) 1 << 48)

/* The costs that share a binary exponent, counted by the first bits of their fraction. */
typedef struct KmOctave
{
	int exponent; /* as stored in a double */
	int64_t counts[KM_OCTAVE_BUCKETS];
} KmOctave;

/* Starts as zeros.  Its owner frees "octaves". */
typedef struct KmTail
{
	int64_t size;
	double weight;
	double inertia;
	double max_cost;
	int n_octaves;
	KmOctave *octaves; /* highest first */
} KmTail;

extern void km_tail_add(KmEnv *env, KmTail *tail, KmMetric metric, double weight, double cost);
extern void km_tail_merge(KmEnv *env, KmTail *tail, const KmTail *other);
extern KmSummary km_tail_summary(const KmTail *tail, KmMetric metric);
extern void km_tail_visit(KmCodec *codec, KmTail *tail);

#endif

/*
 * A cluster's summary in a form that merges.  All is exact but the reach, which comes from a
 * histogram of the costs whose buckets are about 4% of a distance wide.
 */
#ifndef KM_TAIL_H
#define KM_TAIL_H

#include "core/base/codec.h"
#include "core/data/stats.h"
#include "core/space/metric.h"

#define KM_TAIL_BUCKETS 256
/* More than any table has, and few enough that merging counts cannot overflow. */
#define KM_MAX_SHARD_ROWS ((int64_t) 1 << 48)

/* Starts as zeros. */
typedef struct KmTail
{
	int64_t size;
	double weight;
	double inertia;
	double max_cost;
	/* Downwards from the bucket of max_cost.  Rows below the last are counted in it. */
	int64_t counts[KM_TAIL_BUCKETS];
} KmTail;

extern void km_tail_add(KmTail *tail, KmMetric metric, double weight, double cost);
extern void km_tail_merge(KmTail *tail, const KmTail *other);
extern KmSummary km_tail_summary(const KmTail *tail, KmMetric metric);
extern void km_tail_visit(KmCodec *codec, KmTail *tail);

#endif

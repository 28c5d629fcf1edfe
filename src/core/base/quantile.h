/*
 * Weighted quantiles of values in memory.
 */
#ifndef KM_QUANTILE_H
#define KM_QUANTILE_H

#include "core/base/env.h"

typedef struct KmWeighted
{
	double value;
	double weight;
} KmWeighted;

/*
 * The value that has "share" of the weight below it, or the midpoint if that falls between two; 0
 * if nothing has weight.  Reorders the items.  Takes linear time, and a task may call it.
 */
extern double km_weighted_quantile(KmWeighted *items, int64_t count, double share);

/* The same, leaving the items as they are. */
extern double km_quantile_of(KmEnv *env, const KmWeighted *items, int64_t count, double share);

#endif

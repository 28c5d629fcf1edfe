/*
 * Which raw values each transform and metric can take.  NaN passes, since it will be filled in.
 */
#ifndef KM_DOMAIN_H
#define KM_DOMAIN_H

#include "core/space/space.h"

static inline double
km_transform(KmTransform transform, double value)
{
	if (transform == KM_TRANSFORM_NONE)
		return value;
	return transform == KM_TRANSFORM_LOG ? log1p(value) : sqrt(value);
}

/* "values" are those of the one feature. */
extern void km_check_transformable(KmEnv *env, const KmLayout *layout, int feature,
								   KmTransform transform, const double *values);

/* Fails on a place that is not on the globe.  Returns false for a zero vector under cosine. */
extern bool km_check_for_metric(KmEnv *env, const KmLayout *layout, KmMetric metric,
								const double *raw);

#endif

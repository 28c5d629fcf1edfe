#include "core/space/domain.h"

void
km_check_transformable(KmEnv *env, const KmLayout *layout, int feature, KmTransform transform,
					   const double *values)
{
	for (int i = 0; i < layout->features[feature].width; i++)
	{
		if (values[i] < 0)
			km_fail(
				env, KM_ERROR_VALUE, "Leave out such rows, or raise them to zero with greatest().",
				"%s has the negative value %g, which transform \"%s\" cannot take",
				km_feature_label(layout, feature).text, values[i], km_transform_labels[transform]);
	}
}

static void
check_place(KmEnv *env, const KmLayout *layout, const double *raw)
{
	const char *hint = "Give the longitude and then the latitude, in degrees.";

	if (layout->width != 2)
		km_fail(env, KM_ERROR_PARAMETER, hint,
				"metric \"haversine\" needs 2 numbers per row, but there are %d", layout->width);
	/* Both -180 to 180 and 0 to 360 are in use. */
	if (fabs(raw[0]) > 360)
		km_fail(env, KM_ERROR_VALUE, hint, "%s has the longitude %.15g, outside -360 to 360",
				km_feature_label(layout, 0).text, raw[0]);
	if (fabs(raw[1]) > 90)
		km_fail(env, KM_ERROR_VALUE, hint, "%s has the latitude %.15g, outside -90 to 90",
				km_feature_label(layout, layout->n_features - 1).text, raw[1]);
}

static bool
has_direction(const KmLayout *layout, const double *raw)
{
	for (int i = 0; i < layout->width; i++)
	{
		if (raw[i] != 0)
			return true;
	}
	/* A zero that is a category's code becomes an indicator of 1. */
	for (int i = 0; i < layout->n_features; i++)
	{
		if (layout->features[i].kind == KM_FEATURE_CATEGORY)
			return true;
	}
	return false;
}

bool
km_check_for_metric(KmEnv *env, const KmLayout *layout, KmMetric metric, const double *raw)
{
	if (metric == KM_METRIC_HAVERSINE)
		check_place(env, layout, raw);
	return metric != KM_METRIC_COSINE || has_direction(layout, raw);
}

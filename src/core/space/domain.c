#include "core/space/domain.h"

#define PLACE_HINT "Give the longitude and then the latitude, in degrees."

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

void
km_check_place_width(KmEnv *env, int64_t width)
{
	if (width != 2)
		km_fail(env, KM_ERROR_PARAMETER, PLACE_HINT,
				"metric \"haversine\" needs 2 numbers per row, but got %lld", (long long) width);
}

void
km_check_place(KmEnv *env, const KmLayout *layout, const double *raw)
{
	km_check_place_width(env, layout->width);
	/* Both -180 to 180 and 0 to 360 are in use. */
	if (fabs(raw[0]) > 360)
		km_fail(env, KM_ERROR_VALUE, PLACE_HINT, "%s has the longitude %.15g, outside -360 to 360",
				km_feature_label(layout, 0).text, raw[0]);
	if (fabs(raw[1]) > 90)
		km_fail(env, KM_ERROR_VALUE, PLACE_HINT, "%s has the latitude %.15g, outside -90 to 90",
				km_feature_label(layout, layout->n_features - 1).text, raw[1]);
}

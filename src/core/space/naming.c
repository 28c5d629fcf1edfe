#include "core/space/naming.h"

#include <stdio.h>
#include <string.h>

#define SUFFIX_SIZE 48

char *
km_layout_column_name(KmEnv *env, const KmLayout *layout, int feature, int element)
{
	const char *given = layout->features[feature].name;
	KmFeatureKind kind = layout->features[feature].kind;
	bool has_elements = kind == KM_FEATURE_VECTOR || kind == KM_FEATURE_GEOGRAPHY;
	size_t size = (given != NULL ? strlen(given) : 0) + SUFFIX_SIZE;
	char *name = km_alloc_zero(env, size);
	int length = 0;

	if (given != NULL)
		length = snprintf(name, size, "%s", given);
	else if (layout->n_features > 1 || !has_elements)
		length = snprintf(name, size, "feature %d", feature + 1);

	if (kind == KM_FEATURE_VECTOR)
		(void) snprintf(name + length, size - length, "[%d]", element + 1);
	else if (kind == KM_FEATURE_GEOGRAPHY)
		(void) snprintf(name + length, size - length, "%s%s", length > 0 ? " " : "",
						element == 0 ? "longitude" : "latitude");
	return name;
}

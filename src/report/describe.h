/*
 * Clusters and their columns in words.  Results are in the encoding of the model's names.
 */
#ifndef KM_DESCRIBE_H
#define KM_DESCRIBE_H

#include "core/quality/profile.h"

/* See naming.h. */
extern char *km_column_name(const KmProfile *profile, int column);
/* NULL unless the column is one value of a category. */
extern const char *km_column_category(const KmProfile *profile, int column);
/* Both together: "region = north". */
extern char *km_column_label(const KmProfile *profile, int column);

/* Such as "high income, low age, region mostly north". */
extern char *km_describe_cluster(const KmProfile *profile, int index);

#endif

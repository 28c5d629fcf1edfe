/*
 * Principal components.
 */
#ifndef KM_PCA_H
#define KM_PCA_H

#include "core/data/rows.h"

/*
 * The directions in which the weighted points reach farthest from "origin", or from zero if that
 * is NULL.  "keep" is their number, up to rows->dims, or below 1 the share of variance that they
 * must exceed.  Returns rows->dims x *n_axes values: one unit axis per column, the longest first.
 * Of more than km_pca_sample_rows rows it reads only a sample.
 */
extern double *km_principal_axes(const KmRows *rows, const double *origin, double keep,
								 int *n_axes);

extern int64_t km_pca_sample_rows(int dims);

#endif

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
 * The work grows with the square of the dimensions, so pass a sample.
 */
extern double *km_principal_axes(const KmRows *rows, const double *origin, double keep,
								 int *n_axes);

#endif

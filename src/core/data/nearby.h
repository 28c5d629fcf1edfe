/*
 * Reordering rows so that neighbours follow each other.  In few dimensions that lets km_assign rule
 * out most centres for a whole strip of rows, which repays the sort within a few passes.
 */
#ifndef KM_NEARBY_H
#define KM_NEARBY_H

#include "core/data/rows.h"

/* Whether passes with so many centres gain from it. */
extern bool km_sorting_pays(const KmRows *rows, int k);

/* The same points and weights, in the order of a k-d tree's leaves. */
extern KmRows *km_rows_sorted_nearby(const KmRows *rows);

#endif

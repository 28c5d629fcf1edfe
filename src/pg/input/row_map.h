/*
 * Rewrites raw rows for a later layout of the same features: wider, or with other category codes.
 */
#ifndef KM_ROW_MAP_H
#define KM_ROW_MAP_H

#include "core/data/store.h"

/* Maps are allocated in the current memory context. */
typedef struct RowMap
{
	int old_width;
	int new_width;
	int *origins; /* for each new cell, the old one; or -1 for a missing value */
	int **codes;  /* for each new cell, the new code by old code; or NULL if it is no category */
} RowMap;

/* "rows" and "cells" must not overlap. */
extern void row_map_apply(const RowMap *map, const void *cells, KmCellType type, int64 n_rows,
						  double *rows);

/* Seals and frees "store", and returns its mapped rows in a store that is not yet sealed. */
extern KmStore *row_map_store(const RowMap *map, KmStore *store);

#endif

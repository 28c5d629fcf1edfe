/*
 * Escaping local optima.  The work is in proportion to the rows, so they are usually a sample.
 */
#ifndef KM_SEARCH_H
#define KM_SEARCH_H

#include "core/train/training.h"

/* How many rows of "n_rows" to search on. */
extern int64_t km_search_rows(KmEffort effort, int k, int64_t n_rows, int dims);

/*
 * Lowers the cost over "rows", which stand for "n_represented".  The more those are, the longer it
 * may take.  Keeps the number of centres, and leaves them prepared.
 */
extern void km_search_for(const KmRows *rows, int64_t n_represented, KmEffort effort,
						  bool spherical, KmRandom *random, KmCenters *centers);

#endif

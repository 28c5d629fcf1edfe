/*
 * Removing centres by merging the pairs that cost least to merge (Ward, 1963).
 */
#ifndef KM_MERGE_H
#define KM_MERGE_H

#include "core/assign/centers.h"

/* Leaves k centres, prepared.  "weights" has one for each centre, and is overwritten. */
extern void km_merge_centers(KmCenters *centers, double *weights, int k, bool spherical);

#endif

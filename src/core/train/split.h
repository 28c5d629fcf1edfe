/*
 * Adding centres where the cost is.
 */
#ifndef KM_SPLIT_H
#define KM_SPLIT_H

#include "core/base/random.h"
#include "core/data/data.h"

/*
 * Gives up to "n_splits" clusters a second centre, favouring those with high "costs".  "data" is
 * km_local_data.  The centres arrive prepared with room for the new ones, and leave prepared.
 */
extern void km_split_clusters(KmData *data, const double *costs, int n_splits, bool spherical,
							  KmRandom *random, KmCenters *centers);

#endif

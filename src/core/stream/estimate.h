/*
 * What a model that was fitted to a coreset's sample would say of all the rows.
 */
#ifndef KM_ESTIMATE_H
#define KM_ESTIMATE_H

#include "core/model/model.h"
#include "core/stream/coreset.h"

/*
 * "model" was fitted to "store", the result of km_coreset_store.  Replaces its summaries by
 * estimates whose sizes and weights add up to the true totals, and numbers the clusters again.
 */
extern void km_estimate_summaries(const KmCoreset *coreset, KmStore *store, KmModel *model);

#endif

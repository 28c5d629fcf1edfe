/*
 * A coreset as bytes, for another process of the same server.  Its plan and layout travel apart.
 */
#ifndef KM_TRANSFER_H
#define KM_TRANSFER_H

#include "core/stream/coreset.h"

extern size_t km_coreset_packed_size(const KmCoreset *coreset);
extern void km_coreset_pack(const KmCoreset *coreset, char *bytes);

/*
 * As km_coreset_create, but with rows.  Fails with KM_ERROR_DAMAGED unless they are valid for the
 * plan and the layout.  The bytes need no alignment.
 */
extern KmCoreset *km_coreset_unpack(KmEnv *env, const KmPlan *plan, const KmLayout *layout,
									const char *bytes, size_t size);

#endif

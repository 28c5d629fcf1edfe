/*
 * Finds the equal rows of a coreset.  One of them can stand for the rest with no loss, which keeps
 * any number of ratings, flags or categories exact.
 */
#ifndef KM_TWINS_H
#define KM_TWINS_H

#include "core/stream/coreset.h"

typedef struct KmTwins KmTwins;

/* Returns NULL if more than "most_distinct" rows differ. */
extern KmTwins *km_twins_find(const KmCoreset *coreset, int64_t most_distinct);
extern void km_twins_free(KmTwins *twins);

/* A KmRowFilter that keeps the first of each set of equal rows, with the tag of them all. */
extern bool km_twins_keep(void *twins, int64_t row, KmTag *tag);

#endif

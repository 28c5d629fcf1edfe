/*
 * Passes that do only what changed.  The tracker keeps each row's centre and distance bounds, and
 * the statistics of the last pass.  It reads only rows whose bounds no longer prove their centre,
 * and adds up only those that moved.
 *
 * Which rows moved does not depend on the bounds, so neither do the sums.  That lets the memory
 * budget decide how many bounds to keep.
 */
#ifndef KM_TRACKER_H
#define KM_TRACKER_H

#include "core/data/rows.h"
#include "core/data/stats.h"

typedef struct KmTracker KmTracker;

/* For these centres and any like them, which km_tracker_suits tells. */
extern KmTracker *km_tracker_create(const KmRows *rows, const KmCenters *centers);
extern void km_tracker_free(KmTracker *tracker);
extern bool km_tracker_suits(const KmTracker *tracker, const KmCenters *centers);

extern void km_tracker_pass(KmTracker *tracker, const KmCenters *centers, KmStats *stats);

/* As km_scan with centres and a fold, through the bounds.  Its batches have no points. */
extern void km_tracker_scan(KmTracker *tracker, const KmScan *scan);

#endif

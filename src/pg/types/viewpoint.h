/*
 * Everything that decides what a name means and which rows it shows: the catalogs, the user and
 * the snapshot.  A function's fn_extra can outlive all three, as in a PL/pgSQL loop, so what it
 * keeps there holds only while the viewpoint is the same.
 */
#ifndef KMEANS_VIEWPOINT_H
#define KMEANS_VIEWPOINT_H

#include "postgres.h"

#include "miscadmin.h"
#include "utils/snapmgr.h"

/* All zeros is a viewpoint that never holds. */
typedef struct Viewpoint
{
	uint64 epoch;
	Oid user;
	TransactionId xmax;
	uint32 n_running;
	int32 n_running_subtransactions;
	CommandId command;
} Viewpoint;

/* Rises with each change to the catalogs, each end of a transaction, and each rollback. */
extern uint64 viewpoint_epoch;

/* Take it before the lookup that it guards, so that a change during the lookup is not missed. */
extern Viewpoint viewpoint_now(void);

static inline bool
viewpoint_holds(const Viewpoint *viewpoint)
{
	Snapshot snapshot;

	if (viewpoint->epoch != viewpoint_epoch || viewpoint->user != GetUserId() ||
		!ActiveSnapshotSet())
		return false;

	/* Below one xmax the running transactions can only get fewer, so counting them is enough. */
	snapshot = GetActiveSnapshot();
	return viewpoint->xmax == snapshot->xmax && viewpoint->n_running == snapshot->xcnt &&
		   viewpoint->n_running_subtransactions == snapshot->subxcnt &&
		   viewpoint->command == snapshot->curcid;
}

#endif

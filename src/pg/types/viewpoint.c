#include "postgres.h"

#include "access/xact.h"
#include "utils/inval.h"
#include "utils/syscache.h"

#include "pg/types/viewpoint.h"

uint64 viewpoint_epoch = 1;

static void
on_relation_change(Datum argument, Oid relation)
{
	viewpoint_epoch++;
}

static void
on_catalog_change(Datum argument, int cache, uint32 hash)
{
	viewpoint_epoch++;
}

static void
on_transaction(XactEvent event, void *argument)
{
	viewpoint_epoch++;
}

/* A rollback to a savepoint hides rows without changing the snapshot. */
static void
on_subtransaction(SubXactEvent event, SubTransactionId id, SubTransactionId parent, void *argument)
{
	if (event == SUBXACT_EVENT_ABORT_SUB)
		viewpoint_epoch++;
}

static void
watch_for_changes(void)
{
	static bool watching = false;

	if (watching)
		return;
	CacheRegisterRelcacheCallback(on_relation_change, (Datum) 0);
	CacheRegisterSyscacheCallback(NAMESPACEOID, on_catalog_change, (Datum) 0);
	CacheRegisterSyscacheCallback(AUTHOID, on_catalog_change, (Datum) 0);
	CacheRegisterSyscacheCallback(AUTHMEMROLEMEM, on_catalog_change, (Datum) 0);
	CacheRegisterSyscacheCallback(DATABASEOID, on_catalog_change, (Datum) 0);
	RegisterXactCallback(on_transaction, NULL);
	RegisterSubXactCallback(on_subtransaction, NULL);
	watching = true;
}

Viewpoint
viewpoint_now(void)
{
	Snapshot snapshot;

	watch_for_changes();
	if (!ActiveSnapshotSet())
		return (Viewpoint){0};

	snapshot = GetActiveSnapshot();
	return (Viewpoint){
		.epoch = viewpoint_epoch,
		.user = GetUserId(),
		.xmax = snapshot->xmax,
		.n_running = snapshot->xcnt,
		.n_running_subtransactions = snapshot->subxcnt,
		.command = snapshot->curcid,
	};
}

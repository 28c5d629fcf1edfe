#include "postgres.h"

#include "access/detoast.h"
#include "access/sysattr.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xlog.h"
#include "catalog/namespace.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "nodes/nodeFuncs.h"
#include "rewrite/rowsecurity.h"
#include "storage/bufmgr.h"
#include "utils/acl.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/rls.h"
#include "utils/syscache.h"

#include "pg/catalog/model_table.h"
#include "pg/compat.h"
#include "pg/names.h"
#include "pg/types/model_ref.h"

#define N_HINTS 61

/*
 * Where a table's current version was last seen.  A hint is checked against the row before use, so
 * it needs no invalidation.  It spares a query the scan of old versions and a visit to TOAST.
 */
typedef struct RowHint
{
	Oid relation;
	TransactionId xmin;
	ItemPointerData place;
	char toast_pointer[TOAST_POINTER_SIZE];
	ModelDigest digest;
} RowHint;

static RowHint hints[N_HINTS];

void
check_model_table(Oid relation, const char *name)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relation));
	Form_pg_class class;
	bool is_model_table;

	/* Dropped meanwhile, which the caller's lock will find. */
	if (!HeapTupleIsValid(tuple))
		return;
	class = (Form_pg_class) GETSTRUCT(tuple);
	is_model_table =
		class->relkind == RELKIND_RELATION && class->reloftype == extension_type("model_version");
	ReleaseSysCache(tuple);

	if (!is_model_table)
		ereport(ERROR,
				(errcode(ERRCODE_WRONG_OBJECT_TYPE), errmsg("\"%s\" is not a model table", name),
				 errhint("Use the name of a model in kmeans.models, or train under a new name.")));
}

void
report_no_current_version(const char *table)
{
	ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("model \"%s\" has no current version", table),
					errhint("Train it, or choose a version with kmeans.promote.")));
}

void
report_no_such_version(const char *table, int version)
{
	ereport(ERROR, (errcode(ERRCODE_UNDEFINED_OBJECT),
					errmsg("model \"%s\" has no version %d", table, version)));
}

static void
check_one_row(Relation table, const int *version, uint64 n_rows)
{
	const char *name = RelationGetRelationName(table);

	if (n_rows == 0 && version != NULL)
		report_no_such_version(name, *version);
	if (n_rows == 0)
		report_no_current_version(name);
	if (n_rows > 1)
		ereport(ERROR, (errcode(ERRCODE_CARDINALITY_VIOLATION),
						errmsg("model \"%s\" has several rows for one version", name),
						errhint("Choose the current version with kmeans.promote.")));
}

/* The general way, which applies column privileges and row security. */
static StoredModel
read_by_query(Relation table, const int *version)
{
	char *query = psprintf("SELECT model FROM ONLY %s WHERE model IS NOT NULL AND %s",
						   qualified_table_name(RelationGetRelid(table)),
						   version != NULL ? "version OPERATOR(pg_catalog.=) $1" : "is_current");
	Oid type = INT4OID;
	Datum argument = Int32GetDatum(version != NULL ? *version : 0);
	StoredModel stored;
	bool is_null;

	SPI_connect();
	if (SPI_execute_with_args(query, 1, &type, &argument, NULL, true, 2) != SPI_OK_SELECT)
		elog(ERROR, "could not read a model table");
	check_one_row(table, version, SPI_processed);
	stored.value = SPI_datumTransfer(
		SPI_getbinval(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1, &is_null), false, -1);
	SPI_finish();
	stored.digest = model_digest(stored.value);
	return stored;
}

/* The slot's model if it holds the current version, or else NULL. */
static struct varlena *
current_model_in(TupleTableSlot *slot)
{
	TupleDesc columns = slot->tts_tupleDescriptor;
	bool is_null;
	Datum value = slot_getattr(slot, SPI_fnumber(columns, "is_current"), &is_null);

	if (is_null || !DatumGetBool(value))
		return NULL;
	value = slot_getattr(slot, SPI_fnumber(columns, "model"), &is_null);
	return is_null ? NULL : (struct varlena *) DatumGetPointer(value);
}

static struct varlena *
fetch_current(Relation table, ItemPointer place, TupleTableSlot *slot)
{
	if (ItemPointerGetBlockNumber(place) >= RelationGetNumberOfBlocks(table) ||
		!table_tuple_fetch_row_version(table, place, GetActiveSnapshot(), slot))
		return NULL;
	return current_model_in(slot);
}

static ItemPointerData
scan_for_current(Relation table, TupleTableSlot *slot)
{
	TableScanDesc scan = table_beginscan(table, GetActiveSnapshot(), 0, NULL);
	ItemPointerData place = {0};
	uint64 n_found = 0;

	while (table_scan_getnextslot(scan, ForwardScanDirection, slot))
	{
		CHECK_FOR_INTERRUPTS();
		if (current_model_in(slot) != NULL)
		{
			place = slot->tts_tid;
			n_found++;
		}
	}
	table_endscan(scan);
	check_one_row(table, NULL, n_found);
	return place;
}

static ModelDigest
hinted_digest(RowHint *hint, TupleTableSlot *slot, struct varlena *value)
{
	bool is_null;
	TransactionId xmin =
		DatumGetTransactionId(slot_getsysattr(slot, MinTransactionIdAttributeNumber, &is_null));

	if (!VARATT_IS_EXTERNAL_ONDISK(value))
		return model_digest(PointerGetDatum(value));

	if (hint->xmin != xmin || memcmp(hint->toast_pointer, value, TOAST_POINTER_SIZE) != 0)
	{
		hint->digest = model_digest(PointerGetDatum(value));
		hint->xmin = xmin;
		memcpy(hint->toast_pointer, value, TOAST_POINTER_SIZE);
	}
	return hint->digest;
}

/* A query words the errors: for a missing privilege, or an unlogged table on a standby. */
static bool
may_read_directly(Relation table)
{
	return (RelationIsPermanent(table) || !RecoveryInProgress()) &&
		   pg_class_aclcheck(RelationGetRelid(table), GetUserId(), ACL_SELECT) == ACLCHECK_OK;
}

/* Without the constraint that train gives a table, another current row may appear at any time. */
static bool
has_exclusion_constraint(Relation table)
{
	ListCell *cell;
	bool is_found = false;

	foreach (cell, RelationGetIndexList(table))
	{
		HeapTuple index = SearchSysCache1(INDEXRELID, ObjectIdGetDatum(lfirst_oid(cell)));

		if (!HeapTupleIsValid(index))
			continue;
		is_found |= ((Form_pg_index) GETSTRUCT(index))->indisexclusion;
		ReleaseSysCache(index);
	}
	return is_found;
}

/* A fraction of the cost of a query. */
static StoredModel
read_current_directly(Relation table)
{
	RowHint *hint = &hints[RelationGetRelid(table) % N_HINTS];
	TupleTableSlot *slot = table_slot_create(table, NULL);
	struct varlena *value = NULL;
	StoredModel stored;

	if (hint->relation == RelationGetRelid(table) && has_exclusion_constraint(table))
		value = fetch_current(table, &hint->place, slot);
	if (value == NULL)
	{
		ItemPointerData place = scan_for_current(table, slot);

		*hint = (RowHint){.relation = RelationGetRelid(table), .place = place};
		value = fetch_current(table, &place, slot);
		check_one_row(table, NULL, value != NULL);
	}
	stored.digest = hinted_digest(hint, slot, value);
	stored.value = datumCopy(PointerGetDatum(value), false, -1);
	ExecDropSingleTupleTableSlot(slot);
	return stored;
}

static bool
is_mutable(Oid function, void *context)
{
	return func_volatile(function) != PROVOLATILE_IMMUTABLE && function != F_PG_HAS_ROLE_NAME_TEXT;
}

/* Whether a condition depends on more than the row, the current user and that user's roles. */
static bool
may_vary(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, SQLValueFunction))
	{
		SQLValueFunctionOp op = ((SQLValueFunction *) node)->op;

		return op != SVFOP_CURRENT_USER && op != SVFOP_CURRENT_ROLE && op != SVFOP_USER;
	}
	return IsA(node, SubLink) || IsA(node, CoerceToDomain) ||
		   check_functions_in_node(node, is_mutable, NULL) ||
		   expression_tree_walker(node, may_vary, context);
}

static bool
policies_may_vary(Relation table)
{
	ListCell *cell;

	if (table->rd_rsdesc == NULL)
		return true;
	foreach (cell, table->rd_rsdesc->policies)
	{
		if (may_vary((Node *) ((RowSecurityPolicy *) lfirst(cell))->qual, NULL))
			return true;
	}
	return false;
}

StoredModel
model_table_read(Datum ref, const int *version, Viewpoint *viewpoint)
{
	RangeVar *name = model_ref_name(ref);
	Oid relation;
	Relation table;
	bool has_policies;
	StoredModel stored;

	*viewpoint = viewpoint_now();
	relation = RangeVarGetRelid(name, AccessShareLock, true);
	if (!OidIsValid(relation))
		report_missing_model(name);
	check_model_table(relation, name->relname);
	table = table_open(relation, NoLock);
	if (RELATION_IS_OTHER_TEMP(table))
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot access temporary tables of other sessions")));

	/* What a policy lets through is remembered only if the viewpoint decides it. */
	has_policies = check_enable_rls(relation, InvalidOid, false) == RLS_ENABLED;
	if (has_policies && policies_may_vary(table))
		*viewpoint = (Viewpoint){0};

	if (version == NULL && !has_policies && may_read_directly(table))
		stored = read_current_directly(table);
	else
		stored = read_by_query(table, version);
	table_close(table, NoLock);
	return stored;
}

void
model_watch_set(ModelWatch *watch, Datum ref, Viewpoint viewpoint, MemoryContext context)
{
	MemoryContext caller = MemoryContextSwitchTo(context);
	text *copy = DatumGetTextPCopy(ref);

	MemoryContextSwitchTo(caller);
	if (watch->ref != NULL)
		pfree(watch->ref);
	*watch = (ModelWatch){.viewpoint = viewpoint, .ref = copy};
}

bool
model_watch_holds(const ModelWatch *watch, Datum ref)
{
	return viewpoint_holds(&watch->viewpoint) && same_text(watch->ref, DatumGetTextPP(ref));
}

/*
 * The rows of the view kmeans.models.
 *
 * The caller has not named these tables, and need not trust their owners.  A query would run an
 * owner's code with the caller's rights: policies, and even index expressions while it is planned.
 * So the tables are scanned directly.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"
#include "utils/tuplestore.h"

#include "pg/compat.h"
#include "pg/names.h"

/* The view's other columns are the table's of the same name. */
enum
{
	NAME_COLUMN = 0,
	N_VERSIONS_COLUMN = 2,
	N_COLUMNS = 12
};

/* An unlogged table cannot be read on a standby. */
static const char *const readable_tables =
	"SELECT oid FROM pg_catalog.pg_class "
	"WHERE reloftype OPERATOR(pg_catalog.=) $1 AND relkind OPERATOR(pg_catalog.=) 'r' "
	"AND pg_catalog.has_any_column_privilege(oid, 'SELECT') "
	"AND pg_catalog.has_schema_privilege(relnamespace, 'USAGE') "
	"AND NOT pg_catalog.pg_is_other_temp_schema(relnamespace) "
	"AND (relpersistence OPERATOR(pg_catalog.=) 'p' OR NOT pg_catalog.pg_is_in_recovery()) "
	"ORDER BY relname, relnamespace";

/* The column's number; 0 if the table has none such, or if the caller may not read it. */
static int
readable_column(Relation table, const char *name)
{
	Oid relation = RelationGetRelid(table);
	AttrNumber number = (AttrNumber) SPI_fnumber(RelationGetDescr(table), name);

	if (number > 0 &&
		(pg_class_aclcheck(relation, GetUserId(), ACL_SELECT) == ACLCHECK_OK ||
		 pg_attribute_aclcheck(relation, number, GetUserId(), ACL_SELECT) == ACLCHECK_OK))
		return number;
	return 0;
}

/* Returns their count.  Leaves "current" empty if the caller cannot tell which that is. */
static int64
scan_versions(Relation table, TupleTableSlot *current)
{
	int is_current = readable_column(table, "is_current");
	TableScanDesc scan = table_beginscan(table, GetActiveSnapshot(), 0, NULL);
	TupleTableSlot *row = table_slot_create(table, NULL);
	int64 count = 0;
	bool is_null;

	for (; table_scan_getnextslot(scan, ForwardScanDirection, row); count++)
	{
		CHECK_FOR_INTERRUPTS();
		if (is_current > 0 && DatumGetBool(slot_getattr(row, is_current, &is_null)) && !is_null)
			ExecCopySlot(current, row);
	}
	ExecDropSingleTupleTableSlot(row);
	table_endscan(scan);
	return count;
}

/* Under row security, only the name is shown. */
static void
add_table(const ReturnSetInfo *result, Relation table)
{
	TupleTableSlot *current = table_slot_create(table, NULL);
	bool has_policies = check_enable_rls(RelationGetRelid(table), InvalidOid, true) == RLS_ENABLED;
	Datum name = DirectFunctionCall1(regclassout, ObjectIdGetDatum(RelationGetRelid(table)));
	int64 n_versions = has_policies ? 0 : scan_versions(table, current);
	Datum values[N_COLUMNS];
	bool nulls[N_COLUMNS];

	for (int i = 0; i < N_COLUMNS; i++)
	{
		int column = readable_column(table, NameStr(TupleDescAttr(result->setDesc, i)->attname));

		nulls[i] = column == 0 || TTS_EMPTY(current);
		values[i] = nulls[i] ? (Datum) 0 : slot_getattr(current, column, &nulls[i]);
	}
	values[NAME_COLUMN] = CStringGetTextDatum(DatumGetCString(name));
	nulls[NAME_COLUMN] = false;
	values[N_VERSIONS_COLUMN] = Int64GetDatum(n_versions);
	nulls[N_VERSIONS_COLUMN] = has_policies;
	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	ExecDropSingleTupleTableSlot(current);
}

PG_FUNCTION_INFO_V1(kmeans_list_models);
Datum
kmeans_list_models(PG_FUNCTION_ARGS)
{
	Oid row_type = extension_type("model_version");

	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	SPI_connect();
	if (SPI_execute_with_args(readable_tables, 1, &(Oid){OIDOID},
							  &(Datum){ObjectIdGetDatum(row_type)}, NULL, true, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not list the model tables");
	for (uint64 row = 0; row < SPI_processed; row++)
	{
		bool is_null;
		Datum oid = SPI_getbinval(SPI_tuptable->vals[row], SPI_tuptable->tupdesc, 1, &is_null);
		Relation table = try_table_open(DatumGetObjectId(oid), AccessShareLock);

		/* It may have been dropped or altered since. */
		if (table == NULL)
			continue;
		if (table->rd_rel->reloftype == row_type)
			add_table((ReturnSetInfo *) fcinfo->resultinfo, table);
		table_close(table, NoLock);
	}
	SPI_finish();
	return (Datum) 0;
}

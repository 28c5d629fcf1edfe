/*
 * The rows of the view kmeans.models.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/tuplestore.h"

#include "pg/compat.h"
#include "pg/types/model_ref.h"

/* An unlogged table cannot be read on a standby. */
static const char *const readable_tables =
	"SELECT oid FROM pg_catalog.pg_class "
	"WHERE reloftype OPERATOR(pg_catalog.=) $1 AND relkind OPERATOR(pg_catalog.=) 'r' "
	"AND pg_catalog.has_table_privilege(oid, 'SELECT') "
	"AND pg_catalog.has_schema_privilege(relnamespace, 'USAGE') "
	"AND NOT pg_catalog.pg_is_other_temp_schema(relnamespace) "
	"AND (relpersistence OPERATOR(pg_catalog.=) 'p' OR NOT pg_catalog.pg_is_in_recovery()) "
	"ORDER BY relname, relnamespace";

static void
select_by_oid(const char *query, Oid oid)
{
	Oid type = OIDOID;
	Datum value = ObjectIdGetDatum(oid);

	if (SPI_execute_with_args(query, 1, &type, &value, NULL, true, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not list the model tables");
}

static void
add_table(ReturnSetInfo *result, Oid relation)
{
	char *table;

	LockRelationOid(relation, AccessShareLock);
	if (get_rel_name(relation) == NULL)
		return;

	table = qualified_table_name(relation);
	select_by_oid(
		psprintf("SELECT $1::pg_catalog.regclass::pg_catalog.text, version, n_versions, "
				 "trained_at, trained_by, source, options, k, n_rows, n_skipped, "
				 "inertia, note "
				 "FROM (SELECT pg_catalog.count(*) AS n_versions FROM ONLY %s) AS counted "
				 "LEFT JOIN ONLY %s AS versions ON is_current",
				 table, table),
		relation);
	for (uint64 row = 0; row < SPI_processed; row++)
		tuplestore_puttuple(result->setResult, SPI_tuptable->vals[row]);
	SPI_freetuptable(SPI_tuptable);
}

PG_FUNCTION_INFO_V1(kmeans_list_models);
Datum
kmeans_list_models(PG_FUNCTION_ARGS)
{
	SPITupleTable *tables;
	bool is_null;

	InitMaterializedSRF(fcinfo, 0);
	SPI_connect();
	select_by_oid(readable_tables, extension_type("model_version"));
	tables = SPI_tuptable;
	for (uint64 row = 0; row < tables->numvals; row++)
		add_table((ReturnSetInfo *) fcinfo->resultinfo,
				  DatumGetObjectId(SPI_getbinval(tables->vals[row], tables->tupdesc, 1, &is_null)));
	SPI_finish();
	return (Datum) 0;
}

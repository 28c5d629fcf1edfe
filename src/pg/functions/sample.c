/*
 * kmeans.sample: a reservoir sample whose rows need not fit in memory.
 *
 * Each row that enters the reservoir is appended to a tuplestore, and replaces the row in a place
 * that depends on its number alone.  So the survivors can be worked out afterwards, by going
 * through the numbers backwards.
 */
#include "postgres.h"

#include "access/tupconvert.h"
#include "catalog/pg_class.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/tuplestore.h"

#include "core/base/random.h"
#include "pg/compat.h"
#include "pg/input/execute.h"
#include "pg/names.h"

typedef struct Reservoir
{
	const char *query;
	int64 capacity;
	uint64 seed;
	int64 n_seen;
	Tuplestorestate *entrants;
	TupleDesc columns; /* of the entrants */
	MemoryContext memory;
} Reservoir;

static void
offer_row(void *context, TupleTableSlot *row)
{
	Reservoir *reservoir = context;
	int64 position = reservoir->n_seen++;

	if (km_hash_uniform(reservoir->seed, position) * (double) (position + 1) >=
		(double) reservoir->capacity)
		return;
	MemoryContextSwitchTo(reservoir->memory);
	tuplestore_puttupleslot(reservoir->entrants, row);
}

static void
offer_all_rows(void *context)
{
	Reservoir *reservoir = context;
	SourceQuery query = {.text = reservoir->query,
						 .tree = analyze_query(reservoir->query, InvalidOid)};

	/* Planning can lose a column's typmod. */
	reservoir->columns = ExecCleanTypeFromTL(query.tree->targetList);
	execute_plan(source_query_plan(&query, 0), query.text, NULL, offer_row, reservoir);
}

static uint8 *
new_bitmap(int64 n_bits)
{
	return palloc_extended(n_bits / 8 + 1, MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
}

static bool
has_bit(const uint8 *bitmap, int64 bit)
{
	return (bitmap[bit / 8] >> (bit % 8)) & 1;
}

static void
set_bit(uint8 *bitmap, int64 bit)
{
	bitmap[bit / 8] |= 1 << (bit % 8);
}

/* One bit for each entrant. */
static uint8 *
find_survivors(const Reservoir *reservoir)
{
	int64 n_entrants = tuplestore_tuple_count(reservoir->entrants);
	int64 n_places = Min(reservoir->capacity, n_entrants);
	uint8 *taken = new_bitmap(n_places);
	uint8 *survivors = new_bitmap(n_entrants);

	for (int64 i = n_entrants - 1; i >= 0; i--)
	{
		int64 place = i < n_places ? i : (int64) (km_hash(~reservoir->seed, i) % n_places);

		CHECK_FOR_INTERRUPTS();
		if (!has_bit(taken, place))
			set_bit(survivors, i);
		set_bit(taken, place);
	}
	return survivors;
}

/*
 * The result's row type has a place for each dropped column, which the query's rows lack.  The
 * caller took that type without a lock, so the table may have changed since: that is an error.
 */
static void
return_survivors(const Reservoir *reservoir, const ReturnSetInfo *result)
{
	TupleConversionMap *map = convert_tuples_by_position(reservoir->columns, result->setDesc,
														 "the table was altered during the query");
	uint8 *survivors = find_survivors(reservoir);
	TupleTableSlot *row = MakeSingleTupleTableSlot(reservoir->columns, &TTSOpsMinimalTuple);
	TupleTableSlot *mapped = MakeSingleTupleTableSlot(result->setDesc, &TTSOpsVirtual);

	for (int64 i = 0; tuplestore_gettupleslot(reservoir->entrants, true, false, row); i++)
	{
		CHECK_FOR_INTERRUPTS();
		if (has_bit(survivors, i))
			tuplestore_puttupleslot(result->setResult,
									map != NULL ? execute_attr_map_slot(map->attrMap, row, mapped)
												: row);
	}
	ExecDropSingleTupleTableSlot(mapped);
	ExecDropSingleTupleTableSlot(row);
}

static char *
query_for_rows_of(Oid type)
{
	Oid relation = get_typ_typrelid(type);

	if (!OidIsValid(relation) || get_rel_relkind(relation) == RELKIND_COMPOSITE_TYPE)
		ereport(ERROR,
				(errcode(ERRCODE_WRONG_OBJECT_TYPE),
				 errmsg("type %s is not the row type of a table or view", format_type_be(type)),
				 errhint("Name the table by a cast, as in kmeans.sample(NULL::customers, 100).")));
	return psprintf("SELECT * FROM %s", qualified_table_name(relation));
}

PG_FUNCTION_INFO_V1(kmeans_sample);
Datum
kmeans_sample(PG_FUNCTION_ARGS)
{
	Reservoir reservoir = {.query = query_for_rows_of(get_fn_expr_argtype(fcinfo->flinfo, 0)),
						   .memory = CurrentMemoryContext};

	if (PG_ARGISNULL(1) || PG_ARGISNULL(2))
		ereport(ERROR, (errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
						errmsg("%s must not be NULL", PG_ARGISNULL(1) ? "n" : "seed")));
	reservoir.capacity = PG_GETARG_INT64(1);
	reservoir.seed = km_hash(0, PG_GETARG_INT64(2));
	if (reservoir.capacity < 0)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("n must not be negative")));

	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	reservoir.entrants = tuplestore_begin_heap(false, false, work_mem);
	run_read_only(offer_all_rows, &reservoir);
	if (tuplestore_tuple_count(reservoir.entrants) > 0)
		return_survivors(&reservoir, (ReturnSetInfo *) fcinfo->resultinfo);
	tuplestore_end(reservoir.entrants);
	return (Datum) 0;
}

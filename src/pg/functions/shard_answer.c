/*
 * The aggregate that runs on shards: shard_answer(shard_row(request, column, ...)).
 *
 * Citus pushes down only aggregates whose arguments and state have concrete types, and copies all
 * arguments for each row if there are several.  So both the one argument and the state are of type
 * bytea, and both are expanded objects.  The first only points at a row's values and the request.
 * The second is the work in progress, and becomes a state (see shard_state.h) when it is flattened.
 */
#include "postgres.h"

#include "utils/expandeddatum.h"
#include "utils/memutils.h"

#include "pg/compat.h"
#include "pg/host.h"
#include "pg/input/shard_state.h"

/* Each batch pays a little for every centre, so it should have many rows. */
#define MIN_BATCH_SIZE ((size_t) 512 * 1024)
#define MAX_BATCH_SIZE ((size_t) 16 * 1024 * 1024)
#define BATCH_ROWS 2048

typedef struct RowView
{
	ExpandedObjectHeader header;
	Datum request;
	int n_columns;
	Oid types[FUNC_MAX_ARGS];
	Datum values[FUNC_MAX_ARGS];
	bool nulls[FUNC_MAX_ARGS];
} RowView;

typedef struct Work
{
	ExpandedObjectHeader header;
	const RowView *row; /* the call site to whose types the decoder is bound */
	KmEnv *env;
	const KmRequest *question;
	ShardAnswer answer;
	Batcher *batcher;
	bytea *state; /* NULL unless it is up to date */
} Work;

static void
refuse_misuse(void)
{
	ereport(ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			 errmsg("shard_answer and shard_row work only together"),
			 errdetail("They are called as shard_answer(shard_row(request, column, ...)).")));
}

static Size
row_flat_size(ExpandedObjectHeader *header)
{
	refuse_misuse();
	return 0;
}

static Size
work_flat_size(ExpandedObjectHeader *header)
{
	Work *work = (Work *) header;

	if (work->state == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(header->eoh_context);

		batcher_flush(work->batcher);
		work->state = shard_state_write(work->answer);
		MemoryContextSwitchTo(caller);
	}
	return VARSIZE(work->state);
}

static void
flatten_work(ExpandedObjectHeader *header, void *result, Size size)
{
	memcpy(result, ((Work *) header)->state, size);
}

static const ExpandedObjectMethods row_methods = {.get_flat_size = row_flat_size};
static const ExpandedObjectMethods work_methods = {work_flat_size, flatten_work};

static void *
expanded_argument(FunctionCallInfo fcinfo, int index, const ExpandedObjectMethods *methods)
{
	Datum value = PG_GETARG_DATUM(index);

	if (PG_ARGISNULL(index) || !VARATT_IS_EXTERNAL_EXPANDED(DatumGetPointer(value)) ||
		DatumGetEOHP(value)->eoh_methods != methods)
		refuse_misuse();
	return DatumGetEOHP(value);
}

PG_FUNCTION_INFO_V1(kmeans_shard_row);
Datum
kmeans_shard_row(PG_FUNCTION_ARGS)
{
	RowView *row = fcinfo->flinfo->fn_extra;

	if (PG_ARGISNULL(0))
		PG_RETURN_NULL();
	if (row == NULL)
	{
		row = MemoryContextAlloc(fcinfo->flinfo->fn_mcxt, sizeof(RowView));
		EOH_init_header(&row->header, &row_methods, fcinfo->flinfo->fn_mcxt);
		row->n_columns = PG_NARGS() - 1;
		for (int i = 0; i < row->n_columns; i++)
			row->types[i] = get_fn_expr_argtype(fcinfo->flinfo, i + 1);
		fcinfo->flinfo->fn_extra = row;
	}
	row->request = PG_GETARG_DATUM(0);
	for (int i = 0; i < row->n_columns; i++)
	{
		row->values[i] = PG_GETARG_DATUM(i + 1);
		row->nulls[i] = PG_ARGISNULL(i + 1);
	}
	return EOHPGetRODatum(&row->header);
}

static void
answer_for_batch(void *context, RowBatch *batch)
{
	Work *work = context;
	KmStore *store = km_store_create(work->env, batch->width, batch->weights != NULL);

	km_store_append(store, batch->cells, batch->type, batch->weights, batch->n_rows);
	km_store_seal(store);
	km_answer_add(work->answer.answer, work->question, store);
	km_store_free(store);
}

static void
take_request(Work *work, const RowView *row)
{
	ShardRequest request = shard_request_read(DatumGetByteaPP(row->request), work->env);
	Reading *reading = &request.reading;
	size_t batch_size;

	if (reading->columns.count != row->n_columns || reading->columns.n_features == 0)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("the request is for %d columns, but the row has %d",
							   reading->columns.count, row->n_columns)));
	/* The numbers of types differ between servers. */
	for (int i = 0; i < row->n_columns; i++)
		reading->columns.items[i].type = row->types[i];

	work->row = row;
	work->question = request.question;
	if (request.question == NULL)
	{
		Survey *survey = work->answer.survey = survey_create(work->env, reading);

		work->batcher = batcher_create(survey->decoder, MIN_BATCH_SIZE, survey_add, survey);
		return;
	}
	work->answer.answer = km_answer_create(work->env, request.question);
	batch_size = sizeof(double) * BATCH_ROWS * reading->space->layout.width;
	work->batcher = batcher_create(reading_decoder(reading),
								   KM_CLAMP(batch_size, MIN_BATCH_SIZE, MAX_BATCH_SIZE),
								   answer_for_batch, work);
}

static Work *
begin_work(FunctionCallInfo fcinfo, const RowView *row)
{
	MemoryContext memory;
	MemoryContext caller;
	Work *work;

	if (AggCheckCallContext(fcinfo, &memory) != AGG_CONTEXT_AGGREGATE)
		refuse_misuse();
	memory = AllocSetContextCreate(memory, "kmeans shard", ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(memory);
	work = palloc0(sizeof(Work));
	EOH_init_header(&work->header, &work_methods, memory);
	/* It holds one batch at a time, so there is nothing to spill. */
	work->env = host_env(memory, MAX_KILOBYTES, 0);
	take_request(work, row);
	MemoryContextSwitchTo(caller);
	return work;
}

PG_FUNCTION_INFO_V1(kmeans_shard_add);
Datum
kmeans_shard_add(PG_FUNCTION_ARGS)
{
	const RowView *row = expanded_argument(fcinfo, 1, &row_methods);
	Work *work =
		PG_ARGISNULL(0) ? begin_work(fcinfo, row) : expanded_argument(fcinfo, 0, &work_methods);
	MemoryContext caller;

	if (work->row != row)
		refuse_misuse();
	caller = MemoryContextSwitchTo(work->header.eoh_context);
	work->state = NULL;
	batcher_add(work->batcher, row->values, row->nulls);
	MemoryContextSwitchTo(caller);
	return EOHPGetRWDatum(&work->header);
}

PG_FUNCTION_INFO_V1(kmeans_shard_combine);
Datum
kmeans_shard_combine(PG_FUNCTION_ARGS)
{
	PG_RETURN_BYTEA_P(shard_state_combine(PG_GETARG_BYTEA_PP(0), PG_GETARG_BYTEA_PP(1)));
}

PG_FUNCTION_INFO_V1(kmeans_shard_finish);
Datum
kmeans_shard_finish(PG_FUNCTION_ARGS)
{
	PG_RETURN_BYTEA_P(shard_state_write(shard_state_read(PG_GETARG_BYTEA_PP(0), host_env_here())));
}

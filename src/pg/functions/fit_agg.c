/*
 * The aggregate fit_agg.
 */
#include "postgres.h"

#include "libpq/pqformat.h"
#include "utils/fmgrprotos.h"
#include "utils/memutils.h"

#include "core/stream/estimate.h"
#include "core/stream/transfer.h"
#include "pg/compat.h"
#include "pg/functions/arguments.h"
#include "pg/functions/group.h"
#include "pg/host.h"
#include "pg/input/aggregate_input.h"
#include "pg/types/model_value.h"

/* A state travels between processes as one value, which must stay under 1 GB. */
#define MOST_PACKED_SIZE ((size_t) 768 * 1024 * 1024)
/* An input this long repays setting out to fetch the rest of it. */
#define ROWS_BEFORE_FETCHING 256

typedef struct FitState
{
	RowGroup group;
	KmCoreset *rows;
	int64 revision; /* of the layout that the rows have */
} FitState;

static const NullableDatum absent = {.isnull = true};

static MemoryContext
aggregate_context(FunctionCallInfo fcinfo)
{
	MemoryContext context;

	if (!AggCheckCallContext(fcinfo, &context))
		elog(ERROR, "a support function of fit_agg was called outside an aggregate");
	return context;
}

/* The state comes before the aggregate's own arguments. */
static inline NullableDatum
argument(FunctionCallInfo fcinfo, int index)
{
	return 1 + index < PG_NARGS() ? fcinfo->args[1 + index] : absent;
}

static void
map_chunk(void *map, const KmChunk *chunk, double *rows)
{
	row_map_apply(map, chunk->cells, chunk->type, chunk->n_rows, rows);
}

static void
map_rows(KmCoreset *rows, const Decoder *decoder, RowMap *map)
{
	km_coreset_rewrite(rows, &decoder->layout, map != NULL ? map_chunk : NULL, map);
}

static void
follow_layout(FitState *state)
{
	const Decoder *decoder = state->group.decoder;
	int width = state->rows->width;

	map_rows(state->rows, decoder,
			 width != decoder->layout.width ? decoder_widening(decoder, width) : NULL);
	state->revision = decoder->revision;
}

static FitState *
start_state(FunctionCallInfo fcinfo)
{
	MemoryContext caller = MemoryContextSwitchTo(aggregate_context(fcinfo));
	FitState *state = palloc0(sizeof(FitState));
	RowGroup *group = &state->group;
	bool is_weighted = 1 + GROUP_WEIGHT < PG_NARGS();

	group_start(group, OPTIONS_FOR_FIT_AGG, argument(fcinfo, GROUP_K),
				argument(fcinfo, GROUP_OPTIONS));
	group_bind(group, get_fn_expr_argtype(fcinfo->flinfo, 1 + GROUP_POINT), is_weighted);
	state->rows =
		km_coreset_create(host_env_here(), group->plan, &group->decoder->layout, is_weighted);
	state->revision = group->decoder->revision;
	MemoryContextSwitchTo(caller);
	return state;
}

static void
add_row(void *context, const double *row)
{
	FitState *state = context;
	Decoder *decoder = state->group.decoder;

	if (decoder->revision != state->revision)
		follow_layout(state);
	if (row != NULL)
		km_coreset_add(state->rows, row, decoder->weight);
}

PG_FUNCTION_INFO_V1(kmeans_fit_agg_step);
Datum
kmeans_fit_agg_step(PG_FUNCTION_ARGS)
{
	FitState *state = PG_ARGISNULL(0) ? start_state(fcinfo) : (FitState *) PG_GETARG_POINTER(0);
	Decoder *decoder = state->group.decoder;
	NullableDatum point = argument(fcinfo, GROUP_POINT);
	NullableDatum weight = argument(fcinfo, GROUP_WEIGHT);
	Datum values[] = {point.value, weight.value};
	bool nulls[] = {point.isnull, weight.isnull};

	group_check_settings(&state->group, argument(fcinfo, GROUP_K), argument(fcinfo, GROUP_OPTIONS));
	add_row(state, decoder_read(decoder, values, nulls));
	if (state->rows->n_rows + decoder->n_skipped == ROWS_BEFORE_FETCHING)
		read_remaining_arrays(fcinfo, decoder, add_row, state);
	PG_RETURN_POINTER(state);
}

PG_FUNCTION_INFO_V1(kmeans_fit_agg_serialize);
Datum
kmeans_fit_agg_serialize(PG_FUNCTION_ARGS)
{
	FitState *state = (FitState *) PG_GETARG_POINTER(0);
	const RowGroup *group = &state->group;
	char *options =
		group->options != NULL ? JsonbToCString(NULL, &group->options->root, 0) : pstrdup("");
	StringInfoData message;
	int size;

	aggregate_context(fcinfo);
	km_coreset_shrink(state->rows, MOST_PACKED_SIZE);
	size = (int) km_coreset_packed_size(state->rows);

	pq_begintypsend(&message);
	pq_sendint32(&message, group->k);
	pq_sendbytes(&message, options, (int) strlen(options) + 1);
	decoder_send(group->decoder, &message);
	enlargeStringInfo(&message, size);
	km_coreset_pack(state->rows, message.data + message.len);
	message.len += size;
	PG_RETURN_BYTEA_P(pq_endtypsend(&message));
}

/* In the current memory context, which for the executor lasts only until the next row. */
PG_FUNCTION_INFO_V1(kmeans_fit_agg_deserialize);
Datum
kmeans_fit_agg_deserialize(PG_FUNCTION_ARGS)
{
	bytea *bytes = PG_GETARG_BYTEA_PP(0);
	StringInfoData message = {.data = VARDATA_ANY(bytes), .len = (int) VARSIZE_ANY_EXHDR(bytes)};
	FitState *state = palloc0(sizeof(FitState));
	RowGroup *group = &state->group;
	int k = (int) pq_getmsgint(&message, sizeof(int32));
	const char *text = pq_getmsgrawstring(&message);
	NullableDatum options = absent;

	aggregate_context(fcinfo);
	if (*text != '\0')
		options = (NullableDatum){.value = DirectFunctionCall1(jsonb_in, CStringGetDatum(text))};
	group_start(group, OPTIONS_FOR_FIT_AGG, (NullableDatum){Int64GetDatum(k), k == 0}, options);
	group->decoder = decoder_receive(&message, group->plan);
	state->rows = km_coreset_unpack(host_env_here(), group->plan, &group->decoder->layout,
									message.data + message.cursor, message.len - message.cursor);
	PG_RETURN_POINTER(state);
}

PG_FUNCTION_INFO_V1(kmeans_fit_agg_combine);
Datum
kmeans_fit_agg_combine(PG_FUNCTION_ARGS)
{
	MemoryContext context = aggregate_context(fcinfo);
	FitState *state = PG_ARGISNULL(0) ? NULL : (FitState *) PG_GETARG_POINTER(0);
	FitState *other = PG_ARGISNULL(1) ? NULL : (FitState *) PG_GETARG_POINTER(1);
	NullableDatum k;
	NullableDatum options;
	RowMap *map;

	if (other == NULL)
	{
		fcinfo->isnull = state == NULL;
		return PointerGetDatum(state);
	}
	k = (NullableDatum){Int64GetDatum(other->group.k), other->group.k == 0};
	options = (NullableDatum){PointerGetDatum(other->group.options), other->group.options == NULL};
	if (state == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(context);
		RowGroup *group;

		state = palloc0(sizeof(FitState));
		group = &state->group;
		group_start(group, OPTIONS_FOR_FIT_AGG, k, options);
		group->decoder = decoder_learning(group->plan);
		state->rows = km_coreset_create(host_env_here(), group->plan, &group->decoder->layout,
										other->rows->is_weighted);
		MemoryContextSwitchTo(caller);
	}
	group_check_settings(&state->group, k, options);

	map = decoder_adopt(state->group.decoder, other->group.decoder);
	decoder_add_skipped(state->group.decoder, other->group.decoder);
	follow_layout(state);
	map_rows(other->rows, state->group.decoder, map);
	km_coreset_merge(state->rows, other->rows);
	PG_RETURN_POINTER(state);
}

static KmModel *
fit_rows(const FitState *state)
{
	const KmCoreset *rows = state->rows;
	const RowGroup *group = &state->group;
	/* Copying the rows should not spill them. */
	int memory_kb = (int) Min((size_t) work_mem + rows->closed_size / 1024, MAX_KILOBYTES);
	KmEnv *env = host_env(CurrentMemoryContext, memory_kb, group->plan->threads);
	KmStore *store = km_coreset_store(env, rows);
	KmModel *model = NULL;
	KmPlan plan;

	if (store->weight > 0)
	{
		model = group_fit(env, group, store, rows->is_sample, &plan);
		if (rows->is_sample)
			km_estimate_summaries(rows, store, model);
		model->options = options_for_model(group->options);
	}
	km_store_free(store);
	return model;
}

/* Leaves the state able to take more rows, so that fit_agg works over a window too. */
PG_FUNCTION_INFO_V1(kmeans_fit_agg_final);
Datum
kmeans_fit_agg_final(PG_FUNCTION_ARGS)
{
	FitState *state = (FitState *) PG_GETARG_POINTER(0);
	Decoder *decoder = state->group.decoder;
	MemoryContext work =
		AllocSetContextCreate(CurrentMemoryContext, "kmeans fit_agg", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(work);
	RowMap *map = decoder_finish(decoder);
	KmModel *model;
	Datum result;

	if (map != NULL)
		map_rows(state->rows, decoder, map);
	model = state->rows->n_rows > 0 ? fit_rows(state) : NULL;
	group_announce(fcinfo->flinfo, &state->group, model);

	MemoryContextSwitchTo(caller);
	fcinfo->isnull = model == NULL;
	result = model != NULL ? model_to_datum(model) : (Datum) 0;
	MemoryContextDelete(work);
	return result;
}

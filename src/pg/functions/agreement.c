/*
 * The aggregates adjusted_rand and normalized_mutual_info.  They share one state, so a query that
 * asks for both counts the pairs once.
 */
#include "postgres.h"

#include "libpq/pqformat.h"
#include "nodes/nodeFuncs.h"

#include "core/quality/agreement.h"
#include "pg/compat.h"
#include "pg/functions/labels.h"
#include "pg/host.h"
#include "pg/input/message.h"

typedef struct Agreement
{
	KmEnv *env;
	Labels *a;
	Labels *b;
	KmContingency table;
} Agreement;

static MemoryContext
aggregate_context(FunctionCallInfo fcinfo)
{
	MemoryContext context;

	if (!AggCheckCallContext(fcinfo, &context))
		elog(ERROR, "aggregate function called in non-aggregate context");
	return context;
}

static Agreement *
agreement_create(Labels *a, Labels *b)
{
	Agreement *state = palloc0(sizeof(Agreement));

	state->env = host_env_here();
	state->a = a;
	state->b = b;
	return state;
}

/* Each argument keeps its own collation, since the two are never compared with each other. */
static Labels *
labels_of_argument(FunctionCallInfo fcinfo, int argument)
{
	Aggref *call = AggGetAggref(fcinfo);
	Oid collation =
		call == NULL
			? PG_GET_COLLATION()
			: exprCollation((Node *) list_nth_node(TargetEntry, call->args, argument)->expr);

	return labels_create(get_fn_expr_argtype(fcinfo->flinfo, argument + 1), collation);
}

PG_FUNCTION_INFO_V1(kmeans_agreement_add);
Datum
kmeans_agreement_add(PG_FUNCTION_ARGS)
{
	Agreement *state = PG_ARGISNULL(0) ? NULL : (Agreement *) PG_GETARG_POINTER(0);

	if (state == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(aggregate_context(fcinfo));

		state = agreement_create(labels_of_argument(fcinfo, 0), labels_of_argument(fcinfo, 1));
		MemoryContextSwitchTo(caller);
	}
	if (!PG_ARGISNULL(1) && !PG_ARGISNULL(2))
	{
		km_contingency_reserve(state->env, &state->table, state->table.n_pairs + 1);
		km_contingency_add_row(&state->table, labels_code(state->a, PG_GETARG_DATUM(1)),
							   labels_code(state->b, PG_GETARG_DATUM(2)), 1);
	}
	PG_RETURN_POINTER(state);
}

static void
merge_into(Agreement *state, const Agreement *other)
{
	int32 *a_codes = labels_merge(state->a, other->a);
	int32 *b_codes = labels_merge(state->b, other->b);

	km_contingency_reserve(state->env, &state->table, state->table.n_pairs + other->table.n_pairs);
	for (int64 i = 0; i < other->table.n_slots; i++)
	{
		KmLabelPair pair = other->table.slots[i];

		CHECK_FOR_INTERRUPTS();
		if (pair.weight > 0)
			km_contingency_add_pair(&state->table,
									(KmLabelPair){a_codes[pair.a], b_codes[pair.b], pair.weight});
	}
	state->table.self_pairs += other->table.self_pairs;
}

PG_FUNCTION_INFO_V1(kmeans_agreement_combine);
Datum
kmeans_agreement_combine(PG_FUNCTION_ARGS)
{
	Agreement *state = PG_ARGISNULL(0) ? NULL : (Agreement *) PG_GETARG_POINTER(0);
	Agreement *other = PG_ARGISNULL(1) ? NULL : (Agreement *) PG_GETARG_POINTER(1);

	if (state == NULL && other == NULL)
		PG_RETURN_NULL();
	if (state == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(aggregate_context(fcinfo));

		state = agreement_create(labels_create_like(other->a), labels_create_like(other->b));
		MemoryContextSwitchTo(caller);
	}
	if (other != NULL)
		merge_into(state, other);
	PG_RETURN_POINTER(state);
}

PG_FUNCTION_INFO_V1(kmeans_agreement_serialize);
Datum
kmeans_agreement_serialize(PG_FUNCTION_ARGS)
{
	const Agreement *state = (Agreement *) PG_GETARG_POINTER(0);
	StringInfoData message;

	pq_begintypsend(&message);
	labels_send(state->a, &message);
	labels_send(state->b, &message);
	pq_sendint64(&message, state->table.n_pairs);
	for (int64 i = 0; i < state->table.n_slots; i++)
	{
		CHECK_FOR_INTERRUPTS();
		if (state->table.slots[i].weight > 0)
			pq_sendbytes(&message, (const char *) &state->table.slots[i], sizeof(KmLabelPair));
	}
	pq_sendfloat8(&message, state->table.self_pairs);
	PG_RETURN_BYTEA_P(pq_endtypsend(&message));
}

PG_FUNCTION_INFO_V1(kmeans_agreement_deserialize);
Datum
kmeans_agreement_deserialize(PG_FUNCTION_ARGS)
{
	bytea *bytes = PG_GETARG_BYTEA_PP(0);
	StringInfoData message = {.data = VARDATA_ANY(bytes), .len = VARSIZE_ANY_EXHDR(bytes)};
	Labels *a;
	Agreement *state;
	int64 n_pairs;

	(void) aggregate_context(fcinfo);
	a = labels_receive(&message);
	state = agreement_create(a, labels_receive(&message));
	n_pairs = pq_getmsgint64(&message);
	require_intact_state((uint64) n_pairs <= message.len / sizeof(KmLabelPair));
	km_contingency_reserve(state->env, &state->table, n_pairs);
	for (int64 i = 0; i < n_pairs; i++)
	{
		KmLabelPair pair;

		CHECK_FOR_INTERRUPTS();
		pq_copymsgbytes(&message, (char *) &pair, sizeof(pair));
		require_intact_state(pair.a >= 0 && pair.a < labels_count(state->a) && pair.b >= 0 &&
							 pair.b < labels_count(state->b) && pair.weight > 0);
		km_contingency_add_pair(&state->table, pair);
	}
	state->table.self_pairs = pq_getmsgfloat8(&message);
	pq_getmsgend(&message);
	PG_RETURN_POINTER(state);
}

static KmAgreement
final_agreement(FunctionCallInfo fcinfo)
{
	const Agreement *state = (Agreement *) PG_GETARG_POINTER(0);

	fcinfo->isnull = state->table.n_pairs == 0;
	return km_agreement(state->env, &state->table);
}

PG_FUNCTION_INFO_V1(kmeans_adjusted_rand_final);
Datum
kmeans_adjusted_rand_final(PG_FUNCTION_ARGS)
{
	PG_RETURN_FLOAT8(final_agreement(fcinfo).adjusted_rand);
}

PG_FUNCTION_INFO_V1(kmeans_normalized_mutual_info_final);
Datum
kmeans_normalized_mutual_info_final(PG_FUNCTION_ARGS)
{
	PG_RETURN_FLOAT8(final_agreement(fcinfo).normalized_mutual_info);
}

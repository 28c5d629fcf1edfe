#include "postgres.h"

#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "utils/snapmgr.h"

#include "pg/input/aggregate_input.h"
#include "pg/input/ranges.h"

/* The aggregate's call, if it is the only one and gets every row; else NULL. */
static const Aggref *
lone_aggregate(FunctionCallInfo fcinfo)
{
	const AggState *state = (const AggState *) fcinfo->context;
	const Aggref *call = AggGetAggref(fcinfo);
	const Agg *plan;

	if (call == NULL || call->aggfilter != NULL || call->aggorder != NIL ||
		call->aggdistinct != NIL || call->args == NIL)
		return NULL;
	plan = castNode(Agg, state->ss.ps.plan);
	if (plan->aggstrategy != AGG_PLAIN || plan->groupingSets != NIL || state->numtrans != 1 ||
		state->ss.ps.state->es_epq_active != NULL)
		return NULL;
	return call;
}

/* Returns no row once, and then is itself again, for a rescan. */
static TupleTableSlot *
end_of_scan(PlanState *scan)
{
	ExecSetExecProcNode(scan, scan->ExecProcNodeReal);
	return NULL;
}

static bool
can_be_read_again(List *leaves)
{
	ListCell *cell;

	foreach (cell, leaves)
	{
		const Leaf *leaf = lfirst(cell);

		if (leaf->is_foreign ||
			contain_volatile_functions((Node *) list_make2(leaf->quals, leaf->columns)))
			return false;
	}
	return leaves != NIL;
}

bool
read_aggregate_input(FunctionCallInfo fcinfo, const Expr *argument, List *columns, Decoder *decoder,
					 BatchSink sink, void *context)
{
	const Aggref *call = lone_aggregate(fcinfo);
	PlanState *scan;
	RangeReader reader = {.decoder = decoder, .sink = sink, .context = context};
	List *leaves;

	if (call == NULL || llast_node(TargetEntry, call->args)->expr != argument)
		return false;
	scan = outerPlanState(fcinfo->context);
	leaves = subplan_leaves(scan->state->es_plannedstmt, scan->plan, columns);
	if (!can_be_read_again(leaves))
		return false;

	PushActiveSnapshot(scan->state->es_snapshot);
	reader.ranges = ranges_create(unpruned_leaves(leaves, scan));
	for (int64 range = 0; range < reader.ranges->count; range++)
		range_reader_read(&reader, range);
	range_reader_close(&reader);
	PopActiveSnapshot();
	scan->ExecProcNode = end_of_scan;
	return true;
}

/* The point's elements and then the weight, as a target list; or NIL. */
static List *
elements_and_weight(const Aggref *call, const Decoder *decoder)
{
	const ArrayExpr *point = (const ArrayExpr *) linitial_node(TargetEntry, call->args)->expr;
	List *settings = list_copy_tail(call->args, 1);
	List *values;
	List *targets = NIL;
	ListCell *cell;

	if (!IsA(point, ArrayExpr) || point->multidims || contain_subplans((Node *) call->args) ||
		!decoder_takes_elements(decoder, list_length(point->elements)))
		return NIL;
	values = list_copy(point->elements);
	if (decoder->is_weighted)
	{
		values = lappend(values, llast_node(TargetEntry, settings)->expr);
		settings = list_delete_last(settings);
	}
	if (contain_var_clause((Node *) settings) || contain_volatile_functions((Node *) settings))
		return NIL;
	foreach (cell, values)
		targets =
			lappend(targets, makeTargetEntry(lfirst(cell), (AttrNumber) (list_length(targets) + 1),
											 NULL, false));
	return targets;
}

void
read_remaining_arrays(FunctionCallInfo fcinfo, Decoder *decoder, RowSink sink, void *context)
{
	const Aggref *call = lone_aggregate(fcinfo);
	List *targets = call != NULL ? elements_and_weight(call, decoder) : NIL;
	MemoryContext caller = CurrentMemoryContext;
	PlanState *input;
	ExprContext *evaluation;
	TupleTableSlot *parts;
	ProjectionInfo *projection;

	if (targets == NIL)
		return;
	input = outerPlanState(fcinfo->context);
	evaluation = CreateExprContext(input->state);
	parts = MakeSingleTupleTableSlot(ExecTypeFromTL(targets), &TTSOpsVirtual);
	projection = ExecBuildProjectionInfo(targets, evaluation, parts, NULL, NULL);
	for (;;)
	{
		MemoryContextSwitchTo(input->state->es_query_cxt);
		ResetExprContext(evaluation);
		evaluation->ecxt_outertuple = ExecProcNode(input);
		if (TupIsNull(evaluation->ecxt_outertuple))
			break;
		MemoryContextSwitchTo(evaluation->ecxt_per_tuple_memory);
		ExecProject(projection);
		sink(context, decoder_read_elements(decoder, parts->tts_values, parts->tts_isnull));
	}
	MemoryContextSwitchTo(caller);
	ExecDropSingleTupleTableSlot(parts);
	FreeExprContext(evaluation, true);
	input->ExecProcNode = end_of_scan;
}

#include "postgres.h"

#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/snapmgr.h"

#include "pg/input/aggregate_input.h"
#include "pg/input/ranges.h"

static bool
gets_every_row(FunctionCallInfo fcinfo, const Expr *argument)
{
	const AggState *state = castNode(AggState, fcinfo->context);
	const Agg *plan = castNode(Agg, state->ss.ps.plan);
	const Aggref *call = AggGetAggref(fcinfo);

	return plan->aggstrategy == AGG_PLAIN && plan->groupingSets == NIL && state->numtrans == 1 &&
		   state->ss.ps.state->es_epq_active == NULL && call != NULL && call->aggfilter == NULL &&
		   call->aggorder == NIL && call->aggdistinct == NIL && call->args != NIL &&
		   llast_node(TargetEntry, call->args)->expr == argument;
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
	PlanState *scan = outerPlanState(fcinfo->context);
	RangeReader reader = {.decoder = decoder, .sink = sink, .context = context};
	List *leaves;

	if (!gets_every_row(fcinfo, argument))
		return false;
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

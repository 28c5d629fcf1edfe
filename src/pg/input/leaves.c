#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "parser/parsetree.h"

#include "pg/input/leaves.h"

static bool
is_heap(Oid table)
{
	Relation relation = table_open(table, NoLock);
	bool result = relation->rd_tableam == GetHeapamTableAmRoutine();

	table_close(relation, NoLock);
	return result;
}

static bool
add_leaves(List **leaves, const PlannedStmt *statement, const Plan *plan,
		   const SourceColumns *columns)
{
	const Scan *scan = (const Scan *) plan;
	Leaf *leaf;
	ListCell *cell;

	if (IsA(plan, Append))
	{
		foreach (cell, ((const Append *) plan)->appendplans)
			if (!add_leaves(leaves, statement, lfirst(cell), columns))
				return false;
		return true;
	}
	/* A foreign scan with a target list of its own joins or aggregates on the other server. */
	if (IsA(plan, ForeignScan)
			? scan->scanrelid == 0 || ((const ForeignScan *) plan)->fdw_scan_tlist
			: !IsA(plan, SeqScan))
		return false;

	leaf = palloc0(sizeof(Leaf));
	leaf->relation = rt_fetch(scan->scanrelid, statement->rtable)->relid;
	leaf->quals = plan->qual;
	leaf->is_foreign = IsA(plan, ForeignScan);
	leaf->scan = scan;
	for (int i = 0; i < columns->count; i++)
		leaf->columns =
			lappend(leaf->columns,
					list_nth_node(TargetEntry, plan->targetlist, columns->items[i].index)->expr);
	*leaves = lappend(*leaves, leaf);
	return leaf->is_foreign || is_heap(leaf->relation);
}

List *
plan_leaves(const PlannedStmt *plan, const SourceColumns *columns)
{
	List *leaves = NIL;

	if (plan->subplans != NIL || !add_leaves(&leaves, plan, plan->planTree, columns))
		return NIL;
	return leaves;
}

List *
unpruned_leaves(List *leaves, PlanState *state)
{
	List *unpruned = NIL;
	ListCell *cell;

	if (IsA(state, AppendState))
	{
		const AppendState *append = (const AppendState *) state;

		for (int i = 0; i < append->as_nplans; i++)
			unpruned = list_concat(unpruned, unpruned_leaves(leaves, append->appendplans[i]));
		return unpruned;
	}
	foreach (cell, leaves)
		if (&((const Leaf *) lfirst(cell))->scan->plan == state->plan)
			return list_make1(lfirst(cell));
	return NIL;
}

bool
plan_only_scans(const Plan *plan)
{
	ListCell *cell;

	if (plan == NULL)
		return true;
	switch (nodeTag(plan))
	{
		case T_Append:
			foreach (cell, ((const Append *) plan)->appendplans)
				if (!plan_only_scans(lfirst(cell)))
					return false;
			return true;
		case T_SubqueryScan:
			return plan_only_scans(((const SubqueryScan *) plan)->subplan);
		case T_Agg:
		case T_Group:
		case T_HashJoin:
		case T_MergeJoin:
		case T_NestLoop:
			return false;
		default:
			return plan_only_scans(plan->lefttree);
	}
}

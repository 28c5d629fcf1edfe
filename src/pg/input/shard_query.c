#include "postgres.h"

#include "access/table.h"
#include "access/transam.h"
#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "commands/defrem.h"
#include "foreign/foreign.h"
#include "nodes/extensible.h"
#include "nodes/makefuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/paths.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "tcop/tcopprot.h"
#include "utils/lsyscache.h"
#include "utils/varlena.h"

#include "pg/compat.h"
#include "pg/input/execute.h"
#include "pg/input/leaves.h"
#include "pg/input/shard_query.h"
#include "pg/input/shard_state.h"

#define ANSWER_CALL "SELECT kmeans.shard_answer(kmeans.shard_row($1"

struct ShardQuery
{
	const char *text;
	Query *tree;
	int n_foreign; /* its branches that postgres_fdw must run on another server */
};

typedef struct Collection
{
	MemoryContext memory;
	bytea *state;
} Collection;

static set_rel_pathlist_hook_type other_pathlist_hook;

static bool
is_citus_scan(const Plan *plan)
{
	return IsA(plan, CustomScan) &&
		   strncmp(((const CustomScan *) plan)->methods->CustomName, "Citus", strlen("Citus")) == 0;
}

static bool
has_citus_scan(const Plan *plan)
{
	return plan != NULL && (is_citus_scan(plan) || has_citus_scan(plan->lefttree) ||
							has_citus_scan(plan->righttree));
}

static bool
has_foreign_table(const PlannedStmt *plan, bool must_be_partition)
{
	ListCell *cell;

	foreach (cell, plan->rtable)
	{
		const RangeTblEntry *entry = lfirst(cell);

		if (entry->rtekind == RTE_RELATION && entry->relkind == RELKIND_FOREIGN_TABLE &&
			(!must_be_partition || get_rel_relispartition(entry->relid)))
			return true;
	}
	return false;
}

bool
reads_other_servers(const PlannedStmt *plan)
{
	return has_citus_scan(plan->planTree) || has_foreign_table(plan, false);
}

bool
reads_shards(const PlannedStmt *plan)
{
	return has_citus_scan(plan->planTree) || has_foreign_table(plan, true);
}

static ShardQuery *
query_of_text(const char *text)
{
	ShardQuery *query = palloc0(sizeof(ShardQuery));

	query->text = text;
	query->tree = analyze_query(text, BYTEAOID);
	return query;
}

static ShardQuery *
citus_query(const SourceQuery *source)
{
	const SourceColumns *columns = &source->reading.columns;
	const char *statement = source->text + source->tree->stmt_location;
	int length = source->tree->stmt_len > 0 ? source->tree->stmt_len : (int) strlen(statement);
	StringInfo text = makeStringInfo();
	int last_index = 0;

	appendStringInfoString(text, ANSWER_CALL);
	for (int i = 0; i < columns->count; i++)
	{
		appendStringInfo(text, ", \"column %d\"", columns->items[i].index);
		last_index = Max(last_index, columns->items[i].index);
	}
	/* The new line ends any comment. */
	appendStringInfo(text, ")) FROM (%.*s\n) AS source", length, statement);
	for (int i = 0; i <= last_index; i++)
		appendStringInfo(text, "%s\"column %d\"", i == 0 ? " (" : ", ", i);
	appendStringInfoChar(text, ')');
	return query_of_text(text->data);
}

static List *
for_first_relation(List *expressions, const Leaf *leaf)
{
	List *copy = copyObjectImpl(expressions);

	ChangeVarNodes((Node *) copy, (int) leaf->scan->scanrelid, 1, 0);
	return copy;
}

/*
 * postgres_fdw keeps back a column whose type the other server may lack, such as an enum.  But it
 * only sends the column's name, and the shard decodes whatever type it has.
 */
static void
hide_local_types(List *columns)
{
	ListCell *cell;

	foreach (cell, columns)
	{
		Var *var = lfirst(cell);

		if (IsA(var, Var) && var->vartype >= FirstGenbkiObjectId)
			lfirst(cell) = makeVar(var->varno, var->varattno, BYTEAOID, -1, InvalidOid, 0);
	}
}

/*
 * Makes a branch read a leaf as the source's plan does.  Privileges were checked on the tables that
 * the source names, and their row security is among the quals, whose order must therefore stay.
 */
static void
aim_at_leaf(Query *branch, const Leaf *leaf, const PlannedStmt *plan)
{
	Aggref *answer = castNode(Aggref, linitial_node(TargetEntry, branch->targetList)->expr);
	FuncExpr *row = castNode(FuncExpr, linitial_node(TargetEntry, answer->args)->expr);
	List *columns = for_first_relation(leaf->columns, leaf);
	Relation relation = table_open(leaf->relation, NoLock);
	List *quals = leaf->quals;
	RangeTblRef *reference = makeNode(RangeTblRef);
	Oid user = InvalidOid;

	if (leaf->is_foreign)
	{
		const ForeignScan *scan = (const ForeignScan *) leaf->scan;

		quals = list_concat_copy(scan->fdw_recheck_quals, quals);
		user = foreign_scan_user(scan, rt_fetch(scan->scan.scanrelid, plan->rtable));
		hide_local_types(columns);
	}
	set_checked_relation(branch, relation, user)->securityQuals = for_first_relation(quals, leaf);
	table_close(relation, NoLock);
	reference->rtindex = 1;
	branch->jointree = makeFromExpr(list_make1(reference), NULL);
	row->args = lcons(linitial(row->args), columns);
}

static ShardQuery *
union_query(List *leaves, const PlannedStmt *plan)
{
	StringInfo text = makeStringInfo();
	ShardQuery *query;

	for (int i = 0; i < list_length(leaves); i++)
		appendStringInfo(text, "%s" ANSWER_CALL ", 0))", i == 0 ? "" : " UNION ALL ");
	query = query_of_text(text->data);
	for (int i = 0; i < list_length(leaves); i++)
	{
		const Leaf *leaf = list_nth(leaves, i);

		aim_at_leaf(list_length(leaves) == 1 ? query->tree
											 : rt_fetch(i + 1, query->tree->rtable)->subquery,
					leaf, plan);
		query->n_foreign += leaf->is_foreign;
	}
	return query;
}

/* Statistics may make a shard look so small that fetching its rows seems no dearer. */
static void
make_fetching_dear(PlannerInfo *root, RelOptInfo *relation, Index index, RangeTblEntry *entry)
{
	ListCell *cell;

	if (other_pathlist_hook != NULL)
		other_pathlist_hook(root, relation, index, entry);
	foreach (cell, relation->pathlist)
		if (entry->rtekind == RTE_RELATION && IsA(lfirst(cell), ForeignPath))
			((Path *) lfirst(cell))->total_cost += disable_cost;
}

static ParamListInfo
request_parameter(bytea *request)
{
	ParamListInfo parameters = makeParamList(1);

	/* Not PARAM_FLAG_CONST, which keeps its bytes out of the remote query's text. */
	parameters->params[0] = (ParamExternData){.value = PointerGetDatum(request), .ptype = BYTEAOID};
	return parameters;
}

static PlannedStmt *
plan_query(const ShardQuery *query, ParamListInfo parameters)
{
	PlannedStmt *plan;

	if (set_rel_pathlist_hook != make_fetching_dear)
		other_pathlist_hook = set_rel_pathlist_hook;
	set_rel_pathlist_hook = make_fetching_dear;
	PG_TRY();
	{
		plan = pg_plan_query(copyObjectImpl(query->tree), query->text, 0, parameters);
	}
	PG_FINALLY();
	{
		set_rel_pathlist_hook = other_pathlist_hook;
	}
	PG_END_TRY();
	return plan;
}

static bool
is_pushed_down(const Plan *branch)
{
	return IsA(branch, ForeignScan) && ((const Scan *) branch)->scanrelid == 0;
}

static int
count_pushed_down(const Plan *plan)
{
	int count = is_pushed_down(plan);
	ListCell *cell;

	if (IsA(plan, Append))
		foreach (cell, ((const Append *) plan)->appendplans)
			count += is_pushed_down(lfirst(cell));
	return count;
}

/* The option async_capable is off by default, for costs that one row from each server does not
 * have. */
static void
ask_all_at_once(Plan *plan)
{
	Append *append = (Append *) plan;
	ListCell *cell;

	if (!IsA(plan, Append) || !enable_async_append)
		return;
	append->nasyncplans = 0;
	foreach (cell, append->appendplans)
	{
		Plan *branch = lfirst(cell);

		branch->async_capable = is_pushed_down(branch);
		append->nasyncplans += branch->async_capable;
	}
}

static bool
lists_our_extension(const ForeignServer *server)
{
	ListCell *option;
	ListCell *name;
	List *names;

	foreach (option, server->options)
		if (strcmp(lfirst_node(DefElem, option)->defname, "extensions") == 0 &&
			SplitIdentifierString(pstrdup(defGetString(lfirst(option))), ',', &names))
			foreach (name, names)
				if (strcmp(lfirst(name), "kmeans") == 0)
					return true;
	return false;
}

static const char *
obstacle_at_leaf(const Leaf *leaf)
{
	ForeignServer *server;
	Oid handler;

	if (!contain_var_clause((Node *) leaf->columns))
		return "The features are constants.";
	if (!leaf->is_foreign)
		return NULL;
	server = GetForeignServer(((const ForeignScan *) leaf->scan)->fs_server);
	handler = GetForeignDataWrapper(server->fdwid)->fdwhandler;
	if (strcmp(get_func_name(handler), "postgres_fdw_handler") != 0)
		return psprintf("Server \"%s\" is not reached through postgres_fdw.", server->servername);
	if (!lists_our_extension(server))
		return psprintf("Server \"%s\" does not list kmeans in its option \"extensions\".",
						server->servername);
	return NULL;
}

static const char *
find_obstacle(const SourceQuery *source, const PlannedStmt *plan, List *leaves)
{
	const char *obstacle = NULL;

	if (leaves == NIL && !is_citus_scan(plan->planTree))
		return "The query does more than filter rows and compute columns on each shard.";
	if (contain_volatile_functions((Node *) source->tree))
		return "The query calls a volatile function, so each reading could give other rows.";
	if (source->reading.columns.count >= FUNC_MAX_ARGS)
		return psprintf("The source has more than %d columns.", FUNC_MAX_ARGS - 1);
	for (int i = 0; i < list_length(leaves) && obstacle == NULL; i++)
		obstacle = obstacle_at_leaf(list_nth(leaves, i));
	return obstacle;
}

ShardQuery *
shard_query_create(const SourceQuery *source, PlannedStmt *plan, const char **obstacle)
{
	List *leaves = plan_leaves(plan, &source->reading.columns);
	ShardQuery *query;

	*obstacle = find_obstacle(source, plan, leaves);
	if (*obstacle != NULL)
		return NULL;
	if (leaves == NIL)
		return citus_query(source);

	execution_end(execution_begin(plan, source->text, NULL, None_Receiver));
	query = union_query(leaves, plan);
	if (count_pushed_down(plan_query(query, NULL)->planTree) == query->n_foreign)
		return query;
	*obstacle = "The query has a condition or an expression that postgres_fdw does not send.";
	return NULL;
}

static void
collect_state(void *context, TupleTableSlot *row)
{
	Collection *collection = context;
	bool is_null;
	Datum value = slot_getattr(row, 1, &is_null);
	bytea *state;

	if (is_null)
		return;
	state = shard_state_combine(collection->state, DatumGetByteaPP(value));
	if (collection->state != NULL)
		pfree(collection->state);
	collection->state = MemoryContextAlloc(collection->memory, VARSIZE(state));
	memcpy(collection->state, state, VARSIZE(state));
}

bytea *
shard_query_run(const ShardQuery *query, bytea *request)
{
	ParamListInfo parameters = request_parameter(request);
	PlannedStmt *plan = plan_query(query, parameters);
	Collection collection = {.memory = CurrentMemoryContext};

	ask_all_at_once(plan->planTree);
	execute_plan(plan, query->text, parameters, collect_state, &collection);
	return collection.state;
}

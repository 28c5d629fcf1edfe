/*
 * What the planner should know about the functions that take a model and a point.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "nodes/pathnodes.h"
#include "nodes/supportnodes.h"
#include "optimizer/optimizer.h"
#include "optimizer/planmain.h"
#include "parser/parse_func.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "pg/compat.h"
#include "pg/input/value.h"
#include "pg/types/model_ref.h"

#define TWIN_SUFFIX "_parallel"

/* In units of cpu_operator_cost.  The model is not known yet, so these are typical figures. */
#define CALL_COST 8
#define SCALAR_COST 1
#define VECTOR_COST 250

/* Returns a constant name[], and after it the values. */
static List *
with_names(List *names, List *values)
{
	Datum *datums = palloc(sizeof(Datum) * list_length(names));
	ArrayType *array;

	for (int i = 0; i < list_length(names); i++)
		datums[i] = DirectFunctionCall1(namein, CStringGetDatum(strVal(list_nth(names, i))));
	array = construct_array(datums, list_length(names), NAMEOID, NAMEDATALEN, false, TYPALIGN_CHAR);
	return lcons(
		makeConst(NAMEARRAYOID, -1, C_COLLATION_OID, -1, PointerGetDatum(array), false, false),
		values);
}

/* "row" is a whole-row Var or a RowExpr, of a named type. */
static List *
spread_typed_row(Node *row)
{
	TupleDesc columns = lookup_rowtype_tupdesc(exprType(row), -1);
	List *names = NIL;
	List *values = NIL;

	for (int i = 0; i < columns->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(columns, i);
		Var *field;

		if (column->attisdropped)
			continue;
		names = lappend(names, makeString(pstrdup(NameStr(column->attname))));
		if (IsA(row, RowExpr))
		{
			List *given = ((RowExpr *) row)->args;

			/* A stored view may be older than the type's last columns. */
			values = lappend(values, i < list_length(given)
										 ? list_nth(given, i)
										 : makeNullConst(column->atttypid, column->atttypmod,
														 column->attcollation));
			continue;
		}
		field = (Var *) copyObject(row);
		field->varattno = field->varattnosyn = column->attnum;
		field->vartype = column->atttypid;
		field->vartypmod = column->atttypmod;
		field->varcollid = column->attcollation;
		values = lappend(values, field);
	}
	ReleaseTupleDesc(columns);
	return with_names(names, values);
}

/*
 * The columns cannot stand in for a row that is a grouping key, or for one that may itself be NULL:
 * a model that fills in missing values tells that from a row of NULLs.
 */
static bool
columns_can_replace(const Query *query, const Var *row)
{
	ListCell *cell;

	if (row->varattno != InvalidAttrNumber || row->varlevelsup != 0 ||
		query->returningList != NIL || get_typtype(row->vartype) != TYPTYPE_COMPOSITE)
		return false;
	foreach (cell, query->rtable)
	{
		RangeTblEntry *entry = lfirst(cell);

		if (entry->rtekind == RTE_JOIN && entry->jointype != JOIN_INNER)
			return false;
	}
	foreach (cell, query->groupClause)
		if (exprType(get_sortgroupclause_expr(lfirst(cell), query->targetList)) == row->vartype)
			return false;
	return true;
}

static List *
spread_row(RowExpr *row)
{
	if (row->row_typeid != RECORDOID)
		return spread_typed_row((Node *) row);
	if (row->row_format == COERCE_EXPLICIT_CALL)
		return row->args;
	/* Names such as f1 may be automatic ones, which the decoder has to judge. */
	if (row->colnames == NIL || list_length(row->colnames) != list_length(row->args) ||
		strcmp(strVal(linitial(row->colnames)), "f1") == 0)
		return NIL;
	return with_names(row->colnames, list_copy(row->args));
}

/* An index's copy of a call is simplified without a query, and the two must still match. */
static bool
may_be_indexed(const FuncExpr *call, const Var *row)
{
	const Node *model = linitial(call->args);

	if (IsA(model, SubLink) || (IsA(model, Var) && ((const Var *) model)->varno != row->varno))
		return false;
	return func_volatile(call->funcid) == PROVOLATILE_IMMUTABLE;
}

/* Arguments that mean the same as the point, or NIL. */
static List *
spread_point(PlannerInfo *root, const FuncExpr *call)
{
	Node *point = lsecond(call->args);

	if (IsA(point, ArrayExpr))
	{
		ArrayExpr *array = (ArrayExpr *) point;
		bool is_vector = !array->multidims && value_type(array->array_typeid).form == FORM_ARRAY;

		return is_vector ? array->elements : NIL;
	}
	if (IsA(point, RowExpr))
		return spread_row((RowExpr *) point);
	if (IsA(point, Var) && root != NULL && root->parse != NULL &&
		!may_be_indexed(call, (Var *) point) && columns_can_replace(root->parse, (Var *) point))
		return spread_typed_row(point);
	return NIL;
}

/*
 * Building an array or a row costs more than the rest of a prediction, and a whole row fetches
 * every large value that it has.  So pass the parts instead.
 */
static bool
pass_parts(PlannerInfo *root, FuncExpr *call)
{
	List *parts;

	if (list_length(call->args) != 2 || get_func_variadictype(call->funcid) != ANYOID)
		return false;
	parts = spread_point(root, call);
	if (list_length(parts) < 2 || list_length(parts) >= FUNC_MAX_ARGS)
		return false;
	call->args = lcons(linitial(call->args), list_copy(parts));
	call->funcvariadic = false;
	return true;
}

static bool
names_permanent_table(PlannerInfo *root, Node *name)
{
	/* A cast from text or regclass is only stable. */
	if (!IsA(name, Const) && root != NULL)
		name = estimate_expression_value(root, name);
	return IsA(name, Const) && !((Const *) name)->constisnull &&
		   !model_ref_is_temporary(((Const *) name)->constvalue);
}

/* The same function marked PARALLEL SAFE.  It takes a point of any type. */
static Oid
find_twin(Oid function)
{
	char *schema = get_namespace_name(get_func_namespace(function));
	char *name = psprintf("%s%s", get_func_name(function), TWIN_SUFFIX);
	Oid *types;
	int n_arguments;

	get_func_signature(function, &types, &n_arguments);
	types[1] = ANYOID;
	return LookupFuncName(list_make2(makeString(schema), makeString(name)), n_arguments, types,
						  true);
}

static bool
may_execute(Oid function)
{
	return function_aclcheck(function, GetUserId(), ACL_EXECUTE) == ACLCHECK_OK;
}

/* A worker cannot read a temporary table, so a call by name is restricted until proved safe. */
static bool
allow_parallel(PlannerInfo *root, FuncExpr *call)
{
	Oid twin;

	if (root == NULL || root->glob == NULL || !root->glob->parallelModeOK ||
		func_parallel(call->funcid) != PROPARALLEL_RESTRICTED ||
		!names_permanent_table(root, linitial(call->args)))
		return false;
	twin = find_twin(call->funcid);
	if (!OidIsValid(twin) || !may_execute(twin) || !may_execute(call->funcid))
		return false;

	/* The executor will check the twin alone. */
	root->glob->dependsOnRole = true;
	record_plan_function_dependency(root, call->funcid);
	call->funcid = twin;
	return true;
}

static Node *
simplify(const SupportRequestSimplify *request)
{
	FuncExpr *call = makeNode(FuncExpr);
	bool is_spread;

	*call = *request->fcall;
	is_spread = pass_parts(request->root, call);
	return allow_parallel(request->root, call) || is_spread ? (Node *) call : NULL;
}

/* Vectors are worth sending to workers even when every row has to come back through a Gather. */
static Node *
estimate_cost(SupportRequestCost *request)
{
	double cost = CALL_COST;
	ListCell *cell;

	if (request->node == NULL || !IsA(request->node, FuncExpr))
		return NULL;
	for_each_from(cell, ((FuncExpr *) request->node)->args, 1)
	{
		ValueForm form = value_type(exprType(lfirst(cell))).form;
		bool is_long = form == FORM_ARRAY || (form >= FORM_VECTOR && form <= FORM_SPARSEVEC) ||
					   form_is_json(form);

		cost += is_long ? VECTOR_COST : SCALAR_COST;
	}
	request->startup = 0;
	request->per_tuple = cost * cpu_operator_cost;
	return (Node *) request;
}

PG_FUNCTION_INFO_V1(kmeans_point_support);
Datum
kmeans_point_support(PG_FUNCTION_ARGS)
{
	Node *request = (Node *) PG_GETARG_POINTER(0);

	if (IsA(request, SupportRequestSimplify))
		PG_RETURN_POINTER(simplify((SupportRequestSimplify *) request));
	if (IsA(request, SupportRequestCost))
		PG_RETURN_POINTER(estimate_cost((SupportRequestCost *) request));
	PG_RETURN_POINTER(NULL);
}

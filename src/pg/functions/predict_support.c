/*
 * What the planner should know about the functions that take a model and a point.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "nodes/pathnodes.h"
#include "nodes/supportnodes.h"
#include "optimizer/optimizer.h"
#include "parser/parse_func.h"
#include "utils/lsyscache.h"

#include "pg/compat.h"
#include "pg/input/value.h"
#include "pg/types/model_ref.h"

#define TWIN_SUFFIX "_parallel"

/* In units of cpu_operator_cost.  The model is not known yet, so these are typical figures. */
#define CALL_COST 8
#define SCALAR_COST 1
#define VECTOR_COST 250

static bool
takes_point_list(Oid function)
{
	return get_func_variadictype(function) == ANYOID;
}

/* The elements of ARRAY[a, b] or ROW(a, b), which mean the same as arguments of their own. */
static List *
point_elements(Node *point)
{
	if (IsA(point, ArrayExpr))
	{
		ArrayExpr *array = (ArrayExpr *) point;

		if (!array->multidims && value_type(array->array_typeid).form == FORM_ARRAY)
			return array->elements;
	}
	if (IsA(point, RowExpr))
	{
		RowExpr *row = (RowExpr *) point;

		if (row->row_typeid == RECORDOID && row->row_format == COERCE_EXPLICIT_CALL)
			return row->args;
	}
	return NIL;
}

/* Building an array or a row costs more than the rest of a prediction. */
static bool
spread_point(FuncExpr *call)
{
	List *elements;

	if (list_length(call->args) != 2 || !takes_point_list(call->funcid))
		return false;
	elements = point_elements(lsecond(call->args));
	if (list_length(elements) < 2 || list_length(elements) >= FUNC_MAX_ARGS)
		return false;
	call->args = lcons(linitial(call->args), list_copy(elements));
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
	if (OidIsValid(twin))
		call->funcid = twin;
	return OidIsValid(twin);
}

static Node *
simplify(const SupportRequestSimplify *request)
{
	FuncExpr *call = makeNode(FuncExpr);
	bool is_spread;

	*call = *request->fcall;
	is_spread = spread_point(call);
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

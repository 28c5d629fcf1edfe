#include "postgres.h"

#include "catalog/namespace.h"
#include "libpq/pqformat.h"
#include "utils/builtins.h"

#include "pg/compat.h"
#include "pg/names.h"
#include "pg/types/model_ref.h"
#include "pg/types/viewpoint.h"

/* A cast runs once per row, so it remembers its last answer. */
typedef struct CastMemo
{
	Viewpoint viewpoint;
	MemoryContext context;
	char *search_path;
	text *name;
	Oid relation;
	text *ref;
} CastMemo;

RangeVar *
parse_table_name(const char *name)
{
	if (name[strspn(name, " \t\r\n")] == '{')
		ereport(ERROR, (errcode(ERRCODE_INVALID_NAME),
						errmsg("expected the name of a model table, but got JSON"),
						errhint("To pass a model value, cast it to kmeans.model.")));
	return makeRangeVarFromNameList(stringToQualifiedNameList(name, NULL));
}

RangeVar *
model_ref_name(Datum ref)
{
	return parse_table_name(TextDatumGetCString(ref));
}

bool
model_ref_is_temporary(Datum ref)
{
	return strncmp(model_ref_name(ref)->schemaname, "pg_temp", strlen("pg_temp")) == 0;
}

void
report_missing_model(const RangeVar *name)
{
	ereport(ERROR, (errcode(ERRCODE_UNDEFINED_TABLE),
					errmsg("model \"%s\" does not exist", name_for_message(name)),
					errhint("Create it with kmeans.train, or look for it in kmeans.models.")));
}

/* A name with a schema is taken on trust, because a dump restores views before model tables. */
static text *
ref_of_name(const char *written)
{
	RangeVar *name = parse_table_name(written);
	Oid relation;

	if (name->schemaname != NULL && name->catalogname == NULL)
		return cstring_to_text(quote_qualified_identifier(name->schemaname, name->relname));

	relation = RangeVarGetRelid(name, NoLock, true);
	if (!OidIsValid(relation))
		report_missing_model(name);
	return cstring_to_text(qualified_table_name(relation));
}

static CastMemo *
cast_memo(FmgrInfo *function)
{
	if (function->fn_extra == NULL)
	{
		CastMemo *memo = MemoryContextAllocZero(function->fn_mcxt, sizeof(CastMemo));

		memo->context =
			AllocSetContextCreate(function->fn_mcxt, "kmeans model name", ALLOCSET_SMALL_SIZES);
		function->fn_extra = memo;
	}
	return function->fn_extra;
}

/* "name" is NULL for a relation given by OID. */
static void
refresh_memo(CastMemo *memo, text *name, Oid relation)
{
	Viewpoint viewpoint = viewpoint_now();
	MemoryContext caller = MemoryContextSwitchTo(memo->context);

	memo->viewpoint = (Viewpoint){0};
	MemoryContextReset(memo->context);
	memo->search_path = pstrdup(namespace_search_path);
	memo->relation = relation;
	if (name != NULL)
	{
		memo->name = DatumGetTextPCopy(PointerGetDatum(name));
		memo->ref = ref_of_name(text_to_cstring(name));
	}
	else
		memo->ref = cstring_to_text(qualified_table_name(relation));
	memo->viewpoint = viewpoint;
	MemoryContextSwitchTo(caller);
}

bool
same_text(const text *a, const text *b)
{
	return VARSIZE_ANY_EXHDR(a) == VARSIZE_ANY_EXHDR(b) &&
		   memcmp(VARDATA_ANY(a), VARDATA_ANY(b), VARSIZE_ANY_EXHDR(a)) == 0;
}

PG_FUNCTION_INFO_V1(kmeans_model_ref_in);
Datum
kmeans_model_ref_in(PG_FUNCTION_ARGS)
{
	PG_RETURN_TEXT_P(ref_of_name(PG_GETARG_CSTRING(0)));
}

PG_FUNCTION_INFO_V1(kmeans_model_ref_recv);
Datum
kmeans_model_ref_recv(PG_FUNCTION_ARGS)
{
	StringInfo message = (StringInfo) PG_GETARG_POINTER(0);
	int length;

	PG_RETURN_TEXT_P(ref_of_name(pq_getmsgtext(message, message->len - message->cursor, &length)));
}

PG_FUNCTION_INFO_V1(kmeans_model_ref_from_text);
Datum
kmeans_model_ref_from_text(PG_FUNCTION_ARGS)
{
	text *name = PG_GETARG_TEXT_PP(0);
	CastMemo *memo = cast_memo(fcinfo->flinfo);

	if (!viewpoint_holds(&memo->viewpoint) || !same_text(memo->name, name) ||
		strcmp(memo->search_path, namespace_search_path) != 0)
		refresh_memo(memo, name, InvalidOid);
	PG_RETURN_TEXT_P(memo->ref);
}

PG_FUNCTION_INFO_V1(kmeans_model_ref_from_regclass);
Datum
kmeans_model_ref_from_regclass(PG_FUNCTION_ARGS)
{
	Oid relation = PG_GETARG_OID(0);
	CastMemo *memo = cast_memo(fcinfo->flinfo);

	if (!viewpoint_holds(&memo->viewpoint) || memo->relation != relation)
		refresh_memo(memo, NULL, relation);
	PG_RETURN_TEXT_P(memo->ref);
}

#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/builtins.h"

#include "pg/compat.h"
#include "pg/functions/arguments.h"

Datum
required_argument(FunctionCallInfo fcinfo, int argument, const char *name)
{
	if (PG_ARGISNULL(argument))
		ereport(ERROR, (errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
						errmsg("argument \"%s\" must not be null", name)));
	return PG_GETARG_DATUM(argument);
}

int
cluster_index(const KmModel *model, int id)
{
	int index = km_model_find(model, id);

	if (index < 0)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_OBJECT), errmsg("model has no cluster %d", id),
						errhint("kmeans.centers lists its clusters.")));
	return index;
}

/* Without "threads", so that the model is the same value for any number of them. */
char *
options_for_model(Jsonb *options)
{
	if (options == NULL || !JB_ROOT_IS_OBJECT(options))
		return NULL;
	options = DatumGetJsonbP(
		DirectFunctionCall2(jsonb_delete, JsonbPGetDatum(options), CStringGetTextDatum("threads")));
	if (JB_ROOT_COUNT(options) == 0)
		return NULL;
	return JsonbToCString(NULL, &options->root, (int) VARSIZE(options));
}

Jsonb *
options_of_model(const KmModel *model)
{
	if (model->options == NULL)
		return NULL;
	return DatumGetJsonbP(DirectFunctionCall1(jsonb_in, CStringGetDatum(model->options)));
}

Datum
float8_array(const double *values, int count)
{
	Datum *elements = palloc(sizeof(Datum) * count);
	ArrayType *array;

	for (int i = 0; i < count; i++)
		elements[i] = Float8GetDatum(values[i]);
	array = construct_array(elements, count, FLOAT8OID, sizeof(float8), FLOAT8PASSBYVAL,
							TYPALIGN_DOUBLE);
	pfree(elements);
	return PointerGetDatum(array);
}

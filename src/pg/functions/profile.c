/*
 * The functions that say what each cluster is, from the model alone: profile, describe and project.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/memutils.h"

#include "core/quality/projection.h"
#include "pg/compat.h"
#include "pg/functions/predictor.h"
#include "pg/host.h"
#include "report/describe.h"

/* What project keeps between rows. */
typedef struct Projecting
{
	TupleDesc row_type;
	MemoryContext context;
	uint64 serial;
	int64 n_axes;
	KmProjection *projection;
} Projecting;

static Datum
optional_text_datum(const char *string, bool *is_null)
{
	*is_null = string == NULL;
	return string == NULL ? (Datum) 0 : CStringGetTextDatum(string);
}

/* Calls "put" for each cluster in order of id, and frees what it leaves. */
static Datum
for_each_cluster(FunctionCallInfo fcinfo,
				 void (*put)(ReturnSetInfo *result, const KmProfile *profile, int index))
{
	const KmModel *model = model_argument(fcinfo, 0)->model;
	KmProfile *profile = km_profile(host_env_here(), model);
	int *order = km_model_id_order(profile->env, model);
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "kmeans profile", ALLOCSET_DEFAULT_SIZES);

	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	for (int i = 0; i < model->k; i++)
	{
		MemoryContext caller = MemoryContextSwitchTo(scratch);

		profile->env = host_env_here();
		put((ReturnSetInfo *) fcinfo->resultinfo, profile, order[i]);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
	}
	MemoryContextDelete(scratch);
	return (Datum) 0;
}

static void
put_traits(ReturnSetInfo *result, const KmProfile *profile, int index)
{
	const KmCluster *cluster = &profile->model->clusters[index];
	KmTrait *traits = palloc(sizeof(KmTrait) * profile->width);

	km_profile_cluster(profile, index, traits);
	for (int i = 0; i < profile->width; i++)
	{
		bool nulls[8] = {false};
		Datum values[] = {Int32GetDatum(cluster->id),
						  CStringGetTextDatum(km_column_name(profile, i)),
						  optional_text_datum(km_column_category(profile, i), &nulls[2]),
						  Float8GetDatum(traits[i].value),
						  Float8GetDatum(profile->columns[i].overall),
						  Float8GetDatum(traits[i].importance),
						  Float8GetDatum(traits[i].deviation),
						  optional_text_datum(cluster->name, &nulls[7])};

		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
}

PG_FUNCTION_INFO_V1(kmeans_profile);
Datum
kmeans_profile(PG_FUNCTION_ARGS)
{
	return for_each_cluster(fcinfo, put_traits);
}

static void
put_description(ReturnSetInfo *result, const KmProfile *profile, int index)
{
	const KmCluster *cluster = &profile->model->clusters[index];
	bool nulls[5] = {false};
	Datum values[] = {Int32GetDatum(cluster->id), optional_text_datum(cluster->name, &nulls[1]),
					  Int64GetDatum(cluster->summary.size),
					  Float8GetDatum(km_profile_share(profile, index)),
					  CStringGetTextDatum(km_describe_cluster(profile, index))};

	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

PG_FUNCTION_INFO_V1(kmeans_describe);
Datum
kmeans_describe(PG_FUNCTION_ARGS)
{
	return for_each_cluster(fcinfo, put_description);
}

static Projecting *
projecting_create(FunctionCallInfo fcinfo)
{
	MemoryContext caller = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);
	Projecting *projecting = palloc0(sizeof(Projecting));

	get_call_result_type(fcinfo, NULL, &projecting->row_type);
	BlessTupleDesc(projecting->row_type);
	projecting->context =
		AllocSetContextCreate(CurrentMemoryContext, "kmeans projection", ALLOCSET_DEFAULT_SIZES);
	MemoryContextSwitchTo(caller);
	return projecting;
}

static KmProjection *
projection_for(Projecting *projecting, const Predictor *predictor, int64 n_axes)
{
	if (projecting->serial != predictor->serial || projecting->n_axes != n_axes)
	{
		projecting->serial = 0;
		MemoryContextReset(projecting->context);
		projecting->projection = km_projection(host_env(projecting->context, MAX_KILOBYTES, 1),
											   predictor->model, (int) n_axes);
		projecting->serial = predictor->serial;
		projecting->n_axes = n_axes;
	}
	projecting->projection->model = predictor->model;
	return projecting->projection;
}

PG_FUNCTION_INFO_V1(kmeans_project);
Datum
kmeans_project(PG_FUNCTION_ARGS)
{
	Predictor *predictor = predictor_for_call(fcinfo, 1);
	int64 n_axes = PG_ARGISNULL(2) ? 2 : PG_GETARG_INT64(2);
	double coordinates[KM_MAX_AXES];
	const KmCluster *cluster;
	Datum values[5];
	bool nulls[5] = {false, false, n_axes < 3};

	if (n_axes != 2 && n_axes != 3)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("dimensions must be 2 or 3, not %lld", (long long) n_axes)));
	if (!predictor_read(predictor, fcinfo))
		PG_RETURN_NULL();
	if (predictor->extra == NULL)
		predictor->extra = projecting_create(fcinfo);

	km_project(projection_for(predictor->extra, predictor, n_axes), predictor->raw,
			   predictor->point, coordinates);
	cluster = &predictor->model->clusters[km_predict(predictor->core, predictor->point)];
	for (int axis = 0; axis < KM_MAX_AXES; axis++)
		values[axis] = Float8GetDatum(coordinates[axis]);
	values[3] = Int32GetDatum(cluster->id);
	values[4] = optional_text_datum(cluster->name, &nulls[4]);
	return HeapTupleGetDatum(
		heap_form_tuple(((Projecting *) predictor->extra)->row_type, values, nulls));
}

/*
 * The functions that judge clusters on a source: evaluate, choose_k, plot and report.
 */
#include "postgres.h"

#include <math.h>

#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "core/quality/choose.h"
#include "core/quality/evaluate.h"
#include "pg/catalog/resolver.h"
#include "pg/compat.h"
#include "pg/functions/arguments.h"
#include "pg/functions/labels.h"
#include "pg/host.h"
#include "pg/input/source.h"
#include "pg/options.h"
#include "report/report.h"

/* One call's work, in a context of its own so that its memory and threads end with it. */
typedef struct Judging
{
	MemoryContext caller;
	MemoryContext context;
	KmPlan *plan;
	KmEnv *env;
	Source *source; /* or NULL */
} Judging;

typedef struct LabelColumn
{
	const Judging *judging;
	Labels *dictionary;
	KmLabels codes;
} LabelColumn;

static Judging
begin_judging(FunctionCallInfo fcinfo, int options, OptionsCaller caller)
{
	Judging judging = {.caller = CurrentMemoryContext};

	judging.context =
		AllocSetContextCreate(judging.caller, "kmeans judging", ALLOCSET_DEFAULT_SIZES);
	MemoryContextSwitchTo(judging.context);
	judging.plan =
		plan_from_options(PG_ARGISNULL(options) ? NULL : PG_GETARG_JSONB_P(options), caller, 0);
	judging.env = host_env(judging.context, maintenance_work_mem, judging.plan->threads);
	return judging;
}

static void
end_judging(Judging *judging)
{
	if (judging->source != NULL)
		source_close(judging->source);
	MemoryContextSwitchTo(judging->caller);
	MemoryContextDelete(judging->context);
}

static char *
optional_text(FunctionCallInfo fcinfo, int argument)
{
	return PG_ARGISNULL(argument) ? NULL : text_to_cstring(PG_GETARG_TEXT_PP(argument));
}

static void
read_source(Judging *judging, const SourceSpec *spec)
{
	judging->source = source_read(judging->env, spec);
	if (judging->source->weight <= 0)
		ereport(ERROR, (errcode(ERRCODE_NO_DATA_FOUND),
						errmsg("no row has a positive weight in column \"%s\"", spec->weight)));
}

/* Fills consecutive columns.  A score with no value is NULL. */
static void
put_scores(const double *scores, int count, Datum *values, bool *nulls)
{
	for (int i = 0; i < count; i++)
	{
		values[i] = Float8GetDatum(scores[i]);
		nulls[i] = isnan(scores[i]);
	}
}

static void
begin_labels(void *context, Oid type, Oid collation)
{
	LabelColumn *column = context;
	MemoryContext caller = MemoryContextSwitchTo(column->judging->context);

	column->dictionary = labels_create(type, collation);
	MemoryContextSwitchTo(caller);
}

static void
add_label(void *context, Datum value, bool is_null)
{
	LabelColumn *column = context;

	km_labels_add(column->judging->env, &column->codes,
				  is_null ? KM_NO_LABEL : labels_code(column->dictionary, value));
}

static Datum
scores_row(FunctionCallInfo fcinfo, const KmScores *scores, int64 n_skipped)
{
	double columns[] = {scores->inertia,
						scores->silhouette.mean,
						scores->davies_bouldin,
						scores->calinski_harabasz,
						scores->agreement.adjusted_rand,
						scores->agreement.normalized_mutual_info,
						scores->silhouette.standard_error};
	Datum values[lengthof(columns) + 2] = {Int64GetDatum(scores->n_rows)};
	bool nulls[lengthof(columns) + 2] = {false};
	TupleDesc row_type;

	put_scores(columns, lengthof(columns), values + 1, nulls + 1);
	values[lengthof(columns) + 1] = Int64GetDatum(n_skipped);
	get_call_result_type(fcinfo, NULL, &row_type);
	return HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(row_type), values, nulls));
}

PG_FUNCTION_INFO_V1(kmeans_evaluate);
Datum
kmeans_evaluate(PG_FUNCTION_ARGS)
{
	Judging judging = begin_judging(fcinfo, 3, OPTIONS_FOR_EVALUATE);
	LabelColumn labels = {.judging = &judging};
	SourceSpec spec = {.source = optional_text(fcinfo, 1),
					   .weight = optional_text(fcinfo, 4),
					   .label = optional_text(fcinfo, 2),
					   .label_sink = {&labels, begin_labels, add_label}};
	const KmModel *model;
	KmData *data;
	KmScores scores;
	int64 n_skipped;

	(void) required_argument(fcinfo, 0, "model");
	(void) required_argument(fcinfo, 1, "source");
	model = model_argument(fcinfo, 0)->model;
	spec.space = model->space;
	/* A pass on shards knows only plain squared distances. */
	spec.may_stay_on_shards = model->space->metric != KM_METRIC_MANHATTAN && model->prices == NULL;
	read_source(&judging, &spec);

	data = source_data(judging.source, model->space);
	scores = km_evaluate(model, judging.plan, data, spec.label != NULL ? &labels.codes : NULL);
	data->ops->free(data);
	n_skipped = judging.source->n_skipped;
	end_judging(&judging);
	return scores_row(fcinfo, &scores, n_skipped);
}

static void
check_range(int k_min, int k_max)
{
	if (k_min > k_max)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("k_min (%d) is greater than k_max (%d)", k_min, k_max)));
	if (k_max - k_min >= KM_MAX_CANDIDATES)
		ereport(ERROR, (errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
						errmsg("%d values of k exceed the limit of %d", k_max - k_min + 1,
							   KM_MAX_CANDIDATES),
						errhint("Narrow the range from k_min to k_max.")));
}

static void
announce_short_range(const KmChoice *choice, int k_min, int k_max)
{
	if (choice->count == 0)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("the source has fewer distinct points than k_min (%d)", k_min)));
	if (k_min + choice->count <= k_max)
		ereport(NOTICE, (errmsg("stopped at k = %d, the number of distinct points",
								k_min + choice->count - 1)));
}

static void
put_candidate(ReturnSetInfo *result, const KmCandidate *candidate)
{
	double columns[] = {
		candidate->inertia,    candidate->explained_share, candidate->smallest_share,
		candidate->silhouette, candidate->davies_bouldin,  candidate->calinski_harabasz,
		candidate->gap,        candidate->gap_se};
	Datum values[lengthof(columns) + 3] = {Int32GetDatum(candidate->k)};
	bool nulls[lengthof(columns) + 3] = {false};

	put_scores(columns, lengthof(columns), values + 1, nulls + 1);
	values[lengthof(columns) + 1] = BoolGetDatum(candidate->is_elbow);
	values[lengthof(columns) + 2] = BoolGetDatum(candidate->recommended);
	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

PG_FUNCTION_INFO_V1(kmeans_choose_k);
Datum
kmeans_choose_k(PG_FUNCTION_ARGS)
{
	int k_min = PG_ARGISNULL(1) ? KM_DEFAULT_K_MIN : checked_k(PG_GETARG_INT64(1));
	int k_max = PG_ARGISNULL(2) ? KM_DEFAULT_K_MAX : checked_k(PG_GETARG_INT64(2));
	Judging judging = begin_judging(fcinfo, 4, OPTIONS_FOR_CHOOSE_K);
	SourceSpec spec = {.source = optional_text(fcinfo, 0),
					   .weight = optional_text(fcinfo, 5),
					   .features = source_features(PG_GETARG_DATUM(3), PG_ARGISNULL(3)),
					   .plan = judging.plan};
	KmSpace *space;
	KmChoice choice;

	(void) required_argument(fcinfo, 0, "source");
	check_range(k_min, k_max);
	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	read_source(&judging, &spec);

	space = km_choice_space(judging.env, judging.plan, judging.source->layout,
							judging.source->store, k_max);
	choice = km_choose_k(judging.plan, km_rows_create(judging.source->store, space), k_min, k_max);
	announce_short_range(&choice, k_min, k_max);
	for (int i = 0; i < choice.count; i++)
		put_candidate((ReturnSetInfo *) fcinfo->resultinfo, &choice.candidates[i]);
	end_judging(&judging);
	return (Datum) 0;
}

static const char *
to_utf8(const char *string)
{
	return pg_server_to_any(string, (int) strlen(string), PG_UTF8);
}

static Datum
draw(FunctionCallInfo fcinfo, OptionsCaller caller, char *(*render)(const KmScene *scene))
{
	Judging judging = begin_judging(fcinfo, 2, caller);
	KmScene scene = {.env = judging.env, .plan = judging.plan, .to_utf8 = to_utf8};
	SourceSpec spec = {.source = optional_text(fcinfo, 1), .weight = judging.plan->weight};
	char *markup;
	text *result;

	(void) required_argument(fcinfo, 0, "model");
	scene.model = model_argument(fcinfo, 0)->model;
	spec.space = scene.model->space;
	if (spec.source != NULL &&
		(caller == OPTIONS_FOR_REPORT || km_chart_shows_rows(judging.plan->chart)))
	{
		read_source(&judging, &spec);
		scene.store = judging.source->store;
	}
	markup = render(&scene);
	MemoryContextSwitchTo(judging.caller);
	result = cstring_to_text(markup);
	end_judging(&judging);
	PG_RETURN_TEXT_P(result);
}

PG_FUNCTION_INFO_V1(kmeans_plot);
Datum
kmeans_plot(PG_FUNCTION_ARGS)
{
	return draw(fcinfo, OPTIONS_FOR_PLOT, km_plot);
}

PG_FUNCTION_INFO_V1(kmeans_report);
Datum
kmeans_report(PG_FUNCTION_ARGS)
{
	return draw(fcinfo, OPTIONS_FOR_REPORT, km_report);
}

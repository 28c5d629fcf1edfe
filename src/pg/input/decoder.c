/*
 * Binding a decoder to its input, and deciding what becomes of each row.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/primnodes.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "core/formats/numbers.h"
#include "pg/input/decoder_state.h"

static DecoderState *
create_state(void)
{
	DecoderState *state = palloc0(sizeof(DecoderState));

	state->context = CurrentMemoryContext;
	state->public.weight = 1;
	return state;
}

Decoder *
decoder_learning(KmPlan *plan)
{
	DecoderState *state = create_state();

	state->plan = plan;
	return &state->public;
}

Decoder *
decoder_matching(const KmSpace *space)
{
	DecoderState *state = create_state();

	state->space = space;
	state->public.layout = space->layout;
	prepare_features(state);
	return &state->public;
}

static void
refuse_type(const Column *column, int position, int n_columns)
{
	const char *label = column->name != NULL ? psprintf("feature \"%s\"", column->name)
						: n_columns > 1      ? psprintf("feature %d", position + 1)
											 : "the point";

	ereport(
		ERROR,
		(errcode(ERRCODE_DATATYPE_MISMATCH),
		 errmsg("%s has type %s, which cannot be clustered", label, format_type_be(column->type)),
		 errhint("Cast it to a number, to an array of numbers, or to text for a category.")));
}

static void
start_layout_from_fields(DecoderState *state, const Column *columns)
{
	const char **names = palloc(sizeof(char *) * state->n_fields);
	ValueForm *forms = palloc(sizeof(ValueForm) * state->n_fields);

	for (int i = 0; i < state->n_fields; i++)
	{
		names[i] = columns[i].name;
		forms[i] = state->fields[i].type.form;
	}
	start_layout(state, names, forms, state->n_fields);
	pfree(names);
	pfree(forms);
}

static bool
has_categories(const KmLayout *layout)
{
	for (int i = 0; i < layout->n_features; i++)
		if (layout->features[i].kind == KM_FEATURE_CATEGORY)
			return true;
	return false;
}

void
bind_fields(DecoderState *state, const Column *columns, int n_columns)
{
	const KmLayout *layout = &state->public.layout;
	MemoryContext caller = MemoryContextSwitchTo(state->context);
	bool are_plain = true;

	if (state->fields != NULL)
	{
		pfree(state->fields);
		pfree(state->values);
	}
	state->n_fields = n_columns;
	state->fields = palloc(sizeof(Field) * n_columns);
	state->values = palloc(sizeof(Value) * n_columns);
	for (int i = 0; i < n_columns; i++)
	{
		Field *field = &state->fields[i];

		*field = (Field){.type = value_type(columns[i].type), .index = columns[i].index};
		if (field->type.form >= FORM_TEXT_ARRAY)
			refuse_type(&columns[i], i, n_columns);
		field->type.checks_srid = state->plan != NULL;
		state->values[i].type = &field->type;
		are_plain &= form_is_plain(field->type.form);
	}
	MemoryContextSwitchTo(caller);

	if (layout->n_features == 0)
		start_layout_from_fields(state, columns);
	state->has_plain_cells = are_plain && n_columns == layout->width && !has_categories(layout);
}

void
decoder_bind_columns(Decoder *decoder, const Column *columns, int n_columns)
{
	bind_fields((DecoderState *) decoder, columns, n_columns);
}

static void
bind_point(DecoderState *state, Oid type, int index)
{
	ValueType point_type = value_type(type);
	ValueForm form = point_type.form;
	/* In training, text is a category: there is no model to say that it is anything else. */
	bool may_hold_several = state->space != NULL && (form_is_text(form) || form == FORM_TEXT_ARRAY);

	state->point_index = index;
	if (form == FORM_UNSUPPORTED && type_is_rowtype(type))
		state->input = INPUT_ROW;
	else if (form_is_json(form) || may_hold_several)
	{
		state->input = INPUT_PACKED;
		state->fields = MemoryContextAlloc(state->context, sizeof(Field));
		state->fields[0] = (Field){.type = point_type, .index = index};
	}
	else
		bind_fields(state, &(Column){NULL, type, index}, 1);
}

void
decoder_bind_point(Decoder *decoder, Oid type)
{
	bind_point((DecoderState *) decoder, type, 0);
}

static Oid
argument_type(FunctionCallInfo fcinfo, int argument)
{
	Oid type = get_fn_expr_argtype(fcinfo->flinfo, argument);

	if (!OidIsValid(type))
		ereport(ERROR, (errcode(ERRCODE_INDETERMINATE_DATATYPE),
						errmsg("could not determine the type of the point")));
	return type;
}

static bool
argument_is_row_literal(FunctionCallInfo fcinfo, int argument)
{
	Node *call = fcinfo->flinfo->fn_expr;
	Node *point = IsA(call, FuncExpr) ? list_nth(((FuncExpr *) call)->args, argument) : NULL;

	return point != NULL && IsA(point, RowExpr) &&
		   ((RowExpr *) point)->row_format == COERCE_EXPLICIT_CALL;
}

void
decoder_bind_call(Decoder *decoder, FunctionCallInfo fcinfo, int first, int count)
{
	DecoderState *state = (DecoderState *) decoder;
	Column columns[FUNC_MAX_ARGS];

	if (count == 1)
	{
		bind_point(state, argument_type(fcinfo, first), first);
		state->is_row_literal = argument_is_row_literal(fcinfo, first);
		return;
	}
	for (int i = 0; i < count; i++)
	{
		bool is_feature = count == decoder->layout.n_features;

		columns[i] = (Column){is_feature ? decoder->layout.features[i].name : NULL,
							  argument_type(fcinfo, first + i), first + i};
	}
	bind_fields(state, columns, count);
}

static const char *
weight_label(const DecoderState *state)
{
	return state->weight_name == NULL ? "the weight"
									  : psprintf("weight column \"%s\"", state->weight_name);
}

void
decoder_bind_weight(Decoder *decoder, Column column)
{
	DecoderState *state = (DecoderState *) decoder;

	decoder->is_weighted = true;
	state->weight = (Field){.type = value_type(column.type), .index = column.index};
	if (column.name != NULL)
		state->weight_name = MemoryContextStrdup(state->context, column.name);
	if (state->weight.type.form > FORM_MONEY)
		ereport(ERROR, (errcode(ERRCODE_DATATYPE_MISMATCH),
						errmsg("%s has type %s, but must be a number", weight_label(state),
							   format_type_be(column.type))));
}

bool
decoder_is_plain(const Decoder *decoder)
{
	const DecoderState *state = (const DecoderState *) decoder;

	if (state->input != INPUT_FIELDS || state->env != NULL ||
		state->n_fields != decoder->layout.n_features || has_categories(&decoder->layout))
		return false;
	for (int i = 0; i < state->n_fields; i++)
	{
		const ValueType *type = &state->fields[i].type;

		if (!form_is_plain(type->form == FORM_ARRAY ? type->element : type->form))
			return false;
	}
	return true;
}

static void
refuse_size(const char *label, double number)
{
	if (isinf(number))
		ereport(ERROR, (errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
						errmsg("%s contains an infinite value", label),
						errhint("Replace it with NULL, or leave such rows out.")));
	ereport(ERROR, (errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
					errmsg("%s contains a value that is too large", label),
					errdetail("A row has %g, but sums of squares could overflow past %g.", number,
							  KM_MAX_MAGNITUDE),
					errhint("Express the values in a larger unit.")));
}

void
read_weight(DecoderState *state, const Datum *values, const bool *nulls)
{
	const Field *field = &state->weight;
	double weight =
		nulls[field->index] ? NAN : scalar_number(field->type.form, values[field->index]);

	if (weight < 0)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("%s contains a negative value", weight_label(state)),
				 errdetail("A row has weight %g, but weights must be zero or greater.", weight),
				 errhint("Correct the weight, or leave such rows out.")));
	if (weight > KM_MAX_MAGNITUDE)
		refuse_size(weight_label(state), weight);
	state->public.weight = weight;
}

static void
refuse_if_missing_is_error(const DecoderState *state, const char *label)
{
	if (state->plan != NULL && state->plan->missing == KM_MISSING_ERROR)
		ereport(ERROR, (errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
						errmsg("%s contains a missing value", label),
						errdetail("The option \"missing\" is \"error\".")));
}

static bool
feature_is_missing(const DecoderState *state, int feature)
{
	const double *cells = state->row + state->features[feature].offset;
	bool is_missing = false;

	for (int i = 0; i < state->public.layout.features[feature].width; i++)
	{
		if (isnan(cells[i]))
			is_missing = true;
		else if (!cell_is_in_range(cells[i]))
			refuse_size(subject_label(feature_subject(state, feature)), cells[i]);
	}
	return is_missing;
}

/* Counts what the row lacks, and returns whether it can do without. */
static bool
check_missing(DecoderState *state)
{
	bool is_usable = true;

	for (int i = 0; i < state->public.layout.n_features; i++)
	{
		if (!feature_is_missing(state, i) || state->features[i].is_filled)
			continue;
		refuse_if_missing_is_error(state, subject_label(feature_subject(state, i)));
		state->features[i].n_missing++;
		is_usable = false;
	}
	if (isnan(state->public.weight))
	{
		refuse_if_missing_is_error(state, weight_label(state));
		state->n_missing_weights++;
		is_usable = false;
	}
	return is_usable;
}

/* Returns false for a zero vector. */
static bool
check_meaning(DecoderState *state)
{
	const KmLayout *layout = &state->public.layout;

	if (state->space != NULL)
		return km_space_check_row(state->env, state->space, state->row);
	/* There is no latitude to check while the only feature has been NULL. */
	if (layout->n_features == 1 && !state->features[0].has_width)
		return true;
	return km_plan_check_row(state->env, state->plan, layout, state->row);
}

static void
settle_new_categories(DecoderState *state, bool is_kept)
{
	for (int i = 0; i < state->public.layout.n_features; i++)
	{
		FeatureState *feature = &state->features[i];

		if (is_kept && feature->new_category.data != NULL)
			learn_category(state, i, feature->new_category);
		feature->new_category.data = NULL;
	}
	state->has_new_categories = false;
}

const double *
accept_row(DecoderState *state, bool is_in_range)
{
	bool is_kept = (is_in_range && !isnan(state->public.weight)) || check_missing(state);

	if (is_kept && state->env != NULL && !check_meaning(state))
	{
		state->n_zero_vectors++;
		is_kept = false;
	}
	if (state->has_new_categories)
		settle_new_categories(state, is_kept);
	if (is_kept)
		return state->row;
	state->public.n_skipped++;
	return NULL;
}

const double *
skip_null_point(DecoderState *state)
{
	refuse_if_missing_is_error(state, "the point");
	state->n_null_points++;
	state->public.n_skipped++;
	return NULL;
}

const double *
read_values(DecoderState *state, const Value *values, int n_values)
{
	if (n_values == 1 && values[0].is_null && state->public.layout.n_features > 1)
		return skip_null_point(state);
	write_features(state, values, n_values);
	return accept_row(state,
					  km_number_kernels()->are_in_range(state->row, state->public.layout.width));
}

/* The two loops over plain cells are the whole cost of decoding most tables and calls. */
const double *
read_fields(DecoderState *state, const Datum *datums, const bool *nulls)
{
	const Field *fields = state->fields;
	int n_fields = state->n_fields;

	if (state->has_plain_cells)
	{
		double *row = state->row;
		bool is_in_range = true;

		for (int i = 0; i < n_fields; i++)
		{
			int index = fields[i].index;

			row[i] = nulls[index] ? NAN : plain_number(fields[i].type.form, datums[index]);
			is_in_range &= cell_is_in_range(row[i]);
		}
		return accept_row(state, is_in_range);
	}
	for (int i = 0; i < n_fields; i++)
	{
		state->values[i].datum = datums[fields[i].index];
		state->values[i].is_null = nulls[fields[i].index];
	}
	return read_values(state, state->values, n_fields);
}

const double *
decoder_read(Decoder *decoder, const Datum *values, const bool *nulls)
{
	DecoderState *state = (DecoderState *) decoder;

	if (decoder->is_weighted)
		read_weight(state, values, nulls);
	if (state->input == INPUT_FIELDS)
		return read_fields(state, values, nulls);
	return read_point(state, values[state->point_index], nulls[state->point_index]);
}

const double *
decoder_read_call(Decoder *decoder, FunctionCallInfo fcinfo)
{
	DecoderState *state = (DecoderState *) decoder;
	const Field *fields = state->fields;
	int n_fields = state->n_fields;
	const NullableDatum *arguments;

	if (state->input != INPUT_FIELDS)
		return read_point(state, PG_GETARG_DATUM(state->point_index),
						  PG_ARGISNULL(state->point_index));

	arguments = &fcinfo->args[fields[0].index];
	if (state->has_plain_cells)
	{
		double *row = state->row;
		bool is_in_range = true;

		for (int i = 0; i < n_fields; i++)
		{
			row[i] =
				arguments[i].isnull ? NAN : plain_number(fields[i].type.form, arguments[i].value);
			is_in_range &= cell_is_in_range(row[i]);
		}
		return accept_row(state, is_in_range);
	}
	for (int i = 0; i < n_fields; i++)
	{
		state->values[i].datum = arguments[i].value;
		state->values[i].is_null = arguments[i].isnull;
	}
	return read_values(state, state->values, n_fields);
}

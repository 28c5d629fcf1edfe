/*
 * The decoder's fast path, for input in which each field is a plain number and one cell of the row.
 */
#ifndef KM_INPUT_PLAIN_H
#define KM_INPUT_PLAIN_H

#include "pg/input/decoder_state.h"

static inline double
stored_number(ValueForm form, const char *place)
{
	if (form == FORM_FLOAT8)
		return *(const float8 *) place;
	if (form == FORM_FLOAT4)
		return *(const float4 *) place;
	if (form == FORM_INT4)
		return *(const int32 *) place;
	return form == FORM_INT8 ? (double) *(const int64 *) place : *(const int16 *) place;
}

/* Where the fields of one row are.  A FieldPlace says which members are set. */
typedef struct FieldSource
{
	const Datum *datums;
	const bool *nulls;
	const NullableDatum *arguments;
	const char *tuple; /* the data of a row value without NULLs */
} FieldSource;

typedef enum FieldPlace
{
	IN_ARRAYS,
	IN_ARGUMENTS,
	IN_TUPLE
} FieldPlace;

static pg_attribute_always_inline double
plain_field(FieldPlace place, FieldSource source, const Field *field, ValueForm form)
{
	if (place == IN_TUPLE)
		return stored_number(form, source.tuple + field->offset);
	if (place == IN_ARRAYS)
		return source.nulls[field->index] ? NAN : plain_number(form, source.datums[field->index]);
	return source.arguments[field->index].isnull
			   ? NAN
			   : plain_number(form, source.arguments[field->index].value);
}

/* Returns the sum of the cells' sizes, so that one comparison clears them all. */
static pg_attribute_always_inline double
write_plain_cells(const DecoderState *state, FieldPlace place, FieldSource source, ValueForm form)
{
	const Field *fields = state->fields;
	double *row = state->row;
	double total = 0;

	for (int i = 0, count = state->n_fields; i < count; i++)
	{
		row[i] = plain_field(place, source, &fields[i],
							 form == FORM_UNSUPPORTED ? fields[i].type.form : form);
		total += fabs(row[i]);
	}
	return total;
}

/* This is the whole cost of decoding most tables and calls, so each case gets its own loop. */
static pg_attribute_always_inline const double *
read_plain_cells(DecoderState *state, FieldPlace place, FieldSource source)
{
	double total = state->cell_form == FORM_FLOAT4
					   ? write_plain_cells(state, place, source, FORM_FLOAT4)
				   : state->cell_form == FORM_FLOAT8
					   ? write_plain_cells(state, place, source, FORM_FLOAT8)
					   : write_plain_cells(state, place, source, FORM_UNSUPPORTED);

	if (likely(cell_is_in_range(total + state->public.weight) && state->env == NULL))
		return state->row;
	return accept_row(state, cell_is_in_range(total));
}

#endif

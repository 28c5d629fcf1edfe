#include "postgres.h"

#include <float.h>
#include <math.h>

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "utils/lsyscache.h"

#include "pg/compat.h"
#include "pg/input/fixed_cells.h"

/* Four floats, seen as bits. */
typedef uint32 Lanes __attribute__((vector_size(16), aligned(4), may_alias));
#define N_LANES 4
#define FLOAT_EXPONENT 0x7F800000U

typedef struct Place
{
	int offset;
	Oid type;
} Place;

struct FixedCells
{
	Place *places;      /* the features, then the weight */
	int n_attributes;   /* up to the last in use */
	bool is_contiguous; /* the features are at least N_LANES floats, side by side */

	RowBatch batch;
	int capacity;
	BatchSink sink;
	void *context;
};

static bool
locate(TupleDesc table, const Expr *column, Place *place, int *n_attributes)
{
	const Var *var = (const Var *) column;
	uintptr_t end = 0;

	if (!IsA(column, Var) || var->varattno <= 0)
		return false;
	for (int i = 0; i < var->varattno; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(table, i);

		if (attribute->attlen < 0)
			return false;
		place->offset = (int) att_align_nominal(end, attribute->attalign);
		end = place->offset + attribute->attlen;
	}
	*n_attributes = Max(*n_attributes, var->varattno);
	place->type = getBaseType(var->vartype);
	return place->type == FLOAT4OID || place->type == FLOAT8OID || place->type == INT2OID ||
		   place->type == INT4OID || place->type == INT8OID;
}

FixedCells *
fixed_cells_create(const Decoder *decoder, TupleDesc table, List *columns, size_t batch_size,
				   BatchSink sink, void *context)
{
	int width = list_length(columns) - decoder->is_weighted;
	FixedCells *fixed;
	size_t row_size;

	if (!decoder_is_plain(decoder) || width != decoder->layout.width)
		return NULL;
	fixed = palloc0(sizeof(FixedCells));
	fixed->places = palloc(sizeof(Place) * list_length(columns));
	for (int i = 0; i < list_length(columns); i++)
		if (!locate(table, list_nth(columns, i), &fixed->places[i], &fixed->n_attributes))
			return NULL;

	fixed->batch.type = KM_CELL_FLOAT;
	fixed->is_contiguous = width >= N_LANES;
	for (int i = 0; i < width; i++)
	{
		if (fixed->places[i].type != FLOAT4OID)
			fixed->batch.type = KM_CELL_DOUBLE;
		if (fixed->places[i].offset != fixed->places[0].offset + i * (int) sizeof(float))
			fixed->is_contiguous = false;
	}

	row_size = km_cell_size(fixed->batch.type) * width;
	fixed->capacity = (int) Max(batch_size / row_size, 1);
	fixed->batch.width = width;
	fixed->batch.cells = palloc(row_size * fixed->capacity);
	if (decoder->is_weighted)
		fixed->batch.weights = palloc(sizeof(double) * fixed->capacity);
	fixed->sink = sink;
	fixed->context = context;
	return fixed;
}

/* A tuple older than a column lacks it, and a NULL moves all that follows. */
static inline bool
has_usual_offsets(const HeapTupleHeaderData *tuple, int n_attributes)
{
	if (unlikely((int) HeapTupleHeaderGetNatts(tuple) < n_attributes))
		return false;
	if (unlikely(tuple->t_infomask & HEAP_HASNULL))
		for (int i = 0; i < n_attributes; i++)
			if (att_isnull(i, tuple->t_bits))
				return false;
	return true;
}

static inline double
load_number(const char *data, Place place)
{
	const void *value = data + place.offset;

	switch (place.type)
	{
		case FLOAT8OID:
			return *(const float8 *) value;
		case FLOAT4OID:
			return *(const float4 *) value;
		case INT4OID:
			return *(const int32 *) value;
		case INT8OID:
			return (double) *(const int64 *) value;
		default:
			return *(const int16 *) value;
	}
}

/* The three copiers return whether every value is ordinary. */

static inline bool
copy_contiguous(const char *data, const Place *places, int width, void *row)
{
	const uint32 *from = (const uint32 *) (data + places[0].offset);
	uint32 *to = row;
	int last = width - N_LANES;
	Lanes lanes = *(const Lanes *) (from + last);
	Lanes odd = (Lanes) ((lanes & FLOAT_EXPONENT) == FLOAT_EXPONENT);
	uint64 halves[2];

	*(Lanes *) (to + last) = lanes;
	for (int i = 0; i < last; i += N_LANES)
	{
		lanes = *(const Lanes *) (from + i);
		odd |= (Lanes) ((lanes & FLOAT_EXPONENT) == FLOAT_EXPONENT);
		*(Lanes *) (to + i) = lanes;
	}
	memcpy(halves, &odd, sizeof(halves));
	return (halves[0] | halves[1]) == 0;
}

static inline bool
copy_floats(const char *data, const Place *places, int width, void *row)
{
	bool is_ordinary = true;

	for (int i = 0; i < width; i++)
	{
		float value = *(const float *) (data + places[i].offset);

		((float *) row)[i] = value;
		is_ordinary &= fabsf(value) < INFINITY;
	}
	return is_ordinary;
}

static inline bool
copy_numbers(const char *data, const Place *places, int width, void *row)
{
	bool is_ordinary = true;

	for (int i = 0; i < width; i++)
	{
		double value = load_number(data, places[i]);

		((double *) row)[i] = value;
		is_ordinary &= fabs(value) <= KM_MAX_MAGNITUDE;
	}
	return is_ordinary;
}

/* Inlined, so that each copier gets a loop of its own.  The batch must have room. */
static pg_attribute_always_inline int
copy_tuples(FixedCells *fixed, const HeapTupleHeader *tuples, int n_tuples,
			bool (*copy)(const char *data, const Place *places, int width, void *row))
{
	const Place *places = fixed->places;
	int n_attributes = fixed->n_attributes;
	int width = fixed->batch.width;
	int first = fixed->batch.n_rows;
	size_t row_size = km_cell_size(fixed->batch.type) * width;
	char *row = (char *) fixed->batch.cells + row_size * first;
	double *weights = fixed->batch.weights;
	int i;

	for (i = 0; i < n_tuples; i++, row += row_size)
	{
		const char *data = (const char *) tuples[i] + tuples[i]->t_hoff;

		if (!has_usual_offsets(tuples[i], n_attributes) || !copy(data, places, width, row))
			break;
		if (weights == NULL)
			continue;
		weights[first + i] = load_number(data, places[width]);
		if (!(weights[first + i] >= 0 && weights[first + i] <= FLT_MAX))
			break;
	}
	fixed->batch.n_rows += i;
	return i;
}

int
fixed_cells_add_tuples(FixedCells *fixed, const HeapTupleHeader *tuples, int n_tuples)
{
	int n_added = 0;

	for (;;)
	{
		int n = Min(n_tuples - n_added, fixed->capacity - fixed->batch.n_rows);

		if (fixed->batch.type == KM_CELL_DOUBLE)
			n_added += copy_tuples(fixed, tuples + n_added, n, copy_numbers);
		else if (fixed->is_contiguous)
			n_added += copy_tuples(fixed, tuples + n_added, n, copy_contiguous);
		else
			n_added += copy_tuples(fixed, tuples + n_added, n, copy_floats);
		if (fixed->batch.n_rows < fixed->capacity)
			return n_added;
		fixed_cells_flush(fixed);
	}
}

void
fixed_cells_add_row(FixedCells *fixed, const double *row, double weight)
{
	RowBatch *batch = &fixed->batch;
	size_t start = (size_t) batch->n_rows * batch->width;

	if (batch->type == KM_CELL_DOUBLE)
		memcpy((double *) batch->cells + start, row, sizeof(double) * batch->width);
	else
		for (int i = 0; i < batch->width; i++)
			((float *) batch->cells)[start + i] = (float) row[i];
	if (batch->weights != NULL)
		batch->weights[batch->n_rows] = weight;
	if (++batch->n_rows == fixed->capacity)
		fixed_cells_flush(fixed);
}

void
fixed_cells_flush(FixedCells *fixed)
{
	RowBatch batch = fixed->batch; /* the sink may change it */

	fixed->batch.n_rows = 0;
	if (batch.n_rows > 0)
		fixed->sink(fixed->context, &batch);
}

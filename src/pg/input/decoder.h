/*
 * The one way from datums to raw rows (see core/space/layout.h).
 *
 * A decoder either learns a layout from the types and values that it meets, for training, or
 * matches its input to the layout of a model.  Create it, bind it to its input, then read rows.
 * It lives in the memory context that was current at its creation, and has none of its own, so it
 * is cheap enough to keep one per group.  Reading may leave garbage in the current context.
 *
 * While a decoder learns, two things about the rows that it has already returned can change:
 *
 * - A feature whose values were all NULL so far is one cell wide.  If it proves to be a vector,
 *   layout.width grows.
 * - Category codes are in order of arrival, until decoder_finish sorts them.
 *
 * A RowMap brings older rows, or those of another decoder, up to date.  batch.h does all of this
 * for a caller that only wants to fill a store.
 */
#ifndef KM_DECODER_H
#define KM_DECODER_H

#include "fmgr.h"
#include "lib/stringinfo.h"

#include "core/plan/plan.h"
#include "core/space/space.h"
#include "pg/input/row_map.h"

typedef struct Column
{
	const char *name; /* or NULL */
	Oid type;
	int index; /* into the "values" and "nulls" of a read */
} Column;

/* Callers only read these fields. */
typedef struct Decoder
{
	KmLayout layout;
	int64 revision; /* rises whenever the layout changes, by a new category too */
	int64 n_skipped;
	bool is_weighted;
	double weight; /* of the row last read; 1 if there are no weights */
} Decoder;

/* The plan or the space must outlive the decoder, which calls plan_bind once it knows the features.
 */
extern Decoder *decoder_learning(KmPlan *plan);
extern Decoder *decoder_matching(const KmSpace *space);

/* Call one of the next three.  Each refuses a type that cannot be a feature. */

/*
 * One column per feature, in the features' order.  When matching, also one column per cell of a
 * raw row, or one vector that holds them all.
 */
extern void decoder_bind_columns(Decoder *decoder, const Column *columns, int n_columns);
/* A point in any form, at values[0]. */
extern void decoder_bind_point(Decoder *decoder, Oid type);
/* The point that is arguments "first" to "first + count - 1"; read it with decoder_read_call. */
extern void decoder_bind_call(Decoder *decoder, FunctionCallInfo fcinfo, int first, int count);

/* A row whose weight is NULL or NaN is skipped.  A negative or infinite weight is an error. */
extern void decoder_bind_weight(Decoder *decoder, Column column);

/*
 * Returns layout.width cells, valid until the next read.  Returns NULL for a row that must be
 * skipped, and counts it.  Raises an error that names the feature for a value that is wrong.
 */
extern const double *decoder_read(Decoder *decoder, const Datum *values, const bool *nulls);
extern const double *decoder_read_call(Decoder *decoder, FunctionCallInfo fcinfo);

/*
 * For a point that is bound as an array, if decoder_takes_elements: reads so many elements that are
 * not in one, and then any weight, as a float8.
 */
extern bool decoder_takes_elements(const Decoder *decoder, int count);
extern const double *decoder_read_elements(Decoder *decoder, const Datum *values,
										   const bool *nulls);

/*
 * Whether every column is bound to a number or a numeric array, and any row of these is usable as
 * it stands if its values are in range (see layout.h).
 */
extern bool decoder_is_plain(const Decoder *decoder);

/* For rows that were read when layout.width was "old_width". */
extern RowMap *decoder_widening(const Decoder *decoder, int old_width);

/*
 * Ends the learning: refuses a text feature that holds only numbers, and sorts the categories.
 * Returns the map for all rows read so far, or NULL if they stay as they are.  The decoder may
 * read on, and be finished again.  Does nothing to a decoder that matches.
 */
extern RowMap *decoder_finish(Decoder *decoder);

/* Between processes of one server.  A received decoder can do all but read. */
/* "plan" may be NULL for one that is only to be adopted. */
extern void decoder_send(const Decoder *decoder, StringInfo message);
extern Decoder *decoder_receive(StringInfo message, KmPlan *plan);

/*
 * Learns what "other" has learnt, so layout.width may grow.  Returns the map for the rows of
 * "other", or NULL if they stay as they are.  If both match one model, that is always NULL.
 */
extern RowMap *decoder_adopt(Decoder *decoder, const Decoder *other);
/* Counts the rows that "other" skipped as well.  Call it after decoder_adopt. */
extern void decoder_add_skipped(Decoder *decoder, const Decoder *other);

/*
 * Says in a NOTICE how many rows were skipped, and for which features.  Silent if none were.
 * decoder_skipped_detail is that list as a sentence, or NULL, for an error about having no rows.
 */
extern void decoder_announce_skipped(const Decoder *decoder);
extern char *decoder_skipped_detail(const Decoder *decoder);

/*
 * The index of the name that equals "wanted", or else of the only one that does so ignoring case,
 * or else -1.  Several equally good matches are an error.  NULL names match nothing.
 */
extern int find_name(const char *const *names, int n_names, const char *wanted);

#endif

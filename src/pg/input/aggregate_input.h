/*
 * Lets an aggregate that is alone in its query fetch its own input, which is faster than being
 * handed each row.
 */
#ifndef KMEANS_AGGREGATE_INPUT_H
#define KMEANS_AGGREGATE_INPUT_H

#include "pg/input/batch.h"

/*
 * For the first call of a transition function.  "argument" is the aggregate's last argument, and
 * "columns" are expressions within it, to which the decoder is bound by position.
 *
 * If the aggregate gets every row of a plain scan, this reads that by pages, gives all the rows to
 * the sink, the first included, ends the scan, and returns true.
 */
extern bool read_aggregate_input(FunctionCallInfo fcinfo, const Expr *argument, List *columns,
								 Decoder *decoder, BatchSink sink, void *context);

/* Is given what decoder_read would return. */
typedef void (*RowSink)(void *context, const double *row);

/*
 * For a transition function whose first argument is the point, and whose last is the weight if the
 * decoder has one.  The decoder has read a point already.
 *
 * If the point is written as ARRAY[...], and no other argument changes, this reads the rest of the
 * rows without building their arrays, and ends the input.
 */
extern void read_remaining_arrays(FunctionCallInfo fcinfo, Decoder *decoder, RowSink sink,
								  void *context);

#endif

/*
 * Lets an aggregate read its input by pages, which is several times faster than being handed each
 * row.
 */
#ifndef KMEANS_AGGREGATE_INPUT_H
#define KMEANS_AGGREGATE_INPUT_H

#include "pg/input/batch.h"

/*
 * For the first call of a transition function.  "argument" is the aggregate's last argument, and
 * "columns" are expressions within it, to which the decoder is bound by position.
 *
 * If the aggregate is alone in its query, and gets every row of a plain scan, this gives all those
 * rows to the sink, the first included, ends the scan, and returns true.
 */
extern bool read_aggregate_input(FunctionCallInfo fcinfo, const Expr *argument, List *columns,
								 Decoder *decoder, BatchSink sink, void *context);

#endif

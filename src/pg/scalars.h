/*
 * Times and text as the numbers that a feature holds, for points and for options alike.
 */
#ifndef KMEANS_SCALARS_H
#define KMEANS_SCALARS_H

#include "utils/date.h"
#include "utils/timestamp.h"

#include "core/space/layout.h"

#define WHITESPACE " \t\r\n"

/* Seconds, as extract(epoch) gives them.  An infinite time is an infinite number. */
extern double date_number(DateADT date);
extern double timestamp_number(Timestamp time);
extern double interval_number(const Interval *interval);

extern bool text_is_number(const char *text);

/*
 * Reads a number, which may be NaN or infinite, or else the boolean, time or interval that "kind"
 * calls for.  Returns false for other text, but a malformed time or interval is an error.
 */
extern bool scalar_from_text(const char *text, KmFeatureKind kind, double *number);

#endif

/*
 * From values to places along one side of a chart, and the round values to mark on it.
 */
#ifndef KM_AXIS_H
#define KM_AXIS_H

#include "core/space/space.h"
#include "report/text.h"

#define KM_MAX_TICKS 16

typedef struct KmAxis
{
	const char *label; /* in the encoding of the model's names; NULL for an axis with no meaning */
	KmFeatureKind kind;
	KmTransform transform;
	bool is_whole; /* marks only whole numbers */

	/* After the transform. */
	double low;
	double high;

	int n_ticks;
	double ticks[KM_MAX_TICKS];
	KmWord words[KM_MAX_TICKS];
} KmAxis;

/* Spans the two values, with "margin" of that span to spare at each end, and about so many marks.
 */
extern void km_axis_span(KmAxis *axis, double low, double high, double margin, int n_ticks);

/* 0 at the low end, and 1 at the high one. */
extern double km_axis_place(const KmAxis *axis, double value);

#endif

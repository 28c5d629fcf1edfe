/*
 * A sample of the rows and all the centres, placed along two or three axes, and how to draw them.
 */
#ifndef KM_CLOUD_H
#define KM_CLOUD_H

#include "core/quality/projection.h"
#include "report/figure.h"

typedef struct KmDot
{
	double place[KM_MAX_AXES]; /* from 0 to 1 along each axis */
	int cluster;               /* the centre's index */

	/* For the chart to set.  Higher layers are drawn later. */
	double x;
	double y;
	int layer;
} KmDot;

#define KM_LAYERS 8

typedef struct KmCloud
{
	KmAxis axes[KM_MAX_AXES];
	int n_rows;
	KmDot *rows;
	int n_centers;
	KmDot *centers;
	char *subtitle;
} KmCloud;

extern KmCloud *km_cloud(const KmFigure *figure, int n_axes, int n_ticks);

extern void km_cloud_draw_rows(KmFigure *figure, KmCloud *cloud);
extern void km_cloud_draw_centers(KmFigure *figure, const KmCloud *cloud);
/* Whether the centres are few enough to carry their ids. */
extern bool km_cloud_has_badges(const KmCloud *cloud);

#endif

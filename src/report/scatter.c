/*
 * The rows and centres, flat and in three dimensions.
 */
#include "report/cloud.h"

#define HEIGHT 540
/* The view of the cube, in radians. */
#define TURN 0.62
#define TILT 0.42

typedef struct View
{
	double x; /* of the cube's middle */
	double y;
	double x_scale;
	double y_scale;
} View;

static void
place_flat(const KmBox *box, KmDot *dots, int count)
{
	for (int i = 0; i < count; i++)
	{
		dots[i].x = box->left + dots[i].place[0] * (box->right - box->left);
		dots[i].y = box->bottom - dots[i].place[1] * (box->bottom - box->top);
		/* Clusters take turns, so that none covers another. */
		dots[i].layer = i % KM_LAYERS;
	}
}

void
km_draw_scatter(KmFigure *figure)
{
	KmCloud *cloud = km_cloud(figure, 2, KM_MIN(figure->width / 95, 9));

	km_figure_begin(figure, "Clusters", cloud->subtitle, HEIGHT);
	km_figure_legend(figure);
	km_figure_axes(figure, &cloud->axes[0], &cloud->axes[1]);
	place_flat(&figure->free, cloud->rows, cloud->n_rows);
	place_flat(&figure->free, cloud->centers, cloud->n_centers);
	km_cloud_draw_rows(figure, cloud);
	km_cloud_draw_centers(figure, cloud);
	km_figure_end(figure);
}

static View
view_in(const KmBox *box)
{
	double across = cos(TURN) + sin(TURN);
	double y_scale = (box->bottom - box->top - 36) / (across * sin(TILT) + cos(TILT));
	double x_scale = fmin((box->right - box->left - 120) / across, 1.3 * y_scale);

	return (View){(box->left + box->right) / 2 + 10, (box->top + box->bottom - 36) / 2,
				  fmax(x_scale, 10), y_scale};
}

/* The first axis runs to the right and nearer, the second to the right and away, the third up. */
static KmDot
seen(const View *view, double a, double b, double c)
{
	double right = (a - 0.5) * cos(TURN) + (b - 0.5) * sin(TURN);
	double away = (b - 0.5) * cos(TURN) - (a - 0.5) * sin(TURN);
	double nearness = 0.5 - away / (cos(TURN) + sin(TURN));

	return (KmDot){.x = view->x + right * view->x_scale,
				   .y = view->y - (away * sin(TILT) + (c - 0.5) * cos(TILT)) * view->y_scale,
				   .layer = (int) (nearness * KM_LAYERS)};
}

static void
place_in_cube(const View *view, KmDot *dots, int count)
{
	for (int i = 0; i < count; i++)
	{
		KmDot dot = seen(view, dots[i].place[0], dots[i].place[1], dots[i].place[2]);

		dots[i].x = dot.x;
		dots[i].y = dot.y;
		dots[i].layer = dot.layer;
	}
}

static void
write_line(KmText *out, KmDot a, KmDot b, KmDot c, const char *color)
{
	km_write(out, "<path d=\"M%.1f %.1fL%.1f %.1fL%.1f %.1f\" fill=\"none\" stroke=\"%s\"/>\n", a.x,
			 a.y, b.x, b.y, c.x, c.y, color);
}

static void
write_wall(KmText *out, KmDot a, KmDot b, KmDot c, const char *color)
{
	km_write(out,
			 "<path d=\"M%.1f %.1fL%.1f %.1fL%.1f %.1fL%.1f %.1fz\" fill=\"%s\" "
			 "stroke=\"#cbd2d9\"/>\n",
			 a.x, a.y, b.x, b.y, c.x, c.y, a.x + c.x - b.x, a.y + c.y - b.y, color);
}

static void
write_tick(KmText *out, KmDot at, double dx, double dy, const char *anchor, const KmWord *word)
{
	km_write(out,
			 "<text x=\"%.0f\" y=\"%.0f\" text-anchor=\"%s\" font-size=\"11\" fill=\"" KM_MUTED
			 "\">%s</text>\n",
			 at.x + dx, at.y + dy, anchor, word->text);
}

static void
draw_grid(KmText *out, const View *view, const KmAxis *axes)
{
	write_wall(out, seen(view, 0, 0, 0), seen(view, 0, 1, 0), seen(view, 1, 1, 0), "#f5f7fa");
	write_wall(out, seen(view, 0, 0, 0), seen(view, 0, 1, 0), seen(view, 0, 1, 1), "#fafbfc");
	write_wall(out, seen(view, 1, 1, 0), seen(view, 0, 1, 0), seen(view, 0, 1, 1), "#fff");
	for (int i = 0; i < axes[0].n_ticks; i++)
	{
		double a = km_axis_place(&axes[0], axes[0].ticks[i]);

		write_line(out, seen(view, a, 0, 0), seen(view, a, 1, 0), seen(view, a, 1, 1), "#e1e5ea");
		write_tick(out, seen(view, a, 0, 0), -4, 15, "end", &axes[0].words[i]);
	}
	for (int i = 0; i < axes[1].n_ticks; i++)
	{
		double b = km_axis_place(&axes[1], axes[1].ticks[i]);

		write_line(out, seen(view, 1, b, 0), seen(view, 0, b, 0), seen(view, 0, b, 1), "#e1e5ea");
		write_tick(out, seen(view, 1, b, 0), 7, 13, "start", &axes[1].words[i]);
	}
	for (int i = 0; i < axes[2].n_ticks; i++)
	{
		double c = km_axis_place(&axes[2], axes[2].ticks[i]);

		write_line(out, seen(view, 0, 0, c), seen(view, 0, 1, c), seen(view, 1, 1, c), "#e1e5ea");
		write_tick(out, seen(view, 0, 0, c), -7, 4, "end", &axes[2].words[i]);
	}
}

/* Beside the edge from "start" to "end", on the right as one walks it. */
static void
write_edge_label(KmFigure *figure, const KmAxis *axis, KmDot start, KmDot end, double offset)
{
	double length = hypot(end.x - start.x, end.y - start.y);

	km_figure_axis_label(figure, axis, (start.x + end.x) / 2 - (end.y - start.y) / length * offset,
						 (start.y + end.y) / 2 + (end.x - start.x) / length * offset,
						 atan2(end.y - start.y, end.x - start.x) * 180 / M_PI, 1.15 * length + 20);
}

static void
draw_stems(KmFigure *figure, const View *view, const KmCloud *cloud)
{
	for (int i = 0; i < cloud->n_centers && km_cloud_has_badges(cloud); i++)
	{
		const KmDot *center = &cloud->centers[i];
		const char *color = km_cluster_color(figure->scene->model->clusters[center->cluster].id);
		KmDot foot = seen(view, center->place[0], center->place[1], 0);

		km_write(figure->out,
				 "<path d=\"M%.1f %.1fV%.1f\" stroke=\"%s\" stroke-dasharray=\"3 3\"/>"
				 "<ellipse cx=\"%.1f\" cy=\"%.1f\" rx=\"5\" ry=\"2\" fill=\"%s\"/>\n",
				 center->x, center->y, foot.y, color, foot.x, foot.y, color);
	}
}

void
km_draw_3d(KmFigure *figure)
{
	KmCloud *cloud = km_cloud(figure, 3, KM_MIN(figure->width / 110, 6));
	View view;

	km_figure_begin(figure, "Clusters in three dimensions", cloud->subtitle, HEIGHT + 60);
	km_figure_legend(figure);
	view = view_in(&figure->free);
	draw_grid(figure->out, &view, cloud->axes);
	write_edge_label(figure, &cloud->axes[0], seen(&view, 0, 0, 0), seen(&view, 1, 0, 0), 44);
	write_edge_label(figure, &cloud->axes[1], seen(&view, 1, 0, 0), seen(&view, 1, 1, 0), 48);
	write_edge_label(figure, &cloud->axes[2], seen(&view, 0, 0, 0), seen(&view, 0, 0, 1), -48);
	place_in_cube(&view, cloud->rows, cloud->n_rows);
	place_in_cube(&view, cloud->centers, cloud->n_centers);
	draw_stems(figure, &view, cloud);
	km_cloud_draw_rows(figure, cloud);
	km_cloud_draw_centers(figure, cloud);
	km_figure_end(figure);
}

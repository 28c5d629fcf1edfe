#include "report/figure.h"

#include <string.h>

#include "core/base/select.h"

#define PADDING 20
#define LEGEND_ROW 24
#define LEGEND_LEAST_WIDTH 480
#define LEGEND_NAME_LETTERS 24

typedef struct Shade
{
	const char *color;
	bool is_light;
} Shade;

/* From the schemes of Okabe and Ito, and of Paul Tol, which suit colour-blind readers. */
static const Shade palette[] = {{"#0072b2", false}, {"#e69f00", true},  {"#009e73", false},
								{"#cc79a7", true},  {"#56b4e9", true},  {"#d55e00", false},
								{"#332288", false}, {"#ddcc77", true},  {"#882255", false},
								{"#999999", true},  {"#225522", false}, {"#99ddcc", true}};

static const Shade *
shade_of(int id)
{
	return &palette[(unsigned) (id - 1) % (sizeof(palette) / sizeof(palette[0]))];
}

const char *
km_cluster_color(int id)
{
	return shade_of(id)->color;
}

int *
km_largest_clusters(const KmScene *scene, int limit, int *count)
{
	const KmModel *model = scene->model;
	int *order = km_model_id_order(scene->env, model);
	KmRanked *ranked = KM_NEW(scene->env, KmRanked, model->k);

	for (int i = 0; i < model->k; i++)
		ranked[i] = (KmRanked){model->clusters[order[i]].summary.weight, i};
	km_sort_ranked(ranked, model->k);
	for (int i = limit; i < model->k; i++)
		order[ranked[i].index] = -1;
	*count = 0;
	for (int i = 0; i < model->k; i++)
	{
		if (order[i] >= 0)
			order[(*count)++] = order[i];
	}
	km_free(scene->env, ranked);
	return order;
}

void
km_write_name(const KmScene *scene, KmText *out, const char *name, int max_width)
{
	km_write_escaped(out, scene->to_utf8(name), max_width);
}

int
km_name_width(const KmScene *scene, const char *name)
{
	return km_text_width(scene->to_utf8(name));
}

void
km_figure_begin(KmFigure *figure, const char *own_title, const char *subtitle, int own_height)
{
	const char *title = figure->title != NULL ? figure->title : own_title;
	KmText *out = figure->out;

	if (figure->height == 0)
		figure->height = own_height;
	km_write(out,
			 "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" "
			 "viewBox=\"0 0 %d %d\" role=\"img\" font-family=\"" KM_FONTS "\" font-size=\"12\" "
			 "fill=\"" KM_INK "\">\n<title>",
			 figure->width, figure->height, figure->width, figure->height);
	km_write_name(figure->scene, out, title, 200);
	km_write(out,
			 "</title>\n<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n"
			 "<text x=\"%d\" y=\"32\" font-size=\"17\" font-weight=\"600\">",
			 PADDING);
	km_write_name(figure->scene, out, title, (figure->width - 2 * PADDING) / 10);
	km_write(out, "</text>\n<text x=\"%d\" y=\"52\" fill=\"" KM_MUTED "\">", PADDING);
	km_write_escaped(out, subtitle, (int) ((figure->width - PADDING) / (0.95 * KM_LETTER)));
	km_write(out, "</text>\n");
	figure->free = (KmBox){PADDING, 70, figure->width - PADDING, figure->height - PADDING + 4};
}

void
km_figure_end(KmFigure *figure)
{
	km_write(figure->out, "</svg>");
}

void
km_figure_badge(KmFigure *figure, double x, double y, int index)
{
	const KmCluster *cluster = &figure->scene->model->clusters[index];
	const Shade *shade = shade_of(cluster->id);

	km_write(figure->out, "<g transform=\"translate(%.1f %.1f)\"><title>Cluster %d%s", x, y,
			 cluster->id, cluster->name != NULL ? ": " : "");
	if (cluster->name != NULL)
		km_write_name(figure->scene, figure->out, cluster->name, 200);
	km_write(figure->out,
			 "</title><circle r=\"10\" fill=\"%s\" stroke=\"#fff\" stroke-width=\"2\"/>"
			 "<text y=\"%.1f\" text-anchor=\"middle\" font-size=\"%d\" font-weight=\"700\" "
			 "fill=\"%s\">%d</text></g>\n",
			 shade->color, cluster->id < 10 ? 4.0 : 3.2,
			 cluster->id < 10    ? 11
			 : cluster->id < 100 ? 9
								 : 7,
			 shade->is_light ? KM_INK : "#fff", cluster->id);
}

int
km_figure_name_letters(const KmFigure *figure, const int *indexes, int count, int limit)
{
	int letters = 0;

	for (int i = 0; i < count; i++)
	{
		const KmCluster *cluster = &figure->scene->model->clusters[indexes[i]];
		int width = cluster->name != NULL ? km_name_width(figure->scene, cluster->name)
										  : (int) strlen("Cluster 1") + (int) log10(cluster->id);

		letters = KM_MAX(letters, width);
	}
	return KM_MIN(letters, KM_MIN(limit, figure->width / 32));
}

void
km_figure_cluster(KmFigure *figure, int index, double left, double y, int letters)
{
	const KmCluster *cluster = &figure->scene->model->clusters[index];

	km_figure_badge(figure, left + 10, y, index);
	km_write(figure->out, "<text x=\"%.0f\" y=\"%.0f\">", left + 26, y + 4);
	if (cluster->name != NULL)
		km_write_name(figure->scene, figure->out, cluster->name, letters);
	else
		km_write(figure->out, "Cluster %d", cluster->id);
	km_write(figure->out, "</text>\n");
}

void
km_figure_legend(KmFigure *figure)
{
	const KmModel *model = figure->scene->model;
	int n_rows = (int) ((figure->free.bottom - figure->free.top) / LEGEND_ROW);
	int count;
	int *shown =
		km_largest_clusters(figure->scene, model->k > n_rows ? n_rows - 1 : n_rows, &count);
	int letters = km_figure_name_letters(figure, shown, count, LEGEND_NAME_LETTERS);
	double left = figure->free.right - 66 - letters * KM_LETTER;

	/* A thumbnail has no room for one, and its centres carry their ids. */
	if (figure->width < LEGEND_LEAST_WIDTH)
		return;
	for (int i = 0; i < count; i++)
	{
		double y = figure->free.top + 10 + i * LEGEND_ROW;

		km_figure_cluster(figure, shown[i], left, y, letters);
		km_write(figure->out,
				 "<text x=\"%.0f\" y=\"%.0f\" text-anchor=\"end\" fill=\"" KM_MUTED
				 "\">%s</text>\n",
				 figure->free.right, y + 4,
				 km_percent_word(km_profile_share(figure->profile, shown[i])).text);
	}
	if (count < model->k)
		km_write(figure->out,
				 "<text x=\"%.0f\" y=\"%.0f\" fill=\"" KM_MUTED "\">and %s more</text>\n",
				 left + 26, figure->free.top + 14 + count * LEGEND_ROW,
				 km_count_word(model->k - count).text);
	figure->free.right = left - PADDING;
}

void
km_figure_axis_label(KmFigure *figure, const KmAxis *axis, double x, double y, double angle,
					 double room)
{
	if (axis->label == NULL)
		return;
	km_write(figure->out,
			 "<text transform=\"translate(%.0f %.0f) rotate(%.1f)\" text-anchor=\"middle\">", x, y,
			 angle);
	km_write_name(figure->scene, figure->out, axis->label, (int) (room / KM_LETTER));
	km_write(figure->out, "</text>\n");
}

void
km_figure_axes(KmFigure *figure, const KmAxis *x, const KmAxis *y)
{
	KmBox outer = figure->free;
	KmBox *box = &figure->free;
	size_t letters = 0;

	for (int i = 0; i < y->n_ticks; i++)
		letters = KM_MAX(letters, strlen(y->words[i].text));
	box->left += y->label != NULL ? 30 + (double) letters * KM_LETTER : 0;
	box->bottom -= 42;
	km_write(figure->out, "<g font-size=\"11\" fill=\"" KM_MUTED "\">\n");
	for (int i = 0; i < x->n_ticks; i++)
	{
		double at = round(box->left + km_axis_place(x, x->ticks[i]) * (box->right - box->left));

		km_write(figure->out,
				 "<path d=\"M%.1f %.0fV%.0f\" stroke=\"" KM_GRID "\"/>"
				 "<text x=\"%.0f\" y=\"%.0f\" text-anchor=\"middle\">%s</text>\n",
				 at + 0.5, box->top, box->bottom, at, box->bottom + 17, x->words[i].text);
	}
	for (int i = 0; i < y->n_ticks; i++)
	{
		double at = round(box->bottom - km_axis_place(y, y->ticks[i]) * (box->bottom - box->top));

		km_write(figure->out,
				 "<path d=\"M%.0f %.1fH%.0f\" stroke=\"" KM_GRID "\"/>"
				 "<text x=\"%.0f\" y=\"%.0f\" text-anchor=\"end\">%s</text>\n",
				 box->left, at + 0.5, box->right, box->left - 8, at + 4, y->words[i].text);
	}
	km_write(figure->out,
			 "</g>\n<path d=\"M%.1f %.0fV%.1fH%.0f\" fill=\"none\" stroke=\"#9aa5b1\"/>\n",
			 box->left + 0.5, box->top, box->bottom + 0.5, box->right);
	km_figure_axis_label(figure, x, (box->left + box->right) / 2, outer.bottom - 2, 0,
						 outer.right - outer.left);
	km_figure_axis_label(figure, y, outer.left + 10, (box->top + box->bottom) / 2, -90,
						 outer.bottom - outer.top);
}

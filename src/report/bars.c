/*
 * The size of each cluster.
 */
#include "report/figure.h"

#define MAX_BARS 30
#define BAR_ROW 30
#define LEAST_BAR_ROW 22
#define MAX_NAME_LETTERS 28
#define MARGINS 86
#define NUMBERS_WIDTH 130

void
km_draw_sizes(KmFigure *figure)
{
	const KmModel *model = figure->scene->model;
	int limit = figure->height > 0 ? (figure->height - MARGINS) / LEAST_BAR_ROW : MAX_BARS;
	int count;
	int *shown = km_largest_clusters(figure->scene, limit, &count);
	int letters = km_figure_name_letters(figure, shown, count, MAX_NAME_LETTERS);
	KmText subtitle = {.env = figure->scene->env};
	double largest = 0;
	double left;

	km_write(&subtitle, "Training rows, and share of the weight");
	if (count < model->k)
		km_write(&subtitle, "; the %d largest", count);
	km_figure_begin(figure, "Cluster sizes", subtitle.chars, MARGINS + count * BAR_ROW);
	left = figure->free.left + 34 + letters * KM_LETTER;
	for (int i = 0; i < count; i++)
		largest = fmax(largest, km_profile_share(figure->profile, shown[i]));
	for (int i = 0; i < count; i++)
	{
		const KmCluster *cluster = &model->clusters[shown[i]];
		double share = km_profile_share(figure->profile, shown[i]);
		double width = fmax(1, (figure->free.right - NUMBERS_WIDTH - left) * share / largest);
		double y = figure->free.top + (i + 0.5) * (figure->free.bottom - figure->free.top) / count;

		km_figure_cluster(figure, shown[i], figure->free.left, y, letters);
		km_write(figure->out,
				 "<rect x=\"%.0f\" y=\"%.0f\" width=\"%.1f\" height=\"16\" rx=\"2\" fill=\"%s\"/>"
				 "<text x=\"%.0f\" y=\"%.0f\">%s <tspan fill=\"" KM_MUTED
				 "\">(%s)</tspan></text>\n",
				 left, y - 8, width, km_cluster_color(cluster->id), left + width + 8, y + 4,
				 km_count_word(cluster->summary.size).text, km_percent_word(share).text);
	}
	km_figure_end(figure);
}

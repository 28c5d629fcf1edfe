#include "core/model/model.h"

#include <stdlib.h>
#include <string.h>

typedef struct Ranked
{
	int id;
	int index;
} Ranked;

KmCenters *
km_model_centers(KmEnv *env, const KmModel *model)
{
	int dims = model->space->dims;
	KmCenters *centers = km_centers_create(env, model->k, dims);

	memcpy(centers->points, model->centers, sizeof(double) * model->k * dims);
	centers->k = model->k;
	if (model->space->metric == KM_METRIC_MANHATTAN)
		centers->norm = KM_NORM_MANHATTAN;
	centers->prices = model->prices;
	km_centers_prepare(centers);
	return centers;
}

void
km_model_encoded_center(const KmModel *model, int index, double *encoded)
{
	const KmSpace *space = model->space;

	if (model->encoded_means != NULL)
		memcpy(encoded, model->encoded_means + (size_t) index * space->encoded_width,
			   sizeof(double) * space->encoded_width);
	else
		km_space_to_encoded(space, model->centers + (size_t) index * space->dims, encoded);
}

int
km_model_find(const KmModel *model, int id)
{
	if (id >= 1 && id <= model->k && model->clusters[id - 1].id == id)
		return id - 1;
	for (int i = 0; i < model->k; i++)
	{
		if (model->clusters[i].id == id)
			return i;
	}
	return -1;
}

static int
compare_ids(const void *a, const void *b)
{
	int first = ((const Ranked *) a)->id;
	int second = ((const Ranked *) b)->id;

	return (first > second) - (first < second);
}

int *
km_model_id_order(KmEnv *env, const KmModel *model)
{
	Ranked *ranked = KM_NEW(env, Ranked, model->k);
	int *order = KM_NEW(env, int, model->k);

	for (int i = 0; i < model->k; i++)
		ranked[i] = (Ranked){model->clusters[i].id, i};
	qsort(ranked, model->k, sizeof(Ranked), compare_ids);
	for (int i = 0; i < model->k; i++)
		order[i] = ranked[i].index;
	km_free(env, ranked);
	return order;
}

void
km_announce_fewer_clusters(KmEnv *env, const KmModel *model, int wanted_k)
{
	if (model->k < wanted_k)
		km_notice(env, "found %d %s instead of %d, as there are too few distinct points", model->k,
				  model->k == 1 ? "cluster" : "clusters", wanted_k);
}

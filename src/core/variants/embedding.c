#include "core/variants/embedding.h"

#include "core/data/sample.h"
#include "core/train/training.h"

#define ROWS_PER_LANDMARK 32
/* A few passes even out the gaps that a random draw leaves. */
#define SPREADING_PASSES 4

KmPlacement
km_place_landmarks(const KmRows *rows, int count, uint64_t seed)
{
	KmEnv *env = rows->env;
	KmRandom random = {.seed = seed};
	KmRefinement refinement = {.k = KM_MIN(count, KM_MAX_CENTER_CELLS / rows->dims),
							   .max_iter = SPREADING_PASSES};
	KmRows *sample =
		km_rows_sample(rows, (int64_t) refinement.k * ROWS_PER_LANDMARK, km_random_bits(&random));
	KmData *data = km_local_data(sample);
	KmCenters *places = km_centers_create(env, refinement.k, rows->dims);
	KmStats *stats = km_stats_create(env, refinement.k, rows->dims);
	KmLandmarks *landmarks = KM_NEW_ZERO(env, KmLandmarks, 1);
	double *shares = KM_NEW(env, double, refinement.k);

	km_seed(data, KM_INIT_RANDOM, refinement.k, &random, places);
	km_refine(data, &refinement, places, stats);
	data->ops->pass(data, places, stats);
	landmarks->count = places->k;
	landmarks->input_dims = rows->dims;
	landmarks->places = KM_NEW(env, double, (size_t) places->k * rows->dims);
	for (int j = 0; j < places->k; j++)
	{
		shares[j] = stats->weight[j] / data->weight;
		for (size_t d = 0; d < (size_t) rows->dims; d++)
			landmarks->places[d * places->k + j] = km_center(places, j)[d];
	}
	km_stats_free(stats);
	data->ops->free(data);
	return (KmPlacement){landmarks, sample, places, shares};
}

KmLandmarks *
km_placement_finish(KmPlacement *placement)
{
	km_free(placement->sample->env, placement->shares);
	km_centers_free(placement->places);
	km_rows_free(placement->sample);
	return placement->landmarks;
}

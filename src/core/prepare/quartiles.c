#include "core/prepare/quartiles.h"

#include "core/base/quantile.h"
#include "core/data/sample.h"
#include "core/space/domain.h"

#define SAMPLE_CELLS 1000000
#define MIN_SAMPLE_ROWS 200
#define MAX_SAMPLE_ROWS 100000

int64_t
km_quartile_sample_rows(int width)
{
	return KM_CLAMP(SAMPLE_CELLS / width, MIN_SAMPLE_ROWS, MAX_SAMPLE_ROWS);
}

/* "unit" is the weight that counts as one row. */
static double
quantile(KmWeighted *entries, int count, double weight, double unit, double share)
{
	double rank = (weight / unit - 1) * share;
	double whole = floor(rank);
	double low = km_weighted_quantile(entries, count, (whole + 0.5) * unit / weight);
	double high;

	if (rank == whole)
		return low;
	high = km_weighted_quantile(entries, count, fmin((whole + 1.5) * unit / weight, 1));
	return low + (rank - whole) * (high - low);
}

static KmQuartiles
quartiles_of(KmWeighted *entries, int count)
{
	double weight = 0;
	double unit = 1;

	for (int i = 0; i < count; i++)
	{
		weight += entries[i].weight;
		unit = KM_MIN(unit, entries[i].weight);
	}
	unit = KM_MAX(unit, weight * 0x1p-40);
	return (KmQuartiles){quantile(entries, count, weight, unit, 0.25),
						 quantile(entries, count, weight, unit, 0.5),
						 quantile(entries, count, weight, unit, 0.75)};
}

/* Returns the number of rows, and the rows and their weights in new arrays. */
static int
fetch_sample(KmEnv *env, const KmStore *store, double **rows, double **weights)
{
	KmStore *sample = km_store_sample(store, km_quartile_sample_rows(store->width), 0);
	int count = (int) sample->n_rows;
	int64_t *positions = KM_NEW(env, int64_t, count);

	for (int row = 0; row < count; row++)
		positions[row] = row;
	*rows = KM_NEW(env, double, (size_t) count * store->width);
	*weights = KM_NEW(env, double, count);
	km_store_fetch(sample, positions, count, *rows, *weights);
	km_free(env, positions);
	km_store_free(sample);
	return count;
}

KmQuartiles *
km_quartiles(KmEnv *env, const KmSpace *space, const KmStore *store)
{
	const KmLayout *layout = &space->layout;
	KmQuartiles *quartiles = KM_NEW(env, KmQuartiles, layout->width);
	double *rows;
	double *weights;
	int count = fetch_sample(env, store, &rows, &weights);
	KmWeighted *entries = KM_NEW(env, KmWeighted, count);
	int column = 0;

	for (int i = 0; i < layout->n_features; i++)
	{
		for (int end = column + layout->features[i].width; column < end; column++)
		{
			double fill = space->fill == NULL ? 0 : space->fill[column];

			for (int row = 0; row < count; row++)
			{
				double value = rows[(size_t) row * layout->width + column];

				entries[row].value =
					km_transform(space->transforms[i], isnan(value) ? fill : value);
				entries[row].weight = weights[row];
			}
			quartiles[column] = quartiles_of(entries, count);
			km_attend(env);
		}
	}
	km_free(env, entries);
	km_free(env, weights);
	km_free(env, rows);
	return quartiles;
}

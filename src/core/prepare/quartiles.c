#include "core/prepare/quartiles.h"

#include "core/base/random.h"
#include "core/data/sample.h"
#include "core/space/domain.h"

#define SAMPLE_CELLS 1000000
#define MIN_SAMPLE_ROWS 200
#define MAX_SAMPLE_ROWS 100000

typedef struct Entry
{
	double value;
	double weight;
} Entry;

int64_t
km_quartile_sample_rows(int width)
{
	return KM_CLAMP(SAMPLE_CELLS / width, MIN_SAMPLE_ROWS, MAX_SAMPLE_ROWS);
}

/* Moves the entries below the limit to the front, counts them, and adds up their weight. */
static int
partition(Entry *entries, int count, double limit, double *weight)
{
	int n_below = 0;
	double total = 0;

	for (int i = 0; i < count; i++)
	{
		Entry entry = entries[i];
		int is_below = entry.value < limit;

		entries[i] = entries[n_below];
		entries[n_below] = entry;
		n_below += is_below;
		total += is_below * entry.weight;
	}
	*weight = total;
	return n_below;
}

/* The value that covers this position, when the sorted values are laid out by weight. */
static double
value_at(Entry *entries, int count, double position)
{
	KmRandom random = {0};

	for (;;)
	{
		double pivot = entries[km_random_below(&random, count)].value;
		double weight_below;
		double weight_equal;
		int n_passed = partition(entries, count, pivot, &weight_below);

		if (n_passed > 0 && position < weight_below)
		{
			count = n_passed;
			continue;
		}
		n_passed += partition(entries + n_passed, count - n_passed, nextafter(pivot, INFINITY),
							  &weight_equal);
		position -= weight_below + weight_equal;
		if (position < 0 || n_passed == count)
			return pivot;
		entries += n_passed;
		count -= n_passed;
	}
}

/* "unit" is the weight that counts as one row. */
static double
quantile(Entry *entries, int count, double weight, double unit, double share)
{
	double rank = (weight / unit - 1) * share;
	double whole = floor(rank);
	double low = value_at(entries, count, (whole + 0.5) * unit);

	if (rank == whole)
		return low;
	return low + (rank - whole) * (value_at(entries, count, (whole + 1.5) * unit) - low);
}

static KmQuartiles
quartiles_of(Entry *entries, int count)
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
	Entry *entries = KM_NEW(env, Entry, count);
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

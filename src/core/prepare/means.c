#include "core/prepare/prepare.h"

#include <string.h>

#include "core/prepare/sums.h"

typedef struct Summing
{
	const KmSpace *space;
	int batch_rows;
	double *weights; /* per cluster */
	double *means;
	double *encoded;
} Summing;

/* A copy of a batch.  That is smaller than sums per cluster whenever k is large. */
typedef struct Partial
{
	int *n_rows;
	int32_t *nearest;
	double *weights;
	double *raw;
} Partial;

static Partial
carve_partial(KmCarver *carver, const Summing *summing)
{
	Partial partial;

	partial.n_rows = KM_CARVE(carver, int, 1);
	partial.nearest = KM_CARVE(carver, int32_t, summing->batch_rows);
	partial.weights = KM_CARVE(carver, double, summing->batch_rows);
	partial.raw =
		KM_CARVE(carver, double, (size_t) summing->batch_rows * summing->space->layout.width);
	return partial;
}

__attribute__((nonnull)) static void
copy_batch(void *context, const KmBatch *batch, void *scratch, void *memory)
{
	const Summing *summing = context;
	Partial partial = carve_partial(&(KmCarver){memory, 0}, summing);

	*partial.n_rows = batch->n_rows;
	memcpy(partial.nearest, batch->nearest, sizeof(int32_t) * batch->n_rows);
	memcpy(partial.weights, batch->weights, sizeof(double) * batch->n_rows);
	memcpy(partial.raw, batch->raw, sizeof(double) * batch->n_rows * summing->space->layout.width);
}

__attribute__((nonnull)) static void
add_batch(void *context, int64_t batch_index, void *memory)
{
	const Summing *summing = context;
	const KmSpace *space = summing->space;
	Partial partial = carve_partial(&(KmCarver){memory, 0}, summing);

	for (int row = 0; row < *partial.n_rows; row++)
	{
		const double *values = partial.raw + (size_t) row * space->layout.width;
		size_t cluster = partial.nearest[row];

		if (space->encodes)
		{
			km_space_encode(space, values, summing->encoded);
			values = summing->encoded;
		}
		if (partial.weights[row] == 0)
			continue;
		summing->weights[cluster] += partial.weights[row];
		km_sum_kernels()->move_toward(summing->means + cluster * space->encoded_width, values,
									  partial.weights[row] / summing->weights[cluster],
									  space->encoded_width);
	}
}

double *
km_encoded_means(const KmRows *rows, const KmCenters *centers)
{
	KmEnv *env = rows->env;
	const KmSpace *space = rows->space;
	size_t width = space->encoded_width;
	Summing summing = {
		.space = space,
		.batch_rows = rows->batch_rows,
		.weights = KM_NEW_ZERO(env, double, centers->k),
		.means = KM_NEW_ZERO(env, double, (width * centers->k)),
		.encoded = KM_NEW(env, double, width),
	};
	KmScan scan = {
		.context = &summing,
		.centers = centers,
		.wants_raw = true,
		.operations_per_row = 3.0 * space->encoded_width,
		.map = copy_batch,
		.fold = add_batch,
	};
	KmCarver carver = {0};

	carve_partial(&carver, &summing);
	scan.partial_size = carver.used;
	km_scan(rows, &scan);

	for (int cluster = 0; cluster < centers->k; cluster++)
	{
		if (summing.weights[cluster] == 0)
			memcpy(summing.means + cluster * width, space->mean, sizeof(double) * width);
	}
	km_free(env, summing.encoded);
	km_free(env, summing.weights);
	return summing.means;
}

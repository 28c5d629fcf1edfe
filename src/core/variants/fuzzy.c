/*
 * Fuzzy c-means (Bezdek, 1981): every row pulls every centre, by a power of its membership.
 */
#include <string.h>

#include "core/variants/fuzzy_kernel.h"
#include "core/variants/method.h"
#include "core/variants/start.h"

/* The steps are short and keep their direction, so longer ones save passes. */
#define OVERSHOOT 0.3

typedef struct Fuzzy
{
	KmMethod method;
	KmFuzzyCenters centers;
} Fuzzy;

static size_t
sums_size(const KmFuzzyCenters *centers)
{
	return sizeof(double) * (KM_FUZZY_PULL + centers->dims) * centers->stride;
}

static void
add_batch(const KmData *data, const KmCenters *centers, const KmBatch *batch, void *scratch,
		  KmStats *stats)
{
	const KmFuzzyCenters *columns = &((const Fuzzy *) data)->centers;
	size_t stride = columns->stride;
	double *sums = memset(scratch, 0, sums_size(columns));

	km_fuzzy_kernels()->add(columns, batch, sums);
	for (size_t j = 0; j < (size_t) centers->k; j++)
	{
		stats->size[j] = batch->n_rows;
		stats->weight[j] = sums[KM_FUZZY_WEIGHT * stride + j];
		stats->cost[j] = sums[KM_FUZZY_COST * stride + j];
		for (int d = 0; d < centers->dims; d++)
			stats->pull[j * centers->dims + d] = sums[(KM_FUZZY_PULL + d) * stride + j];
	}
}

static void
pass(KmData *data, const KmCenters *centers, KmStats *stats)
{
	KmFuzzyCenters *columns = &((Fuzzy *) data)->centers;

	columns->k = centers->k;
	columns->stride = KM_ROUND_UP(centers->k, 8);
	columns->dims = centers->dims;
	columns->columns = KM_NEW_ZERO(data->env, double, (size_t) columns->stride * centers->dims);
	for (int j = 0; j < centers->k; j++)
	{
		for (int d = 0; d < centers->dims; d++)
			columns->columns[(size_t) d * columns->stride + j] = km_center(centers, j)[d];
	}
	km_scan_stats(data, centers,
				  (KmStatsScan){.add = add_batch, .scratch_size = sums_size(columns)}, stats);
	km_free(data->env, columns->columns);
}

static void
refine_on(KmTraining *training, const KmRows *rows)
{
	Fuzzy *fuzzy = km_method_create(sizeof(Fuzzy), rows, pass);
	KmRefinement refinement = km_method_refinement(training->plan, rows);

	fuzzy->centers.fuzziness = training->plan->fuzziness;
	refinement.overshoot = OVERSHOOT;
	km_run_method(training, &fuzzy->method.data, refinement);
}

void
km_train_fuzzy(KmTraining *training)
{
	const KmRows *rows = training->data->rows;
	KmRows *sample = km_start_sample(training);
	bool is_given = training->centers->k == training->plan->k;

	km_start_plainly(training, sample);
	if (!is_given && sample->n_rows < rows->n_rows / 2)
		refine_on(training, sample);
	km_rows_free(sample);
	refine_on(training, rows);
}

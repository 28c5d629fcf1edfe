/*
 * The Huber M-estimator, by reweighing: a row past "delta" pulls as if it lay at that distance.
 */
#include <math.h>

#include "core/variants/method.h"
#include "core/variants/row_costs.h"
#include "core/variants/start.h"

/* On a line, twice the median distance is the customary 1.345 standard deviations. */
#define DELTA_PER_MEDIAN 2

typedef struct Huber
{
	KmMethod method;
	double delta;
} Huber;

static void
add_batch(const KmData *data, const KmCenters *centers, const KmBatch *batch, void *scratch,
		  KmStats *stats)
{
	double delta = ((const Huber *) data)->delta;

	for (int i = 0; i < batch->n_rows; i++)
	{
		double weight = batch->weights[i];
		double cost = batch->cost[i];

		if (cost > delta * delta)
		{
			double distance = sqrt(cost);

			/* Their product is the loss, delta * (2 * distance - delta). */
			weight *= delta / distance;
			cost = distance * (2 * distance - delta);
		}
		km_stats_add(stats, centers, batch->nearest[i], batch->points + (size_t) i * data->dims,
					 weight, cost);
	}
}

static void
pass(KmData *data, const KmCenters *centers, KmStats *stats)
{
	km_scan_stats(data, centers, (KmStatsScan){.add = add_batch, .assigns = true}, stats);
}

KmData *
km_huber_data(const KmRows *rows, double delta)
{
	Huber *huber = km_method_create(sizeof(Huber), rows, pass);

	huber->delta = delta;
	return &huber->method.data;
}

void
km_train_huber(KmTraining *training)
{
	const KmPlan *plan = training->plan;
	const KmRows *rows = training->data->rows;
	KmRows *sample = km_start_sample(training);
	double delta = plan->huber_delta;

	km_start_robustly(training, sample);
	if (delta == 0)
		delta = DELTA_PER_MEDIAN * km_median_distance(sample, training->centers);
	km_rows_free(sample);
	km_run_method(training, km_huber_data(rows, delta), km_method_refinement(plan, rows));
}

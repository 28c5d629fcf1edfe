/*
 * The options of one call, resolved and checked once, then immutable.
 */
#ifndef KM_PLAN_H
#define KM_PLAN_H

#include "core/space/layout.h"
#include "core/space/metric.h"

typedef enum KmAlgorithm
{
	KM_ALGORITHM_AUTO,
	KM_ALGORITHM_LLOYD,
	KM_ALGORITHM_MINIBATCH,
	KM_ALGORITHM_MEDOIDS,
	KM_ALGORITHM_FUZZY,
	KM_ALGORITHM_KERNEL,
	KM_ALGORITHM_SPECTRAL
} KmAlgorithm;

typedef enum KmEffort
{
	KM_EFFORT_LOW,
	KM_EFFORT_NORMAL,
	KM_EFFORT_HIGH
} KmEffort;

typedef enum KmInitMethod
{
	KM_INIT_PLUS_PLUS,
	KM_INIT_RANDOM,
	KM_INIT_CURRENT
} KmInitMethod;

typedef enum KmKernel
{
	KM_KERNEL_RBF,
	KM_KERNEL_POLYNOMIAL
} KmKernel;

typedef enum KmMissing
{
	KM_MISSING_SKIP,
	KM_MISSING_IMPUTE,
	KM_MISSING_ERROR,
	KM_MISSING_VALUES /* by feature name; a row that lacks another feature is skipped */
} KmMissing;

typedef enum KmPromotion
{
	KM_PROMOTE_ALWAYS,
	KM_PROMOTE_NEVER,
	KM_PROMOTE_IF_BETTER
} KmPromotion;

/* Where zero is no valid value, it means "not given": none, or taken from the data. */
typedef struct KmPlan
{
	int k;
	KmAlgorithm algorithm;
	KmMetric metric;
	KmEffort effort;
	uint64_t seed;
	int threads;

	KmInitMethod init_method;
	double *init_centers; /* encoded rows (see space.h), or NULL */
	int n_init_centers;
	int init_centers_width;
	int n_init;
	int max_iter;
	double tol;
	int extra_center_factor;

	int mini_batch_size;
	int epochs;
	double half_life_time_size;

	double fuzziness;
	KmKernel kernel;
	double gamma;
	int n_neighbors;
	double huber_delta;
	int64_t min_size;
	int64_t max_size;
	double max_radius;
	double trim;

	KmMissing missing;
	int n_categorical;
	char **categorical;

	KmPromotion promote;
	int64_t min_rows;
	int keep_versions;
} KmPlan;

/* Every option at its default. */
extern KmPlan km_default_plan(int k);

#endif

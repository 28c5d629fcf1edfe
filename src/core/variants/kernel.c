/*
 * Kernel k-means as a space: the leading principal components of the kernel's feature space,
 * estimated from weighted landmarks (Nystrom's method, with k-means landmarks as in Zhang and Kwok,
 * 2010).
 */
#include <math.h>

#include "core/linear/eigen.h"
#include "core/variants/embedding.h"

#define MIN_LANDMARKS 128
#define MAX_LANDMARKS 512
#define LANDMARKS_PER_CENTER 4
#define MIN_DIMS 16
#define DIMS_PER_CENTER 2
/* Smaller eigenvalues, as a share of the largest, are mostly rounding. */
#define LEAST_EIGENVALUE 1e-13
/* Two typical rows then have a likeness of about e to minus twice this. */
#define RBF_GAMMA_TIMES_VARIANCE 2

/* The mean squared distance of the landmarks from their mean, or else from the origin. */
static double
mean_square(const KmPlacement *placement, bool is_centered)
{
	const KmLandmarks *landmarks = placement->landmarks;
	double total = 0;

	for (size_t d = 0; d < (size_t) landmarks->input_dims; d++)
	{
		const double *column = landmarks->places + d * landmarks->count;
		double mean = 0;

		for (int j = 0; j < landmarks->count && is_centered; j++)
			mean += placement->shares[j] * column[j];
		for (int j = 0; j < landmarks->count; j++)
			total += placement->shares[j] * (column[j] - mean) * (column[j] - mean);
	}
	return total;
}

static double
choose_gamma(const KmPlan *plan, const KmPlacement *placement)
{
	bool is_rbf = plan->kernel == KM_KERNEL_RBF;
	double gamma = (is_rbf ? RBF_GAMMA_TIMES_VARIANCE : 1) / mean_square(placement, is_rbf);

	return isfinite(gamma) ? gamma : 1;
}

/* The kernel between landmarks, with each row and column times the root of its share. */
static double *
weighted_gram(KmEnv *env, const KmPlacement *placement)
{
	const KmLandmarks *landmarks = placement->landmarks;
	int count = landmarks->count;
	double *gram = KM_NEW(env, double, count *count);
	void *scratch = km_alloc(env, km_landmarks_scratch_size(landmarks));

	for (int i = 0; i < count; i++)
	{
		KmLikenesses like =
			km_landmarks_compare(landmarks, km_center(placement->places, i), scratch);

		for (int j = 0; j < count; j++)
			gram[i * count + j] =
				like.values[j] * sqrt(placement->shares[i] * placement->shares[j]);
		km_attend(env);
	}
	km_free(env, scratch);
	return gram;
}

KmLandmarks *
km_kernel_landmarks(const KmPlan *plan, const KmRows *rows)
{
	KmEnv *env = rows->env;
	KmPlacement placement = km_place_landmarks(
		rows, KM_CLAMP(plan->k * LANDMARKS_PER_CENTER, MIN_LANDMARKS, MAX_LANDMARKS), plan->seed);
	KmLandmarks *landmarks = placement.landmarks;
	int count = landmarks->count;
	int dims = KM_MIN(count, KM_MAX(MIN_DIMS, plan->k * DIMS_PER_CENTER));
	double *values = KM_NEW(env, double, dims);
	double *vectors = KM_NEW(env, double, dims *count);
	double *gram;

	dims = KM_MIN(dims, KM_MAX_CENTER_CELLS / plan->k);
	landmarks->likeness = plan->kernel == KM_KERNEL_RBF ? KM_LIKENESS_RBF : KM_LIKENESS_POLYNOMIAL;
	landmarks->gamma = plan->gamma > 0 ? plan->gamma : choose_gamma(plan, &placement);
	gram = weighted_gram(env, &placement);
	km_eigen_symmetric(env, gram, count, dims, values, vectors);
	while (dims > 1 && values[dims - 1] < values[0] * LEAST_EIGENVALUE)
		dims--;

	landmarks->dims = dims;
	landmarks->images = KM_NEW(env, double, count *dims);
	for (int j = 0; j < count; j++)
	{
		for (int d = 0; d < dims; d++)
			landmarks->images[j * dims + d] =
				vectors[d * count + j] * sqrt(placement.shares[j] / values[d]);
	}
	km_free(env, gram);
	km_free(env, values);
	km_free(env, vectors);
	return km_placement_finish(&placement);
}

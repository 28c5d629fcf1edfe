#include "core/plan/limits.h"

int
km_most_centers(int64_t dims)
{
	return (int) KM_MIN(KM_MAX_K, KM_MAX_CENTER_CELLS / KM_MAX(dims, 1));
}

void
km_refuse_components(KmEnv *env, int dims)
{
	km_fail(env, KM_ERROR_LIMIT, "Keep fewer components.",
			"option \"pca\" can keep at most %d components of %d dimensions",
			KM_MAX_CENTER_CELLS / dims, dims);
}

void
km_check_limits(KmEnv *env, const KmPlan *plan, int64_t dims)
{
	int most_centers = km_most_centers(dims);

	km_check_shape(env, KM_MAX(plan->k, 1), dims);
	if (plan->algorithm == KM_ALGORITHM_SPECTRAL && plan->k > KM_MAX_SPECTRAL_K)
		km_fail(env, KM_ERROR_LIMIT, NULL,
				"k of %d exceeds the limit of %d for spectral clustering", plan->k,
				KM_MAX_SPECTRAL_K);
	if ((plan->min_size > 0 || plan->max_size > 0) && plan->k > KM_MAX_SIZED_K)
		km_fail(env, KM_ERROR_LIMIT, NULL,
				"k of %d exceeds the limit of %d under min_size or max_size", plan->k,
				KM_MAX_SIZED_K);
	if (plan->k * plan->extra_center_factor > most_centers)
		km_fail(env, KM_ERROR_LIMIT, "Use a smaller extra_center_factor.",
				"k times extra_center_factor exceeds the limit of %d centres", most_centers);
	if (KM_MIN((int64_t) plan->pca, dims) * dims > KM_MAX_CENTER_CELLS)
		km_refuse_components(env, (int) dims);
}

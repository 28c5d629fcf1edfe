#include "core/variants/variants.h"

#include "core/variants/embedding.h"
#include "core/variants/method.h"

KmTrainer
km_variant_trainer(const KmPlan *plan)
{
	if (plan->algorithm == KM_ALGORITHM_MEDOIDS)
		return km_train_medoids;
	if (plan->algorithm == KM_ALGORITHM_FUZZY)
		return km_train_fuzzy;
	if (plan->min_size > 0 || plan->max_size > 0)
		return km_train_sized;
	if (plan->max_radius > 0)
		return km_train_within_radius;
	if (plan->metric == KM_METRIC_MANHATTAN)
		return km_train_medians;
	if (plan->metric == KM_METRIC_HUBER)
		return km_train_huber;
	return plan->trim > 0 ? km_train_trimmed : NULL;
}

void
km_fit_landmarks(KmEnv *env, const KmPlan *plan, const KmStore *store, KmSpace *space)
{
	KmRows *rows;

	if (plan->algorithm != KM_ALGORITHM_KERNEL && plan->algorithm != KM_ALGORITHM_SPECTRAL)
		return;
	km_set_phase(env, "placing landmarks");
	rows = km_rows_create((KmStore *) store, space);
	space->landmarks = plan->algorithm == KM_ALGORITHM_KERNEL ? km_kernel_landmarks(plan, rows)
															  : km_spectral_landmarks(plan, rows);
	km_rows_free(rows);
	km_space_finish(space);
}

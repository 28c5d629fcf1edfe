/*
 * Comparing numbers of clusters.
 *
 * Centres are found on one sample, each k starting from those of the k before.
 */
#ifndef KM_CHOOSE_H
#define KM_CHOOSE_H

#include "core/data/store.h"
#include "core/plan/plan.h"

#define KM_DEFAULT_K_MIN 2
#define KM_DEFAULT_K_MAX 12

/*
 * The k to use when the user gives none: the one that choose_k recommends in its default range,
 * moved as far as plan's size limits need.  It is 1 if the rows are all alike.  Takes the arguments
 * of km_fit, and fails as that does; plan->k is ignored.
 */
extern int km_recommend_k(KmEnv *env, const KmPlan *plan, const KmLayout *layout, KmStore *store);

#endif

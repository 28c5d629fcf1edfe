/*
 * Comparing numbers of clusters.
 *
 * Centres are found on one sample, each k starting from those of the k before.  The elbow and the
 * recommendation depend on that sample alone; docs/judging.md gives their rules.
 */
#ifndef KM_CHOOSE_H
#define KM_CHOOSE_H

#include "core/data/rows.h"
#include "core/plan/plan.h"

#define KM_DEFAULT_K_MIN 2
#define KM_DEFAULT_K_MAX 12
#define KM_MAX_CANDIDATES 500
#define KM_CHOICE_SILHOUETTE_ROWS 5000

/* A score that has no value is NaN. */
typedef struct KmCandidate
{
	int k;
	double inertia;
	double explained_share;
	double smallest_share;
	double silhouette;
	double davies_bouldin;
	double calinski_harabasz;
	double gap;
	double gap_se;
	bool is_elbow;
	bool recommended;
} KmCandidate;

/* In order of k.  It ends early, or is empty, if the rows have too few distinct points. */
typedef struct KmChoice
{
	int count;
	KmCandidate *candidates;
} KmChoice;

/* The space in which to compare values of k up to "k_max".  Fails as km_fit does. */
extern KmSpace *km_choice_space(KmEnv *env, const KmPlan *plan, const KmLayout *layout,
								const KmStore *store, int k_max);

/* "rows" has some weight, and is seen through a space of the plan's metric. */
extern KmChoice km_choose_k(const KmPlan *plan, const KmRows *rows, int k_min, int k_max);

/*
 * The k to use when the user gives none: the one that km_choose_k recommends in its default range,
 * moved as far as the plan's size limits need.  It is 1 if the rows are all alike.  Takes the
 * arguments of km_fit, and fails as that does; plan->k is ignored.
 */
extern int km_recommend_k(KmEnv *env, const KmPlan *plan, const KmLayout *layout, KmStore *store);

#endif

/*
 * Whatever km_coreset_unpack accepts must be safe to merge, thin and fit.
 */
#include "core/fit/fit.h"
#include "core/stream/estimate.h"
#include "core/stream/transfer.h"

#include "harness.h"

extern int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static char *colors[] = {"blue", "red"};
static KmFeature features[] = {
	{.name = "x", .kind = KM_FEATURE_NUMBER, .width = 1},
	{.name = "c", .kind = KM_FEATURE_CATEGORY, .width = 1, .n_categories = 2, .categories = colors},
};
static const KmLayout layout = {.n_features = 2, .features = features, .width = 2};

static void
use_state(KmEnv *env, const uint8_t *bytes, size_t size)
{
	KmPlan plan = km_default_plan(2);
	KmCoreset *other;
	KmCoreset *coreset;
	KmStore *store;
	KmModel *model;

	plan.missing = KM_MISSING_IMPUTE;
	other = km_coreset_unpack(env, &plan, &layout, (const char *) bytes, size);
	coreset = km_coreset_create(env, &plan, &layout, other->is_weighted);
	km_coreset_merge(coreset, other);
	km_coreset_merge(coreset, other);
	km_coreset_shrink(coreset, 1024);
	store = km_coreset_store(env, coreset);
	model = km_fit(env, &plan, &layout, store);
	if (coreset->is_sample)
		km_estimate_summaries(coreset, store, model);
}

int
LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	jmp_buf catcher;

	test_catcher = &catcher;
	if (setjmp(catcher) == 0)
		use_state(test_env((size_t) 1 << 24, 1), bytes, size);
	test_catcher = NULL;
	test_free_envs();
	return 0;
}

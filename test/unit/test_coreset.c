#include <string.h>

#include "core/fit/fit.h"
#include "core/stream/estimate.h"
#include "core/stream/transfer.h"

#include "harness.h"

#define BUDGET ((size_t) 128 * 1024)
#define N_ROWS 100000

static KmFeature features[] = {{.name = "x", .kind = KM_FEATURE_NUMBER, .width = 1},
							   {.name = "y", .kind = KM_FEATURE_NUMBER, .width = 1}};
static const KmLayout layout = {.n_features = 2, .features = features, .width = 2};

static KmPlan
plan_of(int k, KmScale scale)
{
	KmPlan plan = km_default_plan(k);

	plan.scale = scale;
	return plan;
}

static double *
noise(void)
{
	return test_blobs(test_env(0, 1), N_ROWS, 2, 1, 0, 1);
}

static KmCoreset *
coreset_of(const KmPlan *plan, const double *rows, const double *weights, size_t n_rows)
{
	KmCoreset *coreset = km_coreset_create(test_env(BUDGET, 1), plan, &layout, weights != NULL);

	for (size_t row = 0; row < n_rows; row++)
		km_coreset_add(coreset, rows + 2 * row, weights != NULL ? weights[row] : 1);
	return coreset;
}

static KmModel *
fit(const KmCoreset *coreset)
{
	KmEnv *env = test_env((size_t) 1 << 30, 1);
	KmStore *store = km_coreset_store(env, coreset);
	KmModel *model = km_fit(env, coreset->plan, &layout, store);

	if (coreset->is_sample)
		km_estimate_summaries(coreset, store, model);
	return model;
}

static const KmSummary *
summary_of(const KmModel *model, int id)
{
	return &model->clusters[km_model_find(model, id)].summary;
}

static double
center_of(const KmModel *model, int id, int column)
{
	double center[2];

	km_model_encoded_center(model, km_model_find(model, id), center);
	return center[column];
}

static void
rows_within_the_budget_are_all_kept_in_order(void)
{
	KmPlan plan = plan_of(2, KM_SCALE_NONE);
	double *rows = noise();
	KmCoreset *coreset = coreset_of(&plan, rows, NULL, 4000);
	KmStore *store = km_coreset_store(coreset->env, coreset);
	double fetched[6];

	CHECK(!coreset->is_sample && store->n_rows == 4000 && !store->is_weighted);
	km_store_fetch(store, (int64_t[]){0, 1024, 3999}, 3, fetched, NULL);
	CHECK(fetched[0] == rows[0] && fetched[2] == rows[2048] && fetched[5] == rows[7999]);
}

static void
sorted_rows_keep_their_sizes_in_bounded_memory(void)
{
	KmPlan plan = plan_of(4, KM_SCALE_NONE);
	double *rows = noise();
	KmCoreset *coreset;
	KmModel *model;
	int64_t n_rows = 0;

	for (size_t row = 0; row < N_ROWS; row++)
		rows[2 * row] += row < 40000 ? 100 : row < 70000 ? 200 : row < 90000 ? 300 : 400;
	coreset = coreset_of(&plan, rows, NULL, N_ROWS);
	model = fit(coreset);

	CHECK(coreset->is_sample && test_peak_memory(coreset->env) < 8 * BUDGET);
	for (int id = 1; id <= 4; id++)
	{
		double size = 50000 - 10000 * id;

		CHECK_NEAR(center_of(model, id, 0), 100 * id, 0.25);
		CHECK_NEAR((double) summary_of(model, id)->size, size, 0.05 * size);
		CHECK_NEAR(summary_of(model, id)->reach, sqrt(-2 * log(0.01)), 0.6);
		n_rows += summary_of(model, id)->size;
	}
	CHECK(n_rows == N_ROWS && model->n_rows == N_ROWS);
	CHECK_NEAR(model->inertia / N_ROWS, 2, 0.15);
}

/* They lie at the overall mean, and one row that is far farther must not crowd them out. */
static void
rare_rows_survive_wherever_they_come(void)
{
	for (size_t first = 0; first < N_ROWS; first += 33300)
	{
		KmPlan plan = plan_of(4, KM_SCALE_NONE);
		double *rows = noise();
		KmModel *model;

		for (size_t row = 0; row < N_ROWS; row++)
			rows[2 * row] += row >= first && row < first + 5 ? 0 : row % 2 ? 1000 : -1000;
		rows[2 * 50 + 1] = 1e12;
		model = fit(coreset_of(&plan, rows, NULL, N_ROWS));
		CHECK(summary_of(model, 3)->size == 5 && summary_of(model, 4)->size == 1);
		CHECK_NEAR(center_of(model, 3, 0), 0, 2);
	}
}

/* The rare rows are far only once y is standardised, and y may show no spread before they come. */
static void
rare_rows_survive_in_a_tiny_or_constant_feature(void)
{
	for (int is_constant = 0; is_constant <= 1; is_constant++)
	{
		KmPlan plan = plan_of(3, KM_SCALE_STANDARD);
		double *rows = noise();
		KmModel *model;

		for (size_t row = 0; row < N_ROWS; row++)
		{
			rows[2 * row] = 1e6 * (rows[2 * row] + (row % 2 ? 50 : 0));
			rows[2 * row + 1] *= is_constant ? 0 : 1e-9;
			rows[2 * row + 1] += row > 60000 && row % 10000 == 1 ? 1e-5 : 0;
		}
		model = fit(coreset_of(&plan, rows, NULL, N_ROWS));
		CHECK(summary_of(model, 3)->size == 4);
		CHECK_NEAR(center_of(model, 3, 1), 1e-5, 1e-8);
	}
}

static void
feature_may_be_missing_from_all_early_rows(void)
{
	KmPlan plan = plan_of(1, KM_SCALE_STANDARD);
	double *rows = noise();

	plan.missing = KM_MISSING_IMPUTE;
	for (size_t row = 0; row < N_ROWS; row++)
		rows[2 * row + 1] = row < 60000 ? NAN : rows[2 * row + 1] + 70;
	CHECK_NEAR(center_of(fit(coreset_of(&plan, rows, NULL, N_ROWS)), 1, 1), 70, 0.15);
}

static void
weights_count_for_centers_and_rows_for_sizes(void)
{
	KmPlan plan = plan_of(2, KM_SCALE_NONE);
	double *rows = noise();
	double *weights = noise();
	KmModel *model;

	for (size_t row = 0; row < N_ROWS; row++)
	{
		rows[2 * row] += row < 70000 ? (row < 40000 ? 20 : 0) : 100;
		weights[row] = row < 40000 ? 0 : row < 70000 ? 1 : 3;
	}
	model = fit(coreset_of(&plan, rows, weights, N_ROWS));
	CHECK_NEAR(center_of(model, 2, 0), 0, 0.2);
	CHECK_NEAR((double) summary_of(model, 2)->size, 70000, 2500);
	CHECK_NEAR(summary_of(model, 2)->weight, 30000, 1500);
	CHECK_NEAR(summary_of(model, 1)->weight + summary_of(model, 2)->weight, 120000, 1e-6);
}

static void
equal_rows_merge_without_loss(void)
{
	KmPlan plan = plan_of(1, KM_SCALE_NONE);
	double *rows = noise();
	double *weights = noise();
	double sum = 0;
	double weight = 0;
	KmModel *model;

	plan.missing = KM_MISSING_IMPUTE;
	for (size_t row = 0; row < N_ROWS; row++)
	{
		rows[2 * row] = round(10 * rows[2 * row]) / 10;
		rows[2 * row + 1] = row % 3 ? NAN : 1;
		weights[row] = (double) (row % 5);
		sum += weights[row] * rows[2 * row];
		weight += weights[row];
	}
	model = fit(coreset_of(&plan, rows, weights, N_ROWS));
	CHECK_NEAR(center_of(model, 1, 0), sum / weight, 1e-12);
	CHECK(summary_of(model, 1)->size == N_ROWS);
}

static void
half_life_keeps_the_latest_rows(void)
{
	KmPlan plan = plan_of(1, KM_SCALE_NONE);
	double *rows = noise();

	/* The mean age of a row, by faded weight, is the half-life over ln 2. */
	plan.half_life_time_size = 100;
	for (size_t row = 0; row < N_ROWS; row++)
		rows[2 * row] = (double) row;
	CHECK_NEAR(center_of(fit(coreset_of(&plan, rows, NULL, N_ROWS)), 1, 0), N_ROWS - 100 / log(2),
			   5);
}

static KmCoreset *
unpack(const KmPlan *plan, const char *bytes, size_t size)
{
	return km_coreset_unpack(test_env(BUDGET, 1), plan, &layout, bytes, size);
}

static char *
pack(const KmCoreset *coreset, size_t *size)
{
	char *bytes = km_alloc(coreset->env, *size = km_coreset_packed_size(coreset));

	km_coreset_pack(coreset, bytes);
	return bytes;
}

static void
parts_travel_and_merge(void)
{
	static const size_t starts[] = {0, 0, 3, 60000, N_ROWS};
	KmPlan plan = plan_of(3, KM_SCALE_NONE);
	double *rows = noise();
	KmCoreset *whole = coreset_of(&plan, rows, NULL, 0);
	KmModel *model;

	for (size_t row = 0; row < N_ROWS; row++)
		rows[2 * row] += row < 3 ? 5000 : row < 60000 ? 0 : 100;
	for (int i = 0; i < 4; i++)
	{
		size_t size;
		char *bytes =
			pack(coreset_of(&plan, rows + 2 * starts[i], NULL, starts[i + 1] - starts[i]), &size);

		km_coreset_merge(whole, unpack(&plan, bytes, size));
	}
	km_coreset_shrink(whole, BUDGET / 2);
	model = fit(whole);
	CHECK(whole->closed_size <= BUDGET / 2 && model->n_rows == N_ROWS);
	CHECK_NEAR((double) summary_of(model, 1)->size, 60000, 2500);
	CHECK(summary_of(model, 3)->size == 3);
}

static void
damaged_bytes_are_refused(void)
{
	KmPlan plan = plan_of(1, KM_SCALE_NONE);
	size_t size;
	char *bytes = pack(coreset_of(&plan, (double[]){1, 2, 3, 4}, (double[]){1, 2}, 2), &size);

	for (volatile size_t length = 0; length < size; length++)
		CHECK_FAILS(unpack(&plan, bytes, length), KM_ERROR_DAMAGED);

	/* The bytes end with four cells, and two tags of three numbers. */
	for (volatile size_t back = 1; back <= 10; back++)
	{
		char *copy = km_copy(test_env(0, 1), bytes, size);

		memcpy(copy + size - back * sizeof(double), &(double){NAN}, sizeof(double));
		CHECK_FAILS(unpack(&plan, copy, size), KM_ERROR_DAMAGED);
	}
}

static void
size_limits_refuse_a_sample(void)
{
	KmPlan plan = plan_of(2, KM_SCALE_NONE);

	plan.max_size = N_ROWS;
	CHECK_FAILS(coreset_of(&plan, noise(), NULL, N_ROWS), KM_ERROR_LIMIT);
}

/* Half of the rows have no weight, and lie far from the rest. */
static void
rows_without_weight_do_not_stretch_the_reach(void)
{
	KmPlan plan = plan_of(1, KM_SCALE_NONE);
	double *rows = noise();
	double *weights = noise();

	for (size_t row = 0; row < N_ROWS; row++)
	{
		weights[row] = (double) (row % 2);
		rows[2 * row] += row % 2 ? 0 : 1000;
	}
	rows[2 * 51] = 30;
	CHECK_NEAR(summary_of(fit(coreset_of(&plan, rows, weights, N_ROWS)), 1)->reach,
			   sqrt(-2 * log(0.01)), 0.6);
}

void
run_tests(void)
{
	RUN(rows_within_the_budget_are_all_kept_in_order);
	RUN(sorted_rows_keep_their_sizes_in_bounded_memory);
	RUN(rare_rows_survive_wherever_they_come);
	RUN(rare_rows_survive_in_a_tiny_or_constant_feature);
	RUN(feature_may_be_missing_from_all_early_rows);
	RUN(weights_count_for_centers_and_rows_for_sizes);
	RUN(equal_rows_merge_without_loss);
	RUN(half_life_keeps_the_latest_rows);
	RUN(parts_travel_and_merge);
	RUN(damaged_bytes_are_refused);
	RUN(size_limits_refuse_a_sample);
	RUN(rows_without_weight_do_not_stretch_the_reach);
}

#include "harness.h"

#include <math.h>
#include <string.h>

#include "core/base/random.h"
#include "core/linear/eigen.h"
#include "core/linear/matrix.h"

#define MEMORY ((size_t) 64 << 20)

static double *
random_values(KmEnv *env, int count, uint64_t seed)
{
	double *values = KM_NEW(env, double, count);

	for (int i = 0; i < count; i++)
		values[i] = km_hash_uniform(seed, i) - 0.5;
	return values;
}

/* A dense matrix with these eigenvalues: their diagonal, reflected in a random plane. */
static double *
matrix_of(KmEnv *env, const double *values, int n)
{
	double *normal = random_values(env, n, n);
	double *matrix = KM_NEW_ZERO(env, double, (n * n));
	double squares = 0;

	for (int i = 0; i < n; i++)
		squares += normal[i] * normal[i];
	for (int i = 0; i < n; i++)
		for (int j = 0; j < n; j++)
			for (int m = 0; m < n; m++)
				matrix[i * n + j] += ((i == m) - 2 * normal[i] * normal[m] / squares) *
									 ((j == m) - 2 * normal[j] * normal[m] / squares) * values[m];
	return matrix;
}

static void
check_pairs(const double *matrix, int n, int count, const double *values, const double *vectors,
			double tolerance)
{
	double worst_residual = 0;
	double worst_angle = 0;

	for (int rank = 0; rank < count; rank++)
	{
		const double *vector = vectors + (size_t) rank * n;

		for (int i = 0; i < n; i++)
			worst_residual =
				fmax(worst_residual, fabs(km_matrix()->dot(matrix + (size_t) i * n, vector, n) -
										  values[rank] * vector[i]));
		for (int other = 0; other <= rank; other++)
			worst_angle =
				fmax(worst_angle, fabs(km_matrix()->dot(vectors + (size_t) other * n, vector, n) -
									   (other == rank)));
	}
	CHECK_NEAR(worst_residual, 0, tolerance);
	CHECK_NEAR(worst_angle, 0, 1e-12);
}

static void
check_dense(KmEnv *env, const double *expected, int n, double size)
{
	double *matrix = matrix_of(env, expected, n);
	double *values = KM_NEW(env, double, n);
	double *vectors = KM_NEW(env, double, (n * n));

	km_eigen_symmetric(env, km_copy(env, matrix, sizeof(double) * n * n), n, n, values, vectors);
	for (int i = 0; i < n; i++)
		CHECK_NEAR(values[i], expected[i], 1e-13 * size);
	check_pairs(matrix, n, n, values, vectors, 1e-13 * size);
}

static void
dense_solver_finds_known_spectra(void)
{
	KmEnv *env = test_env(MEMORY, 1);
	static const int sizes[] = {1, 2, 3, 17, 50};
	double expected[50];

	for (int s = 0; s < 5; s++)
	{
		for (int i = 0; i < sizes[s]; i++)
			expected[i] = 10 - i;
		check_dense(env, expected, sizes[s], 40);
	}
	check_dense(env, (double[]){5, 5, 5, 1, 1, 0, 0, 0}, 8, 5);
	check_dense(env, (double[]){0, 0, 0}, 3, 0);
	check_dense(env, (double[]){3e240, 2e240, 1}, 3, 3e240);
	check_dense(env, (double[]){3e-240, 2e-240, 0}, 3, 3e-240);
}

static void
multiply_dense(void *context, const double *columns, int count, double *images)
{
	memset(images, 0, sizeof(double) * 60 * count);
	km_matrix()->add_product(images, (KmStrided){context, 60, 1}, columns, 60, 60, count);
}

static void
iteration_finds_leading_vectors(void)
{
	KmEnv *env = test_env(MEMORY, 1);

	/* The last two leave the wanted subspace partly, then wholly, without variance. */
	static const int ranks[] = {60, 3, 0};

	for (int r = 0; r < 3; r++)
	{
		double expected[60];
		double values[5];
		double vectors[5 * 60];
		double *matrix;

		for (int i = 0; i < 60; i++)
			expected[i] = i < ranks[r] ? pow(0.7, i) : 0;
		matrix = matrix_of(env, expected, 60);
		km_eigen_leading(env, &(KmOperator){matrix, 60, multiply_dense}, 5, values, vectors);
		for (int i = 0; i < 5; i++)
			CHECK_NEAR(values[i], expected[i], 1e-9);
		check_pairs(matrix, 60, 5, values, vectors, 1e-5);
	}
}

static void
product_equals_plain_loops_to_the_bit(void)
{
	KmEnv *env = test_env(MEMORY, 3);
	static const int shapes[][3] = {{1, 1, 1}, {3, 5, 2}, {4, 7, 9}, {9, 33, 37}, {70, 300, 101}};

	for (int s = 0; s < 5; s++)
	{
		int n_rows = shapes[s][0];
		int n_inner = shapes[s][1];
		int n_columns = shapes[s][2];
		double *a = random_values(env, n_rows * n_inner, 1);
		double *b = random_values(env, n_inner * n_columns, 2);
		double *actual = random_values(env, n_rows * n_columns, 3);
		double *expected = random_values(env, n_rows * n_columns, 3);

		km_add_product(env, actual, (KmStrided){a, 1, n_rows}, b, n_rows, n_inner, n_columns);
		for (int row = 0; row < n_rows; row++)
			for (int i = 0; i < n_inner; i++)
				for (int j = 0; j < n_columns; j++)
					expected[row * n_columns + j] += a[i * n_rows + row] * b[i * n_columns + j];
		CHECK(memcmp(actual, expected, sizeof(double) * n_rows * n_columns) == 0);
	}
}

void
run_tests(void)
{
	RUN(dense_solver_finds_known_spectra);
	RUN(iteration_finds_leading_vectors);
	RUN(product_equals_plain_loops_to_the_bit);
}

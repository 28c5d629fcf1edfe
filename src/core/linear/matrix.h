/*
 * Dense float64 arithmetic.  Matrices are row-major, and no output overlaps an input.
 *
 * Each sum is taken in a fixed order, so a result has equal bits on every processor, and a row of a
 * product does not depend on the other rows.  Tasks may call the kernels.
 */
#ifndef KM_MATRIX_H
#define KM_MATRIX_H

#include "core/base/env.h"
#include "core/simd/dispatch.h"

/* Entry (i, j) is values[i * row_step + j * column_step], so swapping the steps transposes it. */
typedef struct KmStrided
{
	const double *values;
	size_t row_step;
	size_t column_step;
} KmStrided;

typedef struct KmMatrixKernels
{
	/* out += a b, where a is n_rows x n_inner, and b is n_inner x n_columns. */
	void (*add_product)(double *out, KmStrided a, const double *b, int n_rows, int n_inner,
						int n_columns);
	double (*dot)(const double *a, const double *b, int n);
	/* out += factor * a */
	void (*add_scaled)(double *out, double factor, const double *a, int n);
	/* (a, b) becomes (cosine * a - sine * b, sine * a + cosine * b). */
	void (*rotate)(double *a, double *b, double cosine, double sine, int n);
} KmMatrixKernels;

KM_SIMD_DECLARE(KmMatrixKernels, km_matrix);

/* The kernel add_product for large matrices: on threads, and honouring a cancel. */
extern void km_add_product(KmEnv *env, double *out, KmStrided a, const double *b, int n_rows,
						   int n_inner, int n_columns);

/* "matrix" is n_rows x n_columns. */
extern void km_transpose(const double *matrix, int n_rows, int n_columns, double *transposed);

#endif

/*
 * Rounding a point to int16, for *.simd.c files.
 *
 * Each point has its own step, chosen so that its length in steps is at most 46,340.  The dot
 * product of any two then fits int32, and rounding costs about sqrt(dims / 12) / 46,000 of the
 * norm.
 */
#ifndef KM_QUANTIZE_H
#define KM_QUANTIZE_H

#include <math.h>

#include "core/assign/screen.h"
#include "core/simd/vector.h"

#define LONGEST_IN_STEPS 46000.0F
/* A shorter point counts as zero, and a longer one is left to the plain path. */
#define LEAST_SQUARE_NORM 0x1p-80F
#define MOST_SQUARE_NORM 0x1p110F

typedef int16_t Shorts __attribute__((vector_size(VECTOR_BYTES / 2), aligned(1), may_alias));

typedef struct Quantized
{
	float step;
	float square_norm;
	float relative_error; /* the norm of what rounding lost, over the point's */
} Quantized;

ALWAYS_INLINE int
padded_dims(int dims)
{
	return KM_ROUND_UP(dims, 32);
}

/* "staging" and "out" have padded_dims elements. */
ALWAYS_INLINE Quantized
quantize(const KmScreen *screen, const double *restrict point, int dims, float *restrict staging,
		 int16_t *restrict out)
{
	const double *restrict origin = screen->origin;
	double unit = screen->unit;
	int n_vectors = KM_ROUND_UP(dims, 2 * FLOAT_LANES) / FLOAT_LANES;
	Floats *values = (Floats *) staging;
	Floats sums[2] = {{0}};
	Floats largest = {0};
	Quantized result = {0};
	float norm;
	float scale = 0;

	values[n_vectors - 2] = values[n_vectors - 1] = (Floats){0};
	for (int i = 0; i < dims; i++)
		staging[i] = (float) ((point[i] - origin[i]) * unit);
	for (int v = 0; v < n_vectors; v += 2)
	{
		Floats first = values[v] * values[v];
		Floats second = values[v + 1] * values[v + 1];

		sums[0] += first;
		sums[1] += second;
		largest = floats_max(largest, floats_max(first, second));
	}
	result.square_norm = floats_total(sums[0] + sums[1]);
	if (result.square_norm > MOST_SQUARE_NORM)
		return result;
	norm = sqrtf(result.square_norm);
	if (result.square_norm >= LEAST_SQUARE_NORM)
	{
		result.step = KM_MAX(norm * (1 / LONGEST_IN_STEPS),
							 sqrtf(-floats_least(-largest)) * (1.0F / (INT16_MAX - 1)));
		scale = 1 / result.step;
	}

	sums[0] = sums[1] = (Floats){0};
	for (int v = 0; v < n_vectors; v += 2)
	{
		UNROLL for (int half = 0; half < 2; half++)
		{
			/* Adding 1.5 * 2^23 leaves the nearest integer in the low bits. */
			Floats steps = values[v + half] * scale;
			Floats shifted = steps + 0x1.8p23F;
			Floats lost = steps - (shifted - 0x1.8p23F);

			sums[half] = floats_multiply_add(lost, lost, sums[half]);
			((Shorts *) out)[v + half] = __builtin_convertvector((Ints) shifted, Shorts);
		}
	}
	if (scale > 0)
		result.relative_error = sqrtf(floats_total(sums[0] + sums[1])) * result.step / norm;
	return result;
}

#endif

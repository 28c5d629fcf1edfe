/* Plain loops without branches, which the compiler vectorises for each instruction set. */
#include "core/formats/numbers.h"

#include <math.h>
#include <string.h>

#include "core/simd/vector.h"

typedef float AnyFloat __attribute__((aligned(1), may_alias));
typedef int16_t AnyInt16 __attribute__((aligned(1), may_alias));
typedef int32_t AnyInt32 __attribute__((aligned(1), may_alias));

#define FLOAT_EXPONENT 0x7F800000U
#define HALF_EXPONENT 0x7C00U

/* Moves the fields of a binary16 into those of a float, then corrects the exponent's bias. */
ALWAYS_INLINE float
half_value(uint32_t half)
{
	uint32_t bits = (half & 0x8000U) << 16 | (half & 0x7FFFU) << 13;
	float value;

	bits |= (half & HALF_EXPONENT) == HALF_EXPONENT ? FLOAT_EXPONENT : 0;
	memcpy(&value, &bits, sizeof(value));
	return value * 0x1p112F;
}

static void
from_halves(const void *source, int count, double *restrict cells)
{
	for (int i = 0; i < count; i++)
		cells[i] = half_value((uint16_t) ((const AnyInt16 *) source)[i]);
}

static void
from_floats(const void *source, int count, double *restrict cells)
{
	for (int i = 0; i < count; i++)
		cells[i] = ((const AnyFloat *) source)[i];
}

static void
from_int16s(const void *source, int count, double *restrict cells)
{
	for (int i = 0; i < count; i++)
		cells[i] = ((const AnyInt16 *) source)[i];
}

static void
from_int32s(const void *source, int count, double *restrict cells)
{
	for (int i = 0; i < count; i++)
		cells[i] = ((const AnyInt32 *) source)[i];
}

static bool
copy_floats(const void *source, int count, float *restrict cells)
{
	int32_t largest = 0;

	for (int i = 0; i < count; i++)
	{
		int32_t bits = ((const AnyInt32 *) source)[i];

		((AnyInt32 *) cells)[i] = bits;
		largest = KM_MAX(largest, bits & INT32_MAX);
	}
	return largest < (int32_t) FLOAT_EXPONENT;
}

static bool
are_in_range(const double *cells, int count)
{
	Longs lanes_hold = ~(Longs){0};
	bool holds = true;
	int i = 0;

	for (; i + DOUBLE_LANES <= count; i += DOUBLE_LANES)
		lanes_hold &= doubles_abs(*(const Doubles *) (cells + i)) <= KM_MAX_MAGNITUDE;
	for (; i < count; i++)
		holds &= fabs(cells[i]) <= KM_MAX_MAGNITUDE;
	return holds && mask_bits((Ints) ~lanes_hold) == 0;
}

const KmNumberKernels KM_SIMD_NAME(km_number_kernels) = {
	.from_halves = from_halves,
	.from_floats = from_floats,
	.from_int16s = from_int16s,
	.from_int32s = from_int32s,
	.copy_floats = copy_floats,
	.are_in_range = are_in_range,
};

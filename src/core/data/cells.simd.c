#include "core/data/cells.h"

#include <string.h>

#include "core/simd/vector.h"

/* Checked at a time, so that cells which do not narrow are found out early. */
#define STRETCH 256

static bool
doubles_fit_floats(const double *values, size_t count)
{
	for (size_t start = 0; start < count; start += STRETCH)
	{
		size_t end = KM_MIN(count, start + STRETCH);
		int64_t misfits = 0;

		for (size_t i = start; i < end; i++)
			misfits |= ((float) values[i] != values[i]) & (values[i] == values[i]);
		if (misfits != 0)
			return false;
	}
	return true;
}

ALWAYS_INLINE bool
fit_bytes(const void *cells, bool are_doubles, size_t count)
{
	for (size_t start = 0; start < count; start += STRETCH)
	{
		size_t end = KM_MIN(count, start + STRETCH);
		int misfits = 0;

		for (size_t i = start; i < end; i++)
		{
			float value =
				are_doubles ? (float) ((const double *) cells)[i] : ((const float *) cells)[i];
			float rounded = (value + 0x1p23F) - 0x1p23F;

			misfits |= (rounded != value) | (value < 0) | (value > UINT8_MAX);
		}
		if (misfits != 0)
			return false;
	}
	return true;
}

static KmCellType
narrowest(const void *cells, KmCellType type, size_t count)
{
	if (type == KM_CELL_BYTE)
		return type;
	if (type == KM_CELL_FLOAT)
		return fit_bytes(cells, false, count) ? KM_CELL_BYTE : KM_CELL_FLOAT;
	if (!doubles_fit_floats(cells, count))
		return KM_CELL_DOUBLE;
	return fit_bytes(cells, true, count) ? KM_CELL_BYTE : KM_CELL_FLOAT;
}

ALWAYS_INLINE double
cell_at(const void *restrict cells, KmCellType type, size_t i)
{
	if (type == KM_CELL_BYTE)
		return ((const uint8_t *) cells)[i];
	return type == KM_CELL_FLOAT ? ((const float *) cells)[i] : ((const double *) cells)[i];
}

ALWAYS_INLINE void
convert_from(const void *restrict cells, KmCellType type, size_t count, void *restrict out,
			 KmCellType out_type)
{
	if (out_type == KM_CELL_BYTE)
		for (size_t i = 0; i < count; i++)
			((uint8_t *) out)[i] = (uint8_t) (int32_t) cell_at(cells, type, i);
	else if (out_type == KM_CELL_FLOAT)
		for (size_t i = 0; i < count; i++)
			((float *) out)[i] = (float) cell_at(cells, type, i);
	else
	{
		size_t i = 0;

		/* Compilers make a long chain of shuffles of this. */
		for (; type == KM_CELL_BYTE && i + DOUBLE_LANES <= count; i += DOUBLE_LANES)
		{
			*(Doubles *) ((double *) out + i) = doubles_from_bytes((const uint8_t *) cells + i);
		}
		for (; i < count; i++)
			((double *) out)[i] = cell_at(cells, type, i);
	}
}

static void
convert(const void *cells, KmCellType type, size_t count, void *out, KmCellType out_type)
{
	if (type == out_type)
		memcpy(out, cells, count * km_cell_size(type));
	else if (type == KM_CELL_BYTE)
		convert_from(cells, KM_CELL_BYTE, count, out, out_type);
	else if (type == KM_CELL_FLOAT)
		convert_from(cells, KM_CELL_FLOAT, count, out, out_type);
	else
		convert_from(cells, KM_CELL_DOUBLE, count, out, out_type);
}

ALWAYS_INLINE void
widen_from(const char *cells, KmCellType type, const KmWidening *widening, double *restrict out,
		   size_t count)
{
	const double *restrict shifts = widening->shifts;
	const double *restrict factors = widening->factors;
	const int32_t *picks = widening->picks;
	size_t size = count * km_cell_size(type);
	/* No period is shorter than this, which the compiler cannot know. */
	size_t period = count <= 32 ? count : widening->period;
	int ahead = size <= 128 ? 16 : 2;

	for (int run = 0; run < widening->n_runs; run++, out += count)
	{
		const char *from = cells + (picks == NULL ? 0 : picks[run] * size);

		if (picks != NULL && run + ahead < widening->n_runs)
			prefetch_row(cells + picks[run + ahead] * size, size);
		if (shifts == NULL)
			convert_from(from, type, count, out, KM_CELL_DOUBLE);
		for (size_t start = 0; shifts != NULL && start < count; start += period)
		{
			size_t length = KM_MIN(period, count - start);

			for (size_t i = 0; i < length; i++)
				out[start + i] = (cell_at(from, type, start + i) - shifts[i]) * factors[i];
		}
	}
}

static void
widen(const void *cells, KmCellType type, const KmWidening *widening, double *out)
{
	if (type == KM_CELL_BYTE)
		widen_from(cells, KM_CELL_BYTE, widening, out, widening->run_length);
	else if (type == KM_CELL_FLOAT)
	{
		WITH_CONSTANT_DIMS(widening->run_length, widen_from, cells, KM_CELL_FLOAT, widening, out)
	}
	else
	{
		WITH_CONSTANT_DIMS(widening->run_length, widen_from, cells, KM_CELL_DOUBLE, widening, out)
	}
}

const KmCellKernels KM_SIMD_NAME(km_cell_kernels) = {narrowest, convert, widen};

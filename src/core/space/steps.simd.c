#include "core/space/steps.h"

#include <math.h>

#include "core/linear/matrix.h"
#include "core/simd/elementary.h"

/* Below this, a sum of squares may have lost digits to underflow. */
#define TINY_SQUARES 0x1p-900
/* Up to this width, dividing costs little, and sends every row on an axis to exactly 1. */
#define MAX_DIVIDED_WIDTH 16

static void
fill_rows(const double *rows, size_t row_step, int n_rows, int n_columns, const double *fill,
		  double *out, size_t out_step)
{
	for (int row = 0; row < n_rows; row++, rows += row_step, out += out_step)
	{
		const double *other = fill == NULL ? rows : fill;
		int i = 0;

		for (; i + DOUBLE_LANES <= n_columns; i += DOUBLE_LANES)
		{
			Doubles values = *(const Doubles *) (rows + i);

			*(Doubles *) (out + i) =
				doubles_select(values <= INFINITY, values, *(const Doubles *) (other + i));
		}
		for (; i < n_columns; i++)
			out[i] = isnan(rows[i]) ? other[i] : rows[i];
	}
}

ALWAYS_INLINE void
transform_lanes(KmTransform kind, double *values, size_t step, const int n_lanes)
{
	Doubles x = {0};
	Doubles sum;

	for (int lane = 0; lane < n_lanes; lane++)
		x[lane] = values[lane * step];
	sum = x + 1;
	/* The second term gives back the digits of a small x that the sum lost. */
	if (kind == KM_TRANSFORM_LOG)
		x = doubles_log(sum) + (x - (sum - 1)) / sum;
	else
		x = doubles_sqrt(x);
	for (int lane = 0; lane < n_lanes; lane++)
		values[lane * step] = x[lane];
}

static void
transform(KmTransform kind, double *values, size_t step, int count)
{
	int i = 0;

	for (; i + DOUBLE_LANES <= count; i += DOUBLE_LANES)
		transform_lanes(kind, values + i * step, step, DOUBLE_LANES);
	for (; i < count; i++)
		transform_lanes(kind, values + i * step, step, 1);
}

static void
scale(const double *rows, int n_rows, int width, const double *shift, const double *factor,
	  double *out)
{
	for (int row = 0; row < n_rows; row++, rows += width, out += width)
	{
		int i = 0;

		for (; i + DOUBLE_LANES <= width; i += DOUBLE_LANES)
			*(Doubles *) (out + i) =
				(*(const Doubles *) (rows + i) - *(const Doubles *) (shift + i)) *
				*(const Doubles *) (factor + i);
		for (; i < width; i++)
			out[i] = (rows[i] - shift[i]) * factor[i];
	}
}

static void
normalize_row(const double *row, int width, double *out)
{
	double squares = KM_SIMD_NAME(km_matrix).dot(row, row, width);
	double length;

	if (squares < TINY_SQUARES)
	{
		for (int i = 0; i < width; i++)
			out[i] = row[i] * 0x1p800;
		row = out;
		squares = KM_SIMD_NAME(km_matrix).dot(row, row, width);
		if (squares == 0)
			return;
	}
	length = sqrt(squares);
	if (width <= MAX_DIVIDED_WIDTH)
	{
		for (int i = 0; i < width; i++)
			out[i] = row[i] / length;
	}
	else
	{
		for (int i = 0; i < width; i++)
			out[i] = row[i] * (1 / length);
	}
}

static void
normalize(const double *rows, int n_rows, int width, double *out)
{
	for (size_t row = 0; row < (size_t) n_rows; row++)
		normalize_row(rows + row * width, width, out + row * width);
}

/*
 * Taking out whole right angles in degrees is exact, so 180 and -180 give one point, as does every
 * longitude at a pole.  Within 45 degrees, these Taylor series are good to the last bit or two.
 */
ALWAYS_INLINE void
sine_and_cosine(Doubles degrees, Doubles *sine, Doubles *cosine)
{
	Doubles rounded = degrees * (1.0 / 90) + ROUNDER;
	Longs quarters = (Longs) rounded;
	Doubles angle = (degrees - (rounded - ROUNDER) * 90) * (M_PI / 180);
	Doubles square = angle * angle;
	Doubles odd = doubles_of(1);
	Doubles even = doubles_of(1);
	Longs swaps = -(quarters & 1);

	UNROLL
	for (int power = 16; power > 0; power -= 2)
	{
		odd = 1 - odd * (square * (1.0 / (power * (power + 1))));
		even = 1 - even * (square * (1.0 / (power * (power - 1))));
	}
	odd *= angle;
	*sine = doubles_select(swaps, even, odd);
	*cosine = doubles_select(swaps, odd, even);
	*sine = doubles_select(-((quarters >> 1) & 1), -*sine, *sine);
	*cosine = doubles_select(-(((quarters + 1) >> 1) & 1), -*cosine, *cosine);
}

ALWAYS_INLINE void
place_lanes(const double *places, const int n_lanes, double *out)
{
	Doubles longitude = {0};
	Doubles latitude = {0};
	Doubles x;
	Doubles y;
	Doubles z;
	Doubles ring;

	for (int lane = 0; lane < n_lanes; lane++, places += 2)
	{
		longitude[lane] = places[0];
		latitude[lane] = places[1];
	}
	sine_and_cosine(longitude, &y, &x);
	sine_and_cosine(latitude, &z, &ring);
	/* Adding zero turns -0 into 0, so that one place has one set of bits. */
	x = x * ring + 0.0;
	y = y * ring + 0.0;
	z += 0.0;
	for (int lane = 0; lane < n_lanes; lane++, out += 3)
	{
		out[0] = x[lane];
		out[1] = y[lane];
		out[2] = z[lane];
	}
}

static void
place_on_globe(const double *places, int n_rows, double *out)
{
	size_t row = 0;

	for (; row + DOUBLE_LANES <= (size_t) n_rows; row += DOUBLE_LANES)
		place_lanes(places + 2 * row, DOUBLE_LANES, out + 3 * row);
	for (; row < (size_t) n_rows; row++)
		place_lanes(places + 2 * row, 1, out + 3 * row);
}

const KmSpaceSteps KM_SIMD_NAME(km_space_steps) = {fill_rows, transform, scale, normalize,
												   place_on_globe};

#include "report/axis.h"

#include "core/space/domain.h"

#define DAY 86400.0
#define YEAR (365.2425 * DAY)
/* Narrower spans than this share of their values have no digits left to mark. */
#define NARROWEST 1e-12

double
km_axis_place(const KmAxis *axis, double value)
{
	return (km_transform(axis->transform, value) - axis->low) / (axis->high - axis->low);
}

static double
round_step(double least)
{
	double power = pow(10, floor(log10(least)));

	return power * (least <= power ? 1 : least <= 2 * power ? 2 : least <= 5 * power ? 5 : 10);
}

static double
time_step(double least)
{
	static const double steps[] = {1, 5, 15, 60, 300, 900, 3600, 10800, 21600, DAY / 2};

	for (size_t i = 0; i < sizeof(steps) / sizeof(steps[0]); i++)
	{
		if (steps[i] >= least)
			return steps[i];
	}
	return least > YEAR / 2 ? YEAR * fmax(1, round_step(least / YEAR))
							: DAY * round_step(least / DAY);
}

static void
add_tick(KmAxis *axis, double value, KmWord word)
{
	if (axis->n_ticks == KM_MAX_TICKS)
		return;
	axis->ticks[axis->n_ticks] = value;
	axis->words[axis->n_ticks++] = word;
}

static void
mark_evenly(KmAxis *axis, double low, double high, int n_ticks)
{
	bool is_time = axis->kind == KM_FEATURE_TIME;
	/* Dates are wide. */
	double step =
		is_time ? time_step(1.6 * (high - low) / n_ticks) : round_step((high - low) / n_ticks);
	double largest = fmax(fabs(low), fabs(high));

	if (axis->is_whole || axis->kind == KM_FEATURE_BOOLEAN)
		step = fmax(step, 1);
	for (int i = 0; i < KM_MAX_TICKS; i++)
	{
		double value = (ceil(low / step) + i) * step;

		if (value > high)
			break;
		/* A year of mean length can end a day before the calendar's. */
		add_tick(axis, value,
				 is_time ? km_time_word(value + (step >= YEAR ? 2 * DAY : 0), step)
						 : km_precise_word(value, step, largest));
	}
}

/* Marks 0, then 1, 2 and 5 times the powers of ten, or as few of those as fit. */
static void
mark_decades(KmAxis *axis, double low, double high, int n_ticks)
{
	static const double multiples[] = {1, 2, 5};
	double n_decades = (axis->high - axis->low) / M_LN10;
	int n_multiples = 3 * n_decades <= n_ticks + 2 ? 3 : 1;
	int stride = (int) ceil(n_decades / n_ticks);

	if (low <= 0)
		add_tick(axis, 0, km_number_word(0));
	for (int power = 0; pow(10, power) <= high; power += stride)
	{
		for (int i = 0; i < n_multiples; i++)
		{
			double value = multiples[i] * pow(10, power);

			if (value >= low && value <= high)
				add_tick(axis, value, km_precise_word(value, pow(10, power), value));
		}
	}
}

void
km_axis_span(KmAxis *axis, double low, double high, double margin, int n_ticks)
{
	double spare;

	low = km_transform(axis->transform, low);
	high = km_transform(axis->transform, high);
	spare = high - low > fmax(NARROWEST * fabs(high), 1e-200) ? margin * (high - low)
															  : fmax(1, fabs(high) / 10);
	axis->low = low - spare;
	axis->high = high + spare;
	axis->n_ticks = 0;
	n_ticks = KM_CLAMP(n_ticks, 2, KM_MAX_TICKS - 2);

	low = km_undo_transform(axis->transform,
							axis->transform == KM_TRANSFORM_SQRT ? fmax(axis->low, 0) : axis->low);
	high = km_undo_transform(axis->transform, axis->high);
	if (axis->transform == KM_TRANSFORM_LOG && axis->high - axis->low > M_LN10 && high > 5)
		mark_decades(axis, low, high, n_ticks);
	else
		mark_evenly(axis, low, high, n_ticks);
}

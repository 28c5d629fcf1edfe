/*
 * exp and log on vectors, for *.simd.c files.  Unlike the C library's, they give equal bits on
 * every system.  The relative error is below 1e-14.
 */
#ifndef KM_ELEMENTARY_H
#define KM_ELEMENTARY_H

#include "core/simd/vector.h"

#define LN2_HIGH 0x1.62e42feep-1
#define LN2_LOW 0x1.a39ef35793c76p-33
/* Adding this rounds a small number to an integer, which the low bits of the sum then hold. */
#define ROUNDER 0x1.8p52

typedef uint64_t Words __attribute__((vector_size(VECTOR_BYTES), aligned(1), may_alias));

/* For x up to 0.  Returns 0 below -300, and for NaN, so that no product of two is subnormal. */
ALWAYS_INLINE Doubles
doubles_exp(Doubles x)
{
	Longs in_range = x > -300;
	Doubles safe = (Doubles) (in_range & (Longs) x);
	Doubles rounded = safe * 0x1.71547652b82fep0 + ROUNDER;
	Doubles power = rounded - ROUNDER;
	Doubles r = safe - power * LN2_HIGH - power * LN2_LOW;
	Doubles r2 = r * r;
	/* The Pade approximant of order five: (even + odd) / (even - odd). */
	Doubles even = (r2 * 30 + 3360) * r2 + 30240;
	Doubles odd = ((r2 + 420) * r2 + 15120) * r;

	return (Doubles) ((Words) in_range &
					  ((Words) ((even + odd) / (even - odd)) + ((Words) rounded << 52)));
}

/* For finite x.  Zero and subnormal numbers count as about 1e-308. */
ALWAYS_INLINE Doubles
doubles_log(Doubles x)
{
	/* x is 2 to the power "exponent", times a fraction between the square roots of 1/2 and 2. */
	Words one = (Words) doubles_of(1);
	Words biased = ((Words) x + (one - (Words) doubles_of(0x1.6a09e667f3bcdp-1))) >> 52;
	Doubles exponent = (Doubles) (biased + (Words) doubles_of(ROUNDER)) - (ROUNDER + 1023);
	Doubles fraction = (Doubles) ((Words) x - (biased << 52) + one);
	Doubles s = (fraction - 1) / (fraction + 1);
	Doubles series = doubles_of(2.0 / 17);

	UNROLL
	for (int n = 15; n > 0; n -= 2)
		series = series * (s * s) + 2.0 / n;
	return exponent * LN2_HIGH + (exponent * LN2_LOW + series * s);
}

#endif

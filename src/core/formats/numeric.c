/*
 * The short form of a numeric is a 16-bit header, then digits in base 10,000.  The header holds the
 * sign, the display scale, and the power of the base that the first digit stands for.  The format
 * is that of data on disk, which pg_upgrade keeps.
 */
#include "core/formats/numeric.h"

#include <math.h>
#include <stdint.h>
#include <string.h>

#define FORM_MASK 0xC000
#define FORM_SHORT 0x8000
#define IS_NEGATIVE 0x2000
#define WEIGHT_SIGN 0x0040
#define WEIGHT_MASK 0x003F

#define BASE 10000
#define MOST_SHORT_DIGITS 4
#define MOST_LONG_DIGITS 7
#define MAX_EXPONENT 5

/* All are exact in a double, so one multiplication or division rounds only once. */
static const double powers_of_base[MAX_EXPONENT + 1] = {1, 1e4, 1e8, 1e12, 1e16, 1e20};

static inline uint16_t
word_at(const char *words, int index)
{
	uint16_t word;

	memcpy(&word, words + sizeof(word) * index, sizeof(word));
	return word;
}

static bool
read_short(const char *digits, int n_digits, int exponent, double *magnitude)
{
	uint64_t mantissa = 0;

	if (n_digits > MOST_SHORT_DIGITS || exponent < -MAX_EXPONENT || exponent > MAX_EXPONENT)
		return false;
	for (int i = 0; i < n_digits; i++)
		mantissa = mantissa * BASE + word_at(digits, i);
	*magnitude = (double) (int64_t) mantissa;
	*magnitude = exponent < 0 ? *magnitude / powers_of_base[-exponent]
							  : *magnitude * powers_of_base[exponent];
	return mantissa <= UINT64_C(1) << 53;
}

/*
 * For what a float8 or a division leaves.  The base is 625 times 16, so this divides whole numbers
 * to 62 bits or more, and sets the last if there is a remainder.  That too rounds only once.
 */
static bool
read_long(const char *digits, int n_digits, int exponent, double *magnitude)
{
#ifdef __SIZEOF_INT128__
	unsigned __int128 mantissa = 0;
	uint64_t divisor = 1;
	uint64_t quotient;
	int shift;

	if (n_digits > MOST_LONG_DIGITS || exponent < -(MAX_EXPONENT + 1) || exponent >= 0)
		return false;
	for (int i = 0; i < n_digits; i++)
		mantissa = mantissa * BASE + word_at(digits, i);
	for (int i = exponent; i < 0; i++)
		divisor *= 625;
	shift = 62 - __builtin_clzll(divisor) +
			(mantissa >> 64 != 0 ? __builtin_clzll((uint64_t) (mantissa >> 64)) - 64
								 : __builtin_clzll((uint64_t) mantissa | 1));
	if (shift < 0)
		return false;
	mantissa <<= shift;
	quotient = (uint64_t) (mantissa / divisor);
	quotient |= (unsigned __int128) quotient * divisor != mantissa;
	*magnitude = ldexp((double) (int64_t) quotient, 4 * exponent - shift);
	return true;
#else
	return false;
#endif
}

bool
km_numeric_read(const char *bytes, size_t size, double *value)
{
	const char *digits = bytes + sizeof(uint16_t);
	int n_digits = (int) (size / sizeof(uint16_t)) - 1;
	uint16_t header = n_digits >= 0 ? word_at(bytes, 0) : 0;
	int exponent = (header & WEIGHT_MASK) - (header & WEIGHT_SIGN) + 1 - n_digits;
	double magnitude;

	if ((header & FORM_MASK) != FORM_SHORT ||
		!(read_short(digits, n_digits, exponent, &magnitude) ||
		  read_long(digits, n_digits, exponent, &magnitude)))
		return false;
	*value = (header & IS_NEGATIVE) ? -magnitude : magnitude;
	return true;
}

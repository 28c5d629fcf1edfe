/*
 * The short form of a numeric is a 16-bit header, then digits in base 10,000.  The header holds the
 * sign, the display scale, and the power of the base that the first digit stands for.  The format
 * is that of data on disk, which pg_upgrade keeps.
 */
#include "core/formats/numeric.h"

#include <stdint.h>
#include <string.h>

#define FORM_MASK 0xC000
#define FORM_SHORT 0x8000
#define IS_NEGATIVE 0x2000
#define WEIGHT_SIGN 0x0040
#define WEIGHT_MASK 0x003F

#define BASE 10000
#define MAX_DIGITS 4
#define MAX_EXPONENT 5

/* All are exact in a double, so one multiplication or division rounds only once. */
static const double powers_of_base[MAX_EXPONENT + 1] = {1, 1e4, 1e8, 1e12, 1e16, 1e20};

bool
km_numeric_read(const char *bytes, size_t size, double *value)
{
	uint16_t header;
	int n_digits;
	int exponent;
	uint64_t mantissa = 0;
	double magnitude;

	if (size < sizeof(header) || size > sizeof(header) + sizeof(uint16_t) * MAX_DIGITS)
		return false;
	memcpy(&header, bytes, sizeof(header));
	n_digits = (int) ((size - sizeof(header)) / sizeof(uint16_t));
	exponent = (header & WEIGHT_MASK) - (header & WEIGHT_SIGN) + 1 - n_digits;
	if ((header & FORM_MASK) != FORM_SHORT || exponent < -MAX_EXPONENT || exponent > MAX_EXPONENT)
		return false;

	for (int i = 0; i < n_digits; i++)
	{
		uint16_t digit;

		memcpy(&digit, bytes + sizeof(header) + sizeof(digit) * i, sizeof(digit));
		mantissa = mantissa * BASE + digit;
	}
	if (mantissa > UINT64_C(1) << 53)
		return false;

	magnitude = (double) (int64_t) mantissa;
	magnitude =
		exponent < 0 ? magnitude / powers_of_base[-exponent] : magnitude * powers_of_base[exponent];
	*value = (header & IS_NEGATIVE) ? -magnitude : magnitude;
	return true;
}

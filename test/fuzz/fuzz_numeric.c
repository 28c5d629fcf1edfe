/* The input is a stored numeric. */
#include <math.h>
#include <stdint.h>
#include <stdlib.h>

#include "core/formats/numeric.h"

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	double value;

	if (km_numeric_read((const char *) data, size, &value) && !isfinite(value))
		abort();
	return 0;
}

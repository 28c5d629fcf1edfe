/* The input is compressed data.  The fast reader must agree with a plain one. */
#include <stdlib.h>
#include <string.h>

#include "core/formats/pglz.h"
#include "plain_pglz.h"

static bool
inflates_to(const uint8_t *data, size_t size, const uint8_t *expected, size_t expected_size)
{
	char *output = malloc(expected_size + KM_PGLZ_SLACK);
	bool succeeds = km_pglz_inflate((const char *) data, size, output, expected_size);

	if (succeeds && memcmp(output, expected, expected_size) != 0)
		abort();
	free(output);
	return succeeds;
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static uint8_t expected[1 << 16];
	long expected_size = plain_inflate(data, size, expected, sizeof(expected));
	size_t guess = size % sizeof(expected);

	if (expected_size >= 0 && !inflates_to(data, size, expected, expected_size))
		abort();
	if (inflates_to(data, size, expected, guess) != ((long) guess == expected_size))
		abort();
	return 0;
}

/* The input is a stored numeric.  What is read must be what strtod makes of its digits. */
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/formats/numeric.h"

#define MOST_WORDS 16

static double
by_way_of_text(const uint16_t *words, size_t n_words)
{
	char text[4 * MOST_WORDS + 16];
	int length = sprintf(text, "%s0.", words[0] & 0x2000 ? "-" : "");
	int weight = (words[0] & 0x3F) - (words[0] & 0x40);

	for (size_t i = 1; i < n_words; i++)
		length += sprintf(text + length, "%04d", words[i]);
	(void) sprintf(text + length, "e%d", 4 * (weight + 1));
	return strtod(text, NULL);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	uint16_t words[MOST_WORDS];
	size_t n_words = size / sizeof(uint16_t);
	double value;

	if (km_numeric_read((const char *) data, size, &value) && !isfinite(value))
		abort();
	if (n_words == 0 || n_words > MOST_WORDS)
		return 0;

	/* Only digits below the base have a text. */
	memcpy(words, data, sizeof(uint16_t) * n_words);
	for (size_t i = 1; i < n_words; i++)
		words[i] %= 10000;
	if (km_numeric_read((const char *) words, sizeof(uint16_t) * n_words, &value) &&
		value != by_way_of_text(words, n_words))
		abort();
	return 0;
}

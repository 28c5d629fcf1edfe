/*
 * PostgreSQL's compression format, read one byte at a time, to compare the fast reader with.
 */
#ifndef TEST_PLAIN_PGLZ_H
#define TEST_PLAIN_PGLZ_H

#include <stddef.h>
#include <stdint.h>

/* Returns the size of the output, or -1 if the input is damaged or the output does not fit. */
static inline long
plain_inflate(const uint8_t *input, size_t input_size, uint8_t *output, size_t capacity)
{
	size_t in = 0;
	size_t out = 0;

	while (in < input_size)
	{
		int control = input[in++];

		for (int item = 0; item < 8 && in < input_size; item++)
		{
			size_t length;
			size_t distance;

			if ((control >> item & 1) == 0)
			{
				if (out == capacity)
					return -1;
				output[out++] = input[in++];
				continue;
			}
			length = (input[in] & 15) + 3;
			if (in + (length == 18 ? 3 : 2) > input_size)
				return -1;
			distance = (size_t) (input[in] >> 4) * 256 + input[in + 1];
			in += 2;
			if (length == 18)
				length += input[in++];
			if (distance == 0 || distance > out || out + length > capacity)
				return -1;
			for (size_t end = out + length; out < end; out++)
				output[out] = output[out - distance];
		}
	}
	return (long) out;
}

#endif

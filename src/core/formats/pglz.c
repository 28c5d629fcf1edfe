/*
 * The format: a control byte, then eight items.  A clear bit stands for a literal byte.  A set bit
 * stands for a match, which repeats earlier output: 4 bits of length and 12 of distance, and one
 * more byte of length if those 4 bits are all set.
 */
#include "core/formats/pglz.h"

#include <stdint.h>
#include <string.h>

#define GROUP_ITEMS 8
#define MIN_MATCH 3
#define LONG_MATCH 18
#define CHUNK 16

/* The most that a group takes, with the overrun of its last copy. */
#define GROUP_INPUT (1 + 3 * GROUP_ITEMS + GROUP_ITEMS)

typedef struct Stream
{
	const uint8_t *in;
	const uint8_t *in_end;
	uint8_t *out_start;
	uint8_t *out;
	uint8_t *out_end;
} Stream;

static inline void
copy_chunk(uint8_t *to, const uint8_t *from)
{
	uint8_t chunk[CHUNK];

	memcpy(chunk, from, CHUNK);
	memcpy(to, chunk, CHUNK);
}

/* Writes up to CHUNK bytes too many. */
static inline void
repeat(uint8_t *out, size_t distance, size_t length)
{
	const uint8_t *from = out - distance;
	uint8_t *end = out + length;

	/* Each copy doubles the stretch that already holds the pattern. */
	for (; distance < CHUNK && out < end; out += distance, distance *= 2)
		copy_chunk(out, from);
	for (; out < end; out += CHUNK, from += CHUNK)
		copy_chunk(out, from);
}

/* The input must hold a whole match. */
static inline bool
take_match(Stream *stream)
{
	size_t length = (stream->in[0] & 0x0F) + MIN_MATCH;
	size_t distance = (size_t) (stream->in[0] & 0xF0) << 4 | stream->in[1];

	stream->in += 2;
	if (distance - 1 >= (size_t) (stream->out - stream->out_start))
		return false;
	if (length <= CHUNK && length <= distance)
		copy_chunk(stream->out, stream->out - distance);
	else
	{
		if (length == LONG_MATCH)
			length += *stream->in++;
		if (length > (size_t) (stream->out_end - stream->out))
			return false;
		repeat(stream->out, distance, length);
	}
	stream->out += length;
	return stream->out <= stream->out_end;
}

/* Far from the end of the input, a run of literals is one copy whatever its length. */
static inline bool
take_group(Stream *stream)
{
	unsigned control = *stream->in++ | 1U << GROUP_ITEMS;

	for (;;)
	{
		int n_literals = __builtin_ctz(control);

		memcpy(stream->out, stream->in, GROUP_ITEMS);
		stream->in += n_literals;
		stream->out += n_literals;
		control >>= n_literals + 1;
		if (stream->out > stream->out_end)
			return false;
		if (control == 0)
			return true;
		if (!take_match(stream))
			return false;
	}
}

static inline bool
take_last_group(Stream *stream)
{
	unsigned control = *stream->in++;

	for (int item = 0; item < GROUP_ITEMS && stream->in < stream->in_end; item++, control >>= 1)
	{
		if (stream->out == stream->out_end)
			return false;
		if ((control & 1) == 0)
			*stream->out++ = *stream->in++;
		else
		{
			int match_size = (stream->in[0] & 0x0F) + MIN_MATCH == LONG_MATCH ? 3 : 2;

			if (stream->in_end - stream->in < match_size || !take_match(stream))
				return false;
		}
	}
	return true;
}

bool
km_pglz_inflate(const char *input, size_t input_size, char *output, size_t output_size)
{
	Stream stream = {
		.in = (const uint8_t *) input,
		.in_end = (const uint8_t *) input + input_size,
		.out_start = (uint8_t *) output,
		.out = (uint8_t *) output,
		.out_end = (uint8_t *) output + output_size,
	};

	while (stream.in_end - stream.in >= GROUP_INPUT)
		if (!take_group(&stream))
			return false;
	while (stream.in < stream.in_end)
		if (!take_last_group(&stream))
			return false;
	return stream.out == stream.out_end;
}

/*
 * A decompressor for PostgreSQL's default compression.
 *
 * Reading a table of wide arrays is mostly decompression.  Arrays of numbers compress to very short
 * runs, on which the server's general routine spends its time in memcpy calls and wrong branches.
 */
#ifndef KM_PGLZ_H
#define KM_PGLZ_H

#include <stdbool.h>
#include <stddef.h>

/* Bytes past "output_size" that may be overwritten. */
#define KM_PGLZ_SLACK 32

/* Returns false unless the input expands to exactly "output_size" bytes.  Tasks may call it. */
extern bool km_pglz_inflate(const char *input, size_t input_size, char *output, size_t output_size);

#endif

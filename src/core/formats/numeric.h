/*
 * The value of a stored PostgreSQL numeric, without the server's detour through text.
 */
#ifndef KM_NUMERIC_H
#define KM_NUMERIC_H

#include <stdbool.h>
#include <stddef.h>

/*
 * Gives the nearest double, exactly as a cast does.  Returns false for NaN, an infinity, and
 * most values of over 24 digits or with a large exponent.
 */
extern bool km_numeric_read(const char *bytes, size_t size, double *value);

#endif

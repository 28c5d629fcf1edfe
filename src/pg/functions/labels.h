/*
 * Dense codes for values of any type that GROUP BY can hash.  Equal values get equal codes.
 */
#ifndef KMEANS_LABELS_H
#define KMEANS_LABELS_H

#include "postgres.h"

#include "lib/stringinfo.h"

typedef struct Labels Labels;

/* Lives in the current memory context, and copies each new value there. */
extern Labels *labels_create(Oid type, Oid collation);

/* "value" is not NULL.  Garbage goes to the current memory context. */
extern int32 labels_code(Labels *labels, Datum value);

extern int32 labels_count(const Labels *labels);

/* Adds the values of "other".  Returns, for each of its codes, the code here. */
extern int32 *labels_merge(Labels *labels, const Labels *other);

/* An empty dictionary for the same type, in the current memory context. */
extern Labels *labels_create_like(const Labels *other);

/* For another process of the same server.  What is received can only be merged into another. */
extern void labels_send(const Labels *labels, StringInfo message);
extern Labels *labels_receive(StringInfo message);

#endif

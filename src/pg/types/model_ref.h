/*
 * Values of type kmeans.model_ref: the quoted, schema-qualified name of a model table, as text.
 */
#ifndef KMEANS_MODEL_REF_H
#define KMEANS_MODEL_REF_H

#include "postgres.h"

#include "nodes/primnodes.h"

/* Parses a table's name as the user wrote it. */
extern RangeVar *parse_table_name(const char *name);

extern RangeVar *model_ref_name(Datum ref);

extern _Noreturn void report_missing_model(const RangeVar *name);

/* Whether it names a table in a temporary schema, which a parallel worker cannot read. */
extern bool model_ref_is_temporary(Datum ref);

/* Neither may be toasted. */
extern bool same_text(const text *a, const text *b);

#endif

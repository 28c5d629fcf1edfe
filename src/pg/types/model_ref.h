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

/* Whether it names a table in a temporary schema, which a parallel worker cannot read. */
extern bool model_ref_is_temporary(Datum ref);

/* The OID of one of the extension's types, such as "model". */
extern Oid extension_type(const char *name);

#endif

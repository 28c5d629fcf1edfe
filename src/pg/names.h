/*
 * Names of database objects.  None of these depends on the search_path.
 */
#ifndef KMEANS_NAMES_H
#define KMEANS_NAMES_H

#include "nodes/primnodes.h"

/* The OID of one of the extension's types, such as "model". */
extern Oid extension_type(const char *name);

/* With its schema, and quoted for SQL. */
extern char *qualified_table_name(Oid relation);

/* With its schema if the user gave one, and not quoted. */
extern const char *name_for_message(const RangeVar *name);

#endif

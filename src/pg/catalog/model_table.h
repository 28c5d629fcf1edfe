/*
 * Reading model tables, as the caller and in the active snapshot.
 */
#ifndef KMEANS_MODEL_TABLE_H
#define KMEANS_MODEL_TABLE_H

#include "postgres.h"

#include "nodes/primnodes.h"

#include "pg/types/model_value.h"
#include "pg/types/viewpoint.h"

typedef struct StoredModel
{
	Datum value; /* in the current memory context; may be toasted */
	ModelDigest digest;
} StoredModel;

/* What a call site read last.  Start with all zeros. */
typedef struct ModelWatch
{
	Viewpoint viewpoint;
	text *ref;
} ModelWatch;

/* Fails unless the relation is a model table. */
extern void check_model_table(Oid relation, const char *name);

extern _Noreturn void report_no_current_version(const char *table);
extern _Noreturn void report_no_such_version(const char *table, int version);

/*
 * Reads a version, or the current one if "version" is NULL.  Call model_watch_set with the result
 * "viewpoint" once the model is put to use.
 */
extern StoredModel model_table_read(Datum ref, const int *version, Viewpoint *viewpoint);

extern void model_watch_set(ModelWatch *watch, Datum ref, Viewpoint viewpoint,
							MemoryContext context);
/* Whether reading "ref" again would give the same model. */
extern bool model_watch_holds(const ModelWatch *watch, Datum ref);

#endif

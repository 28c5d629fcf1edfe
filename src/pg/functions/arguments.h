/*
 * Small steps that the SQL functions share.
 */
#ifndef KMEANS_ARGUMENTS_H
#define KMEANS_ARGUMENTS_H

#include "postgres.h"

#include "fmgr.h"
#include "utils/jsonb.h"

#include "core/model/model.h"

/* For a function that is not strict: raises an error if the argument is NULL. */
extern Datum required_argument(FunctionCallInfo fcinfo, int argument, const char *name);

/* As km_model_find, but an unknown id is an error. */
extern int cluster_index(const KmModel *model, int id);

/* The value for KmModel.options.  "options" may be NULL, and has passed plan_from_options. */
extern char *options_for_model(Jsonb *options);
/* And back; NULL if there are none. */
extern Jsonb *options_of_model(const KmModel *model);

extern Datum float8_array(const double *values, int count);

#endif

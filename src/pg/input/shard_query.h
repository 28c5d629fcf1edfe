/*
 * The query that carries a request to the shards of a source: Citus's, or partitions over
 * postgres_fdw.  Those engines plan it and move its bytes.
 */
#ifndef KMEANS_SHARD_QUERY_H
#define KMEANS_SHARD_QUERY_H

#include "pg/input/query.h"

typedef struct ShardQuery ShardQuery;

/* "plan" is the serial plan of a source's query.  Whether it reads through either engine. */
extern bool reads_other_servers(const PlannedStmt *plan);
/* Whether it reads a distributed table or a foreign partition, not just a lone foreign table. */
extern bool reads_shards(const PlannedStmt *plan);

/* Checks the caller's privileges.  Returns NULL, with a sentence that says why, if there is none.
 */
extern ShardQuery *shard_query_create(const SourceQuery *source, PlannedStmt *plan,
									  const char **obstacle);

/* Returns the combined state of all shards, or NULL if they have no rows. */
extern bytea *shard_query_run(const ShardQuery *query, bytea *request);

#endif

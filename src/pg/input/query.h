/*
 * A source's text as a checked query, with the columns that a call reads from it.
 */
#ifndef KMEANS_QUERY_H
#define KMEANS_QUERY_H

#include "pg/input/source.h"

#include "nodes/plannodes.h"

#include "pg/input/decoder.h"

/* The features, then the weight if there is one, then the label if there is one. */
typedef struct SourceColumns
{
	Column *items;
	int count;
	int n_features;
	bool has_weight;
} SourceColumns;

typedef struct SourceQuery
{
	const char *text;
	Query *tree;           /* with views and row security expanded */
	bool is_table;         /* named as a source, and not a view */
	SourceColumns columns; /* each index is a position in the query's output */
} SourceQuery;

/* Refuses all but the name of a relation or one query that writes nothing. */
extern SourceQuery *source_query(const SourceSpec *spec);

/* The same check for a query alone. */
extern Query *analyze_query(const char *text);

/* "cursor_options" are the planner's. */
extern PlannedStmt *source_query_plan(const SourceQuery *query, int cursor_options);

/* The same columns, for values that come in their order. */
extern SourceColumns columns_by_position(const SourceColumns *columns);

/* A decoder bound to the columns: one that matches "space", or if that is NULL learns. */
extern Decoder *columns_decoder(const SourceColumns *columns, KmPlan *plan, const KmSpace *space);

#endif

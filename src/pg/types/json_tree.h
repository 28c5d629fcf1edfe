/*
 * JSON text as a tree, from PostgreSQL's parser.  Unlike jsonb, it holds numbers as float64 or
 * int64, so the largest model fits and reads quickly.
 */
#ifndef KMEANS_JSON_TREE_H
#define KMEANS_JSON_TREE_H

#include "core/base/env.h"

#define JSON_MAX_DEPTH 16

typedef enum JsonKind
{
	JSON_KIND_NULL,
	JSON_KIND_BOOLEAN,
	JSON_KIND_INTEGER,
	JSON_KIND_REAL,
	JSON_KIND_TEXT,
	JSON_KIND_LIST,
	JSON_KIND_OBJECT /* its children are keys and values in turn */
} JsonKind;

typedef struct JsonNode
{
	JsonKind kind : 8;
	bool is_taken; /* for the tree's reader to set */
	int n_children;
	union
	{
		bool boolean;
		int64_t integer;
		double real;
		char *text;
		struct JsonNode *children;
	};
} JsonNode;

/* Allocates from "env".  Fails with KM_ERROR_DAMAGED, naming "subject". */
extern JsonNode json_tree_parse(KmEnv *env, const char *json, int encoding, const char *subject);

#endif

/*
 * One-to-one matching of the greatest total gain, in a sparse bipartite graph.
 */
#ifndef KM_MATCHING_H
#define KM_MATCHING_H

#include "core/base/env.h"

typedef struct KmEdge
{
	int right;
	double gain; /* positive */
} KmEdge;

typedef struct KmBipartite
{
	int n_left;
	int n_right;
	const KmEdge *edges;   /* grouped by left vertex */
	const int *first_edge; /* n_left + 1 offsets into "edges" */
} KmBipartite;

/* Returns each left vertex's partner, or -1. */
extern int *km_best_matching(KmEnv *env, const KmBipartite *graph);

#endif

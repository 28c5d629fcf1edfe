/*
 * The reference half of the gap statistic (Tibshirani, Walther and Hastie, 2001): how tightly
 * k-means would fit rows that fill the same box evenly, and so have no clusters.
 */
#ifndef KM_GAP_H
#define KM_GAP_H

#include "core/base/random.h"
#include "core/data/rows.h"

/* NaN where the reference sets have too few rows for that k. */
typedef struct KmGapReference
{
	double log_cost; /* the mean over the sets of the logarithm of the cost per row */
	double standard_error;
} KmGapReference;

/* "ks" ascends.  Fills one reference for each. */
extern void km_gap_references(const KmRows *rows, bool spherical, const int *ks, int n_ks,
							  KmRandom *random, KmGapReference *references);

#endif

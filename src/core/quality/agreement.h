/*
 * How well two labellings of the same rows agree, from the table that counts each pair of labels.
 *
 * Labels are dense codes from 0.  A whole weight counts as that many rows.
 */
#ifndef KM_AGREEMENT_H
#define KM_AGREEMENT_H

#include "core/base/env.h"

typedef struct KmLabelPair
{
	int32_t a;
	int32_t b;
	double weight; /* 0 in a free slot */
} KmLabelPair;

/* A hash table.  Start with all fields zero. */
typedef struct KmContingency
{
	KmLabelPair *slots;
	int64_t n_slots;
	int64_t n_pairs;
	int32_t n_a; /* one more than the highest code */
	int32_t n_b;
	double self_pairs; /* the weight of the pairs that a row forms with itself */
} KmContingency;

/* Makes room for this many pairs in all. */
extern void km_contingency_reserve(KmEnv *env, KmContingency *table, int64_t n_pairs);
/* These two need room reserved, and never allocate.  The second leaves self_pairs to the caller. */
extern void km_contingency_add_row(KmContingency *table, int32_t a, int32_t b, double weight);
extern void km_contingency_add_pair(KmContingency *table, KmLabelPair pair);

/* Both are 1 for the same partition, and NaN for no rows. */
typedef struct KmAgreement
{
	double adjusted_rand;          /* Hubert and Arabie, 1985 */
	double normalized_mutual_info; /* over the arithmetic mean of the two entropies */
} KmAgreement;

extern KmAgreement km_agreement(KmEnv *env, const KmContingency *table);

#endif

/*
 * Rows that arrive one at a time and cannot be read again: all of them while they fit in the
 * memory budget, and past it a weighted sample that stands in for them (twins.h, sieve.h).
 *
 * The sample holds real raw rows, never averages.  So it commits to no scale, and serves every
 * transform, metric and kind of feature.  It may outgrow the budget to keep enough rows per centre.
 */
#ifndef KM_CORESET_H
#define KM_CORESET_H

#include "core/data/store.h"
#include "core/train/minibatch.h"

typedef struct KmTag
{
	double weight;   /* the user's */
	double count;    /* how many rows this one stands for */
	double position; /* how many came before it */
} KmTag;

typedef struct KmChunk
{
	struct KmChunk *next;
	int n_rows;
	KmCellType type;
	void *cells;
	KmTag *tags; /* may be NULL if all weights and counts are 1, and positions do not matter */
} KmChunk;

/* Only this folder changes the fields. */
typedef struct KmCoreset
{
	KmEnv *env;
	const KmPlan *plan;
	const KmLayout *layout;
	int width;
	bool is_weighted;
	bool is_sample;
	int64_t n_rows; /* all that were added */
	double weight;

	/* In order of arrival.  The last chunk is "open", which holds doubles and has room to spare. */
	KmChunk *first;
	KmChunk **link_to_open;
	KmChunk open;
	int open_capacity;
	int n_sifted; /* the open rows that have passed the sieve */
	int64_t closed_rows;
	size_t closed_size;

	struct KmSieve *sieve; /* or NULL, to let every row in */
	int64_t n_samples;     /* drawn so far */
} KmCoreset;

/*
 * Holds rows within env->memory_budget.  The plan, bound to the layout, must outlive it.  So must
 * the layout; call km_coreset_rewrite whenever that changes.
 */
extern KmCoreset *km_coreset_create(KmEnv *env, const KmPlan *plan, const KmLayout *layout,
									bool is_weighted);

/* Fails past the budget if the plan has limits that a sample could not keep. */
extern void km_coreset_add(KmCoreset *coreset, const double *row, double weight);

/* Adds the rows of another coreset of the same layout, as if they came later. */
extern void km_coreset_merge(KmCoreset *coreset, const KmCoreset *other);

/* Is asked about each held row in turn.  May change the tag of a row that it keeps. */
typedef bool (*KmRowFilter)(void *context, int64_t row, KmTag *tag);

typedef void (*KmRowRewriter)(void *context, const KmChunk *chunk, double *rows);

/* Brings all rows to a changed layout.  "rewrite" is NULL if they stay as they are. */
extern void km_coreset_rewrite(KmCoreset *coreset, const KmLayout *layout, KmRowRewriter rewrite,
							   void *context);

/* Samples the rows down until they take no more than "size" bytes. */
extern void km_coreset_shrink(KmCoreset *coreset, size_t size);

/* Copies a chunk to the end of the rows, whatever the budget.  Totals are left to the caller. */
extern KmChunk *km_coreset_append(KmCoreset *coreset, const KmChunk *chunk);

/* The rows that are held, as a sealed store.  A sample's weights have faded (see km_tag_weight). */
extern KmStore *km_coreset_store(KmEnv *env, const KmCoreset *coreset);

static inline KmTag
km_chunk_tag(const KmChunk *chunk, int row)
{
	return chunk->tags != NULL ? chunk->tags[row] : (KmTag){.weight = 1, .count = 1};
}

/* The weight of all the rows that one stands for, less what a half-life has taken. */
static inline double
km_tag_weight(const KmCoreset *coreset, KmTag tag)
{
	return tag.weight * tag.count *
		   km_fading(coreset->plan, coreset->n_rows - 1 - (int64_t) tag.position);
}

#endif

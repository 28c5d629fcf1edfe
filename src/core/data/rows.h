/*
 * A sealed store seen through a space, and the scan that every algorithm uses to read it.
 */
#ifndef KM_ROWS_H
#define KM_ROWS_H

#include "core/assign/centers.h"
#include "core/base/threads.h"
#include "core/data/store.h"
#include "core/space/space.h"

typedef struct KmRows
{
	KmEnv *env;
	KmStore *store;
	const KmSpace *space; /* NULL: the points are the rows as stored */
	bool owns_store;
	int64_t n_rows;
	int dims;
	int batch_rows; /* in every batch but the last */
	int64_t n_batches;
} KmRows;

extern KmRows *km_rows_create(KmStore *store, const KmSpace *space);
/* Holds a copy of the points.  "weights" may be NULL. */
extern KmRows *km_rows_of(KmEnv *env, const double *points, const double *weights, int64_t n_rows,
						  int dims);
extern void km_rows_free(KmRows *rows);

/* As km_store_fetch, through the space. */
extern void km_rows_fetch(const KmRows *rows, const int64_t *positions, int64_t n_rows,
						  double *points, double *weights);

typedef struct KmBatch
{
	int64_t index;
	int64_t first_row;
	int n_rows;
	const double *points;  /* row-major */
	const double *weights; /* ones, if the store has none */
	const double *raw;     /* only if the scan wants_raw */
	/* Only if the scan has centres. */
	const int32_t *nearest;
	const double *cost;
} KmBatch;

/* The rules of KmJob hold: batches are mapped on any thread, and folded in order. */
typedef struct KmScan
{
	void *context;
	const KmCenters *centers; /* to assign each row first; or NULL */
	bool wants_raw;
	double operations_per_row; /* in map, roughly */
	size_t scratch_size;
	size_t partial_size;
	void (*map)(void *context, const KmBatch *batch, void *scratch, void *partial);
	void (*fold)(void *context, int64_t batch_index, void *partial);
} KmScan;

extern void km_scan(const KmRows *rows, const KmScan *scan);

#endif

/*
 * Run numbered tasks on several threads, with a result that does not depend on how many.
 *
 * Tasks are mapped in any order and folded in task order, so floating-point sums repeat exactly.
 * Neither callback may allocate, fail or otherwise use the host.  When the host wants attention,
 * the threads finish their tasks and rest before it gets it, so keep a task to a few milliseconds.
 */
#ifndef KM_THREADS_H
#define KM_THREADS_H

#include "core/base/env.h"

#define KM_MAX_THREADS 64

typedef struct KmJob
{
	void *context;
	int64_t n_tasks;
	double operations;   /* rough arithmetic in all tasks; a small job starts no thread */
	size_t scratch_size; /* per thread; 64-byte aligned, not cleared */
	size_t partial_size; /* what map hands to fold; likewise */
	void (*map)(void *context, int64_t task, void *scratch, void *partial);
	/* One call at a time, on any thread.  May be NULL. */
	void (*fold)(void *context, int64_t task, void *partial);
} KmJob;

extern void km_run(KmEnv *env, const KmJob *job);

/* Joins the resting threads.  The host calls it before freeing memory, after an error too. */
extern void km_threads_stop(KmEnv *env);

/* How many rows of this width make one task: a power of two, sized for the caches. */
static inline int
km_block_rows(int width)
{
	int n_rows = 2048;

	while (n_rows > 4 && n_rows * width > 65536)
		n_rows /= 2;
	return n_rows;
}

/* The first 64-byte boundary in a buffer. */
static inline void *
km_align(void *buffer)
{
	return (char *) buffer + (-(uintptr_t) buffer & 63);
}

/* Hands out aligned pieces of one buffer.  With a NULL base it only measures. */
typedef struct KmCarver
{
	char *base;
	size_t used;
} KmCarver;

static inline void *
km_carve(KmCarver *carver, size_t size)
{
	size_t offset = carver->used;

	carver->used += KM_ROUND_UP(size, 64);
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): adding to a null pointer would be undefined. */
	return (void *) ((uintptr_t) carver->base + offset);
}

#define KM_CARVE(carver, type, count) ((type *) km_carve(carver, sizeof(type) * (size_t) (count)))

#endif

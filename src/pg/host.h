/*
 * The backend as the core's host.
 */
#ifndef KMEANS_HOST_H
#define KMEANS_HOST_H

#include "core/base/env.h"

/* The setting kmeans.max_threads. */
extern int kmeans_max_threads;

/*
 * An environment that allocates in "context" and lives as long as it does: resetting the context
 * stops the threads.  Rows are held within "memory_kb".  "threads" is the option of that name, or
 * 0 for as many as the setting allows.  Cheap enough to create per call or per group.
 *
 * Temporary files belong to the resource owner that is current when rows first spill, so free
 * stores before a successful return.  An error closes them in the usual way.
 */
extern KmEnv *host_env(MemoryContext context, int memory_kb, int threads);

/* For decoding and other small work in the current context: one thread, within work_mem. */
extern KmEnv *host_env_here(void);

#endif

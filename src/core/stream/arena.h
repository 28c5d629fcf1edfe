/*
 * An environment for a job that recurs within a long-lived one, so that all its memory can be
 * returned at once.  It has one thread, never spills, and keeps its notices to itself.
 */
#ifndef KM_ARENA_H
#define KM_ARENA_H

#include "core/base/env.h"

extern KmEnv *km_arena_create(KmEnv *parent);
extern void km_arena_free(KmEnv *arena);

#endif

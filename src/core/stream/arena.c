#include "core/stream/arena.h"

/* Precedes each allocation. */
typedef struct Link
{
	struct Link *previous;
	struct Link *next;
} Link;

typedef struct Arena
{
	KmEnv env;
	KmEnv *parent;
	Link ring;
} Arena;

static KmEnv *
parent_of(const KmEnv *env)
{
	return ((Arena *) env->host_state)->parent;
}

static void *
arena_alloc(KmEnv *env, size_t size)
{
	Arena *arena = env->host_state;
	Link *link = km_alloc(arena->parent, sizeof(Link) + size);

	link->previous = &arena->ring;
	link->next = arena->ring.next;
	link->next->previous = link;
	arena->ring.next = link;
	return link + 1;
}

static void
arena_release(KmEnv *env, void *memory)
{
	Link *link = (Link *) memory - 1;

	link->previous->next = link->next;
	link->next->previous = link->previous;
	km_free(parent_of(env), link);
}

static void
arena_fail(KmEnv *env, KmError error, const char *message, const char *hint)
{
	km_fail(parent_of(env), error, hint, "%s", message);
}

static void
arena_notice(KmEnv *env, const char *message)
{
}

static bool
arena_wants_attention(KmEnv *env)
{
	return parent_of(env)->host->wants_attention(parent_of(env));
}

static void
arena_attend(KmEnv *env)
{
	km_attend(parent_of(env));
}

static const KmHost arena_host = {
	.alloc = arena_alloc,
	.release = arena_release,
	.fail = arena_fail,
	.notice = arena_notice,
	.wants_attention = arena_wants_attention,
	.attend = arena_attend,
};

KmEnv *
km_arena_create(KmEnv *parent)
{
	Arena *arena = KM_NEW_ZERO(parent, Arena, 1);

	arena->env.host = &arena_host;
	arena->env.host_state = arena;
	arena->env.memory_budget = SIZE_MAX / 2;
	arena->env.max_threads = 1;
	arena->parent = parent;
	arena->ring.previous = arena->ring.next = &arena->ring;
	return &arena->env;
}

void
km_arena_free(KmEnv *arena)
{
	Arena *state = arena->host_state;

	for (Link *link = state->ring.next, *next; link != &state->ring; link = next)
	{
		next = link->next;
		km_free(state->parent, link);
	}
	km_free(state->parent, state);
}

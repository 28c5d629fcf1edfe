/*
 * Randomness as a hash of a seed and a position, so that a draw does not depend on which thread
 * makes it, or when.  The mixing function is that of SplitMix64 (Steele, Lea and Flood, 2014).
 */
#ifndef KM_RANDOM_H
#define KM_RANDOM_H

#include <stdint.h>
#include <string.h>

static inline uint64_t
km_hash(uint64_t seed, uint64_t position)
{
	uint64_t bits = seed + (position + 1) * 0x9E3779B97F4A7C15U;

	bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9U;
	bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBU;
	return bits ^ (bits >> 31);
}

/* In [0, 1). */
static inline double
km_hash_uniform(uint64_t seed, uint64_t position)
{
	return (double) (km_hash(seed, position) >> 11) * 0x1p-53;
}

/* Equal for equal points. */
static inline uint64_t
km_hash_point(const double *point, int dims)
{
	uint64_t hash = 0;

	for (int i = 0; i < dims; i++)
	{
		double value = point[i] + 0.0; /* turns -0 into 0 */
		uint64_t bits;

		memcpy(&bits, &value, sizeof(bits));
		hash += km_hash(bits, (uint64_t) i);
	}
	return hash;
}

/* A stream of draws, for serial code. */
typedef struct KmRandom
{
	uint64_t seed;
	uint64_t position;
} KmRandom;

static inline uint64_t
km_random_bits(KmRandom *random)
{
	return km_hash(random->seed, random->position++);
}

static inline double
km_random_uniform(KmRandom *random)
{
	return km_hash_uniform(random->seed, random->position++);
}

/* In [0, limit). */
static inline int64_t
km_random_below(KmRandom *random, int64_t limit)
{
	/* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): an empty range has no draw. */
	return (int64_t) (km_random_bits(random) % (uint64_t) limit);
}

#endif

#include "core/stream/twins.h"

#include <string.h>

#include "core/data/cells.h"

typedef struct Distinct
{
	int64_t row;
	const void *cells;
	KmCellType type;
	uint32_t hash;
	double weight; /* of all the equal rows */
	double count;
} Distinct;

struct KmTwins
{
	KmEnv *env;
	int width;
	Distinct *distinct; /* in order of row */
	int64_t n_distinct;
	int64_t capacity;
	int64_t n_kept;

	/* Open addressing: an index into "distinct" plus one, or zero. */
	uint32_t *slots;
	uint32_t slot_mask;
	double *values; /* room for two rows */
};

/* Compares bits, so that missing values are equal. */
static bool
has_current_values(const KmTwins *twins, const Distinct *distinct)
{
	void *values = twins->values + twins->width;

	km_cell_kernels()->convert(distinct->cells, distinct->type, twins->width, values,
							   KM_CELL_DOUBLE);
	return memcmp(values, twins->values, sizeof(double) * twins->width) == 0;
}

static Distinct *
find_or_add(KmTwins *twins, int64_t row, const void *cells, KmCellType type)
{
	uint32_t hash;
	uint32_t slot;

	km_cell_kernels()->convert(cells, type, twins->width, twins->values, KM_CELL_DOUBLE);
	hash = (uint32_t) km_hash_point(twins->values, twins->width);
	for (slot = hash & twins->slot_mask; twins->slots[slot] != 0;
		 slot = (slot + 1) & twins->slot_mask)
	{
		Distinct *distinct = &twins->distinct[twins->slots[slot] - 1];

		if (distinct->hash == hash && has_current_values(twins, distinct))
			return distinct;
	}
	twins->distinct = km_grow(twins->env, twins->distinct, sizeof(Distinct), twins->n_distinct + 1,
							  &twins->capacity);
	twins->distinct[twins->n_distinct++] =
		(Distinct){.row = row, .cells = cells, .type = type, .hash = hash};
	twins->slots[slot] = (uint32_t) twins->n_distinct;
	return &twins->distinct[twins->n_distinct - 1];
}

static KmTwins *
create_twins(KmEnv *env, int width, int64_t most_distinct)
{
	KmTwins *twins = KM_NEW_ZERO(env, KmTwins, 1);
	int64_t n_slots = 4;

	while (n_slots < 2 * (most_distinct + 1))
		n_slots *= 2;
	twins->env = env;
	twins->width = width;
	twins->slots = KM_NEW_ZERO(env, uint32_t, n_slots);
	twins->slot_mask = (uint32_t) (n_slots - 1);
	twins->values = KM_NEW(env, double, 2 * width);
	return twins;
}

KmTwins *
km_twins_find(const KmCoreset *coreset, int64_t most_distinct)
{
	KmTwins *twins = create_twins(coreset->env, coreset->width, most_distinct);
	int64_t row = 0;

	for (const KmChunk *chunk = coreset->first; chunk != NULL; chunk = chunk->next)
	{
		size_t row_size = km_cell_size(chunk->type) * coreset->width;

		for (int i = 0; i < chunk->n_rows; i++)
		{
			KmTag tag = km_chunk_tag(chunk, i);
			Distinct *distinct =
				find_or_add(twins, row++, (char *) chunk->cells + i * row_size, chunk->type);

			distinct->weight += tag.weight * tag.count;
			distinct->count += tag.count;
			if (twins->n_distinct > most_distinct)
			{
				km_twins_free(twins);
				return NULL;
			}
		}
		km_attend(coreset->env);
	}
	return twins;
}

void
km_twins_free(KmTwins *twins)
{
	km_free(twins->env, twins->distinct);
	km_free(twins->env, twins->slots);
	km_free(twins->env, twins->values);
	km_free(twins->env, twins);
}

bool
km_twins_keep(void *twins, int64_t row, KmTag *tag)
{
	KmTwins *found = twins;
	const Distinct *distinct = found->distinct + found->n_kept;

	if (found->n_kept == found->n_distinct || distinct->row != row)
		return false;
	found->n_kept++;
	if (distinct->count > tag->count)
		tag->weight = fmin(distinct->weight / distinct->count, KM_MAX_MAGNITUDE);
	tag->count = distinct->count;
	return true;
}

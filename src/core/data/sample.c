#include "core/data/sample.h"

#include <math.h>

#include "core/base/random.h"
#include "core/base/select.h"

#define CELLS_PER_COPY 262144
/* A larger sample is drawn from one part of the rows after another, to bound the memory. */
#define MOST_DRAWN_AT_ONCE 65536

/* A row can be drawn for its weight, or for its weight times its cost. */
enum
{
	BY_WEIGHT,
	BY_COST,
	N_LOTTERIES
};

typedef struct Ticket
{
	int64_t position;
	double luck; /* in (0, 1]; a row's priority is its mass over this */
	double mass[N_LOTTERIES];
} Ticket;

typedef struct Tickets
{
	int64_t count;
	Ticket items[];
} Tickets;

typedef struct Lottery
{
	uint64_t seed;
	int64_t n_winners[N_LOTTERIES];
	/* The highest priority known to lose.  Tasks read it only to spare the fold some tickets. */
	_Atomic double threshold[N_LOTTERIES];
	Tickets *kept;
	int64_t capacity;
	double *priorities;
} Lottery;

/* Whole batches of the rows, and how many to draw from them. */
typedef struct Part
{
	int64_t first_row;
	int64_t n_rows;
	int64_t count;
} Part;

typedef struct Draw
{
	int64_t count;
	int64_t *positions;
	double *weights;
} Draw;

static inline bool
may_win(const Ticket *ticket, const double *threshold)
{
	return ticket->mass[BY_WEIGHT] / ticket->luck > threshold[BY_WEIGHT] ||
		   ticket->mass[BY_COST] / ticket->luck > threshold[BY_COST];
}

static void
issue_tickets(void *context, const KmBatch *batch, void *scratch, void *partial)
{
	Lottery *lottery = context;
	Tickets *tickets = partial;
	double by_weight = lottery->threshold[BY_WEIGHT] * (1 - 1e-9);
	double by_cost = lottery->threshold[BY_COST] * (1 - 1e-9);
	int64_t count = 0;

	for (int row = 0; row < batch->n_rows; row++)
	{
		double luck = 1 - km_hash_uniform(lottery->seed, batch->first_row + row);
		double weight = batch->weights[row];
		double cost = batch->cost == NULL ? 0 : weight * batch->cost[row];

		if (weight > by_weight * luck || cost > by_cost * luck)
			tickets->items[count++] = (Ticket){batch->first_row + row, luck, {weight, cost}};
	}
	tickets->count = count;
}

static void
drop_losers(Lottery *lottery)
{
	Tickets *kept = lottery->kept;
	double threshold[N_LOTTERIES];
	int64_t count = 0;

	for (int by = 0; by < N_LOTTERIES; by++)
	{
		threshold[by] = lottery->threshold[by];
		if (kept->count <= lottery->n_winners[by])
			continue;
		for (int64_t i = 0; i < kept->count; i++)
			lottery->priorities[i] = kept->items[i].mass[by] / kept->items[i].luck;
		threshold[by] = fmax(threshold[by], km_select_largest(lottery->priorities, kept->count,
															  lottery->n_winners[by]));
		lottery->threshold[by] = threshold[by];
	}
	for (int64_t i = 0; i < kept->count; i++)
	{
		kept->items[count] = kept->items[i];
		count += may_win(&kept->items[i], threshold);
	}
	kept->count = count;
}

static void
collect_tickets(void *context, int64_t batch_index, void *partial)
{
	Lottery *lottery = context;
	const Tickets *tickets = partial;

	for (int64_t i = 0; i < tickets->count; i++)
	{
		if (lottery->kept->count == lottery->capacity)
			drop_losers(lottery);
		lottery->kept->items[lottery->kept->count++] = tickets->items[i];
	}
}

static Draw
new_draw(KmEnv *env, int64_t count)
{
	return (Draw){count, KM_NEW(env, int64_t, count), KM_NEW(env, double, count)};
}

static void
free_draw(KmEnv *env, Draw draw)
{
	km_free(env, draw.positions);
	km_free(env, draw.weights);
}

static int64_t
rows_per_copy(const KmRows *rows, int64_t count)
{
	return KM_MIN(count, CELLS_PER_COPY / KM_MAX(rows->dims, rows->store->width));
}

/* Each winner stands for its weight over its chance of winning. */
static Draw
draw_winners(KmEnv *env, const Lottery *lottery)
{
	Draw draw = new_draw(env, lottery->kept->count);

	for (int64_t i = 0; i < draw.count; i++)
	{
		const Ticket *ticket = &lottery->kept->items[i];
		double chance = 0;

		for (int by = 0; by < N_LOTTERIES; by++)
			if (ticket->mass[by] > 0)
				chance = fmax(chance, fmin(1, ticket->mass[by] / lottery->threshold[by]));
		draw.positions[i] = ticket->position;
		draw.weights[i] = ticket->mass[BY_WEIGHT] / chance;
	}
	return draw;
}

static Draw
draw_by_priority(const KmRows *rows, const KmCenters *centers, Part part, uint64_t seed)
{
	KmEnv *env = rows->env;
	int64_t count = part.count;
	int64_t n_by_cost = centers == NULL || count == part.n_rows ? 0 : count / 2;
	Lottery lottery = {.seed = seed,
					   .n_winners = {count - n_by_cost, n_by_cost},
					   .capacity = KM_MIN(2 * count + 64, part.n_rows)};
	KmScan scan = {.context = &lottery,
				   .centers = centers,
				   .first_batch = part.first_row / rows->batch_rows,
				   .n_batches = KM_CEIL_DIV(part.n_rows, rows->batch_rows),
				   .operations_per_row = 16,
				   .partial_size = sizeof(Tickets) + sizeof(Ticket) * rows->batch_rows,
				   .map = issue_tickets,
				   .fold = collect_tickets};
	Draw draw;

	lottery.kept = km_alloc(env, sizeof(Tickets) + sizeof(Ticket) * lottery.capacity);
	lottery.kept->count = 0;
	lottery.priorities = KM_NEW(env, double, lottery.capacity);
	km_scan(rows, &scan);
	drop_losers(&lottery);
	km_free(env, lottery.priorities);
	draw = draw_winners(env, &lottery);
	km_free(env, lottery.kept);
	return draw;
}

static Draw
draw_evenly(KmEnv *env, Part part, uint64_t seed)
{
	Draw draw = new_draw(env, part.count);
	double stretch = (double) part.n_rows / (double) part.count;
	int64_t start = 0;

	for (int64_t i = 0; i < part.count; i++)
	{
		int64_t end = i + 1 == part.count ? part.n_rows : (int64_t) (stretch * (double) (i + 1));
		double luck = km_hash_uniform(seed, part.first_row + i);

		draw.positions[i] = part.first_row + start + (int64_t) (luck * (double) (end - start));
		draw.weights[i] = (double) (end - start);
		start = end;
	}
	return draw;
}

static void
copy_drawn(const KmRows *rows, Draw draw, KmStore *sample)
{
	int64_t step = rows_per_copy(rows, draw.count);
	double *points = KM_NEW(rows->env, double, step * rows->dims);

	for (int64_t done = 0; done < draw.count; done += step)
	{
		int64_t count = KM_MIN(step, draw.count - done);

		km_rows_fetch(rows, draw.positions + done, count, points, NULL);
		km_store_append(sample, points, KM_CELL_DOUBLE, draw.weights + done, count);
	}
	km_free(rows->env, points);
}

/* Draws from "rows", and stores the same rows as "copied" sees them. */
static KmStore *
draw_sample(const KmRows *rows, const KmCenters *centers, int64_t count, uint64_t seed,
			const KmRows *copied)
{
	KmStore *sample = km_store_create(rows->env, copied->dims, true);
	double share = KM_MIN((double) count / (double) rows->n_rows, 1);
	int64_t n_parts = KM_CEIL_DIV(KM_MAX(KM_MIN(count, rows->n_rows), 1), MOST_DRAWN_AT_ONCE);
	int64_t part_rows = KM_ROUND_UP(KM_CEIL_DIV(rows->n_rows, n_parts), rows->batch_rows);

	for (int64_t first = 0; first < rows->n_rows; first += part_rows)
	{
		Part part = {.first_row = first, .n_rows = KM_MIN(part_rows, rows->n_rows - first)};
		Draw draw;

		part.count = KM_CLAMP(llround(share * (double) part.n_rows), 1, part.n_rows);
		draw = centers != NULL || rows->store->is_weighted
				   ? draw_by_priority(rows, centers, part, seed)
				   : draw_evenly(rows->env, part, seed);
		copy_drawn(copied, draw, sample);
		free_draw(rows->env, draw);
	}
	km_store_seal(sample);
	return sample;
}

KmStore *
km_store_sample(const KmStore *store, int64_t n_rows, uint64_t seed)
{
	KmRows *raw = km_rows_create((KmStore *) store, NULL);
	KmStore *sample = draw_sample(raw, NULL, n_rows, seed, raw);

	km_rows_free(raw);
	return sample;
}

KmRows *
km_rows_sample_by_cost(const KmRows *rows, const KmCenters *centers, int64_t n_rows, uint64_t seed)
{
	/* Raw rows are smaller than points, but a projection is too slow to repeat in every pass. */
	bool keeps_points = rows->space != NULL && rows->space->shape == KM_SPACE_PROJECTED;
	KmRows *raw;
	KmStore *sample;

	if (n_rows >= rows->n_rows && !keeps_points)
		return km_rows_create(rows->store, rows->space);
	raw = km_rows_create(rows->store, NULL);
	sample =
		draw_sample(centers != NULL ? rows : raw, centers, n_rows, seed, keeps_points ? rows : raw);
	km_rows_free(raw);
	return km_rows_owning(sample, keeps_points ? NULL : rows->space);
}

KmRows *
km_rows_sample(const KmRows *rows, int64_t n_rows, uint64_t seed)
{
	return km_rows_sample_by_cost(rows, NULL, n_rows, seed);
}

KmRows *
km_rows_materialize(const KmRows *rows)
{
	KmEnv *env = rows->env;
	KmStore *store = km_store_create(env, rows->dims, rows->store->is_weighted);
	int64_t step = rows_per_copy(rows, rows->n_rows);
	Draw all = new_draw(env, step);
	KmRows *copy;
	double *points = KM_NEW(env, double, step * rows->dims);

	for (int64_t done = 0; done < rows->n_rows; done += step)
	{
		int64_t count = KM_MIN(step, rows->n_rows - done);

		for (int64_t i = 0; i < count; i++)
			all.positions[i] = done + i;
		km_rows_fetch(rows, all.positions, count, points, all.weights);
		km_store_append(store, points, KM_CELL_DOUBLE, store->is_weighted ? all.weights : NULL,
						count);
	}
	km_free(env, points);
	free_draw(env, all);
	copy = km_rows_owning(store, NULL);
	/* Labels are paged by batch, and must suit both. */
	copy->batch_rows = rows->batch_rows;
	copy->n_batches = rows->n_batches;
	return copy;
}

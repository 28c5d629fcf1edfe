#include "postgres.h"

#include "access/heapam.h"
#include "executor/executor.h"
#include "pgstat.h"
#include "storage/bufmgr.h"
#include "storage/predicate.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "pg/compat.h"
#include "pg/input/fixed_cells.h"
#include "pg/input/page_reader.h"

#define CACHE_LINE_SIZE 64

/* How to get one of the source's columns from a tuple. */
typedef struct Getter
{
	int attribute;
	ExprState *expression; /* NULL for a column of the table */
} Getter;

struct PageReader
{
	MemoryContext memory;
	Relation relation;
	Snapshot snapshot;
	BufferAccessStrategy strategy;

	/* The visible tuples of the page in hand. */
	BlockNumber block;
	int n_tuples;
	HeapTupleHeader tuples[MaxHeapTuplesPerPage];
	OffsetNumber offsets[MaxHeapTuplesPerPage];

	HeapTupleData tuple;
	TupleTableSlot *slot;
	ExprContext *evaluation;
	ExprState *filter;
	Getter *getters;
	int n_columns;
	int n_attributes; /* up to the last that a getter takes as it is */
	Datum *values;
	bool *nulls;

	/* One of the last two is NULL. */
	Decoder *decoder;
	FixedCells *fixed;
	Batcher *batcher;
};

static void
prepare_expressions(PageReader *reader, const Leaf *leaf)
{
	reader->slot = MakeSingleTupleTableSlot(RelationGetDescr(reader->relation), &TTSOpsHeapTuple);
	reader->evaluation = CreateStandaloneExprContext();
	reader->evaluation->ecxt_scantuple = reader->slot;
	reader->filter = ExecInitQual(leaf->quals, NULL);

	reader->n_columns = list_length(leaf->columns);
	reader->getters = palloc0(sizeof(Getter) * reader->n_columns);
	reader->values = palloc(sizeof(Datum) * reader->n_columns);
	reader->nulls = palloc(sizeof(bool) * reader->n_columns);
	for (int i = 0; i < reader->n_columns; i++)
	{
		Var *var = list_nth(leaf->columns, i);

		if (IsA(var, Var) && var->varattno > 0)
		{
			reader->getters[i].attribute = var->varattno - 1;
			reader->n_attributes = Max(reader->n_attributes, var->varattno);
		}
		else
			reader->getters[i].expression = ExecInitExpr((Expr *) var, NULL);
	}
}

PageReader *
page_reader_open(const Leaf *leaf, Decoder *decoder, BatchSink sink, void *context)
{
	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "kmeans page reader", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	PageReader *reader = palloc0(sizeof(PageReader));

	reader->memory = memory;
	reader->relation = table_open(leaf->relation, AccessShareLock);
	reader->tuple.t_tableOid = leaf->relation;
	reader->snapshot = GetActiveSnapshot();
	PredicateLockRelation(reader->relation, reader->snapshot);
	/* The server's own rule for keeping a large scan from flushing the cache. */
	if (RelationGetNumberOfBlocks(reader->relation) > (BlockNumber) NBuffers / 4)
		reader->strategy = GetAccessStrategy(BAS_BULKREAD);

	prepare_expressions(reader, leaf);
	reader->decoder = decoder;
	reader->fixed = fixed_cells_create(decoder, RelationGetDescr(reader->relation), leaf->columns,
									   SOURCE_BATCH_SIZE, sink, context);
	if (reader->fixed == NULL)
		reader->batcher = batcher_create(decoder, SOURCE_BATCH_SIZE, sink, context);
	MemoryContextSwitchTo(caller);
	return reader;
}

void
page_reader_close(PageReader *reader)
{
	FreeExprContext(reader->evaluation, true);
	ExecDropSingleTupleTableSlot(reader->slot);
	table_close(reader->relation, NoLock);
	MemoryContextDelete(reader->memory);
}

static inline HeapTuple
tuple_at(PageReader *reader, Page page, OffsetNumber offset)
{
	ItemId item = PageGetItemId(page, offset);

	reader->tuple.t_data = (HeapTupleHeader) PageGetItem(page, item);
	reader->tuple.t_len = ItemIdGetLength(item);
	ItemPointerSet(&reader->tuple.t_self, reader->block, offset);
	return &reader->tuple;
}

static void
drop_invisible_tuples(PageReader *reader, Buffer buffer)
{
	const uint16 settled = HEAP_XMIN_COMMITTED | HEAP_XMAX_INVALID;
	bool checks_conflicts =
		CheckForSerializableConflictOutNeeded(reader->relation, reader->snapshot);
	TransactionId visible_xmin = InvalidTransactionId;
	int n_kept = 0;

	for (int i = 0; i < reader->n_tuples; i++)
	{
		HeapTupleHeader header = reader->tuples[i];
		bool is_settled = (header->t_infomask & (settled | HEAP_XMIN_INVALID)) == settled;

		/* The undeleted rows of one committed transaction are all visible, or none is. */
		if (!is_settled || HeapTupleHeaderGetRawXmin(header) != visible_xmin)
		{
			HeapTuple tuple = tuple_at(reader, BufferGetPage(buffer), reader->offsets[i]);
			bool is_visible = HeapTupleSatisfiesVisibility(tuple, reader->snapshot, buffer);

			if (checks_conflicts)
				HeapCheckForSerializableConflictOut(is_visible, reader->relation, tuple, buffer,
													reader->snapshot);
			if (!is_visible)
				continue;
			if (is_settled)
				visible_xmin = HeapTupleHeaderGetRawXmin(header);
		}
		reader->tuples[n_kept] = header;
		reader->offsets[n_kept++] = reader->offsets[i];
	}
	reader->n_tuples = n_kept;
}

/* The tuples stay in place for as long as the buffer is pinned. */
static void
find_visible_tuples(PageReader *reader, Buffer buffer)
{
	Page page = BufferGetPage(buffer);
	OffsetNumber last;
	int n_tuples = 0;

	heap_page_prune_opt(reader->relation, buffer);
	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	TestForOldSnapshot(reader->snapshot, reader->relation, page);
	last = Min(PageGetMaxOffsetNumber(page), MaxHeapTuplesPerPage);
	for (OffsetNumber offset = FirstOffsetNumber; offset <= last; offset++)
	{
		ItemId item = PageGetItemId(page, offset);

		reader->tuples[n_tuples] = (HeapTupleHeader) (page + ItemIdGetOffset(item));
		reader->offsets[n_tuples] = offset;
		n_tuples += ItemIdIsNormal(item);
	}
	reader->n_tuples = n_tuples;
	/* Tuples run backwards through a page, which processors do not foresee. */
	for (int end = BLCKSZ; end > ((PageHeader) page)->pd_upper; end -= CACHE_LINE_SIZE)
		__builtin_prefetch(page + end - 1);
	/* A standby can learn that a page is all visible before that is true of its own snapshots. */
	if (!PageIsAllVisible(page) || reader->snapshot->takenDuringRecovery)
		drop_invisible_tuples(reader, buffer);
	LockBuffer(buffer, BUFFER_LOCK_UNLOCK);

	/* The first is counted the usual way, which also finds out whether counting is on. */
	if (reader->n_tuples > 0)
		pgstat_count_heap_getnext(reader->relation);
	if (reader->n_tuples > 0 && reader->relation->pgstat_info != NULL)
		TUPLES_RETURNED(reader->relation->pgstat_info) += reader->n_tuples - 1;
}

static inline void
load_slot(PageReader *reader, Page page, int index)
{
	CHECK_FOR_INTERRUPTS();
	ResetExprContext(reader->evaluation);
	ExecStoreHeapTuple(tuple_at(reader, page, reader->offsets[index]), reader->slot, false);
}

static inline void
get_columns(PageReader *reader)
{
	TupleTableSlot *slot = reader->slot;

	slot_getsomeattrs(slot, reader->n_attributes);
	for (int i = 0; i < reader->n_columns; i++)
	{
		Getter getter = reader->getters[i];

		if (getter.expression != NULL)
		{
			reader->values[i] =
				ExecEvalExprSwitchContext(getter.expression, reader->evaluation, &reader->nulls[i]);
			continue;
		}
		reader->values[i] = slot->tts_values[getter.attribute];
		reader->nulls[i] = slot->tts_isnull[getter.attribute];
	}
}

static void
add_to_batcher(PageReader *reader, Page page)
{
	for (int i = 0; i < reader->n_tuples; i++)
	{
		load_slot(reader, page, i);
		if (!ExecQual(reader->filter, reader->evaluation))
			continue;
		get_columns(reader);
		batcher_add(reader->batcher, reader->values, reader->nulls);
	}
}

static void
drop_filtered_tuples(PageReader *reader, Page page)
{
	int n_kept = 0;

	for (int i = 0; i < reader->n_tuples; i++)
	{
		load_slot(reader, page, i);
		reader->tuples[n_kept] = reader->tuples[i];
		reader->offsets[n_kept] = reader->offsets[i];
		n_kept += ExecQual(reader->filter, reader->evaluation);
	}
	reader->n_tuples = n_kept;
}

static void
add_to_fixed_cells(PageReader *reader, Page page)
{
	if (reader->filter != NULL)
		drop_filtered_tuples(reader, page);
	for (int i = 0; i < reader->n_tuples; i++)
	{
		const double *row;

		i += fixed_cells_add_tuples(reader->fixed, reader->tuples + i, reader->n_tuples - i);
		if (i == reader->n_tuples)
			break;
		load_slot(reader, page, i);
		get_columns(reader);
		row = decoder_read(reader->decoder, reader->values, reader->nulls);
		if (row != NULL)
			fixed_cells_add_row(reader->fixed, row, reader->decoder->weight);
	}
}

void
page_reader_read(PageReader *reader, BlockNumber first, BlockNumber end)
{
	if (first == 0)
		pgstat_count_heap_scan(reader->relation);
	for (reader->block = first; reader->block < end; reader->block++)
	{
		Buffer buffer = ReadBufferExtended(reader->relation, MAIN_FORKNUM, reader->block,
										   RBM_NORMAL, reader->strategy);

		CHECK_FOR_INTERRUPTS();
		find_visible_tuples(reader, buffer);
		if (reader->fixed != NULL)
			add_to_fixed_cells(reader, BufferGetPage(buffer));
		else
			add_to_batcher(reader, BufferGetPage(buffer));
		ExecClearTuple(reader->slot);
		ReleaseBuffer(buffer);
	}
	if (reader->fixed != NULL)
		fixed_cells_flush(reader->fixed);
	else
		batcher_flush(reader->batcher);
}

#include "core/stream/transfer.h"

#include <string.h>

#include "core/data/cells.h"

/* Counts up to this are exact as doubles, and cannot overflow when merged. */
#define MOST_ROWS ((int64_t) 1 << 52)
#define MOST_CHUNK_CELLS (1 << 20)

typedef struct Header
{
	int64_t n_rows;
	double weight;
	int32_t width;
	int16_t is_weighted;
	int16_t is_sample;
} Header;

/* Followed by the cells, and then by any tags. */
typedef struct ChunkHeader
{
	int32_t n_rows;
	int16_t type;
	int16_t has_tags;
} ChunkHeader;

typedef struct Reader
{
	KmEnv *env;
	const char *next;
	size_t size_left;
} Reader;

static size_t
put(char *bytes, size_t offset, const void *data, size_t size)
{
	if (bytes != NULL)
		memcpy(bytes + offset, data, size);
	return offset + size;
}

/* Only measures if "bytes" is NULL. */
static size_t
write_coreset(const KmCoreset *coreset, char *bytes)
{
	Header header = {coreset->n_rows, coreset->weight, coreset->width, coreset->is_weighted,
					 coreset->is_sample};
	size_t size = put(bytes, 0, &header, sizeof(header));

	for (const KmChunk *chunk = coreset->first; chunk != NULL; chunk = chunk->next)
	{
		ChunkHeader start = {chunk->n_rows, (int16_t) chunk->type, (int16_t) (chunk->tags != NULL)};

		if (chunk->n_rows == 0)
			continue;
		size = put(bytes, size, &start, sizeof(start));
		size = put(bytes, size, chunk->cells,
				   km_cell_size(chunk->type) * chunk->n_rows * coreset->width);
		if (chunk->tags != NULL)
			size = put(bytes, size, chunk->tags, sizeof(KmTag) * chunk->n_rows);
		km_attend(coreset->env);
	}
	return size;
}

size_t
km_coreset_packed_size(const KmCoreset *coreset)
{
	return write_coreset(coreset, NULL);
}

void
km_coreset_pack(const KmCoreset *coreset, char *bytes)
{
	write_coreset(coreset, bytes);
}

static void
require(KmEnv *env, bool holds, const char *what)
{
	if (!holds)
		km_fail(env, KM_ERROR_DAMAGED, NULL, "aggregate state has an invalid %s", what);
}

static const char *
take(Reader *reader, size_t size)
{
	const char *start = reader->next;

	require(reader->env, size <= reader->size_left, "length");
	reader->next += size;
	reader->size_left -= size;
	return start;
}

static bool
is_valid_value(const KmFeature *feature, bool may_be_missing, double value)
{
	if (isnan(value))
		return may_be_missing;
	if (feature->kind == KM_FEATURE_CATEGORY)
		return value >= 0 && value < feature->n_categories && value == (int) value;
	return fabs(value) <= KM_MAX_MAGNITUDE;
}

static void
check_cells(const KmCoreset *coreset, const KmChunk *chunk)
{
	size_t width = coreset->width;
	double *rows = KM_NEW(coreset->env, double, chunk->n_rows *width);
	const double *values = rows;
	bool is_valid = true;

	km_cell_kernels()->convert(chunk->cells, chunk->type, chunk->n_rows * width, rows,
							   KM_CELL_DOUBLE);
	for (int index = 0; index < coreset->layout->n_features; index++)
	{
		const KmFeature *feature = &coreset->layout->features[index];
		bool fills = km_plan_fills(coreset->plan, index);

		for (int row = 0; row < chunk->n_rows; row++)
			for (int i = 0; i < feature->width; i++)
				is_valid &= is_valid_value(feature, fills, values[row * width + i]);
		values += feature->width;
	}
	require(coreset->env, is_valid, "value");
	if (km_plan_checks_rows(coreset->plan))
		for (int row = 0; row < chunk->n_rows; row++)
			require(
				coreset->env,
				km_plan_check_row(coreset->env, coreset->plan, coreset->layout, rows + row * width),
				"row");
	km_free(coreset->env, rows);
}

/* Returns how many rows the chunk stands for. */
static double
check_tags(const KmCoreset *coreset, const KmChunk *chunk)
{
	double count = 0;

	for (int row = 0; row < chunk->n_rows; row++)
	{
		KmTag tag = km_chunk_tag(chunk, row);

		require(coreset->env,
				tag.weight >= 0 && tag.weight <= KM_MAX_MAGNITUDE &&
					tag.weight <= coreset->weight && (coreset->is_weighted || tag.weight == 1),
				"weight");
		require(coreset->env,
				tag.count >= 1 && tag.count <= (coreset->is_sample ? (double) MOST_ROWS : 1),
				"count");
		require(coreset->env, tag.position >= 0 && tag.position < (double) coreset->n_rows,
				"position");
		count += tag.count;
	}
	return count;
}

static double
read_chunk(Reader *reader, KmCoreset *coreset)
{
	KmEnv *env = reader->env;
	ChunkHeader header;
	KmChunk chunk = {0};
	size_t size;
	double count;

	memcpy(&header, take(reader, sizeof(header)), sizeof(header));
	require(env, header.n_rows > 0 && header.n_rows <= MOST_CHUNK_CELLS / coreset->width,
			"number of rows");
	require(env, header.type >= KM_CELL_BYTE && header.type <= KM_CELL_DOUBLE, "cell type");
	chunk.n_rows = header.n_rows;
	chunk.type = (KmCellType) header.type;
	size = km_cell_size(chunk.type) * chunk.n_rows * coreset->width;
	chunk.cells = km_copy(env, take(reader, size), size);
	size = sizeof(KmTag) * chunk.n_rows;
	if (header.has_tags)
		chunk.tags = km_copy(env, take(reader, size), size);

	check_cells(coreset, &chunk);
	count = check_tags(coreset, &chunk);
	km_coreset_append(coreset, &chunk);
	km_free(env, chunk.cells);
	km_free(env, chunk.tags);
	return count;
}

KmCoreset *
km_coreset_unpack(KmEnv *env, const KmPlan *plan, const KmLayout *layout, const char *bytes,
				  size_t size)
{
	Reader reader = {env, bytes, size};
	Header header;
	KmCoreset *coreset;
	double count = 0;

	memcpy(&header, take(&reader, sizeof(header)), sizeof(header));
	require(env, header.width == layout->width, "width");
	require(env, header.n_rows >= 0 && header.n_rows <= MOST_ROWS, "number of rows");
	require(env, header.weight >= 0 && header.weight <= KM_MAX_MAGNITUDE * (double) header.n_rows,
			"weight");
	require(env, header.width > 0 || reader.size_left == 0, "length");

	coreset = km_coreset_create(env, plan, layout, header.is_weighted != 0);
	coreset->is_sample = header.is_sample != 0;
	coreset->n_rows = header.n_rows;
	coreset->weight = header.weight;
	while (reader.size_left > 0)
	{
		count += read_chunk(&reader, coreset);
		km_attend(env);
	}

	/* A sample's counts are estimates, but never far off. */
	require(env,
			coreset->is_sample
				? coreset->closed_rows <= header.n_rows && count <= 4 * (double) header.n_rows &&
					  count >= (double) header.n_rows / 4
				: coreset->closed_rows == header.n_rows,
			"number of rows");
	return coreset;
}

#include "postgres.h"

#include "common/hashfn.h"
#include "libpq/pqformat.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "pg/compat.h"
#include "pg/functions/labels.h"
#include "pg/input/message.h"

#define FIRST_CAPACITY 8

typedef struct LabelEntry
{
	Datum value;
	int32 code;
	uint32 hash;
	char status;
} LabelEntry;

struct Labels
{
	MemoryContext context;
	TypeCacheEntry *type;
	Oid collation;
	bool is_bitwise; /* equal exactly when the datums are, which spares two calls per row */
	struct codes_hash *codes;
	Datum *values; /* by code */
	int32 count;
	int32 capacity;
};

static inline uint32
hash_label(const Labels *labels, Datum value)
{
	if (labels->is_bitwise)
		return murmurhash32((uint32) value ^ (uint32) ((uint64) value >> 32));
	return DatumGetUInt32(
		FunctionCall1Coll(&labels->type->hash_proc_finfo, labels->collation, value));
}

static inline bool
labels_equal(const Labels *labels, Datum a, Datum b)
{
	if (labels->is_bitwise)
		return a == b;
	return DatumGetBool(FunctionCall2Coll(&labels->type->eq_opr_finfo, labels->collation, a, b));
}

#define SH_PREFIX codes
#define SH_ELEMENT_TYPE LabelEntry
#define SH_KEY_TYPE Datum
#define SH_KEY value
#define SH_HASH_KEY(table, key) hash_label((table)->private_data, key)
#define SH_EQUAL(table, a, b) labels_equal((table)->private_data, a, b)
#define SH_STORE_HASH
#define SH_GET_HASH(table, entry) ((entry)->hash)
#define SH_SCOPE static pg_attribute_unused()
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

Labels *
labels_create(Oid type, Oid collation)
{
	Labels *labels = palloc0(sizeof(Labels));
	Oid base = getBaseType(type);

	labels->type = lookup_type_cache(base, TYPECACHE_EQ_OPR_FINFO | TYPECACHE_HASH_PROC_FINFO);
	if (!OidIsValid(labels->type->hash_proc) || !OidIsValid(labels->type->eq_opr))
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_FUNCTION),
				 errmsg("labels of type %s cannot be grouped", format_type_be(type)),
				 errdetail("The type has no hash function."), errhint("Cast the labels to text.")));
	labels->context = CurrentMemoryContext;
	labels->collation = OidIsValid(collation) ? collation : get_typcollation(type);
	labels->is_bitwise = labels->type->typbyval && (base == INT2OID || base == INT4OID ||
													base == INT8OID || type_is_enum(base));
	labels->codes = codes_create(CurrentMemoryContext, FIRST_CAPACITY, labels);
	labels->capacity = FIRST_CAPACITY;
	labels->values = palloc(sizeof(Datum) * FIRST_CAPACITY);
	return labels;
}

Labels *
labels_create_like(const Labels *other)
{
	return labels_create(other->type->type_id, other->collation);
}

static int32
append_value(Labels *labels, Datum value)
{
	if (labels->count == labels->capacity)
	{
		if (labels->capacity > PG_INT32_MAX / 2)
			ereport(ERROR,
					(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errmsg("too many distinct labels")));
		labels->capacity *= 2;
		labels->values = repalloc_huge(labels->values, sizeof(Datum) * labels->capacity);
	}
	labels->values[labels->count] = value;
	return labels->count++;
}

int32
labels_code(Labels *labels, Datum value)
{
	LabelEntry *entry;
	bool found;

	if (labels->type->typlen == -1)
		value = PointerGetDatum(PG_DETOAST_DATUM_PACKED(value));
	entry = codes_insert(labels->codes, value, &found);
	if (!found)
	{
		MemoryContext caller = MemoryContextSwitchTo(labels->context);

		entry->value = datumCopy(value, labels->type->typbyval, labels->type->typlen);
		entry->code = append_value(labels, entry->value);
		MemoryContextSwitchTo(caller);
	}
	return entry->code;
}

int32 *
labels_merge(Labels *labels, const Labels *other)
{
	int32 *codes = MemoryContextAllocHuge(CurrentMemoryContext, sizeof(int32) * other->count);

	require_intact_state(labels->type == other->type);
	for (int32 i = 0; i < other->count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		codes[i] = labels_code(labels, other->values[i]);
	}
	return codes;
}

int32
labels_count(const Labels *labels)
{
	return labels->count;
}

/* Values go as they lie in memory, since not every type has a binary form that can be read back. */
void
labels_send(const Labels *labels, StringInfo message)
{
	const TypeCacheEntry *type = labels->type;

	pq_sendint32(message, type->type_id);
	pq_sendint32(message, labels->collation);
	pq_sendint32(message, labels->count);
	for (int32 i = 0; i < labels->count; i++)
	{
		int size = (int) datumGetSize(labels->values[i], type->typbyval, type->typlen);

		CHECK_FOR_INTERRUPTS();
		if (type->typbyval)
			pq_sendint64(message, labels->values[i]);
		else
		{
			pq_sendint32(message, size);
			pq_sendbytes(message, DatumGetPointer(labels->values[i]), size);
		}
	}
}

static Datum
receive_value(StringInfo message, const TypeCacheEntry *type)
{
	int size;
	const char *bytes;
	char *value;

	if (type->typbyval)
		return (Datum) pq_getmsgint64(message);
	size = (int) pq_getmsgint(message, 4);
	bytes = pq_getmsgbytes(message, size);
	/* The zeros let a header, or the end of a string, be looked for in any bytes. */
	value = memcpy(palloc0(size + VARHDRSZ), bytes, size);
	require_intact_state(type->typlen != -1 ||
						 !(VARATT_IS_EXTERNAL(value) || VARATT_IS_COMPRESSED(value)));
	require_intact_state(size > 0 &&
						 datumGetSize(PointerGetDatum(value), false, type->typlen) == (Size) size);
	return PointerGetDatum(value);
}

Labels *
labels_receive(StringInfo message)
{
	Oid type = pq_getmsgint(message, 4);
	Labels *labels;
	int32 count;

	require_intact_state(SearchSysCacheExists1(TYPEOID, ObjectIdGetDatum(type)));
	labels = labels_create(type, pq_getmsgint(message, 4));
	count = (int32) pq_getmsgint(message, 4);
	for (int32 i = 0; i < count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		append_value(labels, receive_value(message, labels->type));
	}
	return labels;
}

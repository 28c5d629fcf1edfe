/*
 * ASan cannot see an overrun within one of the server's pooled blocks.  So the linker sends the
 * extension's allocations here, to be made large enough for a block of their own, and the excess is
 * poisoned.
 */
#include "postgres.h"

#include <sanitizer/asan_interface.h>

#include "utils/memutils.h"

#define EXCESS (ALLOCSET_SEPARATE_THRESHOLD + 1)

static void *
allocate(MemoryContext context, Size size, int flags)
{
	char *memory = MemoryContextAllocExtended(context, Max(size, size + EXCESS), flags);

	ASAN_POISON_MEMORY_REGION(memory + size, EXCESS);
	return memory;
}

void *
__wrap_palloc(Size size)
{
	return allocate(CurrentMemoryContext, size, 0);
}

void *
__wrap_palloc0(Size size)
{
	return allocate(CurrentMemoryContext, size, MCXT_ALLOC_ZERO);
}

void *
__wrap_MemoryContextAlloc(MemoryContext context, Size size)
{
	return allocate(context, size, 0);
}

void *
__wrap_MemoryContextAllocZero(MemoryContext context, Size size)
{
	return allocate(context, size, MCXT_ALLOC_ZERO);
}

void *
__wrap_MemoryContextAllocHuge(MemoryContext context, Size size)
{
	return allocate(context, size, MCXT_ALLOC_HUGE);
}

/* The input is a model's text form.  PostgreSQL's JSON parser comes from libpgcommon. */
#include "postgres.h"

#include "mb/pg_wchar.h"

#include "pg/types/json_codec.h"

#include "harness.h"
#include "model_checks.h"

/*
 * The parser leaves its tokens to a memory context, which only a server has.  So the linker sends
 * its allocations here, to be freed with the input's environment.  Each follows its size.
 */
static KmEnv *parser_env;

void *
__wrap_palloc0(Size size)
{
	Size *block = km_alloc_zero(parser_env, sizeof(Size) + size);

	*block = size;
	return block + 1;
}

void *
__wrap_palloc(Size size)
{
	return __wrap_palloc0(size);
}

void
__wrap_pfree(void *memory)
{
	km_free(parser_env, (Size *) memory - 1);
}

void *
__wrap_repalloc(void *memory, Size size)
{
	void *moved = memcpy(__wrap_palloc(size), memory, Min(size, ((Size *) memory)[-1]));

	__wrap_pfree(memory);
	return moved;
}

char *
__wrap_pstrdup(const char *text)
{
	return memcpy(__wrap_palloc(strlen(text) + 1), text, strlen(text) + 1);
}

static KmModel *
model_from_text(KmEnv *env, const uint8_t *data, size_t size)
{
	char *text = memcpy(km_alloc_zero(env, size + 1), data, size);
	KmCodec *codec = json_reader(env, text, PG_UTF8, "model");
	KmModel *model = KM_NEW(env, KmModel, 1);

	km_model_visit(codec, model);
	json_read(codec);
	return model;
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	KmEnv *env = test_env((size_t) 1 << 24, 1);
	jmp_buf catcher;

	parser_env = env;
	test_catcher = &catcher;
	if (setjmp(catcher) == 0 && !model_is_sound(env, model_from_text(env, data, size)))
		abort();
	test_catcher = NULL;
	test_free_envs();
	return 0;
}

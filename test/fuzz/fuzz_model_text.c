/*
 * The input is a model's text form.  Link with src/pg/types/json_{tree,reader}.c, and with
 * libpgcommon and libpgport for PostgreSQL's JSON parser.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"

#include "pg/types/json_codec.h"

#include "harness.h"
#include "model_checks.h"

extern const char *__asan_default_options(void);

/* The parser's tokens are freed with a memory context, which only a server has. */
const char *
__asan_default_options(void)
{
	return "detect_leaks=0";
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

	test_catcher = &catcher;
	if (setjmp(catcher) == 0 && !model_is_sound(env, model_from_text(env, data, size)))
		abort();
	test_catcher = NULL;
	test_free_envs();
	return 0;
}

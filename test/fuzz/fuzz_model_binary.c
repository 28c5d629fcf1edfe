/* The input is a model's binary form.  Whatever is accepted must be safe to use. */
#include <stdlib.h>

#include "harness.h"
#include "model_checks.h"

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	KmEnv *env = test_env((size_t) 1 << 24, 1);
	jmp_buf catcher;

	test_catcher = &catcher;
	if (setjmp(catcher) == 0 && !model_is_sound(env, model_from_bytes(env, data, size)))
		abort();
	test_catcher = NULL;
	test_free_envs();
	return 0;
}

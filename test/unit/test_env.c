#include <string.h>

#include "harness.h"

static char *last_notice;

static void
keep_notice(KmEnv *env, const char *message)
{
	last_notice = km_copy_text(env, message);
}

/* One of the two prefixes puts the cut within a letter. */
static void
a_long_message_ends_between_letters(void)
{
	KmEnv *env = test_env(0, 1);
	const KmHost *plain = env->host;
	KmHost listening = *plain;
	char name[4001] = "";

	for (int i = 0; i < 4000; i++)
		name[i] = "\xc3\xa9"[i % 2];
	listening.notice = keep_notice;
	env->host = &listening;
	for (int n_ascii = 1; n_ascii <= 2; n_ascii++)
	{
		km_notice(env, "%.*s%s", n_ascii, "ab", name);
		CHECK(last_notice[0] == 'a' && (strlen(last_notice) - n_ascii) % 2 == 0);
	}
	km_notice(env, "%.4s", name);
	CHECK(strlen(last_notice) == 4);
	env->host = plain;
}

void
run_tests(void)
{
	RUN(a_long_message_ends_between_letters);
}

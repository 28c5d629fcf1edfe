/*
 * What each unit test links with.  A test file defines run_tests; the harness has main, which calls
 * it once for each instruction set that the processor has, and prints the results as TAP.
 */
#ifndef TEST_HARNESS_H
#define TEST_HARNESS_H

#include <setjmp.h>

#include "core/base/env.h"

extern void run_tests(void);

/* Runs one test, then frees every environment that it made, and all their memory. */
#define RUN(test) test_run(#test, test)
extern void test_run(const char *name, void (*test)(void));

#define CHECK(condition) test_check(condition, __FILE__, __LINE__, #condition)
#define CHECK_NEAR(actual, expected, tolerance)                                                    \
	test_check_near(actual, expected, tolerance, __FILE__, __LINE__, #actual)
extern void test_check(bool holds, const char *file, int line, const char *text);
extern void test_check_near(double actual, double expected, double tolerance, const char *file,
							int line, const char *text);

/* Checks that the statement calls km_fail with this error. */
#define CHECK_FAILS(statement, expected_error)                                                     \
	do                                                                                             \
	{                                                                                              \
		jmp_buf catcher;                                                                           \
                                                                                                   \
		test_catcher = &catcher;                                                                   \
		test_last_error = -1;                                                                      \
		if (setjmp(catcher) == 0)                                                                  \
		{                                                                                          \
			statement;                                                                             \
		}                                                                                          \
		test_catcher = NULL;                                                                       \
		test_check(test_last_error == (expected_error), __FILE__, __LINE__, #statement " fails");  \
	} while (0)
extern jmp_buf *test_catcher;
extern int test_last_error;

/* In host.c, which has no main, so that fuzzers can use it too. */
extern KmEnv *test_env(size_t memory_budget, int threads);
extern void test_free_envs(void);
/* The most bytes that the environment has held at once. */
extern size_t test_peak_memory(const KmEnv *env);

/* Points with unit noise.  Row i is in blob i % n_blobs, and the blobs scatter by "spread". */
extern double *test_blobs(KmEnv *env, int64_t n_rows, int dims, int n_blobs, double spread,
						  uint64_t seed);

#endif

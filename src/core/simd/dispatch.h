/*
 * Choosing among builds of a kernel.
 *
 * The Makefile compiles every *.simd.c once per instruction set.  Such a file includes vector.h
 * and exports one table of functions, "const Table KM_SIMD_NAME(name)".  Its header says
 * "KM_SIMD_DECLARE(Table, name);", and callers write "name()->function(...)".
 */
#ifndef KM_DISPATCH_H
#define KM_DISPATCH_H

typedef enum KmIsa
{
	KM_ISA_BASELINE, /* SSE2, NEON, or whatever the compiler makes of 16-byte vectors */
	KM_ISA_AVX2,
	KM_ISA_AVX512
} KmIsa;

/* Set to km_best_isa() at load.  Tests lower it between jobs. */
extern KmIsa km_isa;
extern KmIsa km_best_isa(void);
extern const char *km_isa_name(KmIsa isa);

#if defined(__x86_64__)
#define KM_SIMD_DECLARE(Table, name)                                                               \
	extern const Table name##_baseline, name##_avx2, name##_avx512;                                \
	static inline const Table *name(void)                                                          \
	{                                                                                              \
		return km_isa == KM_ISA_AVX2     ? &name##_avx2                                            \
			   : km_isa == KM_ISA_AVX512 ? &name##_avx512                                          \
										 : &name##_baseline;                                       \
	}                                                                                              \
	extern const Table name##_baseline
#else
#define KM_SIMD_DECLARE(Table, name)                                                               \
	extern const Table name##_baseline;                                                            \
	static inline const Table *name(void)                                                          \
	{                                                                                              \
		return &name##_baseline;                                                                   \
	}                                                                                              \
	extern const Table name##_baseline
#endif

#endif

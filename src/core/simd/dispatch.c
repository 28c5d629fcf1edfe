#include "core/simd/dispatch.h"

KmIsa km_isa = KM_ISA_BASELINE;

KmIsa
km_best_isa(void)
{
#if defined(__x86_64__)
	__builtin_cpu_init();
	if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
		__builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
		return KM_ISA_AVX512;
	if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
		return KM_ISA_AVX2;
#endif
	return KM_ISA_BASELINE;
}

const char *
km_isa_name(KmIsa isa)
{
	static const char *const names[] = {"baseline", "avx2", "avx512"};

	return names[isa];
}

__attribute__((constructor)) static void
choose_isa(void)
{
	km_isa = km_best_isa();
}

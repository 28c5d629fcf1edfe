# How our C is compiled, for the extension and for the unit tests alike.  Set OBJECT_DIR first.

SOURCES := $(sort $(shell find src -name '*.c'))
CORE_SOURCES := $(filter src/core/% src/report/%,$(SOURCES))

# Contraction would make a result depend on the compiler and the instruction set.
CORE_CFLAGS = -pthread -ffp-contract=off -fno-math-errno
CORE_LIBS = -pthread -lm

KERNEL_CFLAGS ?= -O3
AVX2_CFLAGS = -DKM_BUILD_AVX2 -mavx2 -mfma
AVX512_CFLAGS = -DKM_BUILD_AVX512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma
EXTRA_ISAS := $(if $(findstring x86_64,$(shell $(CC) -dumpmachine)),avx2 avx512)

# $(call objects,directory,sources): an object per source, and for a kernel one per instruction set.
objects = $(addprefix $1/,$(2:.c=.o) \
	$(foreach isa,$(EXTRA_ISAS),$(patsubst %.c,%.$(isa).o,$(filter %.simd.c,$2))))

compile = mkdir -p $(@D) && $(CC) $(CFLAGS) $(CPPFLAGS) -MMD -MP $1 -c -o $@ $<

$(OBJECT_DIR)/%.o: %.c
	$(call compile)
$(OBJECT_DIR)/%.simd.o: %.simd.c
	$(call compile,$(KERNEL_CFLAGS))
$(OBJECT_DIR)/%.avx2.o: %.c
	$(call compile,$(KERNEL_CFLAGS) $(AVX2_CFLAGS))
$(OBJECT_DIR)/%.avx512.o: %.c
	$(call compile,$(KERNEL_CFLAGS) $(AVX512_CFLAGS))

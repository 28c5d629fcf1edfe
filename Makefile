EXTENSION = kmeans
VERSION := $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" kmeans.control)
MODULE_big = kmeans
DATA_built = kmeans--$(VERSION).sql
REGRESS = $(sort $(basename $(notdir $(wildcard sql/*.sql))))
REGRESS_OPTS = --load-extension=kmeans

PG_CONFIG ?= pg_config

SOURCES := $(sort $(shell find src -name '*.c'))
KERNELS := $(filter %.simd.c,$(SOURCES))
OBJS = $(SOURCES:.c=.o)
ifneq ($(findstring x86_64,$(shell $(CC) -dumpmachine)),)
OBJS += $(KERNELS:.c=.avx2.o) $(KERNELS:.c=.avx512.o)
endif
AVX2_FLAGS = -DKM_BUILD_AVX2 -mavx2 -mfma
AVX512_FLAGS = -DKM_BUILD_AVX512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma

PG_CPPFLAGS = -Isrc -MMD -MP
PG_CFLAGS = -pthread -ffp-contract=off -fno-math-errno -fno-semantic-interposition
SHLIB_LINK = -pthread -lm -Wl,-Bsymbolic
EXTRA_CLEAN = $(OBJS:.o=.d)

override with_llvm = no
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

%.simd.o %.avx2.o %.avx512.o: CFLAGS += -O3
%.avx2.o: %.c
	$(CC) $(CFLAGS) $(CPPFLAGS) $(AVX2_FLAGS) -c -o $@ $<
%.avx512.o: %.c
	$(CC) $(CFLAGS) $(CPPFLAGS) $(AVX512_FLAGS) -c -o $@ $<

$(DATA_built): $(sort $(wildcard src/install/*.sql))
	cat $^ > $@

-include $(OBJS:.o=.d)

# The libFuzzer targets, which need clang.  From the top of the checkout:
#
#   make -f test/fuzz/Makefile [TARGETS="model_text pglz"] [SECONDS=600]
#
# Corpora and findings are kept under build/fuzz.

TARGETS ?= $(patsubst test/fuzz/fuzz_%.c,%,$(sort $(wildcard test/fuzz/fuzz_*.c)))
SECONDS ?= 10
PG_CONFIG ?= pg_config
OBJECT_DIR := build/fuzz

KERNEL_CFLAGS =
include src/compile.mk

CC = clang
CPPFLAGS = -Isrc -Itest/unit -isystem $(shell $(PG_CONFIG) --includedir-server) -D_GNU_SOURCE
CFLAGS = -g -O1 -fno-omit-frame-pointer -fno-strict-aliasing $(CORE_CFLAGS) \
	-fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all

LIBRARY := $(call objects,$(OBJECT_DIR),$(CORE_SOURCES) test/unit/host.c \
	src/pg/types/json_reader.c src/pg/types/json_tree.c)

SEEDS_coreset = test/fixtures/states/*.bin
SEEDS_model_binary = test/fixtures/models/*.bin
SEEDS_model_text = test/fixtures/models/*.json
LIBS_model_text = -L$(shell $(PG_CONFIG) --pkglibdir) -lpgcommon -lpgport

run: $(TARGETS:%=run-%)

run-%: $(OBJECT_DIR)/fuzz_%
	mkdir -p $(OBJECT_DIR)/$*
	$(if $(SEEDS_$*),cp $(SEEDS_$*) $(OBJECT_DIR)/$*)
	$< -max_total_time=$(SECONDS) -timeout=10 -artifact_prefix=$(OBJECT_DIR)/$*- $(OBJECT_DIR)/$*

$(OBJECT_DIR)/library.a: $(LIBRARY)
	rm -f $@ && $(AR) qcs $@ $^

$(OBJECT_DIR)/fuzz_%: $(OBJECT_DIR)/test/fuzz/fuzz_%.o $(OBJECT_DIR)/library.a
	$(CC) $(CFLAGS) -fsanitize=fuzzer -o $@ $^ $(LIBS_$*) $(CORE_LIBS)

-include $(LIBRARY:.o=.d) $(wildcard $(OBJECT_DIR)/test/fuzz/*.d)
.PHONY: run
.SECONDARY:

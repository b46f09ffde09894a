# The C checks. For example: make -C tests/native CC=clang SANITIZE=address,undefined check_kernels
# The programs go to OUT. RUN may name an emulator, ARGS is passed on, and VECTOR_FLAGS is added
# for the SIMD kernels.
SRC := ../../src
OUT ?= ../../build/native
OPTIMISE ?= -O2
FLAGS := -std=gnu11 $(OPTIMISE) -ffp-contract=off -pthread -Wall -Wextra -Werror -I$(SRC)
ifdef SANITIZE
FLAGS += -gline-tables-only -fsanitize=$(SANITIZE) -fno-sanitize-recover=all
endif

list = $(shell python3 ../../build_support/sources.py $(1))
ISAS := $(if $(findstring x86_64,$(shell $(CC) -dumpmachine)),avx2 avx512,neon)
LIBS := -lm $(if $(findstring windows,$(CC)),,-ldl)
VECTOR := $(call list,vector)
CORE := $(patsubst %.c,$(OUT)/%.o,$(call list,plain) $(foreach isa,$(ISAS),$(VECTOR:%=$(isa)/%)))
HEADERS := $(addprefix $(SRC)/,$(call list,headers))
KERNEL_CHECKS := $(patsubst %,check_%.c,$(notdir $(VECTOR:/vector.c=)))

check_isa check_kernels check_pool fuzz_plans: %: $(OUT)/%
	$(RUN) $< $(ARGS)

$(OUT)/check_kernels: check_kernels.c $(KERNEL_CHECKS) $(CORE) guarded.h
	$(CC) $(FLAGS) $(filter-out %.h,$^) $(LIBS) -o $@

$(OUT)/check_isa $(OUT)/check_pool: $(OUT)/%: %.c $(CORE)
	$(CC) $(FLAGS) $^ $(LIBS) -o $@

# It needs SANITIZE=address,undefined,fuzzer-no-link.
$(OUT)/fuzz_plans: fuzz_plans.c $(CORE)
	$(CC) $(FLAGS) -fsanitize=fuzzer $^ $(LIBS) -o $@

define vector_rule
$(OUT)/$(1)/%.o: $(SRC)/%.c $(HEADERS)
	@mkdir -p $$(@D)
	$(CC) $(FLAGS) $(call list,$(1)) $(VECTOR_FLAGS) -c $$< -o $$@
endef
$(foreach isa,$(ISAS),$(eval $(call vector_rule,$(isa))))

$(OUT)/%.o: $(SRC)/%.c $(HEADERS)
	@mkdir -p $(@D)
	$(CC) $(FLAGS) -c $< -o $@

.PHONY: check_isa check_kernels check_pool fuzz_plans

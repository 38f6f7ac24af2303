# The fuzzers, and the tests under AddressSanitizer and UndefinedBehaviorSanitizer.

FUZZERS ?= $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ_SECONDS ?= 60
FUZZ_SUPPORT := $(call objects_of,$(filter-out tests/fuzz/fuzz_%,$(wildcard tests/fuzz/*.c)))

SANITIZER_CC ?= clang
SANITIZING := -O1 -DTAPVM_CHECKS=1 -gline-tables-only -fsanitize=address,undefined -fno-sanitize-recover=all
# A finding has a status of its own, since many tests expect 1. The leak checker of clang 14 can
# crash on its guess at a loaded library's thread-local data.
SANITIZER_OPTIONS := UBSAN_OPTIONS=exitcode=99:print_stacktrace=1 \
	ASAN_OPTIONS=exitcode=99:allocator_may_return_null=1:intercept_tls_get_addr=0:print_suppressions=0
sanitized_make = $(SANITIZER_OPTIONS) $(MAKE) --no-print-directory BUILD=$(BUILD)/$(1) \
	CC='$(SANITIZER_CC)' CFLAGS='$(strip $(SANITIZING) $(2))'

$(BUILD)/tests/fuzz/%: $(BUILD)/obj/tests/fuzz/%.o $(FUZZ_SUPPORT) $(INTERNAL_LIBRARY)
	$(call say,LD)
	$(Q)$(CC) $(CFLAGS) $(LDFLAGS) -fsanitize=fuzzer $(filter %.o,$^) $(INTERNAL_LIBRARY) \
		$(LIBRARY_LIBS) -o $@

$(BUILD)/tests/fuzz/fuzz_expression: \
	$(call objects_of,$(addprefix bpf/tapstat/values/,expression.c value_plan.c value_test.c value_output.c))

# It has its own copy of the section's reader, which passes any checksum.
$(BUILD)/tests/fuzz/fuzz_precompiled: $(BUILD)/obj/tests/fuzz/unchecked_section.o
$(BUILD)/obj/tests/fuzz/unchecked_section.o: vm/precompiled/code_section.c $(BUILD)/flags
	$(call say,CC)
	$(Q)$(CC) $(PROJECT_CPPFLAGS) $(CPPFLAGS) $(PROJECT_CFLAGS) $(CFLAGS) -DBUILD_ID=0 \
		-DFUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION -MMD -MP -c $< -o $@

.PHONY: fuzz
fuzz: ## Run each of FUZZERS='module filter …' for FUZZ_SECONDS
	+@$(call sanitized_make,fuzz,-fsanitize=fuzzer-no-link) $(FUZZERS:%=fuzzing-%)

# New inputs go to the first directory, and so stay out of the source.
fuzzing-%: $(BUILD)/tests/fuzz/fuzz_%
	@mkdir -p $(BUILD)/corpus/$*
	$< -max_total_time=$(FUZZ_SECONDS) -max_len=6000 -timeout=60 -rss_limit_mb=2048 \
		-print_final_stats=1 -artifact_prefix=$(BUILD)/$*- $(BUILD)/corpus/$* tests/fuzz/corpus/$*

replaying-%: $(BUILD)/tests/fuzz/fuzz_%
	@$< -timeout=60 $(wildcard tests/fuzz/corpus/$*/*) 2>$<.log || { cat $<.log; exit 1; }
	@echo "$*: $$(grep -c '^Executed' $<.log) inputs replayed"

# Those that build no host of their own, and that feed the programs the most foreign bytes.
SANITIZED_E2E := $(patsubst %,tests/e2e/test_%.py,component_decoding dump limits run tapstat_liars wasi_sandbox wasi_0_2 wasi_sockets) \
	-k 'not out_of_memory and not stalling and not endless_names'

.PHONY: test-sanitized sanitized-programs sanitized-e2e
# The two longest come first, so that no core is idle at the end.
test-sanitized: ## Replay the fuzzers' inputs, and run tests, under ASan and UBSan
	+@$(call sanitized_make,sanitized) --keep-going --output-sync sanitized-e2e \
		running-test_tiers_property \
		$(patsubst tests/unit/%.c,running-%,$(wildcard tests/unit/test_*.c)) $(FUZZERS:%=replaying-%)

sanitized-programs:
	+@$(call sanitized_make,sanitized) $(addprefix $(BUILD)/sanitized/,tapvm tapstat \
		$(basename $(wildcard tests/unit/test_*.c)) $(FUZZERS:%=tests/fuzz/fuzz_%))

sanitized-e2e: $(BUILD)/tapvm $(BUILD)/tapstat
	SANITIZED=1 $(PYTEST) $(SANITIZED_E2E)

running-%: $(BUILD)/tests/unit/%
	@$<

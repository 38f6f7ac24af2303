# The benchmarks. docs/performance.md has the method.

BENCH_SOURCES := $(filter-out %/rounds.c,$(wildcard tests/bench/guests/*.c tests/bench/guests/*.wat))
BENCH_GUESTS := $(patsubst %,$(BUILD)/bench/%.wasm,$(basename $(notdir $(BENCH_SOURCES))))

$(BUILD)/bench/%.wasm: $(addprefix tests/bench/guests/,%.c rounds.c rounds.h)
	$(call say,WASM)
	$(Q)$(GUEST_CC) -O2 -g $(WARNINGS) $(GUEST_FLAGS) $(filter %.c,$^) -o $@

$(BUILD)/bench/vision.wasm: GUEST_FLAGS := -msimd128
$(BUILD)/bench/tracepoint.wasm: GUEST_FLAGS := -Iinclude
$(BUILD)/bench/tracepoint.wasm: include/tapvm/guest.h

BENCH_GUESTS += $(BUILD)/bench/untraced.wasm
$(BUILD)/bench/untraced.wasm: $(addprefix tests/bench/guests/,tracepoint.c rounds.c rounds.h)
	$(call say,WASM)
	$(Q)$(GUEST_CC) -O2 -g $(WARNINGS) -Iinclude -DUNTRACED $(filter %.c,$^) -o $@

# Debian's C library has no threads, and only the main thread calls it.
BENCH_GUESTS += $(BUILD)/bench/parallel.wasm
$(BUILD)/bench/parallel.wasm: $(addprefix tests/bench/guests/,raytrace.c threads/pool.c rounds.c rounds.h) \
		tests/e2e/guests/spawn.h
	$(call say,WASM)
	$(Q)$(GUEST_CC) -O2 -g $(WARNINGS) -matomics -mbulk-memory $(filter %.c,$^) -o $@ \
		-Wl,--export=__wasm_call_ctors \
		-Wl,--shared-memory,--import-memory,--max-memory=16777216,--no-check-features

# These have no libc, only the one header that the guest needs.
BENCH_GUESTS += $(BUILD)/bench/bare32.wasm $(BUILD)/bench/bare64.wasm
$(BUILD)/bench/bare32.wasm $(BUILD)/bench/bare64.wasm: $(BUILD)/bench/bare%.wasm: \
		$(addprefix tests/bench/guests/,compress.c bare/bare.c bare/string.h rounds.h)
	$(call say,WASM)
	$(Q)$(GUEST_CC) --target=wasm$* -O2 -mbulk-memory -nostdlib -Wl,--no-entry \
		-Itests/bench/guests/bare $(WARNINGS) $(filter %.c,$^) -o $@

$(BUILD)/bench/%.wasm: tests/bench/guests/%.wat
	$(call say,WASM)
	$(Q)wat2wasm $< -o $@

BENCH_GUESTS += $(BUILD)/bench/objects.wasm
$(BUILD)/bench/objects.wasm: tests/bench/guests/gc/objects.wat tests/e2e/assembling.py
	$(call say,WASM)
	$(Q)$(PYTHON) -B tests/e2e/assembling.py $< -o $@

$(BUILD)/bench/host: $(BUILD)/obj/tests/bench/host.o $(BUILD)/libtapvm.a
	$(call say,LD)
	$(Q)$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBRARY_LIBS) -o $@

$(BUILD)/bench/bare_server: $(BUILD)/obj/tests/bench/bare_server.o
	$(call say,LD)
	$(Q)$(CC) $(CFLAGS) $(LDFLAGS) $^ -lmicrohttpd -o $@

bench: $(BUILD)/bench/bare_server

.PHONY: bench bench-guests
bench-guests: $(BENCH_GUESTS) ## Build the benchmark guests

e2e-programs: bench-guests $(BUILD)/bench/host

bench: all examples bench-guests $(BUILD)/bench/host ## Measure; ONLY=a,b GUESTS=a,b QUICK=1 do less
	@$(MAKE) --no-print-directory PROBES=0 BUILD=$(BUILD)/no-probes $(BUILD)/no-probes/tapvm
	$(Q)TAPVM_BUILD=$(BUILD) $(PYTHON) -B tests/bench/main.py --only '$(ONLY)' \
		--guests '$(GUESTS)' $(if $(QUICK),--quick) \
		--table $(BUILD)/bench/figures.md --chart $(BUILD)/bench/chart.svg

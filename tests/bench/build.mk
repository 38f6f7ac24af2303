# The benchmarks.

BENCH_SOURCES := $(filter-out %/rounds.c,$(wildcard tests/bench/guests/*.c))
BENCH_GUESTS := $(patsubst tests/bench/guests/%.c,$(BUILD)/bench/%.wasm,$(BENCH_SOURCES))

$(BUILD)/bench/%.wasm: $(addprefix tests/bench/guests/,%.c rounds.c rounds.h)
	$(call say,WASM)
	$(Q)clang --target=wasm32-wasi -O2 -g $(WARNINGS) $(filter %.c,$^) -o $@

.PHONY: bench-guests
bench-guests: $(BENCH_GUESTS) ## Build the benchmark guests

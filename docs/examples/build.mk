# The examples: a service that runs on tapvm, and hosts that embed it.

.PHONY: examples
examples: $(BUILD)/examples/service.wasm ## Build the examples (needs clang and wasi-libc)
e2e-programs: examples

# wasi-libc's poll keeps 160 bytes on the stack for each descriptor.
$(BUILD)/examples/service.wasm: $(wildcard docs/examples/service/*.[ch])
	$(call say,WASM)
	$(Q)clang --target=wasm32-wasi -O2 -g $(WARNINGS) -Wl,-z,stack-size=1048576 \
		$(filter %.c,$^) -o $@

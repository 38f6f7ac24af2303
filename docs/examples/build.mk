# The examples: a service that runs on tapvm, and hosts that embed it.

GUEST_CC := clang --target=wasm32-wasi -B scripts/no-wasm-opt

.PHONY: examples
examples: $(BUILD)/examples/service.wasm ## Build the examples (needs clang and wasi-libc)
e2e-programs: examples

# wasi-libc's poll keeps 160 bytes on the stack for each descriptor.
$(BUILD)/examples/service.wasm: $(wildcard docs/examples/service/*.[ch])
	$(call say,WASM)
	$(Q)$(GUEST_CC) -O2 -g $(WARNINGS) -Wl,-z,stack-size=1048576 \
		$(filter %.c,$^) -o $@

# The tutorial's programs. Their source paths are relative, to read the same in every checkout.
examples: $(patsubst docs/examples/guests/%.c,$(BUILD)/examples/%.wasm,\
	$(wildcard docs/examples/guests/*.c))

$(BUILD)/examples/%.wasm: docs/examples/guests/%.c
	$(call say,WASM)
	$(Q)$(GUEST_CC) -O2 -g -fdebug-compilation-dir=. $(WARNINGS) $< -o $@

# The hosts see only the public headers and the libraries, as a program outside this tree does.
EXAMPLE_HOSTS := $(patsubst docs/%.c,$(BUILD)/%,$(wildcard docs/examples/*.c))
EXAMPLE_CC = $(CC) -Iinclude $(WARNINGS) $(CFLAGS) $(LDFLAGS)
examples: $(EXAMPLE_HOSTS) $(BUILD)/examples/embed-shared

$(EXAMPLE_HOSTS): $(BUILD)/%: docs/%.c $(BUILD)/libtapvm.a
	$(call say,LD)
	$(Q)$(EXAMPLE_CC) $^ $(LIBRARY_LIBS) -o $@

$(BUILD)/examples/embed-shared: docs/examples/embed.c $(BUILD)/libtapvm.so
	$(call say,LD)
	$(Q)$(EXAMPLE_CC) $< -L$(BUILD) -ltapvm -Wl,-rpath,'$$ORIGIN/..' -o $@

# Pebble, a language on the framework alone, and its twin without it for `make bench`. Aligned
# functions keep the interpreter's loop alike in the two, wherever the linker puts it.
PEBBLE_FILES := $(wildcard docs/examples/pebble/*.[ch] docs/examples/pebble/*.def)
PEBBLE_CC = $(EXAMPLE_CC) -D_GNU_SOURCE -falign-functions=4096
examples: $(BUILD)/examples/pebble $(BUILD)/examples/pebble-unobserved

$(BUILD)/examples/pebble: $(filter-out %/unobserved.c,$(PEBBLE_FILES)) $(BUILD)/libtapvm-instrument.a
	$(call say,LD)
	$(Q)$(PEBBLE_CC) $(filter %.c %.a,$^) $(FRAMEWORK_LIBS) -o $@

$(BUILD)/examples/pebble-unobserved: $(filter-out %/observe.c,$(PEBBLE_FILES))
	$(call say,LD)
	$(Q)$(PEBBLE_CC) $(filter %.c,$^) -o $@

# A host for the system's Lua, and its twin without the framework for `make bench`.
LUA_FILES := $(wildcard docs/examples/lua/*.[ch])
LUA_CFLAGS = -D_GNU_SOURCE $(patsubst -I%,-isystem %,$(shell pkg-config --cflags lua5.4))
LUA_LIBS = $(shell pkg-config --libs lua5.4)
.PHONY: lua-host
lua-host: $(BUILD)/examples/lua-host ## Build the host for Lua (needs liblua5.4-dev)
e2e-programs bench: lua-host $(BUILD)/examples/lua-host-unobserved

$(BUILD)/examples/lua-host: $(filter-out %/unobserved.c,$(LUA_FILES)) $(BUILD)/libtapvm-instrument.a
	$(call say,LD)
	$(Q)$(EXAMPLE_CC) $(LUA_CFLAGS) $(filter %.c %.a,$^) $(LUA_LIBS) $(FRAMEWORK_LIBS) -o $@

$(BUILD)/examples/lua-host-unobserved: $(addprefix docs/examples/lua/,main.c unobserved.c \
		observe.h allocator.c allocator.h)
	$(call say,LD)
	$(Q)$(EXAMPLE_CC) $(LUA_CFLAGS) $(filter %.c,$^) $(LUA_LIBS) -o $@

# What scripts/test builds ahead, the dashboard, and the static checks.

.PHONY: test-programs
test-programs: $(UNIT_TESTS) e2e-programs

.PHONY: dashboard
dashboard: all examples ## Start the example service, load, the exporter and Prometheus
	$(Q)scripts/start-dashboard $(BUILD)

files_named = $(sort $(shell find $(wildcard vm probes bpf include tests docs scripts) -name '$(1)'))
C_SOURCES := $(call files_named,*.c)
C_HEADERS := $(call files_named,*.h)
PYTHON_SOURCES := $(call files_named,*.py)
SHELL_SCRIPTS = $(shell grep -rlE '^#!.*\b(ba)?sh$$' .ci scripts tests/kernel)

.PHONY: format lint lint-format lint-tidy lint-shell lint-python lint-page lint-includes
format: ## Rewrite the C files in the project's layout
	clang-format -i $(C_SOURCES) $(C_HEADERS)

lint: ## Run every static check, on all cores
	@$(MAKE) --no-print-directory --keep-going --output-sync \
		$(if $(filter -j%,$(MAKEFLAGS)),,-j$$(nproc)) \
		lint-format lint-shell lint-python lint-page lint-includes lint-tidy

lint-format:
	$(Q)clang-format --dry-run --Werror $(C_SOURCES) $(C_HEADERS)

lint-shell:
	$(Q)shellcheck $(SHELL_SCRIPTS)

lint-python:
	$(Q)$(PYTHON) -m flake8 $(PYTHON_SOURCES)
	$(Q)$(PYTHON) -m mypy $(filter-out tests/e2e/%,$(PYTHON_SOURCES))

# Only Debian's own node looks for Debian's modules without being told.
lint-page:
	$(Q)NODE_PATH=/usr/share/nodejs:/usr/lib/nodejs eslint --format unix $(call files_named,*.js)
	$(Q)tsc --noEmit --allowJs --checkJs --strict --skipLibCheck --target es2019 \
		--lib es2019,dom,dom.iterable $(call files_named,*.js)

lint-includes:
	$(Q)scripts/check-includes

# clang-tidy sees each file as its compiler does: for the host, for eBPF or for WASI.
tidied = $(patsubst %.c,$(BUILD)/lint/%.tidy,$(1))
GUEST_SOURCES := $(shell find $(wildcard tests docs) -name '*.c' \
	\( -path '*/guests/*' -o -path '*/service/*' -o -path '*/samples/*' \))
TIDY_FLAGS = $(PROJECT_CPPFLAGS) $(CPPFLAGS) $(LLVM_CPPFLAGS) -isystem $(SKELETON_DIR) -std=gnu11
$(call tidied,$(filter %.bpf.c,$(C_SOURCES))): TIDY_FLAGS = $(BPF_FLAGS)
$(call tidied,$(wildcard docs/examples/lua/*.c)): TIDY_FLAGS += $(LUA_CFLAGS)
$(call tidied,$(GUEST_SOURCES)): TIDY_FLAGS = --target=wasm32-wasi -I. -Iinclude
$(call tidied,$(filter bpf/tapstat/% tests/unit/%,$(C_SOURCES))): $(SKELETONS)

lint-tidy: $(call tidied,$(C_SOURCES))

$(BUILD)/lint/%.tidy: %.c $(C_HEADERS) $(call files_named,*.def) .clang-tidy
	$(call say,TIDY)
	$(Q)clang-tidy --quiet $< -- $(TIDY_FLAGS) -fno-caret-diagnostics
	@touch $@

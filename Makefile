# Builds everything under $(BUILD). `make help` lists the targets.

BUILD  ?= build
PROBES ?= 1
CFLAGS ?= -O2 -g

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:
MAKEFLAGS += --no-builtin-rules

WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes $(if $(WERROR),-Werror)
PROJECT_CPPFLAGS := -I. -Iinclude -D_GNU_SOURCE -DTAPVM_PROBES=$(PROBES)
PROJECT_CFLAGS := -std=gnu11 -fPIC -fvisibility=hidden -fno-omit-frame-pointer -pthread $(WARNINGS)

# `make V=1` shows whole commands.
Q := $(if $(V),,@)
say = @mkdir -p $(@D) $(if $(V),,&& printf '  %-7s %s\n' $(1) $@)
sources_in = $(sort $(shell find $(1) -name '*.c' 2>/dev/null))
objects_of = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))

# FILE_CFLAGS comes last, for the few files that need a flag whatever CFLAGS says.
$(BUILD)/obj/%.o: %.c $(BUILD)/flags
	$(call say,CC)
	$(Q)$(CC) $(PROJECT_CPPFLAGS) $(CPPFLAGS) $(PROJECT_CFLAGS) $(CFLAGS) $(FILE_CFLAGS) \
		-MMD -MP -c $< -o $@

# Rewritten only when the flags differ, so that a change of flags rebuilds.
FLAGS_NOW := $(CC) $(PROJECT_CPPFLAGS) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS)
$(BUILD)/flags: FORCE
	@mkdir -p $(@D)
	@echo '$(FLAGS_NOW)' | cmp -s - $@ || echo '$(FLAGS_NOW)' > $@

.PHONY: all clean help FORCE
all: ## Build tapvm, tapstat and the libraries

include probes/build.mk vm/build.mk
include $(wildcard bpf/build.mk docs/examples/build.mk tests/build.mk tests/*/build.mk)
include scripts/build.mk scripts/install/build.mk
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)

clean: ## Remove the build directory
	rm -rf $(BUILD)

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-14s %s\n", $$1, $$2 }' \
		$(filter-out %.d,$(MAKEFILE_LIST))
	@echo 'Variables: BUILD=DIR, PROBES=0, CC, CFLAGS, LDFLAGS, WERROR=1, V=1'

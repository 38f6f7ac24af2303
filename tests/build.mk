# The unit tests and the end-to-end tests.

# Debian's own, which has Debian's pytest; the first python3 on PATH may be another.
PYTHON ?= /usr/bin/python3
PYTEST = TAPVM_BUILD=$(abspath $(BUILD)) $(PYTHON) -B -m pytest -p no:cacheprovider

# Each tests/unit/test_NAME.c is one cmocka program. They share tests/unit/support.
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/test_*.c))
UNIT_SUPPORT := $(BUILD)/obj/libunitsupport.a

$(UNIT_SUPPORT): $(call objects_of,$(call sources_in,tests/unit/support))
	$(call say,AR)
	$(Q)rm -f $@ && $(AR) rcs $@ $^

$(BUILD)/tests/unit/%: $(BUILD)/obj/tests/unit/%.o $(UNIT_SUPPORT) $(INTERNAL_LIBRARY)
	$(call say,LD)
	$(Q)$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBRARY_LIBS) -lcmocka -o $@

.PHONY: test test-unit test-e2e e2e-programs
test: test-unit test-e2e ## Run the unit and end-to-end tests

test-unit: $(UNIT_TESTS) ## Run the cmocka tests
	@status=0; for test in $^; do $$test || status=1; done; exit $$status

# Other makefiles add what the end-to-end tests run.
e2e-programs: all

# The tests mostly wait, so there are more workers than cores. Each takes whole files.
WORKERS ?= $(shell cores=$$(nproc); echo $$((cores < 6 ? 2 * cores : 12)))

test-e2e: e2e-programs ## Run the end-to-end tests; TESTS='-k NAME' picks some
	$(PYTEST) --numprocesses $(WORKERS) --dist loadfile tests/e2e $(TESTS)

SOAK_SECONDS ?= 1200
SOAK_SEED ?= 1

.PHONY: soak
soak: all examples ## Load two services for SOAK_SECONDS each while tracers come and go
	SOAK_SECONDS=$(SOAK_SECONDS) SOAK_SEED=$(SOAK_SEED) $(PYTEST) -s -k '$(ONLY)' \
		tests/e2e/test_soak.py tests/e2e/test_http_soak.py

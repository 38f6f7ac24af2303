# The unit tests and the end-to-end tests.

# Debian's own, which has Debian's pytest; the first python3 on PATH may be another.
PYTHON ?= /usr/bin/python3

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

test-e2e: e2e-programs ## Run the end-to-end tests; TESTS='-k NAME' picks some
	TAPVM_BUILD=$(abspath $(BUILD)) $(PYTHON) -B -m pytest -p no:cacheprovider tests/e2e $(TESTS)

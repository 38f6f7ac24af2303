# The runners of the outside test suites.

SPEC_RUNNER := $(BUILD)/tests/spec-runner

# It links the library as an embedder does, so it can use only the public API.
$(SPEC_RUNNER): $(call objects_of,$(wildcard tests/conformance/*.c)) $(BUILD)/libtapvm.a
	$(call say,LD)
	$(Q)$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBRARY_LIBS) -o $@

COMPONENT_RUNNER := $(BUILD)/tests/component-runner

$(COMPONENT_RUNNER): $(call objects_of,$(call sources_in,tests/conformance/component)) $(INTERNAL_LIBRARY)
	$(call say,LD)
	$(Q)$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBRARY_LIBS) -o $@

e2e-programs: $(SPEC_RUNNER) $(COMPONENT_RUNNER)

# TIER is a value of --tier. STRESS is a seed, with which engines change tier at random points.
# ONLY has patterns for the names of the scripts to run, such as 'atomic memory_*'.
# JCO is the directory into which npm installed jco, which encodes the components of scripts,
# and wraps wasi-testsuite's modules as components.
# COLLECT=1 has them collect the heap at every allocation.
STRESS_ENVIRONMENT := $(if $(STRESS),TAPVM_STRESS_SEED='$(STRESS)') \
	$(if $(COLLECT),TAPVM_COLLECT_ALWAYS=1)

.PHONY: conformance
conformance: $(if $(SUITE),$(SPEC_RUNNER)) $(if $(WASI_SUITE),$(BUILD)/tapvm) $(if $(COMPONENT_SUITE),$(COMPONENT_RUNNER)) ## Run the scripts under SUITE=DIR or COMPONENT_SUITE=DIR, or wasi-testsuite in WASI_SUITE=DIR
	$(if $(SUITE)$(WASI_SUITE)$(COMPONENT_SUITE),,$(error name a suite: make conformance SUITE=DIR, COMPONENT_SUITE=DIR or WASI_SUITE=DIR))
	$(if $(WASI_SUITE),$(Q)$(STRESS_ENVIRONMENT) $(PYTHON) tests/conformance/wasi_suite.py \
		$(if $(TIER),--tier '$(TIER)') $(if $(JCO),--jco '$(JCO)') $(BUILD)/tapvm '$(WASI_SUITE)')
	$(if $(SUITE),$(Q)$(STRESS_ENVIRONMENT) $(SPEC_RUNNER) '$(SUITE)' '$(or $(TIER),auto)' \
		$(if $(ONLY),'$(ONLY)'))
	$(if $(COMPONENT_SUITE),$(Q)$(STRESS_ENVIRONMENT) $(PYTHON) -B tests/conformance/component_suite.py \
		$(if $(TIER),--tier '$(TIER)') $(if $(ONLY),--only '$(ONLY)') $(if $(JCO),--jco '$(JCO)') \
		$(COMPONENT_RUNNER) '$(COMPONENT_SUITE)')

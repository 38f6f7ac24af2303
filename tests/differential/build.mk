# Random modules from binaryen, in each tier and in node.

TIER_RUNNER := $(BUILD)/tests/tier-runner
MODULES ?= 1000
FIRST_SEED ?= 0
NODE ?= node
WASM_OPT = $(WORKLOADS)/node_modules/binaryen/bin/wasm-opt

$(TIER_RUNNER): $(call objects_of,$(call sources_in,tests/differential)) $(INTERNAL_LIBRARY)
	$(call say,LD)
	$(Q)$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBRARY_LIBS) -o $@

e2e-programs: $(TIER_RUNNER)

.PHONY: differential
differential: $(TIER_RUNNER) ## Compare the tiers and node on MODULES=N random modules; needs WORKLOADS
	$(if $(wildcard $(WASM_OPT)),,$(error run scripts/install-workloads DIR, and set WORKLOADS=DIR))
	$(Q)'$(NODE)' tests/differential/main.mjs '$(WASM_OPT)' $< $(BUILD)/differential \
		'$(FIRST_SEED)' '$(MODULES)'

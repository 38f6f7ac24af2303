# libtapvm and the tapvm program.

CPU_FOLDER := vm/arch/$(shell uname -m)
VM_SOURCES := $(call sources_in,$(CPU_FOLDER)) $(filter-out vm/cli/% vm/arch/%,$(call sources_in,vm)) \
	probes/command/address.c
LIBRARY_OBJECTS := $(call objects_of,$(VM_SOURCES)) $(FRAMEWORK_OBJECTS)
LIBRARY_LIBS := $(FRAMEWORK_LIBS)
include $(CPU_FOLDER)/build.mk vm/symbols/build.mk vm/llvm/build.mk vm/precompiled/build.mk

# The library with its internal symbols, for the project's own programs and tests.
INTERNAL_LIBRARY := $(BUILD)/obj/libinternal.a

all: $(BUILD)/tapvm
$(BUILD)/libtapvm.a $(BUILD)/libtapvm.so: $(LIBRARY_OBJECTS)

# Handlers pass control by tail calls, which gcc makes only when it optimises. What LTO would
# inline into them could take a local's address, and so turn such a call into a real one.
$(BUILD)/obj/vm/interp/ops/%.o: FILE_CFLAGS := -O2 -foptimize-sibling-calls \
	-fomit-frame-pointer -fno-stack-protector -fno-math-errno -ffp-contract=off \
	$(CPU_HANDLER_CFLAGS) -fno-tree-vectorize -fno-lto

$(INTERNAL_LIBRARY): $(LIBRARY_OBJECTS) $(call objects_of,$(PROGRAM_SOURCES))
	$(call say,AR)
	$(Q)rm -f $@ && $(AR) rcs $@ $^

$(BUILD)/tapvm: $(call objects_of,$(call sources_in,vm/cli)) $(INTERNAL_LIBRARY)
	$(call say,LD)
	$(Q)$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBRARY_LIBS) -o $@

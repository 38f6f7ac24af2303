# libtapvm and the tapvm program.

CPU_FOLDER := vm/arch/$(shell uname -m)
LIBRARY_SOURCES := $(call sources_in,$(CPU_FOLDER)) \
	$(filter-out vm/cli/% vm/arch/%,$(call sources_in,vm probes))
ifeq ($(PROBES),0)
LIBRARY_SOURCES := $(filter-out probes/live/% probes/control/%,$(LIBRARY_SOURCES))
endif
# Command lines and the tracer's end of the control channel are no part of a VM.
PROGRAM_SOURCES := $(filter probes/command/% probes/control/client.c probes/control/locate.c,\
	$(LIBRARY_SOURCES))
LIBRARY_OBJECTS := $(call objects_of,$(filter-out $(PROGRAM_SOURCES),$(LIBRARY_SOURCES)))
LIBRARY_LIBS := -ljansson -lm -pthread
include $(CPU_FOLDER)/build.mk vm/symbols/build.mk vm/llvm/build.mk vm/precompiled/build.mk
VERSION := $(shell sed -n 's/.*define TAPVM_VERSION "\(.*\)"/\1/p' include/tapvm/base.h)
# Its number changes only if a host that was built earlier would no longer run.
SONAME := libtapvm.so.0

# The library with its internal symbols, for the project's own programs and tests.
INTERNAL_LIBRARY := $(BUILD)/obj/libinternal.a

all: $(BUILD)/tapvm $(BUILD)/libtapvm.a $(BUILD)/libtapvm.so

# Handlers pass control by tail calls, which gcc makes only when it optimises. What LTO would
# inline into them could take a local's address, and so turn such a call into a real one.
$(BUILD)/obj/vm/interp/ops/%.o: FILE_CFLAGS := -O2 -foptimize-sibling-calls \
	-fomit-frame-pointer -fno-stack-protector -fno-math-errno \
	$(CPU_HANDLER_CFLAGS) -fno-tree-vectorize -fno-lto

$(INTERNAL_LIBRARY): $(LIBRARY_OBJECTS) $(call objects_of,$(PROGRAM_SOURCES))
	$(call say,AR)
	$(Q)rm -f $@ && $(AR) rcs $@ $^

# objcopy needs machine code, so LTO must end at the partial link. gcc has to be told that.
LTO_FLAGS = $(filter -flto%,$(CFLAGS))
PARTIAL_LINK_FLAGS = $(if $(LTO_FLAGS),$(LTO_FLAGS) $(filter -O% -fuse-ld=%,$(CFLAGS) $(LDFLAGS)) \
	$(if $(findstring clang,$(shell $(CC) --version)),,-flinker-output=nolto-rel))

# One object whose hidden symbols are local, so that none can clash with a host's.
$(BUILD)/libtapvm.a: $(LIBRARY_OBJECTS)
	$(call say,AR)
	$(Q)$(CC) $(PARTIAL_LINK_FLAGS) -r -nostdlib $^ -o $(BUILD)/obj/libtapvm.o
	$(Q)objcopy --localize-hidden $(BUILD)/obj/libtapvm.o
	$(Q)rm -f $@ && $(AR) rcs $@ $(BUILD)/obj/libtapvm.o

# nodelete: signal handlers and the watcher thread outlive a dlclose.
$(BUILD)/libtapvm.so: $(LIBRARY_OBJECTS) vm/libtapvm.map
	$(call say,LD)
	$(Q)$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-z,defs,-z,nodelete,-soname,$(SONAME) \
		-Wl,--version-script=vm/libtapvm.map $(LIBRARY_OBJECTS) $(LIBRARY_LIBS) -o $@
	$(Q)ln -sf $(@F) $(@D)/$(SONAME)

$(BUILD)/tapvm: $(call objects_of,$(call sources_in,vm/cli)) $(INTERNAL_LIBRARY)
	$(call say,LD)
	$(Q)$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBRARY_LIBS) -o $@

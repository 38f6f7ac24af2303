# libtapvm-instrument, the framework with no VM, and the rules that it shares with libtapvm.

VERSION := $(shell sed -n 's/.*define TAPVM_VERSION "\(.*\)"/\1/p' include/tapvm/base.h)
# It changes only if a host that was built earlier would no longer run.
SOVERSION := 0
LIBRARIES := tapvm tapvm-instrument

PROBES_SOURCES := $(call sources_in,probes)
ifeq ($(PROBES),0)
PROBES_SOURCES := $(filter-out probes/live/% probes/control/%,$(PROBES_SOURCES))
endif
# The tracer's end of the control channel and the programs' own plumbing are no part of a library.
PROGRAM_SOURCES := $(filter-out probes/command/option% probes/command/report_tools.c,\
	$(filter probes/command/% probes/control/client.c probes/control/locate.c,$(PROBES_SOURCES)))
SHARED_ONLY_SOURCES := probes/tools/shared_scope.c
FRAMEWORK_OBJECTS := $(call objects_of,\
	$(filter-out $(PROGRAM_SOURCES) $(SHARED_ONLY_SOURCES),$(PROBES_SOURCES)))
FRAMEWORK_LIBS := -ljansson -lm -pthread

all: $(foreach name,$(LIBRARIES),$(BUILD)/lib$(name).a $(BUILD)/lib$(name).so)

$(BUILD)/libtapvm-instrument.a $(BUILD)/libtapvm-instrument.so: $(FRAMEWORK_OBJECTS)
libs_of = $(if $(filter tapvm,$(1)),$(LIBRARY_LIBS),$(FRAMEWORK_LIBS))

# objcopy needs machine code, so LTO must end at the partial link. gcc has to be told that.
LTO_FLAGS = $(filter -flto%,$(CFLAGS))
PARTIAL_LINK_FLAGS = $(if $(LTO_FLAGS),$(LTO_FLAGS) $(filter -O% -fuse-ld=%,$(CFLAGS) $(LDFLAGS)) \
	$(if $(findstring clang,$(shell $(CC) --version)),,-flinker-output=nolto-rel))

# One object whose hidden symbols are local, so that none can clash with a host's.
$(LIBRARIES:%=$(BUILD)/lib%.a): $(BUILD)/lib%.a:
	$(call say,AR)
	$(Q)$(CC) $(PARTIAL_LINK_FLAGS) -r -nostdlib $^ -o $(BUILD)/obj/lib$*.o
	$(Q)objcopy --localize-hidden $(BUILD)/obj/lib$*.o
	$(Q)rm -f $@ && $(AR) rcs $@ $(BUILD)/obj/lib$*.o

# nodelete: signal handlers and the watcher thread outlive a dlclose.
$(LIBRARIES:%=$(BUILD)/lib%.so): $(BUILD)/lib%.so: probes/exports.map \
		$(call objects_of,$(SHARED_ONLY_SOURCES))
	$(call say,LD)
	$(Q)$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-z,defs,-z,nodelete,-soname,$(@F).$(SOVERSION) \
		-Wl,--version-script=$< $(filter %.o,$^) $(call libs_of,$*) -o $@
	$(Q)ln -sf $(@F) $@.$(SOVERSION)

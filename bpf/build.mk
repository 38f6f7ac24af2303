# tapstat and the eBPF programs embedded in it.

BPF_CC ?= clang
# Debian keeps bpftool in /usr/sbin, which is not on an ordinary user's PATH.
BPFTOOL ?= $(shell PATH="$$PATH:/usr/sbin" command -v bpftool || echo bpftool)

# The programs declare the few kernel fields they read, so the build needs no kernel's BTF.
BPF_FLAGS := -target bpf -mcpu=v3 -O2 -g -std=gnu11 -ffreestanding -D__TARGET_ARCH_x86 \
	-I. -Iinclude -idirafter /usr/include/x86_64-linux-gnu -Wall $(if $(WERROR),-Werror)

SKELETON_DIR := $(BUILD)/skeletons
SKELETONS := $(patsubst bpf/programs/%.bpf.c,$(SKELETON_DIR)/%.skel.h,\
	$(wildcard bpf/programs/*.bpf.c))
TAPSTAT_OBJECTS := $(call objects_of,$(call sources_in,bpf/tapstat))
TAPSTAT_LIBS := -lbpf -lelf -ljansson -lmicrohttpd -lncursesw -lz -liberty -ldl -lm -pthread

# What tapstat shares with the VM. From an archive, the linker takes only what is used.
TAPSTAT_SHARED := $(BUILD)/obj/libtapstatshared.a

ifneq ($(PROBES),0)
all: $(BUILD)/tapstat
endif

$(BUILD)/obj/%.bpf.o: %.bpf.c
	$(call say,BPF)
	$(Q)$(BPF_CC) $(BPF_FLAGS) -MMD -MP -c $< -o $@

# Linking drops the DWARF and keeps the BTF. clang-tidy cannot see that libbpf frees a skeleton.
$(SKELETON_DIR)/%.skel.h: $(BUILD)/obj/bpf/programs/%.bpf.o
	$(call say,SKEL)
	$(Q)$(BPFTOOL) gen object $(@:.skel.h=.o) $<
	$(Q)echo '// NOLINTBEGIN(clang-analyzer-unix.Malloc)' > $@
	$(Q)$(BPFTOOL) gen skeleton $(@:.skel.h=.o) name $*_bpf >> $@
	$(Q)echo '// NOLINTEND(clang-analyzer-unix.Malloc)' >> $@

$(TAPSTAT_OBJECTS): FILE_CFLAGS := -I$(SKELETON_DIR)
$(TAPSTAT_OBJECTS): | $(SKELETONS)

# The assembler embeds these, so the compiler's list of dependencies lacks them.
FLAME := $(addprefix bpf/tapstat/commands/profile/flame.,css js)
$(BUILD)/obj/bpf/tapstat/commands/profile/flame.o: $(FLAME)
PAGE := bpf/tapstat/commands/serve/page
$(call objects_of,bpf/tapstat/commands/serve/serve.c): $(wildcard $(PAGE)/*) $(FLAME)

$(TAPSTAT_SHARED): $(call objects_of,$(call sources_in,probes/base probes/capture probes/command probes/report probes/control \
	vm/module vm/symbols vm/decode vm/flow))
	$(call say,AR)
	$(Q)rm -f $@ && $(AR) rcs $@ $^

$(BUILD)/tapstat: $(TAPSTAT_OBJECTS) $(TAPSTAT_SHARED)
	$(call say,LD)
	$(Q)$(CC) $(CFLAGS) $(LDFLAGS) $^ $(TAPSTAT_LIBS) -o $@

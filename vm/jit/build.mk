# Only LLVM's headers are needed to build. The library is opened at run time; see llvm.c.
LLVM_CONFIG ?= llvm-config-19
LLVM_CPPFLAGS := -isystem $(shell $(LLVM_CONFIG) --includedir)
PROJECT_CPPFLAGS += $(LLVM_CPPFLAGS)

# gcc's LTO does not see what top-level assembly defines.
$(BUILD)/obj/vm/jit/stubs.o: FILE_CFLAGS := -fno-lto

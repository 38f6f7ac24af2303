# Only LLVM's headers are needed to build. The library is opened at run time; see llvm.c.
LLVM_CONFIG ?= llvm-config-19
LLVM_CPPFLAGS := -isystem $(shell $(LLVM_CONFIG) --includedir)
PROJECT_CPPFLAGS += $(LLVM_CPPFLAGS)

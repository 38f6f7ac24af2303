# Only LLVM's headers are needed to build. The library is opened at run time; see llvm.c.
LLVM_CONFIG ?= $(firstword $(foreach version,19 20 21 22,\
	$(shell command -v llvm-config-$(version))) llvm-config)
LLVM_CONFIG := $(LLVM_CONFIG)
LLVM_CPPFLAGS := -isystem $(shell $(LLVM_CONFIG) --includedir)
PROJECT_CPPFLAGS += $(LLVM_CPPFLAGS)

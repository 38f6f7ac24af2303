# Stored code relies on the code generator and on the runtime's layouts, so a build is named by all
# of the library's source. The compiler and its flags change neither.
NAMED_BY_BUILD_ID := $(sort $(filter-out vm/cli/%, \
	$(shell find vm probes include -name '*.[ch]' -o -name '*.def')))
BUILD_ID = $(shell (echo $(PROBES); cat $(NAMED_BY_BUILD_ID)) | sha256sum | cut -c -16)

$(BUILD)/obj/vm/precompiled/code_section.o: $(NAMED_BY_BUILD_ID)
$(BUILD)/obj/vm/precompiled/code_section.o: FILE_CFLAGS = -DBUILD_ID=0x$(BUILD_ID)
$(BUILD)/lint/vm/precompiled/code_section.tidy: TIDY_FLAGS += -DBUILD_ID=0

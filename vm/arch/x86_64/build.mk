# For the interpreter's handlers.
CPU_HANDLER_CFLAGS := -march=x86-64-v2 -fcf-protection=none -falign-functions=32

# gcc's LTO does not see what top-level assembly defines.
$(BUILD)/obj/vm/arch/x86_64/stubs.o: FILE_CFLAGS := -fno-lto

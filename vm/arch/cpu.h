/*
 * All that the VM knows of the CPU. A port is a folder beside this file: it defines these
 * functions, and in its target.h the same names as the others do.
 */
#ifndef VM_ARCH_CPU_H
#define VM_ARCH_CPU_H

#include <string.h>
#include <tapvm/base.h>

/* For the interpreter, whose handlers may make no call that is not a tail call. */
#define INLINE static inline __attribute__((always_inline))
/* Defines read_TYPE, which takes an address of any alignment. */
#define READER(type)                                                                               \
    INLINE type read_##type(const void *from)                                                      \
    {                                                                                              \
        type value;                                                                                \
        memcpy(&value, from, sizeof(value));                                                       \
        return value;                                                                              \
    }

#ifdef __x86_64__
#include "vm/arch/x86_64/target.h"
#endif

/* An error if this CPU cannot run even the interpreter. */
tapvm_error *cpu_check(void);
/* As LLVM and gcc spell it. */
const char *cpu_level_name(uint32_t level);
/* NULL stands for the highest level that this CPU has. */
tapvm_error *cpu_level_parse(const char *name, uint32_t *level);
/* The first feature of that level that this process may not use, or NULL. */
const char *cpu_missing_feature(uint32_t level);

/* Applies an ELF relocation whose target is that far from `place`. False for an unknown type. */
bool cpu_relocate(uint32_t type, uint8_t *place, int64_t distance);

/*
 * CRC-32C, which the format of stored code fixes. It finds accidents, such as any one changed byte,
 * and is no defence against forgery. `before` is the checksum of the preceding bytes, or 0.
 */
uint32_t checksum_of(uint32_t before, const void *bytes, size_t size);

struct interrupted {
    uintptr_t address;
    const void *frame_pointer, *first_argument;
};

/* These two take a signal handler's context. After the second, its return calls that function. */
struct interrupted cpu_interrupted(const void *context);
void cpu_divert(void *context, void (*function)(void *argument), void *argument);

/* The stubs are the assembly between C and compiled code. Each keeps a frame pointer. */

/* A call's arguments, and then in the first of each its result. */
struct registers {
    _Alignas(16) uint8_t vectors[VECTOR_REGISTERS][16];
    uint64_t integers[INTEGER_REGISTERS];
};

/* Sets gate->entry, and calls compiled code. */
void native_enter(const void *code, void *callable, struct registers *registers, void *gate);

/*
 * These call native_call_slowly, native_resume and native_poll. The first is the entry point of
 * every callable that has no compiled code.
 */
extern const uint8_t native_call_stub[];
extern const uint8_t native_resume_stub[];
extern const uint8_t native_poll_stub[];
/* The same for baseline code, which has its instance in a register of its own. */
extern const uint8_t native_baseline_poll_stub[];

#endif

/* The few pieces of assembly between C and compiled code. Each keeps a frame pointer. */
#ifndef VM_ARCH_X86_64_STUBS_H
#define VM_ARCH_X86_64_STUBS_H

#include "vm/code/gate.h"
#include "vm/native/native_abi.h"

/* A call's arguments, and then in the first of each its result. */
struct registers {
    union slot vectors[VECTOR_REGISTERS];
    uint64_t integers[INTEGER_REGISTERS];
};

/* Sets gate->entry, and calls compiled code. */
void native_enter(const void *code, tapvm_callable *callable, struct registers *registers,
                  struct gate *gate);

/* Link-time optimisation cannot see a call in assembly. */
#define CALLED_BY_STUB __attribute__((used))

/* native_call_stub calls the first of these, and the stubs below call the others. */
CALLED_BY_STUB void native_call_slowly(tapvm_callable *callable, struct registers *registers,
                                       const struct native_link *link);
CALLED_BY_STUB void native_resume(tapvm_callable *callable, struct registers *registers,
                                  const struct native_link *link);
CALLED_BY_STUB struct frame *native_poll(tapvm_instance *instance, const struct native_link *link);

extern const uint8_t native_resume_stub[];
extern const uint8_t native_poll_stub[];

#endif

/* The instructions on objects that a tier may leave to C. */
#ifndef VM_RUNTIME_OBJECTS_OBJECT_INSTRUCTIONS_H
#define VM_RUNTIME_OBJECTS_OBJECT_INSTRUCTIONS_H

#include "vm/runtime/trap.h"
#include "vm/state/heap_object.h"

/*
 * Runs one that makes a struct or an array, works on a range of an array, makes an i31, or converts
 * an externref. `index` and `second_index` are its immediates. Its inputs are in `operands`, which
 * the collector must be able to see, and its result takes the place of the first.
 */
enum trap_kind run_object_instruction(tapvm_instance *instance, enum opcode opcode, uint32_t index,
                                      uint32_t second_index, union slot *operands);

#endif

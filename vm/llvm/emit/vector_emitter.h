/*
 * What the emit_vector*.c files share. On the stack and in variables every v128 is two i64s; an
 * operator casts it to the shape that it needs, which costs no instruction.
 */
#ifndef VM_LLVM_EMIT_VECTOR_EMITTER_H
#define VM_LLVM_EMIT_VECTOR_EMITTER_H

#include "vm/llvm/emit/lowering.h"

unsigned lane_bits(enum shape shape);
unsigned lane_count(enum shape shape);
LLVMTypeRef lane_type(const struct emitter *e, enum shape shape);
LLVMTypeRef shape_type(const struct emitter *e, enum shape shape);
LLVMValueRef as_shape(const struct emitter *e, enum shape shape, LLVMValueRef vector);

/* These two cut or zero-extend an integer to the size of a lane. */
LLVMValueRef splat(const struct emitter *e, enum shape shape, LLVMValueRef scalar);
LLVMValueRef with_lane(const struct emitter *e, enum shape shape, LLVMValueRef vector,
                       unsigned lane, LLVMValueRef scalar);
LLVMValueRef lane_of(const struct emitter *e, LLVMValueRef vector, unsigned lane);

/* `count` lanes, picked by index out of those of `a` and then those of `b`. */
LLVMValueRef pick_lanes(const struct emitter *e, LLVMValueRef a, LLVMValueRef b,
                        const uint8_t *indices, unsigned count);
/* Likewise, but adjacent ones; `b` is all zeros. */
LLVMValueRef run_of_lanes(const struct emitter *e, LLVMValueRef a, unsigned first, unsigned count);
/* Casts one half of the lanes to a shape whose lanes are twice as wide. */
LLVMValueRef widen_half(const struct emitter *e, LLVMValueRef vector, bool is_high, LLVMOpcode cast,
                        enum shape wide);

void emit_vector_access(struct emitter *e);

#endif

/* A row of the tables of numeric and vector operators, and the functions that both tables name. */
#ifndef VM_LLVM_EMIT_LOWERING_H
#define VM_LLVM_EMIT_LOWERING_H

#include "vm/llvm/emit/emitter.h"

/* The integer shapes are in order of the size of a lane. */
enum shape {
    I8X16,
    I16X8,
    I32X4,
    I64X2,
    F32X4,
    F64X2,
};

struct operation {
    const struct lowering *row;
    LLVMValueRef inputs[3];
    unsigned input_count;
    LLVMTypeRef input_type, result_type;        /* of a numeric operator */
    const struct wasm_instruction *instruction; /* of a vector operator */
};

struct lowering {
    LLVMValueRef (*emit)(struct emitter *e, struct operation *op);
    enum shape shape; /* of its vector inputs */
    int code;         /* an LLVM opcode or predicate, or a number of bits */
    const char *intrinsic;
};

static inline LLVMValueRef binary(struct emitter *e, struct operation *op)
{
    return apply(e, op->row->code, op->inputs[0], op->inputs[1]);
}

static inline LLVMValueRef negate_floats(struct emitter *e, struct operation *op)
{
    return llvm.BuildFNeg(e->builder, op->inputs[0], "");
}

static inline LLVMValueRef intrinsic(struct emitter *e, struct operation *op)
{
    return call_intrinsic(e, op->row->intrinsic, llvm.TypeOf(op->inputs[0]), 1, op->inputs,
                          op->input_count);
}

/* For one whose last argument could make an input poison: zero, or the smallest number. */
static inline LLVMValueRef never_poison(struct emitter *e, struct operation *op)
{
    op->inputs[op->input_count++] = llvm.ConstNull(e->flag);
    return intrinsic(e, op);
}

#endif

/* For vm/baseline/machine.h: what each register is for, and the conditions of a jump. */
#ifndef VM_ARCH_X86_64_BASELINE_REGISTERS_H
#define VM_ARCH_X86_64_BASELINE_REGISTERS_H

/* clang-format off */
enum {
    RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, R8, R9, R10, R11, R12, R13, R14, R15,
    XMM0, XMM13 = XMM0 + 13, XMM14, XMM15,
    REGISTER_COUNT
};
/* clang-format on */

#define VECTOR_REGISTER_SET 0xffff0000U

/* These hold nothing between steps. SCRATCH is no parameter. */
#define SCRATCH RAX
#define SCRATCH_2 RCX
#define VECTOR_SCRATCH XMM15

#define STACK_POINTER RSP
#define FRAME_POINTER RBP
#define FIRST_ARGUMENT RDI
#define INTEGER_RESULT RAX
#define VECTOR_RESULT XMM0

/* A function that has no use for the last two may keep values in them. */
#define INSTANCE_REGISTER RBX
#define MEMORY_REGISTER R15
#define BRANCH_COUNTS_REGISTER R14
#define GUEST_FRAME_REGISTER R13

#define CALLEE_SAVED_SET (1U << RBX | 0xfU << R12)
/* Those that are free for values. */
#define CALLER_SAVED_SET (1U << RDX | 1U << RSI | 1U << RDI | 0xfU << R8 | 0x1fffU << XMM0)
/* The lowest of each kind, among which are rdx for a division and xmm0 for a result. */
#define UNPINNED_REGISTERS 3

static inline unsigned integer_parameter(unsigned index)
{
    static const uint8_t registers[INTEGER_REGISTERS] = {RSI, RDX, RCX, R8, R9};
    return registers[index];
}

static inline unsigned vector_parameter(unsigned index)
{
    return XMM0 + index;
}

/* As jcc encodes them. Below and above are unsigned, and an unordered float is below. */
enum __attribute__((packed)) condition {
    IF_OVERFLOW = 0x0,
    IF_BELOW = 0x2,
    IF_NOT_BELOW,
    IF_EQUAL,
    IF_NOT_EQUAL,
    IF_NOT_ABOVE,
    IF_ABOVE,
    IF_NEGATIVE,
    IF_UNORDERED = 0xa,
    IF_LESS = 0xc,
    IF_NOT_LESS,
    IF_NOT_GREATER,
    IF_GREATER,
    ALWAYS,
};

static inline enum condition opposite(enum condition condition)
{
    return condition ^ 1;
}

#endif

/* What vm/arch/cpu.h needs to know of x86-64 and its System V ABI. */
#ifndef VM_ARCH_X86_64_TARGET_H
#define VM_ARCH_X86_64_TARGET_H

#include <xmmintrin.h>

#define PAGE_BYTES ((size_t)4096)
#define CACHE_LINE_BYTES ((size_t)64)

/*
 * The CPUs that code can be stored for: the psABI's levels, since a module is seldom compiled on
 * the very model that runs it. Level 4 adds only AVX-512, which no guest code uses.
 */
#define LOWEST_CPU_LEVEL 2
#define HIGHEST_CPU_LEVEL 3
#define CPU_LEVEL_NAMES "x86-64-v2 or x86-64-v3"

/* For a compiled function's parameters. Its callable comes before them, in rdi. */
#define INTEGER_REGISTERS 5
#define VECTOR_REGISTERS 8
/* A return address, a frame pointer and the instance for the poll after a call, aligned. */
#define SMALLEST_CALLING_FRAME_BYTES 32

#define LLVM_TRIPLE "x86_64-unknown-linux-gnu"
#define LLVM_STACK_POINTER "rsp"
#define LLVM_COMMENT "#"
/* Inline assembly. Its operands are a base address, an amount and an offset. */
#define LLVM_ADD_TO_MEMORY "addq $1, ${2:c}($0)"
#define LLVM_ADD_TO_MEMORY_CONSTRAINTS "r,er,i,~{flags}"
#define LLVM_LOOP_ALIGNMENT "-x86-experimental-pref-innermost-loop-alignment=6"
/* On Intel's cores, `add` raises a counter in memory with one micro-operation fewer than `inc`. */
#define LLVM_TUNING "+slow-incdec"
/* The poll stub saves only the sixteen registers that every CPU has. */
#define LLVM_UNUSED_FEATURES "-avx512f,-egpr"
#define EACH_LLVM_INITIALISER(X)                                                                   \
    X(InitializeX86TargetInfo)                                                                     \
    X(InitializeX86Target)                                                                         \
    X(InitializeX86TargetMC) X(InitializeX86AsmPrinter) X(InitializeX86AsmParser)

/* The parts of the tiers that each CPU writes for itself. Each tier includes its own. */
#define CPU_HANDLER_ASSEMBLY "vm/arch/x86_64/handler_assembly.h"
#define CPU_ACCESS_ROWS "vm/arch/x86_64/accesses.def"
#define CPU_BASELINE_REGISTERS "vm/arch/x86_64/baseline/registers.h"
#define CPU_VECTOR_OPS "vm/arch/x86_64/vector_ops.h"
#define CPU_VECTOR_OP_ROWS "vm/arch/x86_64/vector_ops.def"
#define CPU_VECTOR_LOWERING "vm/arch/x86_64/vector_lowering.h"
#define CPU_VECTOR_LOWERING_ROWS "vm/arch/x86_64/vector_lowering.def"

/*
 * IEEE 754's default, which is WebAssembly's. A host may flush tiny numbers to zero, round another
 * way or take signals for exceptions; loading a library built with -ffast-math does the first.
 */
#define STANDARD_FLOAT_MODE _MM_MASK_MASK

/* Returns the mode that it replaces. Setting one is slow, so that is avoided. */
static inline unsigned float_mode_swap(unsigned mode)
{
    unsigned state = _mm_getcsr();
    unsigned old = state & ~(unsigned)_MM_EXCEPT_MASK;
    if (old != mode)
        _mm_setcsr(mode | (state & _MM_EXCEPT_MASK));
    return old;
}

#endif

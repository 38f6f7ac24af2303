/* The stubs, in x86-64 assembly. */
#include "vm/arch/cpu.h"

#include <stddef.h>

_Static_assert(offsetof(struct registers, integers) == 128 && sizeof(struct registers) == 176,
               "the stubs spell these offsets out");

/* clang-format off */
#define BEGIN(name)                                                                                \
    ".pushsection .text\n"                                                                         \
    ".p2align 5\n"                                                                                 \
    ".globl " name "\n.hidden " name "\n.type " name ", @function\n"                               \
    name ":\n"                                                                                     \
    ".cfi_startproc\n"                                                                             \
    "push %rbp\n"                                                                                  \
    ".cfi_def_cfa_offset 16\n.cfi_offset %rbp, -16\n"                                              \
    "mov %rsp, %rbp\n"                                                                             \
    ".cfi_def_cfa_register %rbp\n"

#define END(name)                                                                                  \
    "leave\n"                                                                                      \
    ".cfi_def_cfa %rsp, 8\n"                                                                       \
    "ret\n"                                                                                        \
    ".cfi_endproc\n"                                                                               \
    ".size " name ", . - " name "\n"                                                               \
    ".popsection\n"

#define EACH_VECTOR(numbers, instruction) ".irp n, " numbers "\n" instruction "\n.endr\n"
#define ARGUMENTS "0,1,2,3,4,5,6,7"
#define ALL ARGUMENTS ",8,9,10,11,12,13,14,15"

__asm__(BEGIN("native_enter")
        "push %rdx\n"
        "push %rdx\n" /* for alignment */
        "mov %rbp, (%rcx)\n"
        "mov %rdi, %rax\n"
        "mov %rsi, %rdi\n"
        EACH_VECTOR(ARGUMENTS, "movaps 16*\\n(%rdx), %xmm\\n")
        "mov 128(%rdx), %rsi\n"
        "mov 144(%rdx), %rcx\n"
        "mov 152(%rdx), %r8\n"
        "mov 160(%rdx), %r9\n"
        "mov 136(%rdx), %rdx\n"
        "call *%rax\n"
        "pop %rdx\n"
        "mov %rax, 128(%rdx)\n"
        "movaps %xmm0, (%rdx)\n"
        END("native_enter"));

#define CALL_STUB(name, function)                                                                  \
    __asm__(BEGIN(name)                                                                            \
            "sub $176, %rsp\n"                                                                     \
            EACH_VECTOR(ARGUMENTS, "movaps %xmm\\n, 16*\\n(%rsp)")                                 \
            "mov %rsi, 128(%rsp)\n"                                                                \
            "mov %rdx, 136(%rsp)\n"                                                                \
            "mov %rcx, 144(%rsp)\n"                                                                \
            "mov %r8, 152(%rsp)\n"                                                                 \
            "mov %r9, 160(%rsp)\n"                                                                 \
            "mov %rsp, %rsi\n"                                                                     \
            "mov %rbp, %rdx\n"                                                                     \
            "call " function "\n"                                                                  \
            "mov 128(%rsp), %rax\n"                                                                \
            "movaps (%rsp), %xmm0\n"                                                               \
            END(name))
CALL_STUB("native_call_stub", "native_call_slowly");
CALL_STUB("native_resume_stub", "native_resume");

#define POLL_STUB(name, instance)                                                                  \
    __asm__(BEGIN(name)                                                                            \
            ".irp saved, rcx,rdx,rsi,rdi,r8,r9,r10,r11\npush %\\saved\n.endr\n"                    \
            "sub $256, %rsp\n"                                                                     \
            EACH_VECTOR(ALL, "movaps %xmm\\n, 16*\\n(%rsp)")                                       \
            "mov " instance ", %rdi\n"                                                             \
            "mov %rbp, %rsi\n"                                                                     \
            "call native_poll\n"                                                                   \
            EACH_VECTOR(ALL, "movaps 16*\\n(%rsp), %xmm\\n")                                       \
            "add $256, %rsp\n"                                                                     \
            ".irp saved, r11,r10,r9,r8,rdi,rsi,rdx,rcx\npop %\\saved\n.endr\n"                     \
            END(name))

POLL_STUB("native_poll_stub", "%rdi");
POLL_STUB("native_baseline_poll_stub", "%rbx");
/* clang-format on */

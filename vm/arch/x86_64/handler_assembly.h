/* What the interpreter's handlers do in assembly. */
#ifndef VM_ARCH_X86_64_HANDLER_ASSEMBLY_H
#define VM_ARCH_X86_64_HANDLER_ASSEMBLY_H

#define INCREMENT_IN_MEMORY(counter) __asm__ volatile("incq %0" : "+m"(counter))
#define MOVE_IF_ZERO(condition, to, from)                                                          \
    __asm__("testl %1, %1; cmovzq %2, %0" : "+r"(to) : "r"(condition), "m"(from) : "cc")

/*
 * `ip` is held in rdi ("D"), where the signal handler looks for it. Each access is one instruction,
 * so a store that crosses the end of memory writes nothing.
 */
#define GUEST_LOAD(ip, byte, value, instruction, class)                                            \
    __asm__ volatile(instruction : class(value) : "m"(byte), "D"(ip) : "memory")
#define GUEST_STORE(ip, byte, value, instruction, class)                                           \
    __asm__ volatile(instruction : "=m"(byte) : class(value), "D"(ip) : "memory")

/* The instructions and register classes for vectors, as accesses.def has them for scalars. */
#define LANE_LOAD "mov %1, %0", "=r"
#define LANE_STORE "mov %1, %0", "r"
#define VECTOR_STORE "movdqu %1, %0", "x"
#define EACH_VECTOR_LOAD(X)                                                                        \
    X(V128_LOAD, "movdqu %1, %0", "=x")                                                            \
    X(V128_LOAD8X8_S, "pmovsxbw %1, %0", "=x")                                                     \
    X(V128_LOAD8X8_U, "pmovzxbw %1, %0", "=x")                                                     \
    X(V128_LOAD16X4_S, "pmovsxwd %1, %0", "=x")                                                    \
    X(V128_LOAD16X4_U, "pmovzxwd %1, %0", "=x")                                                    \
    X(V128_LOAD32X2_S, "pmovsxdq %1, %0", "=x")                                                    \
    X(V128_LOAD32X2_U, "pmovzxdq %1, %0", "=x")                                                    \
    X(V128_LOAD32_ZERO, "movd %1, %0", "=x")                                                       \
    X(V128_LOAD64_ZERO, "movq %1, %0", "=x")

/* At a handler's end. Or gcc moves `ip` elsewhere meanwhile, where a sampler cannot find it. */
#define KEEP_IN_IP_REGISTER(ip) ({ __asm__ volatile("" : : "D"(ip) : "memory"); })

#endif

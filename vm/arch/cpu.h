/*
 * The CPUs that code can be stored for: the x86-64 psABI's levels, since a module is seldom
 * compiled on the very model that runs it. Level 4 adds only AVX-512, which no guest code uses.
 */
#ifndef VM_ARCH_X86_64_CPU_H
#define VM_ARCH_X86_64_CPU_H

#include <tapvm/base.h>

#define LOWEST_CPU_LEVEL 2
#define HIGHEST_CPU_LEVEL 3

/* As LLVM and gcc spell it. */
const char *cpu_level_name(uint32_t level);
/* NULL stands for the highest level that this CPU has. */
tapvm_error *cpu_level_parse(const char *name, uint32_t *level);
/* The first feature of that level that this process may not use, or NULL. */
const char *cpu_missing_feature(uint32_t level);

#endif

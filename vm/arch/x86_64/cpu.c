/* The CPU's levels and features, its relocations, and its registers in a signal's context. */
#include "vm/arch/cpu.h"

#include <elf.h>
#include <string.h>
#include <sys/platform/x86.h>
#include <ucontext.h>

#include "probes/base/array.h"
#include "probes/base/text.h"

#define RED_ZONE_BYTES 128

#define FEATURE(level, name)                                                                       \
    {                                                                                              \
#name, x86_cpu_##name, level                                                               \
    }

static const struct {
    const char *name;
    unsigned index;
    uint32_t level;
} features[] = {
    FEATURE(2, CMPXCHG16B), FEATURE(2, LAHF64_SAHF64), FEATURE(2, POPCNT), FEATURE(2, SSE3),
    FEATURE(2, SSSE3),      FEATURE(2, SSE4_1),        FEATURE(2, SSE4_2), FEATURE(3, AVX),
    FEATURE(3, AVX2),       FEATURE(3, BMI1),          FEATURE(3, BMI2),   FEATURE(3, F16C),
    FEATURE(3, FMA),        FEATURE(3, LZCNT),         FEATURE(3, MOVBE),
};

tapvm_error *cpu_check(void)
{
    if (!__builtin_cpu_supports("sse4.2") || !__builtin_cpu_supports("popcnt"))
        return tapvm_error_new(TAPVM_ERROR_UNSUPPORTED, "this CPU lacks SSE 4.2 or POPCNT");
    return NULL;
}

const char *cpu_level_name(uint32_t level)
{
    return level == HIGHEST_CPU_LEVEL ? "x86-64-v3" : "x86-64-v2";
}

tapvm_error *cpu_level_parse(const char *name, uint32_t *level)
{
    if (!name) {
        *level = cpu_missing_feature(HIGHEST_CPU_LEVEL) ? LOWEST_CPU_LEVEL : HIGHEST_CPU_LEVEL;
        return NULL;
    }
    for (*level = LOWEST_CPU_LEVEL; *level <= HIGHEST_CPU_LEVEL; ++*level)
        if (text_is_word(name, strlen(name), cpu_level_name(*level)))
            return NULL;
    return tapvm_error_new(TAPVM_ERROR_USAGE, "the CPU '%s' is neither %s nor %s", name,
                           cpu_level_name(LOWEST_CPU_LEVEL), cpu_level_name(HIGHEST_CPU_LEVEL));
}

const char *cpu_missing_feature(uint32_t level)
{
    for (size_t i = 0; i < COUNT_OF(features); i++)
        if (features[i].level <= level && !x86_cpu_active(features[i].index))
            return features[i].name;
    return NULL;
}

bool cpu_relocate(uint32_t type, uint8_t *place, int64_t distance)
{
    if (type == R_X86_64_PC32)
        memcpy(place, &(int32_t){(int32_t)distance}, sizeof(int32_t));
    return type == R_X86_64_PC32;
}

struct interrupted cpu_interrupted(const void *context)
{
    const greg_t *registers = ((const ucontext_t *)context)->uc_mcontext.gregs;
    return (struct interrupted){(uintptr_t)registers[REG_RIP], (const void *)registers[REG_RBP],
                                (const void *)registers[REG_RDI]};
}

void cpu_divert(void *context, void (*function)(void *argument), void *argument)
{
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    greg_t aligned = (registers[REG_RSP] - RED_ZONE_BYTES) & ~(greg_t)15;
    registers[REG_RSP] = aligned - (greg_t)sizeof(void *);
    registers[REG_RDI] = (greg_t)argument;
    registers[REG_RIP] = (greg_t)function;
}

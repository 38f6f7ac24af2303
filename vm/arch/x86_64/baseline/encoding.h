/*
 * Encodes x86-64 instructions, of level x86-64-v2 alone. Zydis takes 130 ns for one, which is more
 * than all the rest of the compiler does. An instruction is named by one word:
 *
 *     | prefix: 8 | unused: 3 | LOCK | BYTE | WIDE | map: 2 | opcode: 8 |
 */
#ifndef VM_ARCH_X86_64_BASELINE_ENCODING_H
#define VM_ARCH_X86_64_BASELINE_ENCODING_H

#include "vm/baseline/machine.h"

enum {
    MAP_0F = 1 << 8,
    MAP_0F38 = 2 << 8,
    MAP_0F3A = 3 << 8,
    WIDE = 1 << 10, /* REX.W */
    BYTE = 1 << 11, /* a REX, so that registers 4 to 7 mean their low bytes */
    LOCK = 1 << 12,
    PREFIX_66 = 0x66 << 16,
    PREFIX_F2 = 0xf2 << 16,
    PREFIX_F3 = 0xf3 << 16,
};

/* The immediates of roundss and its kin, with the bit that silences an inexact result. */
enum {
    TO_NEAREST = 8,
    DOWNWARDS,
    UPWARDS,
    TOWARDS_ZERO
};

/* `reg` is a register or an opcode extension. An immediate may follow, but not after a label. */
void encode(struct assembly *a, uint32_t instruction, unsigned reg, struct place other);

static inline void put_byte(struct assembly *a, unsigned byte)
{
    *assembly_room(a) = (uint8_t)byte;
    a->section->at++;
}

static inline void put_word(struct assembly *a, int32_t word)
{
    memcpy(assembly_room(a), &word, sizeof(word));
    a->section->at += sizeof(word);
}

static inline uint32_t wide_if(unsigned bytes)
{
    return bytes == sizeof(uint64_t) ? WIDE : 0;
}

/* For an instruction whose form for bytes has the opcode before this one. */
static inline uint32_t sized(uint32_t instruction, unsigned bytes)
{
    if (bytes == sizeof(uint8_t))
        return (instruction - 1) | BYTE;
    return instruction | (bytes == sizeof(uint16_t) ? PREFIX_66 : wide_if(bytes));
}

/* The `ss` or the `sd` form. */
static inline uint32_t scalar_float(uint32_t opcode, unsigned bytes)
{
    return (bytes == sizeof(float) ? PREFIX_F3 : PREFIX_F2) | MAP_0F | opcode;
}

static inline struct place vector_of(struct assembly *a, uint64_t each_half)
{
    return at_label(assembly_constant(a, each_half, each_half));
}

#endif

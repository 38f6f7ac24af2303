/*
 * The macro assembler: what the baseline compiler asks of a CPU, besides its operators. A port
 * defines these in vm/arch/CPU/baseline, and names its registers and conditions in registers.h.
 *
 * A register's number says whether it is an integer or a vector register; floats are in the latter.
 * Moves, constants, loads and stores leave the condition flags alone.
 */
#ifndef VM_BASELINE_MACHINE_H
#define VM_BASELINE_MACHINE_H

#include "vm/arch/cpu.h"
#include "vm/baseline/assembly.h"

#include CPU_BASELINE_REGISTERS

#define NO_REGISTER UINT8_MAX

static inline uint32_t register_bit(unsigned reg)
{
    return 1U << reg;
}

static inline bool register_is_vector(unsigned reg)
{
    return register_bit(reg) & VECTOR_REGISTER_SET;
}

/* Where a machine instruction finds an input. */
struct place {
    enum __attribute__((packed)) {
        A_REGISTER,
        AN_ADDRESS,
        AN_IMMEDIATE,
        A_LABEL
    } kind;
    uint8_t reg, index, scale_log2; /* an address is reg + (index << scale_log2) + value */
    int32_t value;
};

static inline struct place in_register(unsigned reg)
{
    return (struct place){.kind = A_REGISTER, .reg = (uint8_t)reg};
}

static inline struct place immediate(int64_t value)
{
    return (struct place){.kind = AN_IMMEDIATE, .value = (int32_t)value};
}

static inline struct place at_index(unsigned base, unsigned index, unsigned scale_log2,
                                    int64_t offset)
{
    return (struct place){.kind = AN_ADDRESS,
                          .reg = (uint8_t)base,
                          .index = (uint8_t)index,
                          .scale_log2 = (uint8_t)scale_log2,
                          .value = (int32_t)offset};
}

static inline struct place at_offset(unsigned base, int64_t offset)
{
    return at_index(base, NO_REGISTER, 0, offset);
}

static inline struct place at_label(uint32_t label)
{
    return (struct place){.kind = A_LABEL, .value = (int32_t)label};
}

static inline struct place further_on(struct place address, int64_t bytes)
{
    address.value += (int32_t)bytes;
    return address;
}

/* `left` is a register, or an address if `right` is an immediate. */
struct comparison {
    enum condition condition;
    uint8_t bytes;
    struct place left, right;
};

enum operation {
    DO_ADD,
    DO_SUBTRACT,
    DO_AND,
    DO_OR,
    DO_XOR,
    DO_SHIFT_LEFT,
    DO_SHIFT_RIGHT,
    DO_SHIFT_SIGNED
};

/* Of the whole register, within one kind. */
void asm_move(struct assembly *a, unsigned to, unsigned from);
/* Only an integer register can take an address. */
void asm_move_if(struct assembly *a, enum condition condition, unsigned to, struct place from);
/* May use SCRATCH for a vector register. */
void asm_constant(struct assembly *a, unsigned to, uint64_t bits);
/* Both extend, the first with zeros. An integer register may also take from any register. */
void asm_load(struct assembly *a, unsigned to, struct place from, unsigned bytes);
void asm_load_signed(struct assembly *a, unsigned to, struct place from, unsigned bytes,
                     unsigned result_bytes);
/* From a register or an immediate. */
void asm_store(struct assembly *a, struct place to, struct place from, unsigned bytes);
void asm_address(struct assembly *a, unsigned to, struct place address, unsigned bytes);

/* On a register, or on an address by an immediate. A sum or a difference sets IF_NEGATIVE. */
void asm_operate(struct assembly *a, enum operation operation, struct place to, struct place by,
                 unsigned bytes);
/* Of integers, or of floats. Returns its condition. */
enum condition asm_compare(struct assembly *a, struct comparison comparison);
/* Sets IF_EQUAL when none of those bits is set. */
void asm_test(struct assembly *a, unsigned reg, int32_t bits);
void asm_set_if(struct assembly *a, enum condition condition, unsigned to);

void asm_jump(struct assembly *a, enum condition condition, uint32_t label);
/* By the index in SCRATCH_2. The table is a run of asm_table_entry among the constants. */
void asm_jump_through(struct assembly *a, uint32_t table);
void asm_table_entry(struct assembly *a, uint32_t label);
void asm_unreachable(struct assembly *a);
/* For assembly_link: the label lies that far from where it was used. */
void asm_resolve(uint8_t *use, int32_t distance);

/* The frame has that many bytes below the `saved` registers, of which each takes 8. */
void asm_open_frame(struct assembly *a, uint32_t saved, uint32_t bytes);
void asm_return(struct assembly *a, uint32_t saved);
void asm_call(struct assembly *a, struct place entry);
void asm_tail_call(struct assembly *a, uint32_t saved, struct place entry);

#endif

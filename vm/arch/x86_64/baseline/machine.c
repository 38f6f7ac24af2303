/* The macro assembler of vm/baseline/machine.h, for x86-64. */
#include <sys/param.h>

#include "vm/arch/x86_64/baseline/encoding.h"

#define REX 0x40
#define STACK_ALIGNMENT 16

static bool fits_byte(int64_t value)
{
    return value == (int8_t)value;
}

static uint8_t *put_address(uint8_t *at, unsigned reg, struct place address)
{
    unsigned base = address.reg & 7;
    unsigned mode = !address.value && base != RBP ? 0 : fits_byte(address.value) ? 1 : 2;
    bool has_index = address.index != NO_REGISTER;
    *at++ = (uint8_t)(mode << 6 | reg << 3 | (has_index ? RSP : base));
    if (has_index)
        *at++ = (uint8_t)(address.scale_log2 << 6 | (address.index & 7) << 3 | base);
    else if (base == RSP)
        *at++ = RSP << 3 | RSP;
    memcpy(at, &address.value, sizeof(address.value));
    return at + (mode == 2 ? sizeof(address.value) : mode);
}

void encode(struct assembly *a, uint32_t instruction, unsigned reg, struct place other)
{
    uint8_t *at = assembly_room(a);
    if (instruction & LOCK)
        *at++ = 0xf0;
    if (instruction >> 16)
        *at++ = (uint8_t)(instruction >> 16);
    unsigned rex = (instruction & WIDE ? 8 : 0) | (reg & 8) >> 1 | (other.reg & 8) >> 3;
    if (other.kind == AN_ADDRESS && other.index != NO_REGISTER)
        rex |= (other.index & 8) >> 2;
    if (rex || instruction & BYTE)
        *at++ = (uint8_t)(REX | rex);
    uint32_t map = instruction & MAP_0F3A;
    if (map)
        *at++ = 0x0f;
    if (map > MAP_0F)
        *at++ = map == MAP_0F38 ? 0x38 : 0x3a;
    *at++ = (uint8_t)instruction;
    if (other.kind == AN_ADDRESS)
        at = put_address(at, reg & 7, other);
    else
        *at++ = (uint8_t)((reg & 7) << 3 | (other.kind == A_LABEL ? RBP : 0xc0 | (other.reg & 7)));
    a->section->at = at;
    if (other.kind == A_LABEL)
        asm_table_entry(a, (uint32_t)other.value);
}

/* For an instruction that has its register in its opcode. */
static void encode_short(struct assembly *a, uint32_t instruction, unsigned reg)
{
    if (instruction & WIDE || reg >= R8)
        put_byte(a, REX | (instruction & WIDE ? 8 : 0) | reg >> 3);
    put_byte(a, instruction | (reg & 7));
}

void asm_move(struct assembly *a, unsigned to, unsigned from)
{
    if (to != from) /* movaps or mov */
        encode(a, register_is_vector(to) ? MAP_0F | 0x28 : WIDE | 0x8b, to, in_register(from));
}

void asm_move_if(struct assembly *a, enum condition condition, unsigned to, struct place from)
{
    if (!register_is_vector(to))
        return encode(a, WIDE | MAP_0F | 0x40 | condition, to, from); /* cmov */
    uint32_t done = label_new(a);
    asm_jump(a, opposite(condition), done);
    asm_move(a, to, from.reg);
    label_bind(a, done);
}

void asm_constant(struct assembly *a, unsigned to, uint64_t bits)
{
    bool is_vector = register_is_vector(to);
    if (is_vector && !bits)
        return encode(a, MAP_0F | 0x57, to, in_register(to)); /* xorps */
    if (is_vector)
        return asm_load(a, to, vector_of(a, bits), sizeof(bits));
    if (bits > UINT32_MAX && (int64_t)bits == (int32_t)bits)
        encode(a, WIDE | 0xc7, 0, in_register(to));
    else
        encode_short(a, (bits > UINT32_MAX ? WIDE : 0) | 0xb8, to);
    put_word(a, (int32_t)bits);
    if (bits > UINT32_MAX && (int64_t)bits != (int32_t)bits)
        put_word(a, (int32_t)(bits >> 32));
}

/* movss, movsd or movups. The store has the next opcode. */
static uint32_t vector_load(unsigned bytes)
{
    return bytes > sizeof(double) ? MAP_0F | 0x10 : scalar_float(0x10, bytes);
}

void asm_load(struct assembly *a, unsigned to, struct place from, unsigned bytes)
{
    if (register_is_vector(to))
        encode(a, vector_load(bytes), to, from);
    else if (from.kind == A_REGISTER && register_is_vector(from.reg)) /* movd */
        encode(a, PREFIX_66 | wide_if(bytes) | MAP_0F | 0x7e, from.reg, in_register(to));
    else if (bytes < sizeof(uint32_t)) /* movzx */
        encode(a, MAP_0F | (bytes == 1 ? BYTE | 0xb6 : 0xb7), to, from);
    else
        encode(a, wide_if(bytes) | 0x8b, to, from);
}

void asm_load_signed(struct assembly *a, unsigned to, struct place from, unsigned bytes,
                     unsigned result_bytes)
{
    uint32_t movsx = bytes == 1 ? BYTE | MAP_0F | 0xbe : bytes == 2 ? MAP_0F | 0xbf : 0x63;
    encode(a, wide_if(result_bytes) | movsx, to, from);
}

void asm_store(struct assembly *a, struct place to, struct place from, unsigned bytes)
{
    if (from.kind == A_REGISTER)
        return encode(a, register_is_vector(from.reg) ? vector_load(bytes) + 1 : sized(0x89, bytes),
                      from.reg, to);
    encode(a, sized(0xc7, bytes), 0, to);
    memcpy(assembly_room(a), &from.value, sizeof(from.value));
    a->section->at += MIN(bytes, sizeof(from.value));
}

void asm_address(struct assembly *a, unsigned to, struct place address, unsigned bytes)
{
    encode(a, wide_if(bytes) | 0x8d, to, address);
}

/* The eight classic operators share their forms, and differ in this number. */
enum {
    ADD,
    OR,
    AND = 4,
    SUB,
    XOR,
    CMP
};

static void classic(struct assembly *a, unsigned number, struct place to, struct place by,
                    unsigned bytes)
{
    if (by.kind != AN_IMMEDIATE)
        return encode(a, wide_if(bytes) | number << 3 | 3, to.reg, by);
    encode(a, wide_if(bytes) | (fits_byte(by.value) ? 0x83 : 0x81), number, to);
    if (fits_byte(by.value))
        put_byte(a, (unsigned)by.value);
    else
        put_word(a, by.value);
}

void asm_operate(struct assembly *a, enum operation operation, struct place to, struct place by,
                 unsigned bytes)
{
    static const uint8_t numbers[] = {
        [DO_ADD] = ADD, [DO_SUBTRACT] = SUB, [DO_AND] = AND,       [DO_OR] = OR,
        [DO_XOR] = XOR, [DO_SHIFT_LEFT] = 4, [DO_SHIFT_RIGHT] = 5, [DO_SHIFT_SIGNED] = 7};
    if (operation < DO_SHIFT_LEFT)
        return classic(a, numbers[operation], to, by, bytes);
    encode(a, wide_if(bytes) | 0xc1, numbers[operation], to);
    put_byte(a, (unsigned)by.value);
}

enum condition asm_compare(struct assembly *a, struct comparison comparison)
{
    struct place left = comparison.left, right = comparison.right;
    if (left.kind == A_REGISTER && register_is_vector(left.reg)) /* ucomiss or ucomisd */
        encode(a, (comparison.bytes == sizeof(double) ? PREFIX_66 : 0) | MAP_0F | 0x2e, left.reg,
               right);
    else if (left.kind == A_REGISTER && right.kind == AN_IMMEDIATE && !right.value) /* test */
        encode(a, wide_if(comparison.bytes) | 0x85, left.reg, left);
    else
        classic(a, CMP, left, right, comparison.bytes);
    return comparison.condition;
}

void asm_test(struct assembly *a, unsigned reg, int32_t bits)
{
    encode(a, 0xf7, 0, in_register(reg));
    put_word(a, bits);
}

void asm_set_if(struct assembly *a, enum condition condition, unsigned to)
{
    encode(a, BYTE | MAP_0F | 0x90 | condition, 0, in_register(to));
    asm_load(a, to, in_register(to), 1);
}

void asm_jump(struct assembly *a, enum condition condition, uint32_t label)
{
    struct spot here = assembly_here(a), there = a->labels.items[label];
    int32_t distance = (int32_t)there.offset - (int32_t)here.offset - 2;
    if (there.is_bound && there.section == here.section && fits_byte(distance)) {
        put_byte(a, condition == ALWAYS ? 0xeb : 0x70 | condition);
        return put_byte(a, (unsigned)distance);
    }
    if (condition != ALWAYS)
        put_byte(a, 0x0f);
    put_byte(a, condition == ALWAYS ? 0xe9 : 0x80 | condition);
    asm_table_entry(a, label);
}

void asm_jump_through(struct assembly *a, uint32_t table)
{
    asm_address(a, RAX, at_label(table), sizeof(void *));
    asm_address(a, RCX, at_index(RAX, RCX, 2, sizeof(int32_t)), sizeof(void *));
    asm_load_signed(a, RAX, at_offset(RCX, -(int64_t)sizeof(int32_t)), sizeof(int32_t),
                    sizeof(void *));
    classic(a, ADD, in_register(RAX), in_register(RCX), sizeof(void *));
    encode(a, 0xff, 4, in_register(RAX)); /* jmp */
}

/* Like the last four bytes of a jump, it holds the distance from its own end. */
void asm_table_entry(struct assembly *a, uint32_t label)
{
    label_use(a, label);
    put_word(a, 0);
}

void asm_resolve(uint8_t *use, int32_t distance)
{
    distance -= (int32_t)sizeof(distance);
    memcpy(use, &distance, sizeof(distance));
}

void asm_unreachable(struct assembly *a)
{
    put_byte(a, 0xcc); /* int3 */
}

/*
 * The sampler knows the only places where rbp is the caller's by their bytes: the first two
 * instructions here, a `ret`, and an indirect jump after `pop rbp`. See stack_walk.bpf.h.
 */
void asm_open_frame(struct assembly *a, uint32_t saved, uint32_t bytes)
{
    encode_short(a, 0x50, RBP); /* push */
    encode(a, WIDE | 0x89, RSP, in_register(RBP));
    uint32_t pushed = 0;
    for (; saved; saved &= saved - 1, pushed += sizeof(void *))
        encode_short(a, 0x50, (unsigned)__builtin_ctz(saved));
    classic(a, SUB, in_register(RSP), immediate(roundup(pushed + bytes, STACK_ALIGNMENT) - pushed),
            sizeof(void *));
}

static void restore(struct assembly *a, uint32_t saved)
{
    for (int64_t offset = 0; saved; saved &= saved - 1) {
        offset -= (int64_t)sizeof(void *);
        asm_load(a, (unsigned)__builtin_ctz(saved), at_offset(RBP, offset), sizeof(void *));
    }
}

void asm_return(struct assembly *a, uint32_t saved)
{
    restore(a, saved);
    put_byte(a, 0xc9); /* leave */
    put_byte(a, 0xc3); /* ret */
}

void asm_call(struct assembly *a, struct place entry)
{
    encode(a, 0xff, 2, entry);
}

void asm_tail_call(struct assembly *a, uint32_t saved, struct place entry)
{
    restore(a, saved);
    asm_move(a, RSP, RBP);
    encode_short(a, 0x58, RBP); /* pop */
    encode(a, 0xff, 4, entry);  /* jmp */
}

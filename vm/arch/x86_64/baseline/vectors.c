/* The vector instructions. Those that stay within vectors are rows of vector_programs.def. */
#include "vm/arch/x86_64/baseline/sse.h"
#include "vm/baseline/lowering_state.h"

enum role {
    A,
    B,
    C,
    T,
    U,
    ROLE_COUNT
};

struct program_step {
    uint32_t instruction; /* 0 after the last */
    enum __attribute__((packed)) {
        PLAIN,
        WITH_IMMEDIATE,
        ON_CONSTANT,
        BY_COUNT
    } form;
    uint8_t to, from; /* roles; but a shift by a constant has its extension in `from` */
    uint64_t bits;
};

#define DO(name, to, from)                                                                         \
    {                                                                                              \
        name, PLAIN, to, from, 0                                                                   \
    }
#define WITH(name, to, from, immediate)                                                            \
    {                                                                                              \
        name, WITH_IMMEDIATE, to, from, immediate                                                  \
    }
#define ON(name, to, bits)                                                                         \
    {                                                                                              \
        name, ON_CONSTANT, to, 0, bits                                                             \
    }
#define BY(group, extension, to, count)                                                            \
    {                                                                                              \
        group, BY_COUNT, to, extension, count                                                      \
    }
#define PROGRAM(id, ...) [OP_##id - OP_V128_LOAD] = (const struct program_step[]){__VA_ARGS__, {0}},

static const struct program_step *const programs[OP_MEMORY_ATOMIC_NOTIFY - OP_V128_LOAD] = {
#include "vm/arch/x86_64/baseline/vector_programs.def"
};

static void encode_with(struct assembly *a, uint32_t instruction, unsigned reg, struct place other,
                        uint64_t byte)
{
    encode(a, instruction, reg, other);
    put_byte(a, (uint8_t)byte);
}

static void run_program(struct assembly *a, const struct program_step *step,
                        const unsigned *registers)
{
    for (; step->instruction; step++) {
        unsigned to = registers[step->to];
        if (step->form == BY_COUNT)
            encode_with(a, step->instruction, step->from, in_register(to), step->bits);
        else if (step->form == ON_CONSTANT)
            encode(a, step->instruction, to, vector_of(a, step->bits));
        else if (step->form == WITH_IMMEDIATE)
            encode_with(a, step->instruction, to, in_register(registers[step->from]), step->bits);
        else
            encode(a, step->instruction, to, in_register(registers[step->from]));
    }
}

/* The operators of each integer shape lie together, from its `abs` on. */
static unsigned lane_bytes_of(enum opcode opcode)
{
    return opcode >= OP_I64X2_ABS ? 8 : opcode >= OP_I32X4_ABS ? 4 : opcode >= OP_I16X8_ABS ? 2 : 1;
}

static unsigned pop_shift_count(struct lowering *l, enum opcode opcode)
{
    struct operand count = operand_pop(l);
    unsigned mask = 8 * lane_bytes_of(opcode) - 1;
    if (count.kind == IS_CONSTANT) {
        asm_constant(&l->code, XMM13, count.bits & mask);
    } else {
        operand_load(l, RAX, &count);
        asm_operate(&l->code, DO_AND, in_register(RAX), immediate(mask), sizeof(uint32_t));
        encode(&l->code, MOVD, XMM13, in_register(RAX));
    }
    return XMM13;
}

static void operate(struct lowering *l, enum opcode opcode)
{
    const struct opcode_effect *effect = &opcode_effects[opcode];
    unsigned registers[ROLE_COUNT] = {[C] = XMM13, [T] = XMM14, [U] = XMM15};
    struct operand second = {.kind = IS_CONSTANT};
    if (effect->input_count == 3) {
        struct operand third = operand_pop(l);
        operand_load(l, XMM13, &third);
    }
    if (effect->input_count > 1 && effect->inputs[1] == TAPVM_I32) {
        registers[B] = pop_shift_count(l, opcode);
    } else if (effect->input_count > 1) {
        second = operand_pop(l);
    }
    struct operand first = operand_pop(l);
    if (second.kind != IS_CONSTANT)
        registers[B] = operand_register(l, &second);
    registers[A] = operand_as_result(l, &first, &second);
    run_program(&l->code, programs[opcode - OP_V128_LOAD], registers);
    push_register(l, TAPVM_V128, registers[A]);
}

/* pshufb gives zero for an index whose top bit is set. */
static struct place shuffle_indices(struct assembly *a, const uint8_t *lanes, unsigned first)
{
    union {
        uint8_t bytes[VECTOR_BYTES];
        uint64_t halves[2];
    } indices;
    for (size_t i = 0; i < VECTOR_BYTES; i++)
        indices.bytes[i] = lanes[i] - first < VECTOR_BYTES ? lanes[i] % VECTOR_BYTES : 0x80;
    return at_label(assembly_constant(a, indices.halves[0], indices.halves[1]));
}

static void shuffle(struct lowering *l, const uint8_t *lanes)
{
    struct assembly *a = &l->code;
    struct operand second = operand_pop(l), first = operand_pop(l);
    bool uses_second = false;
    for (size_t i = 0; i < VECTOR_BYTES; i++)
        uses_second |= lanes[i] >= VECTOR_BYTES;
    if (uses_second) {
        operand_load(l, XMM14, &second);
        encode(a, PSHUFB, XMM14, shuffle_indices(a, lanes, VECTOR_BYTES));
    }
    unsigned result = operand_as_result(l, &first, NULL);
    encode(a, PSHUFB, result, shuffle_indices(a, lanes, 0));
    if (uses_second)
        encode(a, POR, result, in_register(XMM14));
    push_register(l, TAPVM_V128, result);
}

static uint32_t insertion(unsigned bytes)
{
    return bytes == 1 ? PINSRB : bytes == 2 ? PINSRW : PINSRD | wide_if(bytes);
}

static uint32_t extraction(unsigned bytes)
{
    return bytes == 1 ? PEXTRB : bytes == 2 ? PEXTRW : PEXTRD | wide_if(bytes);
}

/* From the lowest lane of `from`. */
static void push_splat(struct lowering *l, unsigned from, unsigned bytes)
{
    struct assembly *a = &l->code;
    unsigned result = result_register(l, TAPVM_V128, NULL);
    if (bytes < sizeof(uint32_t)) {
        asm_move(a, result, from);
        encode(a, PSHUFB, result, vector_of(a, bytes == 1 ? 0 : EACH_16(0x0100)));
    } else {
        encode_with(a, PSHUFD, result, in_register(from), bytes == sizeof(uint32_t) ? 0x00 : 0x44);
    }
    push_register(l, TAPVM_V128, result);
}

static void splat(struct lowering *l, enum opcode opcode)
{
    struct operand value = operand_pop(l);
    unsigned reg = operand_register(l, &value);
    if (type_is_in_vector(value.type))
        return push_splat(l, reg, value_bytes(value.type));
    encode(&l->code, MOVD | WIDE, XMM14, in_register(reg));
    push_splat(l, XMM14, 1U << (opcode - OP_I8X16_SPLAT));
}

static void extract_lane(struct lowering *l, const struct wasm_instruction *instruction,
                         unsigned bytes)
{
    struct assembly *a = &l->code;
    tapvm_type type = opcode_effects[instruction->opcode].result;
    struct operand vector = operand_pop(l);
    unsigned from = operand_register(l, &vector), result = result_register(l, type, &vector);
    if (type_is_in_vector(type)) {
        uint32_t word = instruction->index * bytes / sizeof(uint32_t);
        encode_with(a, PSHUFD, result, in_register(from), word | (word + 1) << 2);
    } else {
        encode_with(a, extraction(bytes), from, in_register(result), instruction->index);
    }
    if (instruction->opcode == OP_I8X16_EXTRACT_LANE_S ||
        instruction->opcode == OP_I16X8_EXTRACT_LANE_S)
        asm_load_signed(a, result, in_register(result), bytes, sizeof(int32_t));
    push_register(l, type, result);
}

static void replace_lane(struct lowering *l, uint32_t lane, unsigned bytes)
{
    struct assembly *a = &l->code;
    struct operand value = operand_pop(l), vector = operand_pop(l);
    struct place from = in_register(operand_register(l, &value));
    unsigned result = operand_as_result(l, &vector, NULL);
    if (value.type == TAPVM_F32)
        encode_with(a, INSERTPS, result, from, lane << 4);
    else if (value.type == TAPVM_F64)
        encode(a, lane ? MOVLHPS : MOVSD, result, from);
    else
        encode_with(a, insertion(bytes), result, from, lane);
    push_register(l, TAPVM_V128, result);
}

static void access_lane(struct lowering *l, const struct opcode_effect *effect, uint32_t lane)
{
    struct operand vector = operand_pop(l), index = operand_pop(l);
    unsigned reg =
        effect->result_count ? operand_as_result(l, &vector, NULL) : operand_register(l, &vector);
    uint32_t instruction = (effect->result_count ? insertion : extraction)(effect->access_bytes);
    encode_with(&l->code, instruction, reg, guest_place(l, &index), lane);
    if (effect->result_count)
        push_register(l, TAPVM_V128, reg);
}

static void load_and_widen(struct lowering *l, enum opcode opcode)
{
    static const uint32_t extensions[] = {PMOVSXBW, PMOVZXBW, PMOVSXWD,
                                          PMOVZXWD, PMOVSXDQ, PMOVZXDQ};
    struct operand index = operand_pop(l);
    unsigned result = result_register(l, TAPVM_V128, NULL);
    encode(&l->code, extensions[opcode - OP_V128_LOAD8X8_S], result, guest_place(l, &index));
    push_register(l, TAPVM_V128, result);
}

static void load_and_splat(struct lowering *l, unsigned bytes)
{
    struct operand index = operand_pop(l);
    asm_load(&l->code, RAX, guest_place(l, &index), bytes);
    encode(&l->code, MOVD | WIDE, XMM14, in_register(RAX));
    push_splat(l, XMM14, bytes);
}

static void test_lanes(struct lowering *l, enum opcode opcode)
{
    static const uint32_t equalities[] = {PCMPEQB, PCMPEQW, PCMPEQD, PCMPEQQ};
    struct assembly *a = &l->code;
    struct operand vector = operand_pop(l);
    unsigned tested = operand_register(l, &vector), result = result_register(l, TAPVM_I32, NULL);
    if (opcode != OP_V128_ANY_TRUE) {
        asm_constant(a, XMM14, 0);
        encode(a, equalities[__builtin_ctz(lane_bytes_of(opcode))], XMM14, in_register(tested));
        tested = XMM14;
    }
    encode(a, PTEST, tested, in_register(tested));
    asm_set_if(a, opcode == OP_V128_ANY_TRUE ? IF_NOT_EQUAL : IF_EQUAL, result);
    push_register(l, TAPVM_I32, result);
}

static void bitmask(struct lowering *l, unsigned bytes)
{
    struct assembly *a = &l->code;
    struct operand vector = operand_pop(l);
    unsigned from = operand_register(l, &vector), result = result_register(l, TAPVM_I32, NULL);
    if (bytes == sizeof(uint16_t)) {
        asm_move(a, XMM14, from);
        encode(a, PACKSSWB, XMM14, vector_of(a, 0));
        from = XMM14;
    }
    uint32_t instruction = bytes < sizeof(float)    ? PMOVMSKB
                           : bytes == sizeof(float) ? MOVMSKPS
                                                    : DOUBLE | MOVMSKPS;
    encode(a, instruction, result, in_register(from));
    push_register(l, TAPVM_I32, result);
}

static void push_vector_constant(struct lowering *l, const uint64_t *halves)
{
    unsigned result = result_register(l, TAPVM_V128, NULL);
    asm_load(&l->code, result, at_label(assembly_constant(&l->code, halves[0], halves[1])),
             VECTOR_BYTES);
    push_register(l, TAPVM_V128, result);
}

void lower_vector(struct lowering *l)
{
    const struct wasm_instruction *instruction = &l->step->instruction;
    enum opcode opcode = opcode_without_relaxing(instruction->opcode);
    const struct opcode_effect *effect = &opcode_effects[opcode];
    switch (opcode) {
    case OP_V128_LOAD:
    case OP_V128_STORE:
    case OP_V128_LOAD32_ZERO ... OP_V128_LOAD64_ZERO:
        return lower_access(l);
    case OP_V128_LOAD8X8_S ... OP_V128_LOAD32X2_U:
        return load_and_widen(l, opcode);
    case OP_V128_LOAD8_SPLAT ... OP_V128_LOAD64_SPLAT:
        return load_and_splat(l, effect->access_bytes);
    case OP_V128_LOAD8_LANE ... OP_V128_STORE64_LANE:
        return access_lane(l, effect, instruction->memory.lane);
    case OP_V128_CONST:
        return push_vector_constant(l, instruction->bits);
    case OP_I8X16_SHUFFLE:
        return shuffle(l, instruction->lanes);
    case OP_I8X16_SPLAT ... OP_F64X2_SPLAT:
        return splat(l, opcode);
    case OP_I8X16_EXTRACT_LANE_S ... OP_F64X2_REPLACE_LANE: {
        unsigned bytes = WORD_BYTES >> (effect->immediates - IMMEDIATE_LANE_OF_2);
        return effect->input_count == 1 ? extract_lane(l, instruction, bytes)
                                        : replace_lane(l, instruction->index, bytes);
    }
    case OP_V128_ANY_TRUE:
    case OP_I8X16_ALL_TRUE:
    case OP_I16X8_ALL_TRUE:
    case OP_I32X4_ALL_TRUE:
    case OP_I64X2_ALL_TRUE:
        return test_lanes(l, opcode);
    case OP_I8X16_BITMASK:
    case OP_I16X8_BITMASK:
    case OP_I32X4_BITMASK:
    case OP_I64X2_BITMASK:
        return bitmask(l, lane_bytes_of(opcode));
    default:
        return operate(l, opcode);
    }
}

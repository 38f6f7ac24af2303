/* The instructions on linear memory. A load or a store out of bounds faults, at its own site. */
#include "vm/baseline/lowering_state.h"
#include "vm/runtime/atomics.h"
#include "vm/runtime/bulk.h"

#define MOST_DISPLACEMENT (1U << 30)
/* Of a memory.copy or memory.fill that needs no call. Go and Rust move structs with them. */
#define FEWEST_INLINE_BYTES sizeof(uint32_t)
#define MOST_PIECES UNPINNED_REGISTERS

/* By way of SCRATCH. */
static struct place find_memory(struct lowering *l, uint32_t memory, size_t member)
{
    asm_load(&l->code, SCRATCH, IN_INSTANCE(memories), WORD_BYTES);
    asm_load(&l->code, SCRATCH, at_offset(SCRATCH, (int64_t)(memory * sizeof(void *))), WORD_BYTES);
    return at_offset(SCRATCH, (int64_t)member);
}

/* Into SCRATCH_2: the index and the offset, each clamped as linear_memory.h says. */
static void sum_address(struct lowering *l, uint32_t memory, const struct operand *index,
                        uint64_t offset)
{
    struct assembly *a = &l->code;
    struct place sum = in_register(SCRATCH_2), scratch = in_register(SCRATCH);
    operand_load(l, SCRATCH_2, index);
    if (l->wasm->memories[memory].is_64_bit) {
        asm_constant(a, SCRATCH, MEMORY64_MAX_BYTES);
        asm_move_if(a, asm_compare(a, (struct comparison){IF_ABOVE, WORD_BYTES, sum, scratch}),
                    SCRATCH_2, scratch);
    }
    if (offset) {
        asm_constant(a, SCRATCH, memory64_clamp(offset));
        asm_operate(a, DO_ADD, sum, scratch, WORD_BYTES);
    }
}

static struct place place_in_memory(struct lowering *l, uint32_t memory, struct operand *index,
                                    uint64_t offset)
{
    if (memory || l->wasm->memories[0].is_64_bit || offset > MOST_DISPLACEMENT) {
        sum_address(l, memory, index, offset);
        if (!memory)
            return at_index(MEMORY_REGISTER, SCRATCH_2, 0, 0);
        asm_operate(&l->code, DO_ADD, in_register(SCRATCH_2),
                    find_memory(l, memory, offsetof(struct memory, base)), WORD_BYTES);
        return at_offset(SCRATCH_2, 0);
    }
    if (index->kind == IS_CONSTANT && index->bits + offset <= MOST_DISPLACEMENT)
        return at_offset(MEMORY_REGISTER, (int64_t)(index->bits + offset));
    return at_index(MEMORY_REGISTER, operand_register(l, index), 0, (int64_t)offset);
}

struct place guest_place(struct lowering *l, struct operand *index)
{
    const struct wasm_access *access = &l->step->instruction.memory;
    mark_site(l, AT_FAULT);
    return place_in_memory(l, access->index, index, access->offset);
}

static bool is_signed_load(enum opcode opcode)
{
    return opcode == OP_I32_LOAD8_S || opcode == OP_I32_LOAD16_S || opcode == OP_I64_LOAD8_S ||
           opcode == OP_I64_LOAD16_S || opcode == OP_I64_LOAD32_S;
}

void lower_access(struct lowering *l)
{
    enum opcode opcode = l->step->instruction.opcode;
    const struct opcode_effect *effect = &opcode_effects[opcode];
    struct operand top = operand_pop(l);
    if (!effect->result_count) {
        struct operand index = operand_pop(l);
        return operand_store(l, guest_place(l, &index), &top, effect->access_bytes);
    }
    struct place place = guest_place(l, &top);
    unsigned result = result_register(l, effect->result, &top);
    if (is_signed_load(opcode))
        asm_load_signed(&l->code, result, place, effect->access_bytes, value_bytes(effect->result));
    else
        asm_load(&l->code, result, place, effect->access_bytes);
    push_register(l, effect->result, result);
}

void lower_rare(struct lowering *l, enum position_kind kind)
{
    const struct wasm_instruction *instruction = &l->step->instruction;
    uint32_t constants[] = {l->function->index, instruction->offset};
    lower_in_runtime(l, kind, HELPER_RARE, constants, COUNT_OF(constants),
                     rare_result_type(l->wasm, instruction));
}

/*
 * The last piece may overlap the one before it. All are loaded first, and the last is stored first,
 * so the ranges may overlap, and a trap comes before any write.
 */
static void move_pieces(struct lowering *l, const struct wasm_instruction *instruction)
{
    uint32_t size = (uint32_t)operand_pop(l).bits;
    struct operand source = operand_pop(l), to = operand_pop(l);
    uint32_t width = MIN(VECTOR_BYTES, 1U << (31 - __builtin_clz(size)));
    uint32_t count = howmany(size, width);
    unsigned pieces[MOST_PIECES];
    mark_site(l, AT_FAULT);
    if (instruction->opcode == OP_MEMORY_COPY) {
        struct place from = place_in_memory(l, instruction->second_index, &source, 0);
        for (uint32_t i = 0; i < count; i++) {
            pieces[i] = register_take(l, TAPVM_V128);
            asm_load(&l->code, pieces[i], further_on(from, MIN(i * width, size - width)), width);
        }
    } else {
        uint64_t bits = (uint8_t)source.bits * UINT64_C(0x0101010101010101);
        if (bits)
            asm_load(&l->code, VECTOR_SCRATCH, at_label(assembly_constant(&l->code, bits, bits)),
                     width);
        else
            asm_constant(&l->code, VECTOR_SCRATCH, 0);
        for (uint32_t i = 0; i < count; i++)
            pieces[i] = VECTOR_SCRATCH;
    }
    struct place target = place_in_memory(l, instruction->index, &to, 0);
    for (uint32_t i = count; i-- > 0;)
        asm_store(&l->code, further_on(target, MIN(i * width, size - width)),
                  in_register(pieces[i]), width);
}

void lower_bulk(struct lowering *l)
{
    const struct wasm_instruction *instruction = &l->step->instruction;
    bool copies = instruction->opcode == OP_MEMORY_COPY;
    const struct operand *source = &l->stack[l->height - 2], *size = source + 1;
    if (size->kind == IS_CONSTANT && size->bits >= FEWEST_INLINE_BYTES &&
        size->bits <= (uint64_t)MOST_PIECES * VECTOR_BYTES &&
        (copies || source->kind == IS_CONSTANT))
        return move_pieces(l, instruction);
    if (!bulk_is_in_first_memory(instruction))
        return lower_rare(l, AT_FAULT);
    pass_operands(l, l->step->input_count);
    mark_site(l, AT_FAULT);
    call_runtime(l, copies ? HELPER_MEMORY_COPY : HELPER_MEMORY_FILL, NULL, 0);
    cache_after_call(l);
}

/* See vm/runtime/atomics.h. */
static void lower_checked_access(struct lowering *l, const struct wasm_instruction *instruction)
{
    struct assembly *a = &l->code;
    const struct opcode_effect *effect = &opcode_effects[instruction->opcode];
    uint32_t memory = instruction->memory.index;
    struct operand values[2] = {0};
    for (uint32_t i = effect->input_count - 1; i-- > 0;)
        values[i] = operand_pop(l);
    struct operand index = operand_pop(l);
    sum_address(l, memory, &index, instruction->memory.offset);
    asm_load(a, SCRATCH, find_memory(l, memory, offsetof(struct memory, size_bytes)), WORD_BYTES);
    asm_operate(a, DO_SUBTRACT, in_register(SCRATCH), immediate(effect->access_bytes), WORD_BYTES);
    jump_if(l, in_register(SCRATCH_2), IF_GREATER, in_register(SCRATCH), WORD_BYTES,
            trap_label(l, TRAP_MEMORY_BOUNDS));
    if (effect->access_bytes > 1) {
        asm_test(a, SCRATCH_2, effect->access_bytes - 1);
        asm_jump(a, IF_NOT_EQUAL, trap_label(l, TRAP_UNALIGNED_ATOMIC));
    }
    asm_operate(a, DO_ADD, in_register(SCRATCH_2),
                find_memory(l, memory, offsetof(struct memory, base)), WORD_BYTES);
    if (index.kind == IN_REGISTER)
        l->locked &= ~register_bit(index.reg);
    lower_atomic_access(l, values);
}

void lower_atomic(struct lowering *l)
{
    enum opcode opcode = l->step->instruction.opcode;
    if (opcode == OP_ATOMIC_FENCE) {
        lower_fence(l);
    } else if (opcode == OP_MEMORY_ATOMIC_NOTIFY) {
        lower_rare(l, AT_FAULT);
    } else if (opcode_is_wait(opcode)) {
        count_block(l, l->step->counter);
        lower_rare(l, AT_CALL);
        poll_after_call(l);
    } else {
        lower_checked_access(l, &l->step->instruction);
    }
}

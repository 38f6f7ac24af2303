/*
 * Takes the profile of vm/flow/branch_counts.h.
 *
 * A guest's own threads run the same code at once, and two that raise the same counts are together
 * slower than one. So in a module with a shared memory they count only in their turns.
 */
#include "vm/baseline/lowering_state.h"
#include "vm/flow/branch_counts.h"

bool measuring_prepare(struct lowering *l)
{
    _Atomic(uint32_t *) *kept = &l->function->native.branch_counts;
    uint32_t *none = NULL;
    uint32_t *made = *kept ? NULL : calloc(branch_counts_size(&l->graph), sizeof(*made));
    if (!atomic_compare_exchange_strong(kept, &none, made))
        free(made);
    l->branch_counts = *kept;
    return l->branch_counts;
}

static struct place word_of_step(const struct lowering *l, uint32_t word, unsigned index)
{
    size_t offset = (branch_counts_index(&l->graph, l->step) + word) * sizeof(uint32_t);
    return at_index(BRANCH_COUNTS_REGISTER, index, 2, (int64_t)offset);
}

static void skip_out_of_turn(struct lowering *l, uint32_t done)
{
    if (!l->wasm->memory_count || !l->wasm->memories[0].is_shared)
        return;
    asm_load(&l->code, SCRATCH, IN_INSTANCE(store), WORD_BYTES);
    jump_if(l, at_offset(SCRATCH, offsetof(tapvm_store, turn_ends_ns)), IF_EQUAL, immediate(0),
            WORD_BYTES, done);
}

void measure_branch(struct lowering *l, uint32_t word, unsigned index)
{
    if (!l->branch_counts)
        return;
    uint32_t done = label_new(&l->code);
    skip_out_of_turn(l, done);
    asm_operate(&l->code, DO_ADD, word_of_step(l, word, index), immediate(1), sizeof(uint32_t));
    label_bind(&l->code, done);
}

void measure_callee(struct lowering *l)
{
    if (!l->branch_counts)
        return;
    struct assembly *a = &l->code;
    struct place callee = in_register(SCRATCH), voted = word_of_step(l, VOTED_CALLEE, NO_REGISTER);
    struct place margin = word_of_step(l, VOTE_MARGIN, NO_REGISTER);
    uint32_t done = label_new(a), other = begin_cold(l);
    asm_operate(a, DO_SUBTRACT, margin, immediate(2), sizeof(uint32_t));
    asm_jump(a, opposite(IF_NEGATIVE), done);
    asm_store(a, voted, callee, sizeof(uint32_t));
    asm_store(a, margin, immediate(0), sizeof(uint32_t));
    asm_jump(a, ALWAYS, done);
    end_cold(l);
    skip_out_of_turn(l, done);
    asm_move(a, SCRATCH, FIRST_ARGUMENT);
    asm_operate(a, DO_SUBTRACT, callee, in_register(INSTANCE_REGISTER), sizeof(uint32_t));
    jump_if(l, callee, IF_NOT_EQUAL, voted, sizeof(uint32_t), other);
    asm_operate(a, DO_ADD, margin, immediate(1), sizeof(uint32_t));
    label_bind(a, done);
}

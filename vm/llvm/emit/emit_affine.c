/*
 * Puts a second copy of an affine loop (vm/flow/affine.h) in front of it:
 *
 *     again:  poll
 *             n = the turns that are sure to go round, at most a strip of them
 *             if all that they will access is in bounds, and no tracer watches an address:
 *                 run n turns, and add n to the counters
 *                 if that was a whole strip, go to `again`
 *             the loop as it was written
 *
 * Nothing can stop a frame in the copy, so it has no poll, exit or counter, and its accesses are
 * not volatile. LLVM may then vectorise it. The last turn, and any that traps, is left to the loop.
 */
#include "vm/flow/affine.h"
#include "vm/llvm/emit/emitter.h"

#define STRIP_TURNS 4096
/* The checks cost about as much as a few turns. */
#define FEWEST_TURNS 4
#define FEWEST_USUAL_TURNS 8
/* The vectoriser's time for one loop grows with the function. */
#define MOST_AFFINE_LOOPS 32

/* A range, in this strip. */
struct sweep {
    LLVMValueRef start, stride; /* an address and an i64 */
};

static LLVMValueRef evaluate(const struct emitter *e, const struct linear_sum *sum, bool is_64_bit)
{
    LLVMTypeRef type = is_64_bit ? e->i64 : e->i32;
    LLVMValueRef total = llvm.ConstInt(type, sum->constant, true);
    for (uint32_t i = 0; i < sum->term_count; i++) {
        LLVMValueRef local =
            convert(e, LLVMTrunc, read_local(e, e->scope, sum->terms[i].local), type);
        LLVMValueRef factor = llvm.ConstInt(type, sum->terms[i].factor, true);
        total = apply(e, LLVMAdd, apply(e, LLVMMul, local, factor), total);
    }
    return total;
}

static LLVMValueRef sure_turns(const struct emitter *e, const struct affine_loop *loop)
{
    LLVMValueRef least = constant_i64(e, STRIP_TURNS);
    for (const struct affine_exit *exit = loop->exits; exit < loop->exits + loop->exit_count;
         exit++) {
        LLVMValueRef low = evaluate(e, &exit->low, exit->is_64_bit);
        LLVMValueRef high = evaluate(e, &exit->high, exit->is_64_bit);
        LLVMValueRef gap = convert(e, LLVMZExt, apply(e, LLVMSub, high, low), e->i64);
        if (exit->order != AFFINE_CYCLIC) {
            LLVMIntPredicate is_less = exit->order == AFFINE_SIGNED ? LLVMIntSLT : LLVMIntULT;
            gap = choose(e, test_integers(e, is_less, low, high), gap, constant_i64(e, 0));
        }
        LLVMValueRef turns = apply(e, LLVMUDiv, gap, constant_i64(e, exit->rate));
        least = call_intrinsic(e, "llvm.umin", e->i64, 1, (LLVMValueRef[]){turns, least}, 2);
    }
    return least;
}

static LLVMValueRef memory_of(const struct emitter *e, uint32_t index)
{
    LLVMValueRef all = load_field(e, e->pointer, e->instance, offsetof(tapvm_instance, memories));
    return load_field(e, e->pointer, all, index * sizeof(void *));
}

/* The copy may join stores or leave one out, and `tapstat watch` reports each. */
static LLVMValueRef is_unwatched(const struct emitter *e, uint32_t index)
{
    LLVMValueRef watchers =
        load_field(e, e->pointer, memory_of(e, index), offsetof(struct memory, watchers));
    LLVMValueRef count = load_field(e, e->i32, watchers, 0);
    llvm.SetVolatile(count, true);
    return test_integers(e, LLVMIntEQ, count, llvm.ConstInt(e->i32, 0, false));
}

/* An index that stays between 0 and the memory's size has not wrapped, so 64 bits can stand in. */
static struct sweep check_range(struct emitter *e, const struct affine_range *range,
                                LLVMValueRef turns, LLVMBasicBlockRef otherwise)
{
    bool is_64_bit = e->wasm->memories[range->memory].is_64_bit;
    /* A memory never shrinks, so another thread's growth cannot make this too large. */
    LLVMValueRef size =
        load_field(e, e->i64, memory_of(e, range->memory), offsetof(struct memory, size_bytes));
    LLVMValueRef zero = constant_i64(e, 0);
    LLVMValueRef start = convert(e, LLVMZExt, evaluate(e, &range->start, is_64_bit), e->i64);
    LLVMValueRef given = evaluate(e, &range->stride, is_64_bit);
    LLVMValueRef stride = convert(e, LLVMSExt, convert(e, LLVMTrunc, given, e->i32), e->i64);
    if (is_64_bit) {
        require(e, test_integers(e, LLVMIntULT, start, size), otherwise);
        require(e, test_integers(e, LLVMIntEQ, stride, given), otherwise);
    }
    LLVMValueRef travel = apply(e, LLVMMul, apply(e, LLVMSub, turns, constant_i64(e, 1)), stride);
    LLVMValueRef last = apply(e, LLVMAdd, start, travel);
    LLVMValueRef falls = test_integers(e, LLVMIntSLT, stride, zero);
    LLVMValueRef lowest = constant_i64(e, (uint64_t)-range->lowest_index);
    LLVMValueRef end = apply(e, LLVMAdd, choose(e, falls, start, last),
                             constant_i64(e, (uint64_t)range->highest_end));
    require(e, test_integers(e, LLVMIntSGE, choose(e, falls, last, start), lowest), otherwise);
    require(e, test_integers(e, LLVMIntSLE, end, size), otherwise);
    /* Through an integer, LLVM sees an array of its own, and tests for overlap once for a pair. */
    LLVMValueRef base = convert(e, LLVMPtrToInt, memory_base(e, range->memory), e->i64);
    return (struct sweep){convert(e, LLVMIntToPtr, apply(e, LLVMAdd, base, start), e->pointer),
                          stride};
}

static void emit_unchecked_access(struct emitter *e, const struct sweep *sweep, int64_t distance,
                                  LLVMValueRef turn)
{
    LLVMValueRef travel = llvm.BuildNSWMul(e->builder, turn, sweep->stride, "");
    LLVMValueRef first = field_address(e, sweep->start, (size_t)distance);
    e->checked_address = llvm.BuildInBoundsGEP2(e->builder, e->byte, first, &travel, 1, "");
    emit_step(e);
    e->checked_address = NULL;
}

static void emit_turn(struct emitter *e, const struct affine_loop *loop, const struct sweep *sweeps,
                      LLVMValueRef turn)
{
    struct scope *scope = e->scope;
    const struct wasm_step *opener = scope->step;
    const struct affine_access *access = loop->accesses;
    uint32_t height = scope->height;
    while (scope->step++ != loop->last) {
        enum opcode opcode = scope->step->instruction.opcode;
        if (opcode_effects[opcode].access_bytes) {
            emit_unchecked_access(e, &sweeps[access->range], access->distance, turn);
            access++;
        } else if (!opcode_is_control(opcode)) {
            emit_step(e);
        } else if (opcode == OP_IF || opcode == OP_BR_IF) {
            drop_values(e, 1);
        }
    }
    drop_values(e, scope->height - height);
    scope->step = opener;
    begin_site(e, 0);
}

/* So that the copy need not keep a variable that only its addresses and exits have used. */
static LLVMValueRef final_value(const struct emitter *e, const struct induction_variable *variable,
                                LLVMValueRef turns)
{
    LLVMValueRef start = read_local(e, e->scope, variable->local);
    LLVMValueRef stride = evaluate(e, &variable->stride, llvm.TypeOf(start) == e->i64);
    turns = convert(e, LLVMTrunc, turns, llvm.TypeOf(start));
    return apply(e, LLVMAdd, start, apply(e, LLVMMul, turns, stride));
}

static void emit_turns(struct emitter *e, const struct affine_loop *loop,
                       const struct sweep *sweeps, LLVMValueRef turns)
{
    LLVMValueRef final_values[MOST_WRITTEN_LOCALS];
    for (uint32_t i = 0; i < loop->variable_count; i++)
        final_values[i] = final_value(e, &loop->variables[i], turns);
    LLVMValueRef variable = llvm.BuildAlloca(e->prologue, e->i64, "");
    llvm.BuildStore(e->builder, constant_i64(e, 0), variable);
    LLVMBasicBlockRef body = new_block(e);
    llvm.BuildBr(e->builder, body);
    enter_block(e, body);
    LLVMValueRef turn = load_field(e, e->i64, variable, 0);
    emit_turn(e, loop, sweeps, turn);
    LLVMValueRef next = llvm.BuildNSWAdd(e->builder, turn, constant_i64(e, 1), "");
    llvm.BuildStore(e->builder, next, variable);
    LLVMBasicBlockRef done = new_block(e);
    llvm.BuildCondBr(e->builder, test_integers(e, LLVMIntEQ, next, turns), done, body);
    enter_block(e, done);
    for (uint32_t i = 0; i < loop->variable_count; i++)
        write_local(e, loop->variables[i].local, final_values[i]);
}

static void count_turns(struct emitter *e, const struct affine_loop *loop, LLVMValueRef turns)
{
    const struct scope *scope = e->scope;
    const struct chains *chains = scope->chains;
    uint32_t last = flow_block_number(&scope->graph, loop->last);
    for (uint32_t i = flow_block_number(&scope->graph, scope->step) + 1; chains && i <= last; i++)
        if (!chains->blocks[i].is_continued ||
            (i == last && chain_is_left(chains, scope->graph.blocks[last].edges)))
            add_to_block_counter(e, chains->first_counter + i, turns);
}

/* By the profile. With none, any loop may. */
static bool turns_often(const struct scope *scope, const struct affine_loop *loop)
{
    for (uint32_t i = 0; scope->function->native.branch_counts && i < loop->exit_count; i++) {
        const struct basic_block *block = flow_block(&scope->graph, loop->exits[i].branch);
        uint32_t onward = block->last != loop->last; /* a fallthrough is the second edge */
        if (edge_weight(scope, block, onward) / FEWEST_USUAL_TURNS <=
            edge_weight(scope, block, !onward))
            return false;
    }
    return true;
}

bool emit_affine_turns(struct emitter *e)
{
    struct affine_loop loop;
    if (e->storage != IN_REGISTERS || e->unit->affine_loops == MOST_AFFINE_LOOPS ||
        !affine_loop_find(e->wasm, e->scope->step, &loop) || !turns_often(e->scope, &loop))
        return false;
    e->unit->affine_loops++;
    e->unrolling_bars++;
    LLVMBasicBlockRef again = new_block(e), rest = new_block(e);
    llvm.BuildBr(e->builder, again);
    enter_block(e, again);
    emit_loop_safepoint(e);

    begin_site(e, 0);
    LLVMValueRef turns = sure_turns(e, &loop);
    require(e, test_integers(e, LLVMIntUGE, turns, constant_i64(e, FEWEST_TURNS)), rest);
    if (loop.range_count > 0)
        require(e, is_unwatched(e, loop.ranges[0].memory), rest);
    struct sweep sweeps[MOST_AFFINE_RANGES];
    for (uint32_t i = 0; i < loop.range_count; i++)
        sweeps[i] = check_range(e, &loop.ranges[i], turns, rest);
    emit_turns(e, &loop, sweeps, turns);
    count_turns(e, &loop, turns);
    require(e, test_integers(e, LLVMIntNE, turns, constant_i64(e, STRIP_TURNS)), again);
    llvm.BuildBr(e->builder, rest);
    enter_block(e, rest);
    return true;
}

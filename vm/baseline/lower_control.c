/*
 * Blocks, branches and exceptions. The graph says where a branch goes, and the stack of targets
 * holds each label's height and cache. A branch carries its values in their slots.
 */
#include "vm/baseline/lowering_state.h"
#include "vm/flow/branch_counts.h"

static struct target *innermost_target(const struct lowering *l)
{
    return &l->targets.items[l->targets.count - 1];
}

static const struct basic_block *current_block(const struct lowering *l)
{
    return flow_block(&l->graph, l->step);
}

static struct target *target_of(const struct lowering *l, const struct flow_edge *edge)
{
    return &l->targets.items[edge->label];
}

static bool is_opened_by(const struct target *target, enum opcode opcode)
{
    return target->opener && target->opener->instruction.opcode == opcode;
}

static uint32_t arity_of(const struct target *target)
{
    return is_opened_by(target, OP_LOOP) ? target->signature->parameter_count
                                         : target->signature->result_count;
}

/* For a branch with this cache. A loop's head expects only its pins, which always hold. */
static uint32_t label_of(struct lowering *l, struct target *target, const struct cache *cache)
{
    if (target->label) {
        cache_intersect(&target->cache, cache);
    } else {
        target->label = label_new(&l->code);
        target->cache = *cache;
    }
    return target->label;
}

static void end_counted_block(struct lowering *l)
{
    if (l->chains && !l->chains->blocks[flow_block_number(&l->graph, l->step)].is_continued)
        count_block(l, l->step->counter);
}

static bool is_counted_edge(const struct lowering *l, const struct flow_edge *edge)
{
    return l->chains && chain_is_left(l->chains, edge);
}

static void count_edge(struct lowering *l, const struct flow_edge *edge)
{
    if (is_counted_edge(l, edge))
        count_block(l, l->chains->first_counter + edge->from);
}

/* Returns the label. It leaves the stack as it was, since the code that follows is another path. */
static uint32_t carry_values(struct lowering *l, struct target *target)
{
    uint32_t first = l->height - arity_of(target);
    for (uint32_t i = 0; i < arity_of(target); i++)
        operand_copy(l, target->height + i, &l->stack[first + i]);
    return label_of(l, target, &l->cache);
}

/* As the last thing that this step does in the hot section. */
static void jump_away(struct lowering *l, struct target *target)
{
    uint32_t label = carry_values(l, target);
    if (target != innermost_target(l) || !is_opened_by(target, OP_BLOCK) ||
        l->step[1].instruction.opcode != OP_END)
        asm_jump(&l->code, ALWAYS, label);
}

static bool is_bare_edge(const struct lowering *l, const struct flow_edge *edge)
{
    return !arity_of(target_of(l, edge)) && !is_counted_edge(l, edge);
}

static void take_edge(struct lowering *l, const struct flow_edge *edge)
{
    count_edge(l, edge);
    asm_jump(&l->code, ALWAYS, carry_values(l, target_of(l, edge)));
}

/* NULL without memory. */
static struct target *open_target(struct lowering *l)
{
    const tapvm_signature *signature = l->step->instruction.block;
    operands_settle_below(l, l->height);
    struct target target = {.opener = l->step,
                            .signature = signature,
                            .height = l->height - signature->parameter_count};
    l->code.has_failed |= !ARRAY_PUSH(&l->targets, target);
    return l->code.has_failed ? NULL : innermost_target(l);
}

static void lower_loop(struct lowering *l)
{
    struct target *target = open_target(l);
    if (!target || !l->step->ends_block)
        return;
    end_counted_block(l);
    lower_loop_entry(l);
    cache_enter_loop(l);
    label_bind(&l->code, label_of(l, target, &l->cache));
    poll_at_loop(l, l->step);
}

static void lower_if(struct lowering *l)
{
    struct comparison comparison = pop_comparison(l);
    struct target *target = open_target(l);
    if (!target)
        return;
    end_counted_block(l);
    measure_branch(l, TIMES_REACHED, NO_REGISTER);
    target->else_arm = label_new(&l->code);
    target->else_cache = l->cache;
    asm_jump(&l->code, opposite(asm_compare(&l->code, comparison)), target->else_arm);
    measure_branch(l, TIMES_PASSED, NO_REGISTER);
}

static void lower_br(struct lowering *l)
{
    const struct basic_block *block = current_block(l);
    const struct flow_edge *edge = block->edges;
    uint32_t skipped_counter = l->graph.steps->counter + block->skipped;
    struct target *target = target_of(l, edge);
    if (edge->kind == EDGE_THREADED && edge->to > edge->from)
        count_block(l, skipped_counter);
    end_counted_block(l);
    if (edge->kind == EDGE_THREADED && edge->to <= edge->from) {
        operands_drop_to(l, target->height);
        poll_at_loop(l, target->opener);
        count_block(l, skipped_counter);
        asm_jump(&l->code, ALWAYS, l->joins[edge->to]);
    } else if (edge->kind == EDGE_RETURN && !l->is_in_frame) {
        lower_return(l);
    } else {
        jump_away(l, target);
    }
    l->is_reachable = false;
}

static void lower_br_if(struct lowering *l, struct comparison comparison)
{
    const struct flow_edge *edge = current_block(l)->edges;
    end_counted_block(l);
    measure_branch(l, TIMES_REACHED, NO_REGISTER);
    enum condition condition = asm_compare(&l->code, comparison);
    if (is_bare_edge(l, edge)) {
        asm_jump(&l->code, condition, label_of(l, target_of(l, edge), &l->cache));
    } else {
        uint32_t passed = label_new(&l->code);
        asm_jump(&l->code, opposite(condition), passed);
        take_edge(l, edge);
        label_bind(&l->code, passed);
    }
    measure_branch(l, TIMES_PASSED, NO_REGISTER);
}

static void lower_reference_branch(struct lowering *l, const struct wasm_instruction *branch)
{
    struct operand reference = operand_pop(l);
    unsigned tested = operand_register(l, &reference);
    if (branch->opcode >= OP_BR_ON_CAST)
        tested = test_reference(l, tested, branch->cast.target);
    bool is_on_zero = branch->opcode == OP_BR_ON_NULL || branch->opcode == OP_BR_ON_CAST_FAIL;
    if (branch->opcode != OP_BR_ON_NULL)
        operand_push(l, reference);
    lower_br_if(l, (struct comparison){is_on_zero ? IF_EQUAL : IF_NOT_EQUAL, WORD_BYTES,
                                       in_register(tested), immediate(0)});
    if (branch->opcode == OP_BR_ON_NULL)
        operand_push(l, reference);
    else if (branch->opcode == OP_BR_ON_NON_NULL)
        operand_pop(l);
}

static uint32_t table_edge(struct lowering *l, const struct flow_edge *edge)
{
    struct target *target = target_of(l, edge);
    if (target->stub_table == l->step)
        return target->stub;
    target->stub_table = l->step;
    if (is_bare_edge(l, edge))
        return target->stub = label_of(l, target, &l->cache);
    target->stub = label_new(&l->code);
    label_bind(&l->code, target->stub);
    take_edge(l, edge);
    return target->stub;
}

/* By the index in SCRATCH_2. */
static void jump_through_table(struct lowering *l, const struct flow_edge *edges, uint32_t last)
{
    struct assembly *a = &l->code;
    asm_constant(a, SCRATCH, last);
    struct comparison is_beyond = {IF_ABOVE, WORD_BYTES, in_register(SCRATCH_2),
                                   in_register(SCRATCH)};
    asm_move_if(a, asm_compare(a, is_beyond), SCRATCH_2, in_register(SCRATCH));
    measure_branch(l, 0, SCRATCH_2);
    uint32_t table = label_new(a);
    asm_jump_through(a, table);
    for (uint32_t i = 0; i <= last && !a->has_failed; i++) {
        uint32_t label = table_edge(l, &edges[i]);
        enum section_name section = assembly_switch(a, CONSTANTS);
        if (!i)
            label_bind(a, table);
        asm_table_entry(a, label);
        assembly_switch(a, section);
    }
}

/* A state machine nearly always starts in its first state, as each call of a Go function does. */
static bool starts_state_machine(const struct lowering *l, const struct flow_edge *first)
{
    return first->from == current_block(l)->loop && first->to == first->from + 2 &&
           l->step[-1].instruction.opcode == OP_LOCAL_GET && first->kind == EDGE_FORWARD &&
           l->graph.blocks[first->from - 1].loop == NO_BLOCK;
}

static void lower_br_table(struct lowering *l)
{
    const struct flow_edge *edges = current_block(l)->edges;
    uint32_t last = l->step->instruction.table.count;
    struct operand index = operand_pop(l);
    operand_load(l, SCRATCH_2, &index);
    end_counted_block(l);
    if (starts_state_machine(l, edges)) {
        uint32_t resumed = begin_cold(l);
        jump_through_table(l, edges, last);
        end_cold(l);
        jump_if(l, in_register(SCRATCH_2), IF_NOT_EQUAL, immediate(0), sizeof(uint32_t), resumed);
        measure_branch(l, 0, NO_REGISTER);
        count_edge(l, edges);
        jump_away(l, target_of(l, edges));
    } else {
        jump_through_table(l, edges, last);
    }
    l->is_reachable = false;
}

/* Goes on at a label, with these values in their slots. */
static void restart_at(struct lowering *l, uint32_t label, const struct cache *cache,
                       const tapvm_type *types, uint32_t count)
{
    label_bind(&l->code, label);
    cache_set(l, cache);
    l->is_reachable = true;
    operands_drop_to(l, innermost_target(l)->height);
    for (uint32_t i = 0; i < count; i++)
        push_slot(l, types[i], l->local_count + l->height);
    l->settled = l->height;
}

static void begin_else_arm(struct lowering *l, struct target *target)
{
    restart_at(l, target->else_arm, &target->else_cache, target->signature->parameters,
               target->signature->parameter_count);
    target->else_arm = NO_LABEL;
    count_edge(l, flow_block(&l->graph, target->opener)->edges);
}

/*
 * Exceptions: see vm/runtime/exception.h. A poll's answer passes each clause that could have
 * caught, from the innermost try outwards. One that names no clause is frames to leave to.
 */

static uint32_t catcher_of(struct lowering *l, uint32_t number)
{
    struct try_block *tries = l->graph.handlers.tries.items;
    uint32_t found = number;
    while (found != NO_TRY && tries[found].first_clause == NO_CLAUSE)
        found = tries[found].outer;
    /* So that no run of tries without clauses is walked twice. */
    for (uint32_t next; number != found; number = next) {
        next = tries[number].outer;
        tries[number].outer = found;
    }
    if (found == NO_TRY)
        return l->leave;
    if (!l->catchers[found])
        l->catchers[found] = label_new(&l->code);
    return l->catchers[found];
}

uint32_t label_for_answer(struct lowering *l)
{
    return catcher_of(l, handlers_try_at(&l->graph.handlers, l->step->instruction.offset));
}

/*
 * Past its try's body: takes the clause's values to the target's slots, and jumps to `handler`.
 * Returns how many there are.
 */
static uint32_t lower_clause(struct lowering *l, uint32_t number, const struct target *target,
                             uint32_t handler, tapvm_type *types)
{
    const struct catch_clause *clause = &l->graph.handlers.clauses.items[number];
    uint32_t *catcher = &l->catchers[clause->owner];
    begin_cold(l);
    label_bind(&l->code, *catcher);
    *catcher = clause->next == NO_CLAUSE
                   ? catcher_of(l, l->graph.handlers.tries.items[clause->owner].outer)
                   : label_new(&l->code);
    jump_if(l, in_register(INTEGER_RESULT), IF_NOT_EQUAL,
            immediate((int64_t)poll_answer_for(number)), WORD_BYTES, *catcher);
    uint32_t count = clause_types(l->wasm, clause, types);
    receive_transferred(l, target->height, types, 0, count);
    asm_jump(&l->code, ALWAYS, handler);
    end_cold(l);
    return count;
}

static bool is_thrown_to(const struct lowering *l, uint32_t clause)
{
    return clause != NO_CLAUSE && l->catchers[l->graph.handlers.clauses.items[clause].owner];
}

static void lower_catch(struct lowering *l)
{
    if (l->is_reachable)
        lower_br(l);
    uint32_t clause = handlers_clause_at(&l->graph.handlers, l->step->instruction.offset);
    if (!is_thrown_to(l, clause))
        return;
    tapvm_type types[MOST_CAUGHT_VALUES];
    uint32_t handler = label_new(&l->code);
    uint32_t count = lower_clause(l, clause, innermost_target(l), handler, types);
    restart_at(l, handler, &l->pins, types, count);
}

static void lower_table_clauses(struct lowering *l, const struct wasm_instruction *try_table)
{
    const struct handlers *handlers = &l->graph.handlers;
    for (uint32_t clause = handlers_clause_at(handlers, try_table->offset);
         is_thrown_to(l, clause) && !l->code.has_failed;
         clause = handlers->clauses.items[clause].next) {
        struct target *target = target_of(l, &handlers->clauses.items[clause].edge);
        tapvm_type types[MOST_CAUGHT_VALUES];
        lower_clause(l, clause, target, label_of(l, target, &l->pins), types);
    }
}

static void lower_throw(struct lowering *l, const struct wasm_instruction *instruction)
{
    count_block(l, l->step->counter);
    if (instruction->opcode == OP_RETHROW) {
        const struct target *catching = innermost_target(l) - instruction->index;
        push_slot(l, TAPVM_EXNREF, l->local_count + catching->height);
    }
    bool is_new = instruction->opcode == OP_THROW;
    transfer_operands(l, is_new ? l->step->input_count : 1);
    mark_site(l, AT_CALL);
    call_runtime(l, is_new ? HELPER_THROW : HELPER_RETHROW, &instruction->index, is_new);
    cache_after_call(l);
    poll_after_throw(l);
    l->is_reachable = false;
}

/* Where the branches to a block's end meet the code that falls into it. */
static void join(struct lowering *l, struct target *target)
{
    const tapvm_signature *signature = target->signature;
    if (l->is_reachable)
        carry_values(l, target);
    if (target->else_arm && is_counted_edge(l, flow_block(&l->graph, target->opener)->edges)) {
        if (l->is_reachable)
            asm_jump(&l->code, ALWAYS, target->label);
        begin_else_arm(l, target);
        carry_values(l, target);
    } else if (target->else_arm) {
        /* With no `else`, its parameters are its results. */
        label_bind(&l->code, target->else_arm);
        label_of(l, target, &target->else_cache);
    }
    uint32_t shortcut = l->joins[flow_block_number(&l->graph, l->step) + 1];
    if (shortcut)
        label_bind(&l->code, shortcut);
    restart_at(l, target->label, shortcut ? &l->pins : &target->cache, signature->results,
               signature->result_count);
}

static void lower_end(struct lowering *l)
{
    struct target *target = innermost_target(l);
    if (is_opened_by(target, OP_TRY_TABLE))
        lower_table_clauses(l, &target->opener->instruction);
    if (l->is_reachable && l->step->ends_block) {
        end_counted_block(l);
        /* A legacy catch may hold its exception below the results, which a join leaves behind. */
        if (is_opened_by(target, OP_TRY))
            label_of(l, target, &l->cache);
    }
    if (!is_opened_by(target, OP_LOOP) && (target->label || target->else_arm))
        join(l, target);
    else if (target->label)
        l->pins.registers = 0;
    l->targets.count--;
}

void lower_control(struct lowering *l)
{
    const struct wasm_instruction *instruction = &l->step->instruction;
    switch (instruction->opcode) {
    case OP_UNREACHABLE:
        l->is_reachable = false;
        return lower_trap(l, TRAP_UNREACHABLE);
    case OP_LOOP:
        return lower_loop(l);
    case OP_IF:
        return lower_if(l);
    case OP_ELSE:
        if (l->is_reachable)
            lower_br(l);
        return begin_else_arm(l, innermost_target(l));
    case OP_END:
    case OP_DELEGATE:
        return lower_end(l);
    case OP_CATCH:
    case OP_CATCH_ALL:
        return lower_catch(l);
    case OP_THROW ... OP_THROW_REF:
        return lower_throw(l, instruction);
    case OP_BR:
    case OP_RETURN:
        return lower_br(l);
    case OP_BR_IF:
        return lower_br_if(l, pop_comparison(l));
    case OP_BR_ON_NULL ... OP_BR_ON_NON_NULL:
    case OP_BR_ON_CAST ... OP_BR_ON_CAST_FAIL:
        return lower_reference_branch(l, instruction);
    case OP_BR_TABLE:
        return lower_br_table(l);
    default:
        open_target(l);
    }
}

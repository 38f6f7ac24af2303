/* Generated blocks, branches and calls. Each call and turn of a loop burns fuel, so all end. */
#include "tests/unit/support/generator_state.h"

#include <stdlib.h>
#include <string.h>

#include "vm/module/encoding.h"

#define MAX_TABLE_LABELS 6

/* NOLINTBEGIN(misc-no-recursion): go_down bounds it */

static const struct type_list nothing;

static bool same_list(struct type_list first, struct type_list second)
{
    return first.count == second.count &&
           memcmp(first.types, second.types, first.count * sizeof(wasm_type)) == 0;
}

static void emit_values(struct generator *g, struct type_list list)
{
    if (list.count > 1 && one_in(g, 4) && go_down(g)) {
        generate_control(g, list);
        g->depth--;
        return;
    }
    for (uint32_t i = 0; i < list.count; i++)
        generate_value(g, list.types[i]);
}

static void emit_statements(struct generator *g, uint32_t count)
{
    while (count--)
        emit_statement(g);
}

/* Turns the values on the stack into the wanted ones, mostly keeping those that already fit. */
static void emit_conversion(struct generator *g, struct type_list have, struct type_list want)
{
    uint32_t kept = 0;
    while (kept < have.count && kept < want.count && have.types[kept] == want.types[kept] &&
           !one_in(g, 4))
        kept++;
    while (have.count > kept)
        emit_sink(g, have.types[--have.count]);
    if (!kept) {
        emit_values(g, want);
        return;
    }
    while (kept < want.count)
        generate_value(g, want.types[kept++]);
}

static void emit_arm(struct generator *g, struct type_list have, struct type_list want)
{
    emit_statements(g, below(g, 4));
    emit_conversion(g, have, want);
}

void generate_block(struct generator *g, enum opcode opcode, struct shape shape, bool is_target)
{
    emit(g, opcode);
    if (shape.parameters.count || shape.results.count > 1)
        put_signed(&g->code, add_shape(g, shape));
    else if (shape.results.count)
        put_type(&g->code, shape.results.types[0]);
    else
        put_byte(&g->code, WASM_EMPTY_BLOCK_CODE);
    g->labels[g->label_count++] =
        (struct generated_label){.carried = opcode == OP_LOOP ? shape.parameters : shape.results,
                                 .is_target = is_target,
                                 .is_try = opcode == OP_TRY || opcode == OP_TRY_TABLE};
}

void generate_end(struct generator *g)
{
    emit(g, OP_END);
    g->label_count--;
}

/* Burns a unit, and leaves whether any is left. */
static void emit_fuel_test(struct generator *g)
{
    emit_indexed(g, OP_GLOBAL_GET, FUEL_GLOBAL);
    put_i32(&g->code, 1);
    emit(g, OP_I32_SUB);
    emit_indexed(g, OP_GLOBAL_SET, FUEL_GLOBAL);
    emit_indexed(g, OP_GLOBAL_GET, FUEL_GLOBAL);
    put_i32(&g->code, 0);
    emit(g, OP_I32_GT_S);
}

static void emit_return_without_fuel(struct generator *g)
{
    emit_fuel_test(g);
    emit(g, OP_I32_EQZ);
    generate_block(g, OP_IF, (struct shape){0}, false);
    for (uint32_t i = 0; i < g->labels[0].carried.count; i++)
        generate_constant(g, g->labels[0].carried.types[i]);
    emit(g, OP_RETURN);
    generate_end(g);
}

/* An event that no poll follows. */
static void emit_empty_growth(struct generator *g)
{
    emit_indexed(g, g->is_wide_memory[0] ? OP_I64_CONST : OP_I32_CONST, 0);
    emit_indexed(g, OP_MEMORY_GROW, 0);
    emit(g, OP_DROP);
}

static void emit_loop(struct generator *g, struct shape shape)
{
    bool checks_at_top = one_in(g, 2);
    bool branches_back = !checks_at_top || one_in(g, 2);
    if (one_in(g, 3))
        emit_empty_growth(g);
    generate_block(g, OP_LOOP, shape, checks_at_top);
    if (branches_back)
        emit(g, OP_NOP);
    if (checks_at_top)
        emit_return_without_fuel(g);
    if (branches_back) {
        emit_arm(g, shape.parameters, shape.parameters);
        generate_value(g, TAPVM_I32);
        if (!checks_at_top) {
            emit_fuel_test(g);
            emit(g, OP_I32_AND);
        }
        emit_indexed(g, OP_BR_IF, 0);
    }
    emit_arm(g, shape.parameters, shape.results);
    generate_end(g);
}

/* Small enough to be unrolled, with a few turns, so that any of its copies may be the last. */
static void emit_counted_loop(struct generator *g)
{
    uint32_t turns = g->local_count - TYPE_COUNT;
    put_i32(&g->code, (int32_t)below(g, 12));
    emit_indexed(g, OP_LOCAL_SET, turns);
    generate_block(g, OP_LOOP, (struct shape){0}, false);
    emit(g, OP_NOP);
    emit_statements(g, 1 + below(g, 2));
    emit_indexed(g, OP_LOCAL_GET, turns);
    put_i32(&g->code, 1);
    emit(g, OP_I32_SUB);
    emit_indexed(g, OP_LOCAL_TEE, turns);
    put_i32(&g->code, 0);
    emit(g, OP_I32_GT_S);
    emit_fuel_test(g);
    emit(g, OP_I32_AND);
    emit_indexed(g, OP_BR_IF, 0);
    generate_end(g);
}

static void emit_if(struct generator *g, struct shape shape)
{
    generate_value(g, TAPVM_I32);
    generate_block(g, OP_IF, shape, true);
    emit_arm(g, shape.parameters, shape.results);
    if (!same_list(shape.parameters, shape.results) || one_in(g, 2)) {
        emit(g, OP_ELSE);
        emit_arm(g, shape.parameters, shape.results);
    }
    generate_end(g);
}

static const struct generated_label *label_at(const struct generator *g, uint32_t depth)
{
    return &g->labels[g->label_count - 1 - depth];
}

/* Near ones are likelier, so that a branch seldom ends the function. */
static uint32_t random_label(struct generator *g)
{
    uint32_t depth = 0;
    while (depth + 1 < g->label_count && (!label_at(g, depth)->is_target || one_in(g, 2)))
        depth++;
    return depth;
}

static void emit_branch_table(struct generator *g, uint32_t fallback)
{
    uint32_t count = below(g, MAX_TABLE_LABELS);
    generate_value(g, TAPVM_I32);
    if (!one_in(g, 3)) {
        put_i32(&g->code, 3);
        emit(g, OP_I32_AND);
    }
    emit_indexed(g, OP_BR_TABLE, count);
    while (count--) {
        uint32_t depth = random_label(g);
        bool fits = same_list(label_at(g, depth)->carried, label_at(g, fallback)->carried);
        put_unsigned(&g->code, fits ? depth : fallback);
    }
    put_unsigned(&g->code, fallback);
}

static struct type_list payload_of(const struct generator *g, uint32_t tag)
{
    return tag < TAG_COUNT ? g->shapes.items[FIRST_TAG_TYPE + tag].parameters : nothing;
}

/* The message of one that nobody catches shows its payload, and so the bits of a NaN. */
static void emit_throw(struct generator *g)
{
    for (uint32_t depth = 0; depth < g->label_count; depth++)
        if (label_at(g, depth)->is_catch && one_in(g, 2))
            return emit_indexed(g, OP_RETHROW, depth);
    if (!takes_risk(g)) {
        emit_indexed(g, OP_LOCAL_GET, g->local_count);
        emit(g, OP_REF_IS_NULL);
        emit(g, OP_I32_EQZ);
    } else {
        put_i32(&g->code, true);
    }
    generate_block(g, OP_IF, (struct shape){0}, false);
    emit_indexed(g, OP_LOCAL_GET, g->local_count);
    emit(g, OP_THROW_REF);
    generate_end(g);
    uint32_t tag = below(g, TAG_COUNT);
    struct type_list payload = payload_of(g, tag);
    for (uint32_t i = 0; i < payload.count; i++) {
        generate_value(g, payload.types[i]);
        emit_nan_cleaning(g, payload.types[i]);
    }
    emit_indexed(g, OP_THROW, tag);
}

static void emit_callee(struct generator *g, uint32_t callee, bool is_tail)
{
    emit_values(g, g->shapes.items[callee].parameters);
    if (!one_in(g, 3))
        return emit_indexed(g, is_tail ? OP_RETURN_CALL : OP_CALL, callee);
    bool is_risky = one_in(g, g->hazard / 4);
    if (g->has_objects && one_in(g, 2)) {
        if (is_risky)
            generate_value(g, TAPVM_FUNCREF);
        else
            emit_indexed(g, OP_REF_FUNC, callee);
        if (is_risky || one_in(g, 2))
            generate_cast(g, OP_REF_CAST, REFERENCE_TO(type_of_shape(callee)));
        return emit_indexed(g, is_tail ? OP_RETURN_CALL_REF : OP_CALL_REF, type_of_shape(callee));
    }
    uint32_t table = is_risky && one_in(g, 2) ? FUNCREF_TABLE : CALL_TABLE;
    if (is_risky)
        generate_value(g, TAPVM_I32);
    else
        put_i32(&g->code, (int32_t)callee);
    generate_widening(g, g->is_wide_table[table]);
    emit_indexed(g, is_tail ? OP_RETURN_CALL_INDIRECT : OP_CALL_INDIRECT, type_of_shape(callee));
    put_unsigned(&g->code, table);
}

/* The function's own results fit, if no other's do. */
static void emit_tail_call(struct generator *g)
{
    uint32_t callee = below(g, FUNCTION_COUNT);
    while (!same_list(g->shapes.items[callee].results, g->labels[0].carried))
        callee = (callee + 1) % FUNCTION_COUNT;
    emit_callee(g, callee, true);
}

/* Control does not come back, so what follows is dead, and may use values that are not there. */
static void emit_exit(struct generator *g)
{
    if (g->unwinds && one_in(g, 4))
        return one_in(g, 2) ? emit_throw(g) : emit_tail_call(g);
    uint32_t depth = one_in(g, 8) ? g->label_count - 1 : random_label(g);
    if (one_in(g, 3))
        generate_value(g, random_type(g)); /* for the branch to discard */
    emit_values(g, label_at(g, depth)->carried);
    if (one_in(g, g->hazard / 4))
        emit(g, OP_UNREACHABLE);
    else if (depth == g->label_count - 1 && one_in(g, 2))
        emit(g, OP_RETURN);
    else if (one_in(g, 2))
        emit_branch_table(g, depth);
    else
        emit_indexed(g, OP_BR, depth);
    if (one_in(g, 4)) {
        emit(g, one_in(g, 2) ? OP_SELECT : OP_I64_ADD);
        emit(g, OP_DROP);
    }
}

/* A block that ends in an exit; nested ones make a switch. */
static void emit_switch(struct generator *g, struct shape shape)
{
    generate_block(g, OP_BLOCK, shape, true);
    if (one_in(g, 2) && go_down(g)) {
        emit_switch(g, shape);
        g->depth--;
        emit_arm(g, shape.results, shape.results);
    } else {
        emit_statements(g, below(g, 2));
        emit_exit(g);
    }
    generate_end(g);
}

/* A goto as Go makes it: a state to set, and a loop around a br_table that leads to its case. */
static void emit_dispatch_loop(struct generator *g)
{
    uint32_t state = g->local_count - TYPE_COUNT;
    uint32_t cases = 1 + below(g, MAX_DISPATCH_CASES);
    uint32_t loop = g->label_count;
    generate_block(g, OP_LOOP, (struct shape){0}, false);
    for (uint32_t i = 0; i < cases; i++)
        generate_block(g, OP_BLOCK, (struct shape){0}, true);
    emit_indexed(g, OP_LOCAL_GET, state);
    emit_indexed(g, OP_BR_TABLE, cases);
    for (uint32_t i = 0; i <= cases; i++)
        put_unsigned(&g->code, below(g, cases));
    while (g->label_count > loop + 1) {
        generate_end(g);
        if (g->label_count == loop + cases)
            emit(g, OP_NOP); /* no forward jump leads to the first case */
        emit_statements(g, below(g, 3));
        generate_value(g, TAPVM_I32);
        emit_fuel_test(g);
        emit(g, OP_I32_AND);
        generate_block(g, OP_IF, (struct shape){0}, false);
        if (one_in(g, 2))
            emit_empty_growth(g);
        if (one_in(g, 4))
            generate_value(g, TAPVM_I32);
        else
            put_i32(&g->code, (int32_t)below(g, cases + 2));
        emit_indexed(g, OP_LOCAL_SET, state);
        emit_indexed(g, OP_BR, g->label_count - 1 - loop);
        generate_end(g);
    }
    generate_end(g);
}

static void emit_conditional_branch(struct generator *g, struct type_list results)
{
    uint32_t depth = random_label(g);
    struct type_list carried = label_at(g, depth)->carried;
    emit_values(g, carried);
    wasm_type last = carried.count ? carried.types[carried.count - 1] : TAPVM_I32;
    if (!g->has_objects || (!type_is_reference(last) && !one_in(g, 3))) {
        generate_value(g, TAPVM_I32);
        emit_indexed(g, OP_BR_IF, depth);
    } else if (last == TAPVM_ANYREF) {
        generate_random_cast_branch(g, depth);
    } else if (type_is_reference(last) && one_in(g, 2)) {
        emit_indexed(g, OP_BR_ON_NON_NULL, depth);
        carried.count--;
    } else {
        wasm_type tested = random_reference_type(g);
        generate_value(g, tested);
        emit_indexed(g, OP_BR_ON_NULL, depth);
        emit_sink(g, tested);
    }
    emit_conversion(g, carried, results);
}

static void emit_call(struct generator *g, struct type_list results)
{
    uint32_t callee = below(g, FUNCTION_COUNT);
    emit_callee(g, callee, false);
    emit_conversion(g, g->shapes.items[callee].results, results);
}

static void emit_try_arm(struct generator *g, struct type_list have, struct type_list want)
{
    emit_arm(g, have, want);
    if (one_in(g, 2)) {
        emit_call(g, nothing);
    } else if (label_at(g, 0)->is_try || one_in(g, 2)) {
        generate_value(g, TAPVM_I32);
        generate_block(g, OP_IF, (struct shape){0}, false);
        emit_throw(g);
        generate_end(g);
    }
}

static void emit_legacy_try(struct generator *g, struct shape shape)
{
    generate_block(g, OP_TRY, shape, true);
    emit_try_arm(g, shape.parameters, shape.results);
    if (one_in(g, 4)) {
        g->label_count--;
        return emit_indexed(g, OP_DELEGATE, random_label(g));
    }
    g->labels[g->label_count - 1].is_try = false;
    g->labels[g->label_count - 1].is_catch = true;
    for (uint32_t tag = 0; tag <= TAG_COUNT; tag++) {
        if (one_in(g, tag < TAG_COUNT ? 2 : 4))
            continue;
        if (tag < TAG_COUNT)
            emit_indexed(g, OP_CATCH, tag);
        else
            emit(g, OP_CATCH_ALL);
        emit_try_arm(g, payload_of(g, tag), shape.results);
    }
    generate_end(g);
}

/* TAG_COUNT stands for all tags. */
static void put_clause(binary *out, uint32_t tag, bool keeps_ref, uint32_t depth)
{
    put_byte(out, (uint8_t)((tag == TAG_COUNT) << 1 | keeps_ref));
    if (tag < TAG_COUNT)
        put_unsigned(out, tag);
    put_unsigned(out, depth);
}

/* One clause has a handler of its own, and others lead to whatever labels take their payloads. */
static void emit_try_table(struct generator *g, struct shape shape)
{
    uint32_t tag = one_in(g, 2) ? TAG_COUNT : below(g, TAG_COUNT), count = 1;
    bool keeps_ref = one_in(g, 2);
    struct shape caught = {shape.parameters, payload_of(g, tag)};
    if (keeps_ref)
        caught.results.types[caught.results.count++] = TAPVM_EXNREF;
    generate_block(g, OP_BLOCK, shape, true);
    generate_block(g, OP_BLOCK, caught, !keeps_ref);
    binary clauses = {0};
    for (uint32_t other = 0; other <= TAG_COUNT; other++) {
        uint32_t depth = random_label(g);
        if (same_list(label_at(g, depth)->carried, payload_of(g, other))) {
            put_clause(&clauses, other, false, depth);
            count++;
        }
    }
    put_clause(&clauses, tag, keeps_ref, 0);
    generate_block(g, OP_TRY_TABLE, shape, true);
    put_unsigned(&g->code, count);
    for (size_t i = 0; i < clauses.count; i++)
        put_byte(&g->code, clauses.items[i]);
    free(clauses.items);
    emit_try_arm(g, shape.parameters, shape.results);
    generate_end(g);
    emit_indexed(g, OP_BR, 1);
    generate_end(g);
    if (keeps_ref)
        emit_indexed(g, OP_LOCAL_SET, g->local_count);
    emit_try_arm(g, payload_of(g, tag), shape.results);
    generate_end(g);
}

static void emit_structure(struct generator *g, struct type_list results)
{
    struct shape shape = {.results = results};
    if (one_in(g, 3))
        shape.parameters = one_in(g, 2) ? results : random_list(g);
    emit_values(g, shape.parameters);
    uint32_t choice = below(g, g->unwinds ? 12 : 8);
    if (choice >= 8) {
        (choice % 2 ? emit_legacy_try : emit_try_table)(g, shape);
    } else if (choice < 3) {
        emit_if(g, shape);
    } else if (choice < 5) {
        emit_loop(g, shape);
    } else if (choice < 7) {
        emit_switch(g, shape);
    } else {
        generate_block(g, OP_BLOCK, shape, true);
        emit_arm(g, shape.parameters, results);
        generate_end(g);
    }
}

void generate_control(struct generator *g, struct type_list results)
{
    if (one_in(g, 4))
        emit_call(g, results);
    else if (g->label_count > 1 ? one_in(g, 4) : one_in(g, 20))
        emit_conditional_branch(g, results);
    else
        emit_structure(g, results);
}

void emit_statement(struct generator *g)
{
    if (!go_down(g))
        return;
    if (g->label_count > 1 && one_in(g, 16)) {
        emit_exit(g);
    } else if (one_in(g, 16)) {
        emit_dispatch_loop(g);
    } else if (one_in(g, 12)) {
        emit_counted_loop(g);
    } else if (one_in(g, 2)) {
        struct type_list results = one_in(g, 2) ? nothing : random_list(g);
        generate_control(g, results);
        emit_conversion(g, results, nothing);
    } else {
        emit_effect(g);
    }
    g->depth--;
}

/* NOLINTEND(misc-no-recursion) */

void emit_function_code(struct generator *g, struct type_list results)
{
    g->labels[0] = (struct generated_label){.carried = results, .is_target = true};
    g->label_count = 1;
    emit_return_without_fuel(g);
    /* Locals that stayed zero would make most operators trivial. */
    for (uint32_t i = 0; i < g->local_count - TYPE_COUNT; i++) {
        if (one_in(g, 2)) {
            generate_constant(g, g->locals[i]);
            emit_indexed(g, OP_LOCAL_SET, i);
        }
    }
    for (uint32_t count = 2 + below(g, 10); count > 0; count--) {
        g->budget = 30;
        emit_statement(g);
    }
    emit_values(g, results);
    generate_end(g);
}

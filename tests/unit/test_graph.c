/* The control-flow graph, and the analyses on it. SEEDS=N tries more generated programs. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "probes/base/array.h"
#include "tests/unit/support/comparison.h"
#include "tests/unit/support/wat.h"
#include "vm/decode/module_reading.h"
#include "vm/flow/chains.h"
#include "vm/flow/liveness.h"
#include "vm/flow/shortcuts.h"

#define DEFAULT_SEEDS 200
#define LOCAL_COUNT 3

typedef void block_printer(FILE *, const struct wasm_module *, const struct flow_graph *, uint32_t);

/* Each case is a body, and what is printed for its blocks, with bars between them. */
static void expect_blocks(const char *const cases[][2], size_t count, block_printer *print)
{
    for (size_t i = 0; i < count; i++) {
        char text[512];
        snprintf(text, sizeof(text), "(func (local i32 i32 i32) %s)", cases[i][0]);
        struct wasm_module *module = wat_decoded(text);
        struct flow_graph graph;
        assert_true(flow_graph_build(module, 0, &graph));
        find_shortcuts(&graph);
        FILE *out = fmemopen(text, sizeof(text), "w");
        for (uint32_t block = 0; block < graph.block_count; block++) {
            fputs(block ? " |" : "|", out);
            print(out, module, &graph, block);
        }
        assert_int_equal(fclose(out), 0);
        assert_string_equal(text + strlen("| "), cases[i][1]);
        flow_graph_free(&graph);
        wasm_module_free(module);
    }
}

static void print_edges(FILE *out, const struct wasm_module *module, const struct flow_graph *graph,
                        uint32_t number)
{
    (void)module;
    static const char *const kinds[] = {
        [EDGE_FALLTHROUGH] = "",    [EDGE_FORWARD] = "br",     [EDGE_LOOP_ENTRY] = "loop",
        [EDGE_BACK] = "back",       [EDGE_RETURN] = "return",  [EDGE_AFTER_CALL] = "call",
        [EDGE_THREADED] = "thread", [EDGE_TAIL_CALL] = "tail", [EDGE_THROW] = "throw",
    };
    const struct basic_block *block = &graph->blocks[number];
    fputs(block->predecessor == NO_BLOCK ? " dead" : block->edge_count ? "" : " trap", out);
    for (uint32_t i = 0; i < block->edge_count; i++)
        fprintf(out, " %s%u", kinds[block->edges[i].kind], block->edges[i].to);
}

static void each_control_instruction_makes_its_edges(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"block loop nop end end", "return1"},
        {"local.get 0 if nop end", "br2 1 | 2 | return3"},
        {"local.get 0 if nop else nop end", "br2 1 | br3 | 3 | return4"},
        {"loop local.get 0 br_if 0 end", "loop1 | back1 2 | return3"},
        {"block br 0 nop end", "br2 | dead 2 | return3"},
        {"call 0 return", "call1 | return3 | dead return3"},
        {"unreachable loop br 0 end", "trap | dead loop2 | dead back2 | dead return4"},
        {"block loop local.get 0 br_table 0 1 1 2 end end",
         "loop1 | back1 br3 br3 return4 | dead 3 | return4"},
    };
    expect_blocks(cases, COUNT_OF(cases), print_edges);
}

#define DISPATCH " block block local.get 0 br_table 0 1 2 end "
#define DISPATCHED "loop1 | br3 br5 back1 | dead 3 | "

static void only_a_jump_with_a_known_state_is_threaded(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"loop" DISPATCH "i32.const 1 local.set 0 br 1 end i32.const 0 local.set 0 br 0 end",
         DISPATCHED "thread5 | dead 5 | thread3 | dead return7"},
        /* Another local, and a state that goes to the loop itself. */
        {"loop" DISPATCH "i32.const 1 local.set 1 br 1 end i32.const 9 local.set 0 br 0 end",
         DISPATCHED "back1 | dead 5 | back1 | dead return7"},
        /* The outer loop's header holds the table, but runs more than that. */
        {"loop i32.const 0 local.set 0 loop block block local.get 0 br_table 0 1 end "
         "i32.const 1 local.set 0 br 2 end end end",
         "loop1 | br3 br5 | dead 3 | back1 | dead 5 | return6"},
    };
    expect_blocks(cases, COUNT_OF(cases), print_edges);
}

static void print_loop(FILE *out, const struct wasm_module *module, const struct flow_graph *graph,
                       uint32_t number)
{
    (void)module;
    const struct basic_block *block = &graph->blocks[number];
    fprintf(out, block->loop == NO_BLOCK ? " -" : " %u", block->loop);
    fputs(block->holds_loop ? " nest" : "", out);
}

static void a_loop_is_one_that_a_branch_targets(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"loop loop br 0 end br 0 end", "- | 1 nest | 2 | 1 | -"},
        {"loop loop br 1 end end", "- | 1 | -"},
        {"loop br 0 end loop br 0 end", "- | 1 | - | 3 | -"},
    };
    expect_blocks(cases, COUNT_OF(cases), print_loop);
}

static void print_live(FILE *out, const struct wasm_module *module, const struct flow_graph *graph,
                       uint32_t block)
{
    (void)module;
    struct liveness liveness;
    assert_true(liveness_find(graph, LOCAL_COUNT, &liveness));
    fputc(' ', out);
    for (uint32_t local = 0; local < LOCAL_COUNT; local++)
        fputc(is_live_out(&liveness, block, local) ? '0' + (int)local : '.', out);
    free(liveness.live_out);
}

static void a_local_is_live_where_some_path_reads_it_before_writing_it(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"call 0 local.get 0 local.set 1 local.get 1 drop", "0.. | ..."},
        {"local.get 0 if i32.const 0 local.set 2 end local.get 2 drop", "..2 | ..2 | ..."},
        {"loop local.get 1 drop call 0 br 0 end local.get 2 drop", ".1. | .1. | .1. | ..."},
        /* The state is live only on the jump that polls. */
        {"loop" DISPATCH "i32.const 1 local.set 0 br 1 end i32.const 0 local.set 0 br 0 end",
         "0.. | 0.. | ... | ... | ... | 0.. | ..."},
    };
    expect_blocks(cases, COUNT_OF(cases), print_live);
}

static void print_link(FILE *out, const struct wasm_module *module, const struct flow_graph *graph,
                       uint32_t block)
{
    (void)graph;
    struct chains *chains = chains_find(module, 0);
    assert_non_null(chains);
    fprintf(out, chains->links[block] == block ? " -" : " %u", chains->links[block]);
    free(chains);
}

static void chains_rejoin_after_a_choice_and_cross_no_safepoint(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"local.get 0 br_if 0 local.get 1 br_if 0", "- | 0 | 1"},
        {"local.get 0 if nop else nop end", "- | - | - | 0"},
        {"local.get 0 if call 0 end", "- | 0 | - | -"},
        {"loop local.get 0 br_if 0 end", "- | - | 1"},
    };
    expect_blocks(cases, COUNT_OF(cases), print_link);
}

/* The witness: it finds each target by scanning opcodes, and uses neither spans nor edges. */
static const struct wasm_step *scan_out(const struct flow_graph *graph,
                                        const struct wasm_step *step, int direction, uint32_t depth,
                                        bool stops_at_else)
{
    for (int64_t open = depth; (step += direction) >= graph->steps;) {
        enum opcode opcode = step->instruction.opcode;
        open += direction * (opcode_opens_block(opcode) - opcode_closes_block(opcode));
        if (open < 0 || (!open && stops_at_else && opcode_divides_block(opcode)))
            return step;
    }
    return NULL;
}

static uint32_t scan_for_target(const struct flow_graph *graph, const struct wasm_step *step,
                                uint32_t depth)
{
    const struct wasm_step *opener = scan_out(graph, step, -1, depth, false);
    bool is_loop = opener && opener->instruction.opcode == OP_LOOP;
    const struct wasm_step *before = is_loop ? opener : scan_out(graph, step, 1, depth, false);
    assert_true(before->ends_block);
    return flow_block_number(graph, before) + 1;
}

/* The opener of the innermost try whose body has the step, or NULL. */
static const struct wasm_step *scan_for_try(const struct flow_graph *graph,
                                            const struct wasm_step *step)
{
    for (const struct wasm_step *at = step; (at = scan_out(graph, at, -1, 0, false));)
        if (at->instruction.opcode == OP_TRY_TABLE ||
            (at->instruction.opcode == OP_TRY && scan_out(graph, at, 1, 0, true) > step))
            return at;
    return NULL;
}

static void expect_scanned_successors(const struct wasm_module *module,
                                      const struct flow_graph *graph, uint32_t number)
{
    const struct basic_block *block = &graph->blocks[number];
    const struct wasm_instruction *last = &block->last->instruction;
    enum opcode opcode = last->opcode;
    ARRAY(uint32_t) found = {0};
    bool is_conditional = opcode == OP_BR_IF || opcode == OP_BR_ON_NULL ||
                          opcode == OP_BR_ON_NON_NULL || opcode == OP_BR_ON_CAST ||
                          opcode == OP_BR_ON_CAST_FAIL;
    if (opcode == OP_BR || is_conditional || opcode_divides_block(opcode))
        assert_true(
            ARRAY_PUSH(&found, scan_for_target(graph, block->last,
                                               opcode_divides_block(opcode) ? 0 : last->index)));
    if (opcode == OP_IF)
        assert_true(ARRAY_PUSH(
            &found, flow_block_number(graph, scan_out(graph, block->last, 1, 0, true)) + 1));
    if (opcode == OP_RETURN)
        assert_true(ARRAY_PUSH(&found, graph->block_count));
    for (uint32_t at = last->table.labels_offset; opcode == OP_BR_TABLE && at < last->next_offset;)
        assert_true(
            ARRAY_PUSH(&found, scan_for_target(graph, block->last, wasm_next_label(module, &at))));
    if (opcode == OP_IF || is_conditional || opcode == OP_LOOP || opcode_closes_block(opcode) ||
        opcode_is_wait(opcode) || (opcode_is_call(opcode) && !opcode_is_tail_call(opcode)))
        assert_true(ARRAY_PUSH(&found, number + 1));
    if (opcode_is_throw(opcode) || opcode_is_tail_call(opcode) ||
        (opcode_is_call(opcode) && scan_for_try(graph, block->last)))
        assert_true(ARRAY_PUSH(&found, graph->block_count));
    assert_int_equal(block->edge_count, found.count);
    for (size_t i = 0; i < found.count; i++) {
        assert_int_equal(block->edges[i].from, number);
        assert_int_equal(block->edges[i].to, found.items[i]);
    }
    free(found.items);
}

static void expect_scanned_loop(const struct flow_graph *graph, const struct basic_block *block)
{
    const struct wasm_step *opener = block->last;
    do
        opener = scan_out(graph, opener, -1, 0, false);
    while (opener && !(opener->instruction.opcode == OP_LOOP && opener->ends_block));
    assert_int_equal(block->loop, opener ? flow_block_number(graph, opener) + 1 : NO_BLOCK);
}

static void search(const struct flow_graph *graph, uint32_t from, uint32_t avoided, bool *is_seen)
{
    if (is_seen[from] || from == avoided)
        return;
    is_seen[from] = true;
    for (uint32_t i = 0; i < graph->blocks[from].edge_count; i++)
        search(graph, graph->blocks[from].edges[i].to, avoided, is_seen);
    const struct handlers *handlers = &graph->handlers;
    for (uint32_t at = from < graph->block_count
                           ? handlers_try_at(handlers, graph->blocks[from].last->instruction.offset)
                           : NO_TRY;
         at != NO_TRY; at = handlers->tries.items[at].outer)
        for (size_t i = 0; i < handlers->clauses.count; i++)
            if (handlers->clauses.items[i].owner == at)
                search(graph, handlers->clauses.items[i].edge.to, avoided, is_seen);
}

static bool is_reached(const struct flow_graph *graph, uint32_t block, uint32_t avoided)
{
    bool is_seen[graph->block_count + 1];
    memset(is_seen, 0, sizeof(is_seen));
    search(graph, 0, avoided, is_seen);
    return is_seen[block];
}

static void check_function(const struct wasm_module *module, uint32_t function)
{
    struct flow_graph graph;
    assert_true(flow_graph_build(module, function, &graph));
    struct chains *chains = chains_find(module, function);
    assert_non_null(chains);
    for (uint32_t number = 0; number < graph.block_count; number++) {
        const struct basic_block *block = &graph.blocks[number];
        expect_scanned_successors(module, &graph, number);
        expect_scanned_loop(&graph, block);
        assert_int_equal(block->predecessor != NO_BLOCK, is_reached(&graph, number, NO_BLOCK));
        /* Each of these dominates the block. */
        assert_false(is_reached(&graph, number, chains->links[number]));
        assert_false(block->loop != NO_BLOCK && is_reached(&graph, number, block->loop));
        assert_false(block->predecessor < MANY_BLOCKS &&
                     is_reached(&graph, number, block->predecessor));
    }
    free(chains);
    flow_graph_free(&graph);
}

static void the_graphs_of_generated_programs_agree_with_a_scan_and_a_search(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < seed_count(DEFAULT_SEEDS); seed++) {
        binary program = generate_program(seed);
        struct wasm_module *module;
        assert_no_error(wasm_module_parse("test", program.items, program.count, &module));
        for (uint32_t i = module->imported[WASM_FUNCTION]; i < module->function_count; i++)
            check_function(module, i);
        wasm_module_free(module);
        free(program.items);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_control_instruction_makes_its_edges),
        cmocka_unit_test(only_a_jump_with_a_known_state_is_threaded),
        cmocka_unit_test(a_loop_is_one_that_a_branch_targets),
        cmocka_unit_test(a_local_is_live_where_some_path_reads_it_before_writing_it),
        cmocka_unit_test(chains_rejoin_after_a_choice_and_cross_no_safepoint),
        cmocka_unit_test(the_graphs_of_generated_programs_agree_with_a_scan_and_a_search),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

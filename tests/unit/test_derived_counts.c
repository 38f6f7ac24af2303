/* Counts that optimised code derives from a spanning tree are exact for any reader. */
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <sys/wait.h>

#include <cmocka.h>

#include "probes/base/clock.h"
#include "tests/unit/support/comparison.h"
#include "tests/unit/support/eventually.h"
#include "tests/unit/support/faults.h"
#include "tests/unit/support/optimised.h"
#include "tests/unit/support/wat.h"
#include "vm/code/compiled.h"
#include "vm/flow/branch_counts.h"
#include "vm/state/instance.h"
#include "vm/tiering/queue.h"

enum {
    HOOK,
    SCAN,
    SPIN,
    DESCEND,
    ENTER,
    LEAP,
    TRACEPOINT,
    TRACED
};
#define PAGE 65536
#define MOST_TURNS 11

/* Each turn of `scan` and `spin` has one i32.mul, and then one of i32.rotl and i32.rotr. */
#define TURN                                                                                       \
    "(if (i32.and (i32.mul (local.get 0) (i32.const 3)) (i32.const 4))"                            \
    "  (then (drop (i32.rotl (local.get 0) (i32.const 1))))"                                       \
    "  (else (drop (i32.rotr (local.get 0) (i32.const 1)))))"

static const char text[] =
    "(import \"host\" \"hook\" (func $hook (param i32)))"
    "(import \"host\" \"table\" (table 2 funcref))"
    "(memory 1)"
    "(func (export \"scan\") (param i32)"
    "  (loop " TURN
    "    (br_if 0 (i32.eqz (i32.load (local.tee 0 (i32.add (local.get 0) (i32.const 4))))))))"
    "(func (export \"spin\") (param i32)"
    "  (loop " TURN "(local.set 0 (i32.add (local.get 0) (i32.const 4))) (br 0)))"
    "(func $descend (export \"descend\") (param i32)"
    "  (if (local.get 0)"
    "    (then (call_indirect (param i32) (i32.sub (local.get 0) (i32.const 1))"
    "                                     (i32.and (local.get 0) (i32.const 1)))"
    "          (drop (i32.popcnt (local.get 0))))"
    "    (else (call $hook (i32.clz (local.get 0))))))"
    "(func (export \"enter\") (param i32) (table.set 0 (local.get 0) (ref.func $descend)))"
    "(func (export \"leap\") (param i32)"
    "  i32.const 0"
    "  (block (result i32) i32.const 0"
    "    (loop (param i32) (result i32)"
    "      i32.const 3 i32.add (drop (i32.load (local.get 0)))"
    "      (br_table 1 0 (local.tee 0 (i32.sub (local.get 0) (i32.const 1))))))"
    "  i32.store)"
    "(func $tracepoint (param i32)"
    "  (block (br_if 0 (local.get 0)) (loop (i32.store (i32.const 0) (i32.const 1)) (br 0))))"
    "(func (param i32)"
    "  (loop (call $tracepoint (i32.const 1)) (br_if 0 (local.tee 0 (i32.load (local.get 0))))))";

struct guest {
    tapvm_engine *engine;
    tapvm_module *module;
    tapvm_store *store;
    tapvm_instance *instances[2];
    tapvm_tracer *tracer;
    struct counts counts;
    tapvm_error *(*hook)(struct guest *guest);
    pthread_t thread;
    atomic_bool is_in_hook, may_go_on;
};

static tapvm_error *call_hook(void *data, tapvm_instance *caller, const tapvm_value *arguments,
                              tapvm_value *results)
{
    (void)caller, (void)arguments, (void)results;
    struct guest *guest = data;
    return guest->hook(guest);
}

static tapvm_error *call(tapvm_instance *instance, const char *name, int32_t argument)
{
    return tapvm_call(tapvm_instance_function(instance, name, strlen(name)),
                      &(tapvm_value){.type = TAPVM_I32, .i32 = argument}, 1, NULL, 0);
}

static const uint64_t *collected(struct guest *guest, uint32_t function)
{
    tapvm_instrumenter_collect(tapvm_engine_instrumenter(guest->engine));
    return guest->counts.executed[function];
}

static const struct image *image_of(const struct guest *guest, uint32_t function)
{
    return &guest->module->functions[function].native.installed->image;
}

static void attach(struct guest *guest)
{
    tapvm_tracer_options options = counting_into(&guest->counts);
    assert_no_error(
        tapvm_tracer_attach(tapvm_engine_instrumenter(guest->engine), &options, &guest->tracer));
}

static void detach(struct guest *guest)
{
    tapvm_tracer_detach(guest->tracer);
    guest->tracer = NULL;
}

static struct guest *new_guest(bool has_twins)
{
    struct guest *guest = calloc(1, sizeof(*guest));
    tapvm_engine_options options = {.size = sizeof(options), .no_counting_ahead = !has_twins};
    assert_no_error(tapvm_engine_new(&options, &guest->engine));
    /* However long a test takes, the engine is too young to assemble a twin unasked. */
    guest->engine->started_ns += 3600 * NS_PER_S;
    assert_no_error(tapvm_store_new(guest->engine, NULL, &guest->store));
    assert_no_error(
        tapvm_store_define_function(guest->store, "host", "hook", "i32 ->", call_hook, guest));
    tapvm_module *table = wat_module(guest->engine, "(table (export \"table\") 2 funcref)");
    tapvm_instance *owner;
    assert_no_error(tapvm_instantiate(guest->store, table, &owner));
    assert_no_error(tapvm_store_define_instance(guest->store, "host", owner));
    tapvm_module_free(table);
    guest->module = wat_module(guest->engine, text);
    for (int i = 0; i < 2; i++) {
        assert_no_error(tapvm_instantiate(guest->store, guest->module, &guest->instances[i]));
        assert_no_error(call(guest->instances[i], "enter", i));
    }
    make_up_branch_counts(guest->module, 2);
    return guest;
}

/* Code that LLVM has just compiled holds a twin. Code that was only assembled holds none. */
static void optimise(struct guest *guest, bool holds_twin)
{
    optimise_module(guest->module, guest->store);
    for (uint32_t function = SCAN; function <= DESCEND; function++) {
        assert_int_equal(image_of(guest, function)->tree != NULL, guest->tracer != NULL);
        assert_int_equal(image_of(guest, function)->twin != NULL, holds_twin);
    }
}

static int set_up(void **state)
{
    attach(*state = new_guest(true));
    return 0;
}

static int counting_first(void **state)
{
    set_up(state);
    optimise(*state, true);
    return 0;
}

static int without_twins(void **state)
{
    attach(*state = new_guest(false));
    optimise(*state, false);
    return 0;
}

static int plain_only(void **state)
{
    optimise(*state = new_guest(true), true);
    return 0;
}

static int plain_first(void **state)
{
    plain_only(state);
    struct guest *guest = *state;
    restore_fault_handler();
    tapvm_error_free(call(guest->instances[0], "scan", PAGE - 4 * MOST_TURNS));
    attach(guest);
    optimise(guest, false);
    return 0;
}

static int tear_down(void **state)
{
    struct guest *guest = *state;
    tapvm_store_free(guest->store);
    tapvm_module_free(guest->module);
    tapvm_tracer_detach(guest->tracer);
    tapvm_engine_free(guest->engine);
    free(guest);
    return 0;
}

static void expect_exact_scans(struct guest *guest)
{
    restore_fault_handler();
    assert_int_equal(image_of(guest, SCAN)->accesses.count, 4); /* it is unrolled */
    for (uint64_t turns = 1; turns <= MOST_TURNS; turns++) {
        guest->counts = (struct counts){0};
        tapvm_error *error = call(guest->instances[0], "scan", (int32_t)(PAGE - 4 * turns));
        assert_string_equal(tapvm_error_message(error), "out of bounds memory access");
        tapvm_error_free(error);
        const uint64_t *counts = collected(guest, SCAN);
        assert_int_equal(counts[OP_I32_LOAD], turns);
        assert_int_equal(counts[OP_BR_IF], turns - 1);
        assert_int_equal(counts[OP_I32_ROTL], (turns + 1) / 2);
        assert_int_equal(counts[OP_I32_ROTR], turns / 2);
        assert_int_equal(guest->counts.calls[SCAN], 1);
    }
}

static void a_fault_in_any_copy_of_an_unrolled_loop_is_counted_exactly(void **state)
{
    expect_exact_scans(*state);
}

static void a_table_leaves_any_copy_with_its_own_value(void **state)
{
    struct guest *guest = *state;
    assert_int_equal(image_of(guest, LEAP)->accesses.count, 4 + 1);
    size_t size;
    const uint8_t *memory = tapvm_instance_memory(guest->instances[0], &size);
    for (int32_t turns = 1; turns <= MOST_TURNS; turns++) {
        guest->counts = (struct counts){0};
        assert_no_error(call(guest->instances[0], "leap", turns));
        assert_int_equal(memory[0], 3 * turns);
        assert_int_equal(collected(guest, LEAP)[OP_BR_TABLE], turns);
    }
}

static void a_loop_is_unrolled_around_an_inlined_loop_that_never_runs(void **state)
{
    struct guest *guest = *state;
    guest->module->functions[TRACEPOINT].native.branch_counts[TIMES_PASSED] = 0;
    optimise_module(guest->module, guest->store);
    assert_int_equal(image_of(guest, TRACED)->accesses.count, 4);
}

static void no_chord_aliases_the_words_that_compiled_code_polls(void **state)
{
    struct guest *guest = *state;
    tapvm_module *module = guest->module;
    size_t limit = offsetof(tapvm_instance, stack_limit),
           mark = offsetof(tapvm_instance, watermark);
    while (instance_tally_offset(module->wasm, module->used_tallies + 1) % 4096 != limit)
        module->used_tallies++;
    optimise_module(module, guest->store);
    assert_non_null(module->counter_trees);
    for (const struct counter_tree *tree = module->counter_trees; tree; tree = tree->next)
        for (uint32_t i = 0; i < tree->chord_count; i++)
            assert_not_in_range(instance_tally_offset(module->wasm, tree->first_tally + i) % 4096,
                                limit, mark);
}

static void code_that_finds_no_tallies_left_counts_by_itself(void **state)
{
    struct guest *guest = *state;
    guest->module->used_tallies = module_tally_count(guest->module->wasm) - 1;
    optimise_module(guest->module, guest->store);
    assert_null(image_of(guest, SCAN)->tree);
    expect_exact_scans(guest);
}

static void expect_descent(struct guest *guest, uint64_t calls, uint64_t returns)
{
    const uint64_t *counts = collected(guest, DESCEND);
    assert_int_equal(guest->counts.calls[DESCEND], calls);
    assert_int_equal(counts[OP_I32_SUB] + counts[OP_I32_CLZ], calls);
    assert_int_equal(counts[OP_I32_POPCNT], returns);
}

static tapvm_error *fail_in_hook(struct guest *guest)
{
    (void)guest;
    return tapvm_error_new(TAPVM_ERROR_TRAP, "refused");
}

static tapvm_error *descend_again(struct guest *guest)
{
    expect_descent(guest, 10, 0);
    guest->hook = fail_in_hook;
    tapvm_error_free(call(guest->instances[1], "descend", 4));
    expect_descent(guest, 15, 0);
    return NULL;
}

static void frames_of_two_instances_may_stand_and_a_nested_call_may_trap(void **state)
{
    struct guest *guest = *state;
    guest->hook = descend_again;
    assert_no_error(call(guest->instances[0], "descend", 9));
    expect_descent(guest, 15, 9);
}

static void *spin(void *data)
{
    return call(((struct guest *)data)->instances[0], "spin", 0);
}

static void a_running_thread_gives_counts_that_add_up_and_never_fall(void **state)
{
    struct guest *guest = *state;
    assert_int_equal(pthread_create(&guest->thread, NULL, spin, guest), 0);
    uint64_t *counts = guest->counts.executed[SPIN];
    assert_eventually(collected(guest, SPIN)[OP_LOOP] == 1);
    for (int i = 0; i < 50; i++) {
        enum opcode arm = i % 2 ? OP_I32_ROTL : OP_I32_ROTR;
        uint64_t before = counts[arm];
        assert_eventually(collected(guest, SPIN)[arm] != before);
        assert_in_range(counts[arm], before, INT64_MAX);
        assert_int_equal(guest->counts.calls[SPIN], 1);
    }
    tapvm_store_interrupt(guest->store);
    void *error;
    pthread_join(guest->thread, &error);
    tapvm_error_free(error);
    uint64_t turns = collected(guest, SPIN)[OP_I32_MUL];
    assert_int_equal(counts[OP_BR], turns);
    assert_int_equal(counts[OP_I32_ROTL], turns / 2);
    assert_int_equal(counts[OP_I32_ROTR], (turns + 1) / 2);
}

static tapvm_error *wait_in_hook(struct guest *guest)
{
    guest->is_in_hook = true;
    while (!guest->may_go_on)
        usleep(1000);
    return NULL;
}

static void *descend(void *data)
{
    return call(((struct guest *)data)->instances[0], "descend", 9);
}

static void start_descent(struct guest *guest)
{
    guest->hook = wait_in_hook;
    assert_int_equal(pthread_create(&guest->thread, NULL, descend, guest), 0);
    assert_eventually(guest->is_in_hook);
}

static void finish_descent(struct guest *guest)
{
    guest->may_go_on = true;
    void *error;
    pthread_join(guest->thread, &error);
    assert_no_error(error);
    expect_descent(guest, 10, 9);
}

static void a_parked_thread_is_read_by_the_collector(void **state)
{
    start_descent(*state);
    expect_descent(*state, 10, 0);
    expect_descent(*state, 10, 0);
    finish_descent(*state);
}

static void wait_in_event(void *guest, const tapvm_hostcall *call)
{
    (void)call;
    wait_in_hook(guest);
}

static void a_thread_that_is_stuck_in_a_callback_is_only_late(void **state)
{
    struct guest *guest = *state;
    tapvm_tracer_options options = {
        .size = sizeof options, .data = guest, .on_hostcall_entry = wait_in_event};
    tapvm_tracer *tracer;
    assert_no_error(
        tapvm_tracer_attach(tapvm_engine_instrumenter(guest->engine), &options, &tracer));
    start_descent(guest);
    assert_int_equal(collected(guest, DESCEND)[OP_I32_POPCNT], 0);
    assert_in_range(guest->counts.calls[DESCEND], 0, 10);
    finish_descent(guest);
    tapvm_tracer_detach(tracer);
}

static void a_child_counts_nothing_for_the_frames_that_its_fork_lost(void **state)
{
    struct guest *guest = *state;
    start_descent(guest);
    expect_descent(guest, 10, 0);
    pid_t child = fork();
    if (!child) {
        struct counts before = guest->counts;
        collected(guest, DESCEND);
        _exit(report_differences(&before, &guest->counts));
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    finish_descent(guest);
    assert_int_equal(status, 0);
}

static void a_plain_twin_counts_nothing(void **state)
{
    struct guest *guest = *state;
    expect_exact_scans(guest);
    detach(guest);
    optimise(guest, false);
    tapvm_error_free(call(guest->instances[0], "scan", PAGE - 4 * MOST_TURNS));
    for (const struct counter_tree *tree = guest->module->counter_trees; tree; tree = tree->next)
        for (uint32_t i = 0; i < tree_tally_count(tree); i++)
            assert_int_equal(instance_tallies(guest->instances[0], tree)[i], 0);
    attach(guest);
    expect_exact_scans(guest);
}

static void a_twin_that_finds_no_tallies_left_counts_by_itself(void **state)
{
    struct guest *guest = *state;
    guest->module->used_tallies = module_tally_count(guest->module->wasm) - 1;
    detach(guest);
    optimise_module(guest->module, guest->store);
    attach(guest);
    optimise_module(guest->module, guest->store);
    assert_true(!image_of(guest, SCAN)->tree && !image_of(guest, SCAN)->twin);
    expect_exact_scans(guest);
}

static tapvm_error *attach_and_descend(struct guest *guest)
{
    attach(guest);
    optimise(guest, false);
    guest->hook = fail_in_hook;
    tapvm_error_free(call(guest->instances[1], "descend", 4));
    expect_descent(guest, 5, 0);
    return NULL;
}

static void a_counting_twin_is_assembled_while_plain_frames_stand(void **state)
{
    struct guest *guest = *state;
    guest->hook = attach_and_descend;
    assert_no_error(call(guest->instances[0], "descend", 9));
    expect_descent(guest, 5, 9);
}

static tapvm_error *descend_unseen(struct guest *guest)
{
    detach(guest);
    optimise(guest, false);
    guest->hook = fail_in_hook;
    tapvm_error_free(call(guest->instances[1], "descend", 4));
    attach(guest);
    expect_descent(guest, 10, 0);
    return NULL;
}

static void a_plain_twin_is_assembled_while_counting_frames_stand(void **state)
{
    struct guest *guest = *state;
    guest->hook = descend_unseen;
    assert_no_error(call(guest->instances[0], "descend", 9));
    expect_descent(guest, 10, 9);
}

static bool is_tracepoint(void *data, tapvm_function *function)
{
    (void)data;
    return (uint32_t)tapvm_function_id(function) == TRACEPOINT;
}

static void ignore_entry(void *data, const tapvm_frame *frame)
{
    (void)data, (void)frame;
}

static void a_twin_is_passed_over_while_a_function_that_it_inlined_has_probes(void **state)
{
    struct guest *guest = *state;
    assert_int_equal(image_of(guest, TRACED)->functions.count, 2);
    attach(guest);
    tapvm_tracer_options options = {.size = sizeof options,
                                    .select_function = is_tracepoint,
                                    .on_function_entry = ignore_entry};
    tapvm_tracer *tracer;
    assert_no_error(
        tapvm_tracer_attach(tapvm_engine_instrumenter(guest->engine), &options, &tracer));
    optimise_module(guest->module, guest->store);
    assert_int_equal(image_of(guest, TRACED)->functions.count, 1);
    tapvm_tracer_detach(tracer);
}

static void *compile_level_1(void *data)
{
    struct guest *guest = data;
    struct function *function = &guest->module->functions[SCAN];
    queue_submit(function, TAPVM_NEEDS_COUNTS, LEVEL_BASELINE, URGENCY_AWAITED);
    queue_wait(function, TAPVM_NEEDS_COUNTS, function->generation, guest->store);
    guest->may_go_on = true;
    return NULL;
}

static void a_guest_that_waits_for_level_1_does_not_wait_for_a_twin_too(void **state)
{
    struct guest *guest = *state;
    attach(guest);
    assert_int_equal(pthread_create(&guest->thread, NULL, compile_level_1, guest), 0);
    assert_eventually(guest->may_go_on);
    pthread_join(guest->thread, NULL);
    assert_int_equal(guest->module->functions[SCAN].native.installed->recipe.level, LEVEL_BASELINE);
}

#define AFTER(set_up, test)                                                                        \
    ((struct CMUnitTest){#test " [" #set_up "]", test, set_up, tear_down, NULL})
#define OPTIMISED(test)                                                                            \
    AFTER(counting_first, test), AFTER(plain_first, test), AFTER(without_twins, test)

int main(void)
{
    const struct CMUnitTest tests[] = {
        OPTIMISED(a_fault_in_any_copy_of_an_unrolled_loop_is_counted_exactly),
        OPTIMISED(a_table_leaves_any_copy_with_its_own_value),
        cmocka_unit_test_setup_teardown(a_loop_is_unrolled_around_an_inlined_loop_that_never_runs,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(no_chord_aliases_the_words_that_compiled_code_polls, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(code_that_finds_no_tallies_left_counts_by_itself, set_up,
                                        tear_down),
        OPTIMISED(frames_of_two_instances_may_stand_and_a_nested_call_may_trap),
        OPTIMISED(a_running_thread_gives_counts_that_add_up_and_never_fall),
        OPTIMISED(a_parked_thread_is_read_by_the_collector),
        OPTIMISED(a_thread_that_is_stuck_in_a_callback_is_only_late),
        OPTIMISED(a_child_counts_nothing_for_the_frames_that_its_fork_lost),
        AFTER(counting_first, a_plain_twin_counts_nothing),
        AFTER(set_up, a_twin_that_finds_no_tallies_left_counts_by_itself),
        AFTER(plain_only, a_counting_twin_is_assembled_while_plain_frames_stand),
        AFTER(counting_first, a_plain_twin_is_assembled_while_counting_frames_stand),
        AFTER(plain_only, a_twin_is_passed_over_while_a_function_that_it_inlined_has_probes),
        AFTER(plain_only, a_guest_that_waits_for_level_1_does_not_wait_for_a_twin_too),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

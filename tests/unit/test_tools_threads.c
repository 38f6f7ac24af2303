/* The shipped tracers, through the public API alone. */
#include "tests/unit/support/rig.h"

#include <tapvm/tools.h>

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* One call of `main` runs 4 instructions there and 4 in `add`. */
static const char guest[] = "(func $add (param i32 i32) (result i32)"
                            "  (i32.add (local.get 0) (local.get 1)))"
                            "(func $main (export \"main\") (result i32)"
                            "  (call $add (i32.const 6) (i32.const 7)))";

static tapvm_engine *engine;
static tapvm_module *first, *second;

static tapvm_module *load(const char *name)
{
    char text[512];
    snprintf(text, sizeof text, "(module $%s %s)", name, guest);
    return wat_module(engine, text);
}

static int set_up(void **state)
{
    engine = wasm_engine_new(*(tapvm_tiering *)*state);
    first = load("first");
    second = load("second");
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    tapvm_module_free(first);
    tapvm_module_free(second);
    tapvm_engine_free(engine);
    return 0;
}

/* Returns its error, because cmocka's assertions work only on the main thread. */
static tapvm_error *run(tapvm_module *module, int times)
{
    tapvm_store *store;
    tapvm_instance *instance;
    tapvm_error *error = tapvm_store_new(engine, NULL, &store);
    if (error)
        return error;
    error = tapvm_instantiate(store, module, &instance);
    for (int i = 0; !error && i < times; i++) {
        tapvm_value result;
        error = tapvm_call(tapvm_instance_function(instance, "main", 4), NULL, 0, &result, 1);
        if (!error && result.i32 != 13)
            error = tapvm_error_new(TAPVM_ERROR_TRAP, "6 + 7 gave %d", result.i32);
    }
    tapvm_store_free(store);
    return error;
}

static tapvm_histogram *attach(tapvm_histogram_options options)
{
    tapvm_histogram *histogram = NULL;
    options.size = sizeof options;
    assert_no_error(
        tapvm_histogram_attach(tapvm_engine_instrumenter(engine), &options, &histogram));
    return histogram;
}

static uint64_t total_of(tapvm_histogram *histogram, bool resets)
{
    tapvm_snapshot *snapshot = NULL;
    assert_no_error(resets ? tapvm_histogram_snapshot_and_reset(histogram, &snapshot)
                           : tapvm_histogram_snapshot(histogram, &snapshot));
    uint64_t total = tapvm_snapshot_total(snapshot);
    tapvm_snapshot_free(snapshot);
    return total;
}

static void a_snapshot_keeps_the_counts_and_a_reset_takes_them(void **state)
{
    (void)state;
    assert_no_error(run(first, 1));
    tapvm_histogram *histogram = attach((tapvm_histogram_options){0});
    assert_no_error(run(first, 1));
    assert_int_equal(total_of(histogram, false), 8);
    assert_no_error(run(first, 1));
    assert_int_equal(total_of(histogram, true), 16);
    assert_int_equal(total_of(histogram, false), 0);
    tapvm_histogram_detach(histogram);
}

static void histograms_at_once_each_count_their_own_scope(void **state)
{
    (void)state;
    tapvm_unit *unit = tapvm_module_unit(first);
    struct {
        tapvm_histogram *histogram;
        uint64_t total;
    } cases[] = {
        {attach((tapvm_histogram_options){0}), 88},
        {attach((tapvm_histogram_options){.unit = unit}), 8},
        {attach((tapvm_histogram_options){.function = tapvm_unit_function(unit, 0)}), 4},
        {attach((tapvm_histogram_options){.filter = "~main"}), 44},
        {attach((tapvm_histogram_options){.filter = "add", .module_filter = "sec*"}), 40},
        {attach((tapvm_histogram_options){.unit = unit, .module_filter = "second"}), 0},
    };
    assert_no_error(run(first, 1));
    assert_no_error(run(second, 10));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(total_of(cases[i].histogram, false), cases[i].total);
        tapvm_histogram_detach(cases[i].histogram);
    }
}

static void rows_outlive_their_module_and_their_histogram(void **state)
{
    (void)state;
    tapvm_histogram *histogram =
        attach((tapvm_histogram_options){.groups = "module,function,source", .filter = "add"});
    tapvm_module *later = load("later");
    uint64_t id = tapvm_function_id(tapvm_unit_function(tapvm_module_unit(later), 0));
    assert_no_error(run(later, 3));
    tapvm_module_free(later);
    tapvm_snapshot *snapshot = NULL;
    assert_no_error(tapvm_histogram_snapshot(histogram, &snapshot));
    tapvm_histogram_detach(histogram);

    const tapvm_snapshot_row *row = tapvm_snapshot_row_at(snapshot, 0);
    assert_string_equal(row->module, "later");
    assert_string_equal(row->function, "add");
    assert_string_equal(row->source, "unknown");
    assert_string_equal(row->opcode, "local.get");
    assert_null(row->language);
    assert_int_equal(row->function_id, id);
    assert_int_equal(row->count, 6);
    assert_non_null(tapvm_snapshot_row_at(snapshot, 2));
    assert_null(tapvm_snapshot_row_at(snapshot, 3));

    FILE *full = fopen("/dev/full", "w");
    expect_failure(tapvm_snapshot_write(snapshot, full, TAPVM_FORMAT_JSON, 0), TAPVM_ERROR_SYSTEM,
                   "No space left");
    fclose(full);
    tapvm_snapshot_free(snapshot);
}

enum {
    THREADS = 3
};

struct crew {
    int times;
    atomic_int finished;
    pthread_t threads[THREADS];
};

static void *work(void *data)
{
    struct crew *crew = data;
    tapvm_error *error = run(first, crew->times);
    crew->finished++;
    return error;
}

static void start(struct crew *crew)
{
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&crew->threads[i], NULL, work, crew), 0);
}

static void join(struct crew *crew)
{
    for (int i = 0; i < THREADS; i++) {
        void *error;
        pthread_join(crew->threads[i], &error);
        assert_no_error(error);
    }
}

static void resets_beside_running_threads_lose_nothing(void **state)
{
    (void)state;
    tapvm_histogram *histogram = attach((tapvm_histogram_options){.groups = "thread"});
    struct crew crew = {.times = 100000};
    uint64_t sum = 0;
    start(&crew);
    while (crew.finished < THREADS)
        sum += total_of(histogram, true);
    join(&crew);
    assert_int_equal(sum + total_of(histogram, true), 8 * THREADS * crew.times);
    tapvm_histogram_detach(histogram);
}

static tapvm_printer *print_to(FILE *file, tapvm_printer_options options)
{
    tapvm_printer *printer = NULL;
    options.size = sizeof options;
    options.file = file;
    assert_no_error(tapvm_printer_attach(tapvm_engine_instrumenter(engine), &options, &printer));
    return printer;
}

static void the_printer_shows_one_function_with_its_operands_in_order(void **state)
{
    (void)state;
    char text[2048] = "";
    FILE *file = fmemopen(text, sizeof text, "w");
    tapvm_function *add = tapvm_unit_function(tapvm_module_unit(first), 0);
    tapvm_printer *printer = print_to(
        file,
        (tapvm_printer_options){.function = add, .format = TAPVM_FORMAT_JSON, .with_time = true});
    assert_no_error(run(first, 1));
    assert_no_error(run(second, 1));
    assert_no_error(tapvm_printer_detach(printer));
    assert_no_error(run(first, 1));
    fclose(file);
    assert_non_null(strstr(text, "\"operands\": [\"i32:6\", \"i32:7\"]"));
    assert_non_null(strstr(text, "\"time_ns\""));
    assert_null(strstr(text, "main"));
    assert_string_equal(strrchr(text, '{'), "{\"events\": 4, \"lost\": 0}\n");
}

static void lines_from_several_threads_are_whole_and_numbered_in_order(void **state)
{
    (void)state;
    FILE *file = tmpfile();
    tapvm_printer *printer =
        print_to(file, (tapvm_printer_options){.unit = tapvm_module_unit(first)});
    struct crew crew = {.times = 200};
    start(&crew);
    join(&crew);
    assert_no_error(tapvm_printer_detach(printer));
    rewind(file);
    char line[256];
    for (long sequence = 1; sequence <= 8L * THREADS * crew.times; sequence++) {
        assert_non_null(fgets(line, sizeof line, file));
        assert_int_equal(strtol(line, NULL, 10), sequence);
    }
    assert_string_equal(fgets(line, sizeof line, file), "4,800 events, 0 lost\n");
    fclose(file);
}

static void a_failed_write_leaves_the_guest_alone_and_shows_at_detach(void **state)
{
    (void)state;
    FILE *full = fopen("/dev/full", "w");
    tapvm_printer *printer = print_to(full, (tapvm_printer_options){0});
    assert_no_error(run(first, 100));
    expect_failure(tapvm_printer_detach(printer), TAPVM_ERROR_SYSTEM, "No space left");
    fclose(full);
}

static void bad_options_are_refused(void **state)
{
    (void)state;
    tapvm_instrumenter *instrumenter = tapvm_engine_instrumenter(engine);
    tapvm_histogram *histogram;
    tapvm_histogram_options counting = {.size = sizeof counting, .groups = "colour"};
    expect_failure(tapvm_histogram_attach(instrumenter, &counting, &histogram), TAPVM_ERROR_USAGE,
                   "'colour' is not a group");
    tapvm_printer *printer;
    tapvm_printer_options printing = {
        .size = sizeof printing, .filter = "a", .module_filter = "\\"};
    expect_failure(tapvm_printer_attach(instrumenter, &printing, &printer), TAPVM_ERROR_USAGE,
                   "file");
    printing.file = stdout;
    expect_failure(tapvm_printer_attach(instrumenter, &printing, &printer), TAPVM_ERROR_USAGE,
                   "backslash");
}

static void both_tools_agree_in_any_language(void **state)
{
    struct rig *rig = *state;
    struct program *program = rig_load(rig, &text_sum);
    char text[4096] = "", closing_line[64];
    FILE *file = fmemopen(text, sizeof text, "w");
    tapvm_printer_options options = {.size = sizeof options, .file = file};
    tapvm_printer *printer = NULL;
    tapvm_histogram *histogram = NULL;
    assert_no_error(tapvm_printer_attach(rig->instrumenter, &options, &printer));
    assert_no_error(tapvm_histogram_attach(rig->instrumenter, NULL, &histogram));
    assert_int_equal(program_run(program), 13);
    int total = (int)total_of(histogram, false);
    tapvm_histogram_detach(histogram);
    assert_no_error(tapvm_printer_detach(printer));
    fclose(file);
    assert_in_range(total, 3, 4); /* WebAssembly has an `end` too */
    snprintf(closing_line, sizeof closing_line, "\n%d events, 0 lost\n", total);
    assert_non_null(strstr(text, closing_line));
    assert_non_null(strstr(text, "add"));
}

#define IN_TIER(test, label, tiering)                                                              \
    ((struct CMUnitTest){#test label, test, set_up, tear_down, &(tapvm_tiering){tiering}})
#define WITH_TWO_MODULES(test)                                                                     \
    IN_TIER(test, " [interpreted]", TAPVM_TIERING_INTERPRETED),                                    \
        IN_TIER(test, " [compiled]", TAPVM_TIERING_COMPILED)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_TWO_MODULES(a_snapshot_keeps_the_counts_and_a_reset_takes_them),
        WITH_TWO_MODULES(histograms_at_once_each_count_their_own_scope),
        WITH_TWO_MODULES(rows_outlive_their_module_and_their_histogram),
        WITH_TWO_MODULES(resets_beside_running_threads_lose_nothing),
        WITH_TWO_MODULES(the_printer_shows_one_function_with_its_operands_in_order),
        WITH_TWO_MODULES(lines_from_several_threads_are_whole_and_numbered_in_order),
        WITH_TWO_MODULES(a_failed_write_leaves_the_guest_alone_and_shows_at_detach),
        WITH_TWO_MODULES(bad_options_are_refused),
        IN_BOTH(both_tools_agree_in_any_language),
    };
    return cmocka_run_group_tests_name("tools", tests, NULL, NULL);
}

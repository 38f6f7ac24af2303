/* What a language may do in its own terms, and what it is told when it breaks a rule. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <tapvm/descriptor.h>
#include <tapvm/tools.h>

#include "probes/live/usdt/labels.h"
#include "tests/unit/support/watch.h"

/* A function's code is a string, each letter is an opcode and a block, and a line is a function. */
static const tapvm_opcode opcodes[] = {{.name = "a", .inputs = "any"},
                                       {.name = "b", .number = 1},
                                       {.name = "c", .number = 2, .traits = TAPVM_TRAIT_CALL}};

static struct {
    const char *name, *code;
    uint32_t first_counter;
} functions[3];
static tapvm_instrumenter *instrumenter;
static tapvm_unit *unit;
static tapvm_counters *counters;
static struct transcript invalidations;

static void describe(void *data, uint32_t index, unsigned wanted, tapvm_function_info *info)
{
    (void)data;
    info->has_body = true;
    info->name = wanted & TAPVM_WANT_NAME ? strdup(functions[index].name) : NULL;
}

static tapvm_instruction instruction_at(uint32_t index, uint32_t offset)
{
    static const tapvm_opcode stray = {.name = "?"};
    char letter = functions[index].code[offset];
    return (tapvm_instruction){.opcode = letter == '?' ? &stray : &opcodes[letter - 'a'],
                               .offset = offset,
                               .input_count = letter == 'a' ? 2 : 0};
}

static tapvm_error *visit_code(void *unused, uint32_t index, tapvm_code_visitor *visit, void *data)
{
    (void)unused;
    for (uint32_t i = 0; functions[index].code[i]; i++) {
        tapvm_instruction instruction = instruction_at(index, i);
        if (!visit(data, &instruction, functions[index].first_counter + i))
            break;
    }
    return NULL;
}

static void invalidate(void *data, uint32_t index, const char *cause)
{
    (void)data;
    note(&invalidations, "%s:%s", functions[index].name, cause);
}

static tapvm_source locate(void *data, uint32_t index, uint32_t offset)
{
    (void)data;
    return (tapvm_source){"letters", index + 1, offset == TAPVM_WHOLE_FUNCTION ? 1 : offset + 1};
}

static tapvm_source locate_end(void *data, uint32_t index, uint32_t offset)
{
    return locate(data, index,
                  offset == TAPVM_WHOLE_FUNCTION ? strlen(functions[index].code) - 1 : offset);
}

static bool read_operand(const tapvm_frame *frame, uint32_t index, tapvm_value *value)
{
    (void)frame;
    *value = index ? (tapvm_value){.type = TAPVM_EXTERNREF, .ref = "red\033[31m"}
                   : (tapvm_value){.type = TAPVM_I32, .i32 = 7};
    return index < 2;
}

static bool format_value(const tapvm_frame *frame, const tapvm_value *value, char *text,
                         size_t size)
{
    (void)frame;
    return value->type == TAPVM_EXTERNREF && snprintf(text, size, "'%s'", (char *)value->ref) > 0;
}

static const tapvm_language letters = {.size = sizeof letters,
                                       .name = "letters",
                                       .opcodes = opcodes,
                                       .opcode_count = COUNT_OF(opcodes),
                                       .describe = describe,
                                       .visit_code = visit_code,
                                       .invalidate = invalidate,
                                       .locate = locate,
                                       .locate_end = locate_end,
                                       .read_operand = read_operand,
                                       .format_value = format_value};

static int set_up(void **state)
{
    (void)state;
    invalidations.text[0] = '\0';
    tapvm_unit_options options = {.size = sizeof options,
                                  .name = "text",
                                  .counter_count = 1 << 20,
                                  .spare_functions = COUNT_OF(functions)};
    assert_no_error(tapvm_instrumenter_new(&letters, NULL, &instrumenter));
    assert_no_error(tapvm_unit_load(instrumenter, &options, &unit));
    assert_no_error(tapvm_counters_new(unit, 1, &counters));
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    tapvm_counters_free(counters);
    tapvm_unit_unload(unit);
    tapvm_instrumenter_free(instrumenter);
    return 0;
}

static tapvm_function *define(const char *name, const char *code, uint32_t first_counter)
{
    functions[tapvm_unit_function_count(unit)] =
        (__typeof__(*functions)){name, code, first_counter};
    tapvm_function *function;
    assert_no_error(tapvm_unit_add_function(unit, &function));
    return function;
}

static void run_unannounced(tapvm_function *function)
{
    uint32_t index = (uint32_t)tapvm_function_id(function);
    for (uint32_t i = 0; functions[index].code[i]; i++) {
        tapvm_instruction instruction = instruction_at(index, i);
        tapvm_frame frame = {.function = function, .instruction = &instruction};
        if (functions[index].code[i] != '?' && tapvm_instruction_needs(function, &instruction))
            assert_no_error(tapvm_fire_enter(&frame));
        tapvm_counters_array(counters, TAPVM_INTERPRETED)[functions[index].first_counter + i]++;
    }
}

static void run(tapvm_function *function)
{
    tapvm_function_begin_counting(function);
    run_unannounced(function);
}

static tapvm_histogram *count(const char *filter)
{
    tapvm_histogram_options options = {.size = sizeof options, .filter = filter};
    tapvm_histogram *histogram;
    assert_no_error(tapvm_histogram_attach(instrumenter, &options, &histogram));
    return histogram;
}

static void expect_counts(tapvm_histogram *histogram, const char *expected)
{
    tapvm_snapshot *snapshot;
    assert_no_error(tapvm_histogram_snapshot(histogram, &snapshot));
    struct transcript rows = {0};
    const tapvm_snapshot_row *row;
    for (size_t i = 0; (row = tapvm_snapshot_row_at(snapshot, i)); i++)
        note(&rows, "%s=%u", row->opcode, (unsigned)row->count);
    tapvm_snapshot_free(snapshot);
    tapvm_histogram_detach(histogram);
    expect_transcript(&rows, expected);
}

static void expect_refusal(tapvm_histogram *histogram, const char *part)
{
    tapvm_snapshot *snapshot;
    expect_failure(tapvm_histogram_snapshot(histogram, &snapshot), TAPVM_ERROR_USAGE, part);
    expect_failure(tapvm_instrumenter_check(instrumenter), TAPVM_ERROR_USAGE, part);
    tapvm_histogram_detach(histogram);
}

static void instrument_all(void)
{
    tapvm_engine_config config = {.size = sizeof config, .instrumentation = true};
    assert_no_error(tapvm_instrumenter_update(instrumenter, &config));
}

static size_t count_calls_tagged(void)
{
    tapvm_probe_list found;
    assert_no_error(
        tapvm_probes_with_tag(instrumenter, tapvm_standard_tag(TAPVM_TAG_CALL), &found));
    free((void *)found.items);
    return found.count;
}

static void added_functions_meet_the_tracers_and_probers_that_are_there(void **state)
{
    (void)state;
    tapvm_histogram *histogram = count("=f");
    instrument_all();
    run(define("f", "aac", 0));
    run(define("g", "bc", 3));
    expect_transcript(&invalidations, "f:histogram");
    assert_int_equal(count_calls_tagged(), 2);
    expect_counts(histogram, "a=2 c=1");
}

static void a_full_unit_says_how_to_make_room(void **state)
{
    (void)state;
    for (uint32_t i = 0; i < COUNT_OF(functions); i++)
        define("f", "a", i);
    tapvm_function *function;
    expect_failure(tapvm_unit_add_function(unit, &function), TAPVM_ERROR_LIMIT, "spare_functions");
    assert_null(function);
}

static void an_added_function_gets_a_short_name_of_its_own_and_moves_no_other(void **state)
{
    (void)state;
    const char *first = label_of(define("f", "a", 0))->short_name;
    tapvm_function *second = define("g", "a", 1), *third = define("f", "a", 2);
    assert_string_equal(label_of(third)->short_name, "f#2");
    assert_string_equal(label_of(second)->short_name, "g");
    assert_string_equal(first, "f");
}

static void set_code(void *code)
{
    functions[0].code = code;
}

static void move_counters(void *code)
{
    set_code(code);
    functions[0].first_counter = 100;
}

static void each_count_belongs_to_the_code_that_made_it(void **state)
{
    (void)state;
    tapvm_histogram *histogram = count(NULL);
    tapvm_function *function = define("f", "aaaaa", 0);
    run(function);
    assert_no_error(tapvm_function_relist(function, set_code, "bb"));
    run(function);
    run(function);
    assert_no_error(tapvm_function_relist(function, move_counters, "c"));
    run(function);
    expect_transcript(&invalidations, "f:histogram f:relisted f:relisted");
    expect_counts(histogram, "a=5 b=4 c=1");
}

static void a_probe_outlasts_a_relisting_only_at_a_like_instruction(void **state)
{
    (void)state;
    tapvm_function *function = define("f", "acb", 0);
    instrument_all();
    struct counter heard[3] = {0};
    tapvm_probe *probes[3], *fresh;
    tapvm_instrument *instruments[3];
    for (uint32_t i = 0; i < 3; i++) {
        assert_no_error(tapvm_probe_at(function, i, &probes[i]));
        instruments[i] = attach_counter(probes[i], &heard[i]);
    }
    assert_no_error(tapvm_function_relist(function, set_code, "baa"));
    assert_int_equal(count_calls_tagged(), 0);
    assert_no_error(tapvm_function_relist(function, set_code, "bc"));
    assert_int_equal(count_calls_tagged(), 1);
    run(function);
    for (uint32_t i = 0; i < 3; i++)
        assert_int_equal(heard[i].enters, i == 0);
    assert_string_equal(tapvm_probe_opcode(probes[0])->name, "b");
    assert_no_error(tapvm_probe_at(function, 1, &fresh));
    assert_ptr_not_equal(fresh, probes[1]);
    for (uint32_t i = 0; i < 3; i++)
        tapvm_instrument_dispose(instruments[i]);
    assert_int_equal(tapvm_function_needs(function), 0);
}

static void counting_without_announcing_it_is_an_error(void **state)
{
    (void)state;
    tapvm_histogram *histogram = count(NULL);
    run(define("f", "a", 0));
    run_unannounced(define("g", "b", 700000));
    expect_refusal(histogram, "g in text raised a counter without tapvm_function_begin_counting");
}

static void functions_that_share_a_counter_are_an_error(void **state)
{
    (void)state;
    tapvm_histogram *histogram = count(NULL);
    run(define("f", "aa", 0));
    run(define("g", "b", 0));
    expect_refusal(histogram, "f and g in text both have counter 0");
}

static void a_counter_of_no_block_is_an_error(void **state)
{
    (void)state;
    tapvm_histogram *histogram = count(NULL);
    run(define("f", "aa", 0));
    tapvm_counters_array(counters, TAPVM_COMPILED)[2]++;
    expect_refusal(histogram, "counter 2 of text was raised");
}

static void an_opcode_from_outside_the_table_is_an_error(void **state)
{
    (void)state;
    tapvm_histogram *histogram = count(NULL);
    tapvm_function *function = define("f", "a?", 0);
    run(function);
    expect_refusal(histogram, "f+0x1: its opcode does not point into");
    tapvm_instruction stray = instruction_at(0, 1);
    expect_failure(tapvm_fire_enter(&(tapvm_frame){.function = function, .instruction = &stray}),
                   TAPVM_ERROR_USAGE, "the language's table");
}

static void a_partial_block_that_ends_at_no_instruction_is_an_error(void **state)
{
    (void)state;
    tapvm_histogram *histogram = count(NULL);
    tapvm_counters_add_partial(counters, define("f", "a", 0), TAPVM_INTERPRETED, 9, true);
    expect_refusal(histogram, "f+0x9");
}

static void a_probe_knows_its_extent(void **state)
{
    (void)state;
    define("f", "a", 0);
    tapvm_probe *probe;
    assert_no_error(tapvm_probe_at(define("g", "abc", 1), TAPVM_WHOLE_FUNCTION, &probe));
    tapvm_source_section extent;
    assert_true(tapvm_probe_extent(probe, &extent));
    struct transcript seen = {0};
    note(&seen, "%s %u:%u-%u:%u", extent.file, extent.first_line, extent.first_column,
         extent.last_line, extent.last_column);
    expect_transcript(&seen, "letters 2:1-2:3");
}

static void a_value_is_formatted_by_its_language_or_else_by_its_type(void **state)
{
    (void)state;
    tapvm_frame frame = {.function = define("f", "a", 0)};
    tapvm_value value;
    char text[32];
    assert_true(tapvm_frame_operand(&frame, 0, &value));
    tapvm_frame_format_value(&frame, &value, text, sizeof text);
    assert_string_equal(text, "7");
    assert_true(tapvm_frame_operand(&frame, 1, &value));
    tapvm_frame_format_value(&frame, &value, text, sizeof text);
    assert_string_equal(text, "'red\\x1b[31m'");
    tapvm_frame_format_value(&frame, &value, text, 8);
    assert_string_equal(text, "'red...");
}

static void the_instruction_set_of_any_language_can_be_dumped(void **state)
{
    (void)state;
    char text[1024];
    FILE *file = fmemopen(text, sizeof text, "w");
    assert_no_error(tapvm_language_dump(tapvm_instrumenter_language(instrumenter), file));
    fclose(file);
    assert_non_null(strstr(text, "[any] -> []\n0x01       b "));
}

static void one_call_gives_a_program_the_reports_and_leaves_its_own_arguments(void **state)
{
    (void)state;
    char text[4096] = "", path[32];
    FILE *file = tmpfile();
    snprintf(path, sizeof path, "/dev/fd/%d", fileno(file));
    char *argv[] = {
        "lang", "--trace",       "-v",     "--filter", "f", "--histogram=function", "-o",
        path,   "--format=json", "script", "--trace",  NULL};
    int argc = COUNT_OF(argv) - 1;
    tapvm_reports *reports;
    assert_no_error(tapvm_reports_open(instrumenter, &argc, argv, &reports));
    struct transcript left = {0};
    for (int i = 0; i < argc; i++)
        note(&left, "%s", argv[i]);
    expect_transcript(&left, "lang -v script --trace");
    run(define("f", "ab", 0));
    run(define("g", "c", 2));
    assert_no_error(tapvm_reports_close(reports));
    assert_true(pread(fileno(file), text, sizeof text - 1, 0) > 0);
    fclose(file);
    assert_non_null(strstr(text, "[\"'red\\\\x1b[31m'\", \"i32:7\"]"));
    assert_non_null(strstr(text, "\"events\": 2,"));
    assert_non_null(strstr(text, "\"total\": 2,"));
}

static void a_report_option_that_is_wrong_or_idle_is_an_error(void **state)
{
    (void)state;
    tapvm_reports *reports;
    expect_failure(tapvm_reports_open(instrumenter, &(int){2},
                                      (char *[]){"lang", "--histogram-interval=0", NULL}, &reports),
                   TAPVM_ERROR_USAGE, "--histogram-interval");
    expect_failure(
        tapvm_reports_open(instrumenter, &(int){2}, (char *[]){"lang", "--top=1", NULL}, &reports),
        TAPVM_ERROR_USAGE, "--top does nothing");
    int argc = 3;
    assert_no_error(tapvm_reports_open(instrumenter, &argc,
                                       (char *[]){"lang", "--", "--trace", NULL}, &reports));
    assert_true(argc == 3 && !reports);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(added_functions_meet_the_tracers_and_probers_that_are_there),
        TEST(a_full_unit_says_how_to_make_room),
        TEST(an_added_function_gets_a_short_name_of_its_own_and_moves_no_other),
        TEST(each_count_belongs_to_the_code_that_made_it),
        TEST(a_probe_outlasts_a_relisting_only_at_a_like_instruction),
        TEST(counting_without_announcing_it_is_an_error),
        TEST(functions_that_share_a_counter_are_an_error),
        TEST(a_counter_of_no_block_is_an_error),
        TEST(an_opcode_from_outside_the_table_is_an_error),
        TEST(a_partial_block_that_ends_at_no_instruction_is_an_error),
        TEST(a_probe_knows_its_extent),
        TEST(a_value_is_formatted_by_its_language_or_else_by_its_type),
        TEST(the_instruction_set_of_any_language_can_be_dumped),
        TEST(one_call_gives_a_program_the_reports_and_leaves_its_own_arguments),
        TEST(a_report_option_that_is_wrong_or_idle_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

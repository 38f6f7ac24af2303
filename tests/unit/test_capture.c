/* Capture programs as the VM gets them from a tracer. */
#include "probes/base/array.h"
#include "probes/capture/capture.h"
#include "tests/unit/support/rig.h"

#include <string.h>

static tapvm_error *parse(const char *steps, const char *values, struct capture_program *program)
{
    json_t *json = json_pack("{so so}", "steps", json_loads(steps, 0, NULL), "values",
                             json_loads(values, 0, NULL));
    assert_non_null(json);
    tapvm_error *error = capture_program_parse(json, program);
    json_decref(json);
    return error;
}

static void a_program_that_could_read_outside_itself_is_refused(void **state)
{
    (void)state;
#define ONE "[\"constant\", 0, 0, 1]"
    static const char *const CASES[][3] = {
        {"[[\"load\", 0, 0, 0]]", "[]", "bad 'load'"},
        {"[" ONE ", [\"text\", 0, 1, 0]]", "[]", "bad 'text'"},
        {"[" ONE ", [\"load\", 0, 0, 10]]", "[]", "bad 'load'"},
        {"[" ONE ", [\"field\", 0, 0, 4097]]", "[]", "bad 'field'"},
        {"[" ONE ", [\"add\", -1, 0, 0]]", "[]", "not [op"},
        {"[[\"argument\", 0, 0, -1]]", "[]", "bad 'argument'"},
        {"[[\"store\", 0, 0, 0]]", "[]", "unknown step"},
        {"[" ONE ", " ONE "]", "[]", "repeats"},
        {"[" ONE "]", "[[1, 0]]", "no step gives"},
        {"[" ONE "]", "[[0, 65536]]", "not [step"},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        struct capture_program program;
        tapvm_error *error = parse(CASES[i][0], CASES[i][1], &program);
        assert_non_null(error);
        assert_non_null(strstr(tapvm_error_message(error), CASES[i][2]));
        tapvm_error_free(error);
    }
}

static void texts_that_are_not_shown_cannot_overrun_the_detail(void **state)
{
    (void)state;
    static uint8_t memory[4096];
    memset(memory, 'x', sizeof memory);
    struct capture_program program = {0};
    uint8_t address, text;
    for (int64_t i = 0; i < CAPTURE_MAX_STEPS / 2; i++) {
        assert_no_error(capture_add_step(
            &program, (struct capture_step){.op = CAPTURE_constant, .n = i}, &address));
        assert_no_error(capture_add_step(
            &program, (struct capture_step){.op = CAPTURE_string, .a = address}, &text));
    }
    assert_no_error(capture_add_output(&program, 1, 0));
    assert_no_error(capture_add_output(&program, text, 0));

    struct capture capture;
    struct capture_source source = {.guest = {.memory = memory, .memory_bytes = sizeof memory}};
    capture_begin(&capture, &program, &source);
    const struct tapvm_usdt_capture *detail = capture_end(&capture, &source, 1);
    const struct tapvm_usdt_captured *values =
        (const void *)(capture.bytes + detail->values_offset);
    assert_true(detail->size <= CAPTURE_MAX_BYTES);
    assert_int_equal(values[0].length, TAPVM_USDT_MAX_TEXT);
    assert_int_equal(values[1].kind, TAPVM_USDT_NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_program_that_could_read_outside_itself_is_refused),
        cmocka_unit_test(texts_that_are_not_shown_cannot_overrun_the_detail),
    };
    return cmocka_run_group_tests_name("capture", tests, NULL, NULL);
}

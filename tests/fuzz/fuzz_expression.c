/*
 * Expressions, from the parser to the printed value. An input is an option's value, and after a
 * newline the guest's memory.
 */
#include <stdlib.h>
#include <string.h>

#include "bpf/tapstat/values/value_output.h"
#include "probes/capture/capture.h"
#include "tests/fuzz/fuzzer.h"

static void require_printed(const struct value_plan *plan, const struct tapvm_usdt_capture *detail)
{
    char *text;
    size_t size;
    FILE *file = open_memstream(&text, &size);
    values_print(plan, detail, file);
    fclose(file);
    require_printable(text);
    free(text);
    json_t *json = with_values(json_object(), plan, detail);
    REQUIRE(json);
    json_decref(json);
}

static void run(const struct value_plan *plan, const struct capture_program *program,
                const uint8_t *memory, size_t size)
{
    const tapvm_value values[] = {{.type = TAPVM_I32, .i32 = 1},
                                  {.type = TAPVM_I32, .i32 = -1},
                                  {.type = TAPVM_I64, .i64 = (int64_t)size},
                                  {.type = TAPVM_F32, .f32 = 0.1F}};
    struct capture_source source = {.guest = {.memory = memory, .memory_bytes = size},
                                    .values = values,
                                    .value_count = COUNT_OF(values)};
    struct capture entered, resumed;
    capture_begin(&entered, program, &source);
    void *saved = malloc(capture_saved_size(&entered));
    capture_save(&entered, saved);
    capture_restore(&resumed, saved);
    free(saved);
    const struct tapvm_usdt_capture *detail = capture_end(&resumed, &source, 1);
    REQUIRE(capture_check(detail, CAPTURE_MAX_BYTES));
    require_printed(plan, detail);
}

static void try_option(option_reader *read, const char *text, const uint8_t *memory, size_t size)
{
    struct value_plan plan = {0};
    struct capture_program program, sent;
    if (succeeded(read(text, &plan)) && succeeded(value_plan_compile(&plan, NULL, &program))) {
        json_t *json = capture_program_json(&program);
        require_no_error(capture_program_parse(json, &sent));
        json_decref(json);
        run(&plan, &sent, memory, size);
    }
    value_plan_free(&plan);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    const uint8_t *end = memchr(bytes, '\n', size);
    size_t text_size = end ? (size_t)(end - bytes) : size;
    char *text = strndup((const char *)bytes, text_size);
    option_reader *const readers[] = {option_show, option_where, option_key};
    for (size_t i = 0; i < COUNT_OF(readers); i++)
        try_option(readers[i], text, bytes + text_size, size - text_size);
    free(text);
    return 0;
}

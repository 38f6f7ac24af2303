/* Histogram tables, trace lines and the output that they are written to. */
#include "probes/report/histogram.h"
#include "probes/report/trace_lines.h"
#include "tests/unit/support/rig.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char written[4096];

static FILE *capture(void)
{
    memset(written, 0, sizeof written);
    return fmemopen(written, sizeof written, "w");
}

static struct histogram *table_by(const char *text)
{
    struct groups groups;
    assert_no_error(groups_parse(text, &groups));
    return histogram_new(&groups);
}

static void add(struct histogram *table, uint64_t id, const char *function, const char *opcode,
                uint64_t count)
{
    struct histogram_key key = {.function_id = id, .function = function, .opcode = opcode};
    histogram_add(table, &key, count);
}

/* Frees the table. */
static const char *rendered(struct histogram *table, struct histogram_style style)
{
    FILE *file = capture();
    assert_no_error(histogram_write(table, &style, file));
    fclose(file);
    histogram_free(table);
    return written;
}

static struct histogram *sample(const char *groups)
{
    struct histogram *table = table_by(groups);
    add(table, 0x100000001, "関数", "nop", 1500);
    add(table, 0x100000002, "twin", "nop", 1000);
    add(table, 0x100000001, "関数", "drop", 1000);
    add(table, 0x100000003, "twin", "nop", 500);
    add(table, 0x100000001, "関数", "nop", 1000);
    add(table, 0x100000001, "関数", "never", 0);
    return table;
}

static void text_nests_groups_and_tells_namesakes_apart(void **state)
{
    (void)state;
    assert_string_equal(rendered(sample("function"), (struct histogram_style){0}),
                        "5,000 instructions\n"
                        "count   share                        function > opcode\n"
                        "3,500   70.0%  ██████████████        関数\n"
                        "2,500   50.0%  ██████████              nop\n"
                        "1,000   20.0%  ████                    drop\n"
                        "1,000   20.0%  ████                  twin (id 0x100000002)\n"
                        "1,000   20.0%  ████                    nop\n"
                        "  500   10.0%  ██                    twin (id 0x100000003)\n"
                        "  500   10.0%  ██                      nop\n\n");
}

static void text_accounts_for_what_top_leaves_out_and_for_losses(void **state)
{
    (void)state;
    struct histogram *table = sample("");
    histogram_add_other(table, 3000);
    struct histogram_style style = {.top = 1, .lost = 2, .duration_ns = 1500000};
    assert_string_equal(rendered(table, style), "8,000 instructions in 1.5 ms (events lost: 2)\n"
                                                "count   share                        opcode\n"
                                                "4,000   50.0%  ██████████            nop\n"
                                                "1,000   12.5%  ██▌                   (1 more)\n"
                                                "3,000   37.5%  ███████▌              (other)\n\n");
}

static void json_keeps_the_total_when_top_cuts_rows(void **state)
{
    (void)state;
    assert_string_equal(
        rendered(sample("function"), (struct histogram_style){.format = FORMAT_JSON, .top = 1}),
        "{\"total\": 5000, \"lost\": 0, \"rows\": [{\"function\": \"関数\", "
        "\"id\": \"0x100000001\", \"opcode\": \"nop\", \"count\": 2500}]}\n");
}

static void json_has_a_key_for_each_group_in_the_other_row_too(void **state)
{
    (void)state;
    struct histogram *table = table_by("process,module,source,language,thread,tier");
    struct histogram_key key = {.pid = 6,
                                .module = "m\xff",
                                .source = "a\n.c",
                                .thread = 7,
                                .tier = TAPVM_COMPILED,
                                .opcode = "nop"};
    histogram_add(table, &key, 1);
    histogram_add_other(table, 2);
    assert_string_equal(
        rendered(table, (struct histogram_style){.format = FORMAT_JSON}),
        "{\"total\": 3, \"lost\": 0, \"rows\": [{\"pid\": 6, \"module\": \"m\\\\xff\", "
        "\"source\": \"a\\\\x0a.c\", \"language\": \"unknown\", \"thread\": 7, "
        "\"tier\": \"compiled\", \"opcode\": \"nop\", \"count\": 1}, {\"pid\": 0, "
        "\"module\": \"(other)\", \"source\": \"(other)\", \"language\": \"(other)\", "
        "\"thread\": 0, \"tier\": \"(other)\", \"opcode\": \"(other)\", \"count\": 2}]}\n");
}

static void an_empty_histogram_is_still_a_report(void **state)
{
    (void)state;
    assert_string_equal(rendered(table_by("function"), (struct histogram_style){0}),
                        "0 instructions\n");
    assert_string_equal(rendered(table_by(""), (struct histogram_style){.format = FORMAT_JSON}),
                        "{\"total\": 0, \"lost\": 0, \"rows\": []}\n");
}

static void many_random_counts_sum_as_in_a_plain_array(void **state)
{
    (void)state;
    enum {
        FUNCTIONS = 3000,
        OPCODES = 8
    };
    static uint64_t expected[FUNCTIONS][OPCODES];
    struct histogram *table = table_by("function");
    unsigned seed = 1;
    size_t count;
    for (int round = 0; round < 50000; round++) {
        int id = rand_r(&seed) % FUNCTIONS, opcode = rand_r(&seed) % OPCODES;
        char name[16];
        snprintf(name, sizeof name, "f%d", id / 2);
        add(table, (uint64_t)id, name, (char[]){'a' + opcode, '\0'}, (uint64_t)round);
        expected[id][opcode] += (uint64_t)round;
        if (round == 25000)
            histogram_rows(table, &count);
    }
    struct histogram *copy = histogram_copy(table);
    histogram_free(table);
    const struct histogram_row *rows = histogram_rows(copy, &count);
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++) {
        assert_int_equal(rows[i].count,
                         expected[rows[i].key.function_id][*rows[i].key.opcode - 'a']);
        assert_true(i == 0 || rows[i - 1].count >= rows[i].count);
        total += rows[i].count;
    }
    assert_int_equal(total, UINT64_C(50000) * 49999 / 2);
    assert_int_equal(histogram_total(copy), total);
    histogram_free(copy);
}

static const char *traced(const char *function, enum format format)
{
    const tapvm_value operands[] = {{TAPVM_I32, .i32 = 16}, {TAPVM_I64, .i64 = -1}};
    struct trace_line line = {
        .sequence = 3,
        .has_time = true,
        .time_ns = 1000002000,
        .unix_ns = 1700000000123456789,
        .thread = 77,
        .function_id = 0x100000002,
        .function = function,
        .offset = 0x4a,
        .opcode = "i64.store",
        .immediates = "offset=8",
        .operands = operands,
        .operand_count = 2,
        .source = {"a\n.c", 12, 5},
    };
    FILE *file = capture();
    assert_no_error(trace_write_line(&line, format, file));
    assert_no_error(trace_write_end(1, 2000, format, file));
    fclose(file);
    return written;
}

static void trace_columns_line_up_after_wide_characters(void **state)
{
    (void)state;
    const char *rest = "                     0x00004a  i64.store offset=8           [i32:16 i64:-1]"
                       "              a\\x0a.c:12\n1 event, 2,000 lost\n";
    const char *names[] = {"main", "関数"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        char expected[256];
        snprintf(expected, sizeof expected, "       3    1.000002      77  %s%s", names[i], rest);
        assert_string_equal(traced(names[i], FORMAT_TEXT), expected);
    }
}

static void a_json_trace_is_one_object_a_line(void **state)
{
    (void)state;
    assert_string_equal(
        traced("\"\n", FORMAT_JSON),
        "{\"sequence\": 3, \"time_ns\": 1000002000, \"unix_ns\": 1700000000123456789, "
        "\"thread\": 77, \"function\": \"\\\"\\\\x0a\", "
        "\"id\": \"0x100000002\", \"offset\": 74, \"opcode\": \"i64.store\", "
        "\"immediates\": \"offset=8\", \"operands\": [\"i32:16\", \"i64:-1\"], "
        "\"file\": \"a\\\\x0a.c\", \"line\": 12}\n{\"events\": 1, \"lost\": 2000}\n");
}

static void a_file_keeps_its_contents_until_the_work_starts(void **state)
{
    (void)state;
    char path[] = "/tmp/tapvm-output-XXXXXX";
    int fd = mkstemp(path);
    assert_int_equal(write(fd, "old report", 10), 10);
    struct output *output;
    assert_no_error(output_open(path, STDOUT_FILENO, &output));
    fputs("unwanted", output_file(output));
    output_abandon(output);
    assert_int_equal(lseek(fd, 0, SEEK_END), 10);

    assert_no_error(output_open(path, STDOUT_FILENO, &output));
    fputs("new", output_file(output));
    assert_no_error(output_close(output));
    assert_int_equal(lseek(fd, 0, SEEK_END), 3);
    close(fd);

    unlink(path);
    assert_no_error(output_open(path, STDOUT_FILENO, &output));
    output_abandon(output);
    assert_int_equal(access(path, F_OK), -1);
}

static void a_full_disk_is_reported_with_the_file_and_the_cause(void **state)
{
    (void)state;
    struct output *output;
    assert_no_error(output_open("/dev/full", STDOUT_FILENO, &output));
    fputs("report\n", output_file(output));
    expect_failure(output_flush(output), TAPVM_ERROR_SYSTEM, "/dev/full: No space left");
    expect_failure(output_close(output), TAPVM_ERROR_SYSTEM, "/dev/full: No space left");
}

static void count_call(void *calls, int error_number)
{
    (void)error_number;
    ++*(int *)calls;
}

static void a_closed_pipe_is_announced_once(void **state)
{
    (void)state;
    int ends[2], calls = 0;
    signal(SIGPIPE, SIG_IGN);
    assert_int_equal(pipe(ends), 0);
    close(ends[0]);
    struct output *output;
    assert_no_error(output_open(NULL, ends[1], &output));
    output_on_failure(output, count_call, &calls);
    fputs("one\n", output_file(output));
    fputs("two\n", output_file(output));
    expect_failure(output_close(output), TAPVM_ERROR_SYSTEM, "Broken pipe");
    assert_int_equal(calls, 1);
    close(ends[1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_nests_groups_and_tells_namesakes_apart),
        cmocka_unit_test(text_accounts_for_what_top_leaves_out_and_for_losses),
        cmocka_unit_test(json_keeps_the_total_when_top_cuts_rows),
        cmocka_unit_test(json_has_a_key_for_each_group_in_the_other_row_too),
        cmocka_unit_test(an_empty_histogram_is_still_a_report),
        cmocka_unit_test(many_random_counts_sum_as_in_a_plain_array),
        cmocka_unit_test(trace_columns_line_up_after_wide_characters),
        cmocka_unit_test(a_json_trace_is_one_object_a_line),
        cmocka_unit_test(a_file_keeps_its_contents_until_the_work_starts),
        cmocka_unit_test(a_full_disk_is_reported_with_the_file_and_the_cause),
        cmocka_unit_test(a_closed_pipe_is_announced_once),
    };
    return cmocka_run_group_tests_name("report", tests, NULL, NULL);
}

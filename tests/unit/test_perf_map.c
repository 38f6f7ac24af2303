/* The perf map of this very process: one whole file, whatever was at its path. */
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <tapvm/tools.h>

#include "tests/unit/support/watch.h"

#define FUNCTIONS 20
#define ENGINES 2
#define THREADS_EACH 2

static char path[32];
static char other_file[] = "/tmp/tapvm-other-XXXXXX";

/* From malloc. */
static char *contents_of(const char *file_path)
{
    FILE *file = fopen(file_path, "r");
    assert_non_null(file);
    char *text = NULL;
    size_t capacity = 0;
    bool is_empty = getdelim(&text, &capacity, '\0', file) < 0;
    fclose(file);
    if (!is_empty)
        return text;
    free(text);
    return strdup("");
}

static bool file_has(const char *file_path, const char *part)
{
    char *text = contents_of(file_path);
    bool found = strstr(text, part);
    free(text);
    return found;
}

static int write_file(const char *file_path, const char *text)
{
    int file = open(file_path, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND, 0644);
    assert_int_equal(write(file, text, strlen(text)), strlen(text));
    return file;
}

static int set_up(void **state)
{
    unlink(path);
    *state = rig_new(&rig_compiled);
    return 0;
}

static int tear_down(void **state)
{
    rig_free(*state);
    remove(path);
    return 0;
}

static void code_from_before_and_after_the_switch_is_listed(void **state)
{
    program_run(
        rig_load(*state, &(struct program_text){.wat = "(module (func $early (export "
                                                       "\"run\") (result i32) i32.const 1))"}));
    assert_no_error(tapvm_perf_map_enable());
    assert_true(file_has(path, " early\n"));
    assert_false(file_has(path, " run\n"));
    program_run(rig_load(*state, &text_sum));
    assert_true(file_has(path, " run\n"));

    char *before = contents_of(path);
    assert_no_error(tapvm_perf_map_enable());
    char *after = contents_of(path);
    assert_string_equal(after, before);
    free(before);
    free(after);
}

struct worker {
    struct program *program;
    size_t copy;
    pthread_t thread;
};

static void *work(void *data)
{
    const struct worker *worker = data;
    int32_t result;
    return program_try(worker->program, worker->copy, &result);
}

/* Calls go through a table, so that nothing is inlined. */
static struct program *load_many(struct rig *rig, int engine)
{
    char *wat;
    size_t size;
    FILE *text = open_memstream(&wat, &size);
    fputs("(module (table funcref (elem", text);
    for (int i = 0; i < FUNCTIONS; i++)
        fprintf(text, " %d", i);
    fputs("))", text);
    for (int i = 0; i < FUNCTIONS; i++)
        fprintf(text, "(func $e%d_f%d)", engine, i);
    fputs(FUNC_RUN, text);
    for (int i = 0; i < FUNCTIONS; i++)
        fprintf(text, "(call_indirect (i32.const %d))", i);
    fputs("i32.const 0))", text);
    fclose(text);
    struct program *program = rig_load(rig, &(struct program_text){.wat = wat});
    free(wat);
    return program;
}

struct expected_lines {
    pthread_mutex_t lock;
    ARRAY(char *) lines;
};

static void expect_line(void *data, const tapvm_compilation *event)
{
    struct expected_lines *expected = data;
    char *line;
    if (event->event != TAPVM_COMPILE_DONE ||
        asprintf(&line, "%" PRIxPTR " %" PRIx32 " %s\n", (uintptr_t)event->code_address,
                 event->code_bytes, tapvm_function_name(event->function)) < 0)
        return;
    pthread_mutex_lock(&expected->lock);
    if (!ARRAY_PUSH(&expected->lines, line))
        abort();
    pthread_mutex_unlock(&expected->lock);
}

static void two_engines_on_several_threads_write_one_whole_file(void **state)
{
    struct expected_lines expected = {.lock = PTHREAD_MUTEX_INITIALIZER};
    assert_no_error(tapvm_perf_map_enable());
    struct rig *rigs[ENGINES] = {*state, rig_new(&rig_compiled)};
    struct worker workers[ENGINES * THREADS_EACH];
    for (int engine = 0; engine < ENGINES; engine++) {
        attach_tracer(rigs[engine],
                      (tapvm_tracer_options){.data = &expected, .on_compilation = expect_line});
        struct program *program = load_many(rigs[engine], engine);
        for (int i = 0; i < THREADS_EACH; i++)
            workers[engine * THREADS_EACH + i] =
                (struct worker){.program = program, .copy = program_copy(program)};
    }
    for (size_t i = 0; i < COUNT_OF(workers); i++)
        assert_int_equal(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
    for (size_t i = 0; i < COUNT_OF(workers); i++) {
        void *error;
        pthread_join(workers[i].thread, &error);
        assert_no_error(error);
    }
    rig_free(rigs[1]);
    rig_free(rigs[0]);
    *state = rig_new(&rig_compiled);

    char *text = contents_of(path);
    size_t expected_size = 0;
    assert_true(expected.lines.count >= (size_t)ENGINES * FUNCTIONS);
    for (size_t i = 0; i < expected.lines.count; i++) {
        assert_non_null(strstr(text, expected.lines.items[i]));
        expected_size += strlen(expected.lines.items[i]);
        free(expected.lines.items[i]);
    }
    assert_int_equal(strlen(text), expected_size);
    free(expected.lines.items);
    free(text);
}

static void expect_a_fresh_map(struct rig *rig)
{
    assert_no_error(tapvm_perf_map_enable());
    program_run(rig_load(rig, &text_sum));
    struct stat status;
    assert_int_equal(lstat(path, &status), 0);
    assert_int_equal(status.st_mode, S_IFREG | 0600);
    assert_true(file_has(path, " run\n"));
    assert_false(file_has(path, "old"));
}

static void a_stale_map_is_replaced(void **state)
{
    close(write_file(path, "1000 10 old\n"));
    expect_a_fresh_map(*state);
}

static void a_link_at_the_path_is_not_followed(void **state)
{
    int (*const makers[])(const char *, const char *) = {symlink, link};
    close(mkstemp(other_file));
    int held = write_file(other_file, "old");
    for (size_t i = 0; i < COUNT_OF(makers); i++) {
        unlink(path);
        assert_int_equal(makers[i](other_file, path), 0);
        expect_a_fresh_map(*state);
        assert_false(file_has(other_file, "run"));
    }
    close(held);
    unlink(other_file);
}

static void a_map_that_the_host_is_writing_is_shared(void **state)
{
    int hosts = write_file(path, "1000 10 hosts_own\n");
    assert_no_error(tapvm_perf_map_enable());
    program_run(rig_load(*state, &text_sum));
    assert_true(file_has(path, "1000 10 hosts_own\n") && file_has(path, " run\n"));
    close(hosts);
}

static void what_cannot_be_removed_is_an_error_until_it_is_gone(void **state)
{
    assert_int_equal(mkdir(path, 0700), 0);
    expect_failure(tapvm_perf_map_enable(), TAPVM_ERROR_SYSTEM, path);
    assert_int_equal(program_run(rig_load(*state, &text_sum)), 13);
    assert_int_equal(rmdir(path), 0);
    assert_no_error(tapvm_perf_map_enable());
    assert_true(file_has(path, " run\n"));
}

/* Its exit status. */
static int map_in_child(struct program *program)
{
    int32_t result = 0;
    char own_path[sizeof path];
    snprintf(own_path, sizeof own_path, "/tmp/perf-%d.map", getpid());
    bool works = !tapvm_perf_map_enable() && !program_try(program, 0, &result) && result == 13 &&
                 file_has(own_path, " run\n");
    unlink(own_path);
    return works ? 0 : 1;
}

static void a_forked_child_has_a_map_of_its_own(void **state)
{
    assert_no_error(tapvm_perf_map_enable());
    struct program *program = rig_load(*state, &text_sum);
    program_run(program);
    char *before = contents_of(path);
    pid_t child = fork();
    if (child == 0)
        _exit(map_in_child(program));
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    char *after = contents_of(path);
    assert_string_equal(after, before);
    free(before);
    free(after);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    const struct CMUnitTest tests[] = {
        TEST(code_from_before_and_after_the_switch_is_listed),
        TEST(two_engines_on_several_threads_write_one_whole_file),
        TEST(a_stale_map_is_replaced),
        TEST(a_link_at_the_path_is_not_followed),
        TEST(a_map_that_the_host_is_writing_is_shared),
        TEST(what_cannot_be_removed_is_an_error_until_it_is_gone),
        TEST(a_forked_child_has_a_map_of_its_own),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

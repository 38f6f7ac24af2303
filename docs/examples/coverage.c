/*
 * Runs a WASI program that was compiled with -g, and writes its line coverage in lcov's format.
 * One instrument on each statement counts it; the module itself is not changed.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tapvm/probe.h>
#include <tapvm/wasi.h>
#include <unistd.h>

struct statement {
    tapvm_source source;
    uint64_t count;
};

static _Noreturn void fail(const char *message)
{
    fprintf(stderr, "coverage: %s\n", message);
    exit(1);
}

static void check(tapvm_error *error)
{
    if (error)
        fail(tapvm_error_message(error));
}

static void count_statement(void *data, const tapvm_frame *frame)
{
    (void)frame;
    ((struct statement *)data)->count++;
}

/* Skips code whose source is not on this machine, such as the C library's. */
static size_t instrument_statements(tapvm_instrumenter *instrumenter, struct statement **statements)
{
    const tapvm_tag *tag = tapvm_standard_tag(TAPVM_TAG_STATEMENT);
    tapvm_probe_list probes;
    check(tapvm_prober_register_standard(instrumenter, tag, NULL));
    check(tapvm_probes_with_tag(instrumenter, tag, &probes));
    *statements = calloc(probes.count + 1, sizeof **statements);
    if (!*statements)
        fail("out of memory");
    size_t count = 0;
    for (size_t i = 0; i < probes.count; i++) {
        tapvm_source source = tapvm_probe_source(probes.items[i]);
        if (!source.file || access(source.file, R_OK) != 0)
            continue;
        struct statement *statement = &(*statements)[count++];
        statement->source = source;
        tapvm_instrument_options options = {
            .size = sizeof options, .data = statement, .on_enter = count_statement};
        check(tapvm_instrument_attach(probes.items[i], &options, NULL));
    }
    free(probes.items);
    return count;
}

/* Returns the guest's exit status. What ran before a trap is still covered. */
static int run(tapvm_engine *engine, tapvm_module *module, char **arguments)
{
    tapvm_wasi *wasi;
    tapvm_store *store;
    tapvm_instance *instance;
    check(tapvm_wasi_new(&wasi));
    check(tapvm_wasi_set_stdio(wasi, STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO));
    while (*arguments)
        check(tapvm_wasi_add_argument(wasi, *arguments++));
    check(tapvm_store_new(engine, NULL, &store));
    check(tapvm_wasi_define(wasi, store));
    check(tapvm_instantiate(store, module, &instance));
    tapvm_callable *start = tapvm_instance_function(instance, "_start", strlen("_start"));
    if (!start)
        fail("the module exports no _start");

    tapvm_error *error = tapvm_call(start, NULL, 0, NULL, 0);
    int status = 0;
    if (error && tapvm_error_kind_of(error) == TAPVM_ERROR_EXIT) {
        status = tapvm_error_exit_status(error);
    } else if (error) {
        fprintf(stderr, "coverage: %s\n", tapvm_error_message(error));
        status = 134;
    }
    tapvm_error_free(error);
    tapvm_store_free(store);
    tapvm_wasi_free(wasi);
    return status;
}

/* By file, then by line, and the most frequent statement of a line first. */
static int compare_statements(const void *left, const void *right)
{
    const struct statement *a = left, *b = right;
    int order = strcmp(a->source.file, b->source.file);
    if (order == 0)
        order = (a->source.line > b->source.line) - (a->source.line < b->source.line);
    return order ? order : (a->count < b->count) - (a->count > b->count);
}

static void write_lcov(FILE *output, struct statement *statements, size_t count)
{
    qsort(statements, count, sizeof *statements, compare_statements);
    for (size_t i = 0; i < count;) {
        const char *file = statements[i].source.file;
        fprintf(output, "SF:%s\n", file);
        for (uint32_t line = 0; i < count && strcmp(statements[i].source.file, file) == 0; i++) {
            if (statements[i].source.line == line)
                continue;
            line = statements[i].source.line;
            fprintf(output, "DA:%" PRIu32 ",%" PRIu64 "\n", line, statements[i].count);
        }
        fputs("end_of_record\n", output);
    }
}

int main(int argc, char **argv)
{
    if (argc < 3) {
        fputs("usage: coverage OUTPUT.info MODULE [ARGS...]\n", stderr);
        return 2;
    }
    tapvm_engine *engine;
    tapvm_module *module;
    struct statement *statements;
    check(tapvm_engine_new(NULL, &engine));
    check(tapvm_module_load(engine, argv[2], &module));
    size_t count = instrument_statements(tapvm_engine_instrumenter(engine), &statements);
    if (count == 0)
        fail("found no source lines; compile with -g");
    int status = run(engine, module, argv + 2);

    FILE *output = fopen(argv[1], "w");
    if (output)
        write_lcov(output, statements, count);
    if (!output || fclose(output) != 0) {
        perror(argv[1]);
        status = 1;
    }
    tapvm_module_free(module);
    tapvm_engine_free(engine);
    free(statements);
    return status;
}

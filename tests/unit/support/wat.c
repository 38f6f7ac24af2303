/* Runs wat2wasm and clang on files in memory, so that tests leave nothing behind. */
#include "tests/unit/support/wat.h"

#include <errno.h>
#include <setjmp.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#include "vm/decode/module_reading.h"
#include "vm/module/wasm_module.h"

void check_no_error(tapvm_error *error, const char *file, int line)
{
    if (!error)
        return;
    print_error("%s\n", tapvm_error_message(error));
    tapvm_error_free(error);
    _fail(file, line);
}

static void run_to_success(const char *const *argv, int input, int output)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    pid_t child;
    int failure = posix_spawnp(&child, argv[0], &actions, NULL, (char *const *)argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (failure)
        fail_msg("cannot run %s: %s", argv[0], strerror(failure));
    int status = -1;
    assert_int_equal(TEMP_FAILURE_RETRY(waitpid(child, &status, 0)), child);
    if (status)
        fail_msg("%s failed", argv[0]);
}

uint8_t *run_filter(const char *const *argv, const char *input, size_t *size)
{
    int input_file = memfd_create("input", MFD_CLOEXEC);
    int output_file = memfd_create("output", MFD_CLOEXEC);
    assert_int_equal(pwrite(input_file, input, strlen(input), 0), strlen(input));
    run_to_success(argv, input_file, output_file);
    *size = (size_t)lseek(output_file, 0, SEEK_END);
    uint8_t *bytes = calloc(1, *size + 1);
    assert_non_null(bytes);
    assert_int_equal(pread(output_file, bytes, *size, 0), *size);
    close(input_file);
    close(output_file);
    return bytes;
}

uint8_t *wat_bytes(const char *text, unsigned options, size_t *size)
{
    static const char *const assembler[] = {"python3", "-B", "tests/e2e/assembling.py", NULL};
    if (strncmp(text, GC_MODULE, strlen(GC_MODULE)) == 0)
        return run_filter(assembler, text, size);
    const char *argv[12] = {
        "wat2wasm",        "-", "--output=/dev/stdout", "--enable-exceptions", "--enable-tail-call",
        "--enable-threads"};
    size_t count = 6;
    if (!(options & WAT_NO_NAMES))
        argv[count++] = "--debug-names";
    if (options & WAT_UNCHECKED) {
        argv[count++] = "--no-check";
        argv[count++] = "--enable-all";
    }
    return run_filter(argv, text, size);
}

tapvm_module *wat_module(tapvm_engine *engine, const char *text)
{
    size_t size;
    uint8_t *bytes = wat_bytes(text, WAT_CHECKED, &size);
    tapvm_module *module = NULL;
    tapvm_error *error = tapvm_module_parse(engine, "test", bytes, size, &module);
    free(bytes);
    assert_no_error(error);
    return module;
}

struct wasm_module *wat_decoded(const char *text)
{
    size_t size;
    uint8_t *bytes = wat_bytes(text, WAT_CHECKED, &size);
    struct wasm_module *module = NULL;
    tapvm_error *error = wasm_module_parse("test", bytes, size, &module);
    free(bytes);
    assert_no_error(error);
    return module;
}

uint8_t *c_bytes(const char *source, const char *flag, size_t *size)
{
    const char *argv[] = {
        "clang", "--target=wasm32-wasi", "-mexec-model=reactor", flag, "-xc", "-", "-o-", NULL};
    return run_filter(argv, source, size);
}

/* Guests for cmocka tests, in the text format or in C. Any failure here fails the running test. */
#ifndef TESTS_UNIT_SUPPORT_WAT_H
#define TESTS_UNIT_SUPPORT_WAT_H

#include <tapvm/tapvm.h>

enum wat_option {
    WAT_CHECKED = 0,
    WAT_UNCHECKED =
        1 << 0,            /* for invalid modules; also allows every proposal that wat2wasm knows */
    WAT_NO_NAMES = 1 << 1, /* otherwise each $name goes into the name section */
};

/* Begins a module that wat2wasm cannot read, for tests/e2e/assembling.py. */
#define GC_MODULE ";; GC\n(module "

/* The binary, through wat2wasm. From malloc. */
uint8_t *wat_bytes(const char *text, unsigned options, size_t *size);

/* Named "test", unless the text names it. The caller frees it. */
tapvm_module *wat_module(tapvm_engine *engine, const char *text);

/* The same without an engine, for wasm_module_free. */
struct wasm_module *wat_decoded(const char *text);

/* A WASI reactor, built by clang with a flag such as -g. From malloc. */
uint8_t *c_bytes(const char *source, const char *flag, size_t *size);

/* Runs a program, found on PATH, on that input. Returns what it prints, from malloc, NUL-ended. */
uint8_t *run_filter(const char *const *argv, const char *input, size_t *size);

/* Fails the test with the error's message, if there is an error. */
#define assert_no_error(error) check_no_error((error), __FILE__, __LINE__)
void check_no_error(tapvm_error *error, const char *file, int line);

#endif

/*
 * Runs one test of the instrument framework against several languages. A rig is an engine of one of
 * them, with the programs loaded into it; it is the test's cmocka state. What asserts here is for
 * the test's own thread.
 */
#ifndef TESTS_UNIT_SUPPORT_RIG_H
#define TESTS_UNIT_SUPPORT_RIG_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <tapvm/probe.h>
#include <tapvm/tapvm.h>
#include <tapvm/tracer.h>

#include "probes/base/array.h"
#include "tests/unit/support/wat.h"

/*
 * One program in each language. It starts at its last function, "run", which returns an i32.
 * WebAssembly comes from `c` if that is set, and then has source lines. It may import "host"
 * "hook", of type i32 -> i32.
 */
struct program_text {
    const char *tree, *wat, *c;
};

struct program {
    struct rig *rig;
    tapvm_unit *unit;
    void *loaded;         /* the language's own */
    ARRAY(void *) copies; /* likewise; copy 0 is the original */
};

struct rig_language {
    void (*open)(struct rig *rig);
    void (*close)(struct rig *rig);
    tapvm_error *(*load)(struct program *program, const struct program_text *text);
    void (*unload)(struct program *program);
    void *(*copy)(struct program *program);
    void (*free_copy)(void *copy);
    tapvm_error *(*run)(void *copy, int32_t *result);
};

struct rig {
    const struct rig_language *language;
    void *engine;
    tapvm_instrumenter *instrumenter;
    ARRAY(struct program *) programs;
    /* Behind "host" "hook". Unset, that returns its argument. */
    tapvm_host_function *hook;
    void *hook_data;
};

extern const struct rig_language rig_tree, rig_interpreted, rig_compiled, rig_tiered;

/* A warning from it, that it cannot compile, ends the program. */
tapvm_engine *wasm_engine_new(tapvm_tiering tiering);

/* Entries for a table of cmocka tests. */
#define RIG_TEST(test, label, language)                                                            \
    {                                                                                              \
#test " [" label "]", test, rig_setup, rig_teardown, (void *)&(language)                   \
    }
#define IN_TREE(test) RIG_TEST(test, "tree", rig_tree)
#define IN_WASM(test)                                                                              \
    RIG_TEST(test, "interpreted", rig_interpreted), RIG_TEST(test, "compiled", rig_compiled)
#define IN_BOTH(test) IN_TREE(test), IN_WASM(test)

int rig_setup(void **state);
int rig_teardown(void **state);
struct rig *rig_new(const struct rig_language *language);
void rig_free(struct rig *rig);

/* Its unit is named "guest". */
tapvm_error *rig_try_load(struct rig *rig, const struct program_text *text,
                          struct program **program);
struct program *rig_load(struct rig *rig, const struct program_text *text);
void program_unload(struct program *program);

/* Another instance of the same code. Returns its number. */
size_t program_copy(struct program *program);
/* Asserts nothing, so any thread may run a copy of its own. */
tapvm_error *program_try(struct program *program, size_t copy, int32_t *result);
/* Runs the original, which must succeed. */
int32_t program_run(struct program *program);

tapvm_function *program_function(struct program *program, const char *name);
/* The offset of the function's `nth` instruction, from 0, whose opcode's name contains `part`. */
uint32_t offset_of(tapvm_function *function, const char *part, unsigned nth);
/* The probe at such an instruction, or with a NULL `part` at the whole function. */
tapvm_probe *program_probe(struct program *program, const char *function, const char *part,
                           unsigned nth);

/* Frees the error. */
void expect_failure(tapvm_error *error, tapvm_error_kind kind, const char *part_of_message);

#define HOOK_IMPORT "(import \"host\" \"hook\" (func $hook (param i32) (result i32)))"
/* The start of the function "run" in WAT. */
#define FUNC_RUN "(func $run (export \"run\") (result i32)"

/* 6 + 7; a call of `sum`, which is that; the same with 6 / 0. The last two start with an import. */
extern const struct program_text text_sum, text_call, text_trap;

#endif

/* What the rigs of all languages share, and the rig of the tree language. */
#include "tests/unit/support/rig.h"

#include <stdlib.h>
#include <string.h>

#include "tests/unit/support/tree.h"

const struct program_text text_sum = {
    .tree = "(func run (add 6 7))",
    .wat = "(module " FUNC_RUN "(i32.add (i32.const 6) (i32.const 7))))",
};

const struct program_text text_call = {
    .tree = "(import hook) (func sum (add 6 7)) (func run (call 1))",
    .wat =
        "(module " HOOK_IMPORT
        "(func $sum (result i32) (i32.add (i32.const 6) (i32.const 7)))" FUNC_RUN "(call $sum)))",
};

const struct program_text text_trap = {
    .tree = "(import hook) (func sum (add (div 6 0) 7)) (func run (call 1))",
    .wat = "(module " HOOK_IMPORT "(func $sum (result i32)"
           "  (i32.add (i32.div_s (i32.const 6) (i32.const 0)) (i32.const 7)))" FUNC_RUN
           "(call $sum)))",
};

void expect_failure(tapvm_error *error, tapvm_error_kind kind, const char *part_of_message)
{
    assert_non_null(error);
    if (!strstr(tapvm_error_message(error), part_of_message))
        fail_msg("\"%s\" lacks \"%s\"", tapvm_error_message(error), part_of_message);
    assert_int_equal(tapvm_error_kind_of(error), kind);
    tapvm_error_free(error);
}

struct rig *rig_new(const struct rig_language *language)
{
    struct rig *rig = calloc(1, sizeof *rig);
    if (!rig)
        abort();
    rig->language = language;
    language->open(rig);
    return rig;
}

void rig_free(struct rig *rig)
{
    for (size_t i = 0; i < rig->programs.count; i++) {
        program_unload(rig->programs.items[i]);
        free(rig->programs.items[i]);
    }
    free(rig->programs.items);
    rig->language->close(rig);
    free(rig);
}

int rig_setup(void **state)
{
    *state = rig_new(*state);
    return 0;
}

int rig_teardown(void **state)
{
    rig_free(*state);
    return 0;
}

tapvm_error *rig_try_load(struct rig *rig, const struct program_text *text,
                          struct program **program)
{
    *program = calloc(1, sizeof **program);
    if (!*program || !ARRAY_PUSH(&rig->programs, *program))
        abort();
    (*program)->rig = rig;
    tapvm_error *error = rig->language->load(*program, text);
    if (!error)
        program_copy(*program);
    return error;
}

struct program *rig_load(struct rig *rig, const struct program_text *text)
{
    struct program *program;
    assert_no_error(rig_try_load(rig, text, &program));
    return program;
}

void program_unload(struct program *program)
{
    const struct rig_language *language = program->rig->language;
    for (size_t i = 0; i < program->copies.count; i++)
        language->free_copy(program->copies.items[i]);
    free(program->copies.items);
    if (program->loaded)
        language->unload(program);
    *program = (struct program){.rig = program->rig};
}

size_t program_copy(struct program *program)
{
    void *copy = program->rig->language->copy(program);
    assert_true(ARRAY_PUSH(&program->copies, copy));
    return program->copies.count - 1;
}

tapvm_error *program_try(struct program *program, size_t copy, int32_t *result)
{
    return program->rig->language->run(program->copies.items[copy], result);
}

int32_t program_run(struct program *program)
{
    int32_t result;
    assert_no_error(program_try(program, 0, &result));
    return result;
}

tapvm_function *program_function(struct program *program, const char *name)
{
    for (uint32_t i = 0; i < tapvm_unit_function_count(program->unit); i++) {
        tapvm_function *function = tapvm_unit_function(program->unit, i);
        if (strcmp(tapvm_function_name(function), name) == 0)
            return function;
    }
    fail_msg("no function is named %s", name);
    return NULL;
}

struct wanted_instruction {
    const char *part;
    unsigned to_skip;
    uint32_t offset;
};

static bool stop_at_wanted(void *data, const tapvm_instruction *instruction)
{
    struct wanted_instruction *wanted = data;
    if (!strstr(instruction->opcode->name, wanted->part) || wanted->to_skip-- > 0)
        return true;
    wanted->offset = instruction->offset;
    return false;
}

uint32_t offset_of(tapvm_function *function, const char *part, unsigned nth)
{
    struct wanted_instruction wanted = {part, nth, 0};
    assert_no_error(tapvm_function_instructions(function, stop_at_wanted, &wanted));
    assert_int_not_equal(wanted.offset, 0);
    return wanted.offset;
}

tapvm_probe *program_probe(struct program *program, const char *function, const char *part,
                           unsigned nth)
{
    tapvm_function *found = program_function(program, function);
    tapvm_probe *probe;
    assert_no_error(
        tapvm_probe_at(found, part ? offset_of(found, part, nth) : TAPVM_WHOLE_FUNCTION, &probe));
    return probe;
}

static void open_tree(struct rig *rig)
{
    assert_no_error(tapvm_instrumenter_new(&tree_language, NULL, &rig->instrumenter));
}

static void close_tree(struct rig *rig)
{
    tapvm_instrumenter_free(rig->instrumenter);
}

static tapvm_error *load_tree(struct program *program, const struct program_text *text)
{
    struct tree *tree;
    tapvm_error *error = tree_load(program->rig->instrumenter, "guest", text->tree, &tree);
    program->loaded = tree;
    program->unit = error ? NULL : tree_unit(tree);
    return error;
}

static void unload_tree(struct program *program)
{
    tree_free(program->loaded);
}

static void *copy_tree(struct program *program)
{
    return tree_copy_new(program->loaded);
}

static void free_tree_copy(void *copy)
{
    tree_copy_free(copy);
}

static tapvm_error *run_tree(void *copy, int32_t *result)
{
    return tree_run(copy, result);
}

const struct rig_language rig_tree = {
    open_tree, close_tree, load_tree, unload_tree, copy_tree, free_tree_copy, run_tree,
};

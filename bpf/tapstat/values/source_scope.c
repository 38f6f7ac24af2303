/* Turns the readings of vm/symbols/variables into the steps of a capture program. */
#include "bpf/tapstat/values/source_scope.h"

#include "probes/base/error.h"
#include "vm/symbols/go/go_program.h"
#include "vm/symbols/symbols.h"

#include <stdio.h>

#define WORD_BITS 64

struct function_scope {
    const struct wasm_module *module;
    uint32_t function;
    struct set *outcomes;
};

const struct expression *source_root(const struct expression *expression)
{
    while (expression->kind == EXPRESSION_MEMBER || expression->kind == EXPRESSION_INDEX ||
           expression->kind == EXPRESSION_DEREFERENCE)
        expression = expression->operand;
    return expression;
}

/* Takes over the error. A value that exists but cannot be read is no fault of the expression. */
static tapvm_error *at_position(const struct expression *expression, tapvm_error *error)
{
    if (!error || tapvm_error_kind_of(error) != TAPVM_ERROR_USAGE)
        return error;
    tapvm_error *placed = expression_error(expression->source, expression->position, "%s",
                                           tapvm_error_message(error));
    tapvm_error_free(error);
    return placed;
}

static tapvm_error *apply(const struct wasm_module *module, uint32_t function,
                          const struct expression *expression, struct source_value *value)
{
    switch (expression->kind) {
    case EXPRESSION_NAME:
        return source_find(module, function, expression->name, value);
    case EXPRESSION_ARGUMENT:
        return source_wasm_parameter(module, function, (uint32_t)expression->number, value);
    case EXPRESSION_RESULT:
        return source_result(module, function, value);
    case EXPRESSION_MEMBER:
        return source_member(value, expression->name);
    case EXPRESSION_INDEX:
        return source_element(value, expression->number);
    case EXPRESSION_DEREFERENCE:
        return source_dereference(value);
    default:
        return usage_error("this has no type; say what to read, as in u32(...)");
    }
}

tapvm_error *source_resolve(const struct wasm_module *module, uint32_t function,
                            const struct expression *expression, struct source_value *value)
{
    tapvm_error *error = source_root(expression) == expression
                             ? NULL
                             : source_resolve(module, function, expression->operand, value);
    return error ?: at_position(expression, apply(module, function, expression, value));
}

/* Each step takes the last one's value. After an error it does nothing. */
struct chain {
    struct capture_program *program;
    uint8_t step;
    tapvm_error *error;
};

static void add(struct chain *chain, enum capture_op op, int64_t n)
{
    if (!chain->error)
        chain->error = capture_add_step(chain->program,
                                        (struct capture_step){.op = op, .a = chain->step, .n = n},
                                        &chain->step);
}

static void add_offset(struct chain *chain, int64_t offset)
{
    add(chain, CAPTURE_nonzero, 0);
    if (offset)
        add(chain, CAPTURE_add, offset);
}

static enum capture_scalar integer_of(uint32_t bytes, bool is_signed)
{
    return (is_signed ? CAPTURE_I8 : CAPTURE_U8) + __builtin_ctz(bytes);
}

static struct chain add_number(struct capture_program *program, const struct wasm_module *module,
                               const struct source_number *number, bool is_float, bool is_late)
{
    static const enum capture_op origins[] = {[SOURCE_CONSTANT] = CAPTURE_constant,
                                              [SOURCE_PARAMETER] = CAPTURE_argument,
                                              [SOURCE_RESULT] = CAPTURE_result};
    struct chain chain = {.program = program};
    add(&chain, origins[number->origin], (int64_t)number->start);
    if (is_late)
        add(&chain, CAPTURE_later, 0);
    if (number->origin != SOURCE_CONSTANT && (number->load_count || number->addend))
        add(&chain, CAPTURE_cast,
            wasm_pointer_type(module) == TAPVM_I64 ? CAPTURE_U64 : CAPTURE_U32);
    for (uint32_t i = 0; i < number->load_count; i++) {
        add_offset(&chain, number->loads[i].offset);
        add(&chain, CAPTURE_load, integer_of(number->loads[i].bytes, false));
    }
    if (number->addend)
        add_offset(&chain, number->addend);
    bool is_field = number->low_bit || number->bits % 8 || __builtin_popcount(number->bits) > 1;
    if (is_field) {
        add(&chain, CAPTURE_cast, integer_of(sizeof(uint64_t), number->is_signed));
        add(&chain, CAPTURE_field, number->bits * WORD_BITS + number->low_bit);
    }
    if (is_float)
        add(&chain, CAPTURE_cast, number->bits == WORD_BITS ? CAPTURE_F64 : CAPTURE_F32);
    else if (!is_field)
        add(&chain, CAPTURE_cast, integer_of(number->bits / 8, number->is_signed));
    return chain;
}

static tapvm_error *add_value(struct capture_program *program, const struct source_value *value,
                              bool is_operand, bool is_late, uint8_t *step)
{
    struct source_reading reading;
    tapvm_error *error = source_read(value, &reading);
    if (error)
        return error;
    struct chain chain =
        add_number(program, value->module, &reading.number, reading.form == SOURCE_FLOAT, is_late);
    if (reading.form == SOURCE_C_TEXT || reading.form == SOURCE_TEXT ||
        (is_operand && reading.form == SOURCE_ADDRESS))
        add(&chain, CAPTURE_nonzero, 0);
    if (!is_operand && reading.form == SOURCE_C_TEXT)
        add(&chain, CAPTURE_string, reading.most_bytes);
    *step = chain.step;
    if (chain.error || is_operand || reading.form != SOURCE_TEXT)
        return chain.error;
    struct chain length = add_number(program, value->module, &reading.length, false, is_late);
    struct capture_step text = {.op = CAPTURE_text, .a = chain.step, .b = length.step};
    return length.error ?: capture_add_step(program, text, step);
}

static tapvm_error *add_null(struct capture_program *program, uint8_t *step)
{
    return capture_add_step(program, (struct capture_step){.op = CAPTURE_null}, step);
}

static tapvm_error *compile(struct value_compiler *compiler, const struct expression *expression,
                            bool is_operand, uint8_t *step)
{
    const struct function_scope *scope = compiler->scope->context;
    struct name_outcome *outcome =
        set_add(scope->outcomes, (const void *)&expression, sizeof(void *), sizeof *outcome);
    if (!outcome)
        return error_out_of_memory();
    struct source_value value = {.module = scope->module};
    tapvm_error *error = source_resolve(scope->module, scope->function, expression, &value);
    if (!error)
        error = add_value(compiler->program, &value, is_operand,
                          source_root(expression)->kind == EXPRESSION_RESULT, step);
    outcome->has_worked |= !error;
    if (!error)
        return NULL;
    if (!outcome->failure || (tapvm_error_kind_of(outcome->failure) == TAPVM_ERROR_USAGE &&
                              tapvm_error_kind_of(error) != TAPVM_ERROR_USAGE)) {
        tapvm_error_free(outcome->failure);
        char *name = wasm_function_name(scope->module, scope->function);
        outcome->failure = error_prefix(error, "in %s", name ?: UNKNOWN_FUNCTION);
        free(name);
    } else {
        tapvm_error_free(error);
    }
    return add_null(compiler->program, step);
}

/* A Go function's only wasm parameter says where to resume. */
static uint32_t count_words(const struct wasm_module *module, uint32_t function)
{
    const tapvm_signature *signature = wasm_function_signature(module, function);
    const struct go_program *program = go_program_of(module);
    const struct go_function *go = program ? go_function(program, function) : NULL;
    if (!go || signature->parameter_count != 1 || signature->result_count != 1)
        return signature->parameter_count;
    uint32_t count = GO_MAX_DESCRIBED_WORDS;
    while (count > 0 && !go->used_bytes[count - 1])
        count--;
    return count;
}

static tapvm_error *add_parameter(struct capture_program *program,
                                  const struct function_scope *scope, const char *name,
                                  uint8_t *step)
{
    struct source_value value;
    tapvm_error *error = source_find(scope->module, scope->function, name, &value)
                             ?: add_value(program, &value, false, false, step);
    if (!error)
        return NULL;
    tapvm_error_free(error);
    return add_null(program, step);
}

static tapvm_error *show_arguments(struct value_compiler *compiler)
{
    const struct function_scope *scope = compiler->scope->context;
    const char *names[SOURCE_MAX_PARAMETERS];
    size_t count;
    bool has_names = source_parameters(scope->module, scope->function, names, &count);
    if (!has_names)
        count = count_words(scope->module, scope->function);
    tapvm_error *error = NULL;
    for (size_t i = 0; !error && i < count; i++) {
        char word[sizeof "arg18446744073709551615"];
        snprintf(word, sizeof word, "arg%zu", i);
        uint8_t step;
        struct capture_step argument = {.op = CAPTURE_argument, .n = (int64_t)i};
        error = has_names ? add_parameter(compiler->program, scope, names[i], &step)
                          : capture_add_step(compiler->program, argument, &step);
        if (!error)
            error = value_compiler_show(
                compiler, step, (struct value_label){.name = has_names ? (char *)names[i] : word});
    }
    return error;
}

tapvm_error *source_scope_compile(struct value_plan *plan, const struct wasm_module *module,
                                  uint32_t function, struct set *outcomes,
                                  struct capture_program *program)
{
    struct function_scope context = {module, function, outcomes};
    struct value_scope scope = {
        .context = &context, .compile = compile, .show_arguments = show_arguments};
    return value_plan_compile(plan, &scope, program);
}

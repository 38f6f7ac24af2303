/* Reads the options, and turns their expressions into the steps of a capture program. */
#include "bpf/tapstat/values/value_plan.h"

#include "bpf/tapstat/values/value_test.h"
#include "probes/base/error.h"
#include "probes/capture/capture.h"

#define MAX_LABELS (UINT16_MAX + 1)

_Static_assert(CAPTURE_MAX_BYTES <= MAX_CAPTURE_BYTES, "the kernel can pass on any capture");

tapvm_error *option_show(const char *text, void *member)
{
    return expression_parse_list(text, &((struct value_plan *)member)->shown);
}

tapvm_error *option_where(const char *text, void *member)
{
    struct value_plan *plan = member;
    if (plan->conditions.count == MAX_CONDITIONS)
        return usage_error("there may be at most %d conditions", MAX_CONDITIONS);
    if (!ARRAY_PUSH(&plan->conditions, (struct condition){0}))
        return error_out_of_memory();
    struct condition *condition = &plan->conditions.items[plan->conditions.count - 1];
    tapvm_error *error = condition_parse(text, condition);
    struct value_test test;
    return error ? error : value_test_make(condition, &test);
}

tapvm_error *option_key(const char *text, void *member)
{
    struct value_plan *plan = member;
    return plan->key ? usage_error("there may be only one key")
                     : expression_parse(text, &plan->key);
}

bool value_plan_is_empty(const struct value_plan *plan)
{
    return !plan->shown.count && !plan->conditions.count && !plan->key && !plan->wants_stack;
}

bool value_plan_needs_scope(const struct value_plan *plan)
{
    bool needs = expression_needs_scope(plan->key);
    for (size_t i = 0; i < plan->shown.count; i++)
        needs |= expression_needs_scope(plan->shown.items[i]);
    for (size_t i = 0; i < plan->conditions.count; i++)
        needs |= expression_needs_scope(plan->conditions.items[i].expression);
    return needs;
}

void value_plan_free(struct value_plan *plan)
{
    for (size_t i = 0; i < plan->shown.count; i++)
        expression_free(plan->shown.items[i]);
    for (size_t i = 0; i < plan->conditions.count; i++)
        condition_free(&plan->conditions.items[i]);
    for (size_t i = 0; i < plan->labels.count; i++)
        free(plan->labels.items[i].name);
    expression_free(plan->key);
    free(plan->shown.items);
    free(plan->conditions.items);
    free(plan->labels.items);
    *plan = (struct value_plan){0};
}

static bool is_same_label(const struct value_label *left, const struct value_label *right)
{
    return left->decode == right->decode && left->context == right->context &&
           left->hides_null == right->hides_null &&
           left->is_parameter_names == right->is_parameter_names &&
           (left->name && right->name ? strcmp(left->name, right->name) == 0
                                      : left->name == right->name);
}

tapvm_error *value_compiler_show(struct value_compiler *compiler, uint8_t step,
                                 struct value_label label)
{
    struct value_plan *plan = compiler->plan;
    size_t index = 0;
    while (index < plan->labels.count && !is_same_label(&plan->labels.items[index], &label))
        index++;
    if (index == MAX_LABELS)
        return tapvm_error_new(TAPVM_ERROR_LIMIT, "the values have over %d names; narrow --filter",
                               MAX_LABELS);
    if (index == plan->labels.count) {
        if (!ARRAY_RESERVE(&plan->labels, index + 1) ||
            (label.name && !(label.name = strdup(label.name))))
            return error_out_of_memory();
        plan->labels.items[plan->labels.count++] = label;
    }
    return capture_add_output(compiler->program, step, (uint16_t)index);
}

tapvm_error *value_compile(struct value_compiler *compiler, const struct expression *expression,
                           bool is_operand, uint8_t *step)
{
    const struct value_scope *scope = compiler->scope;
    struct capture_step made = {.n = expression->number};
    switch (expression->kind) {
    case EXPRESSION_NUMBER:
        made.op = CAPTURE_constant;
        return capture_add_step(compiler->program, made, step);
    case EXPRESSION_ARGUMENT:
        if (scope && scope->compiles_arguments)
            return scope->compile(compiler, expression, is_operand, step);
        made.op = CAPTURE_argument;
        return capture_add_step(compiler->program, made, step);
    case EXPRESSION_RESULT:
        if (scope && scope->compiles_result)
            return scope->compile(compiler, expression, is_operand, step);
        made.op = CAPTURE_result;
        return capture_add_step(compiler->program, made, step);
    case EXPRESSION_ADD:
        made.op = CAPTURE_add;
        break;
    case EXPRESSION_LOAD:
        made.op = CAPTURE_load;
        break;
    case EXPRESSION_STRING:
        made.op = expression->length ? CAPTURE_text : CAPTURE_string;
        break;
    case EXPRESSION_HEX:
        made.op = CAPTURE_bytes;
        break;
    default:
        return scope ? scope->compile(compiler, expression, is_operand, step)
                     : capture_add_step(compiler->program, (struct capture_step){0}, step);
    }
    if (is_operand && made.op != CAPTURE_add && made.op != CAPTURE_load)
        return expression_error(expression->source, expression->position,
                                "this gives text, where a number is needed");
    tapvm_error *error = value_compile(compiler, expression->operand, true, &made.a);
    if (!error && expression->length)
        error = value_compile(compiler, expression->length, true, &made.b);
    return error ? error : capture_add_step(compiler->program, made, step);
}

static tapvm_error *add_value(struct value_compiler *compiler, const struct expression *expression,
                              bool is_shown)
{
    if (expression->kind == EXPRESSION_ARGUMENTS)
        return compiler->scope ? compiler->scope->show_arguments(compiler) : NULL;
    uint8_t step;
    compiler->decode = NULL;
    compiler->decode_context = NULL;
    tapvm_error *error = value_compile(compiler, expression, false, &step);
    struct value_label label = {.name = is_shown ? expression->text : NULL,
                                .decode = compiler->decode,
                                .context = compiler->decode_context};
    return error ? error : value_compiler_show(compiler, step, label);
}

tapvm_error *value_plan_compile(struct value_plan *plan, const struct value_scope *scope,
                                struct capture_program *program)
{
    *program = (struct capture_program){.wants_stack = plan->wants_stack};
    struct value_compiler compiler = {.plan = plan, .scope = scope, .program = program};
    tapvm_error *error = NULL;
    for (size_t i = 0; !error && i < plan->conditions.count; i++)
        error = add_value(&compiler, plan->conditions.items[i].expression, false);
    if (!error && plan->key)
        error = add_value(&compiler, plan->key, false);
    for (size_t i = 0; !error && i < plan->shown.count; i++)
        error = add_value(&compiler, plan->shown.items[i], true);
    return error;
}

tapvm_error *value_plan_configure(const struct value_plan *plan, struct capture_settings *settings)
{
    settings->condition_count = (uint32_t)plan->conditions.count;
    settings->has_key = plan->key != NULL;
    tapvm_error *error = NULL;
    for (size_t i = 0; !error && i < plan->conditions.count; i++)
        error = value_test_make(&plan->conditions.items[i], &settings->tests[i]);
    return error;
}

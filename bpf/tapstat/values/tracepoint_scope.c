/* A value's name is its text in the guest's source, such as `cart->items`. */
#include "bpf/tapstat/values/tracepoint_scope.h"

#include "probes/base/error.h"
#include "probes/base/intern.h"
#include "vm/symbols/variables/name_list.h"

struct name_use {
    const struct expression *expression;
    bool is_settled; /* some tracepoint has it, or the user has been told */
};

struct site_scope {
    const struct tracepoint_site *site;
    struct tracepoint_names *names;
};

static bool is_same(const struct expression *left, const struct expression *right)
{
    if (!left || !right)
        return left == right;
    return left->kind == right->kind && left->number == right->number &&
           strcmp(left->name ? left->name : "", right->name ? right->name : "") == 0 &&
           is_same(left->operand, right->operand) && is_same(left->length, right->length);
}

static const struct tracepoint_value *find_value(const struct tracepoint_site *site,
                                                 const struct expression *expression)
{
    if (expression->kind == EXPRESSION_ARGUMENT)
        return (uint64_t)expression->number < site->value_count ? &site->values[expression->number]
                                                                : NULL;
    for (size_t i = 0; i < site->value_count; i++) {
        struct expression *name = NULL;
        tapvm_error *error = expression_parse(site->values[i].name, &name);
        bool is_found = !error && is_same(name, expression);
        tapvm_error_free(error);
        expression_free(name);
        if (is_found)
            return &site->values[i];
    }
    return NULL;
}

/* The steps of one value, each of which works on the one before. */
static tapvm_error *compile_value(struct capture_program *program,
                                  const struct tracepoint_value *value, bool is_operand,
                                  uint8_t *step)
{
    enum tracepoint_type type = value->type;
    struct capture_step chain[4] = {{.op = CAPTURE_argument, .n = value->argument},
                                    {.op = CAPTURE_cast,
                                     .n = type == TRACEPOINT_SIGNED  ? CAPTURE_I64
                                          : type == TRACEPOINT_FLOAT ? CAPTURE_F64
                                                                     : CAPTURE_U64}};
    size_t count = 2;
    tapvm_error *error = NULL;
    if (type == TRACEPOINT_STRING && !is_operand) {
        chain[count++].op = CAPTURE_nonzero;
        chain[count++].op = CAPTURE_string;
    } else if (type == TRACEPOINT_TEXT && !is_operand) {
        struct capture_step length = {.op = CAPTURE_argument, .n = value->argument + 1};
        chain[count].op = CAPTURE_text;
        error = capture_add_step(program, length, &chain[count++].b);
    }
    *step = 0;
    for (size_t i = 0; !error && i < count; i++) {
        chain[i].a = *step;
        error = capture_add_step(program, chain[i], step);
    }
    return error;
}

static tapvm_error *compile(struct value_compiler *compiler, const struct expression *expression,
                            bool is_operand, uint8_t *step)
{
    const struct site_scope *scope = compiler->scope->context;
    const struct tracepoint_value *value = find_value(scope->site, expression);
    struct name_use *use =
        set_add(&scope->names->uses, &expression, sizeof(struct expression *), sizeof *use);
    if (!use)
        return error_out_of_memory();
    use->is_settled |= value != NULL;
    return value ? compile_value(compiler->program, value, is_operand, step)
                 : capture_add_step(compiler->program, (struct capture_step){0}, step);
}

static tapvm_error *show_arguments(struct value_compiler *compiler)
{
    const struct tracepoint_site *site = ((struct site_scope *)compiler->scope->context)->site;
    tapvm_error *error = NULL;
    for (size_t i = 0; !error && i < site->value_count; i++) {
        uint8_t step;
        error = compile_value(compiler->program, &site->values[i], false, &step);
        if (!error)
            error = value_compiler_show(compiler, step,
                                        (struct value_label){.name = site->values[i].name});
    }
    return error;
}

tapvm_error *tracepoint_compile(struct value_plan *plan, const struct tracepoint_site *site,
                                struct tracepoint_names *names, struct capture_program *program)
{
    for (size_t i = 0; i < site->value_count; i++)
        if (!intern(&names->existing, site->values[i].name))
            return error_out_of_memory();
    struct value_scope scope = {.context = &(struct site_scope){site, names},
                                .compile = compile,
                                .compiles_arguments = true,
                                .compiles_result = true,
                                .show_arguments = show_arguments};
    return value_plan_compile(plan, &scope, program);
}

tapvm_error *tracepoint_names_judge(struct tracepoint_names *names)
{
    for (size_t i = 0; i < names->uses.count; i++) {
        struct name_use *use = names->uses.items[i];
        if (use->is_settled)
            continue;
        use->is_settled = true;
        struct name_list list = {0};
        for (size_t j = 0; j < names->existing.count; j++)
            name_list_add(&list, NULL, names->existing.items[j]);
        return expression_error(use->expression->source, use->expression->position,
                                "no selected tracepoint has this value; they have %s",
                                name_list_text(&list));
    }
    return NULL;
}

void tracepoint_names_clear(struct tracepoint_names *names)
{
    set_clear(&names->uses);
    set_clear(&names->existing);
}

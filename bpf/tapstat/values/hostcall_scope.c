/*
 * The kernel has one test for a condition, but a constant such as `end` is another number in each
 * version of WASI. So a program gives the difference from it, and the kernel compares that with 0.
 */
#include "bpf/tapstat/values/hostcall_scope.h"

#include "bpf/programs/calls.h"
#include "bpf/tapstat/values/preview2_functions.h"
#include "bpf/tapstat/values/value_output.h"
#include "bpf/tapstat/values/value_test.h"
#include "bpf/tapstat/values/wasi_parameters.h"
#include "probes/base/error.h"
#include "probes/base/text.h"
#include "probes/control/protocol.h"

#include <ctype.h>
#include <inttypes.h>

/* The rest of the request is for the common program and the filters. */
#define MAX_PROGRAMS_BYTES (CONTROL_MAX_REQUEST_BYTES - 4096)

#define LIFTED_RESULT "result"

struct hostcall_scope {
    const struct filter *filter;
    const struct wasi_signature *function; /* NULL for the embedder's, and a component's */
    bool is_preview0;
    /* By condition: whether it names a flag or a choice, and whether any call can pass it. */
    bool is_symbolic[MAX_CONDITIONS], is_known[MAX_CONDITIONS];
    const struct wasi_type *types[MAX_CONDITIONS]; /* to which its constant may be foreign */
};

/* Decoding */

static unsigned name_count(const struct wasi_type *type)
{
    unsigned count = 0;
    while (type->names[count])
        count++;
    return count;
}

static void print_flags(const struct wasi_type *type, uint64_t bits, FILE *file)
{
    const char *separator = "";
    for (unsigned bit = 0; type->names[bit]; bit++) {
        if (bits >> bit & 1) {
            fprintf(file, "%s%s", separator, type->names[bit]);
            separator = "|";
        }
    }
    uint64_t unnamed = bits >> name_count(type) << name_count(type);
    if (unnamed || !bits)
        fprintf(file, "%s%#" PRIx64, separator, unnamed);
}

static json_t *decode_flags(const void *type, const struct tapvm_usdt_capture *capture,
                            const struct tapvm_usdt_captured *value)
{
    (void)capture;
    char text[1024] = "";
    FILE *file = fmemopen(text, sizeof text - 1, "w");
    if (!file)
        return NULL;
    /* C libraries ask for nearly all of the rights, so what they leave out says more. */
    unsigned count = name_count(type);
    uint64_t missing = ~value->bits & ((UINT64_C(1) << count) - 1);
    if (count <= 16 || value->bits >> count || __builtin_popcountll(missing) * 2U >= count) {
        print_flags(type, value->bits, file);
    } else if (missing) {
        fputs("all&~(", file);
        print_flags(type, missing, file);
        fputc(')', file);
    } else {
        fputs("all", file);
    }
    fclose(file);
    return json_string(text);
}

static json_t *decode_choice(const void *context, const struct tapvm_usdt_capture *capture,
                             const struct tapvm_usdt_captured *value)
{
    const struct wasi_type *type = context;
    return value->bits < name_count(type) ? json_string(type->names[value->bits])
                                          : captured_json(capture, value);
}

/* Parameters */

/* `argument` gets the index of its first WebAssembly parameter. */
static const struct wasi_parameter *find_parameter(const struct wasi_signature *function,
                                                   const char *name, int64_t *argument)
{
    *argument = 0;
    for (size_t i = 0; function && function->parameters[i].name; i++) {
        if (strcmp(function->parameters[i].name, name) == 0)
            return &function->parameters[i];
        *argument += function->parameters[i].type->form == WASI_STRING ? 2 : 1;
    }
    return NULL;
}

static const struct wasi_type *type_of(const struct hostcall_scope *scope,
                                       const struct wasi_parameter *parameter)
{
    const struct wasi_type *type = parameter->type;
    return scope->is_preview0 && type->in_preview0 ? type->in_preview0 : type;
}

/* Adds steps until one fails, so that a series of them needs one check at its end. */
struct builder {
    struct value_compiler *compiler;
    struct hostcall_scope *scope;
    tapvm_error *error;
};

static uint8_t add(struct builder *builder, enum capture_op op, uint8_t a, uint8_t b, int64_t n)
{
    uint8_t index = 0;
    struct capture_step step = {.op = op, .a = a, .b = b, .n = n};
    if (!builder->error)
        builder->error = capture_add_step(builder->compiler->program, step, &index);
    return index;
}

static uint8_t on_success(struct builder *builder, uint8_t step)
{
    return add(builder, CAPTURE_unless, step, add(builder, CAPTURE_result, 0, 0, 0), 0);
}

/* For text, that is its address. */
static uint8_t add_number(struct builder *builder, const char *name)
{
    int64_t index;
    const struct wasi_type *type = find_parameter(builder->scope->function, name, &index)->type;
    uint8_t argument = add(builder, CAPTURE_argument, 0, 0, index);
    return type->is_result
               ? add(builder, CAPTURE_load, on_success(builder, argument), 0, type->scalar)
               : add(builder, CAPTURE_cast, argument, 0, type->scalar);
}

/* Sets the compiler's decoder. */
static uint8_t add_decoded(struct builder *builder, const char *name)
{
    int64_t index;
    const struct wasi_parameter *parameter = find_parameter(builder->scope->function, name, &index);
    const struct wasi_type *type = type_of(builder->scope, parameter);
    builder->compiler->decode = type->form == WASI_FLAGS    ? decode_flags
                                : type->form == WASI_CHOICE ? decode_choice
                                                            : NULL;
    builder->compiler->decode_context = type->names ? type : NULL;
    uint8_t number = add_number(builder, name);
    switch (type->form) {
    case WASI_DESCRIPTOR:
        return add(builder, CAPTURE_file, number, 0, 1);
    case WASI_STRING:
        return add(builder, CAPTURE_text, number, add(builder, CAPTURE_argument, 0, 0, index + 1),
                   0);
    case WASI_TEXT:
    case WASI_VECTOR: {
        uint8_t address = on_success(builder, number);
        return add(builder, type->form == WASI_TEXT ? CAPTURE_text : CAPTURE_gather, address,
                   add_number(builder, parameter->length), 0);
    }
    default:
        return number;
    }
}

static void show(struct builder *builder, enum capture_op op, int64_t n, struct value_label label)
{
    uint8_t step = add(builder, op, 0, 0, n);
    if (!builder->error)
        builder->error = value_compiler_show(builder->compiler, step, label);
}

/* Only the VM knows the parameters of an embedder's function, or of a component's. */
static void show_unknown_arguments(struct builder *builder)
{
    show(builder, CAPTURE_argument, CAPTURE_PARAMETER_NAMES,
         (struct value_label){.is_parameter_names = true});
    for (int i = 0; i < TAPVM_USDT_MAX_VALUES; i++) {
        char name[sizeof "arg-2147483648"];
        snprintf(name, sizeof name, "arg%d", i);
        show(builder, CAPTURE_argument, i, (struct value_label){.name = name, .hides_null = true});
    }
    show(builder, CAPTURE_result, CAPTURE_LIFTED_RESULT,
         (struct value_label){.name = (char[]){LIFTED_RESULT}, .hides_null = true});
}

static tapvm_error *show_arguments(struct value_compiler *compiler)
{
    struct builder builder = {compiler, compiler->scope->context, NULL};
    const struct wasi_signature *function = builder.scope->function;
    if (!function)
        show_unknown_arguments(&builder);
    for (size_t i = 0; function && !builder.error && function->parameters[i].name; i++) {
        const char *name = function->parameters[i].name;
        uint8_t step = add_decoded(&builder, name);
        struct value_label label = {
            .name = (char *)name, .decode = compiler->decode, .context = compiler->decode_context};
        if (!builder.error)
            builder.error = value_compiler_show(compiler, step, label);
    }
    return builder.error;
}

/* Conditions */

static bool compares_with_a_name(const struct condition *condition)
{
    const char *text = condition->constant;
    if (condition->comparison == IS_MATCHED)
        return true;
    return condition->is_quoted ||
           (!isdigit((unsigned char)text[strspn(text, "+-")]) && strcmp(text, "null") != 0);
}

/* A choice's name, or flags with `|` between them. */
static bool parse_names(const struct wasi_type *type, const char *text, uint64_t *number)
{
    *number = 0;
    for (const char *word = text;; word++) {
        size_t size = type->form == WASI_FLAGS ? strcspn(word, "|") : strlen(word);
        unsigned i = 0;
        while (type->names[i] && !text_is_word(word, size, type->names[i]))
            i++;
        if (!type->names[i])
            return false;
        *number |= type->form == WASI_FLAGS ? UINT64_C(1) << i : i;
        word += size;
        if (!*word)
            return true;
    }
}

static uint64_t matching_flags(struct builder *builder, const struct wasi_type *type,
                               const char *text)
{
    struct filter *filter = NULL;
    if (!builder->error)
        builder->error = filter_parse(text, &filter);
    uint64_t mask = 0;
    for (unsigned bit = 0; type->names[bit]; bit++)
        mask |= (uint64_t)filter_matches(filter, type->names[bit]) << bit;
    filter_free(filter);
    return mask;
}

static uint8_t add_difference(struct builder *builder, size_t index, const struct wasi_type *type,
                              uint8_t step)
{
    const struct condition *condition = &builder->compiler->plan->conditions.items[index];
    struct hostcall_scope *scope = builder->scope;
    scope->is_symbolic[index] = true;
    scope->types[index] = type;
    bool is_matched = condition->comparison == IS_MATCHED;
    uint64_t number = 0;
    if (is_matched && type->form == WASI_FLAGS)
        number = matching_flags(builder, type, condition->constant);
    if (is_matched ? !number : !parse_names(type, condition->constant, &number))
        return add(builder, CAPTURE_null, 0, 0, 0);
    scope->is_known[index] = true;
    return is_matched ? add(builder, CAPTURE_mask, step, 0, (int64_t)number)
                      : add(builder, CAPTURE_add, step, 0, -(int64_t)number);
}

static uint8_t add_tested(struct builder *builder, size_t index,
                          const struct wasi_parameter *parameter)
{
    const struct condition *condition = &builder->compiler->plan->conditions.items[index];
    const struct wasi_type *type = type_of(builder->scope, parameter);
    bool is_text = type->form == WASI_STRING || parameter->length;
    builder->scope->is_known[index] |= is_text || type->form == WASI_DESCRIPTOR;
    if (is_text)
        return add_decoded(builder, parameter->name);
    uint8_t number = add_number(builder, parameter->name);
    if (!compares_with_a_name(condition))
        return number;
    if (type->names)
        return add_difference(builder, index, type, number);
    if (type->form == WASI_DESCRIPTOR)
        return add(builder, CAPTURE_file, number, 0, 0);
    /* The same name may be text in another function. */
    builder->scope->types[index] = type;
    return add(builder, CAPTURE_null, 0, 0, 0);
}

static tapvm_error *refuse_constant(const struct condition *condition, const struct wasi_type *type)
{
    const struct expression *expression = condition->expression;
    if (!type->names)
        return expression_error(expression->source, condition->position, "'%s' is a number",
                                expression->text);
    if (type->form == WASI_CHOICE && condition->comparison == IS_MATCHED)
        return expression_error(expression->source, condition->position,
                                "~ is for text and flags; use == or !=");
    tapvm_error *error = expression_error(expression->source, condition->position,
                                          "'%s' has no such value", expression->text);
    char names[1024] = "";
    for (size_t i = 0, size = 0; type->names[i] && size < sizeof names; i++)
        size += (size_t)snprintf(names + size, sizeof names - size, "%s%s", i ? ", " : "",
                                 type->names[i]);
    return error_suffix(error, "there are %s", names);
}

static tapvm_error *configure(const struct hostcall_scope *scope, const struct value_plan *plan,
                              struct capture_settings *settings)
{
    tapvm_error *error = value_plan_configure(plan, settings);
    for (size_t i = 0; !error && i < plan->conditions.count; i++) {
        const struct condition *condition = &plan->conditions.items[i];
        if (scope->types[i] && !scope->is_known[i])
            return refuse_constant(condition, scope->types[i]);
        if (!scope->is_symbolic[i])
            continue;
        struct condition with_zero = {
            .expression = condition->expression,
            .comparison = condition->comparison == IS_EQUAL ? IS_EQUAL : IS_NOT_EQUAL,
            .constant = (char[]){"0"},
            .constant_size = 1};
        error = value_test_make(&with_zero, &settings->tests[i]);
    }
    return error;
}

/* Names */

/* Adds it to a list that starts with ", ". */
static void list_once(char *names, size_t most, const char *name)
{
    char item[64];
    snprintf(item, sizeof item, ", %s, ", name);
    size_t size = strlen(names);
    if (!strstr(names, item))
        snprintf(names + size, most - size, "%s", item + 2);
}

static tapvm_error *check_name(const struct filter *filter, const struct expression *expression)
{
    char names[1024] = ", ";
    for (size_t i = 0; i < WASI_SIGNATURE_COUNT; i++) {
        const struct wasi_signature *function = &WASI_SIGNATURES[i];
        if (!filter_matches(filter, function->name))
            continue;
        for (const struct wasi_parameter *known = function->parameters; known->name; known++) {
            if (strcmp(known->name, expression->name) == 0)
                return NULL;
            list_once(names, sizeof names, known->name);
        }
    }
    bool lists_preview2 = !names[2];
    for (const struct preview2_function *row = PREVIEW2_FUNCTIONS; row->name; row++) {
        if (!filter_matches(filter, row->name))
            continue;
        for (const char *const *known = row->parameters; *known; known++) {
            if (strcmp(*known, expression->name) == 0)
                return NULL;
            if (lists_preview2)
                list_once(names, sizeof names, *known);
        }
    }
    tapvm_error *error = expression_error(expression->source, expression->position,
                                          "no WASI function%s has a parameter '%s'",
                                          filter ? " that --filter matches" : "", expression->name);
    return error_suffix(error, "there are %sand arg0, arg1 and so on",
                        names[2] ? names + 2 : "ret, ");
}

/* An embedder's result is no error number, so it equals no error's name. */
static uint8_t if_lifted(struct builder *builder, uint8_t step)
{
    return add(builder, CAPTURE_unless, step,
               add(builder, CAPTURE_argument, 0, 0, CAPTURE_LIFTED_ZERO), 0);
}

static tapvm_error *compile(struct value_compiler *compiler, const struct expression *expression,
                            bool is_operand, uint8_t *step)
{
    struct builder builder = {compiler, compiler->scope->context, NULL};
    const struct value_plan *plan = compiler->plan;
    size_t condition = 0;
    while (condition < plan->conditions.count &&
           plan->conditions.items[condition].expression != expression)
        condition++;
    bool is_tested = condition < plan->conditions.count;
    const struct wasi_signature *function = builder.scope->function;

    if (expression->kind == EXPRESSION_RESULT) {
        bool is_named = is_tested && compares_with_a_name(&plan->conditions.items[condition]);
        *step = add(&builder, CAPTURE_result, 0, 0, 0);
        if (is_named && !function)
            *step = if_lifted(&builder, *step);
        if (is_named)
            *step = add_difference(&builder, condition, &WASI_ERRNO, *step);
        return builder.error;
    }
    if (expression->kind != EXPRESSION_NAME)
        return expression_error(expression->source, expression->position,
                                "a host call's parameters have no members or elements; read "
                                "memory with u32() and the like");
    int64_t index;
    const struct wasi_parameter *parameter = find_parameter(function, expression->name, &index);
    /* That test is for a difference of numbers, where a component has text. */
    if (!function && is_tested && builder.scope->is_symbolic[condition])
        return capture_add_step(compiler->program, (struct capture_step){.op = CAPTURE_null}, step);
    if (!function) {
        bool is_result = strcmp(expression->name, LIFTED_RESULT) == 0;
        builder.error = is_result ? NULL : check_name(builder.scope->filter, expression);
        *step = is_result ? add(&builder, CAPTURE_result, 0, 0, CAPTURE_LIFTED_RESULT)
                          : add(&builder, CAPTURE_argument, 0, 0,
                                capture_parameter_named(expression->name));
        return builder.error;
    }
    *step = !parameter   ? add(&builder, CAPTURE_null, 0, 0, 0)
            : is_operand ? add_number(&builder, parameter->name)
            : is_tested  ? add_tested(&builder, condition, parameter)
                         : add_decoded(&builder, parameter->name);
    return builder.error;
}

/* Programs */

/* Imports whose programs are equal share an item, which keeps the request small. */
static bool add_import(json_t *imports, const char *module, const char *name, json_t *program)
{
    size_t i = 0;
    while (i < json_array_size(imports) &&
           !json_equal(json_object_get(json_array_get(imports, i), "program"), program))
        i++;
    if (i == json_array_size(imports))
        json_array_append_new(imports, json_pack("{sO s[]}", "program", program, "imports"));
    json_decref(program);
    return json_array_append_new(json_object_get(json_array_get(imports, i), "imports"),
                                 json_pack("[ss]", module, name)) == 0;
}

tapvm_error *hostcall_programs(struct value_plan *plan, const struct filter *filter,
                               struct capture_settings *settings, struct capture_program *common,
                               json_t **imports)
{
    struct hostcall_scope scope = {.filter = filter};
    const struct value_scope names = {.context = &scope,
                                      .compile = compile,
                                      .compiles_result = true,
                                      .show_arguments = show_arguments};
    *imports = json_array();
    tapvm_error *error =
        *imports ? value_plan_compile(plan, &names, common) : error_out_of_memory();
    for (size_t i = 0; !error && i < 2 * WASI_SIGNATURE_COUNT; i++) {
        scope.function = &WASI_SIGNATURES[i / 2];
        scope.is_preview0 = i % 2;
        if (!filter_matches(filter, scope.function->name))
            continue;
        struct capture_program program;
        error = value_plan_compile(plan, &names, &program);
        if (!error && !add_import(*imports, scope.is_preview0 ? OLD_WASI_MODULE : WASI_MODULE,
                                  scope.function->name, capture_program_json(&program)))
            error = error_out_of_memory();
    }
    /* Once more, now that it is known which conditions are symbolic. */
    scope.function = NULL;
    if (!error)
        error = value_plan_compile(plan, &names, common);
    if (!error && json_dumpb(*imports, NULL, 0, JSON_COMPACT) > MAX_PROGRAMS_BYTES)
        error = usage_error("these values are too many to ask of so many WASI functions; ask for "
                            "fewer, or narrow --filter");
    if (!error)
        error = configure(&scope, plan, settings);
    if (error) {
        json_decref(*imports);
        *imports = NULL;
    }
    return error;
}

tapvm_error *hostcall_filter_check(const struct filter *filter)
{
    struct filter_survey survey = {.filter = filter};
    for (size_t i = 0; i < WASI_SIGNATURE_COUNT; i++)
        filter_survey_add(&survey, WASI_SIGNATURES[i].name);
    for (const struct preview2_function *row = PREVIEW2_FUNCTIONS; row->name; row++)
        filter_survey_add(&survey, row->name);
    return filter_survey_finish(&survey, "WASI function");
}

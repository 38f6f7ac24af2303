/*
 * What each command of a spec script means.
 * https://github.com/WebAssembly/wabt/blob/main/docs/wast2json.md
 * `wasm-tools json-from-wast` writes the same form, with a few more commands.
 */
#include "tests/conformance/spec_script.h"

#include <stdio.h>
#include <string.h>
#include <tapvm/tracer.h>

#include "probes/base/array.h"
#include "tests/conformance/spec_stale.h"
#include "tests/conformance/spec_value.h"

#define MAX_VALUES 1000

struct script {
    tapvm_engine *engine;
    tapvm_store *store;
    json_t *instances;   /* pointers as integers, by name; "" is the latest */
    json_t *definitions; /* the file of each module that is not instantiated at once, likewise */
    tapvm_value arguments[MAX_VALUES], results[MAX_VALUES];
    size_t result_count;
};

static void note_warning(void *tally, const char *message)
{
    printf("%s\n", message);
    ((struct tally *)tally)->compiler_faults++;
}

static void note_compilation(void *data, const tapvm_compilation *event)
{
    struct tally *tally = data;
    tally->compilations += event->event == TAPVM_COMPILE_DONE;
    tally->deoptimisations += event->event == TAPVM_COMPILE_DEOPT;
    if (event->event != TAPVM_COMPILE_FAILED)
        return;
    printf("cannot compile %s: %s\n", tapvm_function_name(event->function), event->reason);
    tally->compiler_faults++;
}

static tapvm_error *make_engine(tapvm_tiering tiering, struct tally *tally, tapvm_engine **engine)
{
    tapvm_engine_options options = {.size = sizeof options,
                                    .tiering = tiering,
                                    .on_warning = note_warning,
                                    .warning_data = tally};
    tapvm_error *error = tapvm_engine_new(&options, engine);
    if (error || !TAPVM_PROBES)
        return error;
    tapvm_tracer_options listener = {
        .size = sizeof listener, .data = tally, .on_compilation = note_compilation};
    tapvm_tracer *tracer; /* it ends with the engine */
    return tapvm_tracer_attach(tapvm_engine_instrumenter(*engine), &listener, &tracer);
}

#define failure(...) tapvm_error_new(TAPVM_ERROR_USAGE, __VA_ARGS__)

/* A module that was quoted as text has a binary too, if it is well-formed. */
static const char *binary_of(const json_t *command)
{
    bool is_text = strcmp(text_at(command, "module_type"), "text") == 0;
    return text_at(command, is_text ? "binary_filename" : "filename");
}

static tapvm_error *try_loading(struct script *script, const json_t *command)
{
    tapvm_module *module;
    tapvm_error *error = tapvm_module_load(script->engine, binary_of(command), &module);
    if (!error)
        tapvm_module_free(module);
    return error;
}

static tapvm_error *instantiate(struct script *script, const char *file, tapvm_instance **instance)
{
    tapvm_module *module;
    tapvm_error *error = tapvm_module_load(script->engine, file, &module);
    if (error)
        return error;
    error = tapvm_instantiate(script->store, module, instance);
    tapvm_module_free(module);
    return error;
}

static tapvm_error *try_instantiating(struct script *script, const json_t *command)
{
    tapvm_instance *instance;
    return instantiate(script, binary_of(command), &instance);
}

static tapvm_instance *find_instance(const struct script *script, const char *name)
{
    json_int_t address = json_integer_value(json_object_get(script->instances, name));
    return (tapvm_instance *)(intptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
}

static tapvm_error *add_instance(struct script *script, const char *file, const char *name)
{
    tapvm_instance *instance = NULL;
    tapvm_error *error = instantiate(script, file, &instance);
    json_int_t address = error ? 0 : (intptr_t)instance;
    json_object_set_new(script->instances, "", json_integer(address));
    json_object_set_new(script->instances, name, json_integer(address));
    return error;
}

static tapvm_error *run_module(struct script *script, const json_t *command)
{
    return add_instance(script, binary_of(command), text_at(command, "name"));
}

static tapvm_error *run_definition(struct script *script, const json_t *command)
{
    json_t *file = json_string(binary_of(command));
    json_object_set(script->definitions, "", file);
    json_object_set_new(script->definitions, text_at(command, "name"), file);
    return try_loading(script, command);
}

static tapvm_error *run_instance(struct script *script, const json_t *command)
{
    return add_instance(script, text_at(script->definitions, text_at(command, "module")),
                        text_at(command, "instance"));
}

static tapvm_error *run_register(struct script *script, const json_t *command)
{
    tapvm_instance *instance = find_instance(script, text_at(command, "name"));
    if (!instance)
        return failure("its module did not load");
    return tapvm_store_define_instance(script->store, text_at(command, "as"), instance);
}

static tapvm_error *invoke(struct script *script, tapvm_callable *callable, const json_t *arguments)
{
    size_t count = json_array_size(arguments);
    const tapvm_signature *signature = tapvm_callable_signature(callable);
    if (count != signature->parameter_count)
        return failure("it takes %u arguments", signature->parameter_count);
    for (size_t i = 0; i < count; i++) {
        tapvm_error *error = spec_value_parse(script->store, json_array_get(arguments, i),
                                              signature->parameters[i], &script->arguments[i]);
        if (error)
            return error;
    }
    script->result_count = signature->result_count;
    return tapvm_call(callable, script->arguments, count, script->results, script->result_count);
}

static tapvm_error *run_action(struct script *script, const json_t *command)
{
    const json_t *action = json_object_get(command, "action");
    tapvm_instance *instance = find_instance(script, text_at(action, "module"));
    if (!instance)
        return failure("its module did not load");
    const char *field = text_at(action, "field");
    size_t field_size = json_string_length(json_object_get(action, "field"));
    if (strcmp(text_at(action, "type"), "get") == 0) {
        script->result_count = 1;
        bool is_found = tapvm_instance_global(instance, field, field_size, &script->results[0]);
        return is_found ? NULL : failure("no such global");
    }
    tapvm_callable *callable = tapvm_instance_function(instance, field, field_size);
    return callable ? invoke(script, callable, json_object_get(action, "args"))
                    : failure("no such function");
}

static tapvm_error *run_assert_return(struct script *script, const json_t *command)
{
    const json_t *expected = json_object_get(command, "expected");
    tapvm_error *error = run_action(script, command);
    if (!error && script->result_count != json_array_size(expected))
        return failure("expected %zu results, got %zu", json_array_size(expected),
                       script->result_count);
    for (size_t i = 0; i < script->result_count && !error; i++)
        error = spec_value_check(script->store, json_array_get(expected, i), &script->results[i]);
    return error;
}

static bool is_the_trap(const tapvm_error *error, const char *text)
{
    return tapvm_error_kind_of(error) == TAPVM_ERROR_TRAP &&
           strncmp(tapvm_error_message(error), text, strlen(text)) == 0;
}

static bool is_uncaught(const tapvm_error *error, const char *text)
{
    (void)text;
    return tapvm_error_kind_of(error) == TAPVM_ERROR_EXCEPTION;
}

static bool is_unlinkable(const tapvm_error *error, const char *text)
{
    (void)text;
    return tapvm_error_kind_of(error) == TAPVM_ERROR_LINK;
}

static bool is_malformed(const tapvm_error *error, const char *text)
{
    (void)text;
    return tapvm_error_kind_of(error) == TAPVM_ERROR_MALFORMED;
}

static bool is_invalid(const tapvm_error *error, const char *text)
{
    (void)text;
    return tapvm_error_kind_of(error) == TAPVM_ERROR_INVALID;
}

static const struct command_type {
    const char *name;
    tapvm_error *(*run)(struct script *script, const json_t *command);
    /* NULL for a command that must succeed. `text` is the suite's wording of the error. */
    bool (*is_expected)(const tapvm_error *error, const char *text);
} command_types[] = {
    {"module", run_module, NULL},
    {"module_definition", run_definition, NULL},
    {"module_instance", run_instance, NULL},
    {"register", run_register, NULL},
    {"action", run_action, NULL},
    {"assert_return", run_assert_return, NULL},
    {"assert_trap", run_action, is_the_trap},
    {"assert_exception", run_action, is_uncaught},
    {"assert_exhaustion", run_action, is_the_trap},
    {"assert_malformed", try_loading, is_malformed},
    {"assert_invalid", try_loading, is_invalid},
    {"assert_unlinkable", try_instantiating, is_unlinkable},
    {"assert_uninstantiable", try_instantiating, is_the_trap},
};

static tapvm_error *judge(const struct command_type *type, const char *text, tapvm_error *error)
{
    if (!type->is_expected)
        return error;
    if (!error)
        return failure("expected '%s', but it succeeded", text);
    tapvm_error *verdict = type->is_expected(error, text)
                               ? NULL
                               : failure("expected '%s', got '%s' (error kind %d)", text,
                                         tapvm_error_message(error), tapvm_error_kind_of(error));
    tapvm_error_free(error);
    return verdict;
}

static tapvm_error *run_command(struct script *script, const json_t *command)
{
    for (const struct command_type *type = command_types;
         type < command_types + COUNT_OF(command_types); type++)
        if (strcmp(type->name, text_at(command, "type")) == 0)
            return judge(type, text_at(command, "text"), type->run(script, command));
    return failure("unknown command");
}

static void run_commands(struct script *script, const char *path, const json_t *commands,
                         struct tally *tally)
{
    for (size_t i = 0; i < json_array_size(commands); i++) {
        const json_t *command = json_array_get(commands, i);
        json_int_t line = json_integer_value(json_object_get(command, "line"));
        bool is_only_text = json_object_get(command, "filename") && !*binary_of(command);
        if (is_only_text || (json_object_get(command, "text") && spec_is_stale(path, line))) {
            tally->skipped++;
            continue;
        }
        tapvm_error *error = run_command(script, command);
        if (error)
            printf("%s:%lld: %s: %s\n", path, line, text_at(command, "type"),
                   tapvm_error_message(error));
        ++*(error ? &tally->failed : &tally->passed);
        tapvm_error_free(error);
    }
}

/* What the text of the spectest module cannot say to wat2wasm. */
static tapvm_error *define_newer_items(tapvm_store *store)
{
    tapvm_extern table = {.kind = TAPVM_EXTERN_TABLE}, memory = {.kind = TAPVM_EXTERN_MEMORY};
    tapvm_extern_type type = {.kind = TAPVM_EXTERN_TABLE,
                              .type = TAPVM_FUNCREF,
                              .limits = {.min = 10, .max = 20, .has_max = true, .is_64_bit = true}};
    tapvm_limits shared = {.min = 1, .max = 2, .has_max = true, .is_shared = true};
    tapvm_error *error = tapvm_table_new(store, &type, NULL, &table.table);
    if (!error)
        error = tapvm_memory_new(store, &shared, &memory.memory);
    if (!error)
        error = tapvm_store_define(store, "spectest", "table64", table);
    return error ? error : tapvm_store_define(store, "spectest", "shared_memory", memory);
}

static tapvm_error *set_up(struct script *script, const char *spectest)
{
    tapvm_instance *instance = NULL;
    tapvm_error *error = tapvm_store_new(script->engine, NULL, &script->store);
    if (!error)
        error = define_newer_items(script->store);
    if (!error)
        error = instantiate(script, spectest, &instance);
    return error ? error : tapvm_store_define_instance(script->store, "spectest", instance);
}

tapvm_error *spec_script_run(const char *path, const json_t *commands, const char *spectest,
                             tapvm_tiering tiering, struct tally *tally)
{
    struct script script = {.instances = json_object(), .definitions = json_object()};
    tapvm_error *error = make_engine(tiering, tally, &script.engine);
    if (!error)
        error = set_up(&script, spectest);
    if (!error)
        run_commands(&script, path, commands, tally);
    if (script.store)
        tapvm_store_free(script.store);
    if (script.engine)
        tapvm_engine_free(script.engine);
    json_decref(script.instances);
    json_decref(script.definitions);
    return error;
}

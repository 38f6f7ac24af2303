/*
 * Carries out the commands of one component script, which component_suite.py gives it as JSON.
 * For each it prints a line: "passed", "failed" or "skipped", and then the reason.
 */
#include <err.h>
#include <stdio.h>
#include <strings.h>

#include "probes/base/error.h"
#include "tests/conformance/component/script_host.h"
#include "tests/conformance/component/script_value.h"
#include "vm/component/component.h"
#include "vm/decode/module_reading.h"

/* A component or an instance that the script has made, or tried to. */
struct subject {
    const char *name;
    tapvm_component *component; /* an instance of a definition shares that one's */
    bool is_definition, owns_component, is_linked;
    tapvm_store *store;
    struct component_instance *instance;
    char *skip; /* why it, and so all that uses it, is skipped */
};

struct runner {
    tapvm_engine *engine;
    struct subject *subjects; /* one for each command */
    size_t subject_count;
};

static const char *text_at(const json_t *command, const char *key)
{
    const char *text = json_string_value(json_object_get(command, key));
    return text ? text : "";
}

static bool has_text(const json_t *command, const char *key, const char *text)
{
    return strcmp(text_at(command, key), text) == 0;
}

static void skip(struct subject *subject, const char *reason)
{
    if (!(subject->skip = strdup(reason)))
        err(EXIT_FAILURE, "a reason to skip");
}

/* Without a name it is the last. */
static struct subject *find_subject(const struct runner *runner, const char *name,
                                    bool is_definition)
{
    for (size_t i = runner->subject_count; i-- > 0;) {
        struct subject *subject = &runner->subjects[i];
        if (subject->name && subject->is_definition == is_definition &&
            (!*name || strcmp(name, subject->name) == 0))
            return subject;
    }
    return NULL;
}

static tapvm_error *load(const struct runner *runner, const char *path, struct subject *subject)
{
    uint8_t *bytes;
    size_t size;
    tapvm_error *error = wasm_file_read(path, &bytes, &size);
    if (error)
        return error;
    error = component_parse(runner->engine, "script", bytes, size, NULL, &subject->component);
    free(bytes);
    subject->owns_component = !error;
    if (!error || tapvm_error_kind_of(error) != TAPVM_ERROR_UNSUPPORTED)
        return error;
    /* Without the place, so that reasons can be counted. */
    const char *message = tapvm_error_message(error), *needs = strstr(message, "needs ");
    skip(subject, needs ? needs : message);
    tapvm_error_free(error);
    return NULL;
}

static tapvm_error *instantiate(const struct runner *runner, struct subject *definition,
                                struct subject *subject)
{
    subject->component = definition->component;
    if (component_wasm(subject->component)->obstacle) {
        skip(subject, "it imports a module or a component from its host");
        return NULL;
    }
    tapvm_error *error =
        definition->is_linked ? NULL : component_link(subject->component, script_host);
    definition->is_linked = !error;
    if (!error)
        error = tapvm_store_new(runner->engine, NULL, &subject->store);
    return error ? error
                 : component_instantiate(subject->component, subject->store, NULL,
                                         &subject->instance);
}

static tapvm_error *invoke(const struct subject *target, const json_t *command)
{
    const struct component_function *function;
    tapvm_error *error =
        component_find_export(target->component, "", text_at(command, "function"), NULL, &function);
    if (error)
        return error;
    const struct component_type *type = function->type;
    const json_t *results = json_object_get(command, "results");
    struct wit_value arguments, expected, result;
    if (!script_value_read(type, json_object_get(command, "arguments"), &arguments))
        return usage_error("the arguments do not fit the function");
    error = component_invoke(target->instance, function, arguments.items, &result);
    if (error || !results)
        return error;
    bool is_right = json_array_size(results) == (type->element ? 1 : 0) &&
                    (!type->element ||
                     (script_value_read(type->element, json_array_get(results, 0), &expected) &&
                      script_values_equal(type->element, &expected, &result)));
    return is_right ? NULL : usage_error("the result is another");
}

static tapvm_error *use_earlier(const struct runner *runner, const json_t *command,
                                struct subject *subject)
{
    bool is_instance = has_text(command, "form", "instance");
    struct subject *earlier =
        find_subject(runner, text_at(command, is_instance ? "definition" : "name"), is_instance);
    if (earlier && earlier->skip) {
        skip(subject, earlier->skip);
        return NULL;
    }
    if (!earlier || (is_instance ? !earlier->component : !earlier->instance))
        return usage_error("its component is missing");
    return is_instance ? instantiate(runner, earlier, subject) : invoke(earlier, command);
}

static tapvm_error *carry_out(const struct runner *runner, const json_t *command,
                              struct subject *subject)
{
    if (*text_at(command, "skip")) {
        skip(subject, text_at(command, "skip"));
        return NULL;
    }
    if (!*text_at(command, "file"))
        return use_earlier(runner, command, subject);
    tapvm_error *error = load(runner, text_at(command, "file"), subject);
    bool only_loads = subject->is_definition || has_text(command, "expect", "invalid") ||
                      has_text(command, "expect", "malformed");
    return error || subject->skip || only_loads ? error : instantiate(runner, subject, subject);
}

/* Messages are each engine's own, and so is the line between malformed and invalid. */
static bool is_expected(const json_t *command, const tapvm_error *error)
{
    if (!error)
        return has_text(command, "expect", "success") || has_text(command, "expect", "return");
    switch (tapvm_error_kind_of(error)) {
    case TAPVM_ERROR_MALFORMED:
    case TAPVM_ERROR_INVALID:
    case TAPVM_ERROR_LIMIT:
        return has_text(command, "expect", "invalid") || has_text(command, "expect", "malformed");
    case TAPVM_ERROR_LINK:
        return has_text(command, "expect", "unlinkable");
    case TAPVM_ERROR_TRAP:
        return has_text(command, "expect", "trap");
    default:
        return false;
    }
}

static void run_command(struct runner *runner, const json_t *command)
{
    struct subject *subject = &runner->subjects[runner->subject_count++];
    subject->is_definition = has_text(command, "form", "definition");
    tapvm_error *error = carry_out(runner, command, subject);
    if (has_text(command, "expect", "success") && !has_text(command, "form", "invoke"))
        subject->name = text_at(command, "name");
    if (subject->skip)
        printf("skipped %s\n", subject->skip);
    else
        printf("%s expected %s \"%s\", and got %s\n",
               is_expected(command, error) ? "passed" : "failed", text_at(command, "expect"),
               text_at(command, "message"), error ? tapvm_error_message(error) : "success");
    tapvm_error_free(error);
    script_values_free();
}

static tapvm_tiering tiering_named(const char *name)
{
    static const char *const names[] = {[TAPVM_TIERING_AUTO] = "auto",
                                        [TAPVM_TIERING_INTERPRETED] = "interpreted",
                                        [TAPVM_TIERING_COMPILED] = "compiled"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcasecmp(name, names[i]) == 0)
            return (tapvm_tiering)i;
    errx(2, "'%s' is not auto, interpreted or compiled", name);
}

/* A function that fails to compile would otherwise be interpreted, and pass unseen. */
static void refuse_warning(void *data, const char *message)
{
    (void)data;
    errx(EXIT_FAILURE, "%s", message);
}

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(2, "usage: component-runner TIER <COMMANDS");
    json_error_t problem;
    json_t *commands = json_loadf(stdin, JSON_ALLOW_NUL, &problem);
    if (!commands)
        errx(EXIT_FAILURE, "%s", problem.text);
    setvbuf(stdout, NULL, _IOLBF, 0); /* a crash keeps the verdicts before it */
    struct runner runner = {.subjects =
                                calloc(json_array_size(commands) + 1, sizeof(struct subject))};
    tapvm_engine_options options = {
        .size = sizeof(options), .tiering = tiering_named(argv[1]), .on_warning = refuse_warning};
    tapvm_error *error = tapvm_engine_new(&options, &runner.engine);
    if (error || !runner.subjects)
        errx(EXIT_FAILURE, "%s", tapvm_error_message(error ? error : error_out_of_memory()));
    for (size_t i = 0; i < json_array_size(commands); i++)
        run_command(&runner, json_array_get(commands, i));
    while (runner.subject_count) {
        struct subject *subject = &runner.subjects[--runner.subject_count];
        component_instance_free(subject->instance);
        tapvm_store_free(subject->store);
        if (subject->owns_component)
            component_free(subject->component);
        free(subject->skip);
    }
    free(runner.subjects);
    tapvm_engine_free(runner.engine);
    json_decref(commands);
    return 0;
}

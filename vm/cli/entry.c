/* What `tapvm run` calls in a module: `_start`, or the export that --invoke names. */
#include "vm/cli/entry.h"

#include "probes/base/error.h"
#include "probes/base/text.h"
#include "probes/command/message.h"
#include "probes/report/filter.h"
#include "vm/cli/values/value_parse.h"

#include <stdlib.h>
#include <string.h>

#define LISTED_EXPORTS 8

/* NULL unless a function is exported by that name. */
static const tapvm_signature *exported_signature(const struct wasm_module *module, const char *name)
{
    const struct wasm_export *export = wasm_find_export(module, name, strlen(name));
    if (!export || export->kind != WASM_FUNCTION)
        return NULL;
    return wasm_function_signature(module, export->index);
}

/* Lists the first few, and picks the nearest of all to `wanted`. False without memory. */
static bool list_exports(FILE *text, const struct wasm_module *module, const char *wanted)
{
    struct filter *filter = wanted ? filter_of_name(wanted, strlen(wanted)) : NULL;
    struct filter_survey survey = {.filter = filter};
    uint32_t count = 0;
    bool has_memory = true;
    for (uint32_t i = 0; i < module->export_count; i++) {
        const struct wasm_export *export = &module->exports[i];
        if (export->kind != WASM_FUNCTION)
            continue;
        char *name = text_printable(export->name.data, export->name.size);
        has_memory = name;
        if (!name)
            break;
        filter_survey_add(&survey, name);
        if (++count <= LISTED_EXPORTS)
            fprintf(text, "%s'%s'", count == 1 ? "(it exports " : ", ", name);
        free(name);
    }
    if (count > LISTED_EXPORTS)
        fprintf(text, " and %u more", count - LISTED_EXPORTS);
    fputs(count ? ")" : "(it exports no functions)", text);
    if (survey.near_count > 0)
        fprintf(text, "; did you mean '%s'?", survey.near[0].name);
    tapvm_error_free(filter_survey_finish(&survey, "export"));
    filter_free(filter);
    return has_memory;
}

static tapvm_error *missing_entry(const struct run_settings *settings,
                                  const struct wasm_module *module)
{
    char *exports = NULL;
    size_t size;
    FILE *text = open_memstream(&exports, &size);
    if (!text)
        return error_out_of_memory();
    bool is_whole = list_exports(text, module, settings->invoke);
    tapvm_error *error;
    if (fclose(text) != 0 || !exports || !is_whole)
        error = error_out_of_memory();
    else if (settings->invoke)
        error = tapvm_error_new(TAPVM_ERROR_LINK, "%s exports no function '%s' %s",
                                settings->module_path, settings->invoke, exports);
    else
        error = tapvm_error_new(TAPVM_ERROR_LINK,
                                "%s has nothing to run: it has no _start, so name a function with "
                                "--invoke %s",
                                settings->module_path, exports);
    free(exports);
    return error;
}

static tapvm_error *wrong_count(const struct entry *entry, size_t given)
{
    char types[96] = "";
    uint32_t count = entry->signature.parameter_count;
    size_t used = 0;
    for (uint32_t i = 0; i < count; i++) {
        bool has_room = used + sizeof " (externref ...)" < sizeof types;
        used += (size_t)snprintf(types + used, sizeof types - used, "%s%s%s", i ? " " : " (",
                                 has_room ? type_name(entry->signature.parameters[i]) : "...",
                                 i + 1 == count || !has_room ? ")" : "");
        if (!has_room)
            break;
    }
    return usage_error("'%s' takes %u argument%s%s, but got %zu", entry->name, count,
                       count == 1 ? "" : "s", types, given);
}

static tapvm_error *read_arguments(struct entry *entry, char **arguments, size_t count)
{
    if (count != entry->signature.parameter_count)
        return wrong_count(entry, count);
    entry->values = calloc(count + entry->signature.result_count + 1, sizeof *entry->values);
    if (!entry->values)
        return error_out_of_memory();
    for (size_t i = 0; i < count; i++) {
        tapvm_error *error =
            value_parse(arguments[i], entry->signature.parameters[i], &entry->values[i]);
        if (error)
            return error_prefix(error, "argument %zu of '%s'", i + 1, entry->name);
    }
    return NULL;
}

static tapvm_error *check_wasi_export(const struct run_settings *settings, const char *name,
                                      const tapvm_signature *signature)
{
    if (signature->parameter_count == 0 && signature->result_count == 0)
        return NULL;
    return tapvm_error_new(TAPVM_ERROR_LINK,
                           "%s: %s has parameters or results, which WASI does not allow; call it "
                           "with --invoke %s",
                           settings->module_path, name, name);
}

tapvm_error *entry_prepare(const struct run_settings *settings, const struct wasm_module *module,
                           struct entry *entry)
{
    const char *name = settings->invoke ? settings->invoke : "_start";
    *entry = (struct entry){0};
    const tapvm_signature *signature = exported_signature(module, name);
    if (!signature)
        return module->has_start && !settings->invoke ? NULL : missing_entry(settings, module);
    entry->name = name;
    entry->signature = *signature;
    if (!settings->invoke) {
        tapvm_error *error = check_wasi_export(settings, name, signature);
        return error ? error : read_arguments(entry, NULL, 0);
    }
    const tapvm_signature *initialize = exported_signature(module, "_initialize");
    entry->initializes = initialize && strcmp(name, "_initialize") != 0;
    tapvm_error *error =
        entry->initializes ? check_wasi_export(settings, "_initialize", initialize) : NULL;
    return error ? error : read_arguments(entry, settings->arguments, settings->argument_count);
}

static tapvm_callable *exported(tapvm_instance *instance, const char *name)
{
    return tapvm_instance_function(instance, name, strlen(name));
}

tapvm_error *entry_call(struct entry *entry, tapvm_instance *instance)
{
    tapvm_error *error =
        entry->initializes ? tapvm_call(exported(instance, "_initialize"), NULL, 0, NULL, 0) : NULL;
    if (error || !entry->name)
        return error;
    uint32_t count = entry->signature.parameter_count;
    return tapvm_call(exported(instance, entry->name), entry->values, count, entry->values + count,
                      entry->signature.result_count);
}

tapvm_error *entry_print_results(const struct entry *entry)
{
    if (!entry->name)
        return NULL;
    const tapvm_value *results = entry->values + entry->signature.parameter_count;
    char text[VALUE_TEXT_SIZE];
    for (uint32_t i = 0; i < entry->signature.result_count; i++)
        puts(value_text(&results[i], text));
    return flush_standard_output();
}

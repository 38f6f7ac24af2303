/* Puts each question to the module's DWARF, under its lock and within a number of steps. */
#include "vm/symbols/variables/variables.h"

#include "probes/base/error.h"
#include "vm/symbols/debug_info.h"
#include "vm/symbols/variables/debug_globals.h"
#include "vm/symbols/variables/debug_parameters.h"
#include "vm/symbols/variables/value_parts.h"

#define MAX_STEPS 1000000 /* entries that one question may visit */

struct question {
    /* False to ask the next DWARF, of a file of symbols. */
    bool (*answer)(struct debug_info *info, struct question *question);
    uint32_t function;
    const char *name;
    int64_t index;
    struct source_value *value;
    struct source_reading *reading;
    const char **names;
    size_t *count;
    uint64_t *address;
    uint32_t *size;

    struct debug_info *info;
    struct parameters *parameters;
    bool has_dwarf, is_answered;
    struct name_list parameter_names, global_names;
    tapvm_error *error;
};

static void index_and_answer(void *data)
{
    struct question *question = data;
    struct debug_info *info = question->info;
    if (!info->is_indexed) {
        info->is_indexed = true;
        debug_units_index(info);
    }
    if (!info->is_unusable)
        question->is_answered = question->answer(info, question);
}

static bool use_dwarf(void *tables, void *data)
{
    struct question *question = data;
    struct debug_info *info = question->info = tables;
    question->has_dwarf = true;
    info->steps_left = MAX_STEPS;
    if (!libdw_call(index_and_answer, question))
        debug_note_no_memory(info);
    if (!info->is_unusable && info->steps_left >= 0)
        return question->is_answered;
    tapvm_error_free(question->error);
    question->error = tapvm_error_new(TAPVM_ERROR_UNSUPPORTED, "%s",
                                      info->dw ? "the module's DWARF is damaged or past the limits"
                                               : "names need " LIBDW_FILE "; install elfutils");
    return question->is_answered = true;
}

static tapvm_error *ask(const struct wasm_module *module, struct question *question)
{
    wasm_use_tables(module, &dwarf_provider, use_dwarf, question);
    return question->error;
}

static tapvm_error *ask_about_function(const struct wasm_module *module, struct question *question)
{
    if (question->function < module->imported[WASM_FUNCTION])
        question->function = SOURCE_NO_FUNCTION;
    question->parameters = malloc(sizeof(*question->parameters));
    tapvm_error *error = question->parameters ? ask(module, question) : error_out_of_memory();
    free(question->parameters);
    return error;
}

static bool read_parameters(struct debug_info *info, const struct question *question)
{
    return question->function != SOURCE_NO_FUNCTION &&
           debug_read_parameters(info, question->function, question->parameters);
}

static bool answer_find(struct debug_info *info, struct question *question)
{
    uint32_t count = read_parameters(info, question) ? question->parameters->count : 0;
    for (uint32_t i = 0; i < count; i++) {
        const struct parameter *parameter = &question->parameters->items[i];
        if (!parameter->name)
            continue;
        name_list_add(&question->parameter_names, NULL, parameter->name);
        if (strcmp(parameter->name, question->name) != 0)
            continue;
        *question->value = parameter->value;
        if (parameter->presence != PRESENT)
            question->error = tapvm_error_new(TAPVM_ERROR_UNSUPPORTED, "'%s' %s", question->name,
                                              parameter->presence == ABSENT
                                                  ? "is optimised out"
                                                  : "cannot be read, because the function's wasm "
                                                    "parameters differ from the source's");
        return true;
    }
    *question->value = (struct source_value){info->module, .info = info};
    if (debug_find_global(info, question->function, question->name, question->value,
                          &question->error))
        return true;
    debug_list_globals(info, question->function, &question->global_names);
    return false;
}

tapvm_error *source_find(const struct wasm_module *module, uint32_t function, const char *name,
                         struct source_value *value)
{
    struct question question = {answer_find, function, name, .value = value};
    tapvm_error *error = ask_about_function(module, &question);
    if (error || question.is_answered)
        return error;
    if (!question.has_dwarf)
        return usage_error("'%s' is unknown, because the module has no DWARF; build it with -g, or "
                           "give --symbols",
                           name);
    const char *globals = name_list_text(&question.global_names);
    if (function == SOURCE_NO_FUNCTION)
        return usage_error("there is no variable '%s'; globals: %s", name, globals);
    return usage_error("there is no variable '%s'; parameters: %s; globals: %s", name,
                       name_list_text(&question.parameter_names), globals);
}

static bool answer_wasm_parameter(struct debug_info *info, struct question *question)
{
    uint32_t count = read_parameters(info, question) ? question->parameters->count : 0;
    for (uint32_t i = 0; i < count; i++) {
        const struct parameter *parameter = &question->parameters->items[i];
        const struct source_value *value = &parameter->value;
        if (parameter->presence == PRESENT && value->type.entry && value->piece_count == 1 &&
            value->pieces[0].start == (uint64_t)question->index) {
            *question->value = *value;
            return true;
        }
    }
    return false;
}

tapvm_error *source_wasm_parameter(const struct wasm_module *module, uint32_t function,
                                   uint32_t index, struct source_value *value)
{
    struct question question = {answer_wasm_parameter, function, .index = index, .value = value};
    tapvm_error *error = ask_about_function(module, &question);
    if (error || question.is_answered)
        return error;
    return usage_error("DWARF gives arg%u no type; say what to read, as in u32(arg%u + 8)", index,
                       index);
}

static bool answer_result(struct debug_info *info, struct question *question)
{
    if (!read_parameters(info, question) || question->parameters->result.presence != PRESENT)
        return false;
    *question->value = question->parameters->result.value;
    return true;
}

tapvm_error *source_result(const struct wasm_module *module, uint32_t function,
                           struct source_value *value)
{
    struct question question = {answer_result, function, .value = value};
    tapvm_error *error = ask_about_function(module, &question);
    if (error || question.is_answered)
        return error;
    return usage_error("DWARF gives ret no type; say what to read, as in u32(ret + 8)");
}

/* The parameters of a C++ pack all have one name. */
static bool answer_parameters(struct debug_info *info, struct question *question)
{
    if (!read_parameters(info, question))
        return false;
    size_t count = 0;
    for (uint32_t i = 0; i < question->parameters->count; i++) {
        const char *name = question->parameters->items[i].name;
        if (name && (!count || strcmp(name, question->names[count - 1]) != 0))
            question->names[count++] = name;
    }
    *question->count = count;
    return true;
}

bool source_parameters(const struct wasm_module *module, uint32_t function,
                       const char *names[static SOURCE_MAX_PARAMETERS], size_t *count)
{
    struct question question = {answer_parameters, function, .names = names, .count = count};
    tapvm_error *error = ask_about_function(module, &question);
    bool is_known = !error && question.is_answered;
    tapvm_error_free(error);
    return is_known;
}

static bool answer_about_value(struct debug_info *info, struct question *question)
{
    struct source_value *value = question->value;
    if (info != value->info)
        return false;
    if (question->reading)
        question->error = part_read(value, question->reading);
    else if (question->size)
        question->error = part_extent(value, question->address, question->size);
    else if (question->name)
        question->error = part_member(value, question->name);
    else
        question->error = part_element(value, question->index);
    return true;
}

static tapvm_error *ask_about_value(struct source_value *value, struct question *question)
{
    question->answer = answer_about_value;
    question->value = value;
    tapvm_error *error = ask(value->module, question);
    return error || question->is_answered ? error : error_out_of_memory();
}

tapvm_error *source_member(struct source_value *value, const char *name)
{
    return ask_about_value(value, &(struct question){.name = name});
}

tapvm_error *source_element(struct source_value *value, int64_t index)
{
    return ask_about_value(value, &(struct question){.index = index});
}

tapvm_error *source_dereference(struct source_value *value)
{
    return source_element(value, 0);
}

tapvm_error *source_read(const struct source_value *value, struct source_reading *reading)
{
    struct source_value copy = *value;
    return ask_about_value(&copy, &(struct question){.reading = reading});
}

tapvm_error *source_extent(const struct source_value *value, uint64_t *address, uint32_t *size)
{
    struct source_value copy = *value;
    return ask_about_value(&copy, &(struct question){.address = address, .size = size});
}

static bool answer_variable_at(struct debug_info *info, struct question *question)
{
    question->name = debug_global_at(info, (uint64_t)question->index, question->size);
    return question->name;
}

const char *source_variable_at(const struct wasm_module *module, uint64_t address, uint32_t *offset)
{
    struct question question = {
        .answer = answer_variable_at, .index = (int64_t)address, .size = offset};
    tapvm_error *error = ask(module, &question);
    const char *name = error ? NULL : question.name;
    tapvm_error_free(error);
    return name;
}

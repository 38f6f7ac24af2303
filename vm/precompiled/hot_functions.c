/*
 * A histogram does not say which module it is of, so each row is checked against this one: the
 * function's index and name, the opcode, and the build id where the row has one.
 */
#include "vm/precompiled/hot_functions.h"

#include <inttypes.h>
#include <stdlib.h>

#include "probes/base/error.h"
#include "probes/base/label.h"
#include "probes/report/output.h"
#include "probes/report/saved_reports.h"
#include "vm/module/opcode.h"
#include "vm/symbols/aside/build_id.h"

/* Of the profile's instructions, the share that the hot functions ran. */
#define HOT_SHARE 0.99
/* A report may have cut a name that is longer. */
#define COMPARED_NAME_BYTES 4096

#define HOW_TO_SAVE "`tapstat hist --by function --format json`"
#define NOT_A_PROFILE "this is no report of " HOW_TO_SAVE
#define malformed(...) tapvm_error_new(TAPVM_ERROR_MALFORMED, __VA_ARGS__)
#define of_another_module(...) malformed("this profile is of another module: " __VA_ARGS__)

struct profiled {
    double instructions;
    bool *has_opcode; /* by opcode; NULL until a row asks */
};

struct profile {
    tapvm_module *module;
    bool is_in_component;
    struct build_id build_id;
    struct profiled *functions; /* by index */
    double instructions;
};

static bool note_opcode(void *has_opcode, const tapvm_instruction *instruction)
{
    ((bool *)has_opcode)[instruction->opcode - opcode_rows] = true;
    return true;
}

static tapvm_error *check_opcode(struct profiled *profiled, const struct function *function,
                                 const char *opcode)
{
    if (!profiled->has_opcode) {
        profiled->has_opcode = calloc(OPCODE_COUNT, sizeof(bool));
        if (!profiled->has_opcode)
            return error_out_of_memory();
        tapvm_error *error =
            tapvm_function_instructions(function->observed, note_opcode, profiled->has_opcode);
        if (error)
            return error;
    }
    for (size_t i = 0; i < OPCODE_COUNT; i++)
        if (profiled->has_opcode[i] && strcmp(opcode_rows[i].name, opcode) == 0)
            return NULL;
    return of_another_module("it counts %.40s in %.200s, which has none here", opcode,
                             tapvm_function_name(function->observed));
}

static bool is_unnamed(const char *name)
{
    return strncmp(name, "func[", strlen("func[")) == 0;
}

/* One of the two modules may be the other one stripped, if the opcodes can vouch for that. */
static tapvm_error *check_name(const struct function *function, const char *theirs, bool has_opcode)
{
    const char *ours = tapvm_function_name(function->observed);
    if (strncmp(ours, theirs, COMPARED_NAME_BYTES) == 0 ||
        (has_opcode && is_unnamed(ours) != is_unnamed(theirs)))
        return NULL;
    return of_another_module("its function %" PRIu32 " is %.200s, and this module's is %.200s",
                             function->index, theirs, ours);
}

/* An id's low half is the function's index. */
static bool read_index(const char *id, uint32_t *index)
{
    if (!id || strncmp(id, "0x", 2) != 0)
        return false;
    size_t digits = strspn(id + 2, "0123456789abcdefABCDEF");
    *index = (uint32_t)strtoull(id, NULL, 16);
    return digits > 0 && digits <= 16 && !id[2 + digits];
}

static tapvm_error *add_row(struct profile *profile, const json_t *row)
{
    const char *name = saved_text_at(row, "function"), *opcode = saved_text_at(row, "opcode");
    const char *build_id = saved_text_at(row, LABEL_BUILD_ID);
    int64_t count = saved_count_at(row, "count");
    uint32_t index;
    if (!json_object_get(row, "count"))
        return malformed(NOT_A_PROFILE ": a row has no 'count'");
    if (!name)
        return malformed("this histogram is not by function; save one with " HOW_TO_SAVE);
    if (count < 0)
        return malformed("the 'count' of %.200s is not a whole number from 0", name);
    if (strcmp(name, OTHER_NAME) == 0)
        return NULL;
    if (!read_index(saved_text_at(row, "id"), &index))
        return malformed("%.200s has no 'id' such as \"0x100000007\"", name);

    const struct wasm_module *wasm = profile->module->wasm;
    /* The high half numbers the modules, which load in the same order in every run. */
    if (profile->is_in_component && wasm->function_count &&
        strtoull(saved_text_at(row, "id"), NULL, 16) >> 32 !=
            profile->module->functions[0].id >> 32)
        return NULL;
    if (build_id && strcmp(build_id, profile->build_id.text) != 0)
        return of_another_module("its build id is '%.128s', and this module's is '%s'", build_id,
                                 profile->build_id.text);
    if (index < wasm->imported[WASM_FUNCTION] || index >= wasm->function_count)
        return of_another_module("it counts %.200s as function %" PRIu32
                                 ", and this module defines no such function",
                                 name, index);
    const struct function *function = &profile->module->functions[index];
    tapvm_error *error = check_name(function, name, opcode);
    if (!error && opcode)
        error = check_opcode(&profile->functions[index], function, opcode);
    profile->functions[index].instructions += (double)count;
    profile->instructions += (double)count;
    return error;
}

static tapvm_error *add_report(void *profile, const json_t *report)
{
    const json_t *rows = json_object_get(report, "rows");
    tapvm_error *error = json_is_array(rows) ? NULL : malformed(NOT_A_PROFILE ": it has no 'rows'");
    for (size_t i = 0; !error && i < json_array_size(rows); i++)
        error = add_row(profile, json_array_get(rows, i));
    return error;
}

/* Compiling and storing cost by the byte, so the most instructions for each byte come first. */
static int compare_worth(const void *left, const void *right, void *data)
{
    const struct profiled *functions = data;
    const struct function *a = *(struct function *const *)left;
    const struct function *b = *(struct function *const *)right;
    double worth_a = functions[a->index].instructions / function_body_bytes(a);
    double worth_b = functions[b->index].instructions / function_body_bytes(b);
    return worth_a > worth_b   ? -1
           : worth_a < worth_b ? 1
                               : (a->index > b->index) - (a->index < b->index);
}

static size_t take_hottest(const struct profile *profile, struct function **hot)
{
    size_t ran = 0, taken = 0;
    for (uint32_t i = 0; i < profile->module->wasm->function_count; i++)
        if (profile->functions[i].instructions > 0)
            hot[ran++] = &profile->module->functions[i];
    qsort_r((void *)hot, ran, sizeof(struct function *), compare_worth, profile->functions);
    for (double covered = 0; taken < ran && covered < HOT_SHARE * profile->instructions; taken++)
        covered += profile->functions[hot[taken]->index].instructions;
    return taken;
}

tapvm_error *hot_functions_choose(tapvm_module *module, const char *profile_path,
                                  bool is_in_component, struct function **hot, size_t *count)
{
    uint32_t function_count = module->wasm->function_count;
    struct profile profile = {.module = module,
                              .is_in_component = is_in_component,
                              .build_id = wasm_build_id(module->wasm),
                              .functions = calloc(function_count + 1, sizeof(struct profiled))};
    if (!profile.functions)
        return error_out_of_memory();
    tapvm_error *error = saved_reports_read(profile_path, NOT_A_PROFILE, add_report, &profile);
    *count = error ? 0 : take_hottest(&profile, hot);
    if (!error && !*count)
        error = malformed("%s: it counts no instruction; save one while the guest is at work",
                          saved_reports_name(profile_path));
    for (uint32_t i = 0; i < function_count; i++)
        free(profile.functions[i].has_opcode);
    free(profile.functions);
    return error;
}

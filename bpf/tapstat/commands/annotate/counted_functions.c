/* Joins the kernel's counts of blocks and the sampler's tree, by function of a module's copy. */
#include "bpf/tapstat/commands/annotate/counted_functions.h"

#include "bpf/tapstat/target/module_copies.h"

static bool has_body(const struct wasm_module *wasm, uint32_t index)
{
    return wasm && index >= wasm->imported[WASM_FUNCTION] && index < wasm->function_count;
}

/* NULL without memory. */
static struct counted_function *function_at(struct counted_functions *functions,
                                            const struct copied_module *module, uint32_t index)
{
    struct function_key key = {module->wasm, intern(&functions->module_names, module->name), index};
    struct counted_function *function =
        key.module ? set_add(&functions->all, &key, sizeof key, sizeof *function) : NULL;
    if (function && !function->pid)
        function->pid = module->pid;
    return function;
}

bool counted_functions_add_block(struct counted_functions *functions, const struct hist_key *key,
                                 uint64_t count)
{
    struct session *session = functions->session;
    pid_t pid = (pid_t)key->process.pid;
    struct copied_module module = {
        .pid = pid,
        .name = sent_names_find(session->names, &key->process, NAME_MODULE,
                                MODULE_OF(key->function_id)),
        .wasm = module_copies_find(session->copies, pid, key->function_id),
    };
    if (!has_body(module.wasm, (uint32_t)key->function_id)) {
        if (report_filter_passes_module(&session->filter, module.name))
            functions->other += count * key->instructions;
        return true;
    }
    struct counted_function *function = function_at(functions, &module, (uint32_t)key->function_id);
    if (!function ||
        !ARRAY_PUSH(&function->runs, (struct counted_run){key->offset, key->instructions, count}))
        return false;
    function->instructions += count * key->instructions;
    return true;
}

/* The tree knows a module only by its name. NULL unless exactly one such has code there that ran.
 */
static struct counted_function *sampled_function(const struct counted_functions *functions,
                                                 const struct profile_location *location)
{
    const char *name = location->function->module;
    struct function_key key = {.module = set_find(&functions->module_names, name, strlen(name)),
                               .index = location->function->index};
    struct counted_function *found = NULL;
    struct copied_module module;
    for (size_t i = 0; module_copies_at(functions->session->copies, i, &module); i++) {
        key.wasm = module.wasm;
        struct counted_function *function = set_find(&functions->all, &key, sizeof key);
        if (!function || location->offset < module.wasm->functions[key.index].body_offset ||
            location->offset >= module.wasm->functions[key.index].end_offset)
            continue;
        if (found && found != function)
            return NULL;
        found = function;
    }
    return found;
}

bool counted_functions_add_samples(struct counted_functions *functions, const struct tree *tree)
{
    for (size_t i = 0; i < tree->nodes.count; i++) {
        const struct profile_node *node = tree->nodes.items[i];
        uint64_t samples = node->samples;
        /* Time in a host call or in the kernel belongs to the instruction that went there. */
        while (node && (node->location->function->kind == KIND_HOST ||
                        node->location->function->kind == KIND_LABEL))
            node = node->parent;
        if (!samples || !node)
            continue;
        functions->samples += samples;
        struct counted_function *function = node->location->function->kind == KIND_GUEST
                                                ? sampled_function(functions, node->location)
                                                : NULL;
        if (!function)
            continue;
        function->samples += samples;
        if (!ARRAY_PUSH(&function->sampled,
                        (struct sampled_offset){node->location->offset, samples}))
            return false;
    }
    return true;
}

bool counted_functions_add_idle(struct counted_functions *functions)
{
    struct copied_module module;
    for (size_t i = 0; module_copies_at(functions->session->copies, i, &module); i++) {
        if (!module.wasm || !report_filter_passes_module(&functions->session->filter, module.name))
            continue;
        for (uint32_t index = module.wasm->imported[WASM_FUNCTION]; has_body(module.wasm, index);
             index++)
            if (!function_at(functions, &module, index))
                return false;
    }
    return true;
}

static const char *inlined_into(const void *data, size_t index)
{
    const struct function_key *key = data;
    return wasm_inlined_function(key->wasm, (uint32_t)key->index, index);
}

static bool survey_inlined(const struct counted_functions *functions, struct filter_survey *survey)
{
    for (size_t i = 0; i < functions->all.count; i++) {
        const struct counted_function *function = functions->all.items[i];
        char *name = wasm_function_name(function->key.wasm, (uint32_t)function->key.index);
        if (!name)
            return false;
        filter_survey_add_inlined(survey, shown_name(name, function->source_name), inlined_into,
                                  &function->key);
        free(name);
    }
    return true;
}

static int compare_busiest_first(const void *left, const void *right)
{
    const struct counted_function *a = *(struct counted_function *const *)left;
    const struct counted_function *b = *(struct counted_function *const *)right;
    if (!a->name || !b->name)
        return !a->name - !b->name;
    if (a->instructions != b->instructions)
        return ASCENDING(b->instructions, a->instructions);
    int order = strcmp(a->key.module, b->key.module);
    return order ? order : ASCENDING(a->key.index, b->key.index);
}

bool counted_functions_select(struct counted_functions *functions, size_t *count)
{
    struct report_filter *filter = &functions->session->filter;
    *count = 0;
    for (size_t i = 0; i < functions->all.count; i++) {
        struct counted_function *function = functions->all.items[i];
        const struct function_key *key = &function->key;
        char *name = wasm_function_name(key->wasm, (uint32_t)key->index);
        if (!name)
            return false;
        function->source_name = wasm_function_source_name(key->wasm, (uint32_t)key->index);
        if (report_filter_passes(filter, name, function->source_name, key->module)) {
            function->name = name;
            ++*count;
        } else {
            free(name);
        }
    }
    ARRAY_SORT(&functions->all, compare_busiest_first);
    return !filter->names.filter || filter->names.matched || filter->has_warned_of_names ||
           survey_inlined(functions, &filter->names);
}

void counted_functions_clear(struct counted_functions *functions)
{
    for (size_t i = 0; i < functions->all.count; i++) {
        struct counted_function *function = functions->all.items[i];
        free(function->name);
        free(function->runs.items);
        free(function->sampled.items);
    }
    set_clear(&functions->all);
    set_clear(&functions->module_names);
    functions->other = functions->samples = 0;
}

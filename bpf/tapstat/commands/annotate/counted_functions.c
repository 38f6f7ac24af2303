/* Joins the kernel's counts of blocks and the sampler's tree, by function of a module's copy. */
#include "bpf/tapstat/commands/annotate/counted_functions.h"

#include "bpf/tapstat/target/module_copies.h"

static bool has_body(const struct wasm_module *wasm, uint32_t index)
{
    return wasm && index >= wasm->imported[WASM_FUNCTION] && index < wasm->function_count;
}

/* How a sample names a listed function. */
struct listed_name {
    struct listed_name_key {
        const char *module, *name; /* in `module_names` */
        uint64_t index;
    } key;
    struct counted_function *function; /* NULL if several have that name */
};

/* NULL without memory. */
static struct counted_function *function_of(struct counted_functions *functions,
                                            struct function_key key, pid_t pid)
{
    key.module = intern(&functions->module_names, key.module);
    struct counted_function *function =
        key.module ? set_add(&functions->all, &key, sizeof key, sizeof *function) : NULL;
    if (function && !function->pid)
        function->pid = pid;
    return function;
}

static struct counted_function *function_at(struct counted_functions *functions,
                                            const struct copied_module *module, uint32_t index)
{
    struct function_key key = {.wasm = module->wasm, .module = module->name, .index = index};
    return function_of(functions, key, module->pid);
}

static struct counted_function *function_listed(struct counted_functions *functions,
                                                const struct listed_function *listed, pid_t pid)
{
    return function_of(functions, (struct function_key){.listed = listed, .module = listed->module},
                       pid);
}

static bool add_run(struct counted_function *function, const struct hist_key *key, uint64_t count)
{
    if (!function ||
        !ARRAY_PUSH(&function->runs, (struct counted_run){key->offset, key->instructions, count}))
        return false;
    function->instructions += count * key->instructions;
    return true;
}

static const char *module_name(const struct counted_functions *functions,
                               const struct hist_key *key)
{
    return sent_names_find(functions->session->names, &key->process, NAME_MODULE,
                           MODULE_OF(key->function_id));
}

bool counted_functions_add_block(struct counted_functions *functions, const struct hist_key *key,
                                 uint64_t count)
{
    pid_t pid = (pid_t)key->process.pid;
    struct copied_module module = {
        .pid = pid,
        .name = module_name(functions, key),
        .wasm = module_copies_find(functions->session->copies, pid, key->function_id),
    };
    if (!has_body(module.wasm, (uint32_t)key->function_id))
        return ARRAY_PUSH(&functions->pending, (struct pending_block){*key, count});
    return add_run(function_at(functions, &module, (uint32_t)key->function_id), key, count);
}

static bool name_for_samples(struct counted_functions *functions, struct counted_function *function,
                             uint32_t index)
{
    struct listed_name_key key = {
        function->key.module, intern(&functions->module_names, function->key.listed->name), index};
    size_t known = functions->listed_by_name.count;
    struct listed_name *name =
        key.name ? set_add(&functions->listed_by_name, &key, sizeof key, sizeof *name) : NULL;
    if (name)
        name->function =
            functions->listed_by_name.count > known || name->function == function ? function : NULL;
    return name != NULL;
}

bool counted_functions_add_listed(struct counted_functions *functions)
{
    struct session *session = functions->session;
    for (; functions->pending.count > 0; functions->pending.count--) {
        const struct pending_block *block = &functions->pending.items[functions->pending.count - 1];
        const struct hist_key *key = &block->key;
        pid_t pid = (pid_t)key->process.pid;
        const struct listed_function *listed =
            listings_find(&session->listings, pid, key->function_id);
        if (listed) {
            struct counted_function *function = function_listed(functions, listed, pid);
            if (!add_run(function, key, block->count) ||
                !name_for_samples(functions, function, (uint32_t)key->function_id))
                return false;
        } else if (report_filter_passes_module(&session->filter, module_name(functions, key))) {
            functions->other += block->count * key->instructions;
        }
    }
    return true;
}

/* The tree knows a module only by its name. NULL unless just one of that name ran code there. */
static struct counted_function *sampled_function(const struct counted_functions *functions,
                                                 const struct profile_location *location)
{
    const char *name = location->function->module;
    struct function_key key = {.module = set_find(&functions->module_names, name, strlen(name)),
                               .index = location->function->index};
    const char *own_name = location->function->name;
    struct listed_name_key listed_key = {
        key.module, set_find(&functions->module_names, own_name, strlen(own_name)), key.index};
    const struct listed_name *listed =
        set_find(&functions->listed_by_name, &listed_key, sizeof listed_key);
    if (listed)
        return listed->function;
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
                        node->location->function->kind == KIND_LABEL ||
                        node->location->offset == TAPVM_WHOLE_FUNCTION))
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
    const struct set *ids = &functions->session->listings.ids;
    for (size_t i = 0; i < ids->count; i++) {
        const struct listed_id *id = ids->items[i];
        if (report_filter_passes_module(&functions->session->filter, id->function->module) &&
            !function_listed(functions, id->function, (pid_t)id->key.pid))
            return false;
    }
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
        if (function->key.listed)
            continue;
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
    if (order == 0 && a->key.listed && b->key.listed)
        order = ASCENDING(a->key.listed->start.line, b->key.listed->start.line);
    return order ? order : ASCENDING(a->key.index, b->key.index);
}

bool counted_functions_select(struct counted_functions *functions, size_t *count)
{
    struct report_filter *filter = &functions->session->filter;
    *count = 0;
    for (size_t i = 0; i < functions->all.count; i++) {
        struct counted_function *function = functions->all.items[i];
        const struct function_key *key = &function->key;
        char *name = key->listed ? strdup(key->listed->name)
                                 : wasm_function_name(key->wasm, (uint32_t)key->index);
        if (!name)
            return false;
        function->source_name = key->listed
                                    ? key->listed->source_name
                                    : wasm_function_source_name(key->wasm, (uint32_t)key->index);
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
    set_clear(&functions->listed_by_name);
    free(functions->pending.items);
    functions->pending = (__typeof__(functions->pending)){0};
    functions->other = functions->samples = 0;
}

/*
 * Names from the name section, and from exports where it has none.
 * https://webassembly.github.io/spec/core/appendix/custom.html#name-section
 */
#include "vm/symbols/name_section.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "probes/base/fork_guard.h"
#include "probes/base/text.h"
#include "vm/module/section.h"
#include "vm/symbols/demangle.h"
#include "vm/symbols/symbols.h"

enum subsection_id {
    MODULE_NAME,
    FUNCTION_NAMES,
};

struct names {
    char *module;
    struct wasm_bytes function_subsection;
    pthread_mutex_t lock;
    struct fork_guard fork_guard;
    struct wasm_bytes *functions; /* made under the lock at first use, then constant */
};

static struct wasm_bytes find_subsection(const struct wasm_module *module,
                                         struct wasm_bytes section, enum subsection_id id)
{
    struct wasm_bytes found = {0};
    if (!section.data)
        return found;
    struct reader reader = reader_of(module, section);
    while (reader_left(&reader) && !found.size) {
        bool is_wanted = read_byte(&reader) == id;
        struct wasm_bytes contents = read_sized(&reader);
        if (is_wanted)
            found = contents;
    }
    tapvm_error_free(reader.error);
    return found;
}

/* A backtrace, or a table of counts, may copy a name a hundred times over. */
#define MAX_NAME_BYTES 65536
#define CUT_MARK "..."

static char *readable(struct wasm_bytes name, bool is_symbol)
{
    if (name.size <= MAX_NAME_BYTES)
        return is_symbol ? demangle(name.data, name.size) : text_printable(name.data, name.size);
    char *start = text_printable(name.data, MAX_NAME_BYTES);
    char *cut;
    if (!start ||
        asprintf(&cut, "%.*s" CUT_MARK,
                 (int)text_fitting_size(start, MAX_NAME_BYTES - strlen(CUT_MARK)), start) < 0)
        cut = NULL;
    free(start);
    return cut;
}

static char *read_module_name(const struct wasm_module *module, struct wasm_bytes subsection,
                              const char *fallback)
{
    struct wasm_bytes name = {0};
    if (subsection.size) {
        struct reader reader = reader_of(module, subsection);
        name = read_sized(&reader);
        tapvm_error_free(reader.error);
    }
    return name.size ? readable(name, false) : text_printable(fallback, strlen(fallback));
}

struct names *names_new(const struct wasm_module *module, const char *fallback_name)
{
    struct names *names = calloc(1, sizeof(*names));
    if (!names)
        return NULL;
    struct wasm_bytes section = wasm_custom_section(module, "name");
    names->function_subsection = find_subsection(module, section, FUNCTION_NAMES);
    names->module =
        read_module_name(module, find_subsection(module, section, MODULE_NAME), fallback_name);
    pthread_mutex_init(&names->lock, NULL);
    names->fork_guard.mutex = &names->lock;
    fork_guard_add(&names->fork_guard);
    if (names->module)
        return names;
    names_free(names);
    return NULL;
}

void names_free(struct names *names)
{
    if (!names)
        return;
    fork_guard_remove(&names->fork_guard);
    pthread_mutex_destroy(&names->lock);
    free(names->module);
    free(names->functions);
    free(names);
}

const char *wasm_module_name(const struct wasm_module *module)
{
    return module->names->module;
}

/* The first name that is not empty wins. */
static void offer_name(struct wasm_bytes *slot, struct wasm_bytes name)
{
    if (!slot->size)
        *slot = name;
}

static void read_function_names(const struct wasm_module *module, struct wasm_bytes *functions)
{
    struct reader reader = reader_of(module, module->names->function_subsection);
    for (uint32_t count = read_u32(&reader); count > 0 && !reader.error; count--) {
        uint32_t index = read_u32(&reader);
        struct wasm_bytes name = read_sized(&reader);
        if (index < module->function_count)
            offer_name(&functions[index], name);
    }
    tapvm_error_free(reader.error);
}

static struct wasm_bytes *index_functions(const struct wasm_module *module)
{
    struct wasm_bytes *functions = calloc(module->function_count, sizeof(*functions));
    if (!functions)
        return NULL;
    if (module->names->function_subsection.size)
        read_function_names(module, functions);
    for (uint32_t i = 0; i < module->export_count; i++)
        if (module->exports[i].kind == WASM_FUNCTION)
            offer_name(&functions[module->exports[i].index], module->exports[i].name);
    return functions;
}

char *wasm_function_name(const struct wasm_module *module, uint32_t function)
{
    struct names *names = module->names;
    pthread_mutex_lock(&names->lock);
    if (!names->functions)
        names->functions = index_functions(module);
    const struct wasm_bytes *functions = names->functions;
    pthread_mutex_unlock(&names->lock);
    if (!functions)
        return NULL;
    if (functions[function].size)
        return readable(functions[function], true);
    char *name;
    return asprintf(&name, "func[%u]", function) < 0 ? NULL : name;
}

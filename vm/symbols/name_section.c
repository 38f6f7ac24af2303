/*
 * Names from the name section, and from exports where it has none.
 * https://webassembly.github.io/spec/core/appendix/custom.html#name-section
 */
#include "vm/symbols/name_section.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "probes/base/text.h"
#include "vm/module/section.h"
#include "vm/symbols/demangle.h"

enum subsection_id {
    MODULE_NAME,
    FUNCTION_NAMES,
    TYPE_NAMES = 4,
    TAG_NAMES = 11,
};

struct names {
    const struct wasm_module *wasm;
    const struct wasm_module *container; /* of the subsection */
    char *module;
    uint32_t type_count, alias_count;
    char **aliases; /* by function, once any has one */
    struct wasm_bytes function_subsection;
    _Atomic(struct function_names *) functions; /* set once, at first use */
    _Atomic(_Atomic(char *) *) types;           /* likewise, as is each name */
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

char *readable_symbol(struct wasm_bytes symbol)
{
    return readable(symbol, true);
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
    names->type_count = module->type_count;
    names->wasm = names->container = module;
    if (names->module)
        return names;
    names_free(names);
    return NULL;
}

void names_free(struct names *names)
{
    if (!names)
        return;
    free(names->module);
    free(names->functions);
    for (uint32_t i = 0; i < names->alias_count; i++)
        free(names->aliases[i]);
    free((void *)names->aliases);
    for (uint32_t i = 0; names->types && i < names->type_count; i++)
        free(names->types[i]);
    free((void *)names->types);
    free(names);
}

const char *names_module(const struct names *names)
{
    return names->module;
}

bool names_rename_module(struct names *names, const char *name)
{
    char *printable = text_printable(name, strlen(name));
    if (printable) {
        free(names->module);
        names->module = printable;
    }
    return printable;
}

bool names_set_alias(struct names *names, uint32_t function, char *alias)
{
    if (!names->aliases)
        names->aliases = (char **)calloc(names->wasm->function_count, sizeof(char *));
    if (!names->aliases) {
        free(alias);
        return false;
    }
    names->alias_count = names->wasm->function_count;
    free(names->aliases[function]);
    names->aliases[function] = alias;
    return true;
}

const char *names_alias(const struct names *names, uint32_t function)
{
    return names->aliases ? names->aliases[function] : NULL;
}

static struct wasm_bytes function_subsection(const struct wasm_module *container)
{
    return find_subsection(container, wasm_custom_section(container, "name"), FUNCTION_NAMES);
}

void names_borrow(struct names *names, const struct wasm_module *container)
{
    if (names->function_subsection.size)
        return;
    names->function_subsection = function_subsection(container);
    names->container = container;
}

uint64_t names_count_functions(const struct wasm_module *container)
{
    struct wasm_bytes subsection = function_subsection(container);
    if (!subsection.size)
        return 0;
    struct reader reader = reader_of(container, subsection);
    uint64_t end = 0;
    for (uint32_t count = read_u32(&reader); count > 0 && !reader.error; count--) {
        uint64_t index = read_u32(&reader);
        read_sized(&reader);
        if (!reader.error && index >= end)
            end = index + 1;
    }
    tapvm_error_free(reader.error);
    return end;
}

/* The first name that is not empty wins. */
static void offer_name(struct wasm_bytes *slot, struct wasm_bytes name)
{
    if (!slot->size)
        *slot = name;
}

static void read_function_names(const struct names *names, struct function_names *functions)
{
    struct reader reader = reader_of(names->container, names->function_subsection);
    for (uint32_t count = read_u32(&reader); count > 0 && !reader.error; count--) {
        uint32_t index = read_u32(&reader);
        struct wasm_bytes name = read_sized(&reader);
        if (index < names->wasm->function_count)
            offer_name(&functions[index].symbol, name);
    }
    tapvm_error_free(reader.error);
}

static struct function_names *index_functions(const struct names *names)
{
    const struct wasm_module *module = names->wasm;
    struct function_names *functions = calloc(module->function_count, sizeof(*functions));
    if (!functions)
        return NULL;
    if (names->function_subsection.size)
        read_function_names(names, functions);
    for (uint32_t i = 0; i < module->export_count; i++)
        if (module->exports[i].kind == WASM_FUNCTION)
            offer_name(&functions[module->exports[i].index].exported, module->exports[i].name);
    return functions;
}

const struct function_names *names_of_function(struct names *names, uint32_t function)
{
    struct function_names *known = names->functions;
    if (known)
        return &known[function];
    struct function_names *made = index_functions(names);
    if (!made)
        return NULL;
    if (atomic_compare_exchange_strong(&names->functions, &known, made))
        return &made[function];
    free(made);
    return &known[function];
}

static struct wasm_bytes listed_name(const struct wasm_module *module, enum subsection_id id,
                                     uint32_t wanted)
{
    struct wasm_bytes found = {0};
    struct wasm_bytes subsection = find_subsection(module, wasm_custom_section(module, "name"), id);
    if (!subsection.size)
        return found;
    struct reader reader = reader_of(module, subsection);
    for (uint32_t count = read_u32(&reader); count > 0 && !reader.error; count--) {
        uint32_t index = read_u32(&reader);
        struct wasm_bytes name = read_sized(&reader);
        if (index == wanted)
            offer_name(&found, name);
    }
    tapvm_error_free(reader.error);
    return found;
}

char *wasm_tag_name(const struct wasm_module *module, uint32_t tag)
{
    struct wasm_bytes name = listed_name(module, TAG_NAMES, tag);
    for (uint32_t i = 0; i < module->import_count; i++)
        if (module->imports[i].kind == WASM_TAG && module->imports[i].index == tag)
            offer_name(&name, module->imports[i].name);
    for (uint32_t i = 0; i < module->export_count; i++)
        if (module->exports[i].kind == WASM_TAG && module->exports[i].index == tag)
            offer_name(&name, module->exports[i].name);
    if (name.size)
        return readable(name, false);
    char *numbered;
    return asprintf(&numbered, "tag[%u]", tag) < 0 ? NULL : numbered;
}

static char *make_type_name(const struct wasm_module *module, uint32_t type)
{
    struct wasm_bytes name = listed_name(module, TYPE_NAMES, type);
    if (name.size)
        return readable(name, false);
    const char *form = module->types[type].form == WASM_ARRAY_FORM ? "array" : "struct";
    char *numbered;
    return asprintf(&numbered, "%s[%u]", form, type) < 0 ? NULL : numbered;
}

const char *names_of_type(struct names *names, uint32_t type)
{
    if (!names->types) {
        _Atomic(char *) *none = NULL, *made = calloc(names->type_count, sizeof(*made));
        if (!made)
            return NULL;
        if (!atomic_compare_exchange_strong(&names->types, &none, made))
            free((void *)made);
    }
    if (!names->types[type]) {
        char *none = NULL, *made = make_type_name(names->wasm, type);
        if (!atomic_compare_exchange_strong(&names->types[type], &none, made))
            free(made);
    }
    return names->types[type];
}

/* An export is named as "add", "math#add" or "demo:calc/math@1.0.0#add". */
#include "vm/cli/component_entry.h"

#include <tapvm/component.h>

#include "probes/base/error.h"
#include "probes/command/message.h"
#include "vm/cli/values/wave_parse.h"
#include "vm/component/wave_text.h"
#include "vm/decode/component/wit_text.h"
#include "vm/wasi/preview2/wasi_guest.h"
#include "vm/wasi/world/wasi_world.h"

#define LISTED_EXPORTS 8
#define TEXT_SIZE 1024

struct component_entry {
    const tapvm_component *component;
    const struct component_function *function; /* NULL for wasi:cli/run */
    struct wit_value *arguments;
    struct scratch scratch;
    char *result; /* as text */
};

/* The first `size` bytes of `wanted` may leave out the package, the version, or both. */
static bool names_interface(const char *wanted, size_t size, const char *interface)
{
    const char *slash = strchr(interface, '/');
    const char *start = slash && !memchr(wanted, '/', size) ? slash + 1 : interface;
    return strncmp(start, wanted, size) == 0 && (!start[size] || start[size] == '@');
}

/* A list of names for a message. */
struct listing {
    char text[TEXT_SIZE];
    uint32_t count;
};

static void list_name(struct listing *listing, const char *interface, const char *name)
{
    size_t used = strlen(listing->text);
    if (++listing->count <= LISTED_EXPORTS)
        snprintf(listing->text + used, sizeof listing->text - used, "%s'%s%s%s'", used ? ", " : "",
                 interface, *interface ? "#" : "", name);
    else if (listing->count == LISTED_EXPORTS + 1)
        snprintf(listing->text + used, sizeof listing->text - used, " and more");
}

struct search {
    const char *wanted; /* may be NULL */
    struct listing all, matching;
    uint32_t function;
};

static void search_in(struct search *search, const char *interface,
                      const struct component_export *exports, uint32_t count)
{
    const char *wanted = search->wanted, *hash = wanted ? strchr(wanted, '#') : NULL;
    bool is_here = wanted && (!hash || names_interface(wanted, (size_t)(hash - wanted), interface));
    for (uint32_t i = 0; i < count; i++) {
        if (exports[i].sort != SORT_FUNCTION)
            continue;
        list_name(&search->all, interface, exports[i].name);
        if (is_here && strcmp(hash ? hash + 1 : wanted, exports[i].name) == 0) {
            list_name(&search->matching, interface, exports[i].name);
            search->function = exports[i].index;
        }
    }
}

/* A function of the component itself comes before those of its interfaces. */
static void search_exports(struct search *search, const struct wasm_component *wasm)
{
    search_in(search, "", wasm->exports, wasm->export_count);
    if (search->matching.count)
        return;
    for (const struct component_export *at = wasm->exports; at < wasm->exports + wasm->export_count;
         at++)
        if (at->sort == SORT_INSTANCE)
            search_in(search, at->name, at->exports, at->export_count);
}

static bool has_handles(const struct component_type *type)
{
    if (!type)
        return false;
    bool has = type->kind == COMPONENT_RESOURCE || has_handles(type->element);
    for (uint32_t i = 0; !has && i < type->member_count; i++)
        has = has_handles(type->members[i].type);
    return has;
}

static const char *type_text(const struct component_type *type, char text[static TEXT_SIZE])
{
    memset(text, 0, TEXT_SIZE);
    FILE *out = fmemopen(text, TEXT_SIZE - 1, "w");
    if (out) {
        wit_print_type(out, type);
        fclose(out);
    }
    return text;
}

static tapvm_error *read_arguments(const struct run_settings *settings,
                                   struct component_entry *entry)
{
    const struct component_type *type = entry->function->type;
    uint32_t count = type->member_count;
    char text[TEXT_SIZE];
    if (has_handles(type))
        return usage_error("'%s' passes resources, which --invoke cannot: it is %s",
                           settings->invoke, type_text(type, text));
    if (settings->argument_count != count)
        return usage_error("'%s' takes %u argument%s, but got %zu: it is %s", settings->invoke,
                           count, count == 1 ? "" : "s", settings->argument_count,
                           type_text(type, text));
    entry->arguments = scratch_take(&entry->scratch, count * sizeof *entry->arguments);
    if (!entry->arguments)
        return error_out_of_memory();
    for (uint32_t i = 0; i < count; i++) {
        tapvm_error *error = wave_parse(settings->arguments[i], type->members[i].type,
                                        &entry->scratch, &entry->arguments[i]);
        if (error)
            return error_prefix(error, "argument %u of '%s'", i + 1, settings->invoke);
    }
    return NULL;
}

static tapvm_error *explain_no_command(const tapvm_component *component, tapvm_error *error,
                                       const struct search *search)
{
    const struct component_function *handler;
    tapvm_error *no_handler = component_find_export(component, "wasi:http/incoming-handler@0.2",
                                                    "handle", NULL, &handler);
    tapvm_error_free(no_handler);
    if (!no_handler)
        return error_suffix(error, "it handles HTTP requests, so use `tapvm serve`");
    return search->all.count ? error_suffix(error, "name a function with --invoke (it exports %s)",
                                            search->all.text)
                             : error;
}

tapvm_error *component_entry_prepare(const struct run_settings *settings,
                                     const tapvm_component *component,
                                     struct component_entry **entry)
{
    struct component_entry *made = *entry = calloc(1, sizeof *made);
    if (!made)
        return error_out_of_memory();
    made->component = component;
    scratch_open(&made->scratch, 0);
    const char *path = settings->module_path;
    const struct wasm_component *wasm = component_wasm(component);
    struct search search = {.wanted = settings->invoke};
    search_exports(&search, wasm);
    if (!wasm->modules.count)
        return tapvm_error_new(TAPVM_ERROR_LINK, "%s has nothing to run: it has no core module",
                               path);
    if (!settings->invoke) {
        const struct component_function *run;
        tapvm_error *error = wasi_find_command(component, &run);
        return error ? error_prefix(explain_no_command(component, error, &search),
                                    "%s has nothing to run", path)
                     : NULL;
    }
    if (!search.matching.count)
        return tapvm_error_new(TAPVM_ERROR_LINK, "%s exports no function '%s' (it exports %s)",
                               path, settings->invoke,
                               search.all.count ? search.all.text : "no functions");
    if (search.matching.count > 1)
        return usage_error("'%s' is ambiguous: write one of %s", settings->invoke,
                           search.matching.text);
    made->function = &wasm->functions.items[search.function];
    return read_arguments(settings, made);
}

void component_entry_free(struct component_entry *entry)
{
    if (!entry)
        return;
    scratch_close(&entry->scratch);
    free(entry->result);
    free(entry);
}

static tapvm_error *keep_result(struct component_entry *entry, const struct wit_value *result)
{
    size_t size;
    struct wave_writer writer = {.out = open_memstream(&entry->result, &size), .room = SIZE_MAX};
    if (!writer.out)
        return error_out_of_memory();
    wave_write(&writer, entry->function->type->element, result);
    return fclose(writer.out) == 0 && writer.room ? NULL : error_out_of_memory();
}

tapvm_error *component_entry_call(struct component_entry *entry, tapvm_store *store,
                                  tapvm_wasi *wasi)
{
    if (!entry->function)
        return tapvm_component_run(entry->component, store, wasi);
    wasi_note_file_size_limit(wasi);
    struct wasi_guest guest = wasi_guest_of(wasi, store);
    struct component_instance *instance = NULL;
    struct wit_value result;
    tapvm_error *error =
        component_instantiate(entry->component, store, &guest, &instance)
            ?: component_invoke(instance, entry->function, entry->arguments, &result);
    if (!error && entry->function->type->element)
        error = keep_result(entry, &result);
    component_instance_free(instance);
    wasi_guest_end(&guest);
    return error;
}

tapvm_error *component_entry_print_result(const struct component_entry *entry)
{
    if (!entry->result)
        return NULL;
    puts(entry->result);
    return flush_standard_output();
}

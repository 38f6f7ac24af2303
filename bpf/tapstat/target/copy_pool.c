/*
 * Copies are shared by comparing their bytes, and those of the files that they link to. A hash that
 * a VM reports would let one process choose the names that are shown for another.
 */
#include "bpf/tapstat/target/copy_pool.h"

#include "bpf/tapstat/os/module_warning.h"
#include "bpf/tapstat/target/target_reading.h"
#include "probes/base/error.h"
#include "probes/base/intern.h"
#include "probes/command/message.h"
#include "vm/decode/module_reading.h"
#include "vm/symbols/aside/symbol_links.h"
#include "vm/symbols/symbols.h"

#include <sys/param.h>

#define MAX_POOL_BYTES (1 << 30)
#define MAX_COPIES 4096
#define MAX_WARNINGS 32

struct named_function {
    uint32_t index;
    char *name;
};

void copy_pool_warn(struct copy_pool *pool, tapvm_error *warning)
{
    if (!warning)
        return;
    size_t count = pool->warnings.count;
    if (count < MAX_WARNINGS && intern(&pool->warnings, tapvm_error_message(warning)) &&
        pool->warnings.count > count)
        message("warning: %s", tapvm_error_message(warning));
    tapvm_error_free(warning);
}

static void show_warnings(const struct wasm_module *wasm)
{
    for (const char *text; (text = wasm_next_source_warning(wasm));)
        warn_of_module(wasm_module_name(wasm), text);
}

static void free_copy(struct copy *copy)
{
    wasm_module_free(copy->wasm);
    for (size_t i = 0; i < COUNT_OF(copy->linked); i++)
        symbol_file_release(copy->linked[i]);
    for (size_t i = 0; i < copy->names.count; i++)
        free(((struct named_function *)copy->names.items[i])->name);
    set_clear(&copy->names);
    free(copy);
}

static size_t bytes_of(const struct copy *copy)
{
    size_t bytes = copy->wasm->bytes.size;
    for (size_t i = 0; i < COUNT_OF(copy->linked); i++)
        bytes += symbol_file_size(copy->linked[i]);
    return bytes;
}

static tapvm_error *check_room(const struct copy_pool *pool, uint64_t wanted)
{
    uint64_t bytes = MIN(wanted, UINT32_MAX);
    for (size_t i = 0; i < pool->copies.count; i++)
        bytes += bytes_of(pool->copies.items[i]);
    if (bytes <= MAX_POOL_BYTES && pool->copies.count < MAX_COPIES)
        return NULL;
    return tapvm_error_new(TAPVM_ERROR_LIMIT, "tapstat keeps at most %d modules, of %d MiB in all",
                           MAX_COPIES, MAX_POOL_BYTES >> 20);
}

/* `linked` has WASM_MAX_LINKS items. They do not count where symbols were given. */
static struct copy *find_twin(const struct copy_pool *pool, struct wasm_bytes bytes,
                              struct symbol_file *const *linked)
{
    for (size_t i = 0; i < pool->copies.count; i++) {
        struct copy *copy = pool->copies.items[i];
        bool is_same = wasm_bytes_compare(copy->wasm->bytes, bytes) == 0;
        for (size_t j = 0; is_same && !copy->has_given_symbols && j < WASM_MAX_LINKS; j++)
            is_same = symbol_files_are_equal(copy->linked[j], linked[j]);
        if (is_same)
            return copy;
    }
    return NULL;
}

static void follow_links(struct copy *copy, struct process *process, const json_t *links)
{
    for (size_t i = 0; i < MIN(json_array_size(links), WASM_MAX_LINKS); i++) {
        const char *link = json_string_value(json_array_get(links, i));
        if (!link || strlen(link) > MAX_LINK_BYTES)
            continue;
        tapvm_error *failure = target_read_symbols(process, link, &copy->linked[i]);
        copy->has_linked_symbols |=
            symbol_link_apply(copy->wasm, i, link, copy->linked[i], failure);
        if (copy->wasm->links.warnings[i])
            warn_of_module(wasm_module_name(copy->wasm),
                           tapvm_error_message(copy->wasm->links.warnings[i]));
    }
}

/* Takes over the bytes. */
static tapvm_error *add_copy(struct copy_pool *pool, struct process *process, const json_t *module,
                             uint8_t *bytes, size_t size, struct copy **result)
{
    struct copy *copy = calloc(1, sizeof *copy);
    if (!copy) {
        free(bytes);
        return error_out_of_memory();
    }
    tapvm_error *error = wasm_module_take(json_string_value(json_object_get(module, "name")), bytes,
                                          size, &copy->wasm);
    if (!error) {
        copy->has_given_symbols = symbol_paths_apply(pool->symbols, copy->wasm);
        if (!copy->has_given_symbols)
            follow_links(copy, process, json_object_get(module, "links"));
        show_warnings(copy->wasm);
        copy_pool_warn(pool, wasm_check_sources(copy->wasm));
        *result = find_twin(pool, copy->wasm->bytes, copy->linked);
    }
    if (!error && !*result && !(error = check_room(pool, bytes_of(copy)))) {
        if (ARRAY_PUSH(&pool->copies, copy)) {
            *result = copy;
            return NULL;
        }
        error = error_out_of_memory();
    }
    free_copy(copy);
    return error;
}

tapvm_error *copy_pool_obtain(struct copy_pool *pool, struct process *process, const json_t *module,
                              struct copy **copy)
{
    *copy = NULL;
    uint64_t address = (uint64_t)json_integer_value(json_object_get(module, "address"));
    uint64_t size = (uint64_t)json_integer_value(json_object_get(module, "bytes"));
    if (!address)
        return tapvm_error_new(TAPVM_ERROR_UNSUPPORTED,
                               "its VM is too old to say where a module is; run it with the tapvm "
                               "that came with this tapstat");
    if (size > WASM_MAX_MODULE_BYTES)
        return check_room(pool, size);
    uint8_t *bytes;
    tapvm_error *error = target_read_memory(process, address, size, &bytes);
    if (error)
        return error;
    struct symbol_file *none[WASM_MAX_LINKS] = {0};
    struct copy *twin = find_twin(pool, (struct wasm_bytes){bytes, (uint32_t)size}, none);
    if (!twin || (!twin->has_given_symbols && json_array_size(json_object_get(module, "links"))))
        return add_copy(pool, process, module, bytes, size, copy);
    free(bytes);
    *copy = twin;
    return NULL;
}

static void drop_at(struct copy_pool *pool, size_t index)
{
    if (pool->copies.items[index]->users > 0)
        return;
    free_copy(pool->copies.items[index]);
    ARRAY_REMOVE(&pool->copies, index);
}

void copy_pool_drop(struct copy_pool *pool, struct copy *copy)
{
    for (size_t i = pool->copies.count; i-- > 0;)
        if (pool->copies.items[i] == copy)
            drop_at(pool, i);
}

void copy_pool_sweep(struct copy_pool *pool)
{
    for (size_t i = pool->copies.count; i-- > 0;) {
        show_warnings(pool->copies.items[i]->wasm);
        drop_at(pool, i);
    }
}

void copy_pool_free(struct copy_pool *pool)
{
    for (size_t i = 0; i < pool->copies.count; i++)
        free_copy(pool->copies.items[i]);
    free((void *)pool->copies.items);
    set_clear(&pool->warnings);
}

const char *copy_function_name(struct copy *copy, uint32_t function)
{
    struct named_function *known = set_add(&copy->names, &function, sizeof function, sizeof *known);
    if (known && !known->name)
        known->name = wasm_function_name(copy->wasm, function);
    return known && known->name ? known->name : UNKNOWN_FUNCTION;
}

/* The module that a command line names: a file, or "-" for standard input. */
#include "vm/cli/module_file.h"

#include "probes/base/array.h"
#include "probes/base/clock.h"
#include "probes/base/error.h"
#include "probes/command/message.h"
#include "vm/api/module_api.h"
#include "vm/decode/component/component_reading.h"
#include "vm/decode/decode.h"
#include "vm/decode/module_reading.h"
#include "vm/module/section.h"
#include "vm/precompiled/code_section.h"
#include "vm/symbols/aside/symbol_links.h"
#include "vm/wasi/world/wasi_world.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define READ_BYTES 65536

typedef ARRAY(uint8_t) byte_array;

bool module_file_is_stdin(const char *path)
{
    return strcmp(path, "-") == 0;
}

const char *module_file_name(const char *path)
{
    return module_file_is_stdin(path) ? "stdin" : basename(path);
}

/*
 * Not by way of /dev/stdin, which a socket or another user's pipe does not open. It stops as soon
 * as the decoder is sure to refuse the bytes, so an endless stream ends too.
 */
static tapvm_error *read_stdin(byte_array *bytes)
{
    if (isatty(STDIN_FILENO))
        return usage_error("it is a terminal; pipe a module in, or name a file");
    tapvm_error *error = NULL;
    while (!error && bytes->count <= WASM_MAX_MODULE_BYTES) {
        if (!ARRAY_RESERVE(bytes, bytes->count + READ_BYTES))
            return error_out_of_memory();
        ssize_t size = read(STDIN_FILENO, bytes->items + bytes->count, READ_BYTES);
        if (size == 0)
            break;
        if (size > 0)
            bytes->count += (size_t)size;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, -1);
        else if (errno != EINTR)
            return error_from_errno("cannot read it");
        if (bytes->count >= WASM_PREAMBLE_BYTES && !wasm_is_component(bytes->items, bytes->count))
            error = check_preamble(bytes->items, bytes->count);
    }
    return error;
}

static tapvm_error *add_symbols(struct wasm_module *module, struct symbol_paths *symbols)
{
    tapvm_error *error = symbol_paths_open(symbols, warn_of);
    if (!error && !symbol_paths_apply(symbols, module))
        symbol_links_follow_nearby(module);
    return error ? error : symbol_paths_judge(symbols, false);
}

tapvm_error *module_file_read(const char *path, uint8_t **bytes, size_t *size)
{
    if (!module_file_is_stdin(path))
        return wasm_file_read(path, bytes, size);
    byte_array read = {0};
    tapvm_error *error = read_stdin(&read);
    if (error) {
        free(read.items);
        return error_prefix(error, "standard input");
    }
    *bytes = read.items;
    *size = read.count;
    return NULL;
}

static tapvm_error *add_component_symbols(struct wasm_component *component,
                                          struct symbol_paths *symbols)
{
    tapvm_error *error = symbol_paths_open(symbols, warn_of);
    for (size_t i = 0; !error && i < component->modules.count; i++)
        symbol_paths_apply(symbols, component->modules.items[i].wasm);
    return error ? error : symbol_paths_judge(symbols, false);
}

static tapvm_error *name_source(tapvm_error *error, const char *path)
{
    return error ? error_prefix(error, "%s", module_file_is_stdin(path) ? "standard input" : path)
                 : NULL;
}

/* A component's bytes go to `kept`, unless that is NULL. */
static tapvm_error *decode_either(const char *path, struct symbol_paths *symbols,
                                  struct wasm_module **module, struct wasm_component **component,
                                  struct wasm_bytes *kept)
{
    uint8_t *bytes = NULL;
    size_t size = 0;
    tapvm_error *error = module_file_read(path, &bytes, &size);
    if (error)
        return error;
    if (wasm_is_component(bytes, size)) {
        error = wasm_component_parse(module_file_name(path), bytes, size, component);
        if (kept)
            *kept = (struct wasm_bytes){bytes, (uint32_t)size};
        else
            free(bytes);
    } else if (module_file_is_stdin(path)) {
        error = wasm_module_parse(module_file_name(path), bytes, size, module);
        free(bytes);
    } else {
        error = wasm_module_take_file(path, bytes, size, module);
    }
    if (error || !symbols)
        return name_source(error, path);
    return *component ? add_component_symbols(*component, symbols) : add_symbols(*module, symbols);
}

tapvm_error *module_file_decode_either(const char *path, struct symbol_paths *symbols,
                                       struct wasm_module **module,
                                       struct wasm_component **component)
{
    return decode_either(path, symbols, module, component, NULL);
}

tapvm_error *module_file_load(tapvm_engine *engine, const char *path, struct symbol_paths *symbols,
                              const tapvm_module_options *options, struct loaded_file *loaded)
{
    uint64_t started_ns = now_ns();
    struct wasm_module *module = NULL;
    struct wasm_component *component = NULL;
    struct wasm_trailer trailer = {0};
    tapvm_error *error;
    enum wasm_file_kind kind =
        module_file_is_stdin(path) ? WASM_FILE_OTHER : wasm_file_kind_of(path);
    if (kind == WASM_FILE_COMPONENT && !loaded->keeps_bytes)
        error = wasm_component_load(path, PRECOMPILED_SECTION, &component)
                    ?: (symbols ? add_component_symbols(component, symbols) : NULL);
    else if (kind == WASM_FILE_MODULE)
        error = wasm_module_load_without(path, PRECOMPILED_SECTION, &module, &trailer)
                    ?: (symbols ? add_symbols(module, symbols) : NULL);
    else
        error = decode_either(path, symbols, &module, &component,
                              loaded->keeps_bytes ? &loaded->bytes : NULL);
    if (error) {
        trailer_close(&trailer);
        wasm_module_free(module);
        wasm_component_free(component);
        return error;
    }
    return module ? module_adopt(engine, module, trailer, options, started_ns, &loaded->module)
                  : component_adopt(engine, module_file_name(path), component, options, started_ns,
                                    &loaded->component);
}

tapvm_error *module_file_link(const char *path, tapvm_component *component)
{
    return name_source(wasi_link(component), path);
}

void loaded_file_free(struct loaded_file *loaded)
{
    tapvm_module_free(loaded->module);
    component_free(loaded->component);
    free((void *)loaded->bytes.data);
}

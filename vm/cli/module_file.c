/* The module that a command line names: a file, or "-" for standard input. */
#include "vm/cli/module_file.h"

#include "probes/base/array.h"
#include "probes/base/error.h"
#include "vm/decode/decode.h"
#include "vm/decode/module_reading.h"
#include "vm/module/section.h"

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
        if (bytes->count >= WASM_PREAMBLE_BYTES)
            error = check_preamble(bytes->items, bytes->count);
    }
    return error;
}

static tapvm_error *finish(byte_array *bytes, tapvm_error *error)
{
    free(bytes->items);
    return error ? error_prefix(error, "standard input") : NULL;
}

tapvm_error *module_file_load(tapvm_engine *engine, const char *path, tapvm_module **module)
{
    if (!module_file_is_stdin(path))
        return tapvm_module_load(engine, path, module);
    byte_array bytes = {0};
    tapvm_error *error = read_stdin(&bytes);
    if (!error)
        error =
            tapvm_module_parse(engine, module_file_name(path), bytes.items, bytes.count, module);
    return finish(&bytes, error);
}

tapvm_error *module_file_decode(const char *path, struct wasm_module **module)
{
    if (!module_file_is_stdin(path))
        return wasm_module_load(path, module);
    byte_array bytes = {0};
    tapvm_error *error = read_stdin(&bytes);
    if (!error)
        error = wasm_module_parse(module_file_name(path), bytes.items, bytes.count, module);
    return finish(&bytes, error);
}

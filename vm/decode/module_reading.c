/* Reads a module's bytes, and has them decoded. */
#include "vm/decode/module_reading.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "probes/base/array.h"
#include "probes/base/error.h"
#include "vm/decode/decode.h"
#include "vm/module/section.h"
#include "vm/symbols/aside/symbol_links.h"
#include "vm/symbols/symbols.h"

#define FIRST_READ_BYTES 4096
#define HUGE_PAGE_BYTES ((size_t)2 << 20)

typedef ARRAY(uint8_t) byte_array;

static tapvm_error *too_large(void)
{
    return tapvm_error_new(TAPVM_ERROR_LIMIT, "the module is larger than %u MiB",
                           WASM_MAX_MODULE_BYTES >> 20);
}

/* Takes `bytes`, which are from malloc. `path` may be NULL. */
static tapvm_error *adopt_bytes(const char *name, const char *path, uint8_t *bytes, size_t size,
                                struct wasm_module **result)
{
    struct wasm_module *module = calloc(1, sizeof(*module));
    if (!module) {
        free(bytes);
        return error_out_of_memory();
    }
    module->bytes = (struct wasm_bytes){bytes, (uint32_t)size};
    tapvm_error *error = decode_module(module);
    if (!error) {
        symbol_links_find(module, path);
        module->symbols = symbols_new(module, name ? name : "module");
        if (!module->symbols)
            error = error_out_of_memory();
    }
    if (error)
        wasm_module_free(module);
    else
        *result = module;
    return error;
}

tapvm_error *wasm_module_parse(const char *name, const void *bytes, size_t size,
                               struct wasm_module **module)
{
    if (size > WASM_MAX_MODULE_BYTES)
        return too_large();
    uint8_t *copy = malloc(MAX(size, 1));
    if (!copy)
        return error_out_of_memory();
    if (size)
        memcpy(copy, bytes, size);
    return wasm_module_take(name, copy, size, module);
}

tapvm_error *wasm_module_take(const char *name, uint8_t *bytes, size_t size,
                              struct wasm_module **module)
{
    return adopt_bytes(name, NULL, bytes, size, module);
}

/* Reads until the array holds `wanted` bytes, or the file ends. */
static tapvm_error *read_up_to(int file, byte_array *bytes, size_t wanted)
{
    while (bytes->count < wanted) {
        if (!ARRAY_RESERVE(bytes, bytes->count + 1))
            return error_out_of_memory();
        ssize_t size =
            read(file, bytes->items + bytes->count, MIN(bytes->capacity, wanted) - bytes->count);
        if (size == 0)
            break;
        if (size > 0)
            bytes->count += (size_t)size;
        else if (errno != EINTR)
            return error_from_errno("cannot read it");
    }
    return NULL;
}

/* Faulting in small pages costs more than the read itself. */
static void prefer_huge_pages(const byte_array *bytes)
{
    size_t skipped = -(uintptr_t)bytes->items % HUGE_PAGE_BYTES;
    if (bytes->capacity >= skipped + HUGE_PAGE_BYTES)
        madvise(bytes->items + skipped, (bytes->capacity - skipped) & -HUGE_PAGE_BYTES,
                MADV_HUGEPAGE);
}

/* A copy and not a mapping: a file that is rewritten later must not change validated code. */
static tapvm_error *read_file(int file, size_t most_bytes, byte_array *bytes)
{
    struct stat status;
    if (fstat(file, &status) != 0)
        return error_from_errno("cannot read it");
    if (S_ISDIR(status.st_mode))
        return tapvm_error_new(TAPVM_ERROR_SYSTEM, "this is a directory; name a .wasm file");
    if (status.st_size > WASM_MAX_MODULE_BYTES)
        return too_large();
    /* One byte more than the file, so that the read that finds its end needs no growth. */
    if (!ARRAY_RESERVE(bytes, MAX(MIN((size_t)status.st_size, most_bytes) + 1, FIRST_READ_BYTES)))
        return error_out_of_memory();
    prefer_huge_pages(bytes);

    /* An endless stream of something else is refused from its start. */
    tapvm_error *error = read_up_to(file, bytes, MIN(FIRST_READ_BYTES, most_bytes));
    if (!error && !wasm_is_component(bytes->items, bytes->count))
        error = check_preamble(bytes->items, bytes->count);
    if (!error && bytes->count == FIRST_READ_BYTES)
        error = read_up_to(file, bytes, most_bytes);
    return !error && bytes->count > WASM_MAX_MODULE_BYTES ? too_large() : error;
}

static tapvm_error *load(const char *path, const char *name, struct wasm_module **module,
                         struct wasm_trailer *trailer)
{
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (file < 0)
        return error_from_errno("cannot open it");
    byte_array bytes = {0};
    if (name)
        *trailer = trailer_in_file(file, name);
    tapvm_error *error = read_file(
        file, trailer->exists ? trailer->module_bytes : WASM_MAX_MODULE_BYTES + 1, &bytes);
    if (!trailer->exists)
        close(file);
    if (!error)
        return adopt_bytes(basename(path), path, bytes.items, bytes.count, module);
    free(bytes.items);
    return error;
}

tapvm_error *wasm_module_load_without(const char *path, const char *name,
                                      struct wasm_module **module, struct wasm_trailer *trailer)
{
    *trailer = (struct wasm_trailer){0};
    tapvm_error *error = load(path, name, module, trailer);
    if (!error)
        return NULL;
    trailer_close(trailer);
    return error_prefix(error, "%s", path);
}

tapvm_error *wasm_file_read(const char *path, uint8_t **bytes, size_t *size)
{
    byte_array read = {0};
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    tapvm_error *error = file < 0 ? error_from_errno("cannot open it")
                                  : read_file(file, WASM_MAX_MODULE_BYTES + 1, &read);
    if (file >= 0)
        close(file);
    if (error) {
        free(read.items);
        return error_prefix(error, "%s", path);
    }
    *bytes = read.items;
    *size = read.count;
    return NULL;
}

enum wasm_file_kind wasm_file_kind_of(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return WASM_FILE_OTHER;
    uint8_t preamble[WASM_PREAMBLE_BYTES];
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (file < 0)
        return WASM_FILE_OTHER;
    ssize_t size = read(file, preamble, sizeof preamble);
    close(file);
    if (size <= 0)
        return WASM_FILE_OTHER;
    return wasm_is_component(preamble, (size_t)size) ? WASM_FILE_COMPONENT : WASM_FILE_MODULE;
}

tapvm_error *wasm_file_read_part(int file, uint32_t offset, uint32_t size, uint8_t *to)
{
    for (uint32_t done = 0; done < size;) {
        ssize_t more = TEMP_FAILURE_RETRY(pread(file, to + done, size - done, offset + done));
        if (more < 0)
            return error_from_errno("cannot read it");
        if (!more)
            return tapvm_error_new(TAPVM_ERROR_SYSTEM, "it became shorter while it was read");
        done += (uint32_t)more;
    }
    return NULL;
}

tapvm_error *wasm_module_load_part(const char *name, int file, uint32_t offset, uint32_t size,
                                   const char *trailer_name, struct wasm_module **module,
                                   struct wasm_trailer *trailer)
{
    *trailer = trailer_in_part(file, offset, size, trailer_name);
    if (trailer->exists) {
        /* Without a descriptor to spare, the trailer is read with the rest. */
        trailer->file = fcntl(file, F_DUPFD_CLOEXEC, 0);
        trailer->exists = trailer->file >= 0;
    }
    uint32_t wanted = trailer->exists ? trailer->module_bytes : size;
    byte_array bytes = {.items = malloc(wanted), .capacity = wanted};
    if (!bytes.items) {
        trailer_close(trailer);
        return error_out_of_memory();
    }
    prefer_huge_pages(&bytes);
    tapvm_error *error = wasm_file_read_part(file, offset, wanted, bytes.items);
    if (error)
        free(bytes.items);
    else
        error = wasm_module_take(name, bytes.items, wanted, module);
    if (error)
        trailer_close(trailer);
    return error;
}

tapvm_error *wasm_module_take_file(const char *path, uint8_t *bytes, size_t size,
                                   struct wasm_module **module)
{
    return adopt_bytes(basename(path), path, bytes, size, module);
}

tapvm_error *wasm_module_load(const char *path, struct wasm_module **module)
{
    struct wasm_trailer none;
    return wasm_module_load_without(path, NULL, module, &none);
}

void wasm_module_free(struct wasm_module *module)
{
    if (!module)
        return;
    symbols_free(module->symbols);
    symbol_links_free(module);
    for (uint32_t i = 0; i < module->element_count; i++)
        free(module->elements[i].items);
    free(module->types);
    free(module->type_pool);
    free(module->exact_pool);
    free(module->field_pool);
    free(module->imports);
    free(module->functions);
    free(module->tables);
    free(module->memories);
    free(module->globals);
    free(module->tags);
    free(module->exports);
    free(module->sorted_exports);
    free(module->elements);
    free(module->datas);
    free((void *)module->bytes.data);
    free(module);
}

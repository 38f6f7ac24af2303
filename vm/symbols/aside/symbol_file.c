/* Reads a file of symbols, checks it against a module, and makes it one of its providers. */
#include "vm/symbols/aside/symbol_file.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "probes/base/array.h"
#include "probes/base/error.h"
#include "vm/module/section.h"
#include "vm/symbols/aside/build_id.h"
#include "vm/symbols/aside/source_map.h"
#include "vm/symbols/debug_info.h"
#include "vm/symbols/name_section.h"

#define FIRST_READ_BYTES 4096
#define MAX_SECTIONS 1000

struct symbol_file {
    atomic_size_t references;
    struct wasm_module container; /* only its `bytes` are set */
    struct source_map *map;       /* or else it has sections */
};

#define mismatch(...) tapvm_error_new(TAPVM_ERROR_INVALID, __VA_ARGS__)

static bool has_sections(struct wasm_bytes bytes)
{
    return bytes.size >= 4 && memcmp(bytes.data, "\0asm", 4) == 0;
}

static tapvm_error *check_kind(struct wasm_bytes bytes)
{
    if (has_sections(bytes) || looks_like_source_map(bytes))
        return NULL;
    return tapvm_error_new(TAPVM_ERROR_UNSUPPORTED, "it is %s",
                           bytes.size ? "no module, debug file or source map" : "empty");
}

static tapvm_error *check_sections(const struct wasm_module *container)
{
    tapvm_error *error = check_preamble(container->bytes.data, container->bytes.size);
    if (error)
        return error;
    struct reader reader = reader_at(container, WASM_PREAMBLE_BYTES);
    struct section section;
    for (size_t count = 0; read_section(&reader, &section); count++)
        if (count == MAX_SECTIONS)
            return tapvm_error_new(TAPVM_ERROR_MALFORMED, "it has over %d sections", MAX_SECTIONS);
    return reader.error;
}

tapvm_error *symbol_file_parse(struct wasm_bytes bytes, struct symbol_file **file)
{
    struct symbol_file *made = *file = calloc(1, sizeof(*made));
    if (!made) {
        free((void *)bytes.data);
        return error_out_of_memory();
    }
    made->references = 1;
    made->container.bytes = bytes;
    tapvm_error *error = check_kind(bytes);
    if (!error)
        error = has_sections(bytes) ? check_sections(&made->container)
                                    : source_map_parse(bytes, &made->map);
    if (error) {
        symbol_file_release(made);
        *file = NULL;
    }
    return error;
}

static tapvm_error *too_large(void)
{
    return tapvm_error_new(TAPVM_ERROR_MALFORMED, "it is larger than %u MiB",
                           WASM_MAX_MODULE_BYTES >> 20);
}

tapvm_error *symbol_file_read(int descriptor, struct symbol_file **file)
{
    *file = NULL;
    struct stat status;
    if (fstat(descriptor, &status) != 0)
        return error_from_errno("cannot read it");
    ARRAY(uint8_t) bytes = {0};
    tapvm_error *error = NULL;
    for (ssize_t size = -1; !error && size != 0;) {
        /* Something else is refused from its start, however long it is. */
        bool has_begun = bytes.count >= FIRST_READ_BYTES;
        size_t wanted = has_begun ? MAX(bytes.count, (size_t)status.st_size) + 1 : FIRST_READ_BYTES;
        if (has_begun && (error = check_kind((struct wasm_bytes){bytes.items, FIRST_READ_BYTES})))
            break;
        if (wanted - 1 > WASM_MAX_MODULE_BYTES)
            error = too_large();
        else if (!ARRAY_RESERVE(&bytes, wanted))
            error = error_out_of_memory();
        else if ((size = read(descriptor, bytes.items + bytes.count,
                              MIN(bytes.capacity, WASM_MAX_MODULE_BYTES + 1) - bytes.count)) >= 0)
            bytes.count += (size_t)size;
        else if (errno != EINTR)
            error = error_from_errno("cannot read it");
    }
    if (!error)
        return symbol_file_parse((struct wasm_bytes){bytes.items, (uint32_t)bytes.count}, file);
    free(bytes.items);
    return error;
}

void symbol_file_release(struct symbol_file *file)
{
    if (!file || --file->references > 0)
        return;
    source_map_free(file->map);
    free((void *)file->container.bytes.data);
    free(file);
}

size_t symbol_file_size(const struct symbol_file *file)
{
    return file ? file->container.bytes.size : 0;
}

bool symbol_files_are_equal(const struct symbol_file *first, const struct symbol_file *second)
{
    return first && second
               ? wasm_bytes_compare(first->container.bytes, second->container.bytes) == 0
               : first == second;
}

static tapvm_error *compare_code(const struct wasm_module *container,
                                 const struct wasm_module *module)
{
    struct wasm_bytes theirs = wasm_section(container, SECTION_CODE);
    struct wasm_bytes ours = wasm_section(module, SECTION_CODE);
    if (theirs.size != ours.size)
        return mismatch("its code has %u bytes, and the module's %u", theirs.size, ours.size);
    for (uint32_t i = 0; i < ours.size; i++)
        if (theirs.data[i] != ours.data[i])
            return mismatch("its code differs at the module's offset 0x%x",
                            module->code_section + i);
    /* Imports come first among the functions, so other ones would shift every name. */
    theirs = wasm_section(container, SECTION_IMPORT);
    ours = wasm_section(module, SECTION_IMPORT);
    if (theirs.size && (!ours.size || theirs.data[0] != ours.data[0]))
        return mismatch("it has another number of imports");
    return NULL;
}

/* All that can be checked without the code. */
static tapvm_error *compare_layout(const struct wasm_module *container,
                                   const struct wasm_module *module, bool has_same_id)
{
    bool has_dwarf = wasm_custom_section(container, ".debug_info").size > 0;
    uint64_t named = names_count_functions(container);
    if (named > module->function_count ||
        (!has_dwarf && !has_same_id && named != module->function_count))
        return mismatch("its names are for %llu functions, and the module has %u",
                        (unsigned long long)named, module->function_count);
    if (debug_info_misfits(module, container))
        return mismatch("the functions in its DWARF do not end where the module's do");
    return NULL;
}

static tapvm_error *check_match(const struct wasm_module *container,
                                const struct wasm_module *module, const char **doubt)
{
    struct build_id theirs = wasm_build_id(container), ours = wasm_build_id(module);
    bool has_ids = *theirs.text && *ours.text;
    if (has_ids && strcmp(theirs.text, ours.text) != 0)
        return mismatch("its build id is %s, and the module's %s", theirs.text, ours.text);
    if (!wasm_custom_section(container, "name").size &&
        !wasm_custom_section(container, ".debug_info").size)
        return mismatch("it has neither names nor DWARF; it may be stripped itself");
    /* An optimiser may keep the id, and yet change the code. */
    if (wasm_section(container, SECTION_CODE).size > 0)
        return compare_code(container, module);
    if (!has_ids)
        *doubt = "there is no code and no build id to compare, so only the layout of the "
                 "functions was checked";
    return compare_layout(container, module, has_ids);
}

static void release(void *file)
{
    symbol_file_release(file);
}

/* It answers nothing, and keeps the file for as long as the module. */
static const struct source_provider holder = {.close = release};

static bool lend(struct symbol_file *file, const struct wasm_module *module)
{
    file->references++;
    return wasm_add_provider(module, &holder, file);
}

tapvm_error *symbol_file_apply(struct symbol_file *file, const struct wasm_module *module,
                               const char **doubt)
{
    *doubt = NULL;
    if (file->map) {
        *doubt = "a source map has no code and no build id to compare, so only its offsets were "
                 "checked";
        /* The module keeps the map from here on, so without memory the reference has to stay. */
        tapvm_error *error = source_map_apply(file->map, module);
        if (!error && !lend(file, module))
            file->references++;
        return error;
    }
    tapvm_error *error = check_match(&file->container, module, doubt);
    if (error)
        return error;
    if (!lend(file, module))
        return error_out_of_memory();
    wasm_borrow_names(module, &file->container);
    struct debug_info *info = debug_info_open(module, &file->container);
    return !info || wasm_add_provider(module, &dwarf_provider, info) ? NULL : error_out_of_memory();
}

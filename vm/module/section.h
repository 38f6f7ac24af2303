/*
 * A module's preamble, and the frames of its sections.
 * https://webassembly.github.io/spec/core/binary/modules.html#sections
 */
#ifndef VM_MODULE_SECTION_H
#define VM_MODULE_SECTION_H

#include "vm/module/reader.h"

#define WASM_PREAMBLE_BYTES 8

enum section_id {
    SECTION_CUSTOM,
    SECTION_TYPE,
    SECTION_IMPORT,
    SECTION_FUNCTION,
    SECTION_TABLE,
    SECTION_MEMORY,
    SECTION_GLOBAL,
    SECTION_EXPORT,
    SECTION_START,
    SECTION_ELEMENT,
    SECTION_CODE,
    SECTION_DATA,
    SECTION_DATA_COUNT,
    SECTION_TAG,
    SECTION_ID_COUNT,
};

struct section {
    enum section_id id;
    struct wasm_bytes name; /* of a custom section */
    struct wasm_bytes contents;
};

const char *section_name(enum section_id id);

/* By the preamble alone. */
bool wasm_is_component(const void *bytes, size_t size);

/* Says what the bytes are instead, when they do not start like a module. */
tapvm_error *check_preamble(const uint8_t *bytes, size_t size);

/* Fails unless that many bytes are left. */
uint32_t read_section_size(struct reader *reader);

/* False at the end of the file, and after a failure. */
bool read_section(struct reader *reader, struct section *section);

bool section_is_named(const struct section *section, const char *name);

/* The contents of the first custom section of that name. `data` is NULL when there is none. */
struct wasm_bytes wasm_custom_section(const struct wasm_module *module, const char *name);

/* The same for a section that is not custom. */
struct wasm_bytes wasm_section(const struct wasm_module *module, enum section_id id);

/* A reader of some bytes within the module. */
static inline struct reader reader_of(const struct wasm_module *module, struct wasm_bytes bytes)
{
    return (struct reader){
        .at = bytes.data, .end = bytes.data + bytes.size, .file = module->bytes.data};
}

#endif

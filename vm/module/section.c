/* Tells a module from other files, and walks its sections. */
#include "vm/module/section.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#define MAGIC "\0asm"
#define MAGIC_BYTES 4
#define COMPONENT_LAYER 1
#define FIRST_COMPONENT_VERSION 0x0a

const char *section_name(enum section_id id)
{
    static const char *const names[SECTION_ID_COUNT] = {
        "custom", "type",  "import",  "function", "table", "memory",    "global",
        "export", "start", "element", "code",     "data",  "datacount", "tag",
    };
    return names[id];
}

static bool starts_with(const uint8_t *bytes, size_t size, const char *prefix)
{
    return size >= strlen(prefix) && memcmp(bytes, prefix, strlen(prefix)) == 0;
}

static bool is_text_format(const uint8_t *bytes, size_t size)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    size_t at = starts_with(bytes, size, byte_order_mark) ? strlen(byte_order_mark) : 0;
    while (at < size && isspace(bytes[at]))
        at++;
    return starts_with(bytes + at, size - at, "(") || starts_with(bytes + at, size - at, ";;");
}

static const char *describe_other_file(const uint8_t *bytes, size_t size)
{
    if (is_text_format(bytes, size))
        return "this is the WebAssembly text format; convert it with wat2wasm";
    if (starts_with(bytes, size, "\177ELF"))
        return "this is a native ELF file, not a WebAssembly module; build for wasm32-wasi";
    if (starts_with(bytes, size, "\x1f\x8b"))
        return "this is gzip data, not a WebAssembly module; unpack it with gunzip";
    return "not a WebAssembly module: it does not start with \\0asm";
}

bool wasm_is_component(const void *bytes, size_t size)
{
    if (size < WASM_PREAMBLE_BYTES || memcmp(bytes, MAGIC, MAGIC_BYTES) != 0)
        return false;
    uint32_t version;
    memcpy(&version, (const uint8_t *)bytes + MAGIC_BYTES, sizeof(version));
    return version >> 16 == COMPONENT_LAYER && (uint16_t)version >= FIRST_COMPONENT_VERSION;
}

tapvm_error *check_preamble(const uint8_t *bytes, size_t size)
{
    if (!size)
        return tapvm_error_new(TAPVM_ERROR_MALFORMED, "the file is empty; build or copy it again");
    if (memcmp(bytes, MAGIC, MIN(size, MAGIC_BYTES)) != 0)
        return tapvm_error_new(TAPVM_ERROR_MALFORMED, "%s", describe_other_file(bytes, size));
    if (size < WASM_PREAMBLE_BYTES)
        return tapvm_error_new(TAPVM_ERROR_MALFORMED,
                               "offset 0x%zx: the file is truncated; build or copy it again", size);
    uint32_t version;
    memcpy(&version, bytes + MAGIC_BYTES, sizeof(version));
    if (wasm_is_component(bytes, size))
        return tapvm_error_new(TAPVM_ERROR_UNSUPPORTED,
                               "this is a component, where a core module is needed");
    if (version != 1)
        return tapvm_error_new(TAPVM_ERROR_MALFORMED, "offset 0x%x: unknown binary version %u",
                               MAGIC_BYTES, version);
    return NULL;
}

static void split_custom_name(struct reader *reader, struct section *section)
{
    const uint8_t *file_end = reader->end;
    reader->end = section->contents.data + section->contents.size;
    reader->at = section->contents.data;
    section->name = read_name(reader);
    section->contents = (struct wasm_bytes){reader->at, reader_left(reader)};
    reader->at = reader->end;
    reader->end = file_end;
}

static bool size_is_cut_off(const struct reader *reader)
{
    const uint8_t *at = reader->at;
    while (at < reader->end && (*at & LEB_MORE))
        at++;
    return at == reader->end;
}

uint32_t read_section_size(struct reader *reader)
{
    uint32_t size = size_is_cut_off(reader) ? UINT32_MAX : read_u32(reader);
    if (size > reader_left(reader))
        reader_fail(reader, reader->end, TAPVM_ERROR_MALFORMED,
                    "the file is truncated: it ends inside this section; build or copy it again");
    return size;
}

bool read_section(struct reader *reader, struct section *section)
{
    if (reader->error || !reader_left(reader))
        return false;
    const uint8_t *where = reader->at;
    uint8_t id = read_byte(reader);
    reader->section = id < SECTION_ID_COUNT ? section_name(id) : NULL;
    if (id >= SECTION_ID_COUNT)
        reader_fail(reader, where, TAPVM_ERROR_MALFORMED, "malformed section id %u", id);
    uint32_t size = read_section_size(reader);
    if (reader->error)
        return false;
    *section = (struct section){.id = id, .contents = {reader->at, size}};
    reader->at += size;
    if (id == SECTION_CUSTOM)
        split_custom_name(reader, section);
    return !reader->error;
}

bool section_is_named(const struct section *section, const char *name)
{
    return section->id == SECTION_CUSTOM && section->name.data &&
           section->name.size == strlen(name) &&
           memcmp(section->name.data, name, section->name.size) == 0;
}

struct wasm_bytes wasm_custom_section(const struct wasm_module *module, const char *name)
{
    struct reader reader = reader_at(module, WASM_PREAMBLE_BYTES);
    struct section section;
    while (read_section(&reader, &section))
        if (section_is_named(&section, name))
            return section.contents;
    return (struct wasm_bytes){0};
}

struct wasm_bytes wasm_section(const struct wasm_module *module, enum section_id id)
{
    struct reader reader = reader_at(module, WASM_PREAMBLE_BYTES);
    struct section section;
    while (read_section(&reader, &section))
        if (section.id == id)
            return section.contents;
    return (struct wasm_bytes){0};
}

/*
 * Walks the sections of a component, and of those inside it.
 * https://github.com/WebAssembly/component-model/blob/main/design/mvp/Binary.md#component-definitions
 */
#include "vm/decode/component/component_reading.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "probes/base/error.h"
#include "probes/base/intern.h"
#include "probes/base/large_stack.h"
#include "probes/base/text.h"
#include "vm/decode/component/canon_definitions.h"
#include "vm/decode/component/core_items.h"
#include "vm/decode/component/extern_definitions.h"
#include "vm/decode/component/instance_definitions.h"
#include "vm/decode/component/shim_names.h"
#include "vm/decode/component/step_planning.h"
#include "vm/decode/component/type_definitions.h"
#include "vm/decode/item_list.h"
#include "vm/decode/module_reading.h"

#define PREAMBLE "\0asm\x0d\0\x01\0"
#define MAGIC_BYTES 4
#define NAME_SECTION "component-name"
#define MOST_NAME_BYTES 1024
#define MOST_SECTION_HEADER_BYTES 6
#define READ_AHEAD_BYTES 65536U

/* Has the next `size` bytes ready for the reader, or all up to the file's end. */
static void fetch(struct component_decoder *decoder, uint32_t size)
{
    struct component_file *file = decoder->file;
    uint32_t offset = reader_offset(&decoder->reader);
    if (!file || has_failed(decoder) || offset + size <= file->read_until)
        return;
    uint32_t start = MAX(offset, file->read_until);
    file->read_until = MIN(offset + MAX(size, READ_AHEAD_BYTES), file->size);
    decoder->reader.error =
        wasm_file_read_part(file->descriptor, start, file->read_until - start, file->bytes + start);
}

/* A name section that is malformed is only of no use. */
static void read_custom(struct component_decoder *decoder)
{
    struct reader *reader = &decoder->reader;
    struct section section = {.id = SECTION_CUSTOM, .name = read_name(reader)};
    struct reader names = *reader;
    reader->at = reader->end;
    if (has_failed(decoder) || decoder->scope->outer || !section_is_named(&section, NAME_SECTION))
        return;
    bool has_name = read_byte(&names) == 0;
    read_u32(&names);
    struct wasm_bytes name = read_name(&names);
    if (has_name && !names.error && name.size && name.size <= MOST_NAME_BYTES) {
        char *text = text_printable(name.data, name.size);
        decoder->component->name = text ? intern(&decoder->component->names, text) : NULL;
        expect_memory(decoder, decoder->component->name);
        free(text);
    }
    tapvm_error_free(names.error);
}

static tapvm_error *decode_core_module(struct component_decoder *decoder,
                                       struct component_module *module)
{
    const struct component_file *file = decoder->file;
    if (!file || module->size <= READ_AHEAD_BYTES)
        return wasm_module_parse(decoder->module_name, decoder->reader.at, module->size,
                                 &module->wasm);
    return wasm_module_load_part(decoder->module_name, file->descriptor, module->offset,
                                 module->size, file->trailer_name, &module->wasm, &module->trailer);
}

static void read_module(struct component_decoder *decoder)
{
    struct reader *reader = &decoder->reader;
    struct wasm_component *component = decoder->component;
    uint32_t index = (uint32_t)component->modules.count;
    struct component_module made = {.offset = reader_offset(reader), .size = reader_left(reader)};
    if (index == COMPONENT_MAX_MODULES)
        fail_as(decoder, TAPVM_ERROR_LIMIT, "more than %u core modules", COMPONENT_MAX_MODULES);
    else if (made.size < WASM_PREAMBLE_BYTES || wasm_is_component(reader->at, made.size))
        fail_as(decoder, TAPVM_ERROR_MALFORMED, "this is not a core module");
    if (!DECODER_PUSH(decoder, &component->modules, made))
        return;
    struct component_module *module = &component->modules.items[index];
    tapvm_error *error = decode_core_module(decoder, module);
    if (error) {
        reader->error =
            error_prefix(error, "core module %u, which starts at 0x%x", index, made.offset);
        return;
    }
    add_definition(decoder, (struct definition){.kind = DEFINE_MODULE,
                                                .sort = SORT_MODULE,
                                                .type = core_module_type(decoder, module->wasm),
                                                .index = index});
    reader->at = reader->end;
}

static struct definition read_component(struct component_decoder *decoder);

static void read_nested(struct component_decoder *decoder)
{
    add_definition(decoder, read_component(decoder));
}

static void refuse_values(struct component_decoder *decoder)
{
    fail_as_proposed(decoder, "values and start functions");
}

/* By their ids. One with an `item` is a list of those. */
static const struct section_form {
    const char *name, *item;
    void (*read)(struct component_decoder *decoder);
} section_forms[] = {
    {"custom", NULL, read_custom},
    {"core module", NULL, read_module},
    {"core instance", "instance", read_core_instance},
    {"core type", "type", read_core_type},
    {"component", NULL, read_nested},
    {"instance", "instance", read_instance},
    {"alias", "alias", read_alias},
    {"type", "type", read_type_definition},
    {"canon", "function", read_canon_definition},
    {"start", NULL, refuse_values},
    {"import", "import", read_import},
    {"export", "export", read_export},
    {"value", NULL, refuse_values},
};

static void read_contents(struct component_decoder *decoder, const struct section_form *form)
{
    struct reader *reader = &decoder->reader;
    bool reads_on = form->read == read_module || form->read == read_nested;
    fetch(decoder, reads_on ? MIN(reader_left(reader), READ_AHEAD_BYTES) : reader_left(reader));
    if (form->item) {
        uint32_t count = read_count(reader, WASM_MAX_ITEMS, "items");
        for (uint32_t i = 0; next_item(reader, form->item, i, count); i++)
            form->read(decoder);
    } else {
        form->read(decoder);
    }
    if (reader_left(reader))
        fail_as(decoder, TAPVM_ERROR_MALFORMED, "section size mismatch: %u bytes are left over",
                reader_left(reader));
}

static void read_sections(struct component_decoder *decoder)
{
    struct reader *reader = &decoder->reader;
    for (const uint8_t *end = reader->end; reader_left(reader) && !has_failed(decoder);) {
        fetch(decoder, MOST_SECTION_HEADER_BYTES);
        uint8_t id = read_byte(reader);
        reader->section = NULL;
        if (id >= COUNT_OF(section_forms)) {
            fail_at_code(decoder, "section id", id);
            return;
        }
        reader->section = section_forms[id].name;
        uint32_t size = read_section_size(reader);
        if (has_failed(decoder))
            return;
        reader->end = reader->at + size;
        read_contents(decoder, &section_forms[id]);
        reader->end = end;
    }
}

static void read_preamble(struct component_decoder *decoder)
{
    struct reader *reader = &decoder->reader;
    if (!wasm_is_component(reader->at, reader_left(reader)))
        fail_as(decoder, TAPVM_ERROR_MALFORMED, "this is not a component");
    else if (memcmp(reader->at, PREAMBLE, WASM_PREAMBLE_BYTES) != 0)
        fail_as(decoder, TAPVM_ERROR_MALFORMED,
                "unknown component version %u; tapvm reads version %u, as in WASI 0.2",
                reader->at[MAGIC_BYTES] | reader->at[MAGIC_BYTES + 1] << 8, PREAMBLE[MAGIC_BYTES]);
    else
        reader->at += WASM_PREAMBLE_BYTES;
}

static struct definition read_component(struct component_decoder *decoder)
{
    struct scope scope;
    enter_scope(decoder, &scope, SCOPE_COMPONENT);
    read_preamble(decoder);
    read_sections(decoder);
    record_bundle(decoder, &scope.exports);
    struct component_body body = {.count = (uint32_t)scope.definitions.count};
    body.definitions =
        decoder_allocate(decoder, scope.definitions.items, body.count, sizeof(*body.definitions));
    struct definition component = {.kind = DEFINE_COMPONENT, .sort = SORT_COMPONENT};
    component.type = type_of_scope(decoder);
    component.body = decoder_allocate(decoder, &body, 1, sizeof(body));
    leave_scope(decoder);
    return component;
}

static void decode_component(void *data)
{
    struct component_decoder *decoder = data;
    fetch(decoder, WASM_PREAMBLE_BYTES);
    struct definition outermost = read_component(decoder);
    decoder->component->type = outermost.type;
    decoder->reader.section = NULL;
    if (!has_failed(decoder))
        plan_steps(decoder, outermost.body);
    if (!has_failed(decoder) && !decoder->component->obstacle)
        expect_memory(decoder, name_shim_functions(decoder->component));
}

static tapvm_error *too_large(void)
{
    return tapvm_error_new(TAPVM_ERROR_LIMIT, "the component is larger than %u MiB",
                           WASM_MAX_MODULE_BYTES >> 20);
}

static tapvm_error *decode(const char *name, const uint8_t *bytes, size_t size,
                           struct component_file *file, struct wasm_component **component)
{
    struct component_decoder decoder = {.reader = {.at = bytes, .end = bytes + size, .file = bytes},
                                        .file = file,
                                        .component = calloc(1, sizeof(**component)),
                                        .module_name = name};
    /* Nesting is limited, but a host's thread may have too little stack even for that. */
    expect_memory(&decoder, decoder.component && call_on_large_stack(decode_component, &decoder));
    free(decoder.origins.items);
    free(decoder.core_types.items);
    set_clear(&decoder.core_groups);
    free(decoder.part_pool.items);
    free(decoder.field_pool.items);
    if (has_failed(&decoder))
        wasm_component_free(decoder.component);
    else
        *component = decoder.component;
    return decoder.reader.error;
}

tapvm_error *wasm_component_parse(const char *name, const void *bytes, size_t size,
                                  struct wasm_component **component)
{
    return size > WASM_MAX_MODULE_BYTES ? too_large()
                                        : decode(name, size ? bytes : "", size, NULL, component);
}

static tapvm_error *decode_file(const char *name, int descriptor, const char *trailer_name,
                                struct wasm_component **component)
{
    struct stat status;
    if (fstat(descriptor, &status) != 0)
        return error_from_errno("cannot read it");
    if (status.st_size > WASM_MAX_MODULE_BYTES)
        return too_large();
    struct component_file file = {
        .descriptor = descriptor, .trailer_name = trailer_name, .size = (uint32_t)status.st_size};
    /* calloc might touch every page. */
    size_t mapped = MAX(file.size, 1);
    file.bytes = mmap(NULL, mapped, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (file.bytes == MAP_FAILED)
        return error_out_of_memory();
    tapvm_error *error = decode(name, file.bytes, file.size, &file, component);
    munmap(file.bytes, mapped);
    return error;
}

tapvm_error *wasm_component_load(const char *path, const char *trailer_name,
                                 struct wasm_component **component)
{
    int descriptor = wasm_file_kind_of(path) == WASM_FILE_COMPONENT
                         ? open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY)
                         : -1;
    tapvm_error *error;
    if (descriptor >= 0) {
        error = decode_file(basename(path), descriptor, trailer_name, component);
        close(descriptor);
    } else {
        uint8_t *bytes;
        size_t size;
        error = wasm_file_read(path, &bytes, &size);
        if (error)
            return error;
        error = wasm_component_parse(basename(path), bytes, size, component);
        free(bytes);
    }
    return error ? error_prefix(error, "%s", path) : NULL;
}

void wasm_component_free(struct wasm_component *component)
{
    if (!component)
        return;
    for (size_t i = 0; i < component->modules.count; i++) {
        wasm_module_free(component->modules.items[i].wasm);
        trailer_close(&component->modules.items[i].trailer);
    }
    free(component->modules.items);
    free(component->parents.items);
    free(component->functions.items);
    free(component->resources.items);
    free(component->optional_imports.items);
    free(component->steps.items);
    component_blocks_free(component->blocks);
    set_clear(&component->names);
    free(component);
}

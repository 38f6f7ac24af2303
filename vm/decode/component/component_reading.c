/*
 * Walks the sections of a component, and of those inside it.
 * https://github.com/WebAssembly/component-model/blob/main/design/mvp/Binary.md#component-definitions
 */
#include "vm/decode/component/component_reading.h"

#include "probes/base/error.h"
#include "probes/base/intern.h"
#include "probes/base/large_stack.h"
#include "probes/base/text.h"
#include "vm/decode/component/canon_definitions.h"
#include "vm/decode/component/core_items.h"
#include "vm/decode/component/extern_definitions.h"
#include "vm/decode/component/instance_definitions.h"
#include "vm/decode/component/step_planning.h"
#include "vm/decode/component/type_definitions.h"
#include "vm/decode/item_list.h"
#include "vm/decode/module_reading.h"

#define PREAMBLE "\0asm\x0d\0\x01\0"
#define MAGIC_BYTES 4
#define NAME_SECTION "component-name"
#define MOST_NAME_BYTES 1024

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
    struct wasm_module **module = &component->modules.items[index].wasm;
    tapvm_error *error = wasm_module_parse(decoder->module_name, reader->at, made.size, module);
    if (error) {
        reader->error =
            error_prefix(error, "core module %u, which starts at 0x%x", index, made.offset);
        return;
    }
    add_definition(decoder, (struct definition){.kind = DEFINE_MODULE,
                                                .sort = SORT_MODULE,
                                                .type = core_module_type(decoder, *module),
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
    struct definition outermost = read_component(decoder);
    decoder->component->type = outermost.type;
    decoder->reader.section = NULL;
    if (!has_failed(decoder))
        plan_steps(decoder, outermost.body);
}

tapvm_error *wasm_component_parse(const char *name, const void *bytes, size_t size,
                                  struct wasm_component **component)
{
    if (size > WASM_MAX_MODULE_BYTES)
        return tapvm_error_new(TAPVM_ERROR_LIMIT, "the component is larger than %u MiB",
                               WASM_MAX_MODULE_BYTES >> 20);
    const uint8_t *file = size ? bytes : "";
    struct component_decoder decoder = {.reader = {.at = file, .end = file + size, .file = file},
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

void wasm_component_free(struct wasm_component *component)
{
    if (!component)
        return;
    for (size_t i = 0; i < component->modules.count; i++)
        wasm_module_free(component->modules.items[i].wasm);
    free(component->modules.items);
    free(component->parents.items);
    free(component->functions.items);
    free(component->resources.items);
    free(component->steps.items);
    component_blocks_free(component->blocks);
    set_clear(&component->names);
    free(component);
}

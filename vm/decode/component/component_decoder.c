/* The component decoder's budget, memory, scopes and index spaces. */
#include "vm/decode/component/component_decoder.h"

#include <stdalign.h>
#include <stdio.h>
#include <sys/param.h>

#include "probes/base/text.h"
#include "vm/decode/component/type_layout.h"

#define BLOCK_BYTES 16384
#define ELLIPSIS "…"

struct component_block {
    struct component_block *next;
    size_t used, size;
    alignas(uint64_t) uint8_t bytes[];
};

void fail_at_code(struct component_decoder *decoder, const char *what, uint8_t code)
{
    reader_fail(&decoder->reader, decoder->reader.at - 1, TAPVM_ERROR_MALFORMED,
                "malformed %s 0x%02x", what, code);
}

void fail_as_asynchronous(struct component_decoder *decoder, const char *feature)
{
    fail_as(decoder, TAPVM_ERROR_UNSUPPORTED,
            "needs the asynchronous features of WASI 0.3 (%s), which tapvm lacks; "
            "build for WASI 0.2",
            feature);
}

void fail_as_proposed(struct component_decoder *decoder, const char *feature)
{
    fail_as(decoder, TAPVM_ERROR_UNSUPPORTED,
            "needs a proposal for components (%s), which tapvm lacks; build for WASI 0.2", feature);
}

bool spend_work(struct component_decoder *decoder, uint64_t work)
{
    decoder->work += work;
    if (decoder->work > COMPONENT_MAX_WORK)
        fail_as(decoder, TAPVM_ERROR_LIMIT,
                "the component's types and instances take more than %u steps to check",
                COMPONENT_MAX_WORK);
    return !has_failed(decoder);
}

bool expect_memory(struct component_decoder *decoder, bool has_memory)
{
    if (!has_memory)
        reader_fail_without_memory(&decoder->reader);
    return !has_failed(decoder);
}

void *decoder_allocate(struct component_decoder *decoder, const void *items, size_t count,
                       size_t item_size)
{
    size_t size = roundup(count * item_size, alignof(uint64_t));
    if (!spend_work(decoder, howmany(size, BYTES_OF_WORK)))
        return NULL;
    struct component_block *block = decoder->component->blocks;
    if (!block || block->size - block->used < size) {
        block = calloc(1, sizeof(*block) + MAX(size, BLOCK_BYTES));
        if (!block) {
            reader_fail_without_memory(&decoder->reader);
            return NULL;
        }
        block->size = MAX(size, BLOCK_BYTES);
        block->next = decoder->component->blocks;
        decoder->component->blocks = block;
    }
    void *made = block->bytes + block->used;
    block->used += size;
    return items ? memcpy(made, items, count * item_size) : made;
}

void component_blocks_free(struct component_block *blocks)
{
    for (struct component_block *next; blocks; blocks = next) {
        next = blocks->next;
        free(blocks);
    }
}

void *decoder_set_add(struct component_decoder *decoder, struct set *set, const void *key,
                      size_t key_size, size_t item_size)
{
    if (!spend_work(decoder, (item_size + SET_OVERHEAD_BYTES) / BYTES_OF_WORK))
        return NULL;
    void *item = set_add(set, key, key_size, item_size);
    expect_memory(decoder, item);
    return item;
}

struct wasm_bytes intern_name(struct component_decoder *decoder, struct wasm_bytes name)
{
    const uint8_t *copy = decoder_set_add(decoder, &decoder->component->names, name.data, name.size,
                                          (size_t)name.size + 1);
    return copy ? (struct wasm_bytes){copy, name.size}
                : (struct wasm_bytes){(const uint8_t *)"", 0};
}

struct wasm_bytes read_interned_name(struct component_decoder *decoder)
{
    return intern_name(decoder, read_name(&decoder->reader));
}

struct quoted quote_name(const void *name, size_t size)
{
    struct quoted quoted;
    char *text = text_printable(name, MIN(size, sizeof(quoted.text)));
    size_t room = sizeof(quoted.text) - sizeof("``" ELLIPSIS);
    size_t shown = text ? text_fitting_size(text, room) : 0;
    snprintf(quoted.text, sizeof(quoted.text), "`%.*s%s`", (int)shown, text ? text : "",
             text && !text[shown] ? "" : ELLIPSIS);
    free(text);
    return quoted;
}

bool read_presence(struct component_decoder *decoder)
{
    uint8_t code = read_byte(&decoder->reader);
    if (code > 1)
        fail_at_code(decoder, "flag of an optional item", code);
    return code == 1;
}

void read_zero(struct component_decoder *decoder, const char *what)
{
    uint8_t code = read_byte(&decoder->reader);
    if (code)
        fail_at_code(decoder, what, code);
}

uint32_t new_resources(struct component_decoder *decoder, uint32_t count,
                       enum resource_origin origin)
{
    size_t first = decoder->origins.count;
    if (count && spend_work(decoder, count) &&
        expect_memory(decoder, ARRAY_RESERVE(&decoder->origins, first + count))) {
        memset(decoder->origins.items + first, (int)origin, count);
        decoder->origins.count += count;
    }
    return (uint32_t)first;
}

void enter_scope(struct component_decoder *decoder, struct scope *scope, enum scope_kind kind)
{
    *scope = (struct scope){.outer = decoder->scope,
                            .kind = kind,
                            .depth = decoder->scope ? decoder->scope->depth + 1 : 1,
                            .first_resource = (uint32_t)decoder->origins.count};
    decoder->scope = scope;
    if (scope->depth > COMPONENT_MAX_DEPTH)
        fail_as(decoder, TAPVM_ERROR_LIMIT, "components and their types nest more than %u deep",
                COMPONENT_MAX_DEPTH);
}

void member_list_free(struct member_list *list)
{
    free(list->members.items);
    free(list->entries.items);
    set_clear(&list->taken);
    set_clear(&list->resources);
    set_clear(&list->visible);
}

void leave_scope(struct component_decoder *decoder)
{
    struct scope *scope = decoder->scope;
    for (size_t sort = 0; sort < SORT_COUNT; sort++)
        free(scope->spaces[sort].items);
    member_list_free(&scope->imports);
    member_list_free(&scope->exports);
    free(scope->definitions.items);
    free(scope->core.types);
    free(scope->core_ids.items);
    decoder->scope = scope->outer;
}

const struct scope *read_outer_scope(struct component_decoder *decoder, uint32_t *levels)
{
    const struct scope *scope = decoder->scope;
    if (!read_index(&decoder->reader, scope->depth, "enclosing scope", levels))
        return NULL;
    for (uint32_t i = 0; i < *levels; i++)
        scope = scope->outer;
    return scope;
}

const char *sort_name(enum component_sort sort)
{
    static const char *const names[SORT_COUNT] = {
        "core function", "core table",  "core memory", "core global", "core tag",  "core type",
        "core instance", "core module", "function",    "type",        "component", "instance",
    };
    return names[sort];
}

enum component_sort read_core_sort(struct component_decoder *decoder)
{
    uint8_t code = read_byte(&decoder->reader);
    switch (code) {
    case WASM_FUNCTION ... WASM_TAG:
        return (enum component_sort)code;
    case 0x10:
        return SORT_CORE_TYPE;
    case 0x11:
        return SORT_MODULE;
    case 0x12:
        return SORT_CORE_INSTANCE;
    default:
        fail_at_code(decoder, "core sort", code);
        return SORT_CORE_FUNCTION;
    }
}

enum component_sort read_sort(struct component_decoder *decoder)
{
    uint8_t code = read_byte(&decoder->reader);
    switch (code) {
    case 0x00:
        return read_core_sort(decoder);
    case 0x01:
        return SORT_FUNCTION;
    case 0x02:
        fail_as_proposed(decoder, "value imports and exports");
        return SORT_FUNCTION;
    case 0x03:
        return SORT_TYPE;
    case 0x04:
        return SORT_COMPONENT;
    case 0x05:
        return SORT_INSTANCE;
    default:
        fail_at_code(decoder, "sort", code);
        return SORT_FUNCTION;
    }
}

struct space_entry read_entry_in(struct component_decoder *decoder, const struct scope *scope,
                                 enum component_sort sort)
{
    uint32_t index;
    if (!read_index(&decoder->reader, (uint32_t)scope->spaces[sort].count, sort_name(sort), &index))
        return (struct space_entry){.type = harmless_type()};
    return scope->spaces[sort].items[index];
}

struct space_entry read_entry(struct component_decoder *decoder, enum component_sort sort)
{
    return read_entry_in(decoder, decoder->scope, sort);
}

void add_entry(struct component_decoder *decoder, enum component_sort sort,
               struct space_entry entry)
{
    (void)DECODER_PUSH(decoder, &decoder->scope->spaces[sort], entry);
}

uint32_t record_definition(struct component_decoder *decoder, struct definition definition)
{
    struct scope *scope = decoder->scope;
    uint32_t index = (uint32_t)scope->definitions.count;
    if (scope->kind == SCOPE_COMPONENT)
        (void)DECODER_PUSH(decoder, &scope->definitions, definition);
    return index;
}

struct space_entry add_definition(struct component_decoder *decoder, struct definition definition)
{
    struct space_entry entry = {definition.type, record_definition(decoder, definition)};
    add_entry(decoder, definition.sort, entry);
    return entry;
}

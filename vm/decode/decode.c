/*
 * Reads each known section into the module, and validates it on the way.
 * https://webassembly.github.io/spec/core/binary/modules.html
 */
#include "vm/decode/decode.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "probes/base/array.h"
#include "probes/base/text.h"
#include "vm/decode/constant.h"
#include "vm/decode/item_list.h"
#include "vm/decode/type_section.h"
#include "vm/decode/validate.h"
#include "vm/module/encoding.h"
#include "vm/module/section.h"

#define TABLE_WITH_INITIALIZER 0x40

enum limits_flag {
    LIMITS_MAX = 1 << 0,
    LIMITS_SHARED = 1 << 1,
    LIMITS_64_BIT = 1 << 2,
    LIMITS_PAGE_SIZE = 1 << 3,
};

enum segment_flag {
    SEGMENT_INACTIVE = 1 << 0,
    SEGMENT_INDEXED = 1 << 1, /* or declared, when it is inactive */
    SEGMENT_EXPRESSIONS = 1 << 2,
};

struct decoder {
    struct reader reader;
    struct wasm_module *module;
    struct wasm_bytes sections[SECTION_ID_COUNT]; /* `data` is NULL for those that are absent */
    struct constant_reader constants;
    uint32_t declared_data_count;
    uint32_t element_item_count;
};

static struct wasm_constant read_constant(struct decoder *decoder, wasm_type expected)
{
    return read_constant_expression(&decoder->constants, &decoder->reader, decoder->module,
                                    decoder->module->global_count, expected);
}

static void read_types(struct decoder *decoder)
{
    read_type_section(&decoder->reader, decoder->module);
}

const char *wasm_limits_problem(struct wasm_limits limits, enum wasm_extern_kind kind)
{
    uint64_t largest = limits.has_max ? MAX(limits.min, limits.max) : limits.min;
    if (limits.is_shared && kind != WASM_MEMORY)
        return "a table cannot be shared";
    if (limits.is_shared && !limits.has_max)
        return "shared memory must have maximum";
    if (kind == WASM_MEMORY && limits.is_64_bit && largest > WASM_MAX_PAGES_64)
        return "memory size must be at most 2^48 pages";
    if (kind == WASM_MEMORY && !limits.is_64_bit && largest > WASM_MAX_PAGES)
        return "memory size must be at most 65536 pages (4GiB)";
    if (!limits.is_64_bit && largest > UINT32_MAX)
        return "table size must be at most 2^32-1";
    if (limits.has_max && limits.min > limits.max)
        return "size minimum must not be greater than maximum";
    return NULL;
}

struct wasm_limits read_limits(struct reader *reader, enum wasm_extern_kind kind)
{
    const uint8_t *where = reader->at;
    uint8_t flags = read_byte(reader);
    unsigned proposed =
        LIMITS_64_BIT | (kind == WASM_MEMORY ? LIMITS_SHARED | LIMITS_PAGE_SIZE : 0);
    if (flags & ~(LIMITS_MAX | proposed))
        reader_fail(reader, where, TAPVM_ERROR_MALFORMED, "malformed limits flags 0x%02x", flags);

    struct wasm_limits limits = {.min = read_u64(reader),
                                 .has_max = flags & LIMITS_MAX,
                                 .is_64_bit = flags & LIMITS_64_BIT,
                                 .is_shared = flags & LIMITS_SHARED};
    limits.max = limits.has_max ? read_u64(reader) : 0;
    if (flags & LIMITS_PAGE_SIZE) {
        read_u32(reader);
        reader_fail(reader, where, TAPVM_ERROR_UNSUPPORTED,
                    "needs the custom page sizes proposal, which tapvm lacks; link with the usual "
                    "pages of 64 KiB");
    }
    const char *problem = wasm_limits_problem(limits, kind);
    if (problem)
        reader_fail(reader, where, TAPVM_ERROR_INVALID, "%s", problem);
    return limits;
}

/* These add an item to its index space, which has room for it, and return its index. */

static uint32_t add_function(struct reader *reader, struct wasm_module *module)
{
    read_function_type(reader, module, &module->functions[module->function_count].type);
    return module->function_count++;
}

static uint32_t add_table(struct reader *reader, struct wasm_module *module)
{
    struct wasm_table *table = &module->tables[module->table_count];
    table->exact = read_reference_type(reader, module);
    table->type = wasm_erase(table->exact);
    table->limits = read_limits(reader, WASM_TABLE);
    return module->table_count++;
}

static uint32_t add_memory(struct reader *reader, struct wasm_module *module)
{
    if (module->memory_count == WASM_MAX_MEMORIES)
        reader_fail(reader, reader->at, TAPVM_ERROR_LIMIT, "more than %u memories",
                    WASM_MAX_MEMORIES);
    module->memories[module->memory_count] = read_limits(reader, WASM_MEMORY);
    return module->memory_count++;
}

static uint32_t add_global(struct reader *reader, struct wasm_module *module)
{
    struct wasm_global *global = &module->globals[module->global_count];
    global->exact = read_value_type(reader, module);
    global->type = wasm_erase(global->exact);
    global->is_mutable = read_mutability(reader);
    return module->global_count++;
}

static uint32_t add_tag(struct reader *reader, struct wasm_module *module)
{
    const uint8_t *where = reader->at;
    uint32_t index = module->tag_count++;
    if (read_byte(reader) != 0)
        reader_fail(reader, where, TAPVM_ERROR_MALFORMED, "malformed tag attribute");
    if (read_function_type(reader, module, &module->tags[index]) &&
        wasm_tag_signature(module, index)->result_count)
        reader_fail(reader, where, TAPVM_ERROR_INVALID, "non-empty tag result type");
    return index;
}

static enum wasm_extern_kind read_extern_kind(struct reader *reader)
{
    const uint8_t *where = reader->at;
    uint8_t kind = read_byte(reader);
    if (kind <= WASM_TAG)
        return kind;
    reader_fail(reader, where, TAPVM_ERROR_MALFORMED, "malformed %s kind %u", reader->item, kind);
    return WASM_FUNCTION;
}

static void read_imports(struct decoder *decoder)
{
    static uint32_t (*const add[])(struct reader *, struct wasm_module *) = {
        [WASM_FUNCTION] = add_function, [WASM_TABLE] = add_table, [WASM_MEMORY] = add_memory,
        [WASM_GLOBAL] = add_global,     [WASM_TAG] = add_tag,
    };
    struct reader *reader = &decoder->reader;
    struct wasm_module *module = decoder->module;
    uint32_t count = module->import_count = read_count(reader, WASM_MAX_ITEMS, "imports");
    module->imports = allocate(reader, count, sizeof(*module->imports));
    module->functions = allocate(reader, count, sizeof(*module->functions));
    module->tables = allocate(reader, count, sizeof(*module->tables));
    module->memories = allocate(reader, count, sizeof(*module->memories));
    module->globals = allocate(reader, count, sizeof(*module->globals));
    module->tags = allocate(reader, count, sizeof(*module->tags));
    for (uint32_t i = 0; next_item(reader, "import", i, count); i++) {
        struct wasm_import *import = &module->imports[i];
        import->module = read_name(reader);
        import->name = read_name(reader);
        import->kind = read_extern_kind(reader);
        import->index = add[import->kind](reader, module);
        module->imported[import->kind]++;
    }
}

/* Moves the imports of an index space to the start of a new one, of `count` items. */
static void *extend(struct reader *reader, void *imports, uint32_t import_count, uint32_t count,
                    size_t item_size)
{
    void *items = allocate(reader, count, item_size);
    if (items && import_count)
        memcpy(items, imports, import_count * item_size);
    free(imports);
    return items;
}

static void read_functions(struct decoder *decoder)
{
    struct reader *reader = &decoder->reader;
    struct wasm_module *module = decoder->module;
    uint32_t end = module->function_count + read_count(reader, WASM_MAX_ITEMS, "functions");
    module->functions =
        extend(reader, module->functions, module->function_count, end, sizeof(*module->functions));
    while (next_item(reader, "function", module->function_count, end))
        add_function(reader, module);
}

static void read_table(struct decoder *decoder)
{
    struct reader *reader = &decoder->reader;
    const uint8_t *where = reader->at;
    bool has_initial = reader_left(reader) && *where == TABLE_WITH_INITIALIZER;
    reader->at += has_initial;
    if (has_initial && read_byte(reader))
        reader_fail(reader, where + 1, TAPVM_ERROR_MALFORMED, "zero byte expected");
    struct wasm_table *table = &decoder->module->tables[add_table(reader, decoder->module)];
    table->initial = has_initial ? read_constant(decoder, table->exact)
                                 : (struct wasm_constant){.opcode = OP_REF_NULL};
    if (!has_initial && (table->exact & WASM_NON_NULL))
        reader_fail(reader, where, TAPVM_ERROR_INVALID,
                    "type mismatch: a table of %s needs a first value",
                    wasm_type_text(table->exact).text);
}

static void read_tables(struct decoder *decoder)
{
    struct reader *reader = &decoder->reader;
    struct wasm_module *module = decoder->module;
    uint32_t end = module->table_count + read_count(reader, WASM_MAX_ITEMS, "tables");
    module->tables =
        extend(reader, module->tables, module->table_count, end, sizeof(*module->tables));
    while (next_item(reader, "table", module->table_count, end))
        read_table(decoder);
}

static void read_memories(struct decoder *decoder)
{
    struct reader *reader = &decoder->reader;
    struct wasm_module *module = decoder->module;
    uint32_t end = module->memory_count + read_count(reader, WASM_MAX_ITEMS, "memories");
    module->memories =
        extend(reader, module->memories, module->memory_count, end, sizeof(*module->memories));
    while (next_item(reader, "memory", module->memory_count, end))
        add_memory(reader, module);
}

static void read_tags(struct decoder *decoder)
{
    struct reader *reader = &decoder->reader;
    struct wasm_module *module = decoder->module;
    uint32_t end = module->tag_count + read_count(reader, WASM_MAX_ITEMS, "tags");
    module->tags = extend(reader, module->tags, module->tag_count, end, sizeof(*module->tags));
    while (next_item(reader, "tag", module->tag_count, end))
        add_tag(reader, module);
}

/* A function that is named outside the code may be named by ref.func inside it. */
static uint32_t read_function_reference(struct decoder *decoder)
{
    uint32_t index;
    if (read_index(&decoder->reader, decoder->module->function_count, "function", &index))
        decoder->constants.is_referenced[index] = true;
    return index;
}

static void read_globals(struct decoder *decoder)
{
    struct reader *reader = &decoder->reader;
    struct wasm_module *module = decoder->module;
    uint32_t end = module->global_count + read_count(reader, WASM_MAX_ITEMS, "globals");
    module->globals =
        extend(reader, module->globals, module->global_count, end, sizeof(*module->globals));
    while (next_item(reader, "global", module->global_count, end)) {
        struct wasm_global *global = &module->globals[add_global(reader, module)];
        global->initial = read_constant_expression(&decoder->constants, reader, module,
                                                   module->global_count - 1, global->exact);
    }
}

static int compare_exports(const void *first, const void *second)
{
    return wasm_bytes_compare((*(const struct wasm_export *const *)first)->name,
                              (*(const struct wasm_export *const *)second)->name);
}

const struct wasm_export *wasm_find_export(const struct wasm_module *module, const void *name,
                                           size_t name_size)
{
    if (!module->export_count || name_size > UINT32_MAX)
        return NULL;
    const struct wasm_export *key = &(struct wasm_export){.name = {name, (uint32_t)name_size}};
    const struct wasm_export **found = bsearch(&key, module->sorted_exports, module->export_count,
                                               sizeof(void *), compare_exports);
    return found ? *found : NULL;
}

static void sort_exports(struct reader *reader, struct wasm_module *module)
{
    const struct wasm_export **sorted = allocate(reader, module->export_count, sizeof(void *));
    module->sorted_exports = sorted;
    if (reader->error)
        return;
    for (uint32_t i = 0; i < module->export_count; i++)
        sorted[i] = &module->exports[i];
    qsort(sorted, module->export_count, sizeof(void *), compare_exports);
    for (uint32_t i = 1; i < module->export_count; i++)
        if (compare_exports(&sorted[i - 1], &sorted[i]) == 0)
            reader_fail(reader, MAX(sorted[i - 1], sorted[i])->name.data, TAPVM_ERROR_INVALID,
                        "duplicate export name");
}

static void read_exports(struct decoder *decoder)
{
    struct reader *reader = &decoder->reader;
    struct wasm_module *module = decoder->module;
    module->export_count = read_count(reader, WASM_MAX_ITEMS, "exports");
    module->exports = allocate(reader, module->export_count, sizeof(*module->exports));
    for (uint32_t i = 0; next_item(reader, "export", i, module->export_count); i++) {
        struct wasm_export *export = &module->exports[i];
        export->name = read_name(reader);
        export->kind = read_extern_kind(reader);
        if (export->kind == WASM_FUNCTION)
            export->index = read_function_reference(decoder);
        else if (export->kind == WASM_TABLE)
            read_index(reader, module->table_count, "table", &export->index);
        else if (export->kind == WASM_MEMORY)
            read_index(reader, module->memory_count, "memory", &export->index);
        else if (export->kind == WASM_TAG)
            read_index(reader, module->tag_count, "tag", &export->index);
        else
            read_index(reader, module->global_count, "global", &export->index);
    }
    sort_exports(reader, module);
    const struct wasm_export *named =
        reader->error ? NULL : wasm_find_export(module, "memory", strlen("memory"));
    if (named && named->kind == WASM_MEMORY)
        module->main_memory = named->index;
}

static void read_start(struct decoder *decoder)
{
    struct reader *reader = &decoder->reader;
    struct wasm_module *module = decoder->module;
    const uint8_t *where = reader->at;
    module->has_start = read_index(reader, module->function_count, "function", &module->start);
    if (!module->has_start)
        return;
    const tapvm_signature *type = wasm_function_signature(module, module->start);
    if (type->parameter_count || type->result_count)
        reader_fail(reader, where, TAPVM_ERROR_INVALID,
                    "the start function must have no parameters and no results");
}

static uint32_t read_segment_flags(struct reader *reader, uint32_t highest)
{
    const uint8_t *where = reader->at;
    uint32_t flags = read_u32(reader);
    if (flags > highest)
        reader_fail(reader, where, TAPVM_ERROR_MALFORMED, "malformed segment kind %u", flags);
    return flags;
}

static wasm_type read_element_type(struct reader *reader, const struct wasm_module *module,
                                   uint32_t flags)
{
    bool is_written = flags & (SEGMENT_INACTIVE | SEGMENT_INDEXED);
    if (flags & SEGMENT_EXPRESSIONS)
        return is_written ? read_reference_type(reader, module) : TAPVM_FUNCREF;
    if (is_written && read_byte(reader))
        reader_fail(reader, reader->at - 1, TAPVM_ERROR_MALFORMED, "malformed element kind");
    return TAPVM_FUNCREF | WASM_NON_NULL;
}

static void read_element_items(struct decoder *decoder, struct wasm_element *element,
                               uint32_t flags)
{
    struct reader *reader = &decoder->reader;
    element->item_count = read_count(reader, WASM_MAX_MODULE_ELEMENTS, "elements");
    decoder->element_item_count += element->item_count;
    if (decoder->element_item_count > WASM_MAX_MODULE_ELEMENTS)
        reader_fail(reader, reader->at, TAPVM_ERROR_LIMIT, "more than %u elements in all segments",
                    WASM_MAX_MODULE_ELEMENTS);
    element->items = allocate(reader, element->item_count, sizeof(*element->items));
    for (uint32_t i = 0; i < element->item_count && !reader->error; i++) {
        if (flags & SEGMENT_EXPRESSIONS)
            element->items[i] = read_constant(decoder, element->exact);
        else
            element->items[i] =
                (struct wasm_constant){OP_REF_FUNC, {read_function_reference(decoder)}};
        element->has_expressions |= element->items[i].opcode == WASM_EXPRESSION;
    }
}

static void read_element(struct decoder *decoder, struct wasm_element *element)
{
    struct reader *reader = &decoder->reader;
    const struct wasm_module *module = decoder->module;
    const uint8_t *where = reader->at;
    uint32_t flags =
        read_segment_flags(reader, SEGMENT_INACTIVE | SEGMENT_INDEXED | SEGMENT_EXPRESSIONS);
    if (flags & SEGMENT_INACTIVE) {
        element->mode = flags & SEGMENT_INDEXED ? WASM_DECLARED : WASM_PASSIVE;
    } else {
        element->table = flags & SEGMENT_INDEXED ? read_u32(reader) : 0;
        bool is_64_bit =
            element->table < module->table_count && module->tables[element->table].limits.is_64_bit;
        element->offset = read_constant(decoder, is_64_bit ? TAPVM_I64 : TAPVM_I32);
    }
    element->exact = read_element_type(reader, module, flags);
    element->type = wasm_erase(element->exact);
    read_element_items(decoder, element, flags);
    if (element->mode != WASM_ACTIVE)
        return;
    if (element->table >= module->table_count)
        reader_fail(reader, where, TAPVM_ERROR_INVALID, "unknown table %u", element->table);
    else if (!wasm_matches(module, element->exact, module->tables[element->table].exact))
        reader_fail(reader, where, TAPVM_ERROR_INVALID, "type mismatch: table %u cannot hold %s",
                    element->table, wasm_type_text(element->exact).text);
}

static void read_elements(struct decoder *decoder)
{
    struct reader *reader = &decoder->reader;
    struct wasm_module *module = decoder->module;
    uint32_t count = read_count(reader, WASM_MAX_ITEMS, "element segments");
    module->elements = allocate(reader, count, sizeof(*module->elements));
    while (next_item(reader, "segment", module->element_count, count))
        read_element(decoder, &module->elements[module->element_count++]);
}

static void read_data_count(struct decoder *decoder)
{
    decoder->declared_data_count = read_u32(&decoder->reader);
}

static void expect_body_count(struct decoder *decoder, const uint8_t *where, uint32_t count)
{
    uint32_t declared = decoder->module->function_count - decoder->module->imported[WASM_FUNCTION];
    if (count != declared)
        reader_fail(&decoder->reader, where, TAPVM_ERROR_MALFORMED,
                    "%u functions are declared, but there are %u bodies%s", declared, count,
                    count ? "" : "; the file may be truncated");
}

static void expect_data_count(struct decoder *decoder, const uint8_t *where, uint32_t count)
{
    if (decoder->sections[SECTION_DATA_COUNT].data && count != decoder->declared_data_count)
        reader_fail(&decoder->reader, where, TAPVM_ERROR_MALFORMED,
                    "%u data segments are declared, but there are %u", decoder->declared_data_count,
                    count);
}

static void read_code(struct decoder *decoder)
{
    struct reader *reader = &decoder->reader;
    const uint8_t *where = reader->at;
    decoder->module->code_section = reader_offset(reader);
    expect_body_count(decoder, where, read_u32(reader));
    struct code_context context = {
        .is_referenced = decoder->constants.is_referenced,
        .data_count = decoder->declared_data_count,
        .lacks_data_count =
            decoder->sections[SECTION_DATA].data && !decoder->sections[SECTION_DATA_COUNT].data,
    };
    validate_bodies(reader, decoder->module, &context);
}

static void read_data(struct decoder *decoder, struct wasm_data *data)
{
    struct reader *reader = &decoder->reader;
    const uint8_t *where = reader->at;
    uint32_t flags = read_segment_flags(reader, SEGMENT_INDEXED);
    data->memory = flags & SEGMENT_INDEXED ? read_u32(reader) : 0;
    data->mode = flags & SEGMENT_INACTIVE ? WASM_PASSIVE : WASM_ACTIVE;
    const struct wasm_module *module = decoder->module;
    bool is_64_bit =
        data->memory < module->memory_count && module->memories[data->memory].is_64_bit;
    if (data->mode == WASM_ACTIVE)
        data->offset = read_constant(decoder, is_64_bit ? TAPVM_I64 : TAPVM_I32);
    data->bytes = read_sized(reader);
    if (data->mode == WASM_ACTIVE && data->memory >= module->memory_count)
        reader_fail(reader, where, TAPVM_ERROR_INVALID, "unknown memory %u", data->memory);
}

static void read_datas(struct decoder *decoder)
{
    struct reader *reader = &decoder->reader;
    struct wasm_module *module = decoder->module;
    const uint8_t *where = reader->at;
    module->data_count = read_count(reader, WASM_MAX_ITEMS, "data segments");
    expect_data_count(decoder, where, module->data_count);
    module->datas = allocate(reader, module->data_count, sizeof(*module->datas));
    for (uint32_t i = 0; next_item(reader, "segment", i, module->data_count); i++)
        read_data(decoder, &module->datas[i]);
}

/* In the order that a module must have them. */
static const struct {
    enum section_id id;
    void (*read)(struct decoder *);
} known_sections[] = {
    {SECTION_TYPE, read_types},
    {SECTION_IMPORT, read_imports},
    {SECTION_FUNCTION, read_functions},
    {SECTION_TABLE, read_tables},
    {SECTION_MEMORY, read_memories},
    {SECTION_TAG, read_tags},
    {SECTION_GLOBAL, read_globals},
    {SECTION_EXPORT, read_exports},
    {SECTION_START, read_start},
    {SECTION_ELEMENT, read_elements},
    {SECTION_DATA_COUNT, read_data_count},
    {SECTION_CODE, read_code},
    {SECTION_DATA, read_datas},
};

/* All frames come first, so that a truncated file is called that, whatever else it holds. */
static void find_sections(struct decoder *decoder)
{
    struct reader *reader = &decoder->reader;
    struct section section;
    size_t next = 0;
    for (const uint8_t *where = reader->at; read_section(reader, &section); where = reader->at) {
        if (section.id == SECTION_CUSTOM)
            continue;
        while (next < COUNT_OF(known_sections) && known_sections[next].id != section.id)
            next++;
        if (next++ == COUNT_OF(known_sections))
            reader_fail(reader, where, TAPVM_ERROR_MALFORMED,
                        "this section is repeated or out of order");
        decoder->sections[section.id] = section.contents;
    }
}

static void read_known_section(struct decoder *decoder, size_t rank)
{
    struct reader *reader = &decoder->reader;
    enum section_id id = known_sections[rank].id;
    if (decoder->sections[id].data) {
        *reader = reader_of(decoder->module, decoder->sections[id]);
        reader->section = section_name(id);
        known_sections[rank].read(decoder);
        if (reader_left(reader))
            reader_fail(reader, reader->at, TAPVM_ERROR_MALFORMED,
                        "section size mismatch: %u bytes are left over", reader_left(reader));
        return;
    }
    reader->section = section_name(id);
    if (id == SECTION_CODE)
        expect_body_count(decoder, reader->end, 0);
    else if (id == SECTION_DATA)
        expect_data_count(decoder, reader->end, 0);
}

tapvm_error *decode_module(struct wasm_module *module)
{
    tapvm_error *error = check_preamble(module->bytes.data, module->bytes.size);
    if (error)
        return error;
    struct decoder decoder = {.reader = reader_at(module, WASM_PREAMBLE_BYTES), .module = module};
    find_sections(&decoder);
    for (size_t rank = 0; rank < COUNT_OF(known_sections) && !decoder.reader.error; rank++) {
        read_known_section(&decoder, rank);
        if (known_sections[rank].id == SECTION_FUNCTION)
            decoder.constants.is_referenced =
                allocate(&decoder.reader, module->function_count, sizeof(bool));
    }
    constant_reader_free(&decoder.constants);
    return decoder.reader.error;
}

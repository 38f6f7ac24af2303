/* Reads the few forms of location that LLVM writes: DWARF 5, section 2.6. */
#include "vm/symbols/variables/debug_locations.h"

#include <dwarf.h>

#include "vm/module/section.h"

#define OP_WASM_LOCATION 0xed
#define WASM_LOCATION_LOCAL 0

static struct reader section_from(struct debug_info *info, const char *name, uint64_t offset)
{
    struct wasm_bytes bytes = wasm_custom_section(info->container, name);
    if (offset >= bytes.size)
        return reader_of(info->container, (struct wasm_bytes){info->container->bytes.data, 0});
    return reader_of(info->container,
                     (struct wasm_bytes){bytes.data + offset, bytes.size - offset});
}

static bool finish(struct reader *reader)
{
    bool is_sound = !reader->error;
    tapvm_error_free(reader->error);
    return is_sound;
}

/* This and the one below it are the addresses of what the linker dropped. */
static uint64_t last_address(const struct debug_info *info)
{
    return UINT64_MAX >> (64 - 8 * pointer_bytes(info));
}

static uint64_t word_in(struct debug_info *info, const char *section, uint64_t offset,
                        uint32_t bytes)
{
    struct reader reader = section_from(info, section, offset);
    uint64_t word = read_fixed(&reader, bytes);
    return finish(&reader) ? word : last_address(info);
}

/* An offset or an index. libdw would check it against sections that it was not given. */
static uint64_t raw_number(struct debug_info *info, const Dwarf_Attribute *attribute)
{
    const uint8_t *end = (const uint8_t *)info->image + info->image_size;
    if (!attribute || attribute->valp >= end)
        return UINT32_MAX;
    struct reader reader =
        reader_of(info->container, (struct wasm_bytes){attribute->valp, end - attribute->valp});
    uint64_t number = attribute->form == DW_FORM_loclistx ? read_u32(&reader)
                                                          : read_fixed(&reader, sizeof(uint32_t));
    return finish(&reader) ? number : UINT32_MAX;
}

struct location {
    struct debug_info *info;
    Dwarf_Die root; /* of its unit */
    Dwarf_Half version;
    uint32_t parameter_count;
    struct source_value *value;
};

static uint64_t unit_base(struct location *location, unsigned attribute)
{
    Dwarf_Attribute found;
    return raw_number(location->info,
                      location->info->dw->dwarf_attr(&location->root, attribute, &found));
}

static uint64_t indexed_address(struct location *location, uint64_t index)
{
    uint32_t bytes = pointer_bytes(location->info);
    return word_in(location->info, ".debug_addr",
                   unit_base(location, DW_AT_addr_base) + index * bytes, bytes);
}

static bool skip(struct reader *reader, const uint8_t *operations, size_t size)
{
    if (reader_left(reader) < size || memcmp(reader->at, operations, size) != 0)
        return false;
    reader->at += size;
    return true;
}

#define SKIP(reader, ...)                                                                          \
    skip(reader, (const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__}))

static enum presence read_place(struct location *location, struct reader *reader,
                                struct source_piece *piece)
{
    if (SKIP(reader, OP_WASM_LOCATION, WASM_LOCATION_LOCAL)) {
        piece->origin = SOURCE_PARAMETER;
        piece->start = read_u32(reader);
        piece->is_address = !SKIP(reader, DW_OP_stack_value);
        return piece->start < location->parameter_count ? PRESENT : ELSEWHERE;
    }
    if (SKIP(reader, DW_OP_addr))
        piece->start = read_fixed(reader, pointer_bytes(location->info));
    else if (SKIP(reader, DW_OP_addrx))
        piece->start = indexed_address(location, read_u32(reader));
    else
        return ELSEWHERE;
    if (!piece->start || piece->start >= last_address(location->info) - 1)
        return ABSENT;
    piece->is_address = true;
    if (SKIP(reader, DW_OP_plus_uconst))
        piece->start += read_u32(reader);
    /* LLVM keeps a variable that is only ever 0 or 1 in one byte. */
    if (SKIP(reader, DW_OP_deref_size, 1, DW_OP_lit1, DW_OP_mul, DW_OP_lit0, DW_OP_plus,
             DW_OP_stack_value))
        location->value->bits = 8;
    return PRESENT;
}

static enum presence read_pieces(struct location *location, struct reader *reader)
{
    struct source_value *value = location->value;
    for (int64_t offset = 0; reader_left(reader) && !reader->error;) {
        struct source_piece piece = {.offset = offset, .bytes = UINT32_MAX};
        bool is_hole = *reader->at == DW_OP_piece;
        enum presence presence = is_hole ? ABSENT : read_place(location, reader, &piece);
        if (SKIP(reader, DW_OP_piece))
            piece.bytes = read_u32(reader);
        else if (presence == ABSENT)
            break;
        else if (reader_left(reader))
            return ELSEWHERE;
        if (presence == ELSEWHERE || (value->bits && piece.bytes != UINT32_MAX))
            return ELSEWHERE;
        if (presence == PRESENT && value->piece_count < SOURCE_MAX_PIECES)
            value->pieces[value->piece_count++] = piece;
        offset += piece.bytes;
    }
    return value->piece_count ? PRESENT : ABSENT;
}

static enum presence read_expression(struct location *location, struct wasm_bytes expression)
{
    if (!expression.size)
        return ABSENT;
    struct reader reader = reader_of(location->info->container, expression);
    enum presence presence = read_pieces(location, &reader);
    return finish(&reader) ? presence : ABSENT;
}

struct list_entry {
    uint64_t start;
    struct wasm_bytes expression;
};

static struct wasm_bytes take(struct reader *reader, uint64_t size)
{
    return (struct wasm_bytes){reader->at, size <= reader_left(reader) ? size : 0};
}

static struct list_entry first_in_version_4(const struct debug_info *info, struct reader *reader,
                                            uint64_t base)
{
    uint32_t bytes = pointer_bytes(info);
    uint64_t start = read_fixed(reader, bytes), end = read_fixed(reader, bytes);
    if (start == last_address(info)) {
        base = end;
        start = read_fixed(reader, bytes);
        end = read_fixed(reader, bytes);
    }
    uint64_t size = start < end ? read_fixed(reader, sizeof(uint16_t)) : 0;
    return (struct list_entry){base + start, take(reader, size)};
}

static struct list_entry first_in_version_5(struct location *location, struct reader *reader,
                                            uint64_t base)
{
    if (SKIP(reader, DW_LLE_base_addressx))
        base = indexed_address(location, read_u32(reader));
    uint64_t start;
    if (SKIP(reader, DW_LLE_offset_pair))
        start = base + read_u32(reader);
    else if (SKIP(reader, DW_LLE_startx_length))
        start = indexed_address(location, read_u32(reader));
    else
        return (struct list_entry){0};
    read_u32(reader);
    uint32_t size = read_u32(reader);
    return (struct list_entry){start, take(reader, size)};
}

/* LLVM writes a list in order of address. */
static struct list_entry first_in_list(struct location *location, const Dwarf_Attribute *attribute)
{
    struct debug_info *info = location->info;
    Dwarf_Addr base = 0;
    info->dw->dwarf_lowpc(&location->root, &base);
    uint64_t offset = raw_number(info, attribute);
    if (attribute->form == DW_FORM_loclistx) {
        uint64_t table = unit_base(location, DW_AT_loclists_base);
        offset = table + word_in(info, ".debug_loclists", table + offset * sizeof(uint32_t),
                                 sizeof(uint32_t));
    }
    bool is_old = location->version < 5;
    struct reader reader = section_from(info, is_old ? ".debug_loc" : ".debug_loclists", offset);
    struct list_entry first = is_old ? first_in_version_4(info, &reader, base)
                                     : first_in_version_5(location, &reader, base);
    return finish(&reader) ? first : (struct list_entry){0};
}

/* `start` is 0 for a location that always holds. */
static struct list_entry first_location(struct location *location, Dwarf_Die *variable)
{
    const struct libdw *dw = location->info->dw;
    Dwarf_Attribute attribute;
    Dwarf_Block block;
    if (!dw->dwarf_attr(variable, DW_AT_location, &attribute) ||
        !dw->dwarf_cu_die(variable->cu, &location->root, &location->version, NULL, NULL, NULL, NULL,
                          NULL))
        return (struct list_entry){0};
    if (dw->dwarf_formblock(&attribute, &block) == 0)
        return (struct list_entry){0, {block.data, block.length}};
    return first_in_list(location, &attribute);
}

enum presence locate_global(struct debug_info *info, Dwarf_Die *variable,
                            struct source_value *value)
{
    uint64_t constant = entry_number(info, variable, DW_AT_const_value, 0);
    if (constant == entry_number(info, variable, DW_AT_const_value, 1)) {
        value->pieces[0] = (struct source_piece){.start = constant, .bytes = sizeof(constant)};
        value->piece_count = 1;
        return PRESENT;
    }
    struct location location = {.info = info, .value = value};
    struct list_entry first = first_location(&location, variable);
    return first.start ? ELSEWHERE : read_expression(&location, first.expression);
}

enum presence locate_parameter(struct debug_info *info, Dwarf_Die *parameter, uint32_t function,
                               struct source_value *value)
{
    struct location location = {
        .info = info,
        .parameter_count = wasm_function_signature(info->module, function)->parameter_count,
        .value = value};
    struct list_entry first = first_location(&location, parameter);
    enum presence presence = read_expression(&location, first.expression);
    if (presence == ABSENT)
        return ABSENT;
    uint32_t code = info->module->functions[function].code_offset - info->module->code_section;
    bool is_in_parameters = presence == PRESENT;
    for (uint32_t i = 0; i < value->piece_count; i++)
        is_in_parameters &= value->pieces[i].origin == SOURCE_PARAMETER;
    if (is_in_parameters)
        return first.start <= code ? PRESENT : ELSEWHERE;
    /* A constant or a computed value may have been assigned; then callers may pass anything. */
    return first.expression.data[first.expression.size - 1] == DW_OP_stack_value ? ABSENT
                                                                                 : ELSEWHERE;
}

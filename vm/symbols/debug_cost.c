/* Reads just enough of a line table's header: DWARF 5, section 6.2.4. */
#include "vm/symbols/debug_cost.h"

#include <dwarf.h>
#include <string.h>
#include <sys/param.h>

#include "vm/module/section.h"

/* See docs/limits.md. */
#define FREE_BYTES (16 << 20)
#define BYTES_PER_MODULE_BYTE 64
/* libdw walks the abbreviation of each entry that it passes. Real ones are a tenth of this. */
#define LONGEST_ABBREVIATION_BYTES 512

#define ITEM_BYTES 128 /* about what libdw keeps for a file, a row or an abbreviation */
#define SMALL_FILE_ENTRY_BYTES 4
#define TOO_LONG UINT32_MAX

static size_t read_string_size(struct reader *reader)
{
    size_t size = strnlen((const char *)reader->at, reader_left(reader));
    reader->at += size;
    read_byte(reader);
    return size;
}

static size_t longest_string_in(const struct wasm_module *module, const char *section)
{
    struct wasm_bytes strings = wasm_custom_section(module, section);
    size_t longest = 0;
    for (size_t at = 0, size; at < strings.size; at += size + 1) {
        size = strnlen((const char *)strings.data + at, strings.size - at);
        longest = MAX(longest, size);
    }
    return longest;
}

struct debug_cost debug_cost_begin(const struct wasm_module *module)
{
    return (struct debug_cost){.module = module,
                               .line_tables = wasm_custom_section(module, ".debug_line"),
                               .longest_line_string = longest_string_in(module, ".debug_line_str"),
                               .longest_string = longest_string_in(module, ".debug_str"),
                               .bytes_left = FREE_BYTES +
                                             (int64_t)BYTES_PER_MODULE_BYTE * module->bytes.size};
}

/* The longest that a string of this form can be, apart from one that stands in the table. */
static size_t longest_elsewhere(const struct debug_cost *cost, uint32_t form)
{
    if (form == DW_FORM_string)
        return 0;
    return form == DW_FORM_line_strp ? cost->longest_line_string : cost->longest_string;
}

/* Compilers give a directory nothing but its path. */
static size_t longest_path_in_version_5(const struct debug_cost *cost, struct reader *reader)
{
    if (read_byte(reader) != 1 || read_u32(reader) != DW_LNCT_path)
        return TOO_LONG;
    uint32_t form = read_u32(reader);
    if (form != DW_FORM_string && form != DW_FORM_line_strp && form != DW_FORM_strp)
        return TOO_LONG;
    size_t longest = longest_elsewhere(cost, form);
    for (uint32_t count = read_u32(reader); count > 0 && !reader->error; count--) {
        if (form != DW_FORM_string)
            read_fixed(reader, sizeof(uint32_t));
        size_t size = form == DW_FORM_string ? read_string_size(reader) : 0;
        longest = MAX(longest, size);
    }
    for (uint32_t count = read_byte(reader); count > 0; count--) {
        bool is_path = read_u32(reader) == DW_LNCT_path;
        form = read_u32(reader);
        longest += is_path ? longest_elsewhere(cost, form) : 0;
    }
    return longest;
}

/* `reader` has one table, after its length. The result is what a path may add to its entry. */
static size_t longest_path(const struct debug_cost *cost, struct reader *reader)
{
    uint64_t version = read_fixed(reader, sizeof(uint16_t));
    read_fixed(reader, version >= 5 ? 6 : 4); /* two sizes in version 5; the header's length */
    read_fixed(reader, version >= 4 ? 5 : 4); /* how to step from row to row */
    for (uint32_t opcode_base = read_byte(reader); opcode_base > 1; opcode_base--)
        read_byte(reader);
    if (version >= 5)
        return longest_path_in_version_5(cost, reader);
    size_t longest = 0;
    for (size_t size; (size = read_string_size(reader));)
        longest = MAX(longest, size);
    return longest;
}

static void add_line_table(struct debug_cost *cost, uint64_t offset, size_t directory_bytes)
{
    if (offset >= cost->line_tables.size)
        return;
    struct reader reader = reader_of(cost->module, cost->line_tables);
    reader.at += offset;
    uint64_t size = read_fixed(&reader, sizeof(uint32_t));
    bool is_64_bit = size == UINT32_MAX;
    size = MIN(size, reader_left(&reader));
    reader.end = reader.at + size;
    size_t path_bytes = is_64_bit ? TOO_LONG : longest_path(cost, &reader);
    tapvm_error_free(reader.error);
    path_bytes = MIN(MAX(path_bytes, directory_bytes), TOO_LONG);
    cost->bytes_left -= (int64_t)(size / SMALL_FILE_ENTRY_BYTES * (ITEM_BYTES + path_bytes));
}

bool debug_cost_add(struct debug_cost *cost, const struct libdw *dw, Dwarf_Die *root)
{
    size_t size = 0;
    for (Dwarf_Off at = 0; cost->bytes_left >= 0; at += size) {
        const Dwarf_Abbrev *abbreviation = dw->dwarf_getabbrev(root, at, &size);
        if (!abbreviation || abbreviation == DWARF_END_ABBREV)
            break;
        if (size > LONGEST_ABBREVIATION_BYTES)
            return false;
        cost->bytes_left -= ITEM_BYTES + (int64_t)size;
    }
    Dwarf_Attribute attribute;
    const char *directory = dw->dwarf_formstring(dw->dwarf_attr(root, DW_AT_comp_dir, &attribute));
    size_t directory_bytes = directory ? strlen(directory) : 0;
    cost->bytes_left -= (int64_t)directory_bytes;
    Dwarf_Word offset;
    if (dw->dwarf_formudata(dw->dwarf_attr(root, DW_AT_stmt_list, &attribute), &offset) == 0)
        add_line_table(cost, offset, directory_bytes);
    return cost->bytes_left >= 0;
}

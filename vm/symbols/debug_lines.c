/* Searches the rows of a unit's line table, which libdw has sorted by address. */
#include "vm/symbols/debug_lines.h"

#include <dwarf.h>
#include <stdlib.h>
#include <sys/param.h>

struct row {
    Dwarf_Line *line;
    Dwarf_Addr address;
    bool ends_sequence;
};

static struct row row_at(const struct libdw *dw, const struct debug_unit *unit, size_t index)
{
    struct row row = {.line = dw->dwarf_onesrcline(unit->lines, index)};
    dw->dwarf_lineaddr(row.line, &row.address);
    dw->dwarf_lineendsequence(row.line, &row.ends_sequence);
    return row;
}

static size_t count_rows_below(const struct libdw *dw, const struct debug_unit *unit,
                               Dwarf_Addr address)
{
    return PARTITION_POINT(i, unit->line_count, row_at(dw, unit, i).address < address);
}

/* Lowers *end to the address of the next row. */
static Dwarf_Line *find_line(const struct libdw *dw, const struct debug_unit *unit,
                             struct debug_span span, uint32_t address, uint32_t *end)
{
    size_t count = count_rows_below(dw, unit, (Dwarf_Addr)address + 1);
    if (!count)
        return NULL;
    if (count < unit->line_count)
        *end = (uint32_t)MIN(*end, row_at(dw, unit, count).address);
    struct row row = row_at(dw, unit, count - 1);
    return row.ends_sequence || row.address < span.start ? NULL : row.line;
}

/* For a function without a definition. The end of the one before may share its address. */
static Dwarf_Line *find_first_line(const struct libdw *dw, const struct debug_unit *unit,
                                   struct debug_span span)
{
    for (size_t i = count_rows_below(dw, unit, span.start); i < unit->line_count; i++) {
        struct row row = row_at(dw, unit, i);
        if (row.address >= span.end)
            break;
        if (!row.ends_sequence)
            return row.line;
    }
    return NULL;
}

static int compare_offset_to_end(const void *key, const void *item)
{
    return ASCENDING(*(const uint64_t *)key, ((const struct wasm_function *)item)->end_offset);
}

/*
 * Older linkers move the rows of dropped code to address 0, where they mix with those of real code.
 * The last sequence that does not end with a function shows how far they reach.
 */
static Dwarf_Addr find_dropped_end(const struct debug_info *info, const struct debug_unit *unit)
{
    const struct wasm_module *module = info->module;
    if (!unit->line_count || row_at(info->dw, unit, 0).address != 0)
        return 0;
    for (size_t i = count_rows_below(info->dw, unit, module->bytes.size); i > 0; i--) {
        struct row row = row_at(info->dw, unit, i - 1);
        uint64_t offset = row.address + module->code_section;
        if (row.ends_sequence && !bsearch(&offset, module->functions, module->function_count,
                                          sizeof(*module->functions), compare_offset_to_end))
            return row.address;
    }
    return 0;
}

void debug_lines_read(struct debug_info *info, struct debug_unit *unit)
{
    if (unit->has_read_lines)
        return;
    unit->has_read_lines = true;
    info->units_read++;
    if (info->dw->dwarf_getsrclines(&unit->root, &unit->lines, &unit->line_count) != 0) {
        unit->line_count = 0;
        Dwarf_Attribute attribute;
        if (info->dw->dwarf_attr(&unit->root, DW_AT_stmt_list, &attribute))
            debug_note_damage(info);
    }
    unit->dropped_end = find_dropped_end(info, unit);
}

tapvm_source debug_lines_locate(struct debug_info *info, uint32_t function, uint32_t offset)
{
    if (function == info->last_row.function && offset >= info->last_row.offset &&
        offset < info->last_row.end && !info->is_unusable)
        return info->last_row.source;
    struct debug_unit *unit = debug_unit_of(info, function);
    if (!unit)
        return (tapvm_source){0};
    debug_lines_read(info, unit);
    struct debug_span span = debug_span_of(info, function);
    bool is_whole = offset == TAPVM_WHOLE_FUNCTION;
    uint32_t address = is_whole ? span.start : offset - info->module->code_section;
    if (address >= span.end || span.start < unit->dropped_end)
        return (tapvm_source){0};
    uint32_t end = span.end;
    Dwarf_Line *line = is_whole ? find_first_line(info->dw, unit, span)
                                : find_line(info->dw, unit, span, address, &end);
    const char *file =
        line ? debug_path(info, &unit->root, info->dw->dwarf_linesrc(line, NULL, NULL)) : NULL;
    if (!file)
        return (tapvm_source){0};
    int number = 0, column = 0;
    info->dw->dwarf_lineno(line, &number);
    info->dw->dwarf_linecol(line, &column);
    tapvm_source source = {file, (uint32_t)number, number ? (uint32_t)column : 0};
    if (!is_whole)
        info->last_row = (struct debug_row){function, offset, offset + (end - address), source};
    return source;
}

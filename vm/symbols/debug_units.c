/* Indexes the compilation units by address, and keeps the account of what reading them costs. */
#include "vm/symbols/debug_units.h"

#include <dwarf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "probes/base/text.h"
#include "vm/symbols/debug_cost.h"
#include "vm/symbols/debug_image.h"
#include "vm/symbols/name_section.h"

#define MAX_PATH_BYTES 4096
/* A body's size comes before it, and a tool may or may not count that in. */
#define SIZE_FIELD_BYTES 5

struct debug_text {
    const char *key; /* libdw's string, which for a file is one for each unit that names it */
    char *text;
};

static void give_up(struct debug_info *info, const char *warning)
{
    if (!info->is_unusable)
        info->warning = warning;
    info->is_unusable = true;
}

void debug_note_damage(struct debug_info *info)
{
    if (!info->warning)
        info->warning = "its DWARF is damaged, so source lines are missing";
}

void debug_note_no_memory(struct debug_info *info)
{
    give_up(info, "there is no memory to read its DWARF, so source lines are missing");
}

static void note_excess(struct debug_info *info)
{
    give_up(info, "its DWARF is damaged or past the limits, so source lines are missing");
}

bool debug_spend(struct debug_info *info, size_t bytes)
{
    info->bytes_left -= (int64_t)bytes;
    if (info->bytes_left < 0)
        note_excess(info);
    return !info->is_unusable;
}

static const char *language_name(int code)
{
    /* The bare numbers are newer than elfutils' list: https://dwarfstd.org/languages.html */
    static const char *const names[] = {
        [DW_LANG_C89] = "C",
        [DW_LANG_C] = "C",
        [DW_LANG_C99] = "C",
        [DW_LANG_C11] = "C",
        [0x2c] = "C",
        [DW_LANG_C_plus_plus] = "C++",
        [DW_LANG_C_plus_plus_03] = "C++",
        [DW_LANG_C_plus_plus_11] = "C++",
        [DW_LANG_C_plus_plus_14] = "C++",
        [0x2a] = "C++",
        [0x2b] = "C++",
        [DW_LANG_Rust] = "Rust",
        [DW_LANG_Go] = "Go",
        [DW_LANG_Swift] = "Swift",
        [DW_LANG_D] = "D",
        [DW_LANG_ObjC] = "Objective-C",
        [DW_LANG_Haskell] = "Haskell",
        [DW_LANG_Fortran90] = "Fortran",
        [DW_LANG_Fortran95] = "Fortran",
        [0x27] = "Zig",
    };
    if (code == DW_LANG_Mips_Assembler) /* what LLVM calls all assembly */
        return "assembly";
    return code >= 0 && (size_t)code < COUNT_OF(names) ? names[code] : NULL;
}

/* Units of a damaged file may all share one long list of ranges, so each range is paid for. */
static void add_unit(struct debug_info *info, Dwarf_Die *root)
{
    struct debug_unit unit = {.root = *root,
                              .language = language_name(info->dw->dwarf_srclang(root))};
    uint32_t index = (uint32_t)info->units.count;
    if (!ARRAY_PUSH(&info->units, unit))
        debug_note_no_memory(info);
    Dwarf_Addr base, start, end;
    ptrdiff_t next = 0;
    while (debug_spend(info, DEBUG_ITEM_BYTES) &&
           (next = info->dw->dwarf_ranges(root, next, &base, &start, &end)) > 0) {
        /* Linkers give the code that they dropped the address 0, -1 or -2. */
        if (start > 0 && start < end && end <= info->module->bytes.size &&
            !ARRAY_PUSH(&info->ranges, (struct debug_unit_range){start, end, index}))
            debug_note_no_memory(info);
    }
    if (next < 0)
        debug_note_damage(info);
}

static int compare_ranges(const void *first, const void *second)
{
    const struct debug_unit_range *a = first, *b = second;
    return a->start != b->start ? ASCENDING(a->start, b->start) : ASCENDING(a->unit, b->unit);
}

/* One unit's entries can lead into any other, so all must be affordable. */
static void add_units(struct debug_info *info)
{
    struct debug_cost cost = debug_cost_begin(info->container);
    Dwarf_CU *unit = NULL;
    Dwarf_Die root;
    int status = 0;
    while (!info->is_unusable && (status = info->dw->dwarf_get_units(info->dwarf, unit, &unit, NULL,
                                                                     NULL, &root, NULL)) == 0) {
        if (!root.addr || !debug_cost_add(&cost, info->dw, &root)) {
            note_excess(info);
            return;
        }
        info->bytes_left = cost.bytes_left;
        add_unit(info, &root);
        cost.bytes_left = info->bytes_left;
        if (info->dw->dwarf_tag(&root) <= 0)
            debug_note_damage(info);
    }
    if (status < 0 || !info->units.count)
        debug_note_damage(info);
}

static bool begins_function(const struct wasm_module *module, uint32_t address)
{
    uint32_t first = module->imported[WASM_FUNCTION], count = module->function_count - first;
    const struct wasm_function *bodies = module->functions + first;
    uint64_t offset = (uint64_t)module->code_section + address;
    size_t next = PARTITION_POINT(i, count, bodies[i].code_offset < offset);
    return next < count && offset + SIZE_FIELD_BYTES >= bodies[next].body_offset;
}

static bool ends_function(const struct wasm_module *module, uint32_t address)
{
    uint64_t offset = (uint64_t)module->code_section + address;
    size_t at =
        PARTITION_POINT(i, module->function_count, module->functions[i].end_offset < offset);
    return at < module->function_count && module->functions[at].end_offset == offset;
}

/* An optimiser that updates DWARF leaves a few ranges astray. */
#define RANGES_PER_STRAY 10

/* A unit's ranges are whole functions. A tool that moves code may leave the DWARF as it was. */
static enum debug_fit judge_fit(const struct debug_info *info)
{
    size_t count = info->ranges.count, stray_starts = 0, stray_ends = 0;
    for (size_t i = 0; i < count; i++) {
        stray_starts += !begins_function(info->module, info->ranges.items[i].start);
        stray_ends += !ends_function(info->module, info->ranges.items[i].end);
    }
    if (stray_starts > 1 && stray_starts > count / 2)
        return DEBUG_OF_OTHER_CODE;
    bool is_loose = stray_ends > count / RANGES_PER_STRAY || (count == 0 && !info->warning);
    return is_loose && !info->is_unusable ? DEBUG_FITS_LOOSELY : DEBUG_FITS;
}

void debug_units_index(struct debug_info *info)
{
    info->dw = libdw_open();
    if (!info->dw) {
        give_up(info, NULL); /* wasm_check_sources says why */
        return;
    }
    info->functions = calloc(info->module->function_count + 1, sizeof(*info->functions));
    info->image = debug_image_new(info->container, &info->image_size);
    info->elf = info->image ? info->dw->elf_memory(info->image, info->image_size) : NULL;
    info->dwarf = info->elf ? info->dw->dwarf_begin_elf(info->elf, DWARF_C_READ, NULL) : NULL;
    if (!info->functions || !info->dwarf) {
        debug_note_no_memory(info);
        return;
    }
    info->dw->dwarf_new_oom_handler(info->dwarf, libdw_on_out_of_memory);
    add_units(info);
    ARRAY_SORT(&info->ranges, compare_ranges);
    info->fit = judge_fit(info);
    if (info->fit == DEBUG_OF_OTHER_CODE)
        give_up(info, "its DWARF describes other code, so source lines are missing; did a tool "
                      "such as wasm-opt rewrite it?");
}

void debug_units_free(struct debug_info *info)
{
    if (info->dw) {
        info->dw->dwarf_end(info->dwarf);
        info->dw->elf_end(info->elf);
    }
    for (size_t i = 0; i < info->texts.count; i++)
        free(((struct debug_text *)info->texts.items[i])->text);
    set_clear(&info->texts);
    free(info->image);
    for (size_t i = 0; i < info->units.count; i++)
        free(info->units.items[i].definitions.items);
    free(info->units.items);
    free(info->ranges.items);
    free(info->globals.items);
    free(info->structures.items);
    free(info->functions);
}

struct debug_span debug_span_of(const struct debug_info *info, uint32_t function)
{
    const struct wasm_function *body = &info->module->functions[function];
    return (struct debug_span){body->body_offset - info->module->code_section,
                               body->end_offset - info->module->code_section};
}

/*
 * Tools that rewrite code move a range's ends a little, so the function's middle decides. Each unit
 * that defines a weak or inline function claims the copy that the linker kept. That is the first
 * one of the right size.
 */
static struct debug_unit *find_unit(struct debug_info *info, struct debug_span span)
{
    const struct debug_unit_range *ranges = info->ranges.items, *found = NULL;
    uint32_t address = span.start + (span.end - span.start) / 2;
    size_t low = PARTITION_POINT(i, info->ranges.count, ranges[i].start <= address);
    for (size_t i = low; i > 0 && ranges[i - 1].start == ranges[low - 1].start; i--) {
        const struct debug_unit_range *range = &ranges[i - 1];
        if (!debug_spend(info, 1))
            return NULL;
        if (address < range->end && (!found || found->end != span.end || range->end == span.end))
            found = range;
    }
    return found ? &info->units.items[found->unit] : NULL;
}

struct debug_unit *debug_unit_of(struct debug_info *info, uint32_t function)
{
    struct debug_function *known = &info->functions[function];
    if (!known->has_sought_unit)
        known->unit = find_unit(info, debug_span_of(info, function));
    known->has_sought_unit = true;
    return known->unit;
}

static char *printable_path(const struct libdw *dw, Dwarf_Die *root, const char *name)
{
    Dwarf_Attribute attribute;
    const char *directory = dw->dwarf_formstring(dw->dwarf_attr(root, DW_AT_comp_dir, &attribute));
    if (strnlen(name, MAX_PATH_BYTES) == MAX_PATH_BYTES ||
        (directory && strnlen(directory, MAX_PATH_BYTES) == MAX_PATH_BYTES))
        return NULL;
    if (name[0] == '/' || !directory || directory[0] != '/')
        return text_printable(name, strlen(name));
    char *joined;
    if (asprintf(&joined, "%s/%s", directory, strncmp(name, "./", 2) == 0 ? name + 2 : name) < 0)
        return NULL;
    char *path = text_printable(joined, strlen(joined));
    free(joined);
    return path;
}

static const struct debug_text *find_text(struct debug_info *info, const char *key)
{
    return set_find(&info->texts, (const void *)&key, sizeof(key));
}

/* Takes `text`, which may be NULL. */
static const char *keep_text(struct debug_info *info, const char *key, char *text)
{
    struct debug_text *kept = set_add(&info->texts, (const void *)&key, sizeof(key), sizeof(*kept));
    if (!kept) {
        free(text);
        return NULL;
    }
    kept->text = text;
    debug_spend(info, SET_OVERHEAD_BYTES + (text ? strlen(text) : 0));
    return text;
}

const char *debug_path(struct debug_info *info, Dwarf_Die *root, const char *name)
{
    if (!name)
        return NULL;
    const struct debug_text *known = find_text(info, name);
    return known ? known->text : keep_text(info, name, printable_path(info->dw, root, name));
}

const char *debug_symbol(struct debug_info *info, const char *symbol)
{
    if (!symbol || !*symbol)
        return NULL;
    const struct debug_text *known = find_text(info, symbol);
    if (known)
        return known->text;
    struct wasm_bytes bytes = {(const uint8_t *)symbol, (uint32_t)strlen(symbol)};
    return debug_spend(info, bytes.size) ? keep_text(info, symbol, readable_symbol(bytes)) : NULL;
}

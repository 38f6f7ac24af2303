/* Reads DW_TAG_subprogram and DW_TAG_inlined_subroutine: DWARF 5, sections 3.3 and 3.3.8. */
#include "vm/symbols/debug_scopes.h"

#include <dwarf.h>
#include <stdlib.h>
#include <sys/param.h>

#include "vm/symbols/debug_walk.h"

#define NO_CALL UINT32_MAX
#define SYMBOL_OF_MAIN "__main_argc_argv" /* which the linker too calls "main" */

struct inlined_call {
    void *entry;        /* its address in the image; names and files wait for a question */
    uint32_t caller;    /* the inlined call that it is part of, or NO_CALL */
    uint32_t outermost; /* the last in that chain */
    uint32_t depth;     /* in the tree of entries */
};

struct call_range {
    uint32_t start, end;
    uint32_t call;
};

/* From `start` to the next segment, this is the innermost call. */
struct segment {
    uint32_t start;
    uint32_t call;
};

struct debug_scopes {
    bool is_damaged;
    bool is_reordered; /* its ranges do not nest, so a tool has moved code under them */
    ARRAY(struct inlined_call) calls;
    ARRAY(struct segment) segments; /* in order of start */
};

static int compare_definitions(const void *first, const void *second)
{
    const struct debug_definition *a = first, *b = second;
    return ASCENDING(a->address, b->address);
}

/* Compilers define functions inside namespaces, types and other functions too. */
void debug_scopes_read_definitions(struct debug_info *info, struct debug_unit *unit)
{
    if (unit->has_read_definitions)
        return;
    unit->has_read_definitions = true;
    struct entry_walk walk = {.entry = unit->root};
    while (walk_next_entry(info, &walk)) {
        struct debug_definition found = {.entry = walk.entry};
        if (info->dw->dwarf_tag(&walk.entry) == DW_TAG_subprogram &&
            info->dw->dwarf_lowpc(&walk.entry, &found.address) == 0 &&
            !ARRAY_PUSH(&unit->definitions, found))
            debug_note_no_memory(info);
    }
    unit->has_damaged_entries = walk.is_damaged;
    ARRAY_SORT(&unit->definitions, compare_definitions);
}

static int compare_span_to_definition(const void *key, const void *item)
{
    const struct debug_span *span = key;
    Dwarf_Addr address = ((const struct debug_definition *)item)->address;
    return (span->start > address) - (span->end <= address);
}

Dwarf_Die *debug_scopes_definition(struct debug_info *info, uint32_t function)
{
    struct debug_unit *unit = debug_unit_of(info, function);
    if (!unit)
        return NULL;
    debug_scopes_read_definitions(info, unit);
    struct debug_span span = debug_span_of(info, function);
    struct debug_definition *found = NULL;
    if (unit->definitions.count)
        found = bsearch(&span, unit->definitions.items, unit->definitions.count, sizeof(*found),
                        compare_span_to_definition);
    return found ? &found->entry : NULL;
}

/* libdw follows abstract origins and specifications, into any unit, for at most 16 steps. */
static const char *name_of(struct debug_info *info, Dwarf_Die *entry)
{
    static const unsigned choices[] = {DW_AT_linkage_name, DW_AT_MIPS_linkage_name, DW_AT_name};
    for (size_t i = 0; i < COUNT_OF(choices); i++) {
        Dwarf_Attribute attribute;
        const char *name = info->dw->dwarf_formstring(
            info->dw->dwarf_attr_integrate(entry, choices[i], &attribute));
        if (name && strcmp(name, SYMBOL_OF_MAIN) != 0)
            return debug_symbol(info, name);
    }
    return NULL;
}

const char *debug_scopes_name(struct debug_info *info, uint32_t function)
{
    Dwarf_Die *definition = debug_scopes_definition(info, function);
    return definition ? name_of(info, definition) : NULL;
}

/* DWARF 5 numbers files from 0, which dwarf_decl_file takes for "none" in libdw 0.188. */
static const char *file_in(struct debug_info *info, Dwarf_Attribute *attribute)
{
    const struct libdw *dw = info->dw;
    Dwarf_Word index;
    Dwarf_Die root;
    Dwarf_Half version;
    Dwarf_Files *files;
    if (dw->dwarf_formudata(attribute, &index) ||
        !dw->dwarf_cu_die(attribute->cu, &root, &version, NULL, NULL, NULL, NULL, NULL) ||
        (index == 0 && version < 5) || dw->dwarf_getsrcfiles(&root, &files, NULL))
        return NULL;
    return debug_path(info, &root, dw->dwarf_filesrc(files, index, NULL, NULL));
}

static uint32_t number_in(const struct debug_info *info, Dwarf_Attribute *attribute)
{
    Dwarf_Word number;
    return info->dw->dwarf_formudata(attribute, &number) == 0 && number <= UINT32_MAX ? number : 0;
}

static tapvm_source declaration_of(struct debug_info *info, Dwarf_Die *entry)
{
    Dwarf_Attribute found;
    uint32_t line = number_in(info, info->dw->dwarf_attr_integrate(entry, DW_AT_decl_line, &found));
    const char *file =
        line ? file_in(info, info->dw->dwarf_attr_integrate(entry, DW_AT_decl_file, &found)) : NULL;
    return (tapvm_source){file, file ? line : 0, 0};
}

tapvm_source debug_scopes_declaration(struct debug_info *info, uint32_t function)
{
    return declaration_of(info, debug_scopes_definition(info, function));
}

struct indexing {
    struct debug_info *info;
    struct debug_scopes *scopes;
    struct debug_span span;
    ARRAY(struct call_range) ranges;
};

static void add_ranges(struct indexing *indexing, Dwarf_Die *entry, uint32_t call)
{
    struct debug_info *info = indexing->info;
    Dwarf_Addr base, start, end;
    ptrdiff_t next = 0;
    while (debug_spend(info, DEBUG_ITEM_BYTES) &&
           (next = info->dw->dwarf_ranges(entry, next, &base, &start, &end)) > 0) {
        indexing->scopes->is_reordered |=
            start > end || start < indexing->span.start || end > indexing->span.end;
        /* One that starts outside the function is of code that a tool dropped. */
        if (start < indexing->span.start || start >= MIN(end, indexing->span.end))
            continue;
        struct call_range range = {start, MIN(end, indexing->span.end), call};
        if (!ARRAY_PUSH(&indexing->ranges, range))
            debug_note_no_memory(info);
    }
    indexing->scopes->is_damaged |= next < 0;
}

static void add_calls(struct indexing *indexing, const Dwarf_Die *definition)
{
    struct debug_info *info = indexing->info;
    struct debug_scopes *scopes = indexing->scopes;
    struct entry_walk walk = {.entry = *definition};
    uint32_t caller = NO_CALL, nested_depth = UINT32_MAX;
    while (walk_next_entry(info, &walk)) {
        if (walk.depth > nested_depth)
            continue;
        int tag = info->dw->dwarf_tag(&walk.entry);
        nested_depth = tag == DW_TAG_subprogram ? walk.depth : UINT32_MAX;
        while (caller != NO_CALL && scopes->calls.items[caller].depth >= walk.depth)
            caller = scopes->calls.items[caller].caller;
        if (tag != DW_TAG_inlined_subroutine)
            continue;
        uint32_t index = (uint32_t)scopes->calls.count;
        uint32_t outermost = caller == NO_CALL ? index : scopes->calls.items[caller].outermost;
        struct inlined_call call = {walk.entry.addr, caller, outermost, walk.depth};
        if (!ARRAY_PUSH(&scopes->calls, call)) {
            debug_note_no_memory(info);
            return;
        }
        add_ranges(indexing, &walk.entry, index);
        caller = index;
    }
    scopes->is_damaged |= walk.is_damaged;
}

/* A caller comes before its callees. */
static int compare_call_ranges(const void *first, const void *second)
{
    const struct call_range *a = first, *b = second;
    return a->start != b->start ? ASCENDING(a->start, b->start) : ASCENDING(a->call, b->call);
}

/* Cuts nested ranges into segments. The front of `ranges` becomes the stack of the open ones. */
static bool flatten(struct debug_scopes *scopes, struct call_range *ranges, size_t count)
{
    if (!ARRAY_RESERVE(&scopes->segments, 2 * count))
        return false;
    qsort(ranges, count, sizeof(*ranges), compare_call_ranges);
    struct segment *segment = scopes->segments.items;
    for (size_t next = 0, open = 0; next < count || open > 0;) {
        if (next < count && (open == 0 || ranges[next].start < ranges[open - 1].end)) {
            scopes->is_reordered |= open > 0 && ranges[next].end > ranges[open - 1].end;
            *segment++ = (struct segment){ranges[next].start, ranges[next].call};
            ranges[open++] = ranges[next++];
            continue;
        }
        uint32_t end = ranges[open - 1].end;
        while (open > 0 && ranges[open - 1].end <= end)
            open--;
        *segment++ = (struct segment){end, open > 0 ? ranges[open - 1].call : NO_CALL};
    }
    scopes->segments.count = (size_t)(segment - scopes->segments.items);
    return true;
}

/* NULL without memory, and for a function that DWARF does not cover. */
static const struct debug_scopes *scopes_of(struct debug_info *info, uint32_t function)
{
    struct debug_function *known = &info->functions[function];
    if (known->scopes || !debug_unit_of(info, function))
        return known->scopes;
    const Dwarf_Die *definition = debug_scopes_definition(info, function);
    known->scopes = calloc(1, sizeof(*known->scopes));
    if (!known->scopes) {
        debug_note_no_memory(info);
        return NULL;
    }
    struct indexing indexing = {info, known->scopes, debug_span_of(info, function), {0}};
    if (definition)
        add_calls(&indexing, definition);
    else
        known->scopes->is_damaged = known->unit->has_damaged_entries;
    if (known->scopes->is_damaged)
        debug_note_damage(info);
    if (indexing.ranges.count &&
        !flatten(known->scopes, indexing.ranges.items, indexing.ranges.count))
        debug_note_no_memory(info);
    free(indexing.ranges.items);
    return known->scopes;
}

void debug_scopes_free(struct debug_info *info)
{
    for (uint32_t i = 0; info->functions && i < info->module->function_count; i++) {
        struct debug_scopes *scopes = info->functions[i].scopes;
        if (!scopes)
            continue;
        free(scopes->calls.items);
        free(scopes->segments.items);
        free(scopes);
    }
}

static uint32_t innermost_call(const struct debug_scopes *scopes, uint32_t address)
{
    const struct segment *segments = scopes->segments.items;
    size_t count = PARTITION_POINT(i, scopes->segments.count, segments[i].start <= address);
    return count ? segments[count - 1].call : NO_CALL;
}

/* The line at which a function starts, if the position may lie in it. Otherwise 0. */
static uint32_t start_before(tapvm_source declaration, tapvm_source position)
{
    bool is_same_file = declaration.file && strcmp(declaration.file, position.file) == 0;
    return is_same_file && (declaration.line <= position.line || !position.line) ? declaration.line
                                                                                 : 0;
}

/*
 * wasm-opt keeps each instruction's line, but only moves the two ends of a range. So of a chain of
 * calls, this believes those up to the function that starts closest before the line.
 */
static uint32_t plausible_call(struct debug_info *info, uint32_t function, uint32_t index,
                               tapvm_source position)
{
    if (!position.file)
        return NO_CALL;
    const struct inlined_call *calls = info->functions[function].scopes->calls.items;
    uint32_t best = NO_CALL;
    uint32_t best_line = start_before(debug_scopes_declaration(info, function), position);
    for (size_t i = 0; i < SOURCE_MAX_FRAMES && index != NO_CALL;
         i++, index = calls[index].caller) {
        Dwarf_Die storage;
        Dwarf_Die *entry = info->dw->dwarf_die_addr_die(info->dwarf, calls[index].entry, &storage);
        uint32_t line = start_before(declaration_of(info, entry), position);
        if (line && !position.line)
            return index;
        if (line > best_line) {
            best = index;
            best_line = line;
        }
    }
    return best;
}

static const char *callee_of(struct debug_info *info, const struct inlined_call *call)
{
    Dwarf_Die entry;
    const char *name =
        name_of(info, info->dw->dwarf_die_addr_die(info->dwarf, call->entry, &entry));
    if (!name)
        debug_note_damage(info);
    return name ? name : UNKNOWN_FUNCTION;
}

/* The caller's frame, without its name. */
static struct source_frame place_of(struct debug_info *info, const struct inlined_call *call)
{
    const struct libdw *dw = info->dw;
    Dwarf_Die storage, *entry = dw->dwarf_die_addr_die(info->dwarf, call->entry, &storage);
    Dwarf_Attribute found;
    struct source_frame place = {.file =
                                     file_in(info, dw->dwarf_attr(entry, DW_AT_call_file, &found))};
    if (place.file)
        place.line = number_in(info, dw->dwarf_attr(entry, DW_AT_call_line, &found));
    if (place.line)
        place.column = number_in(info, dw->dwarf_attr(entry, DW_AT_call_column, &found));
    return place;
}

size_t debug_scopes_frames(struct debug_info *info, uint32_t function, uint32_t offset,
                           tapvm_source innermost,
                           struct source_frame frames[static SOURCE_MAX_FRAMES])
{
    const struct debug_scopes *scopes = scopes_of(info, function);
    if (!scopes)
        return 0;
    /* The line may be that of an inlined function, so it cannot stand beside this one's name. */
    if (scopes->is_damaged) {
        frames[0] = (struct source_frame){0};
        return 1;
    }
    frames[0] = (struct source_frame){NULL, innermost.file, innermost.line, innermost.column};
    size_t count = 1;
    uint32_t index = innermost_call(scopes, offset - info->module->code_section);
    if (scopes->is_reordered && index != NO_CALL)
        index = plausible_call(info, function, index, innermost);
    for (; index != NO_CALL && count < SOURCE_MAX_FRAMES; count++) {
        const struct inlined_call *call = &scopes->calls.items[index];
        bool is_last = count + 1 == SOURCE_MAX_FRAMES;
        frames[count - 1].function = callee_of(info, call);
        frames[count] = place_of(info, is_last ? &scopes->calls.items[call->outermost] : call);
        index = call->caller;
    }
    return count > 1 || innermost.file ? count : 0;
}

const char *debug_scopes_inlined(struct debug_info *info, uint32_t function, size_t index)
{
    const struct debug_scopes *scopes = scopes_of(info, function);
    if (!scopes || index >= scopes->calls.count)
        return NULL;
    return callee_of(info, &scopes->calls.items[index]);
}

/* Finds a variable with static storage as the compiler would, and then in the other units. */
#include "vm/symbols/variables/debug_globals.h"

#include <dwarf.h>

#include "probes/base/error.h"
#include "vm/symbols/debug_scopes.h"
#include "vm/symbols/variables/debug_locations.h"
#include "vm/symbols/variables/value_parts.h"

struct debug_global {
    Dwarf_Die entry;
    const struct debug_unit *unit;
    const char *name;  /* with its namespaces */
    const char *scope; /* the function that it is in, or NULL */
};

struct debug_structure {
    Dwarf_Die entry;
    const char *name; /* libdw's */
};

static void add_global(struct debug_info *info, const struct debug_unit *unit, Dwarf_Die *entry,
                       Dwarf_Die *function)
{
    Dwarf_Attribute found;
    Dwarf_Block place;
    const struct libdw *dw = info->dw;
    if (dw->dwarf_attr(entry, DW_AT_declaration, &found))
        return;
    if (function &&
        (dw->dwarf_formblock(dw->dwarf_attr(entry, DW_AT_location, &found), &place) != 0 ||
         !place.length || (*place.data != DW_OP_addr && *place.data != DW_OP_addrx)))
        return;
    struct debug_global global = {*entry, unit,
                                  entry_text(info, entry, DW_AT_linkage_name)
                                      ?: entry_text(info, entry, DW_AT_name),
                                  function ? entry_text(info, function, DW_AT_name) : NULL};
    /* Rust names its tables of methods "<T as Trait>::{vtable}". */
    if (global.name && *global.name != '<' && !ARRAY_PUSH(&info->globals, global))
        debug_note_no_memory(info);
}

static void add_structure(struct debug_info *info, Dwarf_Die *entry)
{
    Dwarf_Attribute found;
    struct debug_structure structure = {
        *entry, info->dw->dwarf_formstring(info->dw->dwarf_attr(entry, DW_AT_name, &found))};
    if (structure.name && !entry_has(info, entry, DW_AT_declaration) &&
        !ARRAY_PUSH(&info->structures, structure))
        debug_note_no_memory(info);
}

static void read_unit(struct debug_info *info, const struct debug_unit *unit)
{
    struct entry_walk walk = {.entry = unit->root}, function = {0};
    while (walk_next_entry(info, &walk)) {
        if (walk.depth <= function.depth)
            function.depth = 0;
        int tag = info->dw->dwarf_tag(&walk.entry);
        if (tag == DW_TAG_subprogram && !function.depth)
            function = walk;
        else if (tag == DW_TAG_variable)
            add_global(info, unit, &walk.entry, function.depth ? &function.entry : NULL);
        else if (tag == DW_TAG_structure_type || tag == DW_TAG_class_type ||
                 tag == DW_TAG_union_type)
            add_structure(info, &walk.entry);
    }
}

static void read_globals(struct debug_info *info)
{
    for (size_t i = 0; !info->has_read_globals && i < info->units.count; i++)
        read_unit(info, &info->units.items[i]);
    info->has_read_globals = true;
}

void *debug_find_structure(struct debug_info *info, const char *name)
{
    read_globals(info);
    info->steps_left -= (int64_t)info->structures.count / 16;
    Dwarf_Die *found = NULL;
    for (size_t i = 0; i < info->structures.count; i++) {
        Dwarf_Die *entry = &info->structures.items[i].entry;
        if (strcmp(info->structures.items[i].name, name) != 0)
            continue;
        static const unsigned marks[] = {DW_AT_byte_size, DW_AT_decl_line};
        for (size_t j = 0; found && j < COUNT_OF(marks); j++)
            if (entry_number(info, entry, marks[j], 0) != entry_number(info, found, marks[j], 0))
                return NULL;
        found = entry;
    }
    return found ? found->addr : NULL;
}

/* Its function, or else its file without folders and suffix. */
static const char *scope_of(struct debug_info *info, const struct debug_global *global,
                            char text[static NAME_LIST_BYTES])
{
    if (global->scope)
        return global->scope;
    Dwarf_Die root = global->unit->root;
    const char *path = entry_text(info, &root, DW_AT_name) ?: "";
    const char *slash = strrchr(path, '/'), *file = slash ? slash + 1 : path;
    size_t size = strcspn(file, ".");
    *(char *)mempcpy(text, file, size < NAME_LIST_BYTES ? size : 0) = '\0';
    return text;
}

/* Whether `tail` is the name, or the name without some outer scopes. */
static bool is_short_for(const char *tail, const char *name)
{
    size_t size = strlen(name), tail_size = strlen(tail);
    return size >= tail_size && strcmp(name + size - tail_size, tail) == 0 &&
           (size == tail_size || name[size - tail_size - 1] == ':');
}

struct search {
    struct debug_info *info;
    const char *name, *function_name;
    const struct debug_unit *unit;
};

enum rank {
    NO_MATCH,
    IN_OTHER_FUNCTION,
    IN_OTHER_FILE,
    IN_FILE,
    EXTERNAL,
    WHOLE_IN_FILE,
    IN_FUNCTION
};

static enum rank rank_of(const struct search *search, struct debug_global *global)
{
    char text[NAME_LIST_BYTES];
    if (!is_short_for(search->name, global->name)) {
        if (!is_short_for(global->name, search->name))
            return NO_MATCH;
        const char *scope = scope_of(search->info, global, text);
        bool is_scope = strlen(scope) + strlen("::") + strlen(global->name) == strlen(search->name);
        return is_scope && strncmp(search->name, scope, strlen(scope)) == 0 ? IN_FILE : NO_MATCH;
    }
    bool is_near = global->unit == search->unit, is_whole = !strcmp(search->name, global->name);
    if (global->scope)
        return is_near && !strcmp(global->scope, search->function_name) ? IN_FUNCTION
                                                                        : IN_OTHER_FUNCTION;
    if (is_near && is_whole)
        return WHOLE_IN_FILE;
    if (is_whole && entry_has(search->info, &global->entry, DW_AT_external))
        return EXTERNAL;
    return is_near ? IN_FILE : IN_OTHER_FILE;
}

static struct search search_from(struct debug_info *info, uint32_t function, const char *name)
{
    read_globals(info);
    struct search search = {info, name, "", NULL};
    Dwarf_Die *definition =
        function == SOURCE_NO_FUNCTION ? NULL : debug_scopes_definition(info, function);
    if (definition) {
        search.unit = debug_unit_of(info, function);
        search.function_name = entry_text(info, definition, DW_AT_name) ?: "";
    }
    return search;
}

bool debug_find_global(struct debug_info *info, uint32_t function, const char *name,
                       struct source_value *value, tapvm_error **error)
{
    struct search search = search_from(info, function, name);
    const struct source_value blank = *value;
    enum rank best = NO_MATCH;
    enum presence presence = ABSENT;
    bool is_ambiguous = false;
    struct name_list candidates = {0};
    for (size_t i = 0; i < info->globals.count; i++) {
        struct debug_global *global = &info->globals.items[i];
        enum rank rank = rank_of(&search, global);
        if (rank == NO_MATCH || rank < best)
            continue;
        struct source_value found = blank;
        found.type = entry_type(info, &global->entry);
        enum presence found_presence = locate_global(info, &global->entry, &found);
        if (rank > best || presence == ABSENT) {
            best = rank;
            presence = found_presence;
            is_ambiguous = false;
            candidates = (struct name_list){0};
            *value = found;
        } else if (found_presence == ABSENT || found.pieces[0].start == value->pieces[0].start) {
            continue; /* a copy of an inline variable, or of a constant */
        } else {
            is_ambiguous = true;
        }
        char text[NAME_LIST_BYTES];
        name_list_add(&candidates, strchr(global->name, ':') ? NULL : scope_of(info, global, text),
                      global->name);
    }
    if (is_ambiguous)
        *error = usage_error("'%s' may be any of %s", name, name_list_text(&candidates));
    else if (best != NO_MATCH && presence != PRESENT)
        *error = tapvm_error_new(TAPVM_ERROR_UNSUPPORTED, "'%s' %s", name,
                                 presence == ABSENT ? "is optimised out" : "has no fixed address");
    return best != NO_MATCH;
}

const char *debug_global_at(struct debug_info *info, uint64_t address, uint32_t *offset)
{
    read_globals(info);
    for (size_t i = 0; i < info->globals.count && info->steps_left >= 0; i++) {
        struct debug_global *global = &info->globals.items[i];
        struct source_value value = {.module = info->module, .info = info};
        value.type = entry_type(info, &global->entry);
        if (locate_global(info, &global->entry, &value) != PRESENT)
            continue;
        uint64_t start = 0;
        uint32_t size = 0;
        tapvm_error *error = part_extent(&value, &start, &size);
        bool holds_it = !error && address - start < size;
        tapvm_error_free(error);
        if (holds_it) {
            *offset = (uint32_t)(address - start);
            return global->name;
        }
    }
    return NULL;
}

void debug_list_globals(struct debug_info *info, uint32_t function, struct name_list *list)
{
    struct search search = search_from(info, function, "");
    for (int wants_near = 1; wants_near >= 0; wants_near--)
        for (size_t i = 0; i < info->globals.count; i++) {
            const struct debug_global *global = &info->globals.items[i];
            if ((global->unit == search.unit) == wants_near)
                name_list_add(list, global->scope, global->name);
        }
}

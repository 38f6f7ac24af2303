/*
 * A module's DWARF as libdw sees it: its compilation units, the unit of each function, and its
 * strings made readable. Addresses count from the contents of the code section.
 * https://yurydelendik.github.io/webassembly-dwarf/
 */
#ifndef VM_SYMBOLS_DEBUG_UNITS_H
#define VM_SYMBOLS_DEBUG_UNITS_H

#include "probes/base/set.h"
#include "vm/module/wasm_module.h"
#include "vm/symbols/libdw.h"

/* What debug_spend counts for a range of addresses. */
#define DEBUG_ITEM_BYTES 32

struct debug_definition {
    Dwarf_Addr address;
    Dwarf_Die entry;
};

struct debug_unit {
    Dwarf_Die root;
    const char *language;
    /* Filled by debug_lines.c. */
    bool has_read_lines;
    Dwarf_Lines *lines; /* in order of address */
    size_t line_count;
    Dwarf_Addr dropped_end; /* below this, rows of dropped code are mixed with the others */
    /* Filled by debug_scopes.c. */
    bool has_read_definitions, has_damaged_entries;
    ARRAY(struct debug_definition) definitions; /* of functions, in order of address */
};

struct debug_function {
    bool has_sought_unit;
    struct debug_unit *unit;
    struct debug_scopes *scopes; /* filled by debug_scopes.c */
};

struct debug_unit_range {
    uint32_t start, end;
    uint32_t unit;
};

/* How well the units' ranges match the module's functions. */
enum debug_fit {
    DEBUG_FITS,         /* or cannot be read */
    DEBUG_FITS_LOOSELY, /* enough for the module's own DWARF, but not for a file's */
    DEBUG_OF_OTHER_CODE,
};

struct debug_info {
    const struct wasm_module *module, *container;
    bool is_indexed;
    bool is_unusable; /* no question has an answer from now on */
    const char *warning;
    enum debug_fit fit;
    int64_t bytes_left; /* of what a module of this size may cost */
    const struct libdw *dw;
    char *image;
    size_t image_size;
    Elf *elf;
    Dwarf *dwarf;
    ARRAY(struct debug_unit) units;
    ARRAY(struct debug_unit_range) ranges; /* in order of start */
    struct debug_function *functions;      /* one for each of the module's */
    struct set texts;                      /* of struct debug_text */
    uint32_t units_read;
    struct debug_row {
        uint32_t function, offset, end;
        tapvm_source source;
    } last_row; /* from the offset last asked about, since the next instruction is often next */
    /* For variables/. */
    int64_t steps_left; /* of the present question */
    bool has_read_globals;
    ARRAY(struct debug_global) globals;
    ARRAY(struct debug_structure) structures;
};

/* The addresses of a function's body. */
struct debug_span {
    uint32_t start, end;
};

struct debug_span debug_span_of(const struct debug_info *info, uint32_t function);

/* Opens libdw and lists the units. It reads neither their lines nor their entries. */
void debug_units_index(struct debug_info *info);
void debug_units_free(struct debug_info *info);

/* NULL for a function that DWARF does not cover. */
struct debug_unit *debug_unit_of(struct debug_info *info, uint32_t function);

/* Both take libdw's string or NULL, and give NULL for that and past a limit. */
const char *debug_path(struct debug_info *info, Dwarf_Die *root, const char *name);
const char *debug_symbol(struct debug_info *info, const char *symbol);

/* Counts memory, or work of that many bytes. False once the DWARF has become unusable. */
bool debug_spend(struct debug_info *info, size_t bytes);

void debug_note_damage(struct debug_info *info);
void debug_note_no_memory(struct debug_info *info);

#endif

/* Finds and checks the tables that Go's linker leaves for the runtime (runtime/symtab.go). */
#ifndef VM_SYMBOLS_GO_PCLNTAB_H
#define VM_SYMBOLS_GO_PCLNTAB_H

#include <stdatomic.h>

#include "vm/symbols/go/go_program.h"
#include "vm/symbols/go/go_strings.h"
#include "vm/symbols/go/go_version.h"

#define GO_MAX_TABLE_BYTES (128U << 20)
#define GO_NO_OFFSET UINT32_MAX

enum go_state {
    GO_USABLE,
    GO_UNKNOWN_RELEASE,
    GO_DAMAGED,
    GO_TOO_LARGE, /* for a limit, or for the memory that is left */
    GO_REWRITTEN, /* only its names are of use */
};

struct go_record {
    struct go_function function;
    uint32_t name_offset;
    uint32_t sp_table, file_table, line_table, inline_table; /* in `pc_values`; 0 for none */
    uint32_t first_file;                                     /* in `unit_files` */
    uint32_t inline_tree;                                    /* from `function_data` */
    _Atomic(struct go_places *) places;                      /* set once, at first use */
};

/* Constant once it is read, but for what is atomic. */
struct go_program {
    const struct wasm_module *module;
    struct initial_memory memory;
    struct go_version version;
    enum go_state state;
    _Atomic(enum go_state) later_trouble; /* with some function, which then has no lines */
    uint8_t *copy;                        /* of the tables, which the next three lie in */
    struct wasm_bytes raw_names, unit_files, pc_values;
    struct go_strings names, files;
    uint64_t function_data; /* an address */
    struct go_record *records;
    uint32_t record_count;
};

/* NULL if the module is not Go's, or without memory. The caller frees the records' places. */
struct go_program *pclntab_read(const struct wasm_module *module);
void pclntab_free(struct go_program *program);

/* The table's functions in Go's order, of which there are `record_count`; or NULL. */
const struct wasm_element *pclntab_function_table(const struct go_program *program);

/* From the abi.FuncID of the program's release. */
enum go_role pclntab_role(const struct go_program *program, uint8_t id);

/* A pc-value table is a series of runs: `value` holds for the places from `start` up to `end`. */
struct pc_run {
    const uint8_t *next, *limit;
    uint32_t start, end;
    int32_t value;
};

struct pc_run pc_runs(const struct go_program *program, uint32_t table);

/* False at the table's end, and where it is damaged. */
bool pc_run_next(struct pc_run *run);

#endif

/*
 * Parameters, results and global variables by their names and types in DWARF. A value here is no
 * datum, but the way to read one at a function's entry (a result: at its return). Any thread may
 * ask. Errors name the cause and, for a name that does not exist, those that do.
 */
#ifndef VM_SYMBOLS_VARIABLES_VARIABLES_H
#define VM_SYMBOLS_VARIABLES_VARIABLES_H

#include "vm/module/wasm_module.h"

#define SOURCE_MAX_LOADS 8
#define SOURCE_MAX_PARAMETERS 64
#define SOURCE_MAX_PIECES 16
#define SOURCE_NO_FUNCTION UINT32_MAX

enum source_origin {
    SOURCE_CONSTANT,
    SOURCE_PARAMETER, /* the bits of a wasm parameter, zero-extended */
    SOURCE_RESULT,
};

/*
 *     n = the constant `start`, or the parameter or result with that index
 *     for each load: n = the `bytes` at n + offset, zero-extended; it fails if n is 0
 *     n += addend
 *     n = `bits` of n from `low_bit` on, extended by `is_signed`
 */
struct source_number {
    enum source_origin origin;
    uint64_t start;
    uint32_t load_count;
    struct source_load {
        int64_t offset;
        uint32_t bytes; /* 1, 2, 4 or 8 */
    } loads[SOURCE_MAX_LOADS];
    int64_t addend;
    uint8_t low_bit, bits;
    bool is_signed;
};

enum source_form {
    SOURCE_INTEGER, /* also bool, char and enumerations */
    SOURCE_FLOAT,   /* of 32 or 64 bits */
    SOURCE_ADDRESS, /* a pointer, or where a structure or an array is */
    SOURCE_C_TEXT,  /* `number` is its address; it ends at a NUL, or after `most_bytes` */
    SOURCE_TEXT,    /* `number` is its address, and `length` its size */
};

struct source_reading {
    enum source_form form;
    struct source_number number, length;
    uint32_t most_bytes; /* of an array of char; otherwise 0 */
};

/* Private, and plain data: copy it freely. It lasts as long as the module. */
struct source_value {
    const struct wasm_module *module;
    struct debug_info *info;
    struct source_type {
        void *entry;        /* in the DWARF; NULL for void */
        uint32_t dimension; /* of an array: how many have been indexed */
    } type;
    struct source_number address; /* unless it is in pieces */
    uint32_t piece_count;
    struct source_piece {
        int64_t offset; /* in the value */
        uint64_t start;
        uint32_t bytes;
        enum source_origin origin;
        bool is_address; /* of the piece, and not its contents */
    } pieces[SOURCE_MAX_PIECES];
    uint32_t low_bit, bits; /* of a bit field; otherwise 0 */
    bool is_low_half;
};

/*
 * A parameter of the function, or else a global variable: `quota`, or `billing::quota`. `function`
 * may be SOURCE_NO_FUNCTION. The error is TAPVM_ERROR_UNSUPPORTED for a name that exists but
 * cannot be read, as when it is optimised out, and otherwise TAPVM_ERROR_USAGE.
 */
tapvm_error *source_find(const struct wasm_module *module, uint32_t function, const char *name,
                         struct source_value *value);

/* The parameter of the source that is exactly the wasm parameter with that index. */
tapvm_error *source_wasm_parameter(const struct wasm_module *module, uint32_t function,
                                   uint32_t index, struct source_value *value);

/* Fails if DWARF does not say, or the function has none. It may start from a parameter. */
tapvm_error *source_result(const struct wasm_module *module, uint32_t function,
                           struct source_value *value);

/* The function's parameters in the source, for source_find. False if DWARF does not say. */
bool source_parameters(const struct wasm_module *module, uint32_t function,
                       const char *names[static SOURCE_MAX_PARAMETERS], size_t *count);

/* These change the value. `.` and `->` are the same: both go through a pointer. */
tapvm_error *source_member(struct source_value *value, const char *name);
tapvm_error *source_element(struct source_value *value, int64_t index);
tapvm_error *source_dereference(struct source_value *value);

tapvm_error *source_read(const struct source_value *value, struct source_reading *reading);

/* Fails unless the value is in memory, at an address that no pointer decides. */
tapvm_error *source_extent(const struct source_value *value, uint64_t *address, uint32_t *size);

/* The global variable that holds the address, and how far into it that is. NULL if none does. */
const char *source_variable_at(const struct wasm_module *module, uint64_t address,
                               uint32_t *offset);

#endif

/* What the parts of the program generator share: the module's fixed layout, and its dice. */
#ifndef TESTS_UNIT_SUPPORT_GENERATOR_STATE_H
#define TESTS_UNIT_SUPPORT_GENERATOR_STATE_H

#include "tests/unit/support/generator.h"

enum {
    HOST_FUNCTION = 0,
    FUNCTION_COUNT = 6,    /* the host's included, the entry points not */
    TYPE_COUNT = 9,        /* of value_types */
    PLAIN_TYPE_COUNT = 7,  /* those that a program without objects uses */
    NUMBER_TYPE_COUNT = 5, /* v128 included */
    USUAL_LIST = 4,
    MAX_LIST = GENERATED_MAX_RESULTS,
    MAX_LOCALS = MAX_LIST + 3 * TYPE_COUNT,
    MAX_DEPTH = 7,
    MAX_DISPATCH_CASES = 4,
    /* Global N is of value_types[N]. These two follow. */
    FUEL_GLOBAL = TYPE_COUNT,
    CHECKSUM_GLOBAL,
    GLOBAL_COUNT,
    /* The type section starts with structs and arrays, and a hidden global holds one of each. */
    STRUCT_TYPE_COUNT = 3,
    OBJECT_TYPE_COUNT = 14,
    FIRST_OBJECT_GLOBAL = GLOBAL_COUNT,
    MAX_MEMORIES = 3,
    /* Slot N of the first table always holds function N. Each reference type has one more. */
    CALL_TABLE = 0,
    FUNCREF_TABLE,
    TABLE_COUNT = FUNCREF_TABLE + TYPE_COUNT - NUMBER_TYPE_COUNT,
    TABLE_SIZE = 16,
    /* Of the data and the element segments, the first is active and the second passive. */
    PASSIVE_SEGMENT = 1,
    DATA_BYTES = 256,
    POINTER_COUNT = 8,
    TAG_COUNT = 3,
    FIRST_TAG_TYPE = 2 * FUNCTION_COUNT - 1,
};

/* Nullable. It has only what writing it needs. */
#define REFERENCE_TO(index) (TAPVM_ANYREF | WASM_DEFINED | (index) << WASM_INDEX_SHIFT)
#define NODE_REFERENCE REFERENCE_TO(0) /* every struct is one */

#define PICK(g, choices) (choices)[below(g, COUNT_OF(choices))]

extern const wasm_type value_types[TYPE_COUNT];

struct type_list {
    uint32_t count;
    wasm_type types[MAX_LIST];
};

struct shape {
    struct type_list parameters, results;
};

struct generated_label {
    struct type_list carried;
    bool is_target;        /* false for a loop that checks its fuel only at its bottom */
    bool is_try, is_catch; /* in which of its arms the code is */
};

struct generator {
    uint64_t random;
    uint32_t hazard;            /* one risky operand in this many goes unguarded */
    ARRAY(struct shape) shapes; /* the function types; function N has shape N */
    uint32_t pointer_count;     /* of each function's parameters; 0 but in a program of accesses */
    uint32_t pointers_used;
    bool has_shared_memory;
    bool has_objects; /* and typed references */
    uint32_t memory_count;
    bool is_wide_memory[MAX_MEMORIES], is_wide_table[TABLE_COUNT]; /* indexed by an i64 */
    bool unwinds; /* it has exceptions and tail calls */
    /* The function being written. Its last TYPE_COUNT locals are scratch, and then an exnref. */
    binary code;
    wasm_type locals[MAX_LOCALS];
    uint32_t local_count;
    struct generated_label labels[(MAX_DISPATCH_CASES + 2) * MAX_DEPTH + 2];
    uint32_t label_count;
    int depth, budget;
};

static inline uint32_t below(struct generator *g, uint32_t limit)
{
    return (uint32_t)(next_random(&g->random) % limit);
}

static inline bool one_in(struct generator *g, uint32_t odds)
{
    return below(g, odds) == 0;
}

static inline bool takes_risk(struct generator *g)
{
    return one_in(g, g->hazard);
}

static inline void emit(struct generator *g, enum opcode opcode)
{
    put_opcode(&g->code, opcode);
}

static inline void emit_indexed(struct generator *g, enum opcode opcode, uint32_t index)
{
    put_indexed(&g->code, opcode, index);
}

static inline void emit_with_constant(struct generator *g, enum opcode opcode, int32_t constant)
{
    put_i32(&g->code, constant);
    emit(g, opcode);
}

static inline void emit_null(struct generator *g, wasm_type type)
{
    emit(g, OP_REF_NULL);
    put_heap_type(&g->code, type);
}

static inline uint32_t type_of_shape(uint32_t shape)
{
    return OBJECT_TYPE_COUNT + shape;
}

static inline uint32_t rank_of(wasm_type type)
{
    uint32_t rank = 0;
    while (value_types[rank] != type)
        rank++;
    return rank;
}

static inline uint32_t table_of(wasm_type type)
{
    return FUNCREF_TABLE + rank_of(type) - NUMBER_TYPE_COUNT;
}

/* Every path through the recursion below goes down once, so that all of them end. */
static inline bool go_down(struct generator *g)
{
    if (g->depth >= MAX_DEPTH || g->budget <= 0)
        return false;
    g->depth++;
    g->budget--;
    return true;
}

/* generator.c */
wasm_type random_type(struct generator *g);
wasm_type random_reference_type(struct generator *g);
struct type_list random_list(struct generator *g);
/* Returns its index in the type section. */
uint32_t add_shape(struct generator *g, struct shape shape);

/* generator_value.c: code that leaves a value, that takes one, and that changes state. */
void generate_constant(struct generator *g, wasm_type type);
void generate_value(struct generator *g, wasm_type type);
void emit_sink(struct generator *g, wasm_type type);
void emit_effect(struct generator *g);
/* An i32 that is at most `mask`, unless it takes a risk. */
void emit_bounded(struct generator *g, uint32_t mask);
void emit_nan_cleaning(struct generator *g, wasm_type type);
void emit_with_immediates(struct generator *g, enum opcode opcode, uint32_t memory);
uint32_t scratch_local(const struct generator *g, wasm_type type);

/* generator_access.c */
uint64_t random_offset(struct generator *g, uint32_t memory);
void emit_access(struct generator *g, enum opcode opcode, uint32_t memory, uint64_t offset);
/* Returns the memory that it is meant for. */
uint32_t emit_address(struct generator *g);
void generate_load(struct generator *g, wasm_type type);
void emit_store(struct generator *g);
void emit_update(struct generator *g);
void generate_atomic(struct generator *g);
void emit_dead_load(struct generator *g);
void emit_code_of_accesses(struct generator *g);
void emit_pointer_arguments(struct generator *g);

/* generator_bulk.c */
/* Turns an i32 into an index of a memory or a table. */
void generate_widening(struct generator *g, bool is_wide);
void generate_table_read(struct generator *g, wasm_type type);
void generate_size_query(struct generator *g);
void generate_bulk_memory(struct generator *g);
void generate_table_write(struct generator *g);
void generate_table_copy(struct generator *g);
void generate_segment_drop(struct generator *g);

/* generator_object.c */
void put_object_types(binary *out);
/* `opcode` is the form that refuses null. */
void generate_cast(struct generator *g, enum opcode opcode, wasm_type target);
void generate_random_cast_branch(struct generator *g, uint32_t depth);
/* Turns a reference into an i32. */
void generate_reference_digest(struct generator *g, wasm_type type);
void generate_default_object(struct generator *g, uint32_t type);
void generate_object_constant(struct generator *g, wasm_type type);
void generate_from_objects(struct generator *g, wasm_type type);
void generate_object_effect(struct generator *g);

/* generator_control.c */
void generate_block(struct generator *g, enum opcode opcode, struct shape shape, bool is_target);
void generate_end(struct generator *g);
void generate_control(struct generator *g, struct type_list results);
void emit_statement(struct generator *g);
void emit_function_code(struct generator *g, struct type_list results);

#endif

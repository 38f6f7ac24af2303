/* What the parts of the program generator share: the module's fixed layout, and its dice. */
#ifndef TESTS_UNIT_SUPPORT_GENERATOR_STATE_H
#define TESTS_UNIT_SUPPORT_GENERATOR_STATE_H

#include "tests/unit/support/generator.h"

enum {
    HOST_FUNCTION = 0,
    FUNCTION_COUNT = 6,    /* the host's included, the entry points not */
    TYPE_COUNT = 7,        /* of value_types */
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
    /* Slot N of the first table always holds function N. The other two change. */
    CALL_TABLE = 0,
    FUNCREF_TABLE,
    EXTERNREF_TABLE,
    TABLE_SIZE = 16,
    /* Of the data and the element segments, the first is active and the second passive. */
    PASSIVE_SEGMENT = 1,
    DATA_BYTES = 256,
    POINTER_COUNT = 8,
    TAG_COUNT = 3,
    FIRST_TAG_TYPE = 2 * FUNCTION_COUNT - 1,
};

extern const tapvm_type value_types[TYPE_COUNT];

struct type_list {
    uint32_t count;
    tapvm_type types[MAX_LIST];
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
    ARRAY(struct shape) shapes; /* the type section; function N has type N */
    uint32_t pointer_count;     /* of each function's parameters; 0 but in a program of accesses */
    uint32_t pointers_used;
    bool has_shared_memory;
    bool unwinds; /* it has exceptions and tail calls */
    /* The function being written. Its last TYPE_COUNT locals are scratch, and then an exnref. */
    binary code;
    tapvm_type locals[MAX_LOCALS];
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
tapvm_type random_type(struct generator *g);
struct type_list random_list(struct generator *g);
uint32_t add_shape(struct generator *g, struct shape shape);

/* generator_value.c: code that leaves a value, that takes one, and that changes state. */
void generate_constant(struct generator *g, tapvm_type type);
void generate_value(struct generator *g, tapvm_type type);
void emit_sink(struct generator *g, tapvm_type type);
void emit_effect(struct generator *g);
/* An i32 that is at most `mask`, unless it takes a risk. */
void emit_bounded(struct generator *g, uint32_t mask);
void emit_nan_cleaning(struct generator *g, tapvm_type type);
void emit_with_immediates(struct generator *g, enum opcode opcode);
uint32_t scratch_local(const struct generator *g, tapvm_type type);

/* generator_access.c */
uint32_t random_offset(struct generator *g);
void emit_access(struct generator *g, enum opcode opcode, uint32_t offset);
void emit_address(struct generator *g);
void generate_load(struct generator *g, tapvm_type type);
void emit_store(struct generator *g);
void emit_update(struct generator *g);
void generate_atomic(struct generator *g);
void emit_dead_load(struct generator *g);
void emit_code_of_accesses(struct generator *g);
void emit_pointer_arguments(struct generator *g);

/* generator_control.c */
void generate_control(struct generator *g, struct type_list results);
void emit_statement(struct generator *g);
void emit_function_code(struct generator *g, struct type_list results);

#endif

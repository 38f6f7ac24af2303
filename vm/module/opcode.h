/* The instruction set. Everything here expands from the one table in opcodes.def. */
#ifndef VM_MODULE_OPCODE_H
#define VM_MODULE_OPCODE_H

#include <tapvm/code.h>

/* Dense, in the table's order: OP_I32_ADD, OP_BR_IF, OP_SELECT_TYPED … */
enum opcode {
#define OPCODE(id, ...) OP_##id,
#include "vm/module/opcodes.def"
#undef OPCODE
    OPCODE_COUNT
};

/* What follows an opcode in the binary. */
enum immediate_kind {
    IMMEDIATE_NONE,
    IMMEDIATE_BLOCK,
    IMMEDIATE_LABEL,
    IMMEDIATE_LABELS,
    IMMEDIATE_FUNCTION,
    IMMEDIATE_TYPE_TABLE,
    IMMEDIATE_VALUE_TYPE,
    IMMEDIATE_HEAP_TYPE,
    IMMEDIATE_LOCAL,
    IMMEDIATE_GLOBAL,
    IMMEDIATE_TABLE,
    IMMEDIATE_TABLES,
    IMMEDIATE_ELEMENT,
    IMMEDIATE_ELEMENT_TABLE,
    IMMEDIATE_ACCESS,
    IMMEDIATE_MEMORY,
    IMMEDIATE_MEMORIES,
    IMMEDIATE_DATA,
    IMMEDIATE_DATA_MEMORY,
    IMMEDIATE_I32,
    IMMEDIATE_I64,
    IMMEDIATE_F32,
    IMMEDIATE_F64,
    IMMEDIATE_V128,
    IMMEDIATE_SHUFFLE,
    IMMEDIATE_LANE_ACCESS,
    IMMEDIATE_LANE_OF_2,
    IMMEDIATE_LANE_OF_4,
    IMMEDIATE_LANE_OF_8,
    IMMEDIATE_LANE_OF_16,
    IMMEDIATE_TAG,
    IMMEDIATE_CATCHES,
    IMMEDIATE_TYPE,
    IMMEDIATE_TYPES,
    IMMEDIATE_TYPE_FIELD,
    IMMEDIATE_TYPE_COUNT,
    IMMEDIATE_TYPE_DATA,
    IMMEDIATE_TYPE_ELEMENT,
    IMMEDIATE_CAST,
    IMMEDIATE_LABEL_CAST,
    IMMEDIATE_ORDERING,
};

/* An operator's fixed stack effect. Those that depend on their context have `is_fixed` false. */
struct opcode_effect {
    bool is_fixed;
    uint8_t input_count;
    uint8_t result_count;
    uint8_t inputs[3]; /* tapvm_type, deepest first */
    uint8_t result;
    uint8_t access_bytes; /* of a load or store, else 0 */
    uint8_t immediates;   /* enum immediate_kind, whether the effect is fixed or not */
};

/* Both are indexed by enum opcode. */
extern const tapvm_opcode opcode_rows[OPCODE_COUNT];
extern const struct opcode_effect opcode_effects[OPCODE_COUNT];

#define VECTOR_BYTES 16

/* Blocks, branches, throws and `unreachable`; not calls. */
static inline bool opcode_is_control(enum opcode opcode)
{
    switch (opcode) {
    case OP_UNREACHABLE:
    case OP_BLOCK ... OP_RETURN:
    case OP_DELEGATE ... OP_CATCH_ALL:
    case OP_TRY_TABLE:
    case OP_BR_ON_NULL ... OP_BR_ON_NON_NULL:
    case OP_BR_ON_CAST ... OP_BR_ON_CAST_FAIL:
        return true;
    default:
        return false;
    }
}

static inline bool opcode_opens_block(enum opcode opcode)
{
    return opcode == OP_BLOCK || opcode == OP_LOOP || opcode == OP_IF || opcode == OP_TRY ||
           opcode == OP_TRY_TABLE;
}

/* Those that end one arm of a block and begin the next. */
static inline bool opcode_divides_block(enum opcode opcode)
{
    return opcode == OP_ELSE || opcode == OP_CATCH || opcode == OP_CATCH_ALL;
}

static inline bool opcode_closes_block(enum opcode opcode)
{
    return opcode == OP_END || opcode == OP_DELEGATE;
}

static inline bool opcode_is_call(enum opcode opcode)
{
    return opcode_rows[opcode].traits & TAPVM_TRAIT_CALL;
}

static inline bool opcode_is_direct_call(enum opcode opcode)
{
    return opcode == OP_CALL || opcode == OP_RETURN_CALL;
}

static inline bool opcode_is_tail_call(enum opcode opcode)
{
    return opcode == OP_RETURN_CALL || opcode == OP_RETURN_CALL_INDIRECT ||
           opcode == OP_RETURN_CALL_REF;
}

static inline bool opcode_is_throw(enum opcode opcode)
{
    return opcode == OP_THROW || opcode == OP_RETHROW || opcode == OP_THROW_REF;
}

/* Those of typed references and of garbage collection, but for calls. Four of them branch. */
static inline bool opcode_is_on_objects(enum opcode opcode)
{
    return opcode >= OP_REF_EQ && opcode <= OP_I31_GET_U;
}

static inline bool opcode_is_reference_call(enum opcode opcode)
{
    return opcode == OP_CALL_REF || opcode == OP_RETURN_CALL_REF;
}

static inline bool opcode_is_vector(enum opcode opcode)
{
    return opcode >= OP_V128_LOAD && opcode < OP_MEMORY_ATOMIC_NOTIFY;
}

static inline bool opcode_is_atomic(enum opcode opcode)
{
    return opcode >= OP_MEMORY_ATOMIC_NOTIFY;
}

/* A wait may never end, so like a call it ends its block, and a safepoint follows it. */
static inline bool opcode_is_wait(enum opcode opcode)
{
    return opcode == OP_MEMORY_ATOMIC_WAIT32 || opcode == OP_MEMORY_ATOMIC_WAIT64;
}

static inline bool opcode_is_wide(enum opcode opcode)
{
    return opcode >= OP_I64_ADD128 && opcode <= OP_I64_MUL_WIDE_U;
}

/*
 * Relaxed SIMD means the same in every tier and on every CPU, or attaching a tracer would change a
 * guest's results. It follows the specification's deterministic profile, in which most operators
 * are an older one, which this returns. The rest stay themselves: a multiply-add rounds twice, and
 * a dot product takes both inputs as signed and saturates each sum of two products.
 */
enum opcode opcode_without_relaxing(enum opcode opcode);

/* How many lanes its lane immediate chooses from; 0 if it has none. */
static inline unsigned opcode_lane_count(const struct opcode_effect *effect)
{
    switch (effect->immediates) {
    case IMMEDIATE_LANE_ACCESS:
        return VECTOR_BYTES / effect->access_bytes;
    case IMMEDIATE_LANE_OF_2 ... IMMEDIATE_LANE_OF_16:
        return 2U << (effect->immediates - IMMEDIATE_LANE_OF_2);
    default:
        return 0;
    }
}

/* These first bytes are prefixes: a LEB128 code follows them. */
#define OPCODE_FIRST_PREFIX 0xfb
#define OPCODE_LAST_PREFIX 0xfe

/* The numbers in use fold into a small table: a page for each prefix, and one for no prefix. */
#define OPCODE_PAGE_CODES 288
#define OPCODE_PAGE(prefix) ((prefix) ? (prefix)-OPCODE_FIRST_PREFIX + 1 : 0)
#define OPCODE_PAGE_COUNT (OPCODE_PAGE(OPCODE_LAST_PREFIX) + 1)
extern const uint16_t opcode_pages[OPCODE_PAGE_COUNT][OPCODE_PAGE_CODES]; /* opcode + 1, or 0 */

/* `prefix` is 0 for none. OPCODE_COUNT when there is no such instruction. */
static inline enum opcode opcode_find(uint8_t prefix, uint32_t code)
{
    unsigned entry = code < OPCODE_PAGE_CODES ? opcode_pages[OPCODE_PAGE(prefix)][code] : 0;
    return entry ? (enum opcode)(entry - 1) : OPCODE_COUNT;
}

#endif

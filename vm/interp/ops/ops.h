/*
 * The handlers that the translator can choose from. Each comment gives an op's operand cells.
 *
 * An input comes from one of three places, and most operators have a handler for each combination.
 * Every result goes to its slot and also stays in a register, the accumulator, so that the next op
 * need not wait for the store.
 */
#ifndef VM_INTERP_OPS_OPS_H
#define VM_INTERP_OPS_OPS_H

#include "vm/code/threaded_code.h"
#include "vm/module/opcode.h"

/*
 * The whole machine state, which stays in registers because each handler tail-calls the next.
 * `budget` counts calls and taken branches down to the next poll.
 */
#define STATE __attribute__((unused))
#define OP_PARAMETERS                                                                              \
    STATE const cell *ip, STATE struct frame *frame, STATE uint8_t *memory, STATE uint64_t acc,    \
        STATE tapvm_instance *instance, STATE uint32_t budget, STATE double acc_f64,               \
        STATE float acc_f32

typedef void op_handler(OP_PARAMETERS);

enum place {
    IN_SLOT, /* one cell */
    IN_ACC,  /* no cell */
    IN_CODE, /* a constant: one cell, or two for 64 bits */
    PLACE_COUNT
};

/* Handlers by the places of their two inputs. A unary operator uses [place][0]. */
typedef op_handler *const op_forms[PLACE_COUNT][PLACE_COUNT];

/* An op that ends a block. Its counted handler takes the counter's index as a first operand. */
struct terminator {
    op_handler *plain, *counted;
};

/* result, inputs. Not every combination exists, and none has a constant on the left. */
extern op_forms *const numeric_ops[OPCODE_COUNT];

/* A load: result, address, offset. A store: address, value, offset. */
extern op_forms *const access_ops[OPCODE_COUNT];
/* result, the two inputs of the i32.add that makes the address, offset */
extern op_forms *const sum_load_ops[OPCODE_COUNT];

/* In pairs, so that flipping the low bit negates one. ANY and NONE test the bits of a mask. */
enum condition {
#define CONDITIONS(id, negation, ...) IF_##id, IF_##negation,
#include "vm/interp/ops/conditions.def"
#undef CONDITIONS
    CONDITION_COUNT
};

/* inputs, target */
extern const struct terminator branch_ops[CONDITION_COUNT][PLACE_COUNT][PLACE_COUNT];
/* target */
extern const struct terminator jump_op;
/* index, count, that many targets, the default target */
extern const struct terminator table_jump_ops[IN_ACC + 1];

/* The last serves any number of arguments. */
#define CALL_FORMS 6
/* function (2 cells), caller's frame bytes, argument count, argument slots, result slot */
extern const struct terminator call_ops[CALL_FORMS];
/* function index, then as above from the frame bytes on */
extern const struct terminator call_import_op;
/* index slot, table, signature (2 cells), then likewise */
extern const struct terminator call_indirect_op;
/* Like the last two, but they copy whole slots, which would stall after a scalar's narrow write. */
extern const struct terminator call_with_vectors_op, call_indirect_with_vectors_op;

/* Laid out as call_import_op and call_indirect_op. No argument may be in an earlier one's slot. */
extern const struct terminator tail_call_op, tail_call_indirect_op;

/* reference slot, then as call_import_op from the frame bytes on */
extern const struct terminator call_ref_op, call_ref_with_vectors_op, tail_call_ref_op;

/* first slot of the payload, tag */
extern const struct terminator throw_op;
/* slot */
extern const struct terminator rethrow_op;

/* value */
extern const struct terminator return_one_ops[IN_ACC + 1];
/* first slot, count */
extern const struct terminator return_many_op;
extern const struct terminator return_none_op;

/* These four leave the accumulator alone. */
op_handler op_copy;     /* to, from */
op_handler op_copy_low; /* to, from: the low 32 bits, zero-extended */
op_handler op_constant; /* to, bits (2 cells) */
op_handler op_count;    /* counter */

op_handler op_move;  /* to, from, count of slots */
op_handler op_clear; /* first slot, count */

extern op_handler *const select_ops[IN_ACC + 1]; /* result, condition, slot if true, slot if not */

/* A global is named by its offset in the instance; an imported one has a pointer there. */
op_handler op_global_get, op_imported_global_get;    /* result, global */
extern op_handler *const global_set_ops[IN_ACC + 1]; /* value, global */
op_handler op_imported_global_set;                   /* value slot, global */

/*
 * Ops on vectors take every input from a slot: the result if there is one, the inputs, and then the
 * immediates. An access has its offset and then any lane; a constant or a shuffle has 16 bytes.
 */
#define VECTOR_CELLS (VECTOR_BYTES / sizeof(cell))
extern op_handler *const vector_ops[OPCODE_COUNT], *const vector_access_ops[OPCODE_COUNT];
op_handler op_vector_copy, op_vector_select;
op_handler op_vector_global_get, op_imported_vector_global_get;
op_handler op_vector_global_set, op_imported_vector_global_set;

/* three input slots, a struct atomic_access, result slot */
#define ATOMIC_INPUTS 3
op_handler op_atomic;
extern const struct terminator wait_op;

/* Around an access that is not to a 32-bit memory 0. They leave the accumulators alone. */
op_handler op_aim;    /* memory, what to add to its base (2 cells) */
op_handler op_aim_64; /* the same, and the slot of the index */
op_handler op_aim_at_first;

/* The slots of the low and the high half of the result, and then those of the inputs. */
extern op_handler *const wide_ops[OPCODE_COUNT];

/* three slots; for memory 0 */
op_handler op_memory_copy, op_memory_fill, op_memory64_copy, op_memory64_fill;

/* How a field or an element is stored, and extended when it is read. */
enum field_form {
    FIELD_S8,
    FIELD_U8,
    FIELD_S16,
    FIELD_U16,
    FIELD_32,
    FIELD_64,
    FIELD_128,
};

extern const struct field_ops {
    op_handler *struct_get[IN_ACC + 1]; /* result, struct, offset */
    op_handler *array_get[IN_ACC + 1];  /* result, array slot, index */
    op_handler *struct_set;             /* struct slot, value slot, offset */
    op_handler *array_set;              /* array slot, index slot, value slot */
} field_ops[];

/* A cast's reference slot, the shape of its type, and its defined type (2 cells) */
#define CAST_CELLS 4
/* cast, target; by whether it branches when the cast succeeds */
extern const struct terminator cast_branch_ops[2];
/* result, input slots, and then a cast's type or a function's index */
extern op_handler *const reference_ops[OPCODE_COUNT];
/* result, type (2 cells), size class, cell bytes, count; each field's slot, offset and bytes */
op_handler op_struct_new;
op_handler op_object_in_runtime; /* first operand's slot, opcode, its two immediates */

op_handler op_in_runtime; /* first operand's slot, the instruction's offset */
op_handler op_unreachable;
/* the offset of a loop that polls would seldom hit, but where compiled code can be entered */
op_handler op_outer_loop;

op_handler op_fire;   /* index into the code's sites, the code (2 cells) */
op_handler op_settle; /* leaves stepping code at a loop */

#endif

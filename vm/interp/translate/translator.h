/*
 * The state of one translation to threaded code, shared by the translate_*.c files.
 *
 * The translator keeps a model of the operand stack. Pushing a local or a constant emits nothing:
 * the op that consumes it names it directly. Such an operand is "settled" into its own slot only
 * when the layout must be exact, or before its local changes.
 *
 * When memory runs out, `has_failed` is set, emitting stops, and the result is thrown away.
 */
#ifndef VM_INTERP_TRANSLATE_TRANSLATOR_H
#define VM_INTERP_TRANSLATE_TRANSLATOR_H

#include "probes/base/array.h"
#include "vm/code/steps.h"
#include "vm/flow/shortcuts.h"
#include "vm/interp/ops/ops.h"
#include "vm/runtime/site.h"
#include "vm/state/module.h"

#define NO_SLOT 0 /* the frame's header is there */

struct operand {
    uint64_t bits;   /* of a constant */
    uint32_t slot;   /* where it is now; NO_SLOT for a constant */
    uint32_t home;   /* its own slot, by its height */
    uint8_t type;    /* tapvm_type */
    bool is_wrapped; /* an i32 whose slot still has the upper half of an i64 */
};

struct label {
    enum opcode opcode; /* that opened it; the function's own is a block */
    const tapvm_signature *signature;
    uint32_t height;     /* of the stack below its parameters */
    uint32_t start;      /* a loop's first cell */
    uint32_t branches;   /* a chain of the cells that wait for its end; 0 ends the chain */
    uint32_t else_jump;  /* likewise for an if's false arm */
    uint32_t stub_table; /* the br_table that last made `stub`, the moves on the way here */
    uint32_t stub;
    bool holds_exception; /* in a legacy catch, below the other operands */
};

struct translator {
    struct function *function;
    const struct wasm_module *wasm;
    const tapvm_type *local_types;
    uint32_t local_count;
    struct code *code;

    struct flow_graph graph;
    const struct wasm_step *step;
    uint8_t *step_needs; /* of each step; NULL when no instruction is probed */

    ARRAY(cell) cells;
    ARRAY(struct position) positions;
    ARRAY(struct label) labels;
    struct operand *stack;
    uint32_t height;
    uint32_t settled;   /* every operand below this height is in its own slot */
    uint32_t described; /* and every one below this is known to the site table */

    uint32_t acc_slot; /* the slot whose value an accumulator also holds, or NO_SLOT */
    uint8_t acc_type;
    bool is_reachable;
    bool has_failed;
};

/* translate_emit.c: cells and positions */

void emit_cell(struct translator *t, uint32_t value);
void emit_wide(struct translator *t, uint64_t value);
void emit_op(struct translator *t, op_handler *handler);
/* Starts the op that ends the current step's block. */
void emit_terminator(struct translator *t, const struct terminator *op);
/* Counts a block by itself, where no op ends it. */
void emit_count(struct translator *t, uint32_t counter);
/* Notes that the next op can trap, at the current step. */
void mark_fault(struct translator *t);
void mark_position(struct translator *t, enum position_kind kind, uint32_t offset);
/* After the op of a throw or a tail call, at which the frame stands as at a call, but for good. */
void mark_last_position(struct translator *t);
/* The next step, unless an event separates it from this one. */
const struct wasm_step *fusable_next(const struct translator *t);
unsigned needs_of_step(const struct translator *t, const struct wasm_step *step);

/* translate_stack.c: the model of the operand stack */

uint32_t slot_of_local(uint32_t index);
uint32_t slot_at_height(const struct translator *t, uint32_t height);
void push(struct translator *t, struct operand operand);
/* Pushes values that are in their own slots. */
void push_settled(struct translator *t, const tapvm_type *types, uint32_t count);
struct operand pop(struct translator *t);
void truncate_stack(struct translator *t, uint32_t height);
void emit_copy(struct translator *t, uint32_t to, const struct operand *from);
/* Puts an operand, on the stack or just popped, into its own slot. */
void settle(struct translator *t, struct operand *operand);
void settle_all(struct translator *t);
/* Gives it some slot that holds exactly its 64 bits, and returns that. */
uint32_t exact_slot(struct translator *t, struct operand *operand);
/* Settles the operands that a write to this local would change. */
void release_local(struct translator *t, uint32_t index);

/* Where an op that reads it as `type` finds it, and the cells that tell the op so. */
enum place place_of(const struct translator *t, const struct operand *operand, tapvm_type type);
void emit_input(struct translator *t, const struct operand *operand, tapvm_type type,
                enum place place);

/*
 * Before an op is emitted: where its result goes. That is a local if the next step sets one, and
 * then that step is consumed by finish_result, which follows the op.
 */
struct result {
    uint32_t slot;
    const struct wasm_step *fused;
};
struct result plan_result(struct translator *t);
/* `acc_type` says which accumulator the op left it in. */
void finish_result(struct translator *t, struct result result, tapvm_type type,
                   tapvm_type acc_type);

/* translate_control.c: blocks and branches */

struct test {
    enum condition condition;
    struct operand left, right;
    tapvm_type type;
    bool is_cast; /* then IF_I64_EQ asks whether `left` passes the current step's cast */
};

void open_function_label(struct translator *t);
void translate_control(struct translator *t);
/* The current step is a conditional branch or an if, and its condition is this test. */
void translate_branch_on(struct translator *t, struct test test);

/* translate_call.c */

void translate_call(struct translator *t);

/* translate_atomic.c */

void translate_atomic(struct translator *t);

/* translate_vector.c. False for a step that has nothing to do with vectors. */

bool translate_vector(struct translator *t);

/* translate_object.c */

void translate_object(struct translator *t);
/* br_on_null, br_on_cast and their opposites */
void translate_reference_branch(struct translator *t);
/* The cells of the type that the current step casts to. */
void emit_cast_type(struct translator *t);

/* translate_value.c: everything else */

void translate_value(struct translator *t);
/* See wasm_is_far_access. */
void translate_far_access(struct translator *t);
/* Chooses the places of an op's two inputs, out of those that have handlers. */
void place_pair(struct translator *t, struct operand *left, struct operand *right, tapvm_type type,
                enum place places[static 2]);

/* translate.c */

/* Emits the op that fires an event, with the whole stack settled. */
void emit_site(struct translator *t, enum site_event event, enum position_kind kind);

#endif

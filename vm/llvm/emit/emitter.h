/*
 * The state of one translation to LLVM IR, shared by the emit_*.c files.
 *
 * Locals, and operands that cross control flow, are variables in memory. For optimised code
 * mem2reg then builds the phis, so the emitter never makes one.
 *
 * When memory runs out, `has_failed` is set, emitting stops at the next step, and the result is
 * thrown away.
 */
#ifndef VM_LLVM_EMIT_EMITTER_H
#define VM_LLVM_EMIT_EMITTER_H

#include "vm/code/steps.h"
#include "vm/code/threaded_code.h"
#include "vm/flow/chains.h"
#include "vm/flow/liveness.h"
#include "vm/flow/shortcuts.h"
#include "vm/llvm/emit/emit.h"
#include "vm/native/native_abi.h"
#include "vm/runtime/site.h"
#include "vm/runtime/trap.h"
#include "vm/state/instance.h"

#define TYPE_COUNT (TAPVM_EXNREF + 1)

enum storage {
    IN_REGISTERS, /* allocas that are promoted */
    IN_ALLOCAS,   /* left in memory, for speed of compilation */
    IN_FRAME,     /* an interpreter frame's slots */
};

struct value {
    LLVMValueRef ir; /* NULL once it is settled in its variable. A comparison's is still an i1. */
    LLVMValueRef variables[TYPE_COUNT]; /* of this height, made as needed; they outlive the value */
    tapvm_type type;
};

/* Of a loop that may be unrolled. Its target's `block` is then where the next copy begins. */
struct unrolling {
    LLVMBasicBlockRef head;  /* of the first copy; NULL for any other target */
    LLVMBasicBlockRef after; /* where the copies' ends meet */
    uint32_t copies;
    int64_t moves; /* of the first copy */
    /* The emitter's, at the head. */
    int64_t moves_left;
    uint32_t inlined_calls, dispatched_calls, inlined_bytes, bars;
};

struct target {
    const struct wasm_step *opener; /* NULL for the function's own */
    const tapvm_signature *signature;
    uint32_t height;
    LLVMBasicBlockRef block;            /* where branches go; NULL until one does */
    LLVMBasicBlockRef else_arm;         /* of an if, until it is reached */
    const struct wasm_step *stub_table; /* the br_table that last made `stub` */
    LLVMBasicBlockRef stub;
    struct unrolling unrolling;
};

/* Of a try, once something can throw to it. */
struct try_dispatch {
    LLVMBasicBlockRef block;
    LLVMValueRef choice; /* its switch */
};

/* The function itself, or a call that is being inlined. */
struct scope {
    struct scope *outer;
    uint32_t call_site; /* in the outer scope */
    uint32_t depth;
    struct function *function;
    const tapvm_type *local_types;
    uint32_t local_count;
    LLVMValueRef *locals;

    struct flow_graph graph;
    const struct wasm_step *step;
    uint8_t *step_needs;
    LLVMBasicBlockRef *joins; /* by block, for backward shortcuts */
    struct liveness liveness;
    double busiest;              /* how often level 1 ran its most frequent branch */
    const struct chains *chains; /* NULL unless it counts */

    struct value *stack;
    uint32_t height;
    uint32_t settled;   /* every operand below this height is in its variable */
    uint32_t described; /* and every one below this is known to the table of probes */
    ARRAY(struct target) targets;
};

/* A block counter that is to be raised, or derived, when control leaves this block. */
struct raise {
    LLVMBasicBlockRef block;
    uint32_t counter;
};

struct emitter {
    const struct recipe *recipe;
    const struct wasm_module *wasm;
    struct ir_unit *unit;
    struct image *image;
    enum storage storage;
    struct scope *scope;
    bool is_reachable, has_failed;
    uint32_t inlined_bytes;
    int64_t unrolled_moves;
    uint32_t unrolling_bars;    /* how many things it has emitted that no unrolled loop may hold */
    size_t calling_frame_bytes; /* the most that its guest frames come to at any of its calls */

    LLVMContextRef context;
    LLVMBuilderRef builder;
    LLVMBuilderRef prologue; /* appends to the entry block, which dominates all */
    LLVMValueRef function;
    LLVMTypeRef function_type;
    LLVMTypeRef types[TYPE_COUNT];
    LLVMTypeRef flag, byte, i32, i64, pointer, nothing;

    LLVMValueRef instance;
    /* Loaded in the prologue, at first use. */
    LLVMValueRef memories[WASM_MAX_MEMORIES], frame;
    LLVMValueRef new_object, cast_answer; /* variables, made there too */
    LLVMValueRef checked_address;         /* of the current access, if it is known not to fault */

    ARRAY(struct raise) raises;

    ARRAY(LLVMBasicBlockRef) entries; /* for each of image->entry_loops */
    LLVMBasicBlockRef leave;    /* stores the locals unless they are in registers, and resumes */
    LLVMValueRef leaving_frame; /* a variable that tells `leave` where */

    struct try_dispatch *dispatches; /* for each try of the outermost scope */
    LLVMValueRef caught;             /* a variable with the answer of the poll that has caught */
};

static inline LLVMValueRef apply(const struct emitter *e, LLVMOpcode code, LLVMValueRef a,
                                 LLVMValueRef b)
{
    return llvm.BuildBinOp(e->builder, code, a, b, "");
}

static inline LLVMValueRef choose(const struct emitter *e, LLVMValueRef flags, LLVMValueRef a,
                                  LLVMValueRef b)
{
    return llvm.BuildSelect(e->builder, flags, a, b, "");
}

static inline LLVMValueRef test_floats(const struct emitter *e, LLVMRealPredicate predicate,
                                       LLVMValueRef a, LLVMValueRef b)
{
    return llvm.BuildFCmp(e->builder, predicate, a, b, "");
}

static inline LLVMValueRef test_integers(const struct emitter *e, LLVMIntPredicate predicate,
                                         LLVMValueRef a, LLVMValueRef b)
{
    return llvm.BuildICmp(e->builder, predicate, a, b, "");
}

static inline LLVMValueRef convert(const struct emitter *e, LLVMOpcode cast, LLVMValueRef value,
                                   LLVMTypeRef type)
{
    return llvm.BuildCast(e->builder, cast, value, type, "");
}

/* emit_ir.c: small pieces of IR */

LLVMValueRef constant_i32(const struct emitter *e, uint64_t value);
LLVMValueRef constant_i64(const struct emitter *e, uint64_t value);
LLVMBasicBlockRef new_block(const struct emitter *e);
/* Continues in the block, placed after the current one. */
void enter_block(struct emitter *e, LLVMBasicBlockRef block);
/* Continues with the rare case, and returns the block for the other. */
LLVMBasicBlockRef branch_if_rarely(struct emitter *e, LLVMValueRef condition);
/* Continues in a new block if the condition holds, as it usually does. */
void require(struct emitter *e, LLVMValueRef condition, LLVMBasicBlockRef otherwise);
LLVMValueRef field_address(const struct emitter *e, LLVMValueRef base, size_t offset);
LLVMValueRef load_field(const struct emitter *e, LLVMTypeRef type, LLVMValueRef base,
                        size_t offset);
/* Once, in the prologue: a pointer in the instance that does not change during a call. */
LLVMValueRef instance_constant(struct emitter *e, LLVMValueRef *cache, size_t offset);
LLVMValueRef slot_address(const struct emitter *e, LLVMValueRef frame, size_t index);
LLVMValueRef transfer_slot(const struct emitter *e, uint32_t index);
/* Writes a value as a frame's slot holds it. */
void store_slot(const struct emitter *e, LLVMValueRef address, LLVMValueRef value);
/* Overloaded on the types of its result and, if `overloads` is 2, of its first argument. */
LLVMValueRef call_intrinsic(const struct emitter *e, const char *name, LLVMTypeRef result,
                            size_t overloads, LLVMValueRef *arguments, unsigned count);
LLVMValueRef helper_address(const struct emitter *e, enum helper helper);
/* `arguments` are those after the instance, and must match the row in helpers.def. */
LLVMValueRef call_helper(const struct emitter *e, enum helper helper, const LLVMValueRef *arguments,
                         unsigned count);
LLVMAttributeRef named_attribute(const struct emitter *e, const char *name);
/* All that is emitted next belongs to the current step, as a new site of this kind. */
uint32_t begin_site(struct emitter *e, unsigned kind);
void emit_trap(struct emitter *e, enum trap_kind kind);
void trap_if(struct emitter *e, LLVMValueRef condition, enum trap_kind kind);

/* emit_counters.c */

/* It may go on in another block. */
void raise_block_counter(struct emitter *e, uint32_t counter);
/* In counting code, at once and apart from any tree. */
void add_to_block_counter(struct emitter *e, uint32_t counter, LLVMValueRef amount);
/* Once the function's IR is whole. It splits edges, so there must be no phi. */
void place_counters(struct emitter *e);

/* emit_branch_weights.c: at a branch, whose ways are numbered by its condition or its index */

uint32_t times_gone(const struct emitter *e, uint32_t way);
/* Of any block's edge, beside its others. All are 0 for a branch that was not seen to run. */
uint32_t edge_weight(const struct scope *scope, const struct basic_block *block, uint32_t edge);
/* `times` follows the order of the branch's successors. */
void set_branch_weights(struct emitter *e, LLVMValueRef branch, const uint32_t *times,
                        size_t count);
/* Of any terminator's successors. False without memory. */
bool read_branch_chances(const struct emitter *e, LLVMValueRef branch, double *chances);

/* emit_stack.c: locals and operands */

LLVMValueRef read_local(const struct emitter *e, const struct scope *scope, uint32_t index);
void write_local(const struct emitter *e, uint32_t index, LLVMValueRef value);
LLVMValueRef read_operand(struct emitter *e, struct scope *scope, uint32_t height);
void write_operand(struct emitter *e, uint32_t height, tapvm_type type, LLVMValueRef value);
/* `ir` is NULL for a value that is in its variable already. */
void push_value(struct emitter *e, tapvm_type type, LLVMValueRef ir);
LLVMValueRef pop_value(struct emitter *e);
LLVMValueRef pop_condition(struct emitter *e);
void drop_values(struct emitter *e, uint32_t count);
void settle_values(struct emitter *e);

/* emit_control.c */

void emit_control(struct emitter *e);

/* emit_unrolling.c */

/* One that has never run, like a tracepoint's. Its caller's loop still counts as innermost. */
bool is_idle_inlined_loop(const struct scope *scope);
/* At the head of any other loop, after its safepoint. */
void consider_unrolling(struct emitter *e, struct target *loop);
/* At the end of each copy that can go round. */
bool wants_another_copy(struct emitter *e, struct unrolling *unrolling);

/* emit_affine.c */

/* Before a loop's head. True if it has emitted a faster copy, which has the loop's OSR entry. */
bool emit_affine_turns(struct emitter *e);

/* emit_exception.c */

void emit_throw(struct emitter *e);
/* After a call's poll: goes to the handler that its answer names, if there is one. */
void catch_if_told(struct emitter *e, LLVMValueRef answer);
/* Past its try's body: a new block to which the clause leads. NULL if nothing throws to it. */
LLVMBasicBlockRef clause_block(struct emitter *e, uint32_t clause);
/* There: writes the clause's values to the operands from this height up. Like clause_types. */
uint32_t receive_caught(struct emitter *e, uint32_t clause, uint32_t height, tapvm_type *types);

/* emit_numeric.c. False for any other instruction. */

bool emit_numeric(struct emitter *e);
void emit_wide_arithmetic(struct emitter *e);
void emit_constant(struct emitter *e);
/* The same float or vector of floats, hidden from LLVM where it must be: see fences.h. */
LLVMValueRef hide_float(struct emitter *e, LLVMValueRef value);

/* emit_vector.c */

void emit_vector(struct emitter *e);

/* emit_value.c: variables, memory, tables and references */

void emit_value(struct emitter *e);
/* Leaves the current step to run_rare_instruction, at a site of that kind. */
void emit_rare(struct emitter *e, enum position_kind kind);
LLVMValueRef memory_base(struct emitter *e, uint32_t index);
LLVMValueRef guest_address(struct emitter *e, uint32_t memory, LLVMValueRef index);
/* Takes the index from the stack, and begins the site at which the access may fault. */
LLVMValueRef begin_access(struct emitter *e);
LLVMValueRef as_guest_access(const struct emitter *e, LLVMValueRef access);

/* emit_atomic.c */

void emit_atomic(struct emitter *e);

/* emit_object.c */

void emit_object(struct emitter *e);
LLVMValueRef is_null_reference(const struct emitter *e, LLVMValueRef reference);
/* It may go on in another block. */
LLVMValueRef reference_is(struct emitter *e, LLVMValueRef reference, wasm_type type);
/* `found` points to a defined_type, and `index` is among the module's types. */
LLVMValueRef is_subtype_of(const struct emitter *e, LLVMValueRef found, uint32_t index);

/* emit_bulk.c. False, with nothing emitted, for what it leaves to run_rare_instruction. */

bool emit_bulk_memory(struct emitter *e);

/* inlining.c */

double busiest_branch(const struct scope *scope);
/* At a call; or NULL. For an indirect call it is the usual callee, which needs a guard. */
struct function *callee_to_inline(const struct emitter *e);

/* emit_call.c */

LLVMTypeRef own_function_type(const struct emitter *e);
/* Reads the next parameter of the function that is compiled. */
LLVMValueRef next_argument(const struct emitter *e, struct register_use *use, uint32_t index);
void emit_call(struct emitter *e);
/* Returns the top of the stack to the native caller. */
void emit_native_return(struct emitter *e);
/* Tail-calls a helper that takes the place of this function. */
void emit_tail_call(struct emitter *e, enum helper helper);

/* emit_safepoint.c */

void emit_entry_checks(struct emitter *e);
/* At the head of a loop, with its target open. */
void emit_loop_safepoint(struct emitter *e);
/* At a backward shortcut, which stands for a turn of this loop. */
void emit_shortcut_safepoint(struct emitter *e, const struct target *loop);
void emit_safepoint_after_call(struct emitter *e);
/* Continues in `stay`, unless the frame leaves to `place` or catches. */
void emit_poll(struct emitter *e, enum position_kind kind, const struct wasm_step *place,
               LLVMBasicBlockRef stay);
void emit_probe(struct emitter *e, enum site_event event, enum position_kind kind);
/* Of the whole function. These need only its arguments, or its results, in the frame. */
void emit_entry_probe(struct emitter *e);
void emit_return_probe(struct emitter *e);

/* emit.c */

void emit_step(struct emitter *e);
/* Emits a function's body with these arguments, and leaves its results on the current stack. */
void emit_inlined(struct emitter *e, struct function *callee, const LLVMValueRef *arguments);

#endif

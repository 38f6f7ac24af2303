/*
 * The state of one baseline compilation, shared by the files of this folder and the CPU's own.
 *
 * Every local and operand has a slot, numbered as in vm/state/frame.h. Probed code uses the
 * interpreter's frame itself, and other code has its slots in its native frame.
 *
 * A write to a local always goes to its slot, and registers only cache locals. So a call, a trap
 * or a deoptimisation has no local to save, and paths meet with no code: what is cached after a
 * label is what all its branches agree on. An innermost loop pins its busiest locals to registers.
 *
 * An operand stays what it was pushed as, such as a constant or a local, until an instruction uses
 * it. It is *settled* when it is in its own slot, as all are wherever a label opens.
 */
#ifndef VM_BASELINE_LOWERING_STATE_H
#define VM_BASELINE_LOWERING_STATE_H

#include <stddef.h>
#include <sys/param.h>

#include "vm/baseline/machine.h"
#include "vm/code/recipe.h"
#include "vm/code/steps.h"
#include "vm/flow/chains.h"
#include "vm/native/native_abi.h"
#include "vm/runtime/trap.h"
#include "vm/state/instance.h"
#include "vm/state/store.h"

#define WORD_BYTES 8U
#define IN_INSTANCE(member) at_offset(INSTANCE_REGISTER, offsetof(tapvm_instance, member))

struct operand {
    enum __attribute__((packed)) {
        IN_SLOT, /* a local's, or its own */
        IN_REGISTER,
        IS_CONSTANT,
        IS_COMPARISON, /* only on top, and only until the next step: see `comparison` */
    } kind;
    uint8_t reg;
    tapvm_type type;
    union {
        uint32_t slot;
        uint64_t bits; /* zero-extended */
    };
};

/* Which local each of a set of registers holds. */
struct cache {
    uint32_t registers;
    uint16_t locals[REGISTER_COUNT];
};

struct target {
    const struct wasm_step *opener; /* NULL for the function's own */
    const tapvm_signature *signature;
    uint32_t height;
    uint32_t label;                     /* where branches go; NO_LABEL until one does */
    uint32_t else_arm;                  /* of an if, until it is reached */
    struct cache cache, else_cache;     /* at those two */
    const struct wasm_step *stub_table; /* the br_table that last made `stub` */
    uint32_t stub;
};

struct local_use {
    uint32_t reads;
    bool is_seen, is_read_first, is_written;
};

struct lowering {
    const struct recipe *recipe;
    struct function *function;
    const struct wasm_module *wasm;
    struct image *image;
    struct assembly code;
    struct flow_graph graph;
    const struct wasm_step *step;
    uint8_t *step_needs;         /* NULL unless it has probed sites */
    const struct chains *chains; /* NULL unless it counts */
    uint32_t *branch_counts;     /* NULL unless it counts its branches */
    bool is_reachable;
    uint32_t call_count;

    const tapvm_type *local_types;
    uint32_t local_count;
    bool is_in_frame;
    bool has_vector; /* so its slots must be wide */
    struct place first_slot;
    int32_t slot_stride;
    uint32_t saved; /* the registers that it keeps for its caller */

    struct operand *stack;
    uint32_t height;
    uint32_t settled;   /* every operand below this height is in its own slot */
    uint32_t described; /* and every one below this is known to the table of probes */
    struct comparison comparison;

    /* Sets of registers: all that it may use, those of operands, and those of the current step. */
    uint32_t pool, owned, locked;
    struct cache cache;
    struct cache pins;    /* cached throughout the current loop */
    uint8_t *register_of; /* for each local: the only one that may hold it */
    uint32_t last_use[REGISTER_COUNT];
    struct local_use *local_uses; /* zeroed between loops */

    ARRAY(struct target) targets;
    uint32_t *joins;     /* by block: the label for backward shortcuts, if any lead there */
    uint32_t *catchers;  /* by try: the label at which its next clause looks at a poll's answer */
    uint32_t leave;      /* the label at which the frame goes to the interpreter */
    uint32_t next_entry; /* the one at which the next loop looks whether a frame enters there */
};

static inline unsigned value_bytes(tapvm_type type)
{
    if (type == TAPVM_I32 || type == TAPVM_F32)
        return sizeof(uint32_t);
    return type == TAPVM_V128 ? VECTOR_BYTES : WORD_BYTES;
}

/* What it fills of a slot. */
static inline unsigned slot_bytes(tapvm_type type)
{
    return type == TAPVM_V128 ? VECTOR_BYTES : WORD_BYTES;
}

static inline struct place slot_place(const struct lowering *l, uint32_t slot)
{
    return further_on(l->first_slot, (int64_t)slot * l->slot_stride);
}

static inline struct place operand_slot(const struct lowering *l, uint32_t height)
{
    return slot_place(l, l->local_count + height);
}

/* The opcode of the next step, if this one may leave work to it: tools see every step's result. */
static inline enum opcode next_opcode(const struct lowering *l)
{
    return l->step_needs ? OP_NOP : l->step[1].instruction.opcode;
}

static inline void jump_if(struct lowering *l, struct place left, enum condition condition,
                           struct place right, unsigned bytes, uint32_t label)
{
    struct comparison comparison = {condition, (uint8_t)bytes, left, right};
    asm_jump(&l->code, asm_compare(&l->code, comparison), label);
}

static inline void jump_if_zero(struct lowering *l, unsigned reg, uint32_t label)
{
    jump_if(l, in_register(reg), IF_EQUAL, immediate(0), WORD_BYTES, label);
}

/* baseline.c */

/* The code that follows in this section belongs to the current step, as a site of this kind. */
void mark_site(struct lowering *l, unsigned kind);
/* Goes on at a new label in the cold section, which it returns. */
uint32_t begin_cold(struct lowering *l);
/* Back to the hot section. */
void end_cold(struct lowering *l);
void count_block(struct lowering *l, uint32_t counter);

/*
 * register_cache.c. Nothing here or in operands.c changes the flags or SCRATCH_2, and a step may
 * lock at most UNPINNED_REGISTERS of each kind.
 */

/* Locked, and with nothing in it. */
unsigned register_take(struct lowering *l, tapvm_type type);
/* The same for a certain one. If that is pinned, cache_after_call must follow. */
void register_claim(struct lowering *l, unsigned reg);
void cache_add(struct lowering *l, unsigned reg, uint32_t local);
void cache_set(struct lowering *l, const struct cache *cache);
/* Keeps in `cache` what is in both. */
void cache_intersect(struct cache *cache, const struct cache *other);
/* Forgets what a call has destroyed, but for the pins, which it loads again. */
void cache_after_call(struct lowering *l);
/* After a call on a cold path, before which the operands were copied out: loads all again. */
void cache_restore(struct lowering *l);
/* At a loop: empties the cache, and then chooses and loads the loop's pins. */
void cache_enter_loop(struct lowering *l);

/* NO_REGISTER unless the slot is a local's, and cached. */
static inline unsigned cache_find(const struct lowering *l, uint32_t slot)
{
    if (slot >= l->local_count)
        return NO_REGISTER;
    unsigned reg = l->register_of[slot];
    return l->cache.registers & register_bit(reg) && l->cache.locals[reg] == slot ? reg
                                                                                  : NO_REGISTER;
}

/* operands.c */

static inline void operand_push(struct lowering *l, struct operand operand)
{
    l->has_vector |= operand.type == TAPVM_V128;
    if (operand.kind == IN_REGISTER)
        l->owned |= register_bit(operand.reg);
    l->stack[l->height++] = operand;
}

static inline void push_register(struct lowering *l, tapvm_type type, unsigned reg)
{
    operand_push(l, (struct operand){.kind = IN_REGISTER, .type = type, .reg = (uint8_t)reg});
}

static inline void push_constant(struct lowering *l, tapvm_type type, uint64_t bits)
{
    operand_push(l, (struct operand){.kind = IS_CONSTANT, .type = type, .bits = bits});
}

static inline void push_slot(struct lowering *l, tapvm_type type, uint32_t slot)
{
    operand_push(l, (struct operand){.kind = IN_SLOT, .type = type, .slot = slot});
}

static inline void push_comparison(struct lowering *l, struct comparison comparison)
{
    l->comparison = comparison;
    operand_push(l, (struct operand){.kind = IS_COMPARISON, .type = TAPVM_I32});
}

/* Its register stays locked for this step. */
static inline struct operand operand_pop(struct lowering *l)
{
    struct operand operand = l->stack[--l->height];
    l->settled = MIN(l->settled, l->height);
    l->described = MIN(l->described, l->height);
    if (operand.kind == IN_REGISTER) {
        l->owned &= ~register_bit(operand.reg);
        l->locked |= register_bit(operand.reg);
    }
    return operand;
}

/* Unlocks every register too. */
void operands_drop_to(struct lowering *l, uint32_t height);
/* Whether the top operand is not zero. Emit it before any register is taken. */
struct comparison pop_comparison(struct lowering *l);
/* Turns a comparison on top into its value. */
void evaluate_comparison(struct lowering *l);

/* These four are for a popped operand, and lock what they return. The first two only read it. */
struct place operand_place(struct lowering *l, struct operand *operand);
unsigned operand_register(struct lowering *l, struct operand *operand);
unsigned operand_writable(struct lowering *l, struct operand *operand);
/* As the last, but it may be the register of a local that the next step sets, if `other` is not. */
unsigned operand_as_result(struct lowering *l, struct operand *operand,
                           const struct operand *other);
/* For a result that is written once all inputs are read, so it may be that of `input` too. */
unsigned result_register(struct lowering *l, tapvm_type type, const struct operand *input);

/* These three leave the operand as it is, and may use SCRATCH and VECTOR_SCRATCH. */
void operand_load(struct lowering *l, unsigned to, const struct operand *operand);
void operand_store(struct lowering *l, struct place to, const struct operand *operand,
                   unsigned bytes);
/* To the slot of that height. */
void operand_copy(struct lowering *l, uint32_t height, const struct operand *operand);

void operand_settle(struct lowering *l, uint32_t height);
void operands_settle_below(struct lowering *l, uint32_t height);
/* For a cold path: fills the operands' slots, and leaves the state as it is. */
void operands_copy_out(struct lowering *l);
/* Takes the top operand. */
void local_write(struct lowering *l, uint32_t local);

/* measuring.c. The last two do nothing unless the code counts its branches. */

/* False without memory. */
bool measuring_prepare(struct lowering *l);
/* Raises that word of this step, or the one that many further on if `index` is a register. */
void measure_branch(struct lowering *l, uint32_t word, unsigned index);
/* Votes for the callable in FIRST_ARGUMENT. */
void measure_callee(struct lowering *l);

/* lower_control.c */

void lower_control(struct lowering *l);
/* Where a poll's answer goes at this step, if it is not NULL. */
uint32_t label_for_answer(struct lowering *l);

/* lower_call.c */

void lower_call(struct lowering *l);
/* Returns the top of the stack to the native caller. */
void lower_return(struct lowering *l);
void receive_parameters(struct lowering *l);
/* Takes that many operands as the arguments after the first, and settles the rest. */
void pass_operands(struct lowering *l, uint32_t count);
/* Takes that many into store->transfer, and settles the rest. */
void transfer_operands(struct lowering *l, uint32_t count);
/* The first slot of store->transfer, by way of SCRATCH_2. */
struct place find_transfer(struct lowering *l);
/* Fills the slots from that height up, from as many slots of `transfer`. */
void receive_transferred(struct lowering *l, uint32_t height, const tapvm_type *types,
                         uint32_t first, uint32_t count);
/* By way of SCRATCH. */
struct place find_helper(struct lowering *l, enum helper helper);
/* The constants are its arguments after the instance. It leaves the state as it is. */
void call_runtime(struct lowering *l, enum helper helper, const uint32_t *constants, size_t count);
/* The current step's inputs and result go through store->transfer. */
void lower_in_runtime(struct lowering *l, enum position_kind kind, enum helper helper,
                      const uint32_t *constants, size_t count, tapvm_type result);
void load_callable(struct lowering *l, unsigned to, uint32_t function);
/* Here, and at a new label in the cold section. */
void lower_trap(struct lowering *l, enum trap_kind kind);
uint32_t trap_label(struct lowering *l, enum trap_kind kind);

/* lower_safepoint.c */

void lower_prologue(struct lowering *l, bool has_loop);
/* The cold code that the whole function shares. */
void lower_shared_exits(struct lowering *l);
/* Just before a loop's head. */
void lower_loop_entry(struct lowering *l);
/* For a turn of the loop that this step opens. */
void poll_at_loop(struct lowering *l, const struct wasm_step *loop);
void poll_after_call(struct lowering *l);
void poll_after_throw(struct lowering *l);
void lower_probe(struct lowering *l, enum site_event event, enum position_kind kind);

/* lower_memory.c */

/* Begins the site at which the access may fault. The address may be in SCRATCH_2. */
struct place guest_place(struct lowering *l, struct operand *index);
void lower_access(struct lowering *l);
void lower_bulk(struct lowering *l);
void lower_atomic(struct lowering *l);
void lower_rare(struct lowering *l, enum position_kind kind);

/* lower_object.c */

void lower_object(struct lowering *l);
/* SCRATCH points to a defined_type, and `spare` is overwritten. */
void require_subtype(struct lowering *l, uint32_t index, unsigned spare, uint32_t otherwise);
/* A new register with 1 or 0. */
unsigned test_reference(struct lowering *l, unsigned reference, wasm_type type);

/* The CPU's own, in vm/arch */

/* False for an instruction that is no operator on numbers. */
bool lower_scalar(struct lowering *l);
void lower_vector(struct lowering *l);
/* At the address in SCRATCH_2, which was checked. `values` are the inputs after the index. */
void lower_atomic_access(struct lowering *l, struct operand values[static 2]);
void lower_fence(struct lowering *l);

#endif

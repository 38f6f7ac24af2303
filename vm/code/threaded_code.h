/*
 * Threaded code: one version of one function, translated for the interpreter. An op is its
 * handler's address, in two cells, and then its operands:
 *
 *     | handler | result slot | left slot | right constant |        i32.add, for example
 *
 * A slot is named by its byte offset in the frame, and a branch target by its distance in bytes
 * from the cell that names it. Code never changes once it is made.
 */
#ifndef VM_CODE_THREADED_CODE_H
#define VM_CODE_THREADED_CODE_H

#include <stdatomic.h>

#include "vm/code/site_table.h"
#include "vm/state/frame.h"

#define HANDLER_CELLS 2

/* Bits, so that a search can ask for several. */
enum position_kind {
    AT_LOOP = 1 << 0,     /* the first op of a loop */
    AT_CALL = 1 << 1,     /* after a throw, or a call op, whose last cell is the results' slot */
    AT_FAULT = 1 << 2,    /* one cell into an op that can trap */
    AT_BEGUN = 1 << 3,    /* after the op that fires the function's enter */
    AT_ENTERED = 1 << 4,  /* after the op that fires an instruction's enter */
    AT_RETURNED = 1 << 5, /* after the op that fires its return */
    AT_RESUMED = 1 << 6,  /* the same for a call, whose block is counted by then */
    AT_LEAVING = 1 << 7,  /* after the op that fires the function's return */
    AT_ANY = 0xff,
};

/* A place where a frame can stand. They are sorted both by cell and by offset. */
struct position {
    uint32_t cell;
    uint32_t offset;
    uint8_t kind;
    bool fires_return; /* at a call: the next op fires the call's return */
};

/* Where the ops of one instruction begin, with those of the instructions fused into it. */
struct op_origin {
    uint32_t cell;
    uint32_t offset;
};

/* Where a catch clause goes on, with its values in the slots from this one up. */
struct landing {
    uint32_t cell, slot;
};

/* What a version does besides running: TAPVM_NEEDS_* bits, or this one. */
#define NEEDS_STEPPING (1U << 31) /* every site fires, so every instruction is a safepoint */

struct code {
    unsigned needs;
    uint32_t cell_count, position_count, origin_count;
    cell *cells;
    struct position *positions;
    struct op_origin *origins; /* for samples */
    struct landing *landings;  /* for each clause of vm/flow/handlers.h */
    struct site_table sites;
    atomic_bool is_stale; /* it has been retired */

    /* Guarded by the engine's lock: see vm/code/versions.h. */
    struct function *function;
    struct code *next_of_function, *next_retired;
    uint64_t retired_epoch, pinned_epoch;
};

void code_free(struct code *code);
size_t code_size_bytes(const struct code *code);

/* NULL when none of those kinds is there. */
const struct position *code_position_at(const struct code *code, const cell *ip, unsigned kinds);
const struct position *code_position_of(const struct code *code, uint32_t offset, unsigned kinds);
/* The offset of the instruction whose op holds the cell before `ip`, or 0. */
uint32_t code_offset_before(const struct code *code, const cell *ip);

#endif

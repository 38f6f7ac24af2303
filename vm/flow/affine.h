/*
 * Finds the loops of which it can be told beforehand how often they will turn, and what memory they
 * will touch. Such an *affine* loop has one straight path from its head back to it, which cannot
 * call and can trap only by an access. Each address and each condition on that path changes by the
 * same amount in every turn:
 *
 *     loop  a[i] = b[i] + b[i + 1];  i += 1;  br_if 0 (i != n)  end
 */
#ifndef VM_FLOW_AFFINE_H
#define VM_FLOW_AFFINE_H

#include "vm/flow/graph.h"

#define MOST_TERMS 4
#define MOST_AFFINE_EXITS 8
#define MOST_AFFINE_RANGES 16
#define MOST_AFFINE_ACCESSES 64
#define MOST_WRITTEN_LOCALS 48

/* Of locals as they are at the loop's head. It wraps, and one of 32 bits is kept sign-extended. */
struct linear_sum {
    uint64_t constant;
    uint32_t term_count;
    struct linear_term {
        uint32_t local;
        uint64_t factor;
    } terms[MOST_TERMS];
};

/* The path goes on at least while `low` has not reached `high`. */
struct affine_exit {
    const struct wasm_step *branch;
    struct linear_sum low, high;
    enum affine_order {
        AFFINE_CYCLIC, /* it tests for equality, so `low` may wrap on its way */
        AFFINE_SIGNED,
        AFFINE_UNSIGNED,
    } order;
    bool is_64_bit;
    uint64_t rate; /* by which the gap closes in a turn; never 0 */
};

/* Accesses that keep their distance from each other. The distances are from `start`. */
struct affine_range {
    uint32_t memory;
    struct linear_sum start, stride;
    int64_t lowest_index, highest_end;
};

struct affine_loop {
    const struct wasm_step *last; /* the branch back */
    struct affine_exit exits[MOST_AFFINE_EXITS];
    struct affine_range ranges[MOST_AFFINE_RANGES];
    struct affine_access {
        uint32_t range;
        int64_t distance;             /* with its offset */
    } accesses[MOST_AFFINE_ACCESSES]; /* in the order of the code */
    struct induction_variable {
        uint32_t local;
        struct linear_sum stride; /* never 0, so the local is an integer */
    } variables[MOST_WRITTEN_LOCALS];
    uint32_t exit_count, range_count, access_count, variable_count;
};

/* `opener` is a `loop`. False if it is not affine, or too large. Takes a bounded time. */
bool affine_loop_find(const struct wasm_module *wasm, const struct wasm_step *opener,
                      struct affine_loop *loop);

#endif

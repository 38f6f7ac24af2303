/*
 * Exceptions, which need no unwinder: one travels by ordinary returns.
 *
 *   1. A throw puts it in flight, as store->heap.exception. While one is there, it trips the
 *      poll that follows every call in compiled code, so calls gain no instruction. The thrower
 *      then goes on as if a call had just returned to it.
 *   2. Each frame that it reaches meets it, at that call or throw, in exception_meet. All that has
 *      run is counted there, since both end a block.
 *   3. If a clause catches it, exception_take gives the handler its values. Otherwise the frame
 *      returns, with results that nobody may read.
 *   4. At a call from C it becomes an error, which a host function may return to throw it on.
 *
 * The interpreter does 2 and 3 in exception_unwind, and compiled code in its poll. That answers
 * with a clause (vm/native/native_abi.h), whose values are then in store->transfer, or with frames
 * to leave to. Those are real only for a deoptimisation; else the resume stub just returns.
 *
 * An exception notes the frames that it meets, so that one which nobody catches can say where it
 * was thrown, even after cleanups have caught it and thrown it again.
 */
#ifndef VM_RUNTIME_EXCEPTION_H
#define VM_RUNTIME_EXCEPTION_H

#include "vm/state/heap_object.h"

#define MOST_MET_FRAMES 48

struct met_frame {
    struct function *function;
    uint32_t offset;
    tapvm_tier tier;
};

/* It follows an exception's values. */
struct exception_history {
    uint64_t serial;                          /* by which errors stand for it, or 0 */
    const struct function *catcher;           /* the last that caught it */
    uint32_t frame_count;                     /* of all that it has met */
    bool is_just_thrown;                      /* and has met no frame since */
    struct met_frame frames[MOST_MET_FRAMES]; /* the first ones */
};

struct exception_history *exception_history(const struct exception *exception);

static inline bool exception_is_in_flight(const tapvm_store *store)
{
    return store->heap.exception != NULL;
}

/* With an empty payload. NULL at the heap's limit. */
struct exception *exception_new(tapvm_store *store, const tapvm_exception_tag *tag);

/* Both put one in flight, or trap. The top frame must say where it stands. */
void exception_throw(tapvm_instance *instance, uint32_t tag, const union slot *payload);
void exception_rethrow(tapvm_store *store, struct exception *exception);

/*
 * Returns the number of the clause that catches it, or NO_CLAUSE. `frame` is the one whose open
 * sites it may cut short, and NULL for a compiled frame that stands in for none.
 */
uint32_t exception_meet(const tapvm_instance *instance, struct met_frame place,
                        const struct frame *frame);
/* Ends its flight at that clause of the function. */
void exception_take(tapvm_store *store, struct function *function, uint32_t clause,
                    union slot *values);

/* From this interpreted frame outwards. Returns the new top frame: at a handler, or a boundary. */
struct frame *exception_unwind(tapvm_store *store, struct frame *frame);

#endif

/*
 * References to a guest's garbage-collected objects, and the heap that holds them.
 *
 * A reference belongs to one store, and is lent to you. An argument of a host function is good
 * until that returns. Any other is good until the store next runs a guest, instantiates a module,
 * converts a reference or collects. To keep one for longer, make a handle. tapvm checks every
 * anyref and exnref that it is given, so one that has lapsed is refused, or else is taken for a
 * newer object. Your own externrefs, funcrefs and i31s never lapse.
 *
 * These functions are for the thread that uses the store.
 */
#ifndef TAPVM_REFERENCE_H
#define TAPVM_REFERENCE_H

#include <tapvm/tapvm.h>

/* Keeps a reference, and all that it leads to, alive. Freeing its store frees it too. */
typedef struct tapvm_handle tapvm_handle;

TAPVM_API tapvm_error *tapvm_handle_new(tapvm_store *store, const tapvm_value *reference,
                                        tapvm_handle **handle);
TAPVM_API tapvm_value tapvm_handle_value(const tapvm_handle *handle);
/* Accepts NULL. */
TAPVM_API void tapvm_handle_free(tapvm_handle *handle);

typedef enum tapvm_reference_kind {
    TAPVM_REFERENCE_INVALID, /* a number, or not a live reference of this store */
    TAPVM_REFERENCE_NULL,
    TAPVM_REFERENCE_FUNCTION,
    TAPVM_REFERENCE_HOST, /* one of your own externrefs, as it is or converted */
    TAPVM_REFERENCE_I31,
    TAPVM_REFERENCE_STRUCT,
    TAPVM_REFERENCE_ARRAY,
    TAPVM_REFERENCE_EXCEPTION,
} tapvm_reference_kind;

/* An externref that a guest has converted has the kind of the anyref that it was. */
TAPVM_API tapvm_reference_kind tapvm_reference_kind_of(const tapvm_store *store,
                                                       const tapvm_value *reference);

/* Makes an externref an anyref, or the other way, as a guest's two instructions do. */
TAPVM_API tapvm_error *tapvm_reference_convert(tapvm_store *store, tapvm_value *reference);

/* An anyref with the low 31 bits. */
TAPVM_API tapvm_value tapvm_reference_from_i31(int32_t number);

/* How many fields a struct has, or elements an array; 1 for an i31, and 0 for all else. */
TAPVM_API uint32_t tapvm_reference_length(const tapvm_store *store, const tapvm_value *reference);
/* One of those. An i8 or an i16 comes as an unsigned i32, and an i31 as a signed one. */
TAPVM_API tapvm_error *tapvm_reference_get(const tapvm_store *store, const tapvm_value *reference,
                                           uint32_t index, tapvm_value *value);
TAPVM_API tapvm_error *tapvm_reference_set(tapvm_store *store, const tapvm_value *reference,
                                           uint32_t index, const tapvm_value *value);

/* Collects now. `live_bytes` may be NULL. */
TAPVM_API tapvm_error *tapvm_store_collect(tapvm_store *store, uint64_t *live_bytes);

#endif

/*
 * How the host defines an interface that components import: as constant tables.
 *
 *     static tapvm_error *stream_read(struct component_call *call, const struct wit_value *in)
 *     {
 *         struct stream *stream = in[0].object;
 *         ...
 *         return call_return(call, WIT_OK(WIT_DATA(buffer, size)));
 *     }
 *
 *     const struct host_interface streams = {
 *         .name = "wasi:io/streams@0.2",
 *         .types = "variant stream-error { last-operation-failed(error), closed }",
 *         .resources = HOST_RESOURCES({"input-stream", stream_drop}),
 *         .methods = HOST_METHODS(
 *             {"[method]input-stream.read", "u64 -> result<list<u8>, stream-error>", stream_read}),
 *     };
 */
#ifndef VM_COMPONENT_HOST_INTERFACE_H
#define VM_COMPONENT_HOST_INTERFACE_H

#include <tapvm/base.h>

#include "vm/component/wit_value.h"

/* One call of a host function. */
struct component_call {
    void *context;             /* as given to component_instantiate */
    struct tapvm_store *store; /* a function that blocks must see if it is interrupted */
};

/*
 * The arguments have been checked, and last until it returns. A string is a copy that ends with a
 * NUL, and may hold others. A list's `data` is the guest's own memory, so it costs nothing. The
 * function owns the object of each `own` argument. An error ends the guest.
 */
typedef tapvm_error *host_method_function(struct component_call *call, const struct wit_value *in);

/*
 * A function that has a result ends with this, which copies it into the guest at once. It takes
 * over each `own` in it, on failure too. A string that is not UTF-8 is a trap.
 */
tapvm_error *call_return(struct component_call *call, struct wit_value result);

/* Zeroed memory that lasts until the function returns. NULL past the limit for one call. */
void *call_allocate(struct component_call *call, size_t count, size_t size);

#define guest_trap(...) tapvm_error_new(TAPVM_ERROR_TRAP, __VA_ARGS__)

/*
 * A signature is the parameters' types in WIT, without their names, and then any result: "",
 * "-> u64" or "borrow<network>, string -> result<_, error-code>". A method's `self` and a
 * constructor's result are left out. It is compared with the import's type when linking.
 */
struct host_method {
    const char *name; /* as imported: "exit", "[constructor]fields", "[static]fields.from-list" */
    const char *signature;
    host_method_function *function;
};

/* `drop` may be NULL. It also runs for all that a guest still holds at its end, in any order. */
struct host_resource {
    const char *name;
    void (*drop)(void *context, void *object);
};

/*
 * `types` holds WIT's definitions: `record`, `variant`, `enum`, `flags`, and `type a = b;`. The
 * name of a type or a resource is sought in this interface, then in its package, then in all, so
 * there is no `use`. All but `name` may be NULL.
 */
struct host_interface {
    const char *name; /* "a:b/c@0.2" serves each 0.2.x, and "a:b/c@1" each 1.x.y. "" is the root */
    const char *types;
    const struct host_resource *resources; /* both end with a row of zeros */
    const struct host_method *methods;
};

#define HOST_RESOURCES(...) ((const struct host_resource[]){__VA_ARGS__, {0}})
#define HOST_METHODS(...) ((const struct host_method[]){__VA_ARGS__, {0}})

#endif

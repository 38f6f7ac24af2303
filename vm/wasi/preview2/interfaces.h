/*
 * The interfaces of WASI 0.2, apart from HTTP. Each serves every 0.2.x, since a later one only
 * adds. Their functions take a `struct wasi_guest` as the call's context.
 * https://github.com/WebAssembly/WASI/tree/v0.2.12
 */
#ifndef VM_WASI_PREVIEW2_INTERFACES_H
#define VM_WASI_PREVIEW2_INTERFACES_H

#include "vm/component/host_interface.h"
#include "vm/wasi/preview2/io_stream.h"

#include <errno.h>

/* clang-format off */
#define WASI_INTERFACE_NAMES(X)                                                                    \
    X(io_error) X(io_poll) X(io_streams)                                                           \
    X(monotonic_clock) X(wall_clock) X(timezone)                                                   \
    X(random) X(insecure) X(insecure_seed)                                                         \
    X(environment) X(exit) X(stdin) X(stdout) X(stderr)                                            \
    X(terminal_input) X(terminal_output) X(terminal_stdin) X(terminal_stdout) X(terminal_stderr)   \
    X(filesystem_types) X(preopens)                                                                \
    X(network) X(instance_network) X(ip_name_lookup)                                               \
    X(tcp) X(tcp_create_socket) X(udp) X(udp_create_socket)
/* clang-format on */

#define DECLARE_INTERFACE(name) extern const struct host_interface wasi_##name##_interface;
WASI_INTERFACE_NAMES(DECLARE_INTERFACE)
#undef DECLARE_INTERFACE

/* The start of a list for component_link. It ends with a comma. */
#define WASI_INTERFACE_ROW(name) &wasi_##name##_interface,
#define WASI_INTERFACES WASI_INTERFACE_NAMES(WASI_INTERFACE_ROW)

/* For any resource whose object begins with a pollable: its `drop`, and its `subscribe`. */
void pollable_drop(void *context, void *pollable);
host_method_function pollable_subscribe;

/* Ends the guest for an error number that a function has no way to return, such as a wait's. */
tapvm_error *guest_failure(int error);

/* Returns `object`, which is NULL if memory ran out, as the `own` that is the whole result. */
static inline tapvm_error *return_object(struct component_call *call, void *object)
{
    return object ? call_return(call, WIT_OBJECT(object)) : guest_failure(ENOMEM);
}

#endif

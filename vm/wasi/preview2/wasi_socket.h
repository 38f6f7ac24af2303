/*
 * What TCP, UDP and lookups have in common: errors, addresses and options. Functions that return
 * int return 0 or an error number.
 */
#ifndef VM_WASI_PREVIEW2_WASI_SOCKET_H
#define VM_WASI_PREVIEW2_WASI_SOCKET_H

#include "vm/wasi/preview2/interfaces.h"

/* The errors that Linux has no number for. */
enum {
    EINVALID_STATE = 4096,
    ENOT_IN_PROGRESS,
    ENAME_UNRESOLVABLE,
    ERESOLVER_TEMPORARY,
    ERESOLVER_PERMANENT,
};

enum socket_option {
    OPTION_KEEP_ALIVE,
    OPTION_IDLE_TIME,
    OPTION_INTERVAL,
    OPTION_COUNT,
    OPTION_HOP_LIMIT,
    OPTION_RECEIVE_BUFFER,
    OPTION_SEND_BUFFER,
    SOCKET_OPTION_COUNT,
};

/* The start of a TCP or UDP socket's object. */
struct wasi_socket {
    struct pollable pollable;
    struct wasi_guest *guest;
    int host; /* owned, and never blocks */
    sa_family_t family;
    uint8_t chosen_options; /* a bit for each that the guest has set */
};

/* `family` is an `ip-address-family`. */
int socket_open(struct wasi_socket *self, const struct pollable_class *class,
                struct wasi_guest *guest, struct wit_value family, int type);
/* Takes `host`. */
struct wasi_socket socket_of(const struct pollable_class *class, struct wasi_guest *guest, int host,
                             sa_family_t family);
void socket_close(struct wasi_socket *self);
void socket_copy_options(const struct wasi_socket *from, const struct wasi_socket *to);

/* The methods that need only the start of the object. */
host_method_function socket_address_family, socket_keep_alive, socket_set_keep_alive,
    socket_idle_time, socket_set_idle_time, socket_interval, socket_set_interval, socket_count,
    socket_set_count, socket_hop_limit, socket_set_hop_limit, socket_receive_buffer,
    socket_set_receive_buffer, socket_send_buffer, socket_set_send_buffer;

/* The end of a signature. */
#define GIVES(type) " -> result<" type ", error-code>"

/* These end a function with the `error-code` for `error`, or if that is 0, with success. */
tapvm_error *socket_return(struct component_call *call, int error, struct wit_value value);
tapvm_error *socket_return_nothing(struct component_call *call, int error);
/* With the address of one end of `host`. */
tapvm_error *socket_return_address(struct component_call *call, int error, int host, bool is_peer);
struct wit_value socket_error_code(int error);

/* Where the parts of an address's value lie. */
struct address_parts {
    struct wit_value numbers[8], host, members[4], record;
};

/* An `ip-address` and an `ip-socket-address`. They last as long as `parts`. */
struct wit_value host_value(const struct address *address, struct address_parts *parts);
struct wit_value address_value(const struct address *address, struct address_parts *parts);

/* From an `ip-socket-address`, which must suit the socket. A peer needs a host and a port too. */
int socket_take_local(const struct wasi_socket *self, struct wit_value value,
                      struct address *address);
int socket_take_peer(const struct wasi_socket *self, struct wit_value value,
                     struct address *address);

bool address_is_unspecified(const struct address *address);
bool address_has_same_host(const struct address *left, const struct address *right);

#endif

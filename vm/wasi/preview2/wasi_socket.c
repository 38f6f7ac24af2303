/* wasi:sockets/network, and what the kinds of socket have in common. */
#include "vm/wasi/preview2/wasi_socket.h"

#include "probes/base/clock.h"
#include "vm/wasi/system_calls.h"

#include <limits.h>
#include <netinet/tcp.h>
#include <sys/param.h>
#include <unistd.h>

/* Each code, and the error numbers that give it. */
/* clang-format off */
#define SOCKET_ERRORS(X)                                                                           \
    X("unknown", 0)                                                                                \
    X("access-denied", EACCES, EPERM)                                                              \
    X("not-supported", ENOTSUP, EAFNOSUPPORT, EPROTONOSUPPORT)                                     \
    X("invalid-argument", EINVAL)                                                                  \
    X("out-of-memory", ENOMEM, ENOBUFS)                                                            \
    X("timeout", ETIMEDOUT)                                                                        \
    X("concurrency-conflict", EALREADY)                                                            \
    X("not-in-progress", ENOT_IN_PROGRESS)                                                         \
    X("would-block", EAGAIN)                                                                       \
    X("invalid-state", EINVALID_STATE, ENOTCONN, EISCONN)                                          \
    X("new-socket-limit", EMFILE, ENFILE)                                                          \
    X("address-not-bindable", EADDRNOTAVAIL)                                                       \
    X("address-in-use", EADDRINUSE)                                                                \
    X("remote-unreachable", EHOSTUNREACH, ENETUNREACH, EHOSTDOWN, ENETDOWN, ENONET)                \
    X("connection-refused", ECONNREFUSED)                                                          \
    X("connection-reset", ECONNRESET)                                                              \
    X("connection-aborted", ECONNABORTED)                                                          \
    X("datagram-too-large", EMSGSIZE)                                                              \
    X("name-unresolvable", ENAME_UNRESOLVABLE)                                                     \
    X("temporary-resolver-failure", ERESOLVER_TEMPORARY)                                           \
    X("permanent-resolver-failure", ERESOLVER_PERMANENT)
/* clang-format on */
#define MOST_ERROR_NUMBERS 5
#define ERROR_NAME(name, ...) name ","
#define ERROR_NUMBERS(name, ...) {__VA_ARGS__},

enum {
    IPV4,
    IPV6
};

struct wit_value socket_error_code(int error)
{
    static const int numbers[][MOST_ERROR_NUMBERS] = {SOCKET_ERRORS(ERROR_NUMBERS)};
    for (size_t code = 0; code < COUNT_OF(numbers); code++)
        for (size_t i = 0; i < MOST_ERROR_NUMBERS; i++)
            if (numbers[code][i] == error)
                return WIT_ENUM(code);
    return WIT_ENUM(0);
}

tapvm_error *socket_return(struct component_call *call, int error, struct wit_value value)
{
    return call_return(call, error ? WIT_ERR(socket_error_code(error)) : WIT_OK(value));
}

tapvm_error *socket_return_nothing(struct component_call *call, int error)
{
    return call_return(call, error ? WIT_ERR(socket_error_code(error)) : WIT_OK_EMPTY);
}

static bool is_ipv6(const struct address *address)
{
    return address->any.sa_family == AF_INET6;
}

bool address_is_unspecified(const struct address *address)
{
    return is_ipv6(address) ? IN6_IS_ADDR_UNSPECIFIED(&address->v6.sin6_addr)
                            : address->v4.sin_addr.s_addr == INADDR_ANY;
}

bool address_has_same_host(const struct address *left, const struct address *right)
{
    if (left->any.sa_family != right->any.sa_family)
        return false;
    return is_ipv6(left) ? IN6_ARE_ADDR_EQUAL(&left->v6.sin6_addr, &right->v6.sin6_addr)
                         : left->v4.sin_addr.s_addr == right->v4.sin_addr.s_addr;
}

struct wit_value host_value(const struct address *address, struct address_parts *parts)
{
    size_t count = is_ipv6(address) ? 8 : 4;
    for (size_t i = 0; i < count; i++)
        parts->numbers[i] =
            WIT_NUMBER(is_ipv6(address) ? ntohs(address->v6.sin6_addr.s6_addr16[i])
                                        : ((const uint8_t *)&address->v4.sin_addr)[i]);
    parts->host = WIT_LIST(parts->numbers, count);
    return (struct wit_value){.tag = is_ipv6(address) ? IPV6 : IPV4, .payload = &parts->host};
}

struct wit_value address_value(const struct address *address, struct address_parts *parts)
{
    struct wit_value value = host_value(address, parts);
    uint32_t count = 0;
    parts->members[count++] = WIT_NUMBER(address_port(address));
    if (is_ipv6(address))
        parts->members[count++] = WIT_NUMBER(ntohl(address->v6.sin6_flowinfo));
    parts->members[count++] = parts->host;
    if (is_ipv6(address))
        parts->members[count++] = WIT_NUMBER(address->v6.sin6_scope_id);
    parts->record = WIT_LIST(parts->members, count);
    value.payload = &parts->record;
    return value;
}

static struct address address_from(struct wit_value value)
{
    const struct wit_value *members = value.payload->items;
    uint16_t port = htons((uint16_t)members[0].number);
    struct address address;
    memset(&address, 0, sizeof address);
    if (value.tag == IPV4) {
        address.v4.sin_family = AF_INET;
        address.v4.sin_port = port;
        for (size_t i = 0; i < 4; i++)
            ((uint8_t *)&address.v4.sin_addr)[i] = (uint8_t)members[1].items[i].number;
        return address;
    }
    address.v6 = (struct sockaddr_in6){.sin6_family = AF_INET6,
                                       .sin6_port = port,
                                       .sin6_flowinfo = htonl((uint32_t)members[1].number),
                                       .sin6_scope_id = (uint32_t)members[3].number};
    for (size_t i = 0; i < 8; i++)
        address.v6.sin6_addr.s6_addr16[i] = htons((uint16_t)members[2].items[i].number);
    return address;
}

int socket_take_local(const struct wasi_socket *self, struct wit_value value,
                      struct address *address)
{
    *address = address_from(value);
    bool is_mapped = is_ipv6(address) && IN6_IS_ADDR_V4MAPPED(&address->v6.sin6_addr);
    return address->any.sa_family != self->family || is_mapped ? EINVAL : 0;
}

int socket_take_peer(const struct wasi_socket *self, struct wit_value value,
                     struct address *address)
{
    int error = socket_take_local(self, value, address);
    return address_is_unspecified(address) || address_port(address) == ANY_PORT ? EINVAL : error;
}

tapvm_error *socket_return_address(struct component_call *call, int error, int host, bool is_peer)
{
    struct address address = {0};
    struct address_parts parts;
    socklen_t size = sizeof address;
    if (!error)
        error = errno_of(is_peer ? getpeername(host, &address.any, &size)
                                 : getsockname(host, &address.any, &size));
    return socket_return(call, error, address_value(&address, &parts));
}

struct wasi_socket socket_of(const struct pollable_class *class, struct wasi_guest *guest, int host,
                             sa_family_t family)
{
    guest->descriptor_count++;
    return (struct wasi_socket){.pollable = {.class = class, .references = 1},
                                .guest = guest,
                                .host = host,
                                .family = family};
}

int socket_open(struct wasi_socket *self, const struct pollable_class *class,
                struct wasi_guest *guest, struct wit_value family, int type)
{
    if (!wasi_guest_may_open(guest))
        return EMFILE;
    sa_family_t domain = family.tag == IPV6 ? AF_INET6 : AF_INET;
    int host = socket(domain, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (host < 0)
        return errno;
    if (domain == AF_INET6)
        setsockopt(host, IPPROTO_IPV6, IPV6_V6ONLY, &(int){1}, sizeof(int));
    *self = socket_of(class, guest, host, domain);
    return 0;
}

void socket_close(struct wasi_socket *self)
{
    self->guest->descriptor_count--;
    close(self->host);
}

tapvm_error *socket_address_family(struct component_call *call, const struct wit_value *in)
{
    const struct wasi_socket *self = in[0].object;
    return call_return(call, WIT_ENUM(self->family == AF_INET6 ? IPV6 : IPV4));
}

struct host_option {
    int level, name;
    int most;        /* that Linux takes; WASI has larger values cut to that */
    uint64_t unit;   /* of Linux's, in WASI's */
    bool is_doubled; /* by Linux, for its bookkeeping */
};

static struct host_option host_option(const struct wasi_socket *self, enum socket_option option)
{
    static const struct host_option options[] = {
        [OPTION_KEEP_ALIVE] = {SOL_SOCKET, SO_KEEPALIVE, 1, 1, false},
        [OPTION_IDLE_TIME] = {IPPROTO_TCP, TCP_KEEPIDLE, INT16_MAX, NS_PER_S, false},
        [OPTION_INTERVAL] = {IPPROTO_TCP, TCP_KEEPINTVL, INT16_MAX, NS_PER_S, false},
        [OPTION_COUNT] = {IPPROTO_TCP, TCP_KEEPCNT, INT8_MAX, 1, false},
        [OPTION_HOP_LIMIT] = {IPPROTO_IP, IP_TTL, UINT8_MAX, 1, false},
        [OPTION_RECEIVE_BUFFER] = {SOL_SOCKET, SO_RCVBUF, INT_MAX, 1, true},
        [OPTION_SEND_BUFFER] = {SOL_SOCKET, SO_SNDBUF, INT_MAX, 1, true},
    };
    if (option == OPTION_HOP_LIMIT && self->family == AF_INET6)
        return (struct host_option){IPPROTO_IPV6, IPV6_UNICAST_HOPS, UINT8_MAX, 1, false};
    return options[option];
}

static int get_option(const struct wasi_socket *self, enum socket_option option, uint64_t *value)
{
    struct host_option host = host_option(self, option);
    int number = 0;
    socklen_t size = sizeof number;
    int error = errno_of(getsockopt(self->host, host.level, host.name, &number, &size));
    *value = (uint64_t)(number >> host.is_doubled) * host.unit;
    return error;
}

static int set_option(const struct wasi_socket *self, enum socket_option option, uint64_t value)
{
    if (value == 0 && option != OPTION_KEEP_ALIVE)
        return EINVAL;
    struct host_option host = host_option(self, option);
    int number = (int)MIN(value / host.unit + (value % host.unit > 0), (uint64_t)host.most);
    return errno_of(setsockopt(self->host, host.level, host.name, &number, sizeof number));
}

void socket_copy_options(const struct wasi_socket *from, const struct wasi_socket *to)
{
    uint64_t value;
    for (enum socket_option option = 0; option < SOCKET_OPTION_COUNT; option++)
        if (from->chosen_options >> option & 1 && get_option(from, option, &value) == 0)
            set_option(to, option, value);
}

static tapvm_error *return_option(struct component_call *call, const struct wit_value *in,
                                  enum socket_option option)
{
    uint64_t value;
    int error = get_option(in[0].object, option, &value);
    return socket_return(call, error, WIT_NUMBER(value));
}

static tapvm_error *choose_option(struct component_call *call, const struct wit_value *in,
                                  enum socket_option option)
{
    struct wasi_socket *self = in[0].object;
    int error = set_option(self, option, in[1].number);
    if (!error)
        self->chosen_options |= (uint8_t)(1U << option);
    return socket_return_nothing(call, error);
}

#define OPTION_METHODS(name, option)                                                               \
    tapvm_error *socket_##name(struct component_call *call, const struct wit_value *in)            \
    {                                                                                              \
        return return_option(call, in, option);                                                    \
    }                                                                                              \
    tapvm_error *socket_set_##name(struct component_call *call, const struct wit_value *in)        \
    {                                                                                              \
        return choose_option(call, in, option);                                                    \
    }

OPTION_METHODS(keep_alive, OPTION_KEEP_ALIVE)
OPTION_METHODS(idle_time, OPTION_IDLE_TIME)
OPTION_METHODS(interval, OPTION_INTERVAL)
OPTION_METHODS(count, OPTION_COUNT)
OPTION_METHODS(hop_limit, OPTION_HOP_LIMIT)
OPTION_METHODS(receive_buffer, OPTION_RECEIVE_BUFFER)
OPTION_METHODS(send_buffer, OPTION_SEND_BUFFER)

static tapvm_error *network_error_code(struct component_call *call, const struct wit_value *in)
{
    const struct stream_error *error = in[0].object;
    bool is_ours = error->origin == STREAM_ERROR_SOCKET;
    return call_return(call, is_ours ? WIT_SOME(socket_error_code(error->code)) : WIT_NONE);
}

/* clang-format off */
static const char network_types[] =
    "enum error-code {" SOCKET_ERRORS(ERROR_NAME) "}"
    "enum ip-address-family { ipv4, ipv6 }"
    "type ipv4-address = tuple<u8, u8, u8, u8>;"
    "type ipv6-address = tuple<u16, u16, u16, u16, u16, u16, u16, u16>;"
    "variant ip-address { ipv4(ipv4-address), ipv6(ipv6-address) }"
    "record ipv4-socket-address { port: u16, address: ipv4-address }"
    "record ipv6-socket-address { port: u16, flow-info: u32, address: ipv6-address, scope-id: u32 }"
    "variant ip-socket-address { ipv4(ipv4-socket-address), ipv6(ipv6-socket-address) }";
/* clang-format on */

const struct host_interface wasi_network_interface = {
    .name = "wasi:sockets/network@0.2",
    .types = network_types,
    .resources = HOST_RESOURCES({"network", NULL}),
    .methods = HOST_METHODS(
        {"network-error-code", "borrow<error> -> option<error-code>", network_error_code}),
};

/* A guest has one network, so any object will do. */
static tapvm_error *instance_network(struct component_call *call, const struct wit_value *in)
{
    (void)in;
    return return_object(call, call->context);
}

const struct host_interface wasi_instance_network_interface = {
    .name = "wasi:sockets/instance-network@0.2",
    .methods = HOST_METHODS({"instance-network", "-> network", instance_network}),
};

/*
 * wasi:sockets/ip-name-lookup. Nothing interrupts getaddrinfo, so each query has a thread, which
 * may outlive the guest.
 */
#include "vm/wasi/preview2/network_access.h"
#include "vm/wasi/preview2/wasi_socket.h"

#include <netdb.h>
#include <poll.h>
#include <signal.h>
#include <strings.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* In the whole process, since a guest that has gone leaves its queries running. */
#define MOST_QUERIES 256
static atomic_uint running_queries;

/* The guest and the thread each have a reference. */
struct query {
    atomic_uint references;
    int wake;            /* an eventfd, written when it is done */
    atomic_bool is_done; /* the thread sets it after the next two, and then leaves them alone */
    int status;
    struct addrinfo *answers;
    char name[];
};

/* The object of a `resolve-address-stream`. */
struct lookup {
    struct pollable pollable;
    struct wasi_guest *guest;
    struct query *query; /* NULL once it has been read, or if none was needed */
    int error;
    ARRAY(struct address) addresses;
    size_t next;
};

static void release_query(struct query *query)
{
    if (--query->references)
        return;
    close(query->wake);
    if (query->answers)
        freeaddrinfo(query->answers);
    free(query);
}

static void *run_query(void *data)
{
    struct query *query = data;
    pthread_setname_np(pthread_self(), "tapvm-resolve");
    query->status = getaddrinfo(query->name, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM},
                                &query->answers);
    running_queries--;
    query->is_done = true;
    eventfd_write(query->wake, 1);
    release_query(query);
    return NULL;
}

/* The thread must not take the signals that are meant for the host's own. */
static int start_thread(struct query *query)
{
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    pthread_t thread;
    bool has_started =
        ++running_queries <= MOST_QUERIES && pthread_create(&thread, NULL, run_query, query) == 0;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (has_started)
        pthread_detach(thread);
    else
        running_queries--;
    return has_started ? 0 : ERESOLVER_TEMPORARY;
}

static int start_query(struct lookup *lookup, const char *name)
{
    if (!wasi_guest_may_open(lookup->guest))
        return ERESOLVER_TEMPORARY;
    size_t size = strlen(name) + 1;
    struct query *query = calloc(1, sizeof *query + size);
    if (!query)
        return ENOMEM;
    memcpy(query->name, name, size);
    query->references = 2;
    query->wake = eventfd(0, EFD_CLOEXEC);
    int error = query->wake < 0 ? ERESOLVER_TEMPORARY : start_thread(query);
    if (error) {
        if (query->wake >= 0)
            close(query->wake);
        free(query);
        return error;
    }
    lookup->query = query;
    lookup->guest->descriptor_count++;
    return 0;
}

static void end_query(struct lookup *lookup)
{
    release_query(lookup->query);
    lookup->query = NULL;
    lookup->guest->descriptor_count--;
}

/* WASI gives an IPv4 address only as one. */
static struct address unmapped(struct address address)
{
    if (address.any.sa_family != AF_INET6 || !IN6_IS_ADDR_V4MAPPED(&address.v6.sin6_addr))
        return address;
    return (struct address){
        .v4 = {.sin_family = AF_INET, .sin_addr = {address.v6.sin6_addr.s6_addr32[3]}}};
}

static int add_address(struct lookup *lookup, struct address address)
{
    for (size_t i = 0; i < lookup->addresses.count; i++)
        if (address_has_same_host(&lookup->addresses.items[i], &address))
            return 0;
    return ARRAY_PUSH(&lookup->addresses, address) ? 0 : ENOMEM;
}

static int error_of_resolver(int status)
{
    switch (status) {
    case EAI_NONAME:
    case EAI_NODATA:
    case EAI_ADDRFAMILY:
        return ENAME_UNRESOLVABLE;
    case EAI_AGAIN:
        return ERESOLVER_TEMPORARY;
    case EAI_MEMORY:
        return ENOMEM;
    default:
        return ERESOLVER_PERMANENT;
    }
}

/* The guest learns only the addresses that it may reach. */
static int read_answers(struct lookup *lookup, const struct query *query)
{
    if (query->status)
        return error_of_resolver(query->status);
    struct wasi_guest *guest = lookup->guest;
    for (const struct addrinfo *answer = query->answers; answer; answer = answer->ai_next) {
        if (!network_allows_peer(&guest->wasi->network, query->name, answer->ai_addr))
            continue;
        struct address address = {0};
        memcpy(&address, answer->ai_addr, answer->ai_addrlen);
        address = unmapped(address);
        access_note_lookup(guest, query->name, &address);
        if (add_address(lookup, address))
            return ENOMEM;
    }
    return lookup->addresses.count ? 0 : access_refuse_name(guest, query->name);
}

static bool is_ready(struct pollable *pollable, struct wait_set *set)
{
    const struct query *query = ((struct lookup *)pollable)->query;
    return !query || query->is_done || wait_for_descriptor(set, query->wake, POLLIN);
}

static void free_lookup(struct pollable *pollable)
{
    struct lookup *lookup = (struct lookup *)pollable;
    if (lookup->query)
        end_query(lookup);
    free(lookup->addresses.items);
    free(lookup);
}

static bool read_address(const char *text, struct address *address)
{
    *address = (struct address){.v6 = {.sin6_family = AF_INET6}};
    bool is_address = network_read_address(text, &address->v6.sin6_addr);
    *address = unmapped(*address);
    return is_address;
}

/* So that a server can bind to "localhost" with nothing but a listener there. */
static void add_loopback_listeners(struct lookup *lookup)
{
    static const char *const hosts[] = {"127.0.0.1", "::1"};
    for (size_t i = 0; i < COUNT_OF(hosts); i++) {
        struct address wanted, actual;
        read_address(hosts[i], &wanted);
        struct wasi_descriptor *listener =
            access_find_listener(lookup->guest, &wanted, false, &actual);
        if (listener)
            add_address(lookup, wanted);
        descriptor_release(listener);
    }
}

static int start_lookup(struct lookup *lookup, const char *name, size_t size)
{
    struct address address;
    if (strlen(name) != size)
        return EINVAL;
    if (read_address(name, &address))
        return add_address(lookup, address);
    if (!network_is_name(name))
        return EINVAL;
    if (network_allows_host(&lookup->guest->wasi->network, name, ANY_PORT))
        return start_query(lookup, name);
    if (strcasecmp(name, "localhost") == 0)
        add_loopback_listeners(lookup);
    return lookup->addresses.count ? 0 : access_refuse_name(lookup->guest, name);
}

static tapvm_error *resolve(struct component_call *call, const struct wit_value *in)
{
    static const struct pollable_class class = {.is_ready = is_ready, .free = free_lookup};
    struct lookup *lookup = malloc(sizeof *lookup);
    if (!lookup)
        return socket_return_nothing(call, ENOMEM);
    *lookup =
        (struct lookup){.pollable = {.class = &class, .references = 1}, .guest = call->context};
    int error = start_lookup(lookup, in[1].text, in[1].size);
    if (!error)
        return socket_return(call, 0, WIT_OBJECT(lookup));
    free_lookup(&lookup->pollable);
    return socket_return_nothing(call, error);
}

static tapvm_error *next_address(struct component_call *call, const struct wit_value *in)
{
    struct lookup *lookup = in[0].object;
    if (lookup->query && !lookup->query->is_done)
        return socket_return_nothing(call, EAGAIN);
    if (lookup->query) {
        lookup->error = read_answers(lookup, lookup->query);
        end_query(lookup);
    }
    if (lookup->error || lookup->next == lookup->addresses.count)
        return socket_return(call, lookup->error, WIT_NONE);
    struct address_parts parts;
    return socket_return(call, 0,
                         WIT_SOME(host_value(&lookup->addresses.items[lookup->next++], &parts)));
}

const struct host_interface wasi_ip_name_lookup_interface = {
    .name = "wasi:sockets/ip-name-lookup@0.2",
    .resources = HOST_RESOURCES({"resolve-address-stream", pollable_drop}),
    .methods = HOST_METHODS(
        {"resolve-addresses", "borrow<network>, string" GIVES("resolve-address-stream"), resolve},
        {"[method]resolve-address-stream.resolve-next-address", GIVES("option<ip-address>"),
         next_address},
        {"[method]resolve-address-stream.subscribe", "-> pollable", pollable_subscribe}),
};

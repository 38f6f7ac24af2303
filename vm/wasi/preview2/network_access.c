/* What one guest may do on the network. */
#include "vm/wasi/preview2/network_access.h"

#include "vm/wasi/preview2/wasi_socket.h"

/* Past this, the oldest must be looked up again. */
#define MOST_RESOLVED_NAMES 1024

void access_note_lookup(struct wasi_guest *guest, const char *name, const struct address *address)
{
    struct resolved_name entry = {.name = network_find_name(&guest->wasi->network, name),
                                  .address = *address};
    if (!entry.name)
        return;
    for (size_t i = guest->resolved.count; i-- > 0;) {
        const struct resolved_name *old = &guest->resolved.items[i];
        if (old->name == entry.name && address_has_same_host(&old->address, address))
            ARRAY_REMOVE(&guest->resolved, i);
    }
    if (guest->resolved.count == MOST_RESOLVED_NAMES)
        ARRAY_REMOVE(&guest->resolved, 0);
    /* Without memory the address stays closed. */
    (void)ARRAY_PUSH(&guest->resolved, entry);
}

bool access_allows_peer(const struct wasi_guest *guest, const struct address *peer)
{
    const struct network_policy *policy = &guest->wasi->network;
    if (address_port(peer) == ANY_PORT)
        return false;
    for (size_t i = 0; i < guest->resolved.count; i++) {
        const struct resolved_name *entry = &guest->resolved.items[i];
        if (address_has_same_host(&entry->address, peer) &&
            network_allows_peer(policy, entry->name, &peer->any))
            return true;
    }
    return network_allows_peer(policy, NULL, &peer->any);
}

bool access_allows_source(const struct wasi_guest *guest, const struct address *local)
{
    return address_port(local) == ANY_PORT && guest->wasi->network.rules.count > 0;
}

static bool is_bound(const struct wasi_guest *guest, const struct wasi_descriptor *listener)
{
    for (size_t i = 0; i < guest->listeners.count; i++)
        if (guest->listeners.items[i] == listener)
            return true;
    return false;
}

static bool stands_for(const struct address *actual, const struct address *wanted, bool exactly)
{
    if (actual->any.sa_family != wanted->any.sa_family ||
        (address_port(wanted) != ANY_PORT && address_port(wanted) != address_port(actual)))
        return false;
    return address_has_same_host(actual, wanted) ||
           (!exactly && (address_is_unspecified(actual) || address_is_unspecified(wanted)));
}

struct wasi_descriptor *access_find_listener(const struct wasi_guest *guest,
                                             const struct address *wanted, bool must_be_free,
                                             struct address *actual)
{
    struct wasi_descriptors *table = &guest->wasi->descriptors;
    uint32_t end = descriptors_end(table);
    for (int exactly = 1; exactly >= 0; exactly--)
        for (uint32_t number = FIRST_ORDINARY_DESCRIPTOR; number < end; number++) {
            struct wasi_descriptor *listener = descriptors_get(table, number);
            socklen_t size = sizeof *actual;
            if (listener && listener->rights & RIGHT_SOCK_ACCEPT &&
                !(must_be_free && is_bound(guest, listener)) &&
                getsockname(listener->host, &actual->any, &size) == 0 &&
                stands_for(actual, wanted, exactly))
                return listener;
            descriptor_release(listener);
        }
    return NULL;
}

static int refuse(const struct wasi_guest *guest, const char *target, bool is_listening)
{
    if (guest->wasi->on_refused_network)
        guest->wasi->on_refused_network(target, is_listening);
    return EACCES;
}

int access_refuse_name(const struct wasi_guest *guest, const char *name)
{
    return refuse(guest, name, false);
}

int access_refuse(const struct wasi_guest *guest, const struct address *address, bool is_listening)
{
    char text[ADDRESS_TEXT_SIZE];
    return refuse(guest, address_text(address, text), is_listening);
}

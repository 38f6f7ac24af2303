/* What one guest may do on the network, by the policy, its lookups and the listeners. */
#ifndef VM_WASI_PREVIEW2_NETWORK_ACCESS_H
#define VM_WASI_PREVIEW2_NETWORK_ACCESS_H

#include "vm/wasi/preview2/wasi_guest.h"

/* Notes that the resolver gave `address` for `name`, so that a rule for the name holds for it. */
void access_note_lookup(struct wasi_guest *guest, const char *name, const struct address *address);
bool access_allows_peer(const struct wasi_guest *guest, const struct address *peer);

/* Whether it may bind to `local` only to send from there: to any free port, if it has any peers. */
bool access_allows_source(const struct wasi_guest *guest, const struct address *local);

/*
 * The context's listener that stands for `wanted`, or NULL; the caller releases it. The ports are
 * the same, or `wanted` has none, and the hosts are the same, or one is unspecified. With
 * `must_be_free` it skips those in the guest's `listeners`. Sets `*actual` to where it listens.
 */
struct wasi_descriptor *access_find_listener(const struct wasi_guest *guest,
                                             const struct address *wanted, bool must_be_free,
                                             struct address *actual);

/* These tell the embedder, and return EACCES. */
int access_refuse_name(const struct wasi_guest *guest, const char *name);
int access_refuse(const struct wasi_guest *guest, const struct address *address, bool is_listening);

#endif

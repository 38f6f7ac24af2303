/*
 * Which hosts a guest may reach. A policy is set up on one thread, and is then only read.
 *
 * A name is judged before it is looked up, since a query is itself a message to the outside. Every
 * address is judged again where a connection is made to it, whatever led there.
 */
#ifndef VM_WASI_NETWORK_POLICY_H
#define VM_WASI_NETWORK_POLICY_H

#include "probes/base/array.h"

#include <netinet/in.h>
#include <tapvm/base.h>

#define ANY_PORT 0
/* The limits of DNS. */
#define MOST_NAME_BYTES 253
#define MOST_LABEL_BYTES 63

/* A zeroed one allows nothing. */
struct network_policy {
    ARRAY(struct network_rule) rules;
};

/* `text` is a name, an address or a CIDR range, with or without a port. */
tapvm_error *network_policy_add(struct network_policy *policy, const char *text);
void network_policy_free(struct network_policy *policy);

/* An IPv6 address may be in brackets. An IPv4 address comes in its mapped form. */
bool network_read_address(const char *text, struct in6_addr *address);

/* Whether `text` is a host's name in ASCII, and not an address. */
bool network_is_name(const char *text);

/* The policy's own copy of `name`, or NULL unless a rule has it. */
const char *network_find_name(const struct network_policy *policy, const char *name);

/* Whether `host` may be resolved, to reach `port`. It is a name, or an address in any spelling. */
bool network_allows_host(const struct network_policy *policy, const char *host, uint16_t port);

/*
 * Whether `peer` may be reached; its port may be ANY_PORT. `host` is the name for which the host's
 * own resolver gave that address, or else NULL.
 */
bool network_allows_peer(const struct network_policy *policy, const char *host,
                         const struct sockaddr *peer);

#endif

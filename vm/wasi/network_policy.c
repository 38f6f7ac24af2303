/* Reads the rules of --allow-net, and judges names and addresses by them. */
#include "vm/wasi/network_policy.h"

#include "probes/base/error.h"
#include "probes/base/text.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <strings.h>

#define ADDRESS_BITS 128
/* An IPv4 address is kept in its IPv6 form, ::ffff:a.b.c.d, so that it has only one. */
#define IPV4_PREFIX_BITS 96

struct network_rule {
    char *name; /* owned; NULL for an address or a range */
    struct in6_addr address;
    unsigned prefix_bits;
    bool is_range;
    uint16_t port;
};

static struct in6_addr mapped(struct in_addr address)
{
    return (struct in6_addr){.s6_addr32 = {0, 0, htonl(0xffff), address.s_addr}};
}

bool network_read_address(const char *text, struct in6_addr *address)
{
    char bare[INET6_ADDRSTRLEN] = "";
    size_t length = strlen(text);
    if (length > 2 && length - 2 < sizeof bare && text[0] == '[' && text[length - 1] == ']')
        return inet_pton(AF_INET6, memcpy(bare, text + 1, length - 2), address) == 1;
    struct in_addr short_address;
    if (inet_pton(AF_INET, text, &short_address) != 1)
        return inet_pton(AF_INET6, text, address) == 1;
    *address = mapped(short_address);
    return true;
}

static bool read_number(const char *text, unsigned long most, unsigned long *number)
{
    char *end;
    *number = strtoul(text, &end, 10);
    return isdigit((unsigned char)*text) && !*end && *number <= most;
}

/* Without the dot that may end it. */
static size_t name_length(const char *name)
{
    size_t length = strlen(name);
    return length - (length && name[length - 1] == '.');
}

bool network_is_name(const char *text)
{
    size_t length = name_length(text), label = 0;
    for (size_t i = 0; i < length; i++) {
        char c = text[i];
        bool fits = c == '.' ? label > 0 : c == '-' || c == '_' || (isascii(c) && isalnum(c));
        label = c == '.' ? 0 : label + 1;
        if (!fits || label > MOST_LABEL_BYTES)
            return false;
    }
    /* The resolver takes 127.1 and 0x7f000001 for addresses. */
    return label > 0 && length <= MOST_NAME_BYTES && !inet_aton(text, &(struct in_addr){0});
}

/* Cuts the port off `text`, and any brackets. Returns the host, or NULL if they do not match. */
static char *split_port(char *text, char **port)
{
    char *colon = strrchr(text, ':'), *closing = strchr(text, ']'), *slash = strchr(text, '/');
    /* A bare IPv6 address has colons of its own. */
    bool has_port = colon && (closing ? colon > closing
                              : slash ? colon > slash
                                      : colon == strchr(text, ':'));
    *port = has_port ? colon + 1 : NULL;
    if (has_port)
        *colon = '\0';
    if (*text != '[')
        return text;
    if (!closing || (closing[1] && closing[1] != '/'))
        return NULL;
    memmove(closing, closing + 1, strlen(closing));
    return text + 1;
}

/* Returns what is wrong, or NULL. The rule's name points into `text`. */
static const char *read_rule(char *text, struct network_rule *rule)
{
    if (strstr(text, "://"))
        return "leave out the scheme and the path, as in example.com:443";
    if (strchr(text, ','))
        return "give the option once for each host";
    if (strchr(text, '*'))
        return "there are no wildcards; leave out the port for every port, and write 0.0.0.0/0 "
               "and ::/0 for every host";
    char *port, *host = split_port(text, &port);
    unsigned long number = ANY_PORT;
    if (port && (!read_number(port, UINT16_MAX, &number) || number == ANY_PORT))
        return "a port is a number from 1 to 65535";
    *rule = (struct network_rule){.prefix_bits = ADDRESS_BITS, .port = (uint16_t)number};
    char *prefix = host ? strchr(host, '/') : NULL;
    if (prefix)
        *prefix++ = '\0';
    if (host && !prefix && network_is_name(host)) {
        rule->name = host;
        return NULL;
    }
    if (!host || !network_read_address(host, &rule->address))
        return "write a name, an address or a range, as in example.com:443, [::1]:80 or 10.0.0.0/8";
    unsigned implied_bits = strchr(host, ':') ? 0 : IPV4_PREFIX_BITS;
    rule->is_range = prefix;
    if (!prefix) {
        bool is_unspecified = !strcmp(host, "0.0.0.0") || IN6_IS_ADDR_UNSPECIFIED(&rule->address);
        return is_unspecified ? "for every address, write 0.0.0.0/0 and ::/0" : NULL;
    }
    if (!read_number(prefix, ADDRESS_BITS - implied_bits, &number))
        return "a range's prefix has up to 32 bits for IPv4, and up to 128 for IPv6";
    rule->prefix_bits = implied_bits + (unsigned)number;
    return NULL;
}

tapvm_error *network_policy_add(struct network_policy *policy, const char *text)
{
    const char *start = text;
    size_t size = text_trim(&start, strlen(text));
    char *copy = strndup(start, size);
    if (!copy)
        return error_out_of_memory();
    struct network_rule rule = {0};
    const char *fault = read_rule(copy, &rule);
    bool has_name = !fault && rule.name;
    rule.name = has_name ? strdup(rule.name) : NULL;
    free(copy);
    if (fault)
        return usage_error("'%s' is not HOST[:PORT]: %s", text, fault);
    if ((!has_name || rule.name) && ARRAY_PUSH(&policy->rules, rule))
        return NULL;
    free(rule.name);
    return error_out_of_memory();
}

void network_policy_free(struct network_policy *policy)
{
    for (size_t i = 0; i < policy->rules.count; i++)
        free(policy->rules.items[i].name);
    free(policy->rules.items);
}

static bool has_port(const struct network_rule *rule, uint16_t port)
{
    return rule->port == ANY_PORT || port == ANY_PORT || rule->port == port;
}

static bool has_name(const struct network_rule *rule, const char *name)
{
    size_t length = name_length(name);
    return rule->name && name_length(rule->name) == length &&
           strncasecmp(rule->name, name, length) == 0;
}

const char *network_find_name(const struct network_policy *policy, const char *name)
{
    for (size_t i = 0; i < policy->rules.count; i++)
        if (has_name(&policy->rules.items[i], name))
            return policy->rules.items[i].name;
    return NULL;
}

static bool has_address(const struct network_rule *rule, const struct in6_addr *address)
{
    /* So ::/0 is all of IPv6, and none of IPv4. */
    bool is_ipv4 = rule->prefix_bits >= IPV4_PREFIX_BITS && IN6_IS_ADDR_V4MAPPED(&rule->address);
    if (rule->name || is_ipv4 != (bool)IN6_IS_ADDR_V4MAPPED(address))
        return false;
    for (unsigned bit = 0; bit < rule->prefix_bits; bit++)
        if ((rule->address.s6_addr[bit / 8] ^ address->s6_addr[bit / 8]) & 0x80 >> bit % 8)
            return false;
    return true;
}

/* No service's name should lead to these. The clouds' metadata services are link-local. */
static bool needs_own_rule(const struct in6_addr *address)
{
    if (!IN6_IS_ADDR_V4MAPPED(address))
        return IN6_IS_ADDR_LINKLOCAL(address) || IN6_IS_ADDR_MULTICAST(address);
    const uint8_t *bytes = address->s6_addr + IPV4_PREFIX_BITS / 8;
    return (bytes[0] == 169 && bytes[1] == 254) || bytes[0] >= 224;
}

static bool allows(const struct network_policy *policy, const char *name,
                   const struct in6_addr *address, uint16_t port)
{
    /* Linux would connect these to loopback. */
    if (IN6_IS_ADDR_UNSPECIFIED(address) ||
        (IN6_IS_ADDR_V4MAPPED(address) && address->s6_addr32[3] == INADDR_ANY))
        return false;
    bool name_counts = name && !needs_own_rule(address);
    for (size_t i = 0; i < policy->rules.count; i++) {
        const struct network_rule *rule = &policy->rules.items[i];
        if (has_port(rule, port) &&
            (has_address(rule, address) || (name_counts && has_name(rule, name))))
            return true;
    }
    return false;
}

bool network_allows_host(const struct network_policy *policy, const char *host, uint16_t port)
{
    struct in6_addr address;
    struct in_addr short_address;
    if (network_read_address(host, &address))
        return allows(policy, NULL, &address, port);
    if (inet_aton(host, &short_address)) {
        address = mapped(short_address);
        return allows(policy, NULL, &address, port);
    }
    /* Only the answer can tell whether a name lies in a range. */
    for (size_t i = 0; i < policy->rules.count; i++) {
        const struct network_rule *rule = &policy->rules.items[i];
        if (has_port(rule, port) && (rule->is_range || has_name(rule, host)))
            return true;
    }
    return false;
}

bool network_allows_peer(const struct network_policy *policy, const char *host,
                         const struct sockaddr *peer)
{
    if (peer->sa_family == AF_INET6) {
        const struct sockaddr_in6 *v6 = (const void *)peer;
        return allows(policy, host, &v6->sin6_addr, ntohs(v6->sin6_port));
    }
    if (peer->sa_family != AF_INET)
        return false;
    const struct sockaddr_in *v4 = (const void *)peer;
    struct in6_addr address = mapped(v4->sin_addr);
    return allows(policy, host, &address, ntohs(v4->sin_port));
}

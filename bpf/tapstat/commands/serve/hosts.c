/* Reads the names of --allow-host and of Host headers in the same way, and compares them. */
#include "bpf/tapstat/commands/serve/hosts.h"

#include "probes/base/error.h"
#include "probes/base/text.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <string.h>

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789-_."

static bool is_ipv6_in_brackets(const char *name)
{
    char inner[INET6_ADDRSTRLEN] = "";
    size_t size = strlen(name);
    if (name[0] != '[' || name[size - 1] != ']' || size - 2 >= sizeof inner)
        return false;
    memcpy(inner, name + 1, size - 2);
    return inet_pton(AF_INET6, inner, &(struct in6_addr){0}) == 1;
}

/* In lower case, without a port or a final dot. False if it is neither a name nor an address. */
static bool read_name(const char *text, size_t size, char name[static MAX_HOST_BYTES + 1])
{
    size = text_trim(&text, size);
    size_t port = size;
    while (port > 0 && isdigit((unsigned char)text[port - 1]))
        port--;
    if (port > 0 && text[port - 1] == ':')
        size = port - 1;
    if (size > 0 && text[size - 1] == '.')
        size--;
    if (size == 0 || size > MAX_HOST_BYTES)
        return false;
    for (size_t i = 0; i < size; i++)
        name[i] = (char)tolower((unsigned char)text[i]);
    name[size] = '\0';
    return strspn(name, NAME_CHARACTERS) == size || is_ipv6_in_brackets(name);
}

tapvm_error *hosts_add(struct hosts *hosts, const char *list)
{
    for (;; list++) {
        size_t size = strcspn(list, ",");
        if (hosts->count == MAX_HOSTS)
            return usage_error("the limit is %d names", MAX_HOSTS);
        if (!read_name(list, size, hosts->names[hosts->count]))
            return usage_error("'%.*s' is not a host name; write one such as "
                               "stats.example.com, with no scheme, path or wildcard",
                               (int)size, list);
        hosts->count++;
        list += size;
        if (!*list)
            return NULL;
    }
}

bool hosts_allow(const struct hosts *hosts, const char *header)
{
    char name[MAX_HOST_BYTES + 1];
    if (!read_name(header, strlen(header), name))
        return false;
    for (size_t i = 0; i < hosts->count; i++)
        if (strcmp(name, hosts->names[i]) == 0)
            return true;
    return strcmp(name, "localhost") == 0 || is_ipv6_in_brackets(name) ||
           inet_pton(AF_INET, name, &(struct in_addr){0}) == 1;
}

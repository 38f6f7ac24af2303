/* ADDR:PORT as people type it, and a TCP socket that listens there. */
#include "probes/command/address.h"

#include "probes/base/error.h"
#include "probes/base/quantity.h"
#include "probes/base/text.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static bool parse_host(const char *text, size_t size, uint16_t port, struct address *address)
{
    char host[ADDRESS_TEXT_SIZE];
    size = text_trim(&text, size);
    if (size >= sizeof host)
        return false;
    if (size >= 2 && text[0] == '[' && text[size - 1] == ']') {
        snprintf(host, sizeof host, "%.*s", (int)size - 2, text + 1);
        address->v6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons(port)};
        return inet_pton(AF_INET6, host, &address->v6.sin6_addr) == 1;
    }
    snprintf(host, sizeof host, "%.*s", (int)size, text);
    address->v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port)};
    const char *numeric = text_is_word(text, size, "localhost") ? "127.0.0.1" : host;
    return inet_pton(AF_INET, numeric, &address->v4.sin_addr) == 1;
}

static bool parse_port(const char *text, uint16_t *port)
{
    uint64_t number = 0;
    tapvm_error *error = count_parse(text, &number);
    bool is_port = !error && number <= UINT16_MAX;
    tapvm_error_free(error);
    *port = (uint16_t)number;
    return is_port;
}

tapvm_error *address_parse(const char *text, struct address *address)
{
    const char *colon = strrchr(text, ':');
    uint16_t port;
    if (!colon)
        return usage_error("'%s' is not ADDR:PORT, such as 127.0.0.1:8080", text);
    if (!parse_port(colon + 1, &port))
        return usage_error("'%s' does not end with a port from 0 to 65535", text);
    if (!parse_host(text, (size_t)(colon - text), port, address))
        return usage_error("'%s' does not start with an IP address: write 127.0.0.1 or [::1] "
                           "for this host alone, or 0.0.0.0 for every network",
                           text);
    return NULL;
}

static bool is_v6(const struct address *address)
{
    return address->any.sa_family == AF_INET6;
}

uint16_t address_port(const struct address *address)
{
    return ntohs(is_v6(address) ? address->v6.sin6_port : address->v4.sin_port);
}

bool address_is_loopback(const struct address *address)
{
    const struct in6_addr *v6 = &address->v6.sin6_addr;
    if (is_v6(address) && !IN6_IS_ADDR_V4MAPPED(v6))
        return IN6_IS_ADDR_LOOPBACK(v6);
    in_addr_t v4 = is_v6(address) ? v6->s6_addr32[3] : address->v4.sin_addr.s_addr;
    return ntohl(v4) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

tapvm_error *address_listen(struct address *address, int *listener)
{
    char text[ADDRESS_TEXT_SIZE];
    address_text(address, text);
    socklen_t size = is_v6(address) ? sizeof address->v6 : sizeof address->v4;
    int on = 1;
    int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) < 0 ||
        bind(fd, &address->any, size) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, &address->any, &size) < 0) {
        tapvm_error *error = error_from_errno("cannot listen on %s", text);
        if (fd >= 0)
            close(fd);
        return error;
    }
    *listener = fd;
    return NULL;
}

char *address_text(const struct address *address, char text[static ADDRESS_TEXT_SIZE])
{
    char host[INET6_ADDRSTRLEN] = "";
    if (is_v6(address))
        inet_ntop(AF_INET6, &address->v6.sin6_addr, host, sizeof host);
    else
        inet_ntop(AF_INET, &address->v4.sin_addr, host, sizeof host);
    snprintf(text, ADDRESS_TEXT_SIZE, is_v6(address) ? "[%s]:%u" : "%s:%u", host,
             address_port(address));
    return text;
}

/* ADDR:PORT as people type it, and a TCP socket that listens there. */
#ifndef PROBES_COMMAND_ADDRESS_H
#define PROBES_COMMAND_ADDRESS_H

#include <tapvm/base.h>

#include <netinet/in.h>

struct address {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    };
};

/*
 * "127.0.0.1:8080", "[::1]:8080" or "localhost:8080". No other name is looked up, and the address
 * is never implied. Port 0 asks for any free port.
 */
tapvm_error *address_parse(const char *text, struct address *address);

uint16_t address_port(const struct address *address);
bool address_is_loopback(const struct address *address);

/* Gives a blocking, close-on-exec socket, and stores the port that it got in `address`. */
tapvm_error *address_listen(struct address *address, int *listener);

#define ADDRESS_TEXT_SIZE (INET6_ADDRSTRLEN + sizeof "[]:65535")

/* In the form that address_parse reads. Returns `text`. */
char *address_text(const struct address *address, char text[static ADDRESS_TEXT_SIZE]);

#endif

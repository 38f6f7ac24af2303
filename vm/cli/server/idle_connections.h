/*
 * Accepts connections, and holds those that are between requests, which need no thread. Any number
 * of threads may wait here, and each client that has something to say goes to one of them.
 */
#ifndef VM_CLI_SERVER_IDLE_CONNECTIONS_H
#define VM_CLI_SERVER_IDLE_CONNECTIONS_H

#include "vm/cli/server/client_connection.h"

#include <pthread.h>
#include <sys/queue.h>

struct client {
    struct client_connection *connection;
    int socket; /* the connection owns it */
    uint64_t deadline_ns;
    LIST_ENTRY(client) link;
};

struct idle_connections {
    struct connection_commons commons;
    int listener, events;
    uint32_t most_clients;
    atomic_uint client_count; /* idle or not */

    pthread_mutex_t lock; /* guards the list and its deadlines; no other is taken under it */
    LIST_HEAD(, client) clients;
};

tapvm_error *idle_connections_open(struct idle_connections *idle, int listener,
                                   const char *authority);
void idle_connections_close(struct idle_connections *idle);

/*
 * Waits for a client, and gives epoll's events for it, or 0 after a signal. If the client is NULL,
 * a new one has come, and the caller must accept it.
 */
uint32_t idle_connections_take(struct idle_connections *idle, struct client **client);
void idle_connections_accept(struct idle_connections *idle);
/* Takes it back, or ends it if its connection is over. */
void idle_connections_give(struct idle_connections *idle, struct client *client);
void idle_connections_end(struct idle_connections *idle, struct client *client);

/* Hangs up on those whose time is up, or on all once the server stops. Gives the next deadline. */
uint64_t idle_connections_expire(struct idle_connections *idle, uint64_t time_ns);

#endif

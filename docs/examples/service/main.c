/*
 * An HTTP service for WASI: one thread serves many connections with poll. A WASI program cannot
 * open a port, so it is given a listener:
 *
 *     tapvm run --listen 127.0.0.1:8080 service.wasm
 */
#include "http.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>
#include <wasi/api.h>

enum {
    MAX_CONNECTIONS = 4096,
    IDLE_LIMIT_S = 60,
    TICK_MS = 1000,
};

struct connection {
    int socket;
    time_t last_active;
    size_t sent; /* of the exchange's output */
    struct exchange exchange;
};

static struct connection *connections[MAX_CONNECTIONS];
static size_t connection_count;

/* It follows the directories, if the service was given any. */
static int find_listener(void)
{
    __wasi_fdstat_t status;
    for (int descriptor = 3; __wasi_fd_fdstat_get(descriptor, &status) == 0; descriptor++) {
        if (status.fs_filetype == __WASI_FILETYPE_SOCKET_STREAM)
            return descriptor;
    }
    return -1;
}

/* False when there is no room for more. Clients then wait in the kernel's queue. */
static bool accept_connections(int listener, time_t now)
{
    while (connection_count < MAX_CONNECTIONS) {
        __wasi_fd_t socket;
        __wasi_errno_t error = __wasi_sock_accept(listener, __WASI_FDFLAGS_NONBLOCK, &socket);
        if (error)
            return error == __WASI_ERRNO_AGAIN || error == __WASI_ERRNO_CONNABORTED;
        struct connection *connection = calloc(1, sizeof *connection);
        if (!connection) {
            close(socket);
            return false;
        }
        connection->socket = socket;
        connection->last_active = now;
        connections[connection_count++] = connection;
    }
    return false;
}

static bool has_output(const struct connection *connection)
{
    return connection->sent < connection->exchange.output_size;
}

/* Answers all that a ready connection has asked, as far as it will take it. False at its end. */
static bool serve_connection(struct connection *connection)
{
    struct exchange *exchange = &connection->exchange;
    if (!has_output(connection)) {
        ssize_t count = recv(connection->socket, exchange->input + exchange->input_size,
                             sizeof exchange->input - exchange->input_size, 0);
        if (count <= 0)
            return count < 0 && errno == EAGAIN;
        exchange->input_size += (size_t)count;
    }
    for (;;) {
        while (has_output(connection)) {
            ssize_t count = send(connection->socket, exchange->output + connection->sent,
                                 exchange->output_size - connection->sent, 0);
            if (count < 0)
                return errno == EAGAIN;
            connection->sent += (size_t)count;
        }
        if (exchange->is_last)
            return false;
        if (!handle_request(exchange))
            return true;
        connection->sent = 0;
    }
}

static void serve_connections(const struct pollfd *polled, time_t now)
{
    size_t kept = 0;
    for (size_t i = 0; i < connection_count; i++) {
        struct connection *connection = connections[i];
        if (polled[i].revents)
            connection->last_active = now;
        if (polled[i].revents ? serve_connection(connection)
                              : now - connection->last_active < IDLE_LIMIT_S) {
            connections[kept++] = connection;
        } else {
            close(connection->socket);
            free(connection);
        }
    }
    connection_count = kept;
}

int main(void)
{
    int listener = find_listener();
    if (listener < 0 || fcntl(listener, F_SETFL, O_NONBLOCK) != 0) {
        fputs("service: no listener; run it with --listen ADDR:PORT\n", stderr);
        return 2;
    }
    static struct pollfd polled[MAX_CONNECTIONS + 1];
    bool has_room = true;
    for (;;) {
        size_t count = connection_count;
        for (size_t i = 0; i < count; i++)
            polled[i] = (struct pollfd){connections[i]->socket,
                                        has_output(connections[i]) ? POLLOUT : POLLIN, 0};
        /* Without room a waiting client would wake it at once, so it skips the listener a round. */
        polled[count] = (struct pollfd){has_room ? listener : -1, POLLIN, 0};
        if (poll(polled, count + 1, count || !has_room ? TICK_MS : -1) < 0) {
            perror("service: poll");
            return 1;
        }
        struct timespec now;
        clock_gettime(CLOCK_MONOTONIC, &now);
        serve_connections(polled, now.tv_sec);
        has_room = !polled[count].revents || accept_connections(listener, now.tv_sec);
    }
}

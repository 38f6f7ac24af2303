/*
 * Each socket is armed for one event, so only the thread that gets the event may free its client.
 * Any other that wants a client gone shuts its socket, which makes such an event.
 */
#include "vm/cli/server/idle_connections.h"

#include "probes/base/error.h"
#include "vm/cli/server/libmicrohttpd.h"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

#define MOST_CONNECTIONS 1024
/* Its socket and its daemon's epoll, and as many again for the guests. */
#define DESCRIPTORS_FOR_CONNECTION 4
#define ACCEPT_RETRY_NS (20 * NS_PER_MS)

static uint32_t connections_that_fit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return MOST_CONNECTIONS;
    struct rlimit raised = {.rlim_cur = limit.rlim_max, .rlim_max = limit.rlim_max};
    rlim_t most = setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised.rlim_cur : limit.rlim_cur;
    return (uint32_t)MIN(most / DESCRIPTORS_FOR_CONNECTION, MOST_CONNECTIONS);
}

/* A NULL client stands for the listener. */
static bool arm(const struct idle_connections *idle, int operation, struct client *client)
{
    struct epoll_event event = {.events = EPOLLIN | EPOLLRDHUP | EPOLLONESHOT, .data.ptr = client};
    return epoll_ctl(idle->events, operation, client ? client->socket : idle->listener, &event) ==
           0;
}

tapvm_error *idle_connections_open(struct idle_connections *idle, int listener,
                                   const char *authority)
{
    *idle = (struct idle_connections){.commons.authority = authority,
                                      .listener = listener,
                                      .most_clients = connections_that_fit(),
                                      .lock = PTHREAD_MUTEX_INITIALIZER};
    idle->events = epoll_create1(EPOLL_CLOEXEC);
    if (idle->events >= 0 && fcntl(listener, F_SETFL, O_NONBLOCK) == 0 &&
        arm(idle, EPOLL_CTL_ADD, NULL))
        return NULL;
    tapvm_error *error = error_from_errno("cannot wait for connections");
    idle_connections_close(idle);
    return error;
}

void idle_connections_close(struct idle_connections *idle)
{
    if (idle->events >= 0)
        close(idle->events);
}

void idle_connections_end(struct idle_connections *idle, struct client *client)
{
    connection_close(client->connection);
    free(client);
    idle->client_count--;
}

static void unlist(struct idle_connections *idle, struct client *client)
{
    pthread_mutex_lock(&idle->lock);
    LIST_REMOVE(client, link);
    pthread_mutex_unlock(&idle->lock);
}

static void keep(struct idle_connections *idle, int operation, struct client *client)
{
    client->deadline_ns = connection_idle_deadline(client->connection);
    if (client->deadline_ns > now_ns()) {
        pthread_mutex_lock(&idle->lock);
        LIST_INSERT_HEAD(&idle->clients, client, link);
        pthread_mutex_unlock(&idle->lock);
        if (arm(idle, operation, client))
            return;
        unlist(idle, client);
    }
    idle_connections_end(idle, client);
}

void idle_connections_give(struct idle_connections *idle, struct client *client)
{
    keep(idle, EPOLL_CTL_MOD, client);
}

static void admit(struct idle_connections *idle, int socket, const struct address *peer)
{
    struct client *client =
        ++idle->client_count <= idle->most_clients ? malloc(sizeof *client) : NULL;
    if (client) {
        *client = (struct client){.connection = connection_open(&idle->commons, socket, peer),
                                  .socket = socket};
    } else {
        socket_refuse(socket, MHD_HTTP_SERVICE_UNAVAILABLE);
        close(socket);
    }
    if (client && client->connection) {
        keep(idle, EPOLL_CTL_ADD, client);
        return;
    }
    free(client);
    idle->client_count--;
}

void idle_connections_accept(struct idle_connections *idle)
{
    struct address peer;
    socklen_t size = sizeof peer;
    int socket = accept4(idle->listener, &peer.any, &size, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (socket < 0 && (errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == ENOBUFS))
        sleep_ns(ACCEPT_RETRY_NS);
    if (socket >= 0)
        admit(idle, socket, &peer);
    if (!idle->commons.is_stopping)
        arm(idle, EPOLL_CTL_MOD, NULL);
}

uint32_t idle_connections_take(struct idle_connections *idle, struct client **client)
{
    struct epoll_event event;
    if (epoll_wait(idle->events, &event, 1, -1) != 1)
        return 0;
    *client = event.data.ptr;
    if (*client)
        unlist(idle, *client);
    return event.events;
}

uint64_t idle_connections_expire(struct idle_connections *idle, uint64_t time_ns)
{
    uint64_t next_ns = UINT64_MAX;
    pthread_mutex_lock(&idle->lock);
    for (struct client *each = LIST_FIRST(&idle->clients); each; each = LIST_NEXT(each, link)) {
        char byte;
        if (each->deadline_ns > time_ns && !idle->commons.is_stopping)
            next_ns = MIN(next_ns, each->deadline_ns);
        /* One that has spoken is about to be taken. */
        else if (recv(each->socket, &byte, 1, MSG_PEEK) < 0)
            shutdown(each->socket, SHUT_RD);
    }
    pthread_mutex_unlock(&idle->lock);
    return next_ns;
}

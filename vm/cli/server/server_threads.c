/*
 * Spare threads wait in accept, and the last one to get a connection starts another. The main
 * thread only waits for signals and deadlines.
 */
#include "vm/cli/server/server_threads.h"

#include "probes/base/clock.h"
#include "probes/base/error.h"
#include "vm/cli/server/libmicrohttpd.h"

#include <signal.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <sys/resource.h>
#include <unistd.h>

#define WAKE_SIGNAL SIGALRM
/* A wake can come just before the wait that it should end. */
#define REPEAT_NS (20 * NS_PER_MS)
/* One request to stop often arrives twice, as when both a terminal and a parent pass it on. */
#define SECOND_REQUEST_NS NS_PER_S
#define MOST_SPARE_THREADS 16
#define THREAD_STACK_BYTES ((size_t)8 << 20)
/* Its socket and its daemon's epoll, and as many again for the guests. */
#define DESCRIPTORS_FOR_CONNECTION 4

struct server_thread {
    struct server *server;
    pthread_t thread;
    struct running_guest running;
    atomic_bool is_between_requests;
    LIST_ENTRY(server_thread) link;
};

struct server {
    struct request_handler *handler;
    struct connection_commons commons;
    int listener;
    uint32_t most_connections;

    pthread_mutex_t lock; /* guards the rest, and is taken before that of a running guest */
    LIST_HEAD(, server_thread) threads;
    uint32_t spare_count, connection_count;
    struct server_thread *ended; /* the last to end; the next to end joins it */
};

static sigset_t ending_signals;

static void on_wake(int number)
{
    (void)number;
}

void server_claim_signals(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    sigemptyset(&ending_signals);
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        /* What the parent ignores, as nohup does, stays ignored. */
        struct sigaction inherited;
        if (sigaction(numbers[i], NULL, &inherited) == 0 && inherited.sa_handler != SIG_IGN)
            sigaddset(&ending_signals, numbers[i]);
    }
    pthread_sigmask(SIG_SETMASK, &ending_signals, NULL);
    /* Without SA_RESTART, so that it ends a blocking call. */
    sigaction(WAKE_SIGNAL, &(struct sigaction){.sa_handler = on_wake}, NULL);
    (void)signal(SIGPIPE, SIG_IGN);
}

static void *run_thread(void *data);

/* With the lock held. Returns 0 or an error number. */
static int start_thread(struct server *server)
{
    struct server_thread *new = malloc(sizeof *new);
    if (!new)
        return ENOMEM;
    *new = (struct server_thread){.server = server, .running.lock = PTHREAD_MUTEX_INITIALIZER};
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, THREAD_STACK_BYTES);
    int error = pthread_create(&new->thread, &attributes, run_thread, new);
    pthread_attr_destroy(&attributes);
    if (error) {
        free(new);
        return error;
    }
    LIST_INSERT_HEAD(&server->threads, new, link);
    server->spare_count++;
    return 0;
}

static void join_thread(struct server_thread *ended)
{
    if (ended)
        pthread_join(ended->thread, NULL);
    free(ended);
}

/* One thread always stays spare, to refuse what comes. */
static bool admit(struct server *server)
{
    pthread_mutex_lock(&server->lock);
    bool is_admitted = server->connection_count < server->most_connections &&
                       (server->spare_count > 1 || start_thread(server) == 0);
    server->spare_count -= is_admitted;
    server->connection_count += is_admitted;
    pthread_mutex_unlock(&server->lock);
    return is_admitted;
}

/* Returns whether the thread is still needed. */
static bool dismiss(struct server *server)
{
    pthread_mutex_lock(&server->lock);
    server->connection_count--;
    bool is_needed = server->spare_count < MOST_SPARE_THREADS;
    server->spare_count += is_needed;
    pthread_mutex_unlock(&server->lock);
    return is_needed;
}

static void serve_connection(struct server_thread *self, int socket, const struct address *peer)
{
    struct client_connection *connection = connection_open(&self->server->commons, socket, peer);
    if (!connection)
        return;
    for (;;) {
        self->is_between_requests = true;
        struct exchange *exchange = connection_next_request(connection);
        self->is_between_requests = false;
        if (!exchange)
            break;
        handle_request(self->server->handler, &self->running, exchange);
    }
    connection_close(connection);
}

/* Returns whether the thread is still needed. */
static bool accept_one(struct server_thread *self)
{
    struct address peer;
    socklen_t size = sizeof peer;
    int socket = accept4(self->server->listener, &peer.any, &size, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (socket < 0) {
        if (errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == ENOBUFS)
            sleep_ns(REPEAT_NS);
        return true;
    }
    if (!admit(self->server)) {
        socket_refuse(socket, MHD_HTTP_SERVICE_UNAVAILABLE);
        recv(socket, NULL, INT_MAX, MSG_TRUNC);
        close(socket);
        return true;
    }
    serve_connection(self, socket, &peer);
    return dismiss(self->server);
}

static void *run_thread(void *data)
{
    struct server_thread *self = data;
    struct server *server = self->server;
    while (!server->commons.is_stopping && accept_one(self))
        continue;
    pthread_mutex_lock(&server->lock);
    LIST_REMOVE(self, link);
    struct server_thread *earlier = server->ended;
    server->ended = self;
    pthread_mutex_unlock(&server->lock);
    join_thread(earlier);
    return NULL;
}

/* Returns how long it may sleep: a guest that starts meanwhile has a later deadline. 0 at the end.
 */
static uint64_t supervise(struct server *server)
{
    bool is_stopping = server->commons.is_stopping;
    uint64_t delay_ns = is_stopping ? REPEAT_NS : server->handler->timeout_ns, time_ns = now_ns();
    pthread_mutex_lock(&server->lock);
    for (struct server_thread *each = LIST_FIRST(&server->threads); each;
         each = LIST_NEXT(each, link)) {
        uint64_t deadline_ns = running_guest_check(&each->running, time_ns);
        if (deadline_ns <= time_ns || (is_stopping && each->is_between_requests))
            pthread_kill(each->thread, WAKE_SIGNAL);
        delay_ns = MIN(delay_ns, deadline_ns <= time_ns ? REPEAT_NS : deadline_ns - time_ns);
    }
    bool is_over = LIST_EMPTY(&server->threads);
    pthread_mutex_unlock(&server->lock);
    return is_over ? 0 : MAX(delay_ns, NS_PER_MS);
}

static uint32_t connections_that_fit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return MOST_CONNECTIONS;
    struct rlimit raised = {.rlim_cur = limit.rlim_max, .rlim_max = limit.rlim_max};
    rlim_t most = setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised.rlim_cur : limit.rlim_cur;
    return (uint32_t)MIN(most / DESCRIPTORS_FOR_CONNECTION, MOST_CONNECTIONS);
}

tapvm_error *server_run(struct request_handler *handler, int listener, const char *authority)
{
    struct server server = {.handler = handler,
                            .commons.authority = authority,
                            .listener = listener,
                            .most_connections = connections_that_fit(),
                            .lock = PTHREAD_MUTEX_INITIALIZER};
    pthread_mutex_lock(&server.lock);
    int error = start_thread(&server);
    pthread_mutex_unlock(&server.lock);
    if (error) {
        errno = error;
        return error_from_errno("cannot start a thread");
    }
    for (uint64_t delay_ns, stopped_ns = 0; (delay_ns = supervise(&server));) {
        struct timespec delay = timespec_from_ns(delay_ns);
        int number = sigtimedwait(&ending_signals, NULL, &delay);
        if (number > 0 && !atomic_exchange(&server.commons.is_stopping, true)) {
            stopped_ns = now_ns();
            shutdown(listener, SHUT_RDWR);
        } else if (number > 0 && now_ns() - stopped_ns > SECOND_REQUEST_NS) {
            _exit(128 + number);
        }
    }
    join_thread(server.ended);
    return NULL;
}

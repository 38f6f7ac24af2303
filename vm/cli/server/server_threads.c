/*
 * Threads take turns to wait for clients, as leader and followers do. One that has answered a
 * request takes the next that is ready, so a busy server seldom sleeps or switches threads. The
 * last to stop waiting first calls a spare thread to take its place, so no guest holds up another
 * connection. The main thread only waits for signals and deadlines.
 */
#include "vm/cli/server/server_threads.h"

#include "probes/base/clock.h"
#include "probes/base/error.h"
#include "vm/cli/server/idle_connections.h"
#include "vm/cli/server/libmicrohttpd.h"

#include <sched.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <unistd.h>

#define WAKE_SIGNAL SIGALRM
/* A wake can come just before the wait that it should end. */
#define REPEAT_NS (20 * NS_PER_MS)
/* One request to stop often arrives twice, as when both a terminal and a parent pass it on. */
#define SECOND_REQUEST_NS NS_PER_S
#define MOST_SPARE_THREADS 16
#define THREAD_STACK_BYTES ((size_t)8 << 20)

struct server_thread {
    struct server *server;
    pthread_t thread;
    struct running_guest running;
    LIST_ENTRY(server_thread) link;
};

struct server {
    struct request_handler *handler;
    struct idle_connections idle;
    uint32_t most_waiting;

    pthread_mutex_t lock; /* guards the rest, and is taken before that of a running guest */
    LIST_HEAD(, server_thread) threads;
    uint32_t waiting_count; /* for clients, or called to that */
    uint32_t spare_count, call_count;
    pthread_cond_t has_call;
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
    server->waiting_count++;
    return 0;
}

static void join_thread(struct server_thread *ended)
{
    if (ended)
        pthread_join(ended->thread, NULL);
    free(ended);
}

/* Returns whether another thread waits for clients in its place. */
static bool leave_post(struct server *server)
{
    pthread_mutex_lock(&server->lock);
    bool calls = --server->waiting_count == 0 && server->spare_count > 0;
    server->spare_count -= calls;
    server->call_count += calls;
    server->waiting_count += calls;
    bool is_relieved = server->waiting_count > 0 || start_thread(server) == 0;
    pthread_mutex_unlock(&server->lock);
    if (calls)
        pthread_cond_signal(&server->has_call);
    return is_relieved;
}

static bool is_finished(const struct server *server)
{
    return server->idle.commons.is_stopping && server->idle.client_count == 0;
}

/* Returns whether the thread is still needed. */
static bool return_to_post(struct server *server)
{
    pthread_mutex_lock(&server->lock);
    bool is_needed = true;
    if (server->waiting_count < server->most_waiting) {
        server->waiting_count++;
    } else if (server->spare_count < MOST_SPARE_THREADS) {
        server->spare_count++;
        while (!server->call_count && !is_finished(server))
            pthread_cond_wait(&server->has_call, &server->lock);
        is_needed = server->call_count > 0;
        server->call_count -= is_needed;
        server->spare_count -= !is_needed;
    } else {
        is_needed = false;
    }
    pthread_mutex_unlock(&server->lock);
    return is_needed;
}

static void serve_client(struct server_thread *self, struct client *client, uint32_t events)
{
    struct server *server = self->server;
    bool is_relieved = leave_post(server);
    if (!client) {
        idle_connections_accept(&server->idle);
    } else if (is_relieved) {
        for (struct exchange *exchange;
             (exchange = connection_next_request(client->connection, events)); events = 0)
            handle_request(server->handler, &self->running, exchange);
        idle_connections_give(&server->idle, client);
    } else {
        if (!(events & EPOLLRDHUP))
            socket_refuse(client->socket, MHD_HTTP_SERVICE_UNAVAILABLE);
        idle_connections_end(&server->idle, client);
    }
}

static void *run_thread(void *data)
{
    struct server_thread *self = data;
    struct server *server = self->server;
    bool is_at_post = true;
    while (is_at_post && !is_finished(server)) {
        struct client *client;
        uint32_t events = idle_connections_take(&server->idle, &client);
        if (!events)
            continue;
        serve_client(self, client, events);
        is_at_post = return_to_post(server);
    }
    pthread_mutex_lock(&server->lock);
    server->waiting_count -= is_at_post;
    LIST_REMOVE(self, link);
    struct server_thread *earlier = server->ended;
    server->ended = self;
    pthread_mutex_unlock(&server->lock);
    join_thread(earlier);
    return NULL;
}

/* Returns how long it may sleep: whatever starts meanwhile has a later deadline. 0 at the end. */
static uint64_t supervise(struct server *server)
{
    uint64_t time_ns = now_ns(), next_ns = idle_connections_expire(&server->idle, time_ns);
    uint64_t delay_ns =
        server->idle.commons.is_stopping ? REPEAT_NS : MIN(server->handler->timeout_ns, HEAD_NS);
    delay_ns = MIN(delay_ns, next_ns - time_ns);
    pthread_mutex_lock(&server->lock);
    for (struct server_thread *each = LIST_FIRST(&server->threads); each;
         each = LIST_NEXT(each, link)) {
        uint64_t deadline_ns = running_guest_check(&each->running, time_ns);
        if (deadline_ns <= time_ns || is_finished(server))
            pthread_kill(each->thread, WAKE_SIGNAL);
        delay_ns = MIN(delay_ns, deadline_ns <= time_ns ? REPEAT_NS : deadline_ns - time_ns);
    }
    if (is_finished(server))
        pthread_cond_broadcast(&server->has_call);
    bool is_over = LIST_EMPTY(&server->threads);
    pthread_mutex_unlock(&server->lock);
    return is_over ? 0 : MAX(delay_ns, NS_PER_MS);
}

/* With more, each new request would wake one. With only one, each would call a spare thread. */
static uint32_t threads_to_wait(void)
{
    cpu_set_t cores;
    int count = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 0;
    return (uint32_t)MIN(MAX(count, 2), MOST_SPARE_THREADS);
}

tapvm_error *server_run(struct request_handler *handler, int listener, const char *authority)
{
    struct server server = {.handler = handler,
                            .most_waiting = threads_to_wait(),
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .has_call = PTHREAD_COND_INITIALIZER};
    tapvm_error *error = idle_connections_open(&server.idle, listener, authority);
    if (error)
        return error;
    pthread_mutex_lock(&server.lock);
    errno = start_thread(&server);
    if (errno)
        error = error_from_errno("cannot start a thread");
    pthread_mutex_unlock(&server.lock);
    for (uint64_t delay_ns, stopped_ns = 0; (delay_ns = supervise(&server));) {
        struct timespec delay = timespec_from_ns(delay_ns);
        int number = sigtimedwait(&ending_signals, NULL, &delay);
        if (number > 0 && !atomic_exchange(&server.idle.commons.is_stopping, true)) {
            stopped_ns = now_ns();
            shutdown(listener, SHUT_RDWR);
        } else if (number > 0 && now_ns() - stopped_ns > SECOND_REQUEST_NS) {
            _exit(128 + number);
        }
    }
    join_thread(server.ended);
    idle_connections_close(&server.idle);
    return error;
}

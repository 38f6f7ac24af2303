/* Admits tracers and answers them, without ever waiting for one. */
#include "probes/live/requests/control_sessions.h"

#include "probes/base/clock.h"
#include "probes/base/error.h"
#include "probes/control/packet.h"
#include "probes/control/protocol.h"
#include "probes/live/engines/engines.h"
#include "probes/live/engines/selections.h"
#include "probes/live/requests/goroutine_requests.h"
#include "probes/live/requests/request_table.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/socket.h>
#include <unistd.h>

/* The watcher rests after serving, so that a flood of requests cannot keep the lock taken. */
#define REST_NS 200000

/* A host may close descriptors that it does not own, and reuse their numbers. */
struct endpoint {
    int descriptor;
    uint64_t inode; /* 0 when there is none */
};

/* Tracers read this from outside. Only the note refers to it by name, and LTO cannot see that. */
volatile struct control_anchor control_anchor
    __attribute__((used)) = {.version = CONTROL_VERSION, .descriptor = -1};

#define QUOTE(text) #text
#define NUMBER_TEXT(macro) QUOTE(macro)

// clang-format off
__asm__(".pushsection .note.tapvm, \"a\", @note\n"
        ".balign 4\n"
        ".long 2f - 1f, 8, " NUMBER_TEXT(CONTROL_NOTE_TYPE) "\n"
        "1: .asciz \"" CONTROL_NOTE_NAME "\"\n"
        "2: .balign 4\n"
        ".quad control_anchor - .\n"
        ".popsection");
// clang-format on

/* Once the watcher runs, only it changes these. */
static struct endpoint door;
static struct endpoint tracers_door;
static struct endpoint sessions[CONTROL_MAX_SESSIONS];

/* By session. Written under the engines' lock; any thread reads the count. */
static struct wait {
    unsigned occasions, seconds;
} waits[CONTROL_MAX_SESSIONS];
static atomic_int awaited_count;
static bool is_sampler[CONTROL_MAX_SESSIONS];

/* Keeps clear of 0 to 2, which a process that started without them would hand to its guest. */
static struct endpoint adopt(int descriptor)
{
    if (descriptor <= STDERR_FILENO) {
        int low = descriptor;
        descriptor = fcntl(low, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
        close(low);
    }
    return (struct endpoint){descriptor, control_socket_inode(descriptor)};
}

static bool is_ours(const struct endpoint *endpoint)
{
    return endpoint->inode && control_socket_inode(endpoint->descriptor) == endpoint->inode;
}

static void release(struct endpoint *endpoint)
{
    if (is_ours(endpoint))
        close(endpoint->descriptor);
    endpoint->inode = 0;
}

static void close_door(void)
{
    control_anchor.descriptor = -1;
    release(&door);
    release(&tracers_door);
}

tapvm_error *sessions_open_door(void)
{
    if (is_ours(&door) && is_ours(&tracers_door))
        return NULL;
    close_door();
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) != 0)
        return error_from_errno("cannot make the control socket");
    door = adopt(pair[0]);
    tracers_door = adopt(pair[1]);
    control_anchor.inode = tracers_door.inode;
    control_anchor.descriptor = tracers_door.descriptor;
    return NULL;
}

static void set_wait(const struct endpoint *session, struct wait wait)
{
    awaited_count += !!wait.occasions - !!waits[session - sessions].occasions;
    int is_watcher = !!(wait.occasions & WAIT_FOR_MEMORIES);
    int was_watcher = !!(waits[session - sessions].occasions & WAIT_FOR_MEMORIES);
    if (is_watcher != was_watcher)
        engines_count_memory_watchers(is_watcher - was_watcher);
    waits[session - sessions] = wait;
}

void sessions_wait_for(const void *session, unsigned occasions, unsigned seconds)
{
    occasions |= waits[(const struct endpoint *)session - sessions].occasions;
    set_wait(session, (struct wait){occasions, seconds});
}

void sessions_set_sampler(const void *session, bool samples)
{
    bool *was = &is_sampler[(const struct endpoint *)session - sessions];
    engines_count_samplers(samples - *was);
    *was = samples;
}

bool sessions_may_linger(void)
{
    return awaited_count > 0;
}

void sessions_linger(enum wait_occasion occasion)
{
    uint64_t start_ns = now_ns();
    for (size_t i = 0; i < CONTROL_MAX_SESSIONS; i++) {
        struct endpoint session = sessions[i];
        uint64_t deadline_ns = start_ns + waits[i].seconds * NS_PER_S;
        bool is_awaited = waits[i].occasions & occasion && now_ns() < deadline_ns;
        int hold = is_awaited && is_ours(&session) ? control_knock(session.descriptor) : -1;
        if (hold < 0)
            continue;
        lock_release(&engines_lock, LOCK_LIVE);
        bool has_answered = control_wait(hold, deadline_ns);
        close(hold);
        lock_take(&engines_lock, LOCK_LIVE);
        if (!has_answered && sessions[i].inode == session.inode)
            set_wait(&sessions[i], (struct wait){0});
    }
}

static void end_session(struct endpoint *session)
{
    set_wait(session, (struct wait){0});
    sessions_set_sampler(session, false);
    release(session);
    selections_withdraw(session);
    goroutine_pages_drop(session);
    engines_mark_stale();
}

void sessions_close_all(void)
{
    close_door();
    for (size_t i = 0; i < CONTROL_MAX_SESSIONS; i++)
        if (sessions[i].inode)
            end_session(&sessions[i]);
}

/* Takes over the reply or the error, whichever is set. False if the tracer did not get it. */
static bool respond(int socket, const json_t *request, json_t *reply, tapvm_error *error)
{
    if (error)
        reply = json_pack("{ss}", "error", tapvm_error_message(error));
    tapvm_error_free(error);
    json_t *serial = json_object_get(request, "serial");
    if (!reply || (json_is_integer(serial) && json_object_set(reply, "serial", serial) != 0))
        error = error_out_of_memory();
    else
        error = control_send(socket, reply, CONTROL_MAX_REPLY_BYTES);
    bool sent = !error;
    tapvm_error_free(error);
    json_decref(reply);
    return sent;
}

static void admit(void)
{
    int socket = is_ours(&door) ? control_answer(door.descriptor) : -1;
    if (socket < 0) {
        if (!is_ours(&door) || (errno != EAGAIN && errno != EPROTO && errno != EMFILE)) {
            close_door();
            tapvm_error_free(sessions_open_door());
        }
        return;
    }
    for (size_t i = 0; i < CONTROL_MAX_SESSIONS; i++) {
        if (!sessions[i].inode) {
            sessions[i] = adopt(socket);
            return;
        }
    }
    respond(socket, NULL, NULL,
            tapvm_error_new(TAPVM_ERROR_LIMIT, "all %d sessions are taken; end another tracer",
                            CONTROL_MAX_SESSIONS));
    close(socket);
}

/* False when the session is over. A tracer that leaves its replies unread loses it. */
static bool answer(struct endpoint *session)
{
    if (!is_ours(session))
        return false;
    json_t *request;
    tapvm_error *error = control_receive(session->descriptor, CONTROL_MAX_REQUEST_BYTES, &request);
    if (error && tapvm_error_kind_of(error) == TAPVM_ERROR_SYSTEM) {
        tapvm_error_free(error);
        return false;
    }
    if (!error && !request)
        return true;
    /* A reply, not a request: two sessions that are ends of one pair would talk for ever. */
    if (json_object_get(request, "error")) {
        json_decref(request);
        return false;
    }
    json_t *reply = NULL;
    if (!error)
        error = requests_answer(session, request, &reply);
    bool sent = respond(session->descriptor, request, reply, error);
    json_decref(request);
    return sent;
}

static void serve(struct endpoint *endpoint)
{
    lock_take(&engines_lock, LOCK_LIVE);
    if (endpoint == &door) {
        admit();
    } else if (!answer(endpoint)) {
        end_session(endpoint);
        engines_sync();
    }
    lock_release(&engines_lock, LOCK_LIVE);
}

void sessions_serve(uint64_t deadline_ns)
{
    struct endpoint *endpoints[CONTROL_MAX_SESSIONS + 1];
    struct pollfd states[CONTROL_MAX_SESSIONS + 1];
    nfds_t count = 0;
    /* The door is last, so that sessions that have ended make room first. */
    for (size_t i = 0; i <= CONTROL_MAX_SESSIONS; i++) {
        struct endpoint *endpoint = i < CONTROL_MAX_SESSIONS ? &sessions[i] : &door;
        if (endpoint->inode) {
            endpoints[count] = endpoint;
            states[count++] = (struct pollfd){.fd = endpoint->descriptor, .events = POLLIN};
        }
    }
    uint64_t now = now_ns();
    struct timespec left = timespec_from_ns(deadline_ns > now ? deadline_ns - now : 0);
    int ready = ppoll(states, count, &left, NULL);
    if (ready == 0)
        return;
    for (nfds_t i = 0; i < count; i++)
        if (states[i].revents)
            serve(endpoints[i]);
    struct timespec rest = ready < 0 ? left : timespec_from_ns(REST_NS);
    nanosleep(&rest, NULL);
}

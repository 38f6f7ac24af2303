/* The control protocol's packets and the launch handshake, on socket pairs of the test's own. */
#include "probes/base/array.h"
#include "probes/base/clock.h"
#include "probes/control/client.h"
#include "probes/control/launch.h"
#include "probes/control/packet.h"

#include <errno.h>
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#define PATIENCE_NS (60 * NS_PER_S)
/* A handshake that waited this long would be ended by the alarm. */
#define FOR_EVER_NS (3600 * NS_PER_S)

static int ours, theirs;

static int open_pair(void **state)
{
    (void)state;
    int pair[2] = {-1, -1};
    int result = socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair);
    ours = pair[0];
    theirs = pair[1];
    return result;
}

static int close_pair(void **state)
{
    (void)state;
    close(ours);
    close(theirs);
    return 0;
}

static void expect_error(tapvm_error *error, tapvm_error_kind kind, const char *words)
{
    assert_non_null(error);
    assert_int_equal(tapvm_error_kind_of(error), kind);
    if (!strstr(tapvm_error_message(error), words))
        fail_msg("'%s' lacks '%s'", tapvm_error_message(error), words);
    tapvm_error_free(error);
}

static void send_text(const char *text)
{
    assert_int_equal(send(theirs, text, strlen(text), 0), strlen(text));
}

static void a_message_arrives_whole_with_its_version(void **state)
{
    (void)state;
    json_t *sent = json_pack("{ss}", "request", "flush");
    json_t *received;
    assert_null(control_send(theirs, sent, 100));
    assert_null(control_receive(ours, 100, &received));
    assert_true(json_equal(sent, received));
    assert_int_equal(json_integer_value(json_object_get(received, "version")), CONTROL_VERSION);
    json_decref(sent);
    json_decref(received);

    assert_null(control_receive(ours, 100, &received));
    assert_null(received);
}

static void a_bad_message_is_refused_and_the_next_is_read(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        tapvm_error_kind kind;
        const char *words;
    } cases[] = {
        {"{\"version\":1", TAPVM_ERROR_MALFORMED, "not JSON"},
        {"{\"version\":1,\"a\":\"\xff\"}", TAPVM_ERROR_MALFORMED, "not JSON"},
        {"{\"version\":1,\"version\":1}", TAPVM_ERROR_MALFORMED, "not JSON"},
        {"[1]", TAPVM_ERROR_MALFORMED, "no version"},
        {"{\"version\":\"1\"}", TAPVM_ERROR_MALFORMED, "no version"},
        {"{\"version\":2}", TAPVM_ERROR_UNSUPPORTED, "version 2 met version 1"},
        {"{\"version\":1,\"a\":\"0123456789abcdef\"}", TAPVM_ERROR_LIMIT, "limit of 32"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_t *message;
        send_text(cases[i].text);
        send_text("{\"version\":1}");
        expect_error(control_receive(ours, 32, &message), cases[i].kind, cases[i].words);
        assert_null(message);
        assert_null(control_receive(ours, 32, &message));
        assert_non_null(message);
        json_decref(message);
    }
}

static void sending_fails_rather_than_blocks_or_signals(void **state)
{
    (void)state;
    json_t *message = json_object();
    expect_error(control_send(ours, message, 4), TAPVM_ERROR_LIMIT, "limit of 4");
    tapvm_error *error;
    while (!(error = control_send(ours, message, 100)))
        continue;
    expect_error(error, TAPVM_ERROR_SYSTEM, strerror(EAGAIN));
    shutdown(theirs, SHUT_RDWR);
    expect_error(control_send(ours, message, 100), TAPVM_ERROR_SYSTEM, strerror(EPIPE));
    json_decref(message);
    expect_error(control_receive(ours, 100, &message), TAPVM_ERROR_SYSTEM, "closed");
}

static void a_late_reply_is_not_taken_for_the_next(void **state)
{
    (void)state;
    struct control_client client = {.socket = ours};
    json_t *reply;
    expect_error(control_call(&client, "flush", NULL, NS_PER_MS, &reply), TAPVM_ERROR_LIMIT,
                 "did not answer");
    send_text("{\"version\":1,\"serial\":1,\"sequence\":10}");
    send_text("{\"version\":1,\"serial\":2,\"sequence\":20}");
    assert_null(control_call(&client, "flush", NULL, PATIENCE_NS, &reply));
    assert_int_equal(json_integer_value(json_object_get(reply, "sequence")), 20);
    json_decref(reply);
}

static void a_refusal_is_printable(void **state)
{
    (void)state;
    struct control_client client = {.socket = ours};
    send_text("{\"version\":1,\"error\":\"\\u001b[2J\"}");
    expect_error(control_call(&client, "flush", NULL, PATIENCE_NS, NULL), TAPVM_ERROR_USAGE,
                 "\\x1b[2J");
}

static void only_a_knock_opens_the_door(void **state)
{
    (void)state;
    assert_true(control_answer(ours) < 0 && errno == EAGAIN);
    send_text("hello");
    assert_true(control_answer(ours) < 0 && errno == EPROTO);
    send_text("");
    assert_true(control_answer(ours) < 0 && errno == EPROTO);

    int session = control_knock(theirs);
    int admitted = control_answer(ours);
    assert_int_equal(control_socket_maker(admitted), getpid());
    close(session);
    assert_true(control_wait(admitted, now_ns() + PATIENCE_NS));
    close(admitted);

    shutdown(theirs, SHUT_RDWR);
    assert_true(control_answer(ours) < 0 && errno == EPIPE);
}

/* Sends the knock's words with `count` copies of a descriptor. */
static void knock_with(int descriptor, size_t count)
{
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(4 * sizeof(int))];
    } rights = {.header = {CMSG_LEN(count * sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
    for (size_t i = 0; i < count; i++)
        memcpy(CMSG_DATA(&rights.header) + i * sizeof(int), &descriptor, sizeof(int));
    struct iovec body = {"tapvm", sizeof "tapvm"};
    struct msghdr packet = {.msg_iov = &body,
                            .msg_iovlen = 1,
                            .msg_control = &rights,
                            .msg_controllen = CMSG_SPACE(count * sizeof(int))};
    assert_int_equal(sendmsg(theirs, &packet, 0), sizeof "tapvm");
}

static void descriptors_that_come_with_a_bad_knock_are_closed(void **state)
{
    (void)state;
    for (size_t count = 1; count <= 4; count++) {
        int ends[2];
        assert_int_equal(pipe2(ends, O_NONBLOCK), 0);
        knock_with(ends[1], count);
        close(ends[1]);
        assert_true(control_answer(ours) < 0 && errno == EPROTO);
        char byte;
        assert_int_equal(read(ends[0], &byte, 1), 0);
        close(ends[0]);
    }
}

static struct launch open_launch(void)
{
    struct launch launch;
    assert_null(launch_open(&launch));
    assert_int_equal(setenv(LAUNCH_VARIABLE, launch.value, 1), 0);
    return launch;
}

static void each_launched_process_waits_until_it_is_released(void **state)
{
    (void)state;
    struct launch launch = open_launch();
    for (int i = 0; i < 3; i++) {
        if (fork() == 0) {
            launch_announce(FOR_EVER_NS);
            _exit(0);
        }
    }
    close(launch.inherited);
    for (int i = 0; i < 3; i++) {
        pid_t pid = 0;
        assert_true(control_wait(launch.listener, now_ns() + PATIENCE_NS));
        int hold = launch_accept(&launch, &pid);
        assert_true(hold >= 0);
        assert_false(control_wait(hold, now_ns() + 20 * NS_PER_MS));
        close(hold);
        assert_int_equal(waitpid(pid, NULL, 0), pid);
    }
    pid_t none;
    assert_true(launch_accept(&launch, &none) < 0 && errno == EPIPE);
    close(launch.listener);
}

static void a_tracer_that_is_stuck_or_dead_does_not_hold_the_vm(void **state)
{
    (void)state;
    struct launch launch = open_launch();
    launch_announce(NS_PER_MS);
    assert_true(control_wait(launch.listener, now_ns() + PATIENCE_NS));
    close(launch.listener);
    launch_announce(FOR_EVER_NS);
    close(launch.inherited);
}

static void a_socket_that_reuses_the_number_is_not_written_to(void **state)
{
    (void)state;
    struct launch launch = open_launch();
    assert_int_equal(dup2(theirs, launch.inherited), launch.inherited);
    launch_announce(NS_PER_MS);
    assert_true(control_answer(ours) < 0 && errno == EAGAIN);
    close(launch.inherited);
    close(launch.listener);
}

static void a_process_without_a_vm_is_named_as_such(void **state)
{
    (void)state;
    struct control_client client;
    expect_error(control_connect(getpid(), &client), TAPVM_ERROR_UNSUPPORTED, "is not a tapvm");
    expect_error(control_connect(INT_MAX, &client), TAPVM_ERROR_SYSTEM, "there is no process");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, open_pair, close_pair)

int main(void)
{
    alarm(300);
    const struct CMUnitTest tests[] = {
        TEST(a_message_arrives_whole_with_its_version),
        TEST(a_bad_message_is_refused_and_the_next_is_read),
        TEST(sending_fails_rather_than_blocks_or_signals),
        TEST(a_late_reply_is_not_taken_for_the_next),
        TEST(a_refusal_is_printable),
        TEST(only_a_knock_opens_the_door),
        TEST(descriptors_that_come_with_a_bad_knock_are_closed),
        TEST(each_launched_process_waits_until_it_is_released),
        TEST(a_tracer_that_is_stuck_or_dead_does_not_hold_the_vm),
        TEST(a_socket_that_reuses_the_number_is_not_written_to),
        TEST(a_process_without_a_vm_is_named_as_such),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

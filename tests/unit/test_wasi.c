/* What WASI promises an embedder: its signals and descriptors stay its own. */
#include "tests/unit/support/wat.h"
#include "vm/wasi/descriptors.h"
#include "vm/wasi/guest_path.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <tapvm/wasi.h>
#include <unistd.h>

#include <cmocka.h>

enum {
    WASI_EBADF = 8,
    WASI_EFBIG = 22,
    WASI_EPIPE = 64,
};

/* Each export takes a descriptor, and returns WASI's error number. They move one byte. */
static const char guest_text[] =
    "(module"
    "  (type $move (func (param i32 i32 i32 i32) (result i32)))"
    "  (import \"wasi_snapshot_preview1\" \"fd_read\" (func $read (type $move)))"
    "  (import \"wasi_snapshot_preview1\" \"fd_write\" (func $write (type $move)))"
    "  (import \"wasi_snapshot_preview1\" \"fd_close\" (func $close (param i32) (result i32)))"
    "  (memory 1) (data (i32.const 0) \"\\10\\00\\00\\00\\01\")"
    "  (func (export \"read\") (param i32) (result i32)"
    "    (call $read (local.get 0) (i32.const 0) (i32.const 1) (i32.const 8)))"
    "  (func (export \"write\") (param i32) (result i32)"
    "    (call $write (local.get 0) (i32.const 0) (i32.const 1) (i32.const 8)))"
    "  (func (export \"close\") (param i32) (result i32) (call $close (local.get 0))))";

struct guest {
    tapvm_engine *engine;
    tapvm_module *module;
    tapvm_store *store;
    tapvm_wasi *wasi;
    tapvm_instance *instance;
};

static int set_up(void **state)
{
    static struct guest guest;
    assert_no_error(tapvm_engine_new(NULL, &guest.engine));
    guest.module = wat_module(guest.engine, guest_text);
    assert_no_error(tapvm_store_new(guest.engine, NULL, &guest.store));
    assert_no_error(tapvm_wasi_new(&guest.wasi));
    assert_no_error(tapvm_wasi_define(guest.wasi, guest.store));
    assert_no_error(tapvm_instantiate(guest.store, guest.module, &guest.instance));
    *state = &guest;
    return 0;
}

static int tear_down(void **state)
{
    struct guest *guest = *state;
    tapvm_store_free(guest->store);
    tapvm_wasi_free(guest->wasi);
    tapvm_module_free(guest->module);
    tapvm_engine_free(guest->engine);
    return 0;
}

static tapvm_error *try_call(struct guest *guest, const char *name, int descriptor,
                             tapvm_value *result)
{
    tapvm_value argument = {.type = TAPVM_I32, .i32 = descriptor};
    return tapvm_call(tapvm_instance_function(guest->instance, name, strlen(name)), &argument, 1,
                      result, 1);
}

static int call(struct guest *guest, const char *name, int descriptor)
{
    tapvm_value result;
    assert_no_error(try_call(guest, name, descriptor, &result));
    return result.i32;
}

static void assert_error_kind(tapvm_error *error, tapvm_error_kind kind)
{
    assert_non_null(error);
    assert_int_equal(tapvm_error_kind_of(error), kind);
    tapvm_error_free(error);
}

static void a_new_context_has_no_descriptors(void **state)
{
    for (int descriptor = 0; descriptor < 4; descriptor++)
        assert_int_equal(call(*state, "write", descriptor), WASI_EBADF);
}

static void a_descriptor_that_the_guest_closes_stays_open_for_the_host(void **state)
{
    struct guest *guest = *state;
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    assert_no_error(tapvm_wasi_set_stdio(guest->wasi, -1, -1, ends[1]));
    assert_int_equal(call(guest, "close", 2), 0);
    assert_int_equal(call(guest, "write", 2), WASI_EBADF);
    assert_int_equal(close(ends[1]), 0);
    char byte;
    assert_int_equal(read(ends[0], &byte, 1), 0);
    close(ends[0]);
}

static void a_closed_pipe_or_socket_is_an_error_and_raises_no_signal(void **state)
{
    struct guest *guest = *state;
    signal(SIGPIPE, SIG_DFL);
    int pipe_ends[2], socket_ends[2];
    assert_int_equal(pipe(pipe_ends), 0);
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, socket_ends), 0);
    assert_no_error(tapvm_wasi_set_stdio(guest->wasi, -1, pipe_ends[1], socket_ends[1]));
    for (int i = 0; i < 2; i++) {
        close(pipe_ends[i]);
        close(socket_ends[i]);
    }
    assert_int_equal(call(guest, "write", 1), WASI_EPIPE);
    assert_int_equal(call(guest, "write", 2), WASI_EPIPE);
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    assert_false(sigismember(&blocked, SIGPIPE));
}

static void a_write_past_the_limit_on_file_size_is_an_error_and_raises_no_signal(void **state)
{
    struct guest *guest = *state;
    signal(SIGXFSZ, SIG_DFL);
    int file = memfd_create("output", MFD_CLOEXEC);
    assert_no_error(tapvm_wasi_set_stdio(guest->wasi, -1, file, -1));
    struct rlimit usual;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &usual), 0);
    /* Far above what the test's own output may have reached. */
    const off_t limit = (off_t)1 << 32;
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){limit, usual.rlim_max}), 0);
    tapvm_store *store;
    assert_no_error(tapvm_store_new(guest->engine, NULL, &store));
    assert_no_error(tapvm_wasi_define(guest->wasi, store));
    assert_no_error(tapvm_instantiate(store, guest->module, &guest->instance));
    assert_int_equal(lseek(file, limit - 1, SEEK_SET), limit - 1);
    assert_int_equal(call(guest, "write", 1), 0);
    assert_int_equal(call(guest, "write", 1), WASI_EFBIG);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &usual), 0);
    tapvm_store_free(store);
    close(file);
}

static void a_guests_path_is_cleaned_by_its_text(void **state)
{
    (void)state;
    static const char *const pairs[][2] = {
        {".", "."},          {"./", "."},           {"//", "/"},       {"/..", "/"},
        {"/a//x/.", "/a/x"}, {"./x/", "x"},         {"x/..", "."},     {"/a/b/../../..//c", "/c"},
        {"../..", "../.."},  {"x/../../y", "../y"}, {"../x/..", ".."}, {".x/.../..y", ".x/.../..y"},
    };
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        char *clean = guest_path_clean(pairs[i][0]);
        assert_string_equal(clean, pairs[i][1]);
        free(clean);
    }
}

/* Signals the guest's thread until the call is over. Midway it ends the wait in either way. */
struct disturber {
    pthread_t target;
    tapvm_store *store_to_interrupt;
    int pipe_to_write;
    atomic_bool call_is_over;
};

static void *disturb(void *data)
{
    struct disturber *disturber = data;
    for (int round = 0; !atomic_load(&disturber->call_is_over); round++) {
        if (round == 20 && disturber->store_to_interrupt)
            tapvm_store_interrupt(disturber->store_to_interrupt);
        else if (round == 20 && write(disturber->pipe_to_write, "x", 1) != 1)
            abort();
        pthread_kill(disturber->target, SIGUSR1);
        usleep(1000);
    }
    return NULL;
}

static void only_wake(int number)
{
    (void)number;
}

static tapvm_error *read_while_disturbed(struct guest *guest, bool interrupt, tapvm_value *result)
{
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    assert_no_error(tapvm_wasi_set_stdio(guest->wasi, ends[0], -1, -1));
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = only_wake}, NULL);
    struct disturber disturber = {pthread_self(), interrupt ? guest->store : NULL, ends[1], false};
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, disturb, &disturber), 0);
    tapvm_error *error = try_call(guest, "read", 0, result);
    atomic_store(&disturber.call_is_over, true);
    pthread_join(thread, NULL);
    close(ends[0]);
    close(ends[1]);
    return error;
}

static void the_hosts_signals_do_not_fail_a_blocked_read(void **state)
{
    tapvm_value result;
    assert_no_error(read_while_disturbed(*state, false, &result));
    assert_int_equal(result.i32, 0);
}

static void an_interrupt_and_a_signal_end_a_blocked_guest(void **state)
{
    tapvm_value result;
    assert_error_kind(read_while_disturbed(*state, true, &result), TAPVM_ERROR_KILLED);
}

static void what_a_guest_could_not_use_is_refused(void **state)
{
    tapvm_wasi *wasi = ((struct guest *)*state)->wasi;
    assert_error_kind(tapvm_wasi_set_variable(wasi, "", "x"), TAPVM_ERROR_USAGE);
    assert_error_kind(tapvm_wasi_set_variable(wasi, "A=B", "x"), TAPVM_ERROR_USAGE);
    assert_error_kind(tapvm_wasi_add_directory(wasi, ".", ""), TAPVM_ERROR_USAGE);
    assert_error_kind(tapvm_wasi_add_directory(wasi, "/dev/null", "/"), TAPVM_ERROR_SYSTEM);
    int idle = socket(AF_UNIX, SOCK_STREAM, 0);
    assert_error_kind(tapvm_wasi_add_listener(wasi, idle), TAPVM_ERROR_USAGE);
    close(idle);
}

static void arguments_stop_at_their_limit(void **state)
{
    tapvm_wasi *wasi = ((struct guest *)*state)->wasi;
    static char mebibyte[1 << 20];
    memset(mebibyte, 'x', sizeof mebibyte - 1);
    for (int i = 0; i < 64; i++)
        assert_no_error(tapvm_wasi_add_argument(wasi, mebibyte));
    assert_error_kind(tapvm_wasi_add_argument(wasi, ""), TAPVM_ERROR_LIMIT);
}

static void descriptors_stop_at_their_limit(void **state)
{
    (void)state;
    /* No such descriptor can be open, so the test is free of RLIMIT_NOFILE. */
    const struct wasi_descriptor unreal = {.host = INT_MAX};
    struct wasi_descriptors table = {0};
    uint32_t number;
    for (uint32_t expected = 3; expected < WASI_MAX_DESCRIPTORS; expected++) {
        assert_int_equal(descriptors_reserve(&table, &number), 0);
        assert_int_equal(number, expected);
        assert_int_equal(descriptors_put(&table, number, unreal), 0);
    }
    assert_int_equal(descriptors_reserve(&table, &number), EMFILE);
    descriptors_close(&table, 1000);
    assert_int_equal(descriptors_reserve(&table, &number), 0);
    assert_int_equal(number, 1000);
    descriptors_free(&table);
}

#define GUEST_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        GUEST_TEST(a_new_context_has_no_descriptors),
        GUEST_TEST(a_descriptor_that_the_guest_closes_stays_open_for_the_host),
        GUEST_TEST(a_closed_pipe_or_socket_is_an_error_and_raises_no_signal),
        GUEST_TEST(a_write_past_the_limit_on_file_size_is_an_error_and_raises_no_signal),
        cmocka_unit_test(a_guests_path_is_cleaned_by_its_text),
        GUEST_TEST(the_hosts_signals_do_not_fail_a_blocked_read),
        GUEST_TEST(an_interrupt_and_a_signal_end_a_blocked_guest),
        GUEST_TEST(what_a_guest_could_not_use_is_refused),
        GUEST_TEST(arguments_stop_at_their_limit),
        cmocka_unit_test(descriptors_stop_at_their_limit),
    };
    return cmocka_run_group_tests_name("wasi", tests, NULL, NULL);
}

/* Fails each allocation in turn, those of libc, libdw, jansson and LLVM included. */
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>
#include <tapvm/component.h>
#include <tapvm/probe.h>
#include <tapvm/tools.h>
#include <tapvm/wasi.h>

#include "tests/unit/support/child.h"
#include "tests/unit/support/wat.h"
#include "vm/decode/component/component_reading.h"
#include "vm/decode/module_reading.h"
#include "vm/llvm/library/llvm.h"

#define NOTHING_FAILED 3
#define LIBDW_BLOCK_BYTES 4000

/* Set before the scenario starts. */
static struct {
    unsigned number; /* of the allocation that fails, from 1 */
    bool is_lasting; /* all later ones fail too */
    bool on_other_threads;
} plan;

static __thread bool is_main_thread;
static atomic_bool is_armed;
static atomic_uint allocations;

/* AddressSanitizer allocates before it is ready to check anything. */
#define EARLY __attribute__((no_sanitize("address", "undefined")))
#define REPLACING EARLY __attribute__((visibility("default")))

static bool is_in_file(void *address, const char *file)
{
    struct dl_find_object image;
    return _dl_find_object(address, &image) == 0 && strstr(image.dlfo_link_map->l_name, file);
}

/*
 * The two failures that we cannot survive; see docs/limits.md. The loader exits when it has no
 * memory for a library's thread-local data, and libdw does not check its small tables.
 */
static bool is_spared(size_t size, void *caller)
{
    return is_in_file(caller, "/ld-linux") ||
           (is_in_file(caller, "/libdw") && size < LIBDW_BLOCK_BYTES);
}

/* A thread has no such name while libc, or a sanitizer, is still starting it. */
EARLY static bool is_library_thread(void)
{
    char name[16] = "";
    syscall(SYS_prctl, PR_GET_NAME, name);
    return strncmp(name, "tapvm-", strlen("tapvm-")) == 0;
}

EARLY static bool must_fail(size_t size, void *caller)
{
    if (!is_armed || !(plan.on_other_threads ? is_library_thread() : is_main_thread) ||
        is_spared(size, caller))
        return false;
    unsigned number = ++allocations;
    bool fails = number == plan.number || (plan.is_lasting && number > plan.number);
    if (fails)
        errno = ENOMEM;
    return fails;
}

__attribute__((weak)) void ignore_leak(const void *block) __asm__("__lsan_ignore_object");

/* Leaving libdw halfway loses its table. */
EARLY static void *excused(void *block, size_t size, void *caller)
{
    if (ignore_leak && is_armed && is_main_thread && block && is_spared(size, caller))
        ignore_leak(block);
    return block;
}

#define REPLACE(name, parameters, arguments)                                                       \
    void *libc_##name parameters __asm__("__libc_" #name);                                         \
    __attribute__((weak)) void *checked_##name parameters __asm__("__interceptor_" #name);         \
    REPLACING void *name parameters                                                                \
    {                                                                                              \
        void *caller = __builtin_return_address(0);                                                \
        if (must_fail(size, caller))                                                               \
            return NULL;                                                                           \
        return excused(checked_##name ? checked_##name arguments : libc_##name arguments, size,    \
                       caller);                                                                    \
    }

REPLACE(malloc, (size_t size), (size))
REPLACE(calloc, (size_t nmemb, size_t size), (nmemb, size))
REPLACE(realloc, (void *ptr, size_t size), (ptr, size))

REPLACING void *mmap(void *addr, size_t len, int prot, int flags, int fd, off_t offset)
{
    return must_fail(len, NULL) ? MAP_FAILED
                                : (void *)syscall(SYS_mmap, addr, len, prot, flags, fd, offset);
}

static const char GUEST[] =
    "__attribute__((import_module(\"wasi_snapshot_preview1\"))) int sched_yield(void);"
    "static int one(void) { return 1 + sched_yield(); }"
    "int (*volatile get)(void) = one;"
    "__attribute__((export_name(\"sum\"))) int sum(void) { return 41 + get(); }"
    "__attribute__((export_name(\"stray\"))) int stray(void) { return *(int *)-8; }";

static uint8_t *guest;
static size_t guest_bytes;

struct scenario {
    tapvm_tiering tiering;
    FILE *file;
    tapvm_engine *engine;
    tapvm_module *module;
    tapvm_store *store;
    tapvm_wasi *wasi;
    tapvm_instance *instance;
    tapvm_histogram *histogram;
    tapvm_printer *printer;
    tapvm_snapshot *snapshot;
};

/* True for no error. Any other must blame the system, and the compiler causes none. */
static bool went_well(tapvm_error *error)
{
    if (!error)
        return true;
    if (tapvm_error_kind_of(error) != TAPVM_ERROR_SYSTEM || plan.on_other_threads) {
        is_armed = false;
        assert_no_error(error);
    }
    tapvm_error_free(error);
    return false;
}

static bool load(struct scenario *s)
{
    tapvm_engine_options options = {.size = sizeof(options), .tiering = s->tiering};
    return went_well(tapvm_engine_new(&options, &s->engine)) &&
           went_well(tapvm_module_parse(s->engine, "guest", guest, guest_bytes, &s->module)) &&
           went_well(tapvm_store_new(s->engine, NULL, &s->store)) &&
           went_well(tapvm_wasi_new(&s->wasi)) &&
           went_well(tapvm_wasi_add_argument(s->wasi, "guest")) &&
           went_well(tapvm_wasi_set_variable(s->wasi, "A", "b")) &&
           went_well(tapvm_wasi_add_directory(s->wasi, ".", "/")) &&
           went_well(tapvm_wasi_define(s->wasi, s->store)) &&
           went_well(tapvm_instantiate(s->store, s->module, &s->instance));
}

static void run(const struct scenario *s)
{
    tapvm_value result;
    if (went_well(tapvm_call(tapvm_instance_function(s->instance, "sum", 3), NULL, 0, &result, 1)))
        assert_int_equal(result.i32, 42);
    tapvm_error *error =
        tapvm_call(tapvm_instance_function(s->instance, "stray", 5), NULL, 0, &result, 1);
    assert_non_null(error);
    if (tapvm_error_kind_of(error) == TAPVM_ERROR_TRAP)
        tapvm_error_free(error);
    else
        went_well(error);
}

static void trace(struct scenario *s)
{
    tapvm_instrumenter *instrumenter = tapvm_engine_instrumenter(s->engine);
    tapvm_histogram_options counting = {
        .size = sizeof(counting), .groups = "function,source", .filter = "s*y,one"};
    if (went_well(tapvm_histogram_attach(instrumenter, &counting, &s->histogram))) {
        run(s);
        if (went_well(tapvm_histogram_snapshot(s->histogram, &s->snapshot)))
            went_well(tapvm_snapshot_write(s->snapshot, s->file, TAPVM_FORMAT_TEXT, 0));
    }
    tapvm_printer_options printing = {
        .size = sizeof(printing), .file = s->file, .filter = "one", .format = TAPVM_FORMAT_JSON};
    went_well(tapvm_printer_attach(instrumenter, &printing, &s->printer));
    went_well(
        tapvm_prober_register_standard(instrumenter, tapvm_standard_tag(TAPVM_TAG_CALL), NULL));
    run(s);
}

static void release(struct scenario *s)
{
    went_well(tapvm_printer_detach(s->printer));
    tapvm_snapshot_free(s->snapshot);
    tapvm_histogram_detach(s->histogram);
    tapvm_store_free(s->store);
    tapvm_wasi_free(s->wasi);
    tapvm_module_free(s->module);
    tapvm_engine_free(s->engine);
}

static void play(void *tiering)
{
    struct scenario s = {.tiering = *(tapvm_tiering *)tiering, .file = fopen("/dev/null", "w")};
    is_main_thread = true;
    is_armed = true;
    if (load(&s)) {
        run(&s);
        trace(&s);
    }
    release(&s);
    is_armed = false;
    (void)fclose(s.file);
    int status = allocations < plan.number ? NOTHING_FAILED : 0;
    /* An escape from LLVM leaks, so only exit's leak check is left out there. */
    if (plan.on_other_threads)
        _exit(status);
    exit(status);
}

/* Returns how many allocations the scenario has, or with growing steps somewhat more. */
static unsigned fail_within(void (*scenario)(void *data), void *data, unsigned growth_percent)
{
    for (plan.number = 1;; plan.number += 1 + plan.number * growth_percent / 100) {
        int status = status_of_child(scenario, data);
        if (status == W_EXITCODE(NOTHING_FAILED, 0))
            return plan.number - 1;
        if (status != 0)
            fail_msg("failing allocation %u gave the wait status 0x%x", plan.number, status);
    }
}

static unsigned fail_in_turn(tapvm_tiering tiering, unsigned growth_percent)
{
    return fail_within(play, &tiering, growth_percent);
}

static unsigned sampling(unsigned growth_percent)
{
    return getenv("EVERY_ALLOCATION") ? 0 : growth_percent;
}

static void any_one_failure_gives_an_error_or_the_right_result(void **state)
{
    (void)state;
    plan.is_lasting = plan.on_other_threads = false;
    unsigned count = fail_in_turn(TAPVM_TIERING_INTERPRETED, 0);
    print_message("%u allocations\n", count);
    assert_true(count > 100);
}

static void so_does_memory_that_runs_out_for_good(void **state)
{
    (void)state;
    plan.is_lasting = true;
    plan.on_other_threads = false;
    assert_true(fail_in_turn(TAPVM_TIERING_INTERPRETED, sampling(2)) > 100);
}

static void a_compiler_without_memory_never_disturbs_the_guest(void **state)
{
    (void)state;
    assert_null(llvm_open());
    plan.is_lasting = false;
    plan.on_other_threads = true;
    assert_true(fail_in_turn(TAPVM_TIERING_COMPILED, sampling(15)) > 100);
}

static void decode_component(void *path)
{
    uint8_t *bytes;
    size_t size;
    assert_no_error(wasm_file_read(path, &bytes, &size));
    struct wasm_component *component = NULL;
    is_main_thread = true;
    is_armed = true;
    if (went_well(wasm_component_parse("guest", bytes, size, &component)))
        assert_true(component->steps.count > 0);
    wasm_component_free(component);
    is_armed = false;
    free(bytes);
    exit(allocations < plan.number ? NOTHING_FAILED : 0);
}

static void a_component_is_decoded_or_memory_is_blamed(void **state)
{
    (void)state;
    plan.is_lasting = plan.on_other_threads = false;
    assert_true(fail_within(decode_component, "tests/fuzz/corpus/component/linking", sampling(3)) >
                100);
    assert_true(
        fail_within(decode_component, "tests/fuzz/corpus/component/resources", sampling(3)) > 100);
}

static void run_component(void *path)
{
    tapvm_engine *engine;
    tapvm_store *store;
    tapvm_wasi *wasi;
    tapvm_component *component = NULL;
    assert_no_error(tapvm_engine_new(&(tapvm_engine_options){.size = sizeof(tapvm_engine_options),
                                                             .tiering = TAPVM_TIERING_INTERPRETED},
                                     &engine));
    assert_no_error(tapvm_store_new(engine, NULL, &store));
    assert_no_error(tapvm_wasi_new(&wasi));
    assert_no_error(tapvm_wasi_add_argument(wasi, "command"));
    is_main_thread = true;
    is_armed = true;
    if (went_well(tapvm_component_load(engine, path, NULL, &component)))
        went_well(tapvm_component_run(component, store, wasi));
    is_armed = false;
    tapvm_store_free(store);
    tapvm_wasi_free(wasi);
    tapvm_component_free(component);
    tapvm_engine_free(engine);
    exit(allocations < plan.number ? NOTHING_FAILED : 0);
}

static void a_component_runs_or_memory_is_blamed(void **state)
{
    (void)state;
    plan.is_lasting = plan.on_other_threads = false;
    assert_true(fail_within(run_component, "tests/fuzz/corpus/component/command", sampling(3)) >
                100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_one_failure_gives_an_error_or_the_right_result),
        cmocka_unit_test(so_does_memory_that_runs_out_for_good),
        cmocka_unit_test(a_compiler_without_memory_never_disturbs_the_guest),
        cmocka_unit_test(a_component_is_decoded_or_memory_is_blamed),
        cmocka_unit_test(a_component_runs_or_memory_is_blamed),
    };
    guest = c_bytes(GUEST, "-g", &guest_bytes);
    return cmocka_run_group_tests(tests, NULL, NULL);
}

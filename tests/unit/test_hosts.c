/* What a host does to its process: signal handlers, forks and exits. Each host is a fresh child. */
#include <dlfcn.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>
#include <xmmintrin.h>

#include <cmocka.h>
#include <tapvm/tools.h>
#include <tapvm/tracer.h>

#include "tests/unit/support/binary.h"
#include "tests/unit/support/child.h"
#include "tests/unit/support/wat.h"
#include "vm/code/arena.h"
#include "vm/llvm/library/escape.h"
#include "vm/llvm/library/llvm.h"
#include "vm/state/engine.h"

#define HOLD_MICROSECONDS 50000

static const char GUEST[] =
    "(module (import \"host\" \"act\" (func $act)) (memory 1)"
    "  (func (export \"answer\") (result i32) (call $act) (i32.const 42))"
    "  (func (export \"other\") (result i32) (i32.const 42))"
    "  (func (export \"stray\") (result i32) (i32.load (i32.const 65536)))"
    "  (func $deep (export \"deep\") (result i32) (i32.eqz (call $deep)))"
    "  (global $tiny (mut f32) (f32.const 0x54p-149))"
    "  (func $halve (result i32)"
    "    (i32.reinterpret_f32 (f32.div (global.get $tiny) (f32.const 2.01))))"
    "  (func (export \"halve\") (result i32)"
    "    (i32.and (call $halve) (block (result i32) (call $act) (call $halve)))))";

static struct {
    tapvm_engine *engine;
    tapvm_module *module;
    tapvm_instance *instance;
    void (*act)(void); /* what the guest's import does */
    char warning[ESCAPE_TEXT_SIZE];
    sem_t is_ready;
} host;

static tapvm_error *act(void *data, tapvm_instance *caller, const tapvm_value *arguments,
                        tapvm_value *results)
{
    (void)data, (void)caller, (void)arguments, (void)results;
    if (host.act)
        host.act();
    return NULL;
}

static void note_warning(void *data, const char *message)
{
    (void)data;
    strncpy(host.warning, message, sizeof(host.warning) - 1);
}

static tapvm_instance *instantiate(tapvm_module *module)
{
    tapvm_store *store = NULL;
    tapvm_instance *instance = NULL;
    assert_no_error(tapvm_store_new(host.engine, NULL, &store));
    assert_no_error(tapvm_store_define_function(store, "host", "act", "->", act, NULL));
    assert_no_error(tapvm_instantiate(store, module, &instance));
    return instance;
}

static void start_host(tapvm_tiering tiering)
{
    tapvm_engine_options options = {
        .size = sizeof(options), .tiering = tiering, .on_warning = note_warning};
    sem_init(&host.is_ready, 0, 0);
    assert_no_error(tapvm_engine_new(&options, &host.engine));
    host.module = wat_module(host.engine, GUEST);
    host.instance = instantiate(host.module);
}

static tapvm_tracer *attach(tapvm_tracer_options options)
{
    tapvm_tracer *tracer = NULL;
    options.size = sizeof(options);
    assert_no_error(tapvm_tracer_attach(tapvm_engine_instrumenter(host.engine), &options, &tracer));
    return tracer;
}

/* `trap` is part of the message, or NULL for a call that returns. */
static void expect_call(tapvm_instance *instance, const char *name, const char *trap)
{
    tapvm_value result;
    tapvm_error *error =
        tapvm_call(tapvm_instance_function(instance, name, strlen(name)), NULL, 0, &result, 1);
    if (trap) {
        assert_true(error && strstr(tapvm_error_message(error), trap));
        tapvm_error_free(error);
    } else {
        assert_no_error(error);
        assert_int_equal(result.i32, 42);
    }
}

static void expect_in_each_tier(void (*body)(void *tiering), int signal)
{
    tapvm_tiering tierings[] = {TAPVM_TIERING_INTERPRETED, TAPVM_TIERING_COMPILED};
    for (size_t i = 0; i < COUNT_OF(tierings); i++)
        assert_int_equal(status_of_child(body, &tierings[i]) & ~WCOREFLAG, signal);
}

/* Signals */

static volatile sig_atomic_t host_faults;
static struct sigaction replaced_action;

/* As a garbage collector's write barrier does. */
static void open_page(int number, siginfo_t *info, void *context)
{
    (void)number, (void)context;
    host_faults++;
    mprotect(info->si_addr, PAGE_BYTES, PROT_READ | PROT_WRITE);
}

static void touch_closed_page(void)
{
    *(volatile char *)mmap(NULL, PAGE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 1;
}

static void handle_faults(void (*handler)(int, siginfo_t *, void *))
{
    struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO};
    sigaction(SIGSEGV, &action, &replaced_action);
}

static void host_with_earlier_handler(void *tiering)
{
    handle_faults(open_page);
    start_host(*(tapvm_tiering *)tiering);
    expect_call(host.instance, "stray", "out of bounds");
    expect_call(host.instance, "deep", "stack exhausted");
    assert_int_equal(host_faults, 0);
    touch_closed_page();
    host.act = touch_closed_page;
    expect_call(host.instance, "answer", NULL);
    expect_call(host.instance, "stray", "out of bounds");
    assert_int_equal(host_faults, 2);
}

static void an_earlier_handler_gets_the_hosts_faults_and_none_of_the_guests(void **state)
{
    (void)state;
    expect_in_each_tier(host_with_earlier_handler, 0);
}

static void count_and_pass_on(int number, siginfo_t *info, void *context)
{
    host_faults++;
    replaced_action.sa_sigaction(number, info, context);
}

static void host_with_later_handler(void *tiering)
{
    start_host(*(tapvm_tiering *)tiering);
    handle_faults(count_and_pass_on);
    expect_call(host.instance, "stray", "out of bounds");
    expect_call(host.instance, "stray", "out of bounds");
    assert_int_equal(host_faults, 2);
}

static void a_later_handler_that_passes_faults_on_leaves_traps_working(void **state)
{
    (void)state;
    expect_in_each_tier(host_with_later_handler, 0);
}

static void read_past_guest_memory(void)
{
    size_t size;
    const volatile uint8_t *memory = tapvm_instance_memory(host.instance, &size);
    (void)memory[size];
}

static void host_with_a_bug(void *tiering)
{
    start_host(*(tapvm_tiering *)tiering);
    host.act = read_past_guest_memory;
    expect_call(host.instance, "answer", "out of bounds");
}

static void a_host_functions_own_fault_is_a_crash_and_not_a_trap(void **state)
{
    (void)state;
    expect_in_each_tier(host_with_a_bug, SIGSEGV);
}

/* As a crash reporter does: it returns, and leaves the second fault to the default action. */
static void report_crash(int number)
{
    sigset_t blocked;
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    if (host_faults++ || !sigismember(&blocked, number) || !sigismember(&blocked, SIGUSR1))
        _exit(1);
}

static void host_with_crash_reporter(void *tiering)
{
    struct sigaction action = {.sa_handler = report_crash, .sa_flags = SA_RESETHAND};
    sigaddset(&action.sa_mask, SIGUSR1);
    sigaction(SIGSEGV, &action, NULL);
    start_host(*(tapvm_tiering *)tiering);
    touch_closed_page();
}

static void an_earlier_handler_keeps_its_mask_and_may_ask_to_run_only_once(void **state)
{
    (void)state;
    expect_in_each_tier(host_with_crash_reporter, SIGSEGV);
}

static void host_that_ignores_the_signal(void *tiering)
{
    (void)signal(SIGSEGV, SIG_IGN);
    start_host(*(tapvm_tiering *)tiering);
    kill(getpid(), SIGSEGV);
    expect_call(host.instance, "stray", "out of bounds");
}

static void an_ignored_signal_that_is_sent_leaves_traps_working(void **state)
{
    (void)state;
    expect_in_each_tier(host_that_ignores_the_signal, 0);
}

/* Threads with little stack */

static void start_thread(void *(*run)(void *), pthread_t *thread)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, (size_t)256 << 10);
    assert_int_equal(pthread_create(thread, &attributes, run, NULL), 0);
}

static void call_guest_again(void)
{
    tapvm_value result;
    tapvm_error *error = tapvm_call(
        tapvm_instance_function(host.instance, "answer", strlen("answer")), NULL, 0, &result, 1);
    if (error)
        note_warning(NULL, tapvm_error_message(error));
    tapvm_error_free(error);
}

static void *recurse(void *unused)
{
    expect_call(host.instance, "deep", "stack exhausted");
    host.act = call_guest_again;
    expect_call(host.instance, "answer", NULL);
    assert_non_null(strstr(host.warning, "stack exhausted"));
    return unused;
}

static void host_with_small_stack(void *tiering)
{
    start_host(*(tapvm_tiering *)tiering);
    pthread_t thread;
    start_thread(recurse, &thread);
    pthread_join(thread, NULL);
}

static void endless_recursion_is_a_trap_on_a_small_stack_and_through_the_host(void **state)
{
    (void)state;
    expect_in_each_tier(host_with_small_stack, 0);
}

/* Floating-point modes */

#define FAST_MATH_MODE (_MM_FLUSH_ZERO_ON | 0x40 | _MM_ROUND_DOWN | _MM_MASK_MASK)

static unsigned float_mode(void)
{
    return _mm_getcsr() & ~(unsigned)_MM_EXCEPT_MASK;
}

static void set_fast_math(void)
{
    _mm_setcsr(FAST_MATH_MODE);
}

static void expect_fast_math(void)
{
    assert_int_equal(float_mode(), FAST_MATH_MODE);
}

static void host_with_fast_math(void *tiering)
{
    start_host(*(tapvm_tiering *)tiering);
    host.act = set_fast_math;
    expect_call(host.instance, "halve", NULL);
    expect_fast_math();
    host.act = expect_fast_math;
    expect_call(host.instance, "halve", NULL);
    expect_call(host.instance, "stray", "out of bounds");
    expect_fast_math();
    _mm_setcsr(0); /* every exception is a signal */
    host.act = NULL;
    expect_call(host.instance, "halve", NULL);
    _exit(0);
}

static void the_guest_has_standard_floats_and_the_host_keeps_its_own_mode(void **state)
{
    (void)state;
    expect_in_each_tier(host_with_fast_math, 0);
}

/* Forks */

static void count_calls(void *calls, const tapvm_counts *counts)
{
    *(uint64_t *)calls += counts->calls;
}

/* Ends with _exit, since the leak checker would look for the parent's threads. */
static void use_everything(void *unused)
{
    (void)unused;
    uint64_t calls = 0;
    host.act = NULL;
    expect_call(host.instance, "stray", "out of bounds");
    tapvm_tracer *tracer = attach((tapvm_tracer_options){.on_counts = count_calls, .data = &calls});
    expect_call(host.instance, "answer", NULL);
    tapvm_tracer_detach(tracer);
    assert_int_equal(calls, 1);
    tapvm_store_free(tapvm_instance_store(host.instance));
    uintptr_t start, end;
    arena_range(&start, &end);
    _exit(0);
}

static void fork_beside(void *(*other_thread)(void *), int times)
{
    pthread_t thread;
    start_thread(other_thread, &thread);
    sem_wait(&host.is_ready);
    while (times-- > 0)
        assert_int_equal(status_of_child(use_everything, NULL), 0);
    _exit(0);
}

static void linger(void)
{
    sem_post(&host.is_ready);
    usleep(HOLD_MICROSECONDS);
}

static void *hold_engine_lock(void *unused)
{
    engine_lock(host.engine);
    linger();
    engine_unlock(host.engine);
    return unused;
}

/* The queue's lock is held during this event. */
static void linger_when_queued(void *data, const tapvm_compilation *event)
{
    (void)data;
    if (event->event == TAPVM_COMPILE_QUEUED && (uint32_t)tapvm_function_id(event->function) == 2)
        linger();
}

static void *hold_queue_lock(void *unused)
{
    attach((tapvm_tracer_options){.on_compilation = linger_when_queued});
    expect_call(instantiate(host.module), "other", NULL);
    return unused;
}

static void *keep_arena_busy(void *unused)
{
    static const uint8_t code[PAGE_BYTES];
    sem_post(&host.is_ready);
    for (const uint8_t *placed; (placed = arena_add(code, sizeof(code)));)
        arena_remove(placed, sizeof(code));
    return unused;
}

static void block_for_ever(void)
{
    sem_post(&host.is_ready);
    pause();
}

static void *stay_in_host_call(void *unused)
{
    host.act = block_for_ever;
    expect_call(instantiate(host.module), "answer", NULL);
    return unused;
}

static void *keep_trapping(void *unused)
{
    sem_post(&host.is_ready);
    for (tapvm_instance *instance; (instance = instantiate(host.module));) {
        expect_call(instance, "stray", "out of bounds");
        tapvm_store_free(tapvm_instance_store(instance));
    }
    return unused;
}

static void *keep_taking_snapshots(void *unused)
{
    tapvm_histogram *histogram;
    assert_null(tapvm_histogram_attach(tapvm_engine_instrumenter(host.engine), NULL, &histogram));
    expect_call(instantiate(host.module), "answer", NULL);
    sem_post(&host.is_ready);
    for (tapvm_snapshot *snapshot; !tapvm_histogram_snapshot(histogram, &snapshot);)
        tapvm_snapshot_free(snapshot);
    return unused;
}

struct forking {
    void *(*other_thread)(void *);
    int times;
};

static void forking_host(void *data)
{
    const struct forking *forking = data;
    start_host(TAPVM_TIERING_COMPILED);
    expect_call(host.instance, "answer", NULL);
    fork_beside(forking->other_thread, forking->times);
}

static void a_forked_child_goes_on_whatever_another_thread_was_doing(void **state)
{
    (void)state;
    struct forking cases[] = {{hold_engine_lock, 1}, {hold_queue_lock, 1},
                              {keep_arena_busy, 20}, {stay_in_host_call, 1},
                              {keep_trapping, 20},   {keep_taking_snapshots, 20}};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (status_of_child(forking_host, &cases[i]) != 0)
            fail_msg("case %zu failed", i);
}

static void call_other(void *unused)
{
    (void)unused;
    expect_call(host.instance, "other", NULL);
    _exit(0);
}

static void fork_and_call_other(void)
{
    assert_int_equal(status_of_child(call_other, NULL), 0);
}

static void host_that_forks_under_a_guest(void *tiering)
{
    start_host(*(tapvm_tiering *)tiering);
    host.act = fork_and_call_other;
    expect_call(host.instance, "answer", NULL);
}

static void a_child_forked_in_a_host_function_can_call_its_guest(void **state)
{
    (void)state;
    expect_in_each_tier(host_that_forks_under_a_guest, 0);
}

/* LLVM */

/* A start function that keeps LLVM busy for many seconds. */
static tapvm_module *slow_module(void)
{
    binary module = {0}, section = {0}, body = {0};
    put_preamble(&module);
    PUT_LITERAL(&module, "\1\4\1\x60\0\0"
                         "\3\2\1\0"
                         "\5\3\1\0\1"
                         "\10\1\0");
    put_unsigned(&body, 0);
    for (int i = 0; i < 50000; i++) /* (if (i32.load (i32.const 0)) (then (call 0))) */
        PUT_LITERAL(&body, "\x41\0\x28\2\0\4\x40\x10\0\x0b");
    put_opcode(&body, OP_END);
    put_unsigned(&section, 1);
    put_sized(&section, &body);
    put_section(&module, SECTION_CODE, &section);
    tapvm_module *parsed = NULL;
    assert_no_error(tapvm_module_parse(host.engine, "slow", module.items, module.count, &parsed));
    free(module.items);
    return parsed;
}

static void *run_slow_module(void *unused)
{
    instantiate(slow_module());
    pause();
    return unused;
}

static void note_start(void *data, const tapvm_compilation *event)
{
    (void)data;
    if (event->event == TAPVM_COMPILE_START)
        sem_post(&host.is_ready);
}

static void do_nothing(void *unused)
{
    (void)unused;
}

static void start_host_with_llvm(void)
{
    setenv("TAPVM_FORCE_LEVEL_2", "1", 1);
    start_host(TAPVM_TIERING_COMPILED);
}

static void expect_that_llvm_was_left(void)
{
    char why[ESCAPE_TEXT_SIZE];
    struct sigaction action;
    sigaction(SIGBUS, NULL, &action);
    assert_ptr_equal(action.sa_sigaction, replaced_action.sa_sigaction);
    assert_false(escape_run(do_nothing, NULL, why));
}

static void host_that_exits(void *unused)
{
    (void)unused;
    assert_int_equal(atexit(expect_that_llvm_was_left), 0);
    start_host_with_llvm();
    sigaction(SIGBUS, NULL, &replaced_action);
    attach((tapvm_tracer_options){.on_compilation = note_start});
    pthread_t thread;
    start_thread(run_slow_module, &thread);
    sem_wait(&host.is_ready);
}

static void exit_cuts_a_compilation_short_and_runs_the_hosts_handlers(void **state)
{
    (void)state;
    assert_int_equal(status_of_child(host_that_exits, NULL), 0);
}

static void *exit_when_ready(void *unused)
{
    (void)unused;
    sem_wait(&host.is_ready);
    exit(0);
}

static void host_that_exits_on_another_thread(void *unused)
{
    (void)unused;
    assert_int_equal(atexit(expect_that_llvm_was_left), 0);
    start_host_with_llvm();
    sigaction(SIGBUS, NULL, &replaced_action);
    attach((tapvm_tracer_options){.on_compilation = note_start});
    pthread_t thread;
    start_thread(exit_when_ready, &thread);
    run_slow_module(NULL);
}

static void so_does_an_exit_from_another_thread(void **state)
{
    (void)state;
    assert_int_equal(status_of_child(host_that_exits_on_another_thread, NULL), 0);
}

static size_t exit_handlers_of_llvm;

/* In place of libc's, for the libraries of this program. */
__attribute__((visibility("default"))) int
register_exit_handler(void (*handler)(void *), void *object, void *library) __asm__("__cxa_atexit");

int register_exit_handler(void (*handler)(void *), void *object, void *library)
{
    exit_handlers_of_llvm += object != NULL; /* only C++ passes one */
    __typeof__(register_exit_handler) *next = dlsym(RTLD_NEXT, "__cxa_atexit");
    return next(handler, object, library);
}

static void host_that_counts_exit_handlers(void *unused)
{
    (void)unused;
    assert_null(llvm_open());
    size_t at_load = exit_handlers_of_llvm;
    assert_true(at_load > 0);
    start_host_with_llvm();
    expect_call(host.instance, "answer", NULL);
    assert_int_equal(exit_handlers_of_llvm, at_load);
}

static void compiling_registers_no_destructor_that_an_exit_could_run_first(void **state)
{
    (void)state;
    assert_int_equal(status_of_child(host_that_counts_exit_handlers, NULL), 0);
}

/* What the process's LLVM makes of a loop. */
static char *hosts_assembly(void)
{
    LLVMContextRef context = llvm.ContextCreate();
    LLVMModuleRef module = llvm.ModuleCreateWithNameInContext("host", context);
    LLVMValueRef function = llvm.AddFunction(
        module, "spin", llvm.FunctionType(llvm.VoidTypeInContext(context), NULL, 0, false));
    LLVMBuilderRef builder = llvm.CreateBuilderInContext(context);
    llvm.PositionBuilderAtEnd(builder, llvm.AppendBasicBlockInContext(context, function, ""));
    LLVMBasicBlockRef loop = llvm.AppendBasicBlockInContext(context, function, "");
    llvm.BuildBr(builder, loop);
    llvm.PositionBuilderAtEnd(builder, loop);
    llvm.BuildBr(builder, loop);
    char *message;
    LLVMMemoryBufferRef text;
    assert_false(llvm.TargetMachineEmitToMemoryBuffer(llvm_machine("x86-64"), module,
                                                      LLVMAssemblyFile, &message, &text));
    return strndup(llvm.GetBufferStart(text), llvm.GetBufferSize(text));
}

static void host_with_its_own_llvm(void *unused)
{
    (void)unused;
    assert_non_null(
        dlopen(getenv("TAPVM_LLVM") ?: "libLLVM.so." TEXT_OF(LLVM_VERSION_MAJOR) ".1", RTLD_LAZY));
    start_host_with_llvm();
    expect_call(host.instance, "stray", "out of bounds");
    assert_null(strstr(hosts_assembly(), ".p2align\t6"));
    _exit(0);
}

static void host_without_llvm(void *unused)
{
    (void)unused;
    assert_null(llvm_open());
    assert_non_null(strstr(hosts_assembly(), ".p2align\t6"));
    _exit(0);
}

static void a_host_that_has_loaded_llvm_keeps_its_options(void **state)
{
    (void)state;
    assert_int_equal(status_of_child(host_without_llvm, NULL), 0);
    assert_int_equal(status_of_child(host_with_its_own_llvm, NULL), 0);
}

static void note_failure(void *failures, const tapvm_compilation *event)
{
    *(int *)failures += event->event == TAPVM_COMPILE_FAILED;
}

#define SET_MEMORY_DENY_WRITE_EXECUTE 65 /* PR_SET_MDWE, since Linux 6.3 */

static void host_without_executable_memory(void *unused)
{
    (void)unused;
    if (prctl(SET_MEMORY_DENY_WRITE_EXECUTE, 1, 0, 0, 0) != 0)
        _exit(1);
    int failures = 0;
    start_host(TAPVM_TIERING_COMPILED);
    attach((tapvm_tracer_options){.on_compilation = note_failure, .data = &failures});
    expect_call(host.instance, "answer", NULL);
    assert_non_null(strstr(host.warning, "may not make memory executable"));
    host.warning[0] = '\0';
    expect_call(host.instance, "other", NULL);
    assert_string_equal(host.warning, "");
    assert_int_equal(failures, 1);
    _exit(0);
}

static void where_executable_memory_is_forbidden_one_warning_says_so(void **state)
{
    (void)state;
    int status = status_of_child(host_without_executable_memory, NULL);
    if (status == W_EXITCODE(1, 0) && !getenv("CI")) {
        print_message("PR_SET_MDWE needs Linux 6.3\n");
        skip();
    }
    assert_int_equal(status, 0);
}

static void report_fatal_error(void *unused)
{
    (void)unused;
    Dl_info library;
    dladdr(llvm.ContextCreate, &library);
    void (*report)(const char *, bool) =
        dlsym(dlopen(library.dli_fname, RTLD_LAZY), "_ZN4llvm18report_fatal_errorEPKcb");
    report("cannot select\nmore lines", true);
}

static void host_whose_llvm_fails(void *unused)
{
    (void)unused;
    start_host_with_llvm();
    expect_call(host.instance, "answer", NULL);
    char why[ESCAPE_TEXT_SIZE];
    assert_false(escape_run(report_fatal_error, NULL, why));
    assert_string_equal(why, "LLVM failed (cannot select), so nothing more is optimised");
    expect_call(host.instance, "other", NULL);
    expect_call(host.instance, "answer", NULL);
    assert_non_null(strstr(host.warning, "nothing more is optimised"));
    _exit(0);
}

static void after_a_fatal_error_in_llvm_guests_run_on(void **state)
{
    (void)state;
    assert_int_equal(status_of_child(host_whose_llvm_fails, NULL), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_earlier_handler_gets_the_hosts_faults_and_none_of_the_guests),
        cmocka_unit_test(a_later_handler_that_passes_faults_on_leaves_traps_working),
        cmocka_unit_test(a_host_functions_own_fault_is_a_crash_and_not_a_trap),
        cmocka_unit_test(an_earlier_handler_keeps_its_mask_and_may_ask_to_run_only_once),
        cmocka_unit_test(an_ignored_signal_that_is_sent_leaves_traps_working),
        cmocka_unit_test(endless_recursion_is_a_trap_on_a_small_stack_and_through_the_host),
        cmocka_unit_test(the_guest_has_standard_floats_and_the_host_keeps_its_own_mode),
        cmocka_unit_test(a_forked_child_goes_on_whatever_another_thread_was_doing),
        cmocka_unit_test(a_child_forked_in_a_host_function_can_call_its_guest),
        cmocka_unit_test(exit_cuts_a_compilation_short_and_runs_the_hosts_handlers),
        cmocka_unit_test(so_does_an_exit_from_another_thread),
        cmocka_unit_test(compiling_registers_no_destructor_that_an_exit_could_run_first),
        cmocka_unit_test(a_host_that_has_loaded_llvm_keeps_its_options),
        cmocka_unit_test(where_executable_memory_is_forbidden_one_warning_says_so),
        cmocka_unit_test(after_a_fatal_error_in_llvm_guests_run_on),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* LLVM in a host's process: exits, a copy of the host's own, and failures. Each host is a fresh
 * child. */
#include <dlfcn.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#include "tests/unit/support/binary.h"
#include "tests/unit/support/fresh_host.h"
#include "tests/unit/support/wat.h"
#include "vm/llvm/library/llvm.h"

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

static struct sigaction action_at_start;

static void expect_that_llvm_was_left(void)
{
    char why[ESCAPE_TEXT_SIZE];
    struct sigaction action;
    sigaction(SIGBUS, NULL, &action);
    assert_ptr_equal(action.sa_sigaction, action_at_start.sa_sigaction);
    assert_false(escape_run(do_nothing, NULL, why));
}

static void start_host_that_checks_its_exit(void)
{
    assert_int_equal(atexit(expect_that_llvm_was_left), 0);
    start_host_with_llvm();
    sigaction(SIGBUS, NULL, &action_at_start);
    attach((tapvm_tracer_options){.on_compilation = note_start});
}

static void host_that_exits(void *unused)
{
    (void)unused;
    start_host_that_checks_its_exit();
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
    start_host_that_checks_its_exit();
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
        cmocka_unit_test(exit_cuts_a_compilation_short_and_runs_the_hosts_handlers),
        cmocka_unit_test(so_does_an_exit_from_another_thread),
        cmocka_unit_test(compiling_registers_no_destructor_that_an_exit_could_run_first),
        cmocka_unit_test(a_host_that_has_loaded_llvm_keeps_its_options),
        cmocka_unit_test(where_executable_memory_is_forbidden_one_warning_says_so),
        cmocka_unit_test(after_a_fatal_error_in_llvm_guests_run_on),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

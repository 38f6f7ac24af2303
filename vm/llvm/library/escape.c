/* Jumps out of LLVM from its failure handlers, and halts a thread inside it with a signal. */
#include "vm/llvm/library/escape.h"

#include <dlfcn.h>
#include <llvm-c/ErrorHandling.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "vm/arch/cpu.h"
#include "vm/llvm/library/shared_object.h"

#define NUDGE_SIGNAL SIGBUS
/* Never touched, but it counts against a cap. Giving it up leaves the interpreter some room. */
#define RESERVE_BYTES ((size_t)32 << 20)

/* These have no C API: llvm::install_bad_alloc_error_handler and std::set_terminate. */
#define INSTALL_BAD_ALLOC_HANDLER "_ZN4llvm31install_bad_alloc_error_handlerEPFvPvPKcbES0_"
#define SET_TERMINATE "_ZSt13set_terminatePFvvE"

typedef void bad_alloc_handler(void *data, const char *reason, bool wants_report);
typedef void terminate_handler(void);

struct run {
    sigjmp_buf landing;
    char *why;
};

static __thread struct run *current_run;
static atomic_bool has_escaped;
static atomic_int parked_count;

/* Constant once LLVM is open. */
static terminate_handler *hosts_terminate;
static struct shared_object llvm_object;
static void *reserve;

static struct sigaction hosts_action;

/* Returns on any other thread: the host may use the same LLVM, or C++. */
static void escape(const char *reason)
{
    if (!current_run)
        return;
    if (!atomic_exchange(&has_escaped, true) && reserve != MAP_FAILED)
        munmap(reserve, RESERVE_BYTES);
    (void)snprintf(current_run->why, ESCAPE_TEXT_SIZE,
                   "LLVM failed (%.*s), so nothing more is optimised", (int)strcspn(reason, "\n"),
                   reason);
    siglongjmp(current_run->landing, 1);
}

static void on_bad_alloc(void *data, const char *reason, bool wants_report)
{
    (void)data, (void)reason, (void)wants_report;
    escape("out of memory");
    abort();
}

/* LLVM catches no exception, and throws none but the std::bad_alloc of `new`. */
static void on_terminate(void)
{
    escape("out of memory");
    hosts_terminate();
}

/*
 * LLVM registers destructors as it first reaches its static variables, and exit() runs the newest
 * first: before the handler that stops a compilation. Those variables are left to the OS instead.
 */
static int skip_destructor(void (*destructor)(void *), void *object, void *library)
{
    (void)destructor, (void)object, (void)library;
    return 0;
}

void escape_prepare(void *library)
{
    void (*install_fatal)(LLVMFatalErrorHandler) = dlsym(library, "LLVMInstallFatalErrorHandler");
    void (*install_bad_alloc)(bad_alloc_handler *, void *) =
        dlsym(library, INSTALL_BAD_ALLOC_HANDLER);
    terminate_handler *(*set_terminate)(terminate_handler *) = dlsym(library, SET_TERMINATE);
    reserve = mmap(NULL, RESERVE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    install_fatal(escape);
    llvm_object = shared_object_of(library);
    shared_object_redirect(&llvm_object, "__cxa_atexit", skip_destructor);
    if (install_bad_alloc)
        install_bad_alloc(on_bad_alloc, NULL);
    if (set_terminate)
        hosts_terminate = set_terminate(on_terminate);
}

bool escape_run(void (*work)(void *data), void *data, char why[static ESCAPE_TEXT_SIZE])
{
    struct run run = {.why = why};
    (void)snprintf(why, ESCAPE_TEXT_SIZE, "LLVM has failed, so nothing more is optimised");
    if (has_escaped)
        return false;
    if (sigsetjmp(run.landing, true)) {
        current_run = NULL;
        return false;
    }
    sigset_t nudge;
    sigemptyset(&nudge);
    sigaddset(&nudge, NUDGE_SIGNAL);
    current_run = &run;
    pthread_sigmask(SIG_UNBLOCK, &nudge, NULL);
    work(data);
    pthread_sigmask(SIG_BLOCK, &nudge, NULL);
    current_run = NULL;
    return true;
}

/* Its stack keeps its memory reachable, so a host's leak checker stays quiet. */
static void park(void)
{
    if (!current_run)
        return;
    has_escaped = true;
    parked_count++;
    for (;;)
        pause();
}

/*
 * Outside LLVM's own code the thread may hold a lock of malloc's. A real fault on another thread
 * just repeats until the host's handler is back.
 */
static void on_nudge(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info;
    if (address_range_has(llvm_object.code, cpu_interrupted(context).address))
        park();
}

void escape_begin_nudging(void)
{
    struct sigaction action = {.sa_sigaction = on_nudge, .sa_flags = SA_SIGINFO | SA_RESTART};
    sigaction(NUDGE_SIGNAL, &action, &hosts_action);
}

void escape_nudge(pthread_t thread)
{
    pthread_kill(thread, NUDGE_SIGNAL);
}

int escape_parked_count(void)
{
    return parked_count;
}

void escape_end_nudging(void)
{
    sigaction(NUDGE_SIGNAL, &hosts_action, NULL);
}

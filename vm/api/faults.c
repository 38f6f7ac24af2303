/* The SIGSEGV and SIGBUS handler. */
#include "vm/api/faults.h"

#include <signal.h>

#include "vm/arch/cpu.h"
#include "vm/code/arena.h"
#include "vm/code/gate.h"
#include "vm/interp/ops/interpreter.h"
#include "vm/runtime/activation.h"
#include "vm/runtime/trap.h"
#include "vm/state/instance.h"

/* What the host had asked for, before the first engine. */
static struct previous {
    struct sigaction action;
    atomic_bool has_run; /* if it is to run only once */
} previous_segv, previous_bus;

static void raise_bounds_trap(void *store)
{
    trap_raise(store, TRAP_MEMORY_BOUNDS);
}

static bool is_guard(const tapvm_store *store, const void *address)
{
    for (const tapvm_instance *instance = store->instances; instance; instance = instance->next)
        for (uint32_t i = 0; i < instance->module->wasm->memory_count; i++)
            if (memory_is_guard(instance->memories[i], address))
                return true;
    return false;
}

static bool claim(const siginfo_t *info, void *context)
{
    const struct activation *activation = current_activation;
    struct interrupted at = cpu_interrupted(context);
    bool is_compiled = arena_contains(at.address);
    if (!activation || info->si_code <= 0 || (!is_compiled && !is_interpreter_access(at.address)) ||
        !is_guard(activation->store, info->si_addr))
        return false;
    struct frame *frame = store_top(activation->store);
    if (is_compiled) {
        /* As if it had called out from there. */
        struct gate *gate = frame_gate(frame);
        gate->fault = (struct native_link){at.frame_pointer, at.address + 1};
        gate->exit = &gate->fault;
    } else {
        frame->ip = (const cell *)at.first_argument + 1;
    }
    /* So that no work is done in the handler. */
    cpu_divert(context, raise_bounds_trap, activation->store);
    return true;
}

/* As the kernel would have called it. The return from the signal restores the mask. */
static void call_handler(struct sigaction *action, int number, siginfo_t *info, void *context)
{
    if (!(action->sa_flags & SA_NODEFER))
        sigaddset(&action->sa_mask, number);
    pthread_sigmask(SIG_BLOCK, &action->sa_mask, NULL);
    if (action->sa_flags & SA_SIGINFO)
        action->sa_sigaction(number, info, context);
    else
        action->sa_handler(number);
}

static void pass_on(int number, siginfo_t *info, void *context)
{
    struct previous *previous = number == SIGSEGV ? &previous_segv : &previous_bus;
    struct sigaction action = previous->action;
    bool was_sent = info->si_code <= 0;
    if (action.sa_handler == SIG_IGN && was_sent)
        return;
    if (action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN &&
        !((action.sa_flags & SA_RESETHAND) && atomic_exchange(&previous->has_run, true)))
        return call_handler(&action, number, info, context);
    /* A real fault happens again on return. One that kill() sent has to be sent again. */
    sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    if (was_sent)
        (void)raise(number);
}

static void on_fault(int number, siginfo_t *info, void *context)
{
    if (!claim(info, context))
        pass_on(number, info, context);
}

static void install(int number, struct sigaction *previous)
{
    struct sigaction action = {.sa_sigaction = on_fault,
                               .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER};
    sigaction(number, &action, previous);
}

static void install_both(void)
{
    install(SIGSEGV, &previous_segv.action);
    install(SIGBUS, &previous_bus.action);
}

void faults_install_handlers(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install_both);
}

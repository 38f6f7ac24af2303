/* The SIGSEGV and SIGBUS handler. */
#include "vm/api/faults.h"

#include <signal.h>
#include <ucontext.h>

#include "vm/code/arena.h"
#include "vm/code/gate.h"
#include "vm/interp/ops/interpreter.h"
#include "vm/runtime/activation.h"
#include "vm/runtime/trap.h"
#include "vm/state/instance.h"

#define RED_ZONE_BYTES 128

/* What the host had asked for, before the first engine. */
static struct previous {
    struct sigaction action;
    atomic_bool has_run; /* if it is to run only once */
} previous_segv, previous_bus;

static void raise_bounds_trap(tapvm_store *store)
{
    trap_raise(store, TRAP_MEMORY_BOUNDS);
}

/* Makes the interrupted thread call raise_bounds_trap, so that no work is done in the handler. */
static void divert(greg_t *registers, tapvm_store *store)
{
    greg_t aligned = (registers[REG_RSP] - RED_ZONE_BYTES) & ~(greg_t)15;
    registers[REG_RSP] = aligned - (greg_t)sizeof(void *);
    registers[REG_RDI] = (greg_t)store;
    registers[REG_RIP] = (greg_t)raise_bounds_trap;
}

static bool is_guard(const tapvm_store *store, const void *address)
{
    for (const tapvm_instance *instance = store->instances; instance; instance = instance->next)
        if (instance->memory && memory_is_guard(instance->memory, address))
            return true;
    return false;
}

static bool claim(const siginfo_t *info, greg_t *registers)
{
    const struct activation *activation = current_activation;
    uintptr_t address = (uintptr_t)registers[REG_RIP];
    bool is_compiled = arena_contains(address);
    if (!activation || info->si_code <= 0 || (!is_compiled && !is_interpreter_access(address)) ||
        !is_guard(activation->store, info->si_addr))
        return false;
    struct frame *frame = store_top(activation->store);
    if (is_compiled) {
        /* As if it had called out from there. */
        struct gate *gate = frame_gate(frame);
        gate->fault = (struct native_link){(const void *)registers[REG_RBP], address + 1};
        gate->exit = &gate->fault;
    } else {
        frame->ip = (const cell *)registers[REG_RDI] + 1;
    }
    divert(registers, activation->store);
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
    if (!claim(info, ((ucontext_t *)context)->uc_mcontext.gregs))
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

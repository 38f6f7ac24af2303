/*
 * The framework says on another thread that somebody has begun to watch. lua_sethook is safe in a
 * signal handler, but not from another thread, so that thread sends Lua's a signal. The handler
 * sets the hook for every event, and the hook then settles for those that are wanted, or removes
 * itself.
 */
#include "hook.h"

#include <err.h>
#include <errno.h>
#include <lauxlib.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <ucontext.h>

/* By default it is ignored, and hardly anything uses it. */
#define WAKE_SIGNAL SIGURG
#define CALL_EVENTS (LUA_MASKCALL | LUA_MASKRET)
#define ALL_EVENTS (CALL_EVENTS | LUA_MASKLINE)
#define LINGER_TICKS 10

atomic_bool hook_is_needed;
unsigned hook_era;

static pthread_t lua_thread;
static tapvm_thread *thread;

/* Any thread writes these. */
static atomic_int traced_events, sampled_events;
static atomic_int linger_ticks; /* above 0 for a while after a request for stacks */
static atomic_bool has_news;    /* for the hook */
static atomic_bool is_woken = true;

/* Lua's thread writes these, in the signal handler too. */
static atomic_bool is_blocked, is_lingering;
static volatile sig_atomic_t holds, has_missed_signal, signal_count;
static lua_Hook script_hook;

static lua_CFunction original_sethook, original_gethook;

static void on_event(lua_State *L, lua_Debug *event);

/* While our hook stands in for the script's: the events that the script wants. */
static int *script_events(lua_State *L)
{
    return lua_getextraspace(L);
}

static void set_events(lua_State *L, int events)
{
    lua_Hook present = lua_gethook(L);
    if (present != on_event) {
        *script_events(L) = lua_gethookmask(L);
        script_hook = present ? present : script_hook;
    }
    int mask = events | *script_events(L);
    lua_Hook hook = events ? on_event : mask ? script_hook : NULL;
    if (hook != present || mask != lua_gethookmask(L))
        lua_sethook(L, hook, mask, lua_gethookcount(L));
}

static int wanted_events(lua_State *L)
{
    /* Each change restarts a count hook, which would never fire if stacks are asked for often. */
    if (lua_gethookmask(L) & LUA_MASKCOUNT && linger_ticks > 0) {
        is_lingering = true;
        return ALL_EVENTS;
    }
    return traced_events | sampled_events;
}

void hook_update(lua_State *L)
{
    set_events(L, has_news ? ALL_EVENTS : wanted_events(L));
}

void hook_hold(void)
{
    holds++;
    if (!is_blocked)
        return;
    is_blocked = false;
    tapvm_thread_set_state(thread, TAPVM_THREAD_RUNNING, NULL, NULL);
    stack.shown_top = stack.top;
}

void hook_release(void)
{
    if (--holds == 0 && has_missed_signal) {
        has_missed_signal = false;
        raise(WAKE_SIGNAL);
    }
}

static void wake(void)
{
    has_news = true;
    hook_is_needed = true;
    /* A thread that is blocked has the hook already. */
    if (is_blocked)
        return;
    is_woken = false;
    pthread_kill(lua_thread, WAKE_SIGNAL);
}

void tracers_changed(void *engine, unsigned needs)
{
    (void)engine;
    int events = needs || tapvm_is_heard(instrumenter, TAPVM_EVENTS_HOSTCALLS) ? CALL_EVENTS : 0;
    if (needs & (TAPVM_NEEDS_COUNTS | TAPVM_NEEDS_SITES))
        events = ALL_EVENTS;
    if (atomic_exchange(&traced_events, events) != events)
        wake();
}

/* A hook at each line would cost more than the line, and so shrink the share of C functions. */
void keep_frames(void *engine, bool is_sampled)
{
    (void)engine;
    sampled_events = is_sampled ? CALL_EVENTS : 0;
    wake();
}

void ask_for_stacks(void *engine)
{
    (void)engine;
    linger_ticks = LINGER_TICKS;
    wake();
}

void tick(void *engine)
{
    (void)engine;
    if (linger_ticks > 0 && --linger_ticks == 0 && atomic_exchange(&is_lingering, false))
        wake();
}

uint32_t threads_behind(void *engine)
{
    (void)engine;
    return !is_woken;
}

static void answer(lua_State *L)
{
    frames_find_line(L);
    /* Nothing tells for how long it has run, so its age starts again. */
    tapvm_thread_set_state(thread, TAPVM_THREAD_RUNNING, NULL, NULL);
    tapvm_thread_answer(thread);
}

static void give_up_frames(void)
{
    frames_discard_all();
    hook_era++;
    hook_is_needed = false;
    if (has_news || traced_events || sampled_events)
        hook_is_needed = true;
}

/* No hook runs until the C function on top returns, so the watcher may read the frames. */
static void block(void)
{
    const struct c_name *name = &stack.top->function->c_name;
    stack.shown_top = stack.top->caller;
    tapvm_thread_set_state(thread, TAPVM_THREAD_BLOCKED, name->library, name->member);
    is_blocked = true;
}

static void on_event(lua_State *L, lua_Debug *event)
{
    hook_hold();
    tapvm_error *kill = running ? frames_hear(L, event) : NULL;
    /* At a return the frame has gone already, so an answer waits for the next event. */
    if (running && event->event != LUA_HOOKRET && has_news && atomic_exchange(&has_news, false))
        answer(L);
    int events = has_news ? ALL_EVENTS : wanted_events(L);
    if (!events)
        give_up_frames();
    else if (!hook_is_needed)
        hook_is_needed = true;
    set_events(L, events);
    /* A profile of wall time asks for no stacks, and so must be told of each wait. */
    if (sampled_events && event->event == LUA_HOOKCALL && stack.top && stack.top->function &&
        stack.top->function->c_name.may_wait)
        block();
    hook_release();

    if (kill) {
        lua_pushstring(L, tapvm_error_message(kill));
        tapvm_error_free(kill);
        lua_error(L);
    }
    int bit = event->event == LUA_HOOKTAILCALL ? LUA_MASKCALL : 1 << event->event;
    if (script_hook && *script_events(L) & bit)
        script_hook(L, event);
}

/*
 * Whether the signal came in a system call that is not the allocator's. Only a C function makes
 * one, so the handler may then do all that a C function may. x86-64's `syscall` is 0f 05.
 */
static bool is_in_system_call(const ucontext_t *context)
{
    const unsigned char *next =
        (const unsigned char *)context->uc_mcontext.gregs[REG_RIP]; // NOLINT
    long long number = context->uc_mcontext.gregs[REG_RAX];
    if (number == -EINTR)
        return next[-2] == 0x0f && next[-1] == 0x05;
    static const int waiting[] = {SYS_read,     SYS_readv,   SYS_write,  SYS_writev,  SYS_openat,
                                  SYS_wait4,    SYS_waitid,  SYS_accept, SYS_accept4, SYS_connect,
                                  SYS_recvfrom, SYS_recvmsg, SYS_sendto, SYS_sendmsg, SYS_flock};
    for (size_t i = 0; i < sizeof waiting / sizeof *waiting; i++)
        if (number == waiting[i])
            return next[0] == 0x0f && next[1] == 0x05; /* it will be made again */
    return false;
}

static void note_blocked(lua_State *L)
{
    if (!stack.top)
        frames_catch_up(L, 0);
    const struct function *function = stack.top ? stack.top->function : NULL;
    if (function && function->identity.c_function)
        block();
}

static void on_signal(int number, siginfo_t *info, void *context)
{
    (void)number;
    (void)info;
    if (holds) {
        has_missed_signal = true;
        return;
    }
    int saved_errno = errno;
    signal_count++;
    if (running && has_news)
        set_events(running->L, ALL_EVENTS);
    is_woken = true;
    if (running && has_news && linger_ticks > 0 && !is_blocked && is_in_system_call(context))
        note_blocked(running->L);
    errno = saved_errno;
}

static void update_now(lua_State *L)
{
    hook_hold();
    hook_update(L);
    hook_release();
}

/* Lua's own function does the work. It is done again if the signal came in the middle. */
static int call_alone(lua_State *L, lua_CFunction function)
{
    lua_State *subject = lua_isthread(L, 1) ? lua_tothread(L, 1) : L;
    for (int top = lua_gettop(L);; lua_settop(L, top)) {
        sig_atomic_t before = signal_count;
        if (function == original_gethook) {
            hook_hold();
            set_events(subject, 0);
            hook_release();
        }
        int result_count = function(L);
        if (before == signal_count) {
            update_now(subject);
            return result_count;
        }
    }
}

static int sethook(lua_State *L)
{
    return call_alone(L, original_sethook);
}

static int gethook(lua_State *L)
{
    return call_alone(L, original_gethook);
}

lua_CFunction replace_function(lua_State *L, const char *library, const char *name,
                               lua_CFunction function)
{
    lua_getglobal(L, library);
    lua_getfield(L, -1, name);
    lua_CFunction original = lua_tocfunction(L, -1);
    lua_pushcfunction(L, function);
    lua_setfield(L, -3, name);
    lua_pop(L, 2);
    return original;
}

void hook_prepare(void)
{
    lua_thread = pthread_self();
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_RESTART};
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, WAKE_SIGNAL);
    sigaction(WAKE_SIGNAL, &action, NULL);
    pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
}

void hook_close(void)
{
    hook_hold();
    running = NULL;
    frames_discard_all();
    tapvm_thread_free(thread);
    thread = NULL;
    hook_release();
}

static int on_state_closed(lua_State *L)
{
    (void)L;
    hook_close();
    return 0;
}

void hook_open(lua_State *L)
{
    original_sethook = replace_function(L, "debug", "sethook", sethook);
    original_gethook = replace_function(L, "debug", "gethook", gethook);
    *script_events(L) = 0;

    /* Finalisers run newest first, so this comes after all of the script's. */
    lua_newuserdatauv(L, 0, 0);
    lua_newtable(L);
    lua_pushcfunction(L, on_state_closed);
    lua_setfield(L, -2, "__gc");
    lua_setmetatable(L, -2);
    lua_rawsetp(L, LUA_REGISTRYINDEX, &thread);

    tapvm_error *error = tapvm_thread_new(instrumenter, &stack, &thread);
    if (error)
        errx(EXIT_FAILURE, "%s", tapvm_error_message(error));
    /* A tracer that has launched this process attaches here. */
    tapvm_thread_set_state(thread, TAPVM_THREAD_RUNNING, NULL, NULL);
    static struct resumer main_coroutine;
    main_coroutine.L = L;
    running = &main_coroutine;
    update_now(L);
}

#include "vm/symbols/go/go_runtime.h"

#include "probes/base/array.h"
#include "vm/module/instruction.h"
#include "vm/symbols/go/go_version.h"

#define GLOBAL_COUNT 8
#define STATUS_IS_BEING_SCANNED 0x1000U

enum status {
    IDLE,
    RUNNABLE,
    RUNNING,
    SYSCALL,
    WAITING,
    DEAD = 6,
    COPYSTACK = 8,
    PREEMPTED,
    LEAKED,
};

/* By runtime.waitReason, whose first value has no words. */
static const char REASONS_1_24[] =
    "\0GC assist marking\0IO wait\0chan receive (nil chan)\0chan send (nil chan)\0dumping heap\0"
    "garbage collection\0garbage collection scan\0panicwait\0select\0select (no cases)\0"
    "GC assist wait\0GC sweep wait\0GC scavenge wait\0chan receive\0chan send\0finalizer wait\0"
    "force gc (idle)\0semacquire\0sleep\0sync.Cond.Wait\0sync.Mutex.Lock\0sync.RWMutex.RLock\0"
    "sync.RWMutex.Lock\0sync.WaitGroup.Wait\0trace reader (blocked)\0wait for GC cycle\0"
    "GC worker (idle)\0GC worker (active)\0preempted\0debug call\0GC mark termination\0"
    "stopping the world\0flushing proc caches\0trace goroutine status\0trace proc status\0"
    "page trace flush\0coroutine\0GC weak to strong wait\0synctest.Run\0synctest.Wait\0"
    "chan receive (synctest)\0chan send (synctest)\0select (synctest)\0";
static const char REASONS_1_25[] =
    "\0GC assist marking\0IO wait\0chan receive (nil chan)\0chan send (nil chan)\0dumping heap\0"
    "garbage collection\0garbage collection scan\0panicwait\0select\0select (no cases)\0"
    "GC assist wait\0GC sweep wait\0GC scavenge wait\0chan receive\0chan send\0finalizer wait\0"
    "force gc (idle)\0GOMAXPROCS updater (idle)\0semacquire\0sleep\0sync.Cond.Wait\0"
    "sync.Mutex.Lock\0sync.RWMutex.RLock\0sync.RWMutex.Lock\0sync.WaitGroup.Wait\0"
    "trace reader (blocked)\0wait for GC cycle\0GC worker (idle)\0GC worker (active)\0preempted\0"
    "debug call\0GC mark termination\0stopping the world\0flushing proc caches\0"
    "trace goroutine status\0trace proc status\0page trace flush\0coroutine\0"
    "GC weak to strong wait\0synctest.Run\0synctest.Wait\0chan receive (durable)\0"
    "chan send (durable)\0select (durable)\0sync.WaitGroup.Wait (durable)\0cleanup wait\0";
static const char REASONS_1_26[] =
    "\0GC assist marking\0IO wait\0dumping heap\0garbage collection\0garbage collection scan\0"
    "panicwait\0GC assist wait\0GC sweep wait\0GC scavenge wait\0finalizer wait\0"
    "force gc (idle)\0GOMAXPROCS updater (idle)\0semacquire\0sleep\0chan receive (nil chan)\0"
    "chan send (nil chan)\0select (no cases)\0select\0chan receive\0chan send\0sync.Cond.Wait\0"
    "sync.Mutex.Lock\0sync.RWMutex.RLock\0sync.RWMutex.Lock\0sync.WaitGroup.Wait\0"
    "trace reader (blocked)\0wait for GC cycle\0GC worker (idle)\0GC worker (active)\0preempted\0"
    "debug call\0GC mark termination\0stopping the world\0flushing proc caches\0"
    "trace goroutine status\0trace proc status\0page trace flush\0coroutine\0"
    "GC weak to strong wait\0synctest.Run\0synctest.Wait\0chan receive (durable)\0"
    "chan send (durable)\0select (durable)\0sync.WaitGroup.Wait (durable)\0cleanup wait\0";

static const struct release {
    struct go_offsets offsets;
    const char *wait_reasons;
} RELEASES[] = {
    {{152, 160, 184, 288, 304, 144}, REASONS_1_24},
    {{144, 152, 176, 280, 296, 136}, REASONS_1_25},
    {{144, 152, 176, 288, 304, 136}, REASONS_1_26},
};

_Static_assert(COUNT_OF(RELEASES) == GO_NEWEST_RELEASE - GO_OLDEST_RELEASE + 1,
               "each release has a row");

static bool has_go_registers(const struct wasm_module *module)
{
    return module->memory_count == 1 && !module->memories[0].is_64_bit &&
           module->global_count == GLOBAL_COUNT && !module->imported[WASM_GLOBAL] &&
           module->globals[GO_SP_GLOBAL].type == TAPVM_I32 &&
           module->globals[GO_G_GLOBAL].type == TAPVM_I64;
}

const struct go_offsets *go_offsets_of(const struct wasm_module *module)
{
    if (!has_go_registers(module))
        return NULL;
    struct go_version version;
    if (!go_version_from_producers(module, &version)) {
        const struct go_program *program = go_program_of(module);
        version.release = program ? go_release(program) : 0;
    }
    uint32_t row = version.release - GO_OLDEST_RELEASE;
    return row < COUNT_OF(RELEASES) ? &RELEASES[row].offsets : NULL;
}

/* No table names variables. But allgs is the first that runtime.allgadd reads for itself. */
static uint64_t find_all_goroutines(const struct go_runtime *runtime)
{
    uint32_t function = go_find_function(runtime->program, "runtime.allgadd");
    if (function == GO_NO_FUNCTION)
        return 0;
    const struct wasm_function *body = &runtime->module->functions[function];
    struct wasm_instruction at = {.next_offset = body->code_offset}, earlier[2] = {0};
    while (at.next_offset < body->end_offset) {
        wasm_decode(runtime->module, at.next_offset, &at);
        if (at.opcode == OP_I64_LOAD && earlier[0].opcode == OP_I32_WRAP_I64 &&
            earlier[1].opcode == OP_I64_CONST)
            return earlier[1].bits[0];
        earlier[1] = earlier[0];
        earlier[0] = at;
    }
    return 0;
}

bool go_runtime_find(const struct wasm_module *module, struct go_runtime *runtime)
{
    const struct go_offsets *offsets = go_offsets_of(module);
    const struct go_program *program = offsets ? go_program_of(module) : NULL;
    if (!program)
        return false;
    *runtime = (struct go_runtime){
        .module = module,
        .program = program,
        .offsets = offsets,
        .resume_loops = {go_find_function(program, "wasm_pc_f_loop"),
                         go_find_function(program, "wasm_pc_f_loop_export")},
    };
    runtime->all_goroutines = find_all_goroutines(runtime);
    return true;
}

static const char *wait_reason_text(const struct go_runtime *runtime, uint8_t reason)
{
    const char *text = RELEASES[go_release(runtime->program) - GO_OLDEST_RELEASE].wait_reasons;
    for (uint8_t i = 0; i < reason && (i == 0 || *text); i++)
        text += strlen(text) + 1;
    return *text ? text : "waiting";
}

const char *go_goroutine_state(const struct go_runtime *runtime, uint32_t status,
                               uint8_t wait_reason)
{
    switch (status & ~STATUS_IS_BEING_SCANNED) {
    case IDLE:
    case DEAD:
        return NULL;
    case RUNNABLE:
        return "runnable";
    case RUNNING:
        return "running";
    case SYSCALL:
        return "syscall";
    case WAITING:
    case LEAKED:
        return wait_reason_text(runtime, wait_reason);
    case COPYSTACK:
        return "copystack";
    case PREEMPTED:
        return "preempted";
    default:
        return "unknown";
    }
}

bool go_is_system_goroutine(const struct go_runtime *runtime, uint64_t start_pc, const char *state)
{
    const struct go_function *first =
        go_function(runtime->program, go_function_at(runtime->program, start_pc));
    switch (first ? first->role : GO_RUNTIME_MAIN) {
    case GO_RUNTIME_MAIN:
    case GO_COROSTART:
    case GO_HANDLE_ASYNC_EVENT:
        return false;
    /* These two run the program's own functions, whenever they do not wait for one. */
    case GO_RUN_FINALIZERS:
        return strcmp(state, "finalizer wait") == 0 || strcmp(state, "runnable") == 0;
    case GO_RUN_CLEANUPS:
        return strcmp(state, "cleanup wait") == 0 || strcmp(state, "runnable") == 0;
    default:
        return strncmp(first->name, "runtime.", strlen("runtime.")) == 0;
    }
}

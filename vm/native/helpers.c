/* What compiled code calls in the runtime, other than functions. */
#include "vm/arch/cpu.h"
#include "vm/heap/heap.h"
#include "vm/native/deopt.h"
#include "vm/native/native_abi.h"
#include "vm/runtime/bulk.h"
#include "vm/runtime/exception.h"
#include "vm/runtime/objects/object_instructions.h"
#include "vm/runtime/site.h"
#include "vm/runtime/trap.h"
#include "vm/upcalls.h"

typedef void VOID;
typedef uint32_t U32;
typedef uint64_t U64;
typedef tapvm_instance *INSTANCE;
typedef struct frame *FRAMES;
typedef struct object *OBJECT;
#define HELPER(id, function, result, ...) static result function(__VA_ARGS__);
#define STUB(...)
#include "vm/native/helpers.def"

/* Lets stack walks find the compiled frames. A macro, for the helper's own frame address. */
#define LEAVE_COMPILED_CODE(instance) leave_through(instance, __builtin_frame_address(0))

static struct gate *leave_through(const tapvm_instance *instance, const struct native_link *link)
{
    struct gate *gate = frame_gate(store_top(instance->store));
    gate->exit = link;
    return gate;
}

static struct frame *fire(tapvm_instance *instance, uint32_t index)
{
    tapvm_store *store = instance->store;
    struct gate *gate = LEAVE_COMPILED_CODE(instance);
    const struct compiled *code = gate->code;
    site_fire(store_top(store)->caller, &code->image.probes, index, TAPVM_COMPILED);
    safepoint_catch_up(store);

    struct frame *frames = NULL;
    if (!compiled_fits(code) && code->image.probes.sites.items[index].event != SITE_FUNCTION_RETURN)
        frames = deopt_begin(instance, code, compiled_site_at(code, gate->exit->return_address - 1),
                             REASON_INSTRUMENTATION);
    gate->exit = NULL;
    return frames;
}

static void trap(tapvm_instance *instance, uint32_t kind)
{
    LEAVE_COMPILED_CODE(instance);
    trap_raise(instance->store, kind);
}

static void trap_at_element(tapvm_instance *instance, uint32_t table, uint64_t element)
{
    LEAVE_COMPILED_CODE(instance);
    trap_raise_at_element(instance, table, element);
}

static void finish_bulk(tapvm_instance *instance, struct gate *gate, bool is_in_bounds)
{
    if (!is_in_bounds)
        trap_raise(instance->store, TRAP_MEMORY_BOUNDS);
    gate->exit = NULL;
}

static void copy(tapvm_instance *instance, uint64_t to, uint64_t from, uint64_t size)
{
    struct gate *gate = LEAVE_COMPILED_CODE(instance);
    finish_bulk(instance, gate, memory_copy(instance->memory, instance->memory, to, from, size));
}

static void fill(tapvm_instance *instance, uint64_t to, uint32_t value, uint64_t size)
{
    struct gate *gate = LEAVE_COMPILED_CODE(instance);
    finish_bulk(instance, gate, memory_fill(instance->memory, to, (uint8_t)value, size));
}

static void rare(tapvm_instance *instance, uint32_t function, uint32_t offset)
{
    struct gate *gate = LEAVE_COMPILED_CODE(instance);
    run_rare_instruction(instance, function, offset, instance->store->transfer);
    gate->exit = NULL;
}

static void throw_new(tapvm_instance *instance, uint32_t tag)
{
    struct gate *gate = LEAVE_COMPILED_CODE(instance);
    exception_throw(instance, tag, instance->store->transfer);
    gate->exit = NULL;
}

static void throw_again(tapvm_instance *instance)
{
    struct gate *gate = LEAVE_COMPILED_CODE(instance);
    exception_rethrow(instance->store, instance->store->transfer->ref);
    gate->exit = NULL;
}

static void end_call(tapvm_instance *instance)
{
    struct gate *gate = LEAVE_COMPILED_CODE(instance);
    open_sites_tail_call(store_top(instance->store)->caller, TAPVM_COMPILED);
    gate->exit = NULL;
}

static struct object *allocate(tapvm_instance *instance, uint32_t bytes)
{
    struct gate *gate = LEAVE_COMPILED_CODE(instance);
    struct object *object = heap_allocate(instance->store, bytes, false);
    if (!object)
        trap_raise(instance->store, TRAP_HEAP_EXHAUSTED);
    gate->exit = NULL;
    return object;
}

static void on_object(tapvm_instance *instance, uint32_t opcode, uint32_t index,
                      uint32_t second_index)
{
    struct gate *gate = LEAVE_COMPILED_CODE(instance);
    enum trap_kind kind =
        run_object_instruction(instance, opcode, index, second_index, instance->store->transfer);
    if (kind)
        trap_raise(instance->store, kind);
    gate->exit = NULL;
}

const void *const native_helpers[HELPER_COUNT] = {
#define HELPER(id, function, ...) [HELPER_##id] = (function),
#define STUB HELPER
#include "vm/native/helpers.def"
};

/* Calls from a guest into C. */
#include "vm/runtime/host_call.h"

#include <tapvm/wasi_errno.h>

#include <stdlib.h>
#include <sys/param.h>

#include "probes/base/error.h"
#include "probes/base/text.h"
#include "vm/arch/cpu.h"
#include "vm/code/walk.h"
#include "vm/heap/references.h"
#include "vm/runtime/activation.h"
#include "vm/runtime/exception_error.h"
#include "vm/runtime/trap.h"
#include "vm/state/instance.h"
#include "vm/upcalls.h"

struct host_function *host_function_new_lifted(const char *module, const char *name,
                                               const tapvm_signature *signature,
                                               tapvm_host_function *call, void *data,
                                               const struct host_lifter *lifter)
{
    struct host_function *host = malloc(sizeof(*host));
    if (!host)
        return NULL;
    *host = (struct host_function){
        .function.entry = entry_that_calls_host,
        .function.frame_bytes =
            frame_bytes_for(MAX(signature->parameter_count, signature->result_count)),
        .function.signature = signature,
        .call = call,
        .data = data,
        .lifter = lifter,
        .module = module,
        .name = name,
    };
    return host;
}

struct host_function *host_function_new(const char *module, const char *name,
                                        const tapvm_signature *signature, tapvm_host_function *call,
                                        void *data)
{
    struct host_function *host = host_function_new_lifted(NULL, NULL, signature, call, data, NULL);
    if (!host)
        return NULL;
    host->module = text_printable(module, strlen(module));
    host->name = text_printable(name, strlen(name));
    if (!host->module || !host->name) {
        host_function_free(host);
        return NULL;
    }
    return host;
}

void host_function_free(struct host_function *host)
{
    if (!host)
        return;
    if (!host->lifter) {
        free((void *)host->module);
        free((void *)host->name);
    }
    for (struct host_function *next; host; host = next) {
        next = host->retyped;
        free(host);
    }
}

struct function *host_function_for(struct host_function *host, const tapvm_signature *wanted)
{
    /* In an interned signature the results follow the parameters. */
    const tapvm_signature *own = host->function.signature;
    if (own == wanted || own->parameter_count != wanted->parameter_count ||
        own->result_count != wanted->result_count ||
        memcmp(own->parameters, wanted->parameters,
               (own->parameter_count + own->result_count) * sizeof(tapvm_type)) != 0)
        return &host->function;
    struct host_function *copy = malloc(sizeof(*copy));
    if (!copy)
        return NULL;
    memcpy(copy, host, sizeof(*copy));
    copy->function.signature = wanted;
    host->retyped = copy;
    return &copy->function;
}

static tapvm_error *call_parked(const struct frame *frame, const tapvm_value *arguments,
                                tapvm_value *results)
{
    CHECK(!held_locks);
    const struct host_function *host = (const struct host_function *)frame->function;
    tapvm_store *store = frame->instance->store;
    store_note_change(store);
    store_park(store);
    struct activation *activation = store->activation;
    if (activation->hosts_float_mode != STANDARD_FLOAT_MODE)
        float_mode_swap(activation->hosts_float_mode);
    tapvm_error *error = host->call(host->data, frame->instance, arguments, results);
    activation->hosts_float_mode = float_mode_swap(STANDARD_FLOAT_MODE);
    store_unpark(store);
    return error;
}

/* Toolchains route a component's imports through such a module, to break a cycle of instances. */
static bool is_shim(const struct wasm_module *module)
{
    return !module->import_count && wasm_find_export(module, "$imports", strlen("$imports"));
}

static tapvm_function *guest_caller(const struct frame *frame)
{
    tapvm_store *store = frame->instance->store;
    if (frame->caller == store->activation->boundary)
        return NULL;
    struct walk walk = walk_from(frame);
    engine_lock(store->engine);
    bool is_found = walk_next(&walk);
    if (is_found && is_shim(walk.function->module->wasm))
        is_found = walk_next(&walk);
    engine_unlock(store->engine);
    return is_found ? walk.function->observed : NULL;
}

void host_name_files_with(tapvm_store *store, host_file_namer *namer)
{
    store->name_file = namer;
}

static size_t name_file(const void *host_frame, uint32_t descriptor, char *name, size_t size)
{
    const struct frame *frame = ((const struct observed_host_call *)host_frame)->frame;
    const struct host_function *host = (const struct host_function *)frame->function;
    host_file_namer *namer = frame->instance->store->name_file;
    return namer ? namer(host->call, host->data, descriptor, name, size) : 0;
}

const char *host_lift_value(const void *host_frame, uint32_t index,
                            struct tapvm_usdt_captured *value, char *text)
{
    const struct observed_host_call *call = host_frame;
    const struct host_lifter *lifter =
        ((const struct host_function *)call->frame->function)->lifter;
    return lifter ? lifter->value(call, index, value, text) : NULL;
}

static tapvm_guest_view view_caller(const struct observed_host_call *call)
{
    const tapvm_instance *instance = call->frame->instance;
    const struct memory *memory = instance_main_memory(instance);
    return (tapvm_guest_view){.size = sizeof(tapvm_guest_view),
                              .stack = instance->store,
                              .memory = memory ? memory->base : NULL,
                              .memory_bytes = memory ? memory_bytes(memory) : 0,
                              .name_file = name_file,
                              .host_frame = call};
}

static tapvm_error *call_observed(const struct frame *frame, const tapvm_value *arguments,
                                  tapvm_value *results)
{
    const struct host_function *host = (const struct host_function *)frame->function;
    tapvm_store *store = frame->instance->store;
    struct observed_host_call call = {.frame = frame, .data = host->data, .arguments = arguments};
    tapvm_guest_view guest = view_caller(&call);
    tapvm_hostcall_event event = {.size = sizeof event,
                                  .instrumenter = store->engine->instrumenter,
                                  .guest = &guest,
                                  .call = {
                                      .module = host->module,
                                      .name = host->name,
                                      .caller = guest_caller(frame),
                                      .thread = store->thread,
                                      .arguments = arguments,
                                      .argument_count = host->function.signature->parameter_count,
                                  }};
    tapvm_fire_hostcall_entry(&event);
    tapvm_error *error = call_parked(frame, arguments, results);
    call.results = error ? NULL : results;
    guest = view_caller(&call);
    event.call.error = error;
    event.call.results = results;
    event.call.result_count = error ? 0 : host->function.signature->result_count;
    tapvm_value error_number = {.type = TAPVM_I32};
    if (!error && host->lifter &&
        strncmp(host->module, TAPVM_WASI_INTERFACE_PREFIX, strlen(TAPVM_WASI_INTERFACE_PREFIX)) ==
            0) {
        error_number.i32 = (int32_t)host->lifter->error(&call);
        event.call.results = &error_number;
        event.call.result_count = 1;
    }
    tapvm_fire_hostcall_return(&event);
    return error;
}

void host_call(struct frame *frame)
{
    const tapvm_signature *signature = frame->function->signature;
    tapvm_store *store = frame->instance->store;
    tapvm_value arguments[signature->parameter_count + 1];
    tapvm_value results[signature->result_count + 1];
    for (uint32_t i = 0; i < signature->parameter_count; i++)
        arguments[i] = slot_to_value(&frame->slots[i], signature->parameters[i]);
    for (uint32_t i = 0; i < signature->result_count; i++)
        results[i] = slot_to_value(&(union slot){.v128 = {0}}, signature->results[i]);

    bool is_observed =
        TAPVM_PROBES && tapvm_is_heard(store->engine->instrumenter, TAPVM_EVENTS_HOSTCALLS);
    tapvm_error *error = is_observed ? call_observed(frame, arguments, results)
                                     : call_parked(frame, arguments, results);
    if (error)
        exception_raise_error(store, error);
    for (uint32_t i = 0; !error && i < signature->result_count; i++) {
        const char *problem =
            type_is_reference(signature->results[i])
                ? value_problem(store, &results[i],
                                defined_type_of(signature)->parts[signature->parameter_count + i])
                : NULL;
        if (problem)
            unwind(store,
                   tapvm_error_new(TAPVM_ERROR_USAGE, "a host function returned %s", problem));
        slot_from_value(&frame->slots[i], &results[i], signature->results[i]);
    }
    if (store_has_requests(store))
        safepoint_between_calls(store);
}

/*
 * wasi-threads: each thread is another instance of the module, on the same shared memories.
 * https://github.com/WebAssembly/wasi-threads
 */
#include <errno.h>
#include <stdlib.h>

#include "probes/base/error.h"
#include "probes/base/sized_struct.h"
#include "vm/state/instance.h"
#include "vm/wasi/context.h"
#include "vm/wasi/preview1/host_mapping.h"
#include "vm/wasi/thread_group.h"

#define DEFAULT_MAX_THREADS 1024

static const char start_name[] = "wasi_thread_start";

static bool is_shared_memory(const struct wasm_module *wasm, const struct wasm_import *import)
{
    return import->kind == WASM_MEMORY && wasm->memories[import->index].is_shared;
}

static tapvm_error *define_memory(tapvm_store *store, const struct wasm_import *import,
                                  tapvm_memory *memory)
{
    char *module = strndup((const char *)import->module.data, import->module.size);
    char *name = strndup((const char *)import->name.data, import->name.size);
    tapvm_extern item = {.kind = TAPVM_EXTERN_MEMORY, .memory = memory};
    tapvm_error *error =
        module && name ? tapvm_store_define(store, module, name, item) : error_out_of_memory();
    free(module);
    free(name);
    return error;
}

static tapvm_error *make_memories(tapvm_store *store, tapvm_module *module)
{
    const struct wasm_module *wasm = module->wasm;
    uint64_t total_bytes = 0;
    tapvm_error *error = NULL;
    for (uint32_t i = 0; !error && i < wasm->import_count; i++) {
        const struct wasm_import *import = &wasm->imports[i];
        if (!is_shared_memory(wasm, import))
            continue;
        tapvm_import described;
        tapvm_module_import(module, i, &described);
        tapvm_memory *memory = NULL;
        error = tapvm_memory_new(store, &described.type.limits, &memory);
        if (!error)
            error = define_memory(store, import, memory);
        total_bytes += described.type.limits.min * WASM_PAGE_BYTES;
        if (!error && total_bytes > store_memory_limit(store))
            error =
                tapvm_error_new(TAPVM_ERROR_LIMIT, "the module's shared memories together start "
                                                   "with more than the limit; raise the limit");
    }
    return error;
}

static tapvm_error *share_memories(tapvm_store *store, const tapvm_instance *parent)
{
    const struct wasm_module *wasm = parent->module->wasm;
    tapvm_error *error = NULL;
    for (uint32_t i = 0; !error && i < wasm->import_count; i++)
        if (is_shared_memory(wasm, &wasm->imports[i]))
            error = define_memory(store, &wasm->imports[i],
                                  (tapvm_memory *)parent->memories[wasm->imports[i].index]);
    return error;
}

static tapvm_error *check_module(tapvm_instance *parent)
{
    const struct wasm_module *wasm = parent->module->wasm;
    if (!wasm->imported[WASM_MEMORY] || !wasm->memories[0].is_shared)
        return usage_error("it imports no shared memory; link it with --import-memory and "
                           "--shared-memory");
    const tapvm_callable *start = tapvm_instance_function(parent, start_name, strlen(start_name));
    const tapvm_signature *type = start ? tapvm_callable_signature(start) : NULL;
    if (!type || type->parameter_count != 2 || type->result_count ||
        type->parameters[0] != TAPVM_I32 || type->parameters[1] != TAPVM_I32)
        return usage_error("it exports no %s (i32 i32 ->); link it with --export=%s", start_name,
                           start_name);
    return NULL;
}

static tapvm_error *define_spawn(tapvm_wasi *wasi, tapvm_store *store);

static tapvm_error *run_thread(const struct thread_task *task, int32_t id)
{
    tapvm_wasi *wasi = task->data;
    const tapvm_wasi_thread_options *options = &wasi->thread_options;
    tapvm_error *error = tapvm_wasi_define(wasi, task->store);
    if (!error)
        error = define_spawn(wasi, task->store);
    if (!error && options->define_imports)
        error = options->define_imports(options->data, task->store);
    tapvm_instance *instance = NULL;
    if (!error)
        error = tapvm_instantiate(task->store, task->module, &instance);
    if (error)
        return tapvm_error_frame(error, 0) ? error : error_prefix(error, "cannot start a thread");
    tapvm_value arguments[] = {{.type = TAPVM_I32, .i32 = id},
                               {.type = TAPVM_I32, .i32 = task->argument}};
    return tapvm_call(tapvm_instance_function(instance, start_name, strlen(start_name)), arguments,
                      COUNT_OF(arguments), NULL, 0);
}

static tapvm_error *spawn(tapvm_wasi *wasi, tapvm_instance *parent, int32_t argument, int32_t *id)
{
    struct thread_task task = {
        .module = parent->module, .argument = argument, .run = run_thread, .data = wasi};
    tapvm_store_options limits = {.size = sizeof(limits),
                                  .max_memory_bytes = parent->store->max_memory_bytes,
                                  .max_stack_bytes = parent->store->stack_bytes};
    tapvm_error *error = check_module(parent);
    if (!error)
        error = tapvm_store_new(parent->store->engine, &limits, &task.store);
    if (!error)
        error = share_memories(task.store, parent);
    if (error) {
        tapvm_store_free(task.store);
        return error;
    }
    task.module->references++;
    return thread_group_spawn(wasi->threads, task, id);
}

/* The guest learns only that it failed, so the host hears why. */
static tapvm_error *thread_spawn(void *data, tapvm_instance *caller, const tapvm_value *arguments,
                                 tapvm_value *results)
{
    tapvm_wasi *wasi = data;
    tapvm_error *error = spawn(wasi, caller, arguments[0].i32, &results[0].i32);
    if (!error)
        return NULL;
    results[0].i32 = -wasi_errno_of(EAGAIN);
    if (tapvm_error_kind_of(error) != TAPVM_ERROR_KILLED &&
        !atomic_exchange(&wasi->has_refused_thread, true))
        engine_warn(caller->store->engine, "the guest cannot start another thread: %s",
                    tapvm_error_message(error));
    tapvm_error_free(error);
    return NULL;
}

static tapvm_error *define_spawn(tapvm_wasi *wasi, tapvm_store *store)
{
    return tapvm_store_define_function(store, "wasi", "thread-spawn", "i32 -> i32", thread_spawn,
                                       wasi);
}

tapvm_error *tapvm_wasi_define_threads(tapvm_wasi *wasi, tapvm_store *store, tapvm_module *module,
                                       const tapvm_wasi_thread_options *options)
{
    if (wasi->threads || store->before_free)
        return usage_error("threads are defined once for a context, and once in a store");
    tapvm_error *error = options_copy(&wasi->thread_options, sizeof(*options), options);
    if (!error)
        error = make_memories(store, module);
    if (error)
        return error;
    wasi->threads =
        thread_group_new(store, wasi->thread_options.max_threads ?: DEFAULT_MAX_THREADS);
    return wasi->threads ? define_spawn(wasi, store) : error_out_of_memory();
}

tapvm_error *tapvm_wasi_join_threads(tapvm_wasi *wasi, tapvm_error *outcome)
{
    return wasi->threads ? thread_group_join(wasi->threads, outcome) : outcome;
}

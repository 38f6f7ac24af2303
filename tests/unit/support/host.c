/* The engine, the store and the calls of the embedding tests. */
#include "tests/unit/support/host.h"

#include <string.h>

#include "tests/unit/support/faults.h"

static struct host host_new(tapvm_tiering tiering)
{
    struct host host = {.tiering = tiering, .engine = wasm_engine_new(tiering)};
    assert_no_error(tapvm_store_new(host.engine, NULL, &host.store));
    return host;
}

struct host host_like(const struct host *host)
{
    return host_new(host->tiering);
}

void host_free(struct host *host)
{
    tapvm_store_free(host->store);
    tapvm_engine_free(host->engine);
}

static int open_host(void **state, tapvm_tiering tiering)
{
    static struct host host;
    host = host_new(tiering);
    *state = &host;
    return 0;
}

int host_open_interpreted(void **state)
{
    return open_host(state, TAPVM_TIERING_INTERPRETED);
}

int host_open_compiled(void **state)
{
    return open_host(state, TAPVM_TIERING_COMPILED);
}

int host_close(void **state)
{
    host_free(*state);
    return 0;
}

tapvm_instance *host_instantiate(const struct host *host, const char *wat)
{
    restore_fault_handler();
    tapvm_module *module = wat_module(host->engine, wat);
    tapvm_instance *instance = NULL;
    assert_no_error(tapvm_instantiate(host->store, module, &instance));
    tapvm_module_free(module);
    return instance;
}

tapvm_callable *exported(tapvm_instance *instance, const char *name)
{
    return tapvm_instance_function(instance, name, strlen(name));
}

tapvm_error *call_i32(tapvm_instance *instance, const char *name, int32_t argument, int32_t *result)
{
    tapvm_value value = {TAPVM_I32, .i32 = argument};
    tapvm_error *error = tapvm_call(exported(instance, name), &value, 1, &value, 1);
    if (!error)
        *result = value.i32;
    return error;
}

int32_t result_of(tapvm_instance *instance, const char *name, int32_t argument)
{
    int32_t result = 0;
    assert_no_error(call_i32(instance, name, argument, &result));
    return result;
}

tapvm_error *failure_of(tapvm_instance *instance, const char *name, int32_t argument)
{
    int32_t result;
    tapvm_error *error = call_i32(instance, name, argument, &result);
    assert_non_null(error);
    return error;
}

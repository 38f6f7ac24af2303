/* Engines come, run and go on several threads while semaphores and selections change. */
#include "probes/base/array.h"
#include "probes/base/clock.h"
#include "probes/control/client.h"
#include "probes/live/usdt/usdt_sites.h"
#include "tests/unit/support/host.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#define PATIENCE_NS (60 * NS_PER_S)

static const char GUEST[] =
    "(module (func $fib (export \"fib\") (param i32) (result i32)"
    "  (if (result i32) (i32.lt_u (local.get 0) (i32.const 2)) (then (local.get 0))"
    "    (else (i32.add (call $fib (i32.sub (local.get 0) (i32.const 1)))"
    "                   (call $fib (i32.sub (local.get 0) (i32.const 2))))))))";

static uint8_t *guest;
static size_t guest_size;
static atomic_bool stopping;
static atomic_uint right, wrong;

static bool fib_is_right_in(tapvm_engine *engine)
{
    tapvm_module *module = NULL;
    tapvm_store *store = NULL;
    tapvm_instance *instance = NULL;
    tapvm_value argument = {.type = TAPVM_I32, .i32 = 10};
    tapvm_value result = {0};
    tapvm_error *error = tapvm_module_parse(engine, "fib", guest, guest_size, &module);
    if (!error)
        error = tapvm_store_new(engine, NULL, &store);
    if (!error)
        error = tapvm_instantiate(store, module, &instance);
    if (!error)
        error = tapvm_call(tapvm_instance_function(instance, "fib", 3), &argument, 1, &result, 1);
    tapvm_error_free(error);
    tapvm_store_free(store);
    tapvm_module_free(module);
    return result.i32 == 55;
}

/* Uses the shared engine and one of its own by turns. */
static void *run_guests(void *shared)
{
    while (!stopping) {
        tapvm_engine *own = NULL;
        tapvm_error_free(tapvm_engine_new(NULL, &own));
        ++*(own && fib_is_right_in(own) && fib_is_right_in(shared) ? &right : &wrong);
        tapvm_engine_free(own);
    }
    return NULL;
}

#define SEMAPHORE(name, ...) &tapvm_##name##_semaphore,

static void guests_are_unharmed_while_tracers_come_and_go(void **state)
{
    volatile unsigned short *const semaphores[] = {USDT_PROBES(SEMAPHORE)};
    static const char *const requests[] = {"select", "select", "flush", "modules", "describe"};
    guest = wat_bytes(GUEST, WAT_CHECKED, &guest_size);
    tapvm_engine *shared = ((struct host *)*state)->engine;
    stopping = false;
    right = 0;
    pthread_t threads[3];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, run_guests, shared), 0);

    unsigned seed = 1;
    for (int round = 0; round < 40 || right + wrong < 100; round++) {
        struct control_client client;
        assert_no_error(control_connect(getpid(), &client));
        for (size_t i = 0; i < COUNT_OF(requests); i++) {
            __atomic_store_n(semaphores[rand_r(&seed) % COUNT_OF(semaphores)], rand_r(&seed) % 2,
                             __ATOMIC_RELAXED);
            json_t *arguments = json_pack("{sb sb}", "calls", true, "instructions", true);
            assert_no_error(control_call(&client, requests[i], arguments, PATIENCE_NS, NULL));
        }
        close(client.socket);
    }

    stopping = true;
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);
    free(guest);
    assert_int_equal(wrong, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_EACH_TIER(guests_are_unharmed_while_tracers_come_and_go),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

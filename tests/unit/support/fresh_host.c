#include "tests/unit/support/fresh_host.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include <cmocka.h>

#include "tests/unit/support/wat.h"
#include "vm/state/engine.h"

static const char GUEST[] =
    "(module (import \"host\" \"act\" (func $act)) (memory 1)"
    "  (func (export \"answer\") (result i32) (call $act) (i32.const 42))"
    "  (func (export \"other\") (result i32) (i32.const 42))"
    "  (func (export \"stray\") (result i32) (i32.load (i32.const 65536)))"
    "  (func $deep (export \"deep\") (result i32) (i32.eqz (call $deep)))"
    "  (global $tiny (mut f32) (f32.const 0x54p-149))"
    "  (func $halve (result i32)"
    "    (i32.reinterpret_f32 (f32.div (global.get $tiny) (f32.const 2.01))))"
    "  (func (export \"halve\") (result i32)"
    "    (i32.and (call $halve) (block (result i32) (call $act) (call $halve)))))";

struct fresh_host host;

static tapvm_error *act(void *data, tapvm_instance *caller, const tapvm_value *arguments,
                        tapvm_value *results)
{
    (void)data, (void)caller, (void)arguments, (void)results;
    if (host.act)
        host.act();
    return NULL;
}

void note_warning(void *data, const char *message)
{
    (void)data;
    strncpy(host.warning, message, sizeof(host.warning) - 1);
}

tapvm_instance *instantiate(tapvm_module *module)
{
    tapvm_store *store = NULL;
    tapvm_instance *instance = NULL;
    assert_no_error(tapvm_store_new(host.engine, NULL, &store));
    assert_no_error(tapvm_store_define_function(store, "host", "act", "->", act, NULL));
    assert_no_error(tapvm_instantiate(store, module, &instance));
    return instance;
}

void start_host(tapvm_tiering tiering)
{
    tapvm_engine_options options = {
        .size = sizeof(options), .tiering = tiering, .on_warning = note_warning};
    sem_init(&host.is_ready, 0, 0);
    assert_no_error(tapvm_engine_new(&options, &host.engine));
    host.module = wat_module(host.engine, GUEST);
    host.instance = instantiate(host.module);
}

tapvm_tracer *attach(tapvm_tracer_options options)
{
    tapvm_tracer *tracer = NULL;
    options.size = sizeof(options);
    assert_no_error(tapvm_tracer_attach(tapvm_engine_instrumenter(host.engine), &options, &tracer));
    return tracer;
}

void expect_call(tapvm_instance *instance, const char *name, const char *trap)
{
    tapvm_value result;
    tapvm_error *error =
        tapvm_call(tapvm_instance_function(instance, name, strlen(name)), NULL, 0, &result, 1);
    if (trap) {
        assert_true(error && strstr(tapvm_error_message(error), trap));
        tapvm_error_free(error);
    } else {
        assert_no_error(error);
        assert_int_equal(result.i32, 42);
    }
}

void expect_in_each_tier(void (*body)(void *tiering), int signal)
{
    tapvm_tiering tierings[] = {TAPVM_TIERING_INTERPRETED, TAPVM_TIERING_COMPILED};
    for (size_t i = 0; i < COUNT_OF(tierings); i++)
        assert_int_equal(status_of_child(body, &tierings[i]) & ~WCOREFLAG, signal);
}

void start_thread(void *(*run)(void *), pthread_t *thread)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, (size_t)256 << 10);
    assert_int_equal(pthread_create(thread, &attributes, run, NULL), 0);
}

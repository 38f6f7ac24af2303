/* The promises of <tapvm/tapvm.h> that one thread can check. */
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/unit/support/host.h"

#define PAGE_BYTES ((size_t)65536)

/* `outer` returns the hook's result plus one. */
static const char guest[] =
    "(module"
    "  (import \"host\" \"hook\" (func $hook (param i32) (result i32)))"
    "  (memory 1)"
    "  (func $outer (export \"outer\") (param i32) (result i32)"
    "    (i32.add (call $hook (local.get 0)) (i32.const 1)))"
    "  (func $divide (export \"divide\") (param i32) (result i32)"
    "    (i32.div_u (i32.const 100) (local.get 0)))"
    "  (func $load (export \"load\") (param i32) (result i32) (i32.load8_u (local.get 0)))"
    "  (func $grow (export \"grow\") (param i32) (result i32) (memory.grow (local.get 0)))"
    "  (func $spin (export \"spin\") (param i32) (result i32) (loop (br 0)) (i32.const 0))"
    "  (func $dive (export \"dive\") (param i32) (result i32)"
    "    (if (i32.eqz (local.get 0)) (then unreachable))"
    "    (i32.add (call $dive (i32.sub (local.get 0) (i32.const 1))) (i32.const 1))))";

static tapvm_instance *with_hook(const struct host *host, tapvm_host_function *hook, void *data)
{
    assert_no_error(
        tapvm_store_define_function(host->store, "host", "hook", "i32 -> i32", hook, data));
    return host_instantiate(host, guest);
}

/* The hooks. This one returns *data, or leaves its result alone. */
static tapvm_error *constant(void *data, tapvm_instance *caller, const tapvm_value *arguments,
                             tapvm_value *results)
{
    (void)caller, (void)arguments;
    if (data)
        results[0] = *(const tapvm_value *)data;
    return NULL;
}

/* Goes back into `outer` as often as its argument says, and then returns the error in `data`. */
static tapvm_error *descend(void *data, tapvm_instance *caller, const tapvm_value *arguments,
                            tapvm_value *results)
{
    if (arguments[0].i32 == 0)
        return data;
    return call_i32(caller, "outer", arguments[0].i32 - 1, &results[0].i32);
}

/* Calls the export named in `data`, and turns its error into a result: the error's kind. */
static tapvm_error *forgive(void *data, tapvm_instance *caller, const tapvm_value *arguments,
                            tapvm_value *results)
{
    tapvm_error *error = call_i32(caller, data, arguments[0].i32, &results[0].i32);
    if (error)
        results[0].i32 = (int32_t)tapvm_error_kind_of(error);
    tapvm_error_free(error);
    return NULL;
}

static size_t frame_count(const tapvm_error *error)
{
    size_t count = 0;
    while (tapvm_error_frame(error, count))
        count++;
    return count;
}

/* Modules and exports */

static void a_module_is_a_private_copy_with_its_own_name_or_the_given_one(void **state)
{
    const struct host *host = *state;
    const char *const texts[] = {"(module (memory 1) (data (i32.const 0) \"kept\"))",
                                 "(module $own (memory 1) (data (i32.const 0) \"kept\"))"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        size_t size;
        uint8_t *bytes = wat_bytes(texts[i], WAT_CHECKED, &size);
        tapvm_module *module;
        assert_no_error(tapvm_module_parse(host->engine, "given", bytes, size, &module));
        explicit_bzero(bytes, size);
        free(bytes);
        assert_string_equal(tapvm_unit_name(tapvm_module_unit(module)), i ? "own" : "given");
        tapvm_instance *instance;
        assert_no_error(tapvm_instantiate(host->store, module, &instance));
        tapvm_module_free(module);
        assert_string_equal((char *)tapvm_instance_memory(instance, &size), "kept");
    }
}

static void a_module_that_cannot_be_loaded_says_why(void **state)
{
    const struct host *host = *state;
    tapvm_module *module;
    expect_failure(tapvm_module_load(host->engine, "/nowhere/app.wasm", &module),
                   TAPVM_ERROR_SYSTEM, "/nowhere/app.wasm");
    expect_failure(tapvm_module_parse(host->engine, "junk", "\0asm\1\0\0\0\1", 9, &module),
                   TAPVM_ERROR_MALFORMED, "offset");
}

static void an_export_is_found_by_its_whole_name_and_its_kind(void **state)
{
    tapvm_instance *instance =
        host_instantiate(*state, "(module (func (export \"a\\00b\") (param i64 f32) (result f64)"
                                 "          (f64.const 0))"
                                 "        (global (export \"g\") i64 (i64.const -7)))");
    assert_null(exported(instance, "a"));
    assert_null(exported(instance, "g"));
    const tapvm_signature *signature =
        tapvm_callable_signature(tapvm_instance_function(instance, "a\0b", 3));
    assert_true(signature->parameter_count == 2 && signature->parameters[1] == TAPVM_F32);
    assert_true(signature->result_count == 1 && signature->results[0] == TAPVM_F64);

    tapvm_value value;
    assert_false(tapvm_instance_global(instance, "a\0b", 3, &value));
    assert_true(tapvm_instance_global(instance, "g", 1, &value));
    assert_true(value.type == TAPVM_I64 && value.i64 == -7);
    size_t size = 1;
    assert_null(tapvm_instance_memory(instance, &size));
    assert_int_equal(size, 0);
}

static void memory_is_shared_with_the_host_and_grows_in_place(void **state)
{
    tapvm_instance *instance = with_hook(*state, constant, NULL);
    size_t size;
    uint8_t *memory = tapvm_instance_memory(instance, &size);
    assert_int_equal(size, PAGE_BYTES);
    assert_int_equal(result_of(instance, "grow", 999), 1);
    assert_ptr_equal(tapvm_instance_memory(instance, &size), memory);
    assert_int_equal(size, 1000 * PAGE_BYTES);
    memory[size - 1] = 42;
    assert_int_equal(result_of(instance, "load", (int32_t)size - 1), 42);
}

static void instantiation_runs_the_start_function_and_returns_its_trap(void **state)
{
    const struct host *host = *state;
    tapvm_instance *instance =
        host_instantiate(host, "(module (global (export \"g\") (mut i32) (i32.const 0))"
                               "  (func $start (global.set 0 (i32.const 5))) (start $start))");
    tapvm_value value;
    assert_true(tapvm_instance_global(instance, "g", 1, &value) && value.i32 == 5);
    tapvm_module *module = wat_module(host->engine, "(module (func unreachable) (start 0))");
    expect_failure(tapvm_instantiate(host->store, module, &instance), TAPVM_ERROR_TRAP,
                   "unreachable");
    tapvm_module_free(module);
}

/* Linking */

static tapvm_error *mirror(void *data, tapvm_instance *caller, const tapvm_value *arguments,
                           tapvm_value *results)
{
    assert_ptr_equal(caller, *(tapvm_instance **)data);
    for (size_t i = 0; i < 5; i++) {
        assert_true(results[i].type == arguments[4 - i].type && results[i].i64 == 0);
        results[i] = arguments[4 - i];
    }
    return NULL;
}

static void a_host_function_gets_its_data_its_caller_and_values_of_each_type(void **state)
{
    const struct host *host = *state;
    tapvm_instance *instance;
    assert_no_error(tapvm_store_define_function(
        host->store, "host", "mirror", "i32 i64 f32 f64 externref -> externref f64 f32 i64 i32",
        mirror, (void *)&instance));
    instance = host_instantiate(
        host, "(module (type (func (param i32 i64 f32 f64 externref)"
              "                    (result externref f64 f32 i64 i32)))"
              "  (import \"host\" \"mirror\" (func (type 0))) (export \"direct\" (func 0))"
              "  (func (export \"wrapped\") (type 0)"
              "    local.get 0 local.get 1 local.get 2 local.get 3 local.get 4 call 0))");
    const tapvm_value arguments[] = {{TAPVM_I32, .i32 = -1},
                                     {TAPVM_I64, .i64 = INT64_MIN},
                                     {TAPVM_F32, .f32 = 0.5F},
                                     {TAPVM_F64, .f64 = -2.25},
                                     {TAPVM_EXTERNREF, .ref = (void *)state}};
    for (int is_direct = 0; is_direct <= 1; is_direct++) {
        tapvm_callable *callable = exported(instance, is_direct ? "direct" : "wrapped");
        tapvm_value results[5];
        assert_no_error(tapvm_call(callable, arguments, 5, results, 5));
        assert_true(results[0].type == TAPVM_EXTERNREF && results[0].ref == (void *)state);
        assert_true(results[1].f64 == -2.25 && results[2].f32 == 0.5F);
        assert_true(results[3].i64 == INT64_MIN && results[4].i32 == -1);
    }
}

static void a_later_definition_hides_an_earlier_one_from_later_instances(void **state)
{
    const struct host *host = *state;
    tapvm_instance *first = with_hook(host, constant, &(tapvm_value){TAPVM_I32, .i32 = 10});
    tapvm_instance *second = with_hook(host, constant, &(tapvm_value){TAPVM_I32, .i32 = 20});
    tapvm_instance *provider = host_instantiate(
        host, "(module (func (export \"hook\") (param i32) (result i32) (i32.const 30)))");
    char name[] = "host";
    assert_no_error(tapvm_store_define_instance(host->store, name, provider));
    explicit_bzero(name, sizeof name);
    assert_int_equal(result_of(host_instantiate(host, guest), "outer", 0), 31);
    assert_int_equal(result_of(second, "outer", 0), 21);
    assert_int_equal(result_of(first, "outer", 0), 11);
}

static void a_missing_or_mistyped_import_is_named(void **state)
{
    const struct host *host = *state;
    tapvm_module *module = wat_module(host->engine, guest);
    tapvm_instance *instance;
    expect_failure(tapvm_instantiate(host->store, module, &instance), TAPVM_ERROR_LINK,
                   "import \"host\" \"hook\": unknown import");
    assert_no_error(tapvm_store_define_function(host->store, "host", "hook", "->", constant, NULL));
    expect_failure(tapvm_instantiate(host->store, module, &instance), TAPVM_ERROR_LINK,
                   "expects (i32 -> i32)");
    tapvm_module_free(module);
}

/* Calls that nest */

static void a_host_function_may_call_guests_again(void **state)
{
    assert_int_equal(result_of(with_hook(*state, descend, NULL), "outer", 50), 51);
}

static void a_hosts_error_comes_out_of_nested_calls_with_the_whole_backtrace(void **state)
{
    tapvm_error *made = tapvm_error_new(TAPVM_ERROR_SYSTEM, "no %s", "quota");
    tapvm_instance *instance = with_hook(*state, descend, made);
    tapvm_error *error = failure_of(instance, "outer", 2);
    assert_int_equal(frame_count(error), 3);
    assert_string_equal(tapvm_error_frame(error, 0)->function, "outer");
    assert_int_equal(tapvm_error_frame(error, 0)->depth, 3);
    expect_failure(error, TAPVM_ERROR_SYSTEM, "no quota");
    assert_int_equal(result_of(instance, "divide", 4), 25);
}

static void an_exit_comes_out_of_nested_calls_with_its_status(void **state)
{
    tapvm_instance *instance = with_hook(*state, descend, tapvm_error_new_exit(3));
    tapvm_error *error = failure_of(instance, "outer", 2);
    assert_int_equal(tapvm_error_kind_of(error), TAPVM_ERROR_EXIT);
    assert_int_equal(tapvm_error_exit_status(error), 3);
    tapvm_error_free(error);
}

static void a_host_function_may_handle_a_nested_trap_and_its_guest_runs_on(void **state)
{
    tapvm_instance *divider = with_hook(*state, forgive, "divide");
    assert_int_equal(result_of(divider, "outer", 0), TAPVM_ERROR_TRAP + 1);
    assert_int_equal(result_of(divider, "outer", 2), 51);
    assert_int_equal(result_of(with_hook(*state, forgive, "load"), "outer", -1),
                     TAPVM_ERROR_TRAP + 1);
}

/* Interrupts */

static void an_interrupt_ends_the_next_call_and_no_later_one(void **state)
{
    const struct host *host = *state;
    tapvm_instance *instance = with_hook(host, constant, NULL);
    assert_ptr_equal(tapvm_instance_store(instance), host->store);
    tapvm_store_interrupt(host->store);
    tapvm_store_interrupt(host->store);
    assert_true(tapvm_store_is_interrupted(host->store));
    expect_failure(failure_of(instance, "divide", 1), TAPVM_ERROR_KILLED, "interrupt");
    assert_false(tapvm_store_is_interrupted(host->store));
    assert_int_equal(result_of(instance, "divide", 1), 100);
}

static tapvm_error *give_up(void *data, tapvm_instance *caller, const tapvm_value *arguments,
                            tapvm_value *results)
{
    (void)data, (void)arguments, (void)results;
    tapvm_store_interrupt(tapvm_instance_store(caller));
    return tapvm_error_new(TAPVM_ERROR_KILLED, "gave up");
}

static void an_interrupt_that_a_host_function_obeys_ends_no_later_call(void **state)
{
    tapvm_instance *instance = with_hook(*state, give_up, NULL);
    expect_failure(failure_of(instance, "outer", 0), TAPVM_ERROR_KILLED, "gave up");
    assert_int_equal(result_of(instance, "divide", 1), 100);
}

static tapvm_store *_Atomic alarmed_store;

static void on_alarm(int number)
{
    (void)number;
    tapvm_store_interrupt(alarmed_store);
}

static void a_signal_handler_ends_an_endless_loop_and_its_host_cannot_undo_that(void **state)
{
    const struct host *host = *state;
    tapvm_instance *instance = with_hook(host, forgive, "spin");
    alarmed_store = host->store;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm, .sa_flags = SA_RESTART}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 100000}, NULL);
    expect_failure(failure_of(instance, "outer", 0), TAPVM_ERROR_KILLED, "interrupt");
    assert_int_equal(result_of(instance, "divide", 1), 100);
}

/* Limits */

static void a_store_limits_each_memory(void **state)
{
    struct host small = *(struct host *)*state;
    tapvm_store_options options = {.size = sizeof options, .max_memory_bytes = 3 * PAGE_BYTES + 1};
    assert_no_error(tapvm_store_new(small.engine, &options, &small.store));
    for (int i = 0; i < 2; i++) {
        tapvm_instance *instance = with_hook(&small, constant, NULL);
        assert_int_equal(result_of(instance, "grow", 2), 1);
        assert_int_equal(result_of(instance, "grow", 1), -1);
    }
    tapvm_module *module = wat_module(small.engine, "(module (memory 4))");
    tapvm_instance *instance;
    expect_failure(tapvm_instantiate(small.store, module, &instance), TAPVM_ERROR_LIMIT, "memory");
    tapvm_module_free(module);
    tapvm_store_free(small.store);
}

static void endless_recursion_is_a_trap_even_through_the_host(void **state)
{
    tapvm_instance *instance = with_hook(*state, descend, NULL);
    expect_failure(failure_of(instance, "dive", -1), TAPVM_ERROR_TRAP, "call stack exhausted");
    expect_failure(failure_of(instance, "outer", -1), TAPVM_ERROR_TRAP, "call stack exhausted");
    assert_int_equal(result_of(instance, "outer", 1), 2);
}

static void a_deep_backtrace_keeps_both_ends_and_outlives_its_engine(void **state)
{
    struct host other = host_like(*state);
    tapvm_error *error = failure_of(with_hook(&other, constant, NULL), "dive", 499);
    host_free(&other);
    assert_int_equal(frame_count(error), 100);
    for (size_t i = 0; i < 100; i++) {
        const tapvm_backtrace_frame *frame = tapvm_error_frame(error, i);
        assert_int_equal(frame->depth, i < 80 ? 500 - i : 100 - i);
        assert_string_equal(frame->function, "dive");
        assert_string_equal(frame->module, "test");
    }
    tapvm_error_free(error);
}

static void a_frame_lists_its_inlined_functions_and_then_its_own(void **state)
{
    static const char source[] =
        "__attribute__((always_inline)) static int ratio(int n) { return 100 / n; }\n"
        "__attribute__((always_inline)) static int mean(int n) { return ratio(n) + 1; }\n"
        "__attribute__((export_name(\"report\"))) int report(int n) { return mean(n) + 1; }\n";
    static const char *const names[] = {"ratio", "mean", "report"};
    const struct host *host = *state;
    size_t size;
    uint8_t *bytes = c_bytes(source, "-g", &size);
    tapvm_module *module;
    tapvm_instance *instance;
    assert_no_error(tapvm_module_parse(host->engine, "test", bytes, size, &module));
    assert_no_error(tapvm_instantiate(host->store, module, &instance));
    tapvm_error *error = failure_of(instance, "report", 0);
    const tapvm_backtrace_frame *frame = tapvm_error_frame(error, 0);
    assert_string_equal(frame->function, "report");
    assert_int_equal(frame->source.line, 1);
    for (size_t i = 0; i < 3; i++) {
        assert_string_equal(tapvm_error_source_frame(error, 0, i)->function, names[i]);
        assert_int_equal(tapvm_error_source_frame(error, 0, i)->source.line, i + 1);
    }
    assert_null(tapvm_error_source_frame(error, 0, 3));
    assert_null(tapvm_error_source_frame(error, frame_count(error), 0));

    tapvm_function *function =
        tapvm_unit_function(tapvm_module_unit(module), (uint32_t)frame->function_id);
    tapvm_source_frame ends[2];
    assert_int_equal(tapvm_function_frames(function, frame->offset, NULL, 0), 0);
    assert_int_equal(tapvm_function_frames(function, frame->offset, ends, 2), 2);
    assert_string_equal(ends[0].function, "ratio");
    assert_string_equal(ends[1].function, "report");
    assert_int_equal(ends[1].source.line, 3);
    tapvm_error_free(error);
    tapvm_module_free(module);
    free(bytes);
}

/* Mistakes */

static void a_call_that_does_not_fit_the_signature_is_refused(void **state)
{
    tapvm_instance *instance = with_hook(*state, constant, NULL);
    tapvm_callable *divide = exported(instance, "divide");
    tapvm_value values[2] = {{TAPVM_I32, .i32 = 1}, {TAPVM_I64, .i64 = 1}};
    expect_failure(tapvm_call(divide, values, 2, values, 1), TAPVM_ERROR_USAGE, "(i32 -> i32)");
    expect_failure(tapvm_call(divide, values, 1, NULL, 0), TAPVM_ERROR_USAGE, "(i32 -> i32)");
    expect_failure(tapvm_call(divide, &values[1], 1, values, 1), TAPVM_ERROR_USAGE, "must be i32");
    expect_failure(failure_of(instance, "no such export", 0), TAPVM_ERROR_USAGE, "NULL");
}

static void a_signature_that_cannot_be_read_is_refused(void **state)
{
    const struct host *host = *state;
    const char *const signatures[] = {"", "i32", "int ->", "i32 -> i32 -> i32"};
    for (size_t i = 0; i < COUNT_OF(signatures); i++)
        expect_failure(
            tapvm_store_define_function(host->store, "m", "f", signatures[i], constant, NULL),
            TAPVM_ERROR_USAGE, "signature");
}

static void options_need_their_size_and_may_be_older_or_newer(void **state)
{
    const struct host *host = *state;
    tapvm_engine *engine;
    expect_failure(tapvm_engine_new(&(tapvm_engine_options){0}, &engine), TAPVM_ERROR_USAGE,
                   "size");
    struct {
        tapvm_store_options known;
        uint64_t unknown;
    } options = {{.size = sizeof options, .max_memory_bytes = 1}, .unknown = 1};
    struct host other = *host;
    expect_failure(tapvm_store_new(host->engine, &options.known, &other.store),
                   TAPVM_ERROR_UNSUPPORTED, "upgrade");
    options.unknown = 0;
    assert_no_error(tapvm_store_new(host->engine, &options.known, &other.store));
    tapvm_store_free(other.store);

    /* The limit of one byte lies beyond this size, so it is not read. */
    options.known.size = sizeof(size_t);
    assert_no_error(tapvm_store_new(host->engine, &options.known, &other.store));
    host_instantiate(&other, "(module (memory 1))");
    tapvm_store_free(other.store);
}

static void a_funcref_and_an_instance_are_good_only_in_their_own_store(void **state)
{
    const struct host *host = *state;
    struct host other = *host;
    assert_no_error(tapvm_store_new(host->engine, NULL, &other.store));
    tapvm_instance *stranger = with_hook(&other, constant, NULL);
    tapvm_value reference = {TAPVM_FUNCREF, .ref = exported(stranger, "divide")};
    assert_no_error(tapvm_store_define_function(host->store, "host", "get", "-> funcref", constant,
                                                &reference));
    tapvm_instance *instance = host_instantiate(
        host, "(module (import \"host\" \"get\" (func $get (result funcref))) (table 1 funcref)"
              "  (func (export \"take\") (param funcref))"
              "  (func (export \"use\") (param i32) (result i32)"
              "    (table.set 0 (i32.const 0) (call $get))"
              "    (call_indirect (param i32) (result i32) (local.get 0) (i32.const 0))))");
    expect_failure(tapvm_call(exported(instance, "take"), &reference, 1, NULL, 0),
                   TAPVM_ERROR_USAGE, "another store");
    expect_failure(failure_of(instance, "use", 5), TAPVM_ERROR_USAGE, "another store");
    expect_failure(tapvm_store_define_instance(host->store, "m", stranger), TAPVM_ERROR_USAGE,
                   "another store");
    reference.ref = exported(with_hook(host, constant, NULL), "divide");
    assert_int_equal(result_of(instance, "use", 5), 20);
    tapvm_store_free(other.store);
}

/* The rest of the process */

static tapvm_error *call_other(void *data, tapvm_instance *caller, const tapvm_value *arguments,
                               tapvm_value *results)
{
    (void)caller;
    return call_i32(data, "load", arguments[0].i32, &results[0].i32);
}

static void two_engines_call_each_other_but_share_no_module(void **state)
{
    const struct host *host = *state;
    struct host other = host_like(host);
    tapvm_instance *instance = with_hook(host, call_other, with_hook(&other, constant, NULL));
    assert_int_equal(result_of(instance, "outer", 0), 1);
    expect_failure(failure_of(instance, "outer", -1), TAPVM_ERROR_TRAP, "out of bounds");

    tapvm_module *module = wat_module(host->engine, "(module)");
    tapvm_instance *refused;
    expect_failure(tapvm_instantiate(other.store, module, &refused), TAPVM_ERROR_USAGE, "engines");
    tapvm_module_free(module);
    host_free(&other);
    expect_failure(failure_of(instance, "load", -1), TAPVM_ERROR_TRAP, "out of bounds");
}

static sigjmp_buf after_fault;
static void *volatile awaited_fault;

static void on_host_fault(int number, siginfo_t *info, void *context)
{
    (void)number, (void)context;
    if (!awaited_fault || info->si_addr != awaited_fault)
        abort();
    awaited_fault = NULL;
    siglongjmp(after_fault, 1);
}

/* Runs before the constructor in faults.c, so that this is the handler that the library finds. */
__attribute__((constructor(101))) static void install_host_handler(void)
{
    struct sigaction action = {.sa_sigaction = on_host_fault, .sa_flags = SA_SIGINFO};
    sigaction(SIGSEGV, &action, NULL);
}

static bool host_catches_a_read_of(uint8_t *address)
{
    awaited_fault = address;
    if (!sigsetjmp(after_fault, 1))
        (void)*(volatile uint8_t *)address;
    return !awaited_fault;
}

static tapvm_error *read_past_memory(void *data, tapvm_instance *caller,
                                     const tapvm_value *arguments, tapvm_value *results)
{
    (void)data, (void)arguments;
    size_t size;
    uint8_t *memory = tapvm_instance_memory(caller, &size);
    results[0].i32 = host_catches_a_read_of(memory + size);
    return NULL;
}

static void the_hosts_handler_gets_the_hosts_faults_and_no_guests(void **state)
{
    tapvm_instance *instance = with_hook(*state, read_past_memory, NULL);
    uint8_t *page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(page != MAP_FAILED && host_catches_a_read_of(page));
    munmap(page, 1);
    assert_int_equal(result_of(instance, "outer", 0), true + 1);
    expect_failure(failure_of(instance, "load", PAGE_BYTES), TAPVM_ERROR_TRAP, "out of bounds");
}

static void a_forked_child_goes_on_with_its_own_copy_of_a_store(void **state)
{
    tapvm_instance *instance = with_hook(*state, constant, NULL);
    assert_int_equal(result_of(instance, "divide", 1), 100);
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        int32_t pages = 0;
        _exit(call_i32(instance, "grow", 5, &pages) || pages != 1);
    }
    int status;
    assert_true(waitpid(child, &status, 0) == child && status == 0);
    assert_int_equal(result_of(instance, "grow", 0), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_EACH_TIER(a_module_is_a_private_copy_with_its_own_name_or_the_given_one),
        IN_EACH_TIER(a_module_that_cannot_be_loaded_says_why),
        IN_EACH_TIER(an_export_is_found_by_its_whole_name_and_its_kind),
        IN_EACH_TIER(memory_is_shared_with_the_host_and_grows_in_place),
        IN_EACH_TIER(instantiation_runs_the_start_function_and_returns_its_trap),
        IN_EACH_TIER(a_host_function_gets_its_data_its_caller_and_values_of_each_type),
        IN_EACH_TIER(a_later_definition_hides_an_earlier_one_from_later_instances),
        IN_EACH_TIER(a_missing_or_mistyped_import_is_named),
        IN_EACH_TIER(a_host_function_may_call_guests_again),
        IN_EACH_TIER(a_hosts_error_comes_out_of_nested_calls_with_the_whole_backtrace),
        IN_EACH_TIER(an_exit_comes_out_of_nested_calls_with_its_status),
        IN_EACH_TIER(a_host_function_may_handle_a_nested_trap_and_its_guest_runs_on),
        IN_EACH_TIER(an_interrupt_ends_the_next_call_and_no_later_one),
        IN_EACH_TIER(an_interrupt_that_a_host_function_obeys_ends_no_later_call),
        IN_EACH_TIER(a_signal_handler_ends_an_endless_loop_and_its_host_cannot_undo_that),
        IN_EACH_TIER(a_store_limits_each_memory),
        IN_EACH_TIER(endless_recursion_is_a_trap_even_through_the_host),
        IN_EACH_TIER(a_frame_lists_its_inlined_functions_and_then_its_own),
        IN_EACH_TIER(a_deep_backtrace_keeps_both_ends_and_outlives_its_engine),
        IN_EACH_TIER(a_call_that_does_not_fit_the_signature_is_refused),
        IN_EACH_TIER(a_signature_that_cannot_be_read_is_refused),
        IN_EACH_TIER(options_need_their_size_and_may_be_older_or_newer),
        IN_EACH_TIER(a_funcref_and_an_instance_are_good_only_in_their_own_store),
        IN_EACH_TIER(two_engines_call_each_other_but_share_no_module),
        IN_EACH_TIER(the_hosts_handler_gets_the_hosts_faults_and_no_guests),
        IN_EACH_TIER(a_forked_child_goes_on_with_its_own_copy_of_a_store),
    };
    return cmocka_run_group_tests_name("embedding", tests, NULL, NULL);
}

/* Garbage-collected objects, as hosts and instruments meet them. */
#include <string.h>
#include <tapvm/reference.h>

#include "tests/unit/support/host.h"
#include "tests/unit/support/watch.h"
#include "vm/heap/heap.h"

#define TYPES                                                                                      \
    "(type $node (struct (field $number (mut i32)) (field $next (mut anyref)) (field i8)))"        \
    "(type $bytes (array (mut i8)))"

#define NODES                                                                                      \
    GC_MODULE TYPES                                                                                \
        "(func (export \"node\") (param i32) (result (ref $node))"                                 \
        "  (struct.new $node (local.get 0) (array.new $bytes (i32.const -1) (local.get 0))"        \
        "                    (i32.const 3)))"                                                      \
        "(func (export \"number\") (param (ref $node)) (result i32)"                               \
        "  (struct.get $node $number (local.get 0))))"

#define NODE_BYTES 24

static tapvm_value number(int32_t value)
{
    return (tapvm_value){.type = TAPVM_I32, .i32 = value};
}

static tapvm_value call(tapvm_instance *instance, const char *name, tapvm_value value)
{
    assert_no_error(tapvm_call(exported(instance, name), &value, 1, &value, 1));
    return value;
}

static void expect_refusal(tapvm_instance *instance, tapvm_value value, const char *problem)
{
    expect_failure(tapvm_call(exported(instance, "number"), &value, 1, &value, 1),
                   TAPVM_ERROR_USAGE, problem);
}

static tapvm_value part_of(tapvm_store *store, tapvm_value reference, uint32_t index)
{
    tapvm_value part;
    assert_no_error(tapvm_reference_get(store, &reference, index, &part));
    return part;
}

static uint64_t live_bytes(tapvm_store *store)
{
    uint64_t bytes;
    assert_no_error(tapvm_store_collect(store, &bytes));
    return bytes;
}

static void a_handle_keeps_an_object_and_what_it_leads_to(void **state)
{
    const struct host *host = *state;
    tapvm_instance *instance = host_instantiate(host, NODES);
    tapvm_value node = call(instance, "node", number(8));
    tapvm_handle *handle, *forgotten;
    assert_no_error(tapvm_handle_new(host->store, &node, &handle));
    call(instance, "node", number(100000));
    assert_int_equal(live_bytes(host->store), NODE_BYTES + sizeof(struct array) + 8);
    assert_int_equal(call(instance, "number", tapvm_handle_value(handle)).i32, 8);

    tapvm_handle_free(handle);
    assert_int_equal(live_bytes(host->store), 0);
    expect_refusal(instance, node, "no live reference");
    expect_failure(tapvm_handle_new(host->store, &node, &handle), TAPVM_ERROR_USAGE, "no live");
    node = call(instance, "node", number(1));
    assert_no_error(tapvm_handle_new(host->store, &node, &forgotten));
}

static void an_argument_must_have_the_full_type_of_its_parameter(void **state)
{
    const struct host *host = *state;
    struct host other = host_like(host);
    tapvm_instance *instance = host_instantiate(host, NODES);
    tapvm_value node = call(instance, "node", number(8)), inside = node;
    inside.ref = (char *)node.ref + 8;
    expect_refusal(instance, (tapvm_value){.type = TAPVM_ANYREF}, "null");
    expect_refusal(instance, tapvm_reference_from_i31(1), "another type");
    expect_refusal(instance, part_of(host->store, node, 1), "another type");
    expect_refusal(instance, inside, "no live reference");
    expect_refusal(instance, (tapvm_value){.type = TAPVM_ANYREF, .ref = &other}, "no live");
    expect_refusal(instance, call(host_instantiate(&other, NODES), "node", number(8)), "no live");
    host_free(&other);
}

static void a_host_reads_and_writes_fields_by_their_types(void **state)
{
    tapvm_store *store = ((const struct host *)*state)->store;
    tapvm_instance *instance = host_instantiate(*state, NODES);
    tapvm_value node = call(instance, "node", number(5)), bytes = part_of(store, node, 1);
    tapvm_value small = tapvm_reference_from_i31(-7), value = number(0x142);
    assert_int_equal(tapvm_reference_kind_of(store, &node), TAPVM_REFERENCE_STRUCT);
    assert_int_equal(tapvm_reference_kind_of(store, &bytes), TAPVM_REFERENCE_ARRAY);
    assert_int_equal(tapvm_reference_kind_of(store, &value), TAPVM_REFERENCE_INVALID);
    assert_int_equal(tapvm_reference_length(store, &bytes), 5);
    assert_no_error(tapvm_reference_set(store, &bytes, 3, &value));
    assert_int_equal(part_of(store, bytes, 3).i32, 0x42);
    assert_int_equal(part_of(store, bytes, 4).i32, 255);
    assert_no_error(tapvm_reference_set(store, &node, 1, &small));
    assert_int_equal(part_of(store, part_of(store, node, 1), 0).i32, -7);

    expect_failure(tapvm_reference_get(store, &bytes, 5, &value), TAPVM_ERROR_USAGE, "has 5");
    expect_failure(tapvm_reference_set(store, &node, 2, &value), TAPVM_ERROR_USAGE, "immutable");
    expect_failure(tapvm_reference_set(store, &node, 1, &value), TAPVM_ERROR_USAGE, "anyref");
}

static void any_bits_of_a_host_survive_as_an_anyref_and_an_object_as_an_externref(void **state)
{
    const struct host *host = *state;
    tapvm_instance *instance = host_instantiate(
        host, GC_MODULE TYPES
        "(type $holder (struct (field externref)))"
        "(global $kept (mut anyref) (ref.null any))"
        "(func (export \"keep\") (param externref) (result i32)"
        "  (global.set $kept (any.convert_extern (local.get 0))) (ref.test eqref (global.get "
        "$kept)))"
        "(func (export \"take\") (param i32) (result externref)"
        "  (extern.convert_any (global.get $kept)))"
        "(func (export \"hide\") (param i32) (result i32)"
        "  (global.set $kept (struct.new $holder (extern.convert_any (struct.new_default $node))))"
        "  (i32.const 0)))");
    static const int64_t patterns[] = {1, 2, 0x7fffffff, -1, INT64_MIN};
    for (size_t i = 0; i < COUNT_OF(patterns); i++) {
        tapvm_value own = {.type = TAPVM_EXTERNREF, .i64 = patterns[i]};
        assert_int_equal(call(instance, "keep", own).i32, false);
        assert_int_equal(live_bytes(host->store), sizeof(struct box));
        assert_ptr_equal(call(instance, "take", number(0)).ref, own.ref);
    }
    tapvm_value small = tapvm_reference_from_i31(9);
    assert_no_error(tapvm_reference_convert(host->store, &small));
    assert_int_equal(call(instance, "keep", small).i32, true);
    assert_int_equal(part_of(host->store, call(instance, "take", number(0)), 0).i32, 9);
    call(instance, "hide", number(0));
    assert_int_equal(live_bytes(host->store), HEAP_GRANULE_BYTES + NODE_BYTES);
}

/* Collects, and gives back its argument's second field. */
static tapvm_error *next_of(void *data, tapvm_instance *caller, const tapvm_value *arguments,
                            tapvm_value *results)
{
    (void)data;
    tapvm_store *store = tapvm_instance_store(caller);
    return tapvm_store_collect(store, NULL) ?: tapvm_reference_get(store, arguments, 1, results);
}

static void a_host_function_takes_the_type_of_its_import_and_may_collect(void **state)
{
    const struct host *host = *state;
    assert_no_error(tapvm_store_define_function(host->store, "host", "next", "anyref -> anyref",
                                                next_of, NULL));
    tapvm_instance *instance = host_instantiate(
        host, GC_MODULE TYPES
        "(import \"host\" \"next\" (func $next (param (ref $node)) (result (ref $bytes))))"
        "(func $node (param anyref) (result (ref $node))"
        "  (struct.new $node (i32.const 0) (local.get 0) (i32.const 0)))"
        "(func (export \"right\") (param i32) (result i32) (local $held (ref $bytes))"
        "  (local.set $held (array.new_default $bytes (i32.const 30)))"
        "  (i32.add (array.len (call $next (call $node (array.new_default $bytes (local.get 0)))))"
        "           (array.len (local.get $held))))"
        "(func (export \"wrong\") (param i32) (result i32)"
        "  (array.len (call $next (call $node (ref.i31 (local.get 0)))))))");
    assert_int_equal(result_of(instance, "right", 12), 42);
    assert_true(host->store->heap.figures.live_objects == 3);
    expect_failure(failure_of(instance, "wrong", 1), TAPVM_ERROR_USAGE,
                   "a host function returned a reference of another type");
}

#define PAIR                                                                                       \
    "(rec (type $even (sub (struct (field (ref null $odd)))))"                                     \
    "     (type $odd (sub $even (struct (field (ref null $odd)) (field i32)))))"

static void equivalent_types_are_one_type_in_every_module_and_others_are_not(void **state)
{
    const struct host *host = *state;
    tapvm_instance *maker = host_instantiate(
        host, GC_MODULE PAIR
        "(func (export \"make\") (param i32) (result anyref) (struct.new_default $odd)))");
    tapvm_instance *tester = host_instantiate(
        host, GC_MODULE TYPES PAIR
        "(type $alike (sub (struct (field (ref null $odd)))))"
        "(func (export \"even\") (param anyref) (result i32) (ref.test (ref $even) (local.get 0)))"
        "(func (export \"alike\") (param anyref) (result i32)"
        "  (ref.test (ref $alike) (local.get 0))))");
    assert_true(call(tester, "even", call(maker, "make", number(0))).i32);
    assert_false(call(tester, "alike", call(maker, "make", number(0))).i32);
}

static void a_store_goes_on_after_its_heap_was_full_and_gives_the_memory_back(void **state)
{
    struct host host = *(const struct host *)*state;
    const uint64_t limit = 32 << 20;
    tapvm_store_options options = {.size = sizeof options, .max_memory_bytes = limit};
    assert_no_error(tapvm_store_new(host.engine, &options, &host.store));
    tapvm_instance *instance = host_instantiate(
        &host, GC_MODULE
        "(type $bytes (array (mut i8)))"
        "(type $link (struct (field anyref) (field (ref $bytes))))"
        "(global $list (mut anyref) (ref.null any))"
        "(func (export \"hoard\") (param i32) (result i32)"
        "  (global.set $list (ref.null any))"
        "  (loop $more (global.set $list (struct.new $link (global.get $list)"
        "                                  (array.new $bytes (i32.const 1) (local.get 0))))"
        "    (br_if $more (local.get 0))) (i32.const 0)))");
    expect_failure(failure_of(instance, "hoard", 1000), TAPVM_ERROR_TRAP, "heap exhausted");
    const struct heap_figures *figures = &host.store->heap.figures;
    uint64_t live = live_bytes(host.store);
    assert_in_range(live, limit / 10 * 9, figures->size_bytes);
    assert_in_range(figures->size_bytes, live, limit);
    assert_int_equal(live / figures->live_objects, (1024 + 24) / 2); /* an array and its link */

    assert_int_equal(live_bytes(host.store), live);
    expect_failure(failure_of(instance, "hoard", -1), TAPVM_ERROR_TRAP, "heap exhausted");
    assert_int_equal(live_bytes(host.store), 0);
    assert_int_equal(result_of(instance, "hoard", 0), 0);
    assert_in_range(figures->size_bytes, 0, limit / 2);
    tapvm_store_free(host.store);
}

static void an_instrument_sees_what_the_new_instructions_take_and_leave(void **state)
{
    struct program *program = rig_load(
        *state, &(struct program_text){
                    .wat = GC_MODULE TYPES FUNC_RUN
                    "(i32.add (block $some (result i32)"
                    "  (block $present (result i32 anyref)"
                    "    (br $some (br_on_non_null $present (i32.const 6) (ref.null any))))"
                    "  (drop))"
                    "(struct.get $node 0 (struct.new $node (i32.const 7) (ref.null any)"
                    "                                      (i32.const 0))))))"});
    struct transcript seen = {0};
    static const char *const sites[] = {"br_on_non_null", "struct.new", "struct.get"};
    for (size_t i = 0; i < COUNT_OF(sites); i++)
        attach_recorder(program_probe(program, "run", sites[i], 0), &seen);
    assert_int_equal(program_run(program), 13);
    expect_transcript(&seen, ">br_on_non_null <br_on_non_null=6 >new <new=ref >get <get=7");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_EACH_TIER(a_handle_keeps_an_object_and_what_it_leads_to),
        IN_EACH_TIER(an_argument_must_have_the_full_type_of_its_parameter),
        IN_EACH_TIER(a_host_reads_and_writes_fields_by_their_types),
        IN_EACH_TIER(any_bits_of_a_host_survive_as_an_anyref_and_an_object_as_an_externref),
        IN_EACH_TIER(a_host_function_takes_the_type_of_its_import_and_may_collect),
        IN_EACH_TIER(equivalent_types_are_one_type_in_every_module_and_others_are_not),
        IN_EACH_TIER(a_store_goes_on_after_its_heap_was_full_and_gives_the_memory_back),
        IN_WASM(an_instrument_sees_what_the_new_instructions_take_and_leave),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

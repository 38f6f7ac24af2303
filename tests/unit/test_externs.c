/* What a host makes for modules to import, and how it lists and reaches imports and exports. */
#include <stdlib.h>
#include <string.h>
#include <tapvm/reference.h>

#include "tests/unit/support/faults.h"
#include "tests/unit/support/host.h"

#define PAGE_BYTES ((size_t)65536)
#define I32(number) (&(tapvm_value){.type = TAPVM_I32, .i32 = (number)})

/* Every import has the same name, so only its position tells it from the others. */
static const char guest[] =
    "(import \"\" \"\" (func $hook (param i32) (result i32)))"
    "(import \"\" \"\" (table $table 2 4 funcref))"
    "(import \"\" \"\" (memory $memory i64 1 3))"
    "(import \"\" \"\" (global $global (mut i32)))"
    "(import \"\" \"\" (tag $tag (param i32)))"
    "(export \"table\" (table $table)) (export \"memory\" (memory $memory))"
    "(export \"a\\00b\" (global $global)) (export \"tag\" (tag $tag))"
    "(func (export \"hook\") (param i32) (result i32) (call $hook (local.get 0)))"
    "(func (export \"element\") (param i32) (result i32)"
    "  (call_indirect (param i32) (result i32) (i32.const 5) (local.get 0)))"
    "(func (export \"load\") (param i32) (result i32) (i32.load8_u (i64.extend_i32_u (local.get "
    "0))))"
    "(func (export \"swap\") (param i32) (result i32)"
    "  (global.get $global) (global.set $global (local.get 0)))"
    "(func (export \"throw\") (param i32) (result i32) (throw $tag (local.get 0)))";

enum {
    HOOK,
    TABLE,
    MEMORY,
    GLOBAL,
    TAG,
    IMPORT_COUNT
};

static const tapvm_type one_i32[] = {TAPVM_I32};
static const tapvm_extern_type hook_type = {
    .kind = TAPVM_EXTERN_FUNCTION, .signature = &(tapvm_signature){one_i32, one_i32, 1, 1}};

static tapvm_module *parse(const struct host *host, const char *text)
{
    size_t size;
    uint8_t *bytes = wat_bytes(text, WAT_UNCHECKED, &size);
    tapvm_module *module = NULL;
    assert_no_error(tapvm_module_parse(host->engine, "test", bytes, size, &module));
    free(bytes);
    return module;
}

static void expect(tapvm_error *error, tapvm_error_kind kind, const char *words)
{
    assert_non_null(error);
    if (tapvm_error_kind_of(error) != kind || !strstr(tapvm_error_message(error), words))
        fail_msg("kind %d: %s", tapvm_error_kind_of(error), tapvm_error_message(error));
    tapvm_error_free(error);
}

/* Its argument, plus the pages of its caller's memory. It fails for 0. */
static tapvm_error *add_pages(void *data, tapvm_instance *caller, const tapvm_value *arguments,
                              tapvm_value *results)
{
    size_t size;
    tapvm_instance_memory(caller, &size);
    assert_ptr_equal(tapvm_instance_store(caller), data);
    results[0].i32 = arguments[0].i32 + (int32_t)(size / PAGE_BYTES);
    return arguments[0].i32 ? NULL : tapvm_error_new(TAPVM_ERROR_TRAP, "zero");
}

/* As a host does that knows nothing of the module. */
static void make_imports(tapvm_store *store, const tapvm_module *module, tapvm_extern *items)
{
    tapvm_import import;
    for (uint32_t i = 0; tapvm_module_import(module, i, &import); i++) {
        const tapvm_extern_type *type = &import.type;
        tapvm_extern *item = &items[i];
        item->kind = type->kind;
        if (type->kind == TAPVM_EXTERN_FUNCTION)
            assert_no_error(
                tapvm_callable_new(store, type, "host", "add", add_pages, store, &item->function));
        else if (type->kind == TAPVM_EXTERN_TABLE)
            assert_no_error(tapvm_table_new(store, type, NULL, &item->table));
        else if (type->kind == TAPVM_EXTERN_MEMORY)
            assert_no_error(tapvm_memory_new(store, &type->limits, &item->memory));
        else if (type->kind == TAPVM_EXTERN_GLOBAL)
            assert_no_error(tapvm_global_new(store, type, NULL, &item->global));
        else
            assert_no_error(tapvm_exception_tag_new(store, type, &item->tag));
    }
}

static tapvm_instance *link_guest(const struct host *host, tapvm_extern items[IMPORT_COUNT])
{
    restore_fault_handler();
    tapvm_module *module = parse(host, guest);
    make_imports(host->store, module, items);
    tapvm_instance *instance = NULL;
    assert_no_error(tapvm_instantiate_with(host->store, module, items, IMPORT_COUNT, &instance));
    tapvm_module_free(module);
    return instance;
}

static void a_module_lists_its_imports_and_exports_with_their_types(void **state)
{
    tapvm_module *module = parse(*state, guest);
    assert_int_equal(tapvm_module_import_count(module), IMPORT_COUNT);
    tapvm_import imports[IMPORT_COUNT];
    for (uint32_t i = 0; i < IMPORT_COUNT; i++) {
        assert_true(tapvm_module_import(module, i, &imports[i]));
        assert_int_equal(imports[i].type.kind, i);
        assert_int_equal(imports[i].module_size + imports[i].name_size, 0);
    }
    assert_false(tapvm_module_import(module, IMPORT_COUNT, &imports[0]));
    assert_int_equal(imports[HOOK].type.signature->result_count, 1);
    assert_int_equal(imports[TABLE].type.type, TAPVM_FUNCREF);
    assert_int_equal(imports[TABLE].type.limits.max, 4);
    assert_false(imports[TABLE].type.limits.is_64_bit);
    assert_true(imports[MEMORY].type.limits.is_64_bit);
    assert_true(imports[GLOBAL].type.is_mutable);
    assert_int_equal(imports[TAG].type.signature->parameters[0], TAPVM_I32);

    tapvm_export export;
    assert_int_equal(tapvm_module_export_count(module), 9);
    assert_false(tapvm_module_export(module, 9, &export));
    assert_true(tapvm_module_export(module, 2, &export));
    assert_int_equal(export.name_size, 3);
    assert_memory_equal(export.name, "a\0b", 3);
    assert_int_equal(export.type.kind, TAPVM_EXTERN_GLOBAL);
    tapvm_module_free(module);
}

static void host_and_guest_see_one_memory_and_one_global(void **state)
{
    tapvm_extern items[IMPORT_COUNT], found;
    tapvm_instance *instance = link_guest(*state, items);
    assert_true(tapvm_instance_export(instance, "memory", 6, &found));
    assert_ptr_equal(found.memory, items[MEMORY].memory);
    expect(failure_of(instance, "load", 70000), TAPVM_ERROR_TRAP, "out of bounds");
    uint64_t old_pages = 0;
    assert_no_error(tapvm_memory_grow(found.memory, 2, &old_pages));
    assert_int_equal(old_pages, 1);
    expect(tapvm_memory_grow(found.memory, 1, NULL), TAPVM_ERROR_LIMIT, "may have 3");
    assert_int_equal(tapvm_extern_type_of(found).limits.min, 3);
    size_t size;
    tapvm_memory_data(found.memory, &size)[70000] = 42;
    assert_int_equal(size, 3 * PAGE_BYTES);
    assert_int_equal(result_of(instance, "load", 70000), 42);
    assert_int_equal(result_of(instance, "hook", 10), 13);

    assert_false(tapvm_instance_export(instance, "a", 1, &found));
    assert_true(tapvm_instance_export(instance, "a\0b", 3, &found));
    assert_no_error(tapvm_global_set(found.global, I32(-7)));
    assert_int_equal(result_of(instance, "swap", 8), -7);
    assert_int_equal(tapvm_global_get(items[GLOBAL].global).i32, 8);
    expect(tapvm_global_set(found.global, &(tapvm_value){.type = TAPVM_I64}), TAPVM_ERROR_USAGE,
           "must be i32");
}

static void a_host_function_runs_from_a_table_and_with_no_guest_at_all(void **state)
{
    tapvm_extern items[IMPORT_COUNT];
    tapvm_instance *instance = link_guest(*state, items);
    tapvm_table *table = items[TABLE].table;
    tapvm_value hook = {.type = TAPVM_FUNCREF, .ref = items[HOOK].function}, result;
    assert_no_error(tapvm_table_set(table, 1, &hook));
    assert_int_equal(result_of(instance, "element", 1), 5);
    expect(failure_of(instance, "element", 0), TAPVM_ERROR_TRAP, "uninitialized element");
    expect(tapvm_table_set(table, 2, &hook), TAPVM_ERROR_USAGE, "no element 2");
    expect(tapvm_table_grow(table, 3, &hook), TAPVM_ERROR_LIMIT, "cannot get 3 more");
    assert_no_error(tapvm_table_grow(table, 2, &hook));
    assert_int_equal(tapvm_table_size(table), 4);
    assert_int_equal(result_of(instance, "element", 3), 5);

    assert_no_error(tapvm_table_get(table, 3, &hook));
    assert_no_error(tapvm_call(hook.ref, I32(9), 1, &result, 1));
    assert_int_equal(result.i32, 9);
    expect(tapvm_call(hook.ref, I32(0), 1, &result, 1), TAPVM_ERROR_TRAP, "zero");
}

static void a_guest_throws_with_the_hosts_tag(void **state)
{
    const struct host *host = *state;
    tapvm_extern items[IMPORT_COUNT];
    tapvm_error *error = failure_of(link_guest(host, items), "throw", 6);
    tapvm_value payload;
    assert_ptr_equal(tapvm_error_exception(error, host->store, &payload, 1), items[TAG].tag);
    assert_int_equal(payload.i32, 6);
    tapvm_error_free(error);
}

static void an_import_that_does_not_fit_is_refused(void **state)
{
    const struct host *host = *state;
    tapvm_module *module = parse(host, guest);
    tapvm_store *other = NULL;
    assert_no_error(tapvm_store_new(host->engine, NULL, &other));
    tapvm_extern own[IMPORT_COUNT], foreign[IMPORT_COUNT], items[IMPORT_COUNT];
    make_imports(host->store, module, own);
    make_imports(other, module, foreign);
    tapvm_instance *instance;
    expect(tapvm_instantiate_with(host->store, module, own, 4, &instance), TAPVM_ERROR_USAGE,
           "has 5 imports");
    for (size_t i = 0; i < IMPORT_COUNT; i++) {
        memcpy(items, own, sizeof(items));
        const struct {
            tapvm_extern item;
            tapvm_error_kind kind;
            const char *words;
        } cases[] = {{own[(i + 1) % IMPORT_COUNT], TAPVM_ERROR_LINK, "the module expects a"},
                     {{.kind = own[i].kind}, TAPVM_ERROR_USAGE, "is NULL"},
                     {foreign[i], TAPVM_ERROR_USAGE, "another store"}};
        for (size_t k = 0; k < (i == MEMORY ? 2 : 3); k++) {
            items[i] = cases[k].item;
            expect(tapvm_instantiate_with(host->store, module, items, IMPORT_COUNT, &instance),
                   cases[k].kind, cases[k].words);
        }
    }
    tapvm_limits narrow = {.min = 1, .max = 3, .has_max = true};
    assert_no_error(tapvm_memory_new(host->store, &narrow, &own[MEMORY].memory));
    expect(tapvm_instantiate_with(host->store, module, own, IMPORT_COUNT, &instance),
           TAPVM_ERROR_LINK, "it is 32-bit");
    tapvm_store_free(other);
    tapvm_module_free(module);
}

static void a_defined_memory_outlives_the_store_that_made_it(void **state)
{
    const struct host *host = *state;
    tapvm_store *maker = NULL;
    assert_no_error(tapvm_store_new(host->engine, NULL, &maker));
    tapvm_extern item = {.kind = TAPVM_EXTERN_MEMORY};
    assert_no_error(tapvm_memory_new(maker, &(tapvm_limits){.min = 1}, &item.memory));
    size_t size;
    tapvm_memory_data(item.memory, &size)[3] = 77;
    assert_no_error(tapvm_store_define(host->store, "env", "memory", item));
    tapvm_store_free(maker);
    tapvm_instance *instance = host_instantiate(
        host, "(import \"env\" \"memory\" (memory 1))"
              "(func (export \"load\") (param i32) (result i32) (i32.load8_u (local.get 0)))");
    assert_int_equal(result_of(instance, "load", 3), 77);
}

static tapvm_value new_object(tapvm_store *store, void *pointer)
{
    tapvm_value value = {.type = TAPVM_EXTERNREF, .ref = pointer};
    assert_no_error(tapvm_reference_convert(store, &value));
    return value;
}

static void a_hosts_table_and_global_keep_their_objects_alive(void **state)
{
    tapvm_store *store = ((const struct host *)*state)->store;
    static int pointees[3];
    tapvm_extern_type type = {.kind = TAPVM_EXTERN_GLOBAL, .type = TAPVM_ANYREF};
    tapvm_global *global;
    tapvm_value in_global = new_object(store, &pointees[0]);
    assert_no_error(tapvm_global_new(store, &type, &in_global, &global));
    type = (tapvm_extern_type){.kind = TAPVM_EXTERN_TABLE, .type = TAPVM_ANYREF, .limits.min = 2};
    tapvm_table *table;
    tapvm_value in_table = new_object(store, &pointees[1]);
    assert_no_error(tapvm_table_new(store, &type, &in_table, &table));
    tapvm_value loose = new_object(store, &pointees[2]);

    assert_no_error(tapvm_store_collect(store, NULL));
    assert_int_equal(tapvm_reference_kind_of(store, &in_global), TAPVM_REFERENCE_HOST);
    assert_int_equal(tapvm_reference_kind_of(store, &in_table), TAPVM_REFERENCE_HOST);
    expect(tapvm_table_set(table, 0, &loose), TAPVM_ERROR_USAGE, "the value is");
}

static void a_type_that_cannot_be_is_refused(void **state)
{
    tapvm_store *store = ((const struct host *)*state)->store;
    tapvm_extern item;
    expect(tapvm_memory_new(store, &(tapvm_limits){.is_shared = true}, &item.memory),
           TAPVM_ERROR_USAGE, "maximum");
    expect(tapvm_memory_new(store, &(tapvm_limits){.reserved[4] = 1}, &item.memory),
           TAPVM_ERROR_USAGE, "reserved");
    expect(tapvm_memory_new(store, &(tapvm_limits){.min = 65537}, &item.memory), TAPVM_ERROR_USAGE,
           "65536 pages");
    expect(
        tapvm_memory_new(store, &(tapvm_limits){.min = 1 << 30, .is_64_bit = true}, &item.memory),
        TAPVM_ERROR_LIMIT, "64 GiB");
    tapvm_extern_type type = {.kind = TAPVM_EXTERN_TABLE, .type = TAPVM_I64};
    expect(tapvm_table_new(store, &type, NULL, &item.table), TAPVM_ERROR_USAGE, "references");
    type.type = TAPVM_EXTERNREF;
    type.limits.min = UINT32_MAX;
    expect(tapvm_table_new(store, &type, NULL, &item.table), TAPVM_ERROR_LIMIT, "10000000");
    expect(tapvm_global_new(store, &type, NULL, &item.global), TAPVM_ERROR_USAGE, "of a global");
    type = hook_type;
    type.kind = TAPVM_EXTERN_TAG;
    expect(tapvm_exception_tag_new(store, &type, &item.tag), TAPVM_ERROR_USAGE, "no results");

    type = (tapvm_extern_type){.kind = TAPVM_EXTERN_GLOBAL, .type = TAPVM_I32};
    assert_no_error(tapvm_global_new(store, &type, I32(3), &item.global));
    expect(tapvm_global_set(item.global, I32(4)), TAPVM_ERROR_USAGE, "immutable");
    assert_int_equal(tapvm_global_get(item.global).i32, 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HOST_TEST(a_module_lists_its_imports_and_exports_with_their_types, "",
                  host_open_interpreted),
        IN_EACH_TIER(host_and_guest_see_one_memory_and_one_global),
        IN_EACH_TIER(a_host_function_runs_from_a_table_and_with_no_guest_at_all),
        IN_EACH_TIER(a_guest_throws_with_the_hosts_tag),
        HOST_TEST(an_import_that_does_not_fit_is_refused, "", host_open_interpreted),
        IN_EACH_TIER(a_defined_memory_outlives_the_store_that_made_it),
        HOST_TEST(a_hosts_table_and_global_keep_their_objects_alive, "", host_open_interpreted),
        HOST_TEST(a_type_that_cannot_be_is_refused, "", host_open_interpreted),
    };
    return cmocka_run_group_tests_name("externs", tests, NULL, NULL);
}

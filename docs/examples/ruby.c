/*
 * Embeds CRuby and evaluates a script. The module is ruby.debug+stdlib.wasm or ruby+stdlib.wasm,
 * from the npm package @ruby/3.4-wasm-wasi. It is a reactor: it has no _start, and the host calls
 * its exports, passing strings in memory that it gets from the guest's allocator.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tapvm/wasi.h>
#include <unistd.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define I32(number) ((tapvm_value){.type = TAPVM_I32, .i32 = (int32_t)(number)})

#define VALUE "handle<js-abi-value>"
#define OUTCOME "variant { success(" VALUE "), failure(" VALUE ") }"

/* The module was built for a JavaScript host. Only a script that uses the js gem calls these. */
static const struct {
    const char *name;
    const char *signature;
} javascript_imports[] = {
    {"rb_wasm_throw_prohibit_rewind_exception", "i32 i32 ->"},
    {"eval-js: func(code: string) -> " OUTCOME, "i32 i32 i32 ->"},
    {"is-js: func(value: " VALUE ") -> bool", "i32 -> i32"},
    {"instance-of: func(value: " VALUE ", klass: " VALUE ") -> bool", "i32 i32 -> i32"},
    {"global-this: func() -> " VALUE, "-> i32"},
    {"int-to-js-number: func(value: s32) -> " VALUE, "i32 -> i32"},
    {"float-to-js-number: func(value: float64) -> " VALUE, "f64 -> i32"},
    {"string-to-js-string: func(value: string) -> " VALUE, "i32 i32 -> i32"},
    {"bool-to-js-bool: func(value: bool) -> " VALUE, "i32 -> i32"},
    {"proc-to-js-function: func(value: u32) -> " VALUE, "i32 -> i32"},
    {"rb-object-to-js-rb-value: func(raw-rb-abi-value: u32) -> " VALUE, "i32 -> i32"},
    {"js-value-to-string: func(value: " VALUE ") -> string", "i32 i32 ->"},
    {"js-value-to-integer: func(value: " VALUE ") -> variant { as-float(float64), bignum(string) }",
     "i32 i32 ->"},
    {"export-js-value-to-host: func(value: " VALUE ") -> ()", "i32 ->"},
    {"import-js-value-from-host: func() -> " VALUE, "-> i32"},
    {"js-value-typeof: func(value: " VALUE ") -> string", "i32 i32 ->"},
    {"js-value-equal: func(lhs: " VALUE ", rhs: " VALUE ") -> bool", "i32 i32 -> i32"},
    {"js-value-strictly-equal: func(lhs: " VALUE ", rhs: " VALUE ") -> bool", "i32 i32 -> i32"},
    {"reflect-apply: func(target: " VALUE ", this-argument: " VALUE ", arguments: list<" VALUE
     ">) -> " OUTCOME,
     "i32 i32 i32 i32 i32 ->"},
    {"reflect-get: func(target: " VALUE ", property-key: string) -> " OUTCOME,
     "i32 i32 i32 i32 ->"},
    {"reflect-set: func(target: " VALUE ", property-key: string, value: " VALUE ") -> " OUTCOME,
     "i32 i32 i32 i32 i32 ->"},
};

/* Evaluates the script that ARGV starts with, and ends the way that the ruby program would. */
static const char driver[] = "lambda do |name, source|\n"
                             "  $0 = name\n"
                             "  $stdout.sync = true\n"
                             "  eval(source, TOPLEVEL_BINDING, name)\n"
                             "  exit!(0)\n"
                             "rescue SystemExit => error\n"
                             "  exit!(error.status)\n"
                             "rescue Exception => error\n"
                             "  warn(error.full_message)\n"
                             "  exit!(1)\n"
                             "end.call(*ARGV.shift(2))\n";

static void check(tapvm_error *error)
{
    if (!error)
        return;
    if (tapvm_error_kind_of(error) == TAPVM_ERROR_EXIT)
        exit(tapvm_error_exit_status(error));
    fprintf(stderr, "ruby: %s\n", tapvm_error_message(error));
    exit(1);
}

static tapvm_error *refuse(void *data, tapvm_instance *caller, const tapvm_value *arguments,
                           tapvm_value *results)
{
    (void)data, (void)caller, (void)arguments, (void)results;
    return tapvm_error_new(TAPVM_ERROR_UNSUPPORTED, "this host has no JavaScript");
}

/* Ruby asks the host to keep its values in a table. Here a value is its own handle. */
static tapvm_error *identity(void *data, tapvm_instance *caller, const tapvm_value *arguments,
                             tapvm_value *results)
{
    (void)data, (void)caller;
    results[0] = arguments[0];
    return NULL;
}

static void define_imports(tapvm_store *store)
{
    for (size_t i = 0; i < COUNT_OF(javascript_imports); i++)
        check(tapvm_store_define_function(store, "rb-js-abi-host", javascript_imports[i].name,
                                          javascript_imports[i].signature, refuse, NULL));
    check(tapvm_store_define_function(store, "canonical_abi", "resource_drop_js-abi-value",
                                      "i32 ->", refuse, NULL));
    check(tapvm_store_define_function(store, "canonical_abi", "resource_new_rb-abi-value",
                                      "i32 -> i32", identity, NULL));
    check(tapvm_store_define_function(store, "canonical_abi", "resource_get_rb-abi-value",
                                      "i32 -> i32", identity, NULL));
}

/* Calls an export that returns an i32 or nothing. */
static uint32_t call(tapvm_instance *ruby, const char *name, const tapvm_value *arguments,
                     size_t count)
{
    tapvm_callable *function = tapvm_instance_function(ruby, name, strlen(name));
    if (!function)
        check(tapvm_error_new(TAPVM_ERROR_LINK, "the module exports no %s", name));
    tapvm_value result = I32(0);
    bool has_result = tapvm_callable_signature(function)->result_count > 0;
    check(tapvm_call(function, arguments, count, &result, has_result));
    return (uint32_t)result.i32;
}

/* Returns the guest's address of the copy. */
static uint32_t copy_in(tapvm_instance *ruby, const void *bytes, size_t size)
{
    const tapvm_value old_address = I32(0), old_size = I32(0), alignment = I32(4);
    uint32_t address =
        call(ruby, "cabi_realloc", (tapvm_value[]){old_address, old_size, alignment, I32(size)}, 4);
    size_t memory_size;
    uint8_t *memory = tapvm_instance_memory(ruby, &memory_size);
    if (!address || size > memory_size || address > memory_size - size)
        check(tapvm_error_new(TAPVM_ERROR_LIMIT, "the guest has no room for %zu bytes", size));
    memcpy(memory + address, bytes, size);
    return address;
}

static void evaluate(tapvm_instance *ruby, const char *name, const char *source)
{
    const char *words[] = {"ruby", "-EUTF-8", "-e_=0", "--", name, source};
    struct {
        uint32_t address, size;
    } list[COUNT_OF(words)];
    call(ruby, "_initialize", NULL, 0);
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        list[i].size = (uint32_t)strlen(words[i]) + 1;
        list[i].address = copy_in(ruby, words[i], list[i].size);
    }
    call(ruby, "ruby-init: func(args: list<string>) -> ()",
         (tapvm_value[]){I32(copy_in(ruby, list, sizeof list)), I32(COUNT_OF(list))}, 2);
    call(ruby, "rb-eval-string-protect: func(str: string) -> tuple<handle<rb-abi-value>, s32>",
         (tapvm_value[]){I32(copy_in(ruby, driver, sizeof driver)), I32(sizeof driver)}, 2);
}

static const char *read_script(const char *path)
{
    static char *source;
    size_t capacity = 0;
    FILE *file = fopen(path, "r");
    ssize_t size = file ? getdelim(&source, &capacity, '\0', file) : -1;
    if (size < 0 && !(file && feof(file))) {
        perror(path);
        exit(1);
    }
    fclose(file);
    return size < 0 ? "" : source;
}

int main(int argc, char **argv)
{
    const char *directory = argc > 2 && strcmp(argv[1], "--dir") == 0 ? argv[2] : NULL;
    if (directory) {
        argc -= 2;
        argv += 2;
    }
    bool is_inline = argc > 2 && argv[2] && strcmp(argv[2], "-e") == 0;
    if (argc != (is_inline ? 4 : 3)) {
        fputs("usage: ruby [--dir DIRECTORY] MODULE (SCRIPT.rb | -e CODE)\n", stderr);
        return 2;
    }
    const char *source = is_inline ? argv[3] : read_script(argv[2]);

    tapvm_engine *engine;
    tapvm_module *module;
    tapvm_store *store;
    tapvm_wasi *wasi;
    tapvm_instance *ruby;
    check(tapvm_engine_new(NULL, &engine));
    check(tapvm_module_load(engine, argv[1], &module));
    check(tapvm_store_new(engine, NULL, &store));
    check(tapvm_wasi_new(&wasi));
    check(tapvm_wasi_set_stdio(wasi, STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO));
    if (directory)
        check(tapvm_wasi_add_directory(wasi, directory, "/app"));
    check(tapvm_wasi_define(wasi, store));
    define_imports(store);
    check(tapvm_instantiate(store, module, &ruby));
    evaluate(ruby, argv[2], source);
    /* The driver ends in exit!, which `check` turns into this process's exit. */
    fputs("ruby: the script left the driver without an exit status\n", stderr);
    return 1;
}

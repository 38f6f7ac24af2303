/* The smallest embedding: calls a guest for each line of input, and the guest calls back. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tapvm/tapvm.h>

/*
 * (module
 *   (import "host" "report" (func $report (param i64)))
 *   (func (export "square") (param i64)
 *     (call $report (i64.mul (local.get 0) (local.get 0)))))
 */
static const char guest[] = "\0asm\1\0\0\0"
                            "\1\5\1\x60\1\x7e\0"                          /* types */
                            "\2\x0f\1\4host\6report\0\0"                  /* imports */
                            "\3\2\1\0"                                    /* functions */
                            "\7\x0a\1\6square\0\1"                        /* exports */
                            "\x0a\x0b\1\x09\0\x20\0\x20\0\x7e\x10\0\x0b"; /* code */

static tapvm_error *report(void *data, tapvm_instance *caller, const tapvm_value *arguments,
                           tapvm_value *results)
{
    (void)caller, (void)results;
    fprintf(data, "the guest reports %" PRId64 "\n", arguments[0].i64);
    fflush(data);
    return NULL;
}

static void check(tapvm_error *error)
{
    if (error) {
        fprintf(stderr, "embed: %s\n", tapvm_error_message(error));
        exit(1);
    }
}

int main(void)
{
    tapvm_engine *engine;
    tapvm_module *module;
    tapvm_store *store;
    tapvm_instance *instance;
    check(tapvm_engine_new(NULL, &engine));
    check(tapvm_module_parse(engine, "squares", guest, sizeof guest - 1, &module));
    check(tapvm_store_new(engine, NULL, &store));
    check(tapvm_store_define_function(store, "host", "report", "i64 ->", report, stdout));
    check(tapvm_instantiate(store, module, &instance));

    tapvm_callable *square = tapvm_instance_function(instance, "square", strlen("square"));
    char line[64];
    while (fgets(line, sizeof line, stdin)) {
        tapvm_value number = {.type = TAPVM_I64, .i64 = strtoll(line, NULL, 10)};
        check(tapvm_call(square, &number, 1, NULL, 0));
    }

    tapvm_store_free(store);
    tapvm_module_free(module);
    tapvm_engine_free(engine);
    return 0;
}

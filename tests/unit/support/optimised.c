/* Sends a whole module through the compiler's queue. */
#include "tests/unit/support/optimised.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#include "vm/code/compiled.h"
#include "vm/tiering/queue.h"

void optimise_module(tapvm_module *module, const tapvm_store *store)
{
    const struct wasm_module *wasm = module->wasm;
    for (uint32_t i = wasm->imported[WASM_FUNCTION]; i < wasm->function_count; i++) {
        struct function *function = &module->functions[i];
        queue_submit(function, 0, LEVEL_OPTIMISED, URGENCY_AWAITED);
        queue_wait(function, 0, function->generation, store);
        const struct compiled *code = function->native.installed;
        assert_true(code && code->recipe.level == LEVEL_OPTIMISED);
    }
}

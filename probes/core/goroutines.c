/* Frees what an engine has reported about goroutines. */
#include <tapvm/wasm_runtime.h>

#include <stdlib.h>

void tapvm_goroutines_free(tapvm_goroutines *goroutines)
{
    if (!goroutines)
        return;
    for (size_t i = 0; i < goroutines->groups.count; i++) {
        free(goroutines->groups.items[i].frames.items);
        free(goroutines->groups.items[i].ids.items);
    }
    free(goroutines->groups.items);
    free(goroutines);
}

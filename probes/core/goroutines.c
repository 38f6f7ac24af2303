#include "probes/core/goroutines.h"

#include <stdlib.h>

void goroutines_free(struct goroutines *goroutines)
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

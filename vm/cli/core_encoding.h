/* Encodes a guest that has trapped as a core dump. */
#ifndef VM_CLI_CORE_ENCODING_H
#define VM_CLI_CORE_ENCODING_H

#include "probes/base/array.h"
#include "probes/base/set.h"

#include <stdio.h>
#include <tapvm/tapvm.h>

/* Once memory has run out, it takes nothing more. */
struct core_bytes {
    ARRAY(uint8_t) all;
    bool has_failed;
};

/* A zeroed one has no frames. */
struct core_stack {
    struct core_bytes frames;
    uint32_t frame_count;
    struct set places; /* each once */
};

/* On the store's thread, while the frames of its one instance still stand. */
void core_stack_record(struct core_stack *stack, tapvm_store *store);
void core_stack_free(struct core_stack *stack);

/* The caller checks the file for errors. */
tapvm_error *core_encode(const tapvm_instance *instance, const struct core_stack *stack,
                         const tapvm_error *trap, FILE *file);

/* A dump holds one instance, with its frames. Of a component's, that is the largest module's. */
const tapvm_instance *core_main_instance(const tapvm_store *store);

#endif

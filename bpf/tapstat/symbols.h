/* Stacks as one VM's control channel gives them, and the names and source lines of their frames. */
#ifndef BPF_TAPSTAT_SYMBOLS_H
#define BPF_TAPSTAT_SYMBOLS_H

#include "bpf/tapstat/process.h"
#include "bpf/tapstat/table.h"

struct place {
    uint64_t id;
    uint32_t offset;
    uint32_t tier;
};

/* Its texts are printable. They are NULL until it is fetched, and if its module was gone by then.
 */
struct symbol {
    struct place place;
    const char *name, *module, *file;
    uint32_t line;
};

/* A zeroed one is empty. */
struct symbols {
    struct table places, texts;
    size_t fetched; /* how many of the places */
};

/* From a frame in a reply. The symbol lasts until symbols_clear. NULL without memory. */
const struct symbol *symbols_add(struct symbols *symbols, const json_t *frame);

/* Asks the VM about all that were added since the last success. */
tapvm_error *symbols_fetch(struct symbols *symbols, struct process *process);
/* Adds the frames of what ask_stacks gave, and fetches. */
tapvm_error *symbols_fetch_for(struct symbols *symbols, struct process *process,
                               const json_t *threads);

void symbols_clear(struct symbols *symbols);

/*
 * The request `stacks`, with all its pages. Replaces *threads. *since starts as 0; without `since`,
 * running threads are not asked for their frames.
 */
tapvm_error *ask_stacks(struct process *process, json_int_t *since, json_t **threads);

/*
 * For `locate` and `symbols`: sends `pairs`, which it takes over, in as many requests as that
 * needs. Sets *answers whatever the outcome, to those that came, in the pairs' order.
 */
tapvm_error *ask_about_pairs(struct process *process, const char *request, const char *key,
                             json_t *pairs, json_t **answers);

#endif

/*
 * What a counting command must learn of a language other than WebAssembly before its process ends:
 * its code, which it lists itself, and whether it has broken a rule that its counts rest on.
 */
#ifndef BPF_TAPSTAT_TARGET_LISTINGS_H
#define BPF_TAPSTAT_TARGET_LISTINGS_H

#include "bpf/tapstat/target/process.h"
#include "probes/base/set.h"

/* Texts are printable. */
struct listed_instruction {
    const char *opcode, *immediates;
    const char *file; /* NULL, with line 0, if unknown */
    uint32_t line, offset;
};

/* Processes that have equal functions share one of these. */
struct listed_function {
    const char *name, *module;
    const char *source_name;                       /* or NULL */
    tapvm_source start;                            /* of the function as a whole */
    const struct listed_instruction *instructions; /* by rising offset */
    uint32_t instruction_count;
    uint32_t has_entry_block; /* which counts its calls, and has no instructions */
};

struct listed_id {
    struct listed_key {
        uint64_t pid, id;
    } key;
    const struct listed_function *function;
};

/* A zeroed one is empty, and wants no code. */
struct listings {
    bool wants_code;
    struct set ids; /* of struct listed_id */

    struct set owners, modules, texts;
    uint64_t round, since_ns;
    bool has_warned;
    tapvm_error *misuse; /* the first that a process has reported, until somebody takes it */
};

/* Makes it wait for tapstat before a module goes, if it has or `may_gain` such a language. */
void listings_arrive(struct listings *listings, struct process *process, bool may_gain);
void listings_leave(struct listings *listings, struct process *process);

/* After a flush: fetches what has changed. */
void listings_refresh(struct listings *listings, struct process *process);
/* After a report: forgets the modules that have ended. */
void listings_sweep(struct listings *listings);
void listings_free(struct listings *listings);

/* NULL for WebAssembly, and if it could not be fetched. It lasts until listings_sweep. */
const struct listed_function *listings_find(const struct listings *listings, pid_t pid,
                                            uint64_t id);

/* The index of the instruction at `offset`, or else the count of them. */
size_t listed_index_of(const struct listed_function *function, uint32_t offset);

#endif

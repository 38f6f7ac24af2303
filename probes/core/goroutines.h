/* What a runtime reports about goroutines. It may outlive their unit. */
#ifndef PROBES_CORE_GOROUTINES_H
#define PROBES_CORE_GOROUTINES_H

#include "probes/base/array.h"
#include "probes/core/runtime_state.h"

/* These bound the guest's pause. The first counts dead goroutines too, which Go keeps for reuse. */
#define MOST_GOROUTINES 250000
#define MOST_GOROUTINE_FRAMES 4000000
#define MOST_DISTINCT_GOROUTINE_FRAMES 500000
#define MOST_IDS_IN_GROUP 2048

/* Goroutines that are alike in all but their ids. Several groups may be alike. */
struct goroutine_group {
    const char *state; /* static, such as "chan receive" */
    bool is_system;    /* the runtime's own, which Go's tracebacks hide */
    bool is_current;   /* the one that the thread runs */
    bool is_cut;
    struct code_place creator;       /* the `go` statement; its id is 0 if there is none */
    ARRAY(struct code_place) frames; /* innermost first */
    ARRAY(uint64_t) ids;
};

/* All those of one Go instance at one moment. */
struct goroutines {
    ARRAY(struct goroutine_group) groups;
    uint64_t left_out; /* entries of Go's list that were not read, for a limit */
    bool is_unlisted;  /* Go's list was not found, or is damaged */
    uint64_t taken_ns; /* by now_ns */
    uint64_t pause_ns;
};

#define MOST_SAMPLED_WORDS 1024

struct sampled_word {
    uint64_t index, value;
};

/* What a sampler saw of a thread in Go. docs/control-channel.md explains it. */
struct goroutine_sample {
    uint64_t stack_bytes, known_bytes, saved_pc;
    ARRAY(struct sampled_word) words; /* by rising index */
    ARRAY(struct code_place) frames;  /* the wasm frames, innermost first */
};

struct unwound_goroutine {
    ARRAY(struct code_place) frames;
    bool is_cut, is_of_scheduler;
};

/* Accepts NULL. */
void goroutines_free(struct goroutines *goroutines);

#endif

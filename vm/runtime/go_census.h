/* Lists all the goroutines of a store at one moment. */
#ifndef VM_RUNTIME_GO_CENSUS_H
#define VM_RUNTIME_GO_CENSUS_H

#include "probes/base/places.h"
#include "vm/state/store.h"

/* Goroutines that are alike in all but their ids. Several groups may be alike. */
struct goroutine_group {
    const char *state; /* static, such as "chan receive" */
    bool is_system;    /* the runtime's own, which Go's tracebacks hide */
    bool is_current;   /* the one that the thread runs */
    bool is_cut;
    tapvm_place creator; /* the `go` statement; its id is 0 if there is none */
    place_list frames;
    ARRAY(uint64_t) ids;
};

/* All those of one Go instance at one moment. It may outlive the module. */
struct goroutines {
    ARRAY(struct goroutine_group) groups;
    uint64_t left_out; /* entries of Go's list that were not read, for a limit */
    bool is_unlisted;  /* Go's list was not found, or is damaged */
    uint64_t taken_ns; /* by CLOCK_MONOTONIC */
    uint64_t pause_ns;
};

/* With the engine's lock held, and a store that has a Go runtime at rest. NULL without memory. */
struct goroutines *go_census_take(tapvm_store *store);
/* Accepts NULL. */
void go_census_free(struct goroutines *goroutines);

#endif

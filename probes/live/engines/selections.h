/*
 * Selections: the functions and opcodes that one tracer wants, and the selected__* probes that fire
 * for them. The caller holds the engines' lock.
 */
#ifndef PROBES_LIVE_ENGINES_SELECTIONS_H
#define PROBES_LIVE_ENGINES_SELECTIONS_H

#include "probes/base/set.h"
#include "probes/live/usdt/usdt_sites.h"
#include "probes/report/filter.h"

#include <tapvm/code.h>

struct selection {
    struct filter *functions;
    struct filter *modules;
    struct filter *opcodes;
    struct set choices;        /* by selections_choose, in place of `functions` */
    unsigned revision;         /* of those */
    struct captures *captures; /* may be NULL */
    usdt_set probes;           /* which of the selected__* probes it asks for */
    const void *owner;         /* the session that holds it */

    struct armed_tracepoints *tracepoints; /* may be NULL */
};

#define SELECTED_PROBE_COUNT 9

/* One engine's tracers for each selected__* probe, in the order in which they hear an event. */
struct selection_watches {
    struct watch *oldest[SELECTED_PROBE_COUNT];
};

/* Frees the filters and the captures. */
void selection_clear(struct selection *selection);

/* On success, takes over what it points to. */
tapvm_error *selections_add(const struct selection *selection, unsigned *bit);
/* `choices` has a '1' for each selected function from `first_id` on, and a '0' for each other. */
tapvm_error *selections_choose(const void *owner, unsigned bit, uint64_t first_id,
                               const char *choices);
void selections_withdraw(const void *owner);
/* NULL unless the owner holds that selection, and it captures. */
struct captures *selections_captures(const void *owner, uint64_t bit);
/* Likewise for its tracepoints. */
struct armed_tracepoints *selections_tracepoints(const void *owner, uint64_t bit);
unsigned selections_count(void);

/*
 * Adding and withdrawing take effect here. Instruments one engine for just the selections whose
 * probes are `attached`. False if some could not be.
 */
bool selections_apply(struct selection_watches *watches, tapvm_instrumenter *instrumenter,
                      usdt_set attached);

/* Frees the withdrawn selections and their bits, once every engine has had selections_apply. */
void selections_sweep(void);

void selections_after_fork_in_child(void);

#endif

/* Tells the user when a process's language does not support what the command shows. */
#ifndef BPF_TAPSTAT_SESSION_SUPPORT_H
#define BPF_TAPSTAT_SESSION_SUPPORT_H

#include "bpf/tapstat/target/language_offers.h"
#include "bpf/tapstat/target/process.h"
#include "probes/base/set.h"

struct session;

struct support {
    /* Sets of offers. They start as the command's, and its `start` may add to them. */
    unsigned needs; /* it has nothing to show of a language that lacks them all */
    unsigned uses;  /* a lack of these only leaves something out */

    bool has_been_met;    /* by some process */
    tapvm_error *refusal; /* why the first process that fell short did */
    struct set warned;    /* of struct language_offers */
};

/* For an option that needs more than its command does. */
static inline void support_narrow(struct support *support, unsigned needs)
{
    support->uses |= support->needs;
    support->needs = needs;
}

/* For a process that arrives. It fails only under -p; elsewhere another language may yet come. */
tapvm_error *support_check(struct session *session, struct process *process);

/* At the end: an error if the report is empty because no process could have filled it. */
tapvm_error *support_verdict(struct session *session);

void support_free(struct support *support);

#endif

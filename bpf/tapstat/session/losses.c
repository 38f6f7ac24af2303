/* Words the causes that eBPF programs record with fail_for(). */
#include "bpf/tapstat/session/losses.h"

#include "probes/command/message.h"

static void explain(const char *cause, const char *outcome, const char *remedy)
{
    message("warning: %s, so %s%s%s", cause, outcome, remedy ? "; " : "", remedy ? remedy : "");
}

void losses_explain(struct session *session, const struct loss_advice *advice)
{
    char full_map[64];
    snprintf(full_map, sizeof full_map, "the map of %u keys was full", advice->max_keys);
    const struct {
        const char *cause, *remedy;
    } texts[LOSS_CAUSE_COUNT] = {
        [LOSS_MAP_FULL] = {full_map, advice->for_map},
        [LOSS_RING_FULL] = {"the ring buffer was full", advice->for_ring},
        [LOSS_NAMES_FULL] = {"new names came faster than tapstat could take them",
                             "give it more CPU time, and keep reading its output"},
        [LOSS_UNREADABLE] = {"a probe's arguments could not be read from the target",
                             "its memory may be swapped out"},
        [LOSS_MAP_REFUSED] = {"the kernel refused a key for a map that had room",
                              "it may be short of memory, as may tapstat's cgroup"},
    };
    struct core_counters counters = programs_counters(&session->programs);
    for (enum loss_cause cause = 0; cause < LOSS_CAUSE_COUNT; cause++) {
        if (counters.failures[cause] != session->explained_failures[cause])
            explain(texts[cause].cause, advice->outcome, texts[cause].remedy);
        session->explained_failures[cause] = counters.failures[cause];
    }
    if (session->skipped != session->explained_skips)
        explain("printing what waited in the ring buffer took too long", advice->outcome, NULL);
    session->explained_skips = session->skipped;
    if (session->has_too_many_rows)
        message("warning: the report reached %u rows, so further ones are in " OTHER_NAME "; %s",
                advice->max_keys, advice->for_map);
    session->has_too_many_rows = false;
}

void explain_no_events(const struct session *session, const struct window *window, const char *what,
                       const char *hint)
{
    struct core_counters counters = programs_counters(&session->programs);
    uint64_t failures = session->skipped;
    for (enum loss_cause cause = 0; cause < LOSS_CAUSE_COUNT; cause++)
        failures += counters.failures[cause];
    if (window->is_last && session->has_seen_a_vm && !session->has_observed &&
        !session->selection.has_warned && !session->has_lost_its_reader && failures == 0)
        message("no %s meanwhile; %s", what, hint);
}

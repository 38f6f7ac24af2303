/* For --profile: samples all the time, and keeps the recent seconds apart for any view of them. */
#ifndef BPF_TAPSTAT_COMMANDS_SERVE_HISTORY_H
#define BPF_TAPSTAT_COMMANDS_SERVE_HISTORY_H

#include "bpf/tapstat/commands/profile/formats.h"
#include "bpf/tapstat/commands/profile/sampler.h"

/* What is always kept, for the live page. */
#define HISTORY_SECONDS 30

struct stack_count {
    const struct profile_node *node;
    uint64_t samples;
};

/* The samples of about one second. */
struct slice {
    uint64_t start_ns, end_ns;
    uint64_t lost;
    ARRAY(struct stack_count) stacks;
};

/* A zeroed one is off, and may be closed. */
struct history {
    struct session *session;
    struct sampler *sampler;
    uint32_t hz;
    struct tree tree;           /* each stack starts with its tags: see profile/target.h */
    ARRAY(struct slice) slices; /* oldest first */
    uint64_t end_ns, lost;      /* as of the last slice */
};

tapvm_error *history_open(struct history *history, struct session *session, uint32_t hz);
void history_close(struct history *history);

/* Ends a slice, and forgets those that are older than both `needed_ns` and HISTORY_SECONDS. */
tapvm_error *history_advance(struct history *history, uint64_t needed_ns);

/* The value of a stack's tag, or "". */
const char *stack_tag(const struct profile_node *stack, const char *key);

struct history_query {
    uint64_t duration_ns; /* up to now; at least one slice */
    /* NULL takes every stack. Only its tags may decide: they are all that it is given. */
    bool (*wants)(const void *context, const struct profile_node *tags);
    /* NULL drops all. Only pprof can show a tag. */
    bool (*keeps_tag)(const void *context, const char *key);
    const void *context;
};

/* Fills the empty `view`, and a report of it for a profile_writer. Clear it in any case. */
tapvm_error *history_view(const struct history *history, const struct history_query *query,
                          struct tree *view, struct profile_report *report);

#endif

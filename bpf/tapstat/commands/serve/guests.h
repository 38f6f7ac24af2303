/*
 * What the page keeps of each guest, which here is a module, with its labels, in one process. Every
 * view of the page is a sum over guests.
 */
#ifndef BPF_TAPSTAT_COMMANDS_SERVE_GUESTS_H
#define BPF_TAPSTAT_COMMANDS_SERVE_GUESTS_H

#include "bpf/tapstat/commands/serve/ranking.h"
#include "bpf/tapstat/session/session.h"

#define SAMPLE_COUNT 120

/*
 * X(id, key in JSON). The first two are the tiers' instructions. Those before MEMORY_BYTES count
 * what happened in a sample, and the rest are sizes at its end.
 */
#define FIGURES(X)                                                                                 \
    X(INTERPRETED, "interpreted")                                                                  \
    X(COMPILED, "compiled")                                                                        \
    X(COMPILATIONS, "compilations")                                                                \
    X(FAILURES, "failures")                                                                        \
    X(TRACER_DEOPTS, "tracer_deopts")                                                              \
    X(OTHER_DEOPTS, "other_deopts")                                                                \
    X(TRAPS, "traps")                                                                              \
    X(UNKEPT_ENDS, "unkept_ends")                                                                  \
    X(COLLECTIONS, "collections")                                                                  \
    X(PAUSED_NS, "paused_ns")                                                                      \
    X(ALLOCATED_BYTES, "allocated_bytes")                                                          \
    X(REQUESTS, "requests")                                                                        \
    X(FAILED_REQUESTS, "failed_requests")                                                          \
    X(REQUEST_NS, "request_ns")                                                                    \
    X(MEMORY_BYTES, "memory_bytes")                                                                \
    X(LIMIT_BYTES, "limit_bytes")                                                                  \
    X(HEAP_BYTES, "heap_bytes")                                                                    \
    X(LIVE_BYTES, "live_bytes")                                                                    \
    X(CODE_BYTES, "code_bytes")

#define FIGURE_CONSTANT(id, key) FIGURE_##id,
enum figure {
    FIGURES(FIGURE_CONSTANT) FIGURE_COUNT,
    FIRST_SIZE = FIGURE_MEMORY_BYTES,
    SIZE_COUNT = FIGURE_COUNT - FIRST_SIZE,
};

enum ranked {
    RANKED_OPCODES,
    RANKED_FUNCTIONS,
    RANKED_TYPES,
    RANKED_COUNT,
};

enum guest_state {
    GUEST_RUNNING,
    GUEST_IDLE,
    GUEST_PREPARING,
    GUEST_STOPPED,
    GUEST_SILENT,   /* its VM sends no batches, as in a frozen cgroup */
    GUEST_UNLOADED, /* this and the next have ended */
    GUEST_ENDED,
};

/* Where an event came from. */
struct origin {
    struct process_key process;
    const char *module; /* NULL for a process that has named none */
    struct label_ids labels;
};

struct guest {
    /* The pid is 0 in a guest that stands for others, for which there was no room. */
    struct row_key key;
    json_t *labels;
    uint64_t cgroups_id; /* that they were made from */

    enum guest_state state;
    uint64_t last_sample;  /* the number of the last one in which it lived */
    uint64_t last_unix_ns; /* at which that ended */
    char failure[24];      /* such as "exit 2", if that was the last thing it did; or empty */
    uint64_t failure_sample;
    bool sends_backtraces;

    uint64_t batch; /* the last of its VM's that listed it, from 1 */
    uint64_t batch_sizes[SIZE_COUNT];

    uint64_t figures[FIGURE_COUNT];               /* of the sample that is under way */
    uint64_t history[SAMPLE_COUNT][FIGURE_COUNT]; /* a ring, by the samples' numbers */
    struct sheet rankings[RANKED_COUNT];
};

/* Set `session` and zero the rest. */
struct guests {
    const struct session *session;
    struct rows rows;
    size_t sampled_count;    /* the first rows; the others are newer than the last sample */
    struct set processes;    /* how many guests each has */
    uint64_t sample;         /* the number of the one that is under way */
    size_t ranked_rows;      /* of all guests */
    uint64_t unranked_count; /* updates that found no room */
};

static inline bool guest_has_ended(const struct guest *guest)
{
    return guest->state >= GUEST_UNLOADED;
}

static inline struct guest *guests_at(const struct guests *guests, size_t index)
{
    return guests->rows.all.items[index];
}

/* Adds it if need be. Past the limits, one that stands for others. NULL without memory. */
struct guest *guests_find(struct guests *guests, const struct origin *origin);
/* The one that stands for a process's other guests. It is past no limit, so the caller has one. */
struct guest *guests_find_rest(struct guests *guests, uint32_t pid);

/* For a glance: what finds no room is left out, unlike in the metrics. */
void guests_rank(struct guests *guests, struct sheet *ranking, struct row_key names, uint32_t tier,
                 const struct tally *tally);

/* Once each guest's state is set. Sorts the living first, and then the last to have ended. */
void guests_end_sample(struct guests *guests);

void guests_free(struct guests *guests);

#endif

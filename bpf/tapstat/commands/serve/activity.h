/* What the page shows: the last two minutes, second by second, and what is hot now. */
#ifndef BPF_TAPSTAT_COMMANDS_SERVE_ACTIVITY_H
#define BPF_TAPSTAT_COMMANDS_SERVE_ACTIVITY_H

#include "bpf/tapstat/commands/serve/vms.h"

#include <jansson.h>

#define SAMPLE_COUNT 120

/* The first two are the tiers' instructions. All but the last count what happened in the sample. */
enum figure {
    FIGURE_INTERPRETED,
    FIGURE_COMPILED,
    FIGURE_COMPILATIONS,
    FIGURE_FAILURES,
    FIGURE_TRACER_DEOPTS,
    FIGURE_OTHER_DEOPTS,
    FIGURE_TRAPS,
    FIGURE_MEMORY_BYTES,
    FIGURE_COUNT,
};

struct sample {
    uint64_t duration_ns, end_unix_ns;
    uint64_t figures[FIGURE_COUNT];
};

struct activity {
    struct sample current; /* the caller adds to its figures */
    uint64_t current_start_ns;
    struct sample samples[SAMPLE_COUNT]; /* a ring */
    uint64_t ended_count;
    struct sheet opcodes, functions, traps;
    uint64_t unranked_count; /* updates that found no room in those */
};

void activity_init(struct activity *activity, uint64_t time_ns);
void activity_free(struct activity *activity);

/* These rank things for a glance. What finds no room is left out, unlike in the metrics. */
void activity_add_opcode(struct activity *activity, const char *opcode, uint32_t tier,
                         uint64_t instructions);
void activity_add_function(struct activity *activity, struct row_key module_and_names,
                           uint32_t tier, const struct tally *tally);
void activity_add_traps(struct activity *activity, struct row_key module_and_reason,
                        uint64_t count);

void activity_end_sample(struct activity *activity, const struct vms *vms, uint64_t time_ns);

/* As of the last whole sample. page/page.js declares its shape. NULL without memory. */
json_t *activity_json(const struct activity *activity, const struct vms *vms);

#endif

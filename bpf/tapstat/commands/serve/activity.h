/* What the page knows: the last two minutes, second by second, what is hot now, and what failed. */
#ifndef BPF_TAPSTAT_COMMANDS_SERVE_ACTIVITY_H
#define BPF_TAPSTAT_COMMANDS_SERVE_ACTIVITY_H

#include "bpf/tapstat/commands/serve/recent_ends.h"
#include "bpf/tapstat/commands/serve/vms.h"

struct sample {
    uint64_t duration_ns, end_unix_ns;
};

struct activity {
    struct guests guests;
    struct recent_ends ends;
    uint64_t sample_start_ns;
    struct sample samples[SAMPLE_COUNT]; /* a ring, like each guest's history */
    size_t filtered_count;               /* processes that have only modules that are left out */
};

void activity_init(struct activity *activity, const struct session *session, uint64_t time_ns);
void activity_free(struct activity *activity);

void activity_add(struct activity *activity, const struct origin *origin, enum figure figure,
                  uint64_t count);
void activity_add_opcode(struct activity *activity, const struct origin *origin, const char *opcode,
                         uint32_t tier, uint64_t instructions);
/* `names` are the function's name, and any spelling of it in the source. */
void activity_add_function(struct activity *activity, const struct origin *origin,
                           struct row_key names, uint32_t tier, const struct tally *tally);
void activity_add_allocation(struct activity *activity, const struct origin *origin,
                             const char *type, uint64_t bytes);
void activity_add_traps(struct activity *activity, const struct origin *origin, const char *reason,
                        uint64_t count);
void activity_add_end(struct activity *activity, const struct origin *origin, const char *cause,
                      const char *message, const struct end_record *record);
/* A module in the batch that is arriving. */
void activity_add_state(struct activity *activity, const struct origin *origin, const struct vm *vm,
                        const struct state_record *record);

void activity_end_sample(struct activity *activity, const struct vms *vms, uint64_t time_ns);

#endif

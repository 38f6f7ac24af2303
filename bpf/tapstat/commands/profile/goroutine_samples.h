/* Has the VM unwind the samples that were taken in Go, with the request `unwind`. */
#ifndef BPF_TAPSTAT_COMMANDS_PROFILE_GOROUTINE_SAMPLES_H
#define BPF_TAPSTAT_COMMANDS_PROFILE_GOROUTINE_SAMPLES_H

#include "bpf/tapstat/commands/profile/addresses.h"

struct unwound_frame {
    struct frame_name *name;
    const struct sampled_frame *sampled; /* in place of that, for a host's or an unknown frame */
};

/* It has no frames if the VM cannot use the tables of that Go. */
struct unwound_sample {
    const struct stack_record *record;
    bool is_answered, is_truncated, is_of_goroutine;
    ARRAY(struct unwound_frame) frames; /* innermost first */
};

/* Start with `{.addresses = …}`. */
struct unwound_samples {
    struct addresses *addresses;
    ARRAY(struct unwound_sample);
};

/* Once the records' addresses have been fetched. It fetches the names of the new frames. */
tapvm_error *unwound_samples_fetch(struct unwound_samples *samples, struct process *process,
                                   struct stack_record *const *records, size_t count);
/* NULL unless the VM has answered for it. `next` starts at 0, for records in their order. */
const struct unwound_sample *unwound_samples_next(const struct unwound_samples *samples,
                                                  const struct stack_record *record, size_t *next);
void unwound_samples_free(struct unwound_samples *samples);

static inline bool is_sample_in_go(const struct stack_record *record)
{
    return record->goroutine.first_id != 0 && record->frame_count > 0;
}

#endif

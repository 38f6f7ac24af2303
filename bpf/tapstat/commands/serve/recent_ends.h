/* The latest traps, failing exits and timeouts, with their stacks, for the page. */
#ifndef BPF_TAPSTAT_COMMANDS_SERVE_RECENT_ENDS_H
#define BPF_TAPSTAT_COMMANDS_SERVE_RECENT_ENDS_H

#include "bpf/tapstat/commands/serve/guests.h"

/* What one guest did, once or more. It outlasts the guest. */
struct recent_end {
    uint64_t number; /* its own */
    uint32_t pid;
    char *module;
    json_t *labels;
    json_t *story; /* cause, message and any frames */
    uint64_t count, unix_ns;
};

/* A zeroed one is empty. */
struct recent_ends {
    ARRAY(struct recent_end) all; /* the latest last */
    uint64_t last_number;
};

/* `backtrace` is as the probe guest__backtrace gives it, or NULL. The other texts are printable. */
void recent_ends_add(struct recent_ends *ends, const struct guest *guest, const char *cause,
                     const char *message, const char *backtrace, uint64_t count);

void recent_ends_free(struct recent_ends *ends);

#endif

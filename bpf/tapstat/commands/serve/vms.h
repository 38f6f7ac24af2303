/* The living VMs, each with the modules that its last batch listed. */
#ifndef BPF_TAPSTAT_COMMANDS_SERVE_VMS_H
#define BPF_TAPSTAT_COMMANDS_SERVE_VMS_H

#include "bpf/programs/serve.h"
#include "bpf/tapstat/commands/serve/sheet.h"

#include <sys/types.h>

/* The values of a module's row. Modules of one name and the same labels share it. */
enum {
    MODULE_MEMORY_BYTES,
    MODULE_LIMIT_BYTES,
    MODULE_CODE_BYTES,
    MODULE_HEAP_BYTES,
    MODULE_LIVE_BYTES,
    MODULE_HEAP_LIMIT_BYTES,
    MODULE_VALUE_COUNT,
};

/* The values of a row of threads, which share their module and their state. */
enum {
    THREAD_COUNT,
    THREAD_LONGEST_NS,
    THREAD_VALUE_COUNT,
};

struct vm {
    pid_t pid;
    bool is_uncounted;
    struct sheet modules;      /* labelled by name, SERIES_LABELS and ALL_LABELS */
    struct sheet next_modules; /* of the batch that is arriving */
    struct sheet threads, next_threads;
    uint64_t batch_count;
    bool has_filtered_module; /* one that --module-filter leaves out, now or earlier */

    /* As of the page's last sample */
    uint64_t sampled_batch_count;
    uint64_t silent_samples; /* in a row, without a batch */
    bool is_stopped;
};

/* A zeroed one is empty. */
struct vms {
    ARRAY(struct vm *) all; /* in order of pid */
    size_t name_count;      /* the rows of all their sheets */
};

/* NULL without memory. */
struct vm *vms_add(struct vms *vms, pid_t pid);
void vms_remove(struct vms *vms, struct vm *vm);

/* NULL for a process that has left, or that no scan has found yet. */
struct vm *vms_find(const struct vms *vms, pid_t pid);

/* Both are false without memory, and the second also without room. */
bool vms_add_module(struct vms *vms, struct vm *vm, struct row_key labels,
                    const struct state_record *record);
bool vms_add_thread(struct vm *vm, struct row_key labels, const struct state_record *record);
void vms_end_batch(struct vms *vms, struct vm *vm, bool is_counted);

/* Memory over its limit; 0 for a module that has none. */
double module_fullness(const struct sheet_row *module);

#endif

/*
 * Holds a session's selection in each of its processes, and tells the eBPF programs its bit there
 * (see bpf/programs/selection.bpf.h). A selection ends when the process's control channel closes.
 */
#ifndef BPF_TAPSTAT_SESSION_HELD_SELECTION_H
#define BPF_TAPSTAT_SESSION_HELD_SELECTION_H

#include <jansson.h>
#include <tapvm/base.h>

struct bpf_object;
struct copied_module;
struct filter;
struct process;
struct session;

enum selected {
    SELECT_INSTRUCTIONS = 1 << 0,
    SELECT_CALLS = 1 << 1,
    SELECT_VALUES = 1 << 2, /* the probes that are made for bpftrace */
};

/* For a command that has more to tell a VM about each module that the selection covers. */
struct selection_refiner {
    tapvm_error *(*add_module)(void *context, struct process *process,
                               const struct copied_module *module);
    /* Warns of what has gone wrong so far. It may fail only if no more modules are expected. */
    tapvm_error *(*judge)(void *context, bool is_complete);
    void *context;
};

/* A zeroed one selects nothing. */
struct held_selection {
    json_t *arguments;           /* of the request */
    const struct filter *filter; /* of functions */
    struct selection_refiner refiner;
    uint64_t retry_ns;
    json_t *warnings;            /* from the first VM in which a filter matched nothing */
    tapvm_error *better_warning; /* likewise by symbols kept aside, and then the one to show */
    bool has_matched, has_matched_better, has_warned;
};

/*
 * For `start`: selects by the common filters and by `opcodes`, which may be NULL. `object` is
 * opened but not loaded, or NULL for a command that has none.
 */
tapvm_error *held_selection_request(struct session *session, struct bpf_object *object,
                                    unsigned selected, const struct filter *opcodes);

/* After that: selects the functions by another filter than --filter, which must outlast it. */
tapvm_error *held_selection_filter(struct session *session, const struct filter *filter);

/* After that: has it capture by a program, which it takes over. NULL is no memory. */
tapvm_error *held_selection_capture(struct session *session, json_t *program);

/* After a request for nothing: selects host calls, with their own programs, which it takes over. */
tapvm_error *held_selection_hostcalls(struct session *session, json_t *programs);

/* For `start`, in place of those, when there is nothing to select by. */
void held_selection_forgo(struct bpf_object *object);

/* The rest is the core's. */

/* In a scope that scans, a failure is a warning, and selection_refresh tries again. */
tapvm_error *held_selection_acquire(struct session *session, struct process *process);
/* Asks what matches, now that the process has loaded a module. */
void held_selection_survey(struct session *session, struct process *process);
/* Asks the refiner, if there is one. */
tapvm_error *held_selection_judge(struct session *session, bool is_complete);
/* Tells the VM what the refiner adds, and what the filter matches by names that the VM lacks. */
void held_selection_choose(struct session *session, struct process *process,
                           const struct copied_module *module);
void held_selection_drop(struct session *session, const struct process *process);

/* Holds it again where it is missing, warns if it matches nothing, and lowers *next_ns. */
void held_selection_refresh(struct session *session, uint64_t *next_ns);

void held_selection_warn_of_gaps(const struct session *session);
void held_selection_free(struct held_selection *selection);

#endif

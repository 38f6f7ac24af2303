/*
 * Runs a command that follows processes: attaches to its scope, calls its hooks, and ends with a
 * report whatever ends it.
 */
#ifndef BPF_TAPSTAT_SESSION_SESSION_H
#define BPF_TAPSTAT_SESSION_SESSION_H

#include "bpf/tapstat/kernel/event_clock.h"
#include "bpf/tapstat/kernel/ring.h"
#include "bpf/tapstat/kernel/sent_names.h"
#include "bpf/tapstat/kernel/sums.h"
#include "bpf/tapstat/os/child.h"
#include "bpf/tapstat/session/command.h"
#include "bpf/tapstat/session/held_selection.h"
#include "bpf/tapstat/session/scan.h"
#include "bpf/tapstat/session/support.h"
#include "bpf/tapstat/target/listings.h"
#include "bpf/tapstat/target/process.h"

struct scope;

struct summed_map {
    struct sums sums;
    sums_visitor *add;
};

struct session {
    /* For commands */
    struct settings *settings;    /* `start` may fill in defaults */
    struct output *output;        /* flushed whenever the loop has served something */
    struct loop loop;             /* for descriptors of their own */
    struct sent_names *names;     /* from session_load on */
    struct module_copies *copies; /* with TAKES_SYMBOLS */
    struct listings listings;     /* up to date in `collect`, if `start` has set wants_code */
    struct report_filter filter;
    struct support support;
    struct event_clock clock; /* from session_load on, for programs that include clock.bpf.h */
    ARRAY(struct process *) processes;
    uint64_t start_ns;      /* when the first window opened */
    uint64_t attach_errors; /* files and processes that were left out, with a warning */
    struct scan scan;       /* its `skipped` counts what the last scan left out */
    bool has_observed; /* set it, by the report at the latest, once there is anything to show */
    bool has_too_many_rows; /* set it when the report outgrows its limit, for losses_explain */
    bool is_stopping;       /* set it to end the session, with its report */

    /* The core's */
    const struct command *command;
    void *state;
    const struct scope *scope;
    void *scope_state;
    struct programs programs;
    ARRAY(struct ring *) rings;
    ARRAY(struct summed_map) summed_maps;
    struct held_selection selection;
    struct child child;
    struct watch hangup_watch;
    bool has_seen_a_vm, has_lost_its_reader, has_let_go;
    bool has_no_counts; /* a language's are withheld, so no report would be right */
    bool has_no_report; /* so a file keeps the last one */
    uint64_t window_start_ns, reported_lost;
    uint64_t skipped; /* records of the rings */
    uint64_t explained_skips, explained_failures[LOSS_CAUSE_COUNT];
};

/* Returns tapstat's exit status, having shown any error. Closes `output`. */
int session_run(const struct command *command, struct settings *settings, void *state,
                struct output *output);

/* Loads an opened skeleton. Each PROBE() that is left to autoload is attached across the scope. */
tapvm_error *session_load(struct session *session, struct bpf_object_skeleton *skeleton);

/* Passes a ring buffer's records to `read`, with the command's state; all before each report. */
tapvm_error *session_read_ring(struct session *session, const struct bpf_map *map,
                               ring_reader *read);

/* Passes what a SUMS() map has gathered to `add`, with the command's state, before `collect`. */
tapvm_error *session_read_sums(struct session *session, const struct bpf_map *map,
                               uint32_t key_size, uint32_t value_size, uint32_t max_keys,
                               sums_visitor *add);

/* Detaches for good, yet goes on to the session's usual end: a launched command runs on. */
void session_let_go(struct session *session);

/* Reads the rings and sums, and calls the command's `collect` now, with no flush. */
tapvm_error *session_collect(struct session *session);

/* Every event given up with count_lost(), or skipped, so far. */
uint64_t session_lost(const struct session *session);

#endif

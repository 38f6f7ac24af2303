/* What a command is made of. Each has a file in commands/ and a row in commands/table.def. */
#ifndef BPF_TAPSTAT_SESSION_COMMAND_H
#define BPF_TAPSTAT_SESSION_COMMAND_H

#include "bpf/tapstat/os/procfs.h"
#include "bpf/tapstat/session/report_filter.h"
#include "bpf/tapstat/target/language_offers.h"
#include "probes/command/options.h"
#include "probes/report/output.h"
#include "vm/symbols/aside/symbol_paths.h"

#include <string.h>
#include <sys/types.h>

struct process;
struct session;

/* The common options that a command takes. All take --verbose and --help, and most -o. */
enum takes {
    TAKES_PID = 1 << 0,
    TAKES_CGROUP = 1 << 1,
    TAKES_BINARY = 1 << 2,
    TAKES_ALL = 1 << 3,
    TAKES_LAUNCH = 1 << 4,
    TAKES_FILTERS = 1 << 5,
    TAKES_DURATION = 1 << 6,
    TAKES_INTERVAL = 1 << 7,
    TAKES_FORMAT = 1 << 8,
    TAKES_COMPANION = 1 << 9,  /* needs `-- COMMAND` beside its scope, and writes nothing itself */
    TAKES_NO_SCOPE = 1 << 10,  /* a daemon: --all by default or beside --binary; writes nothing */
    TAKES_OUTPUT = 1 << 11,    /* implied by the lack of those two */
    TAKES_TWO_FILES = 1 << 13, /* in place of a scope; one may be "-" */
    TAKES_SYMBOLS = 1 << 14,   /* it shows or selects functions; the session then has `copies` */
    TAKES_MODULE_FILTER = 1 << 15, /* alone; TAKES_FILTERS has it too */
    TAKES_PATH = 1 << 16,
    TAKES_RUNNING = TAKES_PID | TAKES_CGROUP | TAKES_BINARY | TAKES_ALL,
    TAKES_ANY_SCOPE = TAKES_RUNNING | TAKES_LAUNCH,
};

typedef ARRAY(char *) path_array;

/*
 * The common options as given; zero where absent. At most one of the first five is set, except that
 * TAKES_NO_SCOPE allows `all` beside `binary`.
 */
struct settings {
    pid_array pids; /* each once */
    path_array cgroups;
    const char *binary;
    bool all;
    char **launch; /* ends with NULL */

    pid_t pid;            /* the one of `pids`, if there is exactly one */
    bool spans_processes; /* several pids, --cgroup, --binary or --all: lines name their process */

    char **companion; /* like `launch` */
    const char *files[2];
    struct filter *filter, *module_filter, *path_filter;
    struct symbol_paths symbols;
    uint64_t duration_ns, interval_ns;
    enum format format;
    const char *output_path;
    bool verbose;
};

/* Whether each interval gets a file of its own, with its time in place of this mark. */
#define TIME_MARK "%t"
static inline bool has_dated_output(const struct settings *settings)
{
    return settings->interval_ns && settings->output_path &&
           strstr(settings->output_path, TIME_MARK);
}

/* The time that a report covers. */
struct window {
    uint64_t duration_ns;
    uint64_t unix_ns; /* of its end */
    uint64_t lost;    /* events that eBPF programs gave up with count_lost() */
    bool is_last;
};

struct command {
    const char *name;
    const char *summary;  /* one line */
    const char *examples; /* whole lines */
    unsigned takes;
    bool copies_only_for_symbols; /* without --symbols it has no `copies`, and reads no module */
    unsigned needs, uses;         /* what a language must offer: see support.h */
    struct filter_nouns filtered; /* if it uses session->filter */
    const struct command_option *options; /* ends with a zeroed row; may be NULL */
    size_t state_size;                    /* the state starts zeroed, then receives the options */

    /* For a command that attaches nothing, in place of the hooks. Its output is held. */
    tapvm_error *(*run)(const struct settings *settings, void *state, struct output *output);
    /* If `run` can succeed with a status other than 0. */
    int (*exit_status)(const void *state);

    /*
     * The hooks by which a command follows a session. Only `start` is required. An error from any
     * of them ends the session, after a last report. All run on one thread.
     */
    /* Opens the skeleton and calls session_load. Nothing is attached yet. */
    tapvm_error *(*start)(struct session *session, void *state);
    /* A VM came into scope. Its probes are attached, and a launched one has not begun to run. */
    tapvm_error *(*arrive)(struct session *session, void *state, struct process *process);
    /* A VM exited, or the session is over. `process` is freed on return. */
    void (*leave)(void *state, struct process *process);
    /*
     * Takes what the kernel has gathered, and looks up its names. Runs before each report, and
     * before the names of exited processes are forgotten.
     */
    tapvm_error *(*collect)(void *state);
    /* Prints what was collected, and forgets it. Runs after each interval and at the end. */
    tapvm_error *(*report)(struct session *session, void *state, const struct window *window);
    /* Whether the kernel has all that a stream is to print. Runs while a write waits. */
    bool (*has_enough)(const void *state);
    /* Frees the state's contents and the skeleton, even if `start` failed half way. */
    void (*finish)(void *state);
};

#endif

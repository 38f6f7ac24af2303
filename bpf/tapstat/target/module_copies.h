/*
 * The tracer's own copies of its targets' modules, read from their memory and validated like any
 * other module. Processes that run the same bytes share one. Symbols kept aside are applied to it.
 */
#ifndef BPF_TAPSTAT_TARGET_MODULE_COPIES_H
#define BPF_TAPSTAT_TARGET_MODULE_COPIES_H

#include "bpf/tapstat/target/process.h"
#include "vm/symbols/aside/symbol_paths.h"
#include "vm/symbols/symbols.h"

struct module_copies;

/* For a command's `start`: copy every module as it loads, and not only those that have symbols. */
void module_copies_want_all(struct module_copies *copies);

/* For a hint, so they fail silently: the same, or the modules that one process has now. */
void module_copies_try_all(struct module_copies *copies);
void module_copies_try_now(struct module_copies *copies, const struct process *process);

/*
 * The module of a function, whose index in it is the low half of the id. NULL if there is no copy,
 * and then a warning has said why. It lasts until after the first report that follows the end of
 * the module or of its process, so look it up again for each report.
 */
const struct wasm_module *module_copies_find(struct module_copies *copies, pid_t pid,
                                             uint64_t function_id);

/* The same, but NULL unless it has symbols that the VM lacks, so that its answers are better. */
const struct wasm_module *module_copies_find_better(struct module_copies *copies, pid_t pid,
                                                    uint64_t function_id);

struct copied_module {
    pid_t pid;
    uint64_t first_id;              /* of its functions */
    const char *name;               /* printable, as the VM has it */
    const char *build_id;           /* hexadecimal, or "" */
    const struct wasm_module *wasm; /* NULL if there is no copy */
    bool has_symbols_aside;
};

/* The modules of every process so far, those that never ran included. False past the last. */
bool module_copies_at(struct module_copies *copies, size_t index, struct copied_module *module);

/* Its name in the module of module_copies_find_better, or NULL. It lasts as long. */
const char *module_copies_better_name(struct module_copies *copies, pid_t pid,
                                      uint64_t function_id);

/* After module_copies_want_all. Printable, or "". */
const char *module_copies_name(struct module_copies *copies, pid_t pid, uint64_t function_id);

/* Hexadecimal, or "". It needs no copy. */
const char *module_copies_build_id(struct module_copies *copies, pid_t pid, uint64_t function_id);

/* After module_copies_want_all: target_view_read, for as long as the process's copies last. */
tapvm_error *module_copies_read_file(struct module_copies *copies, pid_t pid, const char *path,
                                     size_t most_bytes, char **text, size_t *size);

/* Sets *items to the whole reply to `modules`. The caller releases it whatever the outcome. */
tapvm_error *ask_for_modules(struct process *process, json_t **items);

/* The rest is the session's. */

struct copies_options {
    struct symbol_paths *symbols;
    bool is_launch; /* then a VM may be kept waiting for longer, and for any module with links */
    bool scans;     /* then a process is asked nothing unless there is a reason */
    /* For each module that is copied. Where it has only just loaded, it has not run yet. */
    void (*on_copy)(void *context, struct process *process, const struct copied_module *module);
    void *context;
};

/* NULL without memory. The functions of this file accept that, and do nothing. */
struct module_copies *module_copies_new(struct copies_options options);
void module_copies_free(struct module_copies *copies);

/* Whether an earlier holder of the pid has left copies, which the next arrival will replace. */
bool module_copies_remember(const struct module_copies *copies, pid_t pid);
void module_copies_arrive(struct module_copies *copies, struct process *process);
void module_copies_leave(struct module_copies *copies, const struct process *process);

/* Reaches the VMs that could not be reached so far, and lowers *next_ns. */
void module_copies_refresh(struct module_copies *copies, uint64_t *next_ns);

/* After a report: shows warnings, and forgets the modules that have ended. */
void module_copies_sweep(struct module_copies *copies);

#endif

/* Reads what a target points to. A read that stalls is given up, and so is each later one. */
#ifndef BPF_TAPSTAT_TARGET_TARGET_READING_H
#define BPF_TAPSTAT_TARGET_TARGET_READING_H

#include "bpf/tapstat/target/process.h"
#include "vm/symbols/aside/symbol_file.h"

/* Sets *bytes, from malloc. */
tapvm_error *target_read_memory(struct process *process, uint64_t address, size_t size,
                                uint8_t **bytes);

/* Inside the target's own root, as its user and groups, and with no capabilities. */
tapvm_error *target_read_symbols(struct process *process, const char *path,
                                 struct symbol_file **file);

/* A target's root, working directory and user, for reading in that way after it has exited. */
struct target_view;

tapvm_error *target_view_open(const struct process *process, struct target_view **view);
/* Accepts NULL. */
void target_view_free(struct target_view *view);

/* Sets *text, from malloc, with a NUL after it. The error names no path. */
tapvm_error *target_view_read(struct target_view *view, const char *path, size_t most_bytes,
                              char **text, size_t *size);

#endif

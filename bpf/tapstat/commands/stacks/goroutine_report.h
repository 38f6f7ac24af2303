/* A thread's goroutines, as `stacks` shows them. */
#ifndef BPF_TAPSTAT_COMMANDS_STACKS_GOROUTINE_REPORT_H
#define BPF_TAPSTAT_COMMANDS_STACKS_GOROUTINE_REPORT_H

#include "bpf/tapstat/target/goroutine_snapshot.h"

#include <stdio.h>

void goroutines_print(const struct goroutine_snapshot *snapshot, FILE *file);

/* Takes over the thread's object, and writes it as one line with the goroutines in it. */
tapvm_error *goroutines_write_json(json_t *thread, const struct goroutine_snapshot *snapshot,
                                   FILE *file);

#endif

/* What `stacks` says of the threads that wait on an address. */
#ifndef BPF_TAPSTAT_COMMANDS_STACKS_WAIT_REPORT_H
#define BPF_TAPSTAT_COMMANDS_STACKS_WAIT_REPORT_H

#include "bpf/tapstat/target/waited_addresses.h"

#include <stdio.h>

/* NULL unless it waits. */
json_t *wait_json(const struct thread_snapshot *thread);
/* The rest of a waiting thread's heading. */
void wait_print(const struct thread_snapshot *thread, FILE *file);

/* A line for each address, if several threads wait. */
tapvm_error *waiters_print(pid_t pid, const struct snapshot *snapshot, FILE *file);

#endif

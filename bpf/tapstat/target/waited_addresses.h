/* Names the addresses that a VM's threads wait on, from the DWARF of their modules. */
#ifndef BPF_TAPSTAT_TARGET_WAITED_ADDRESSES_H
#define BPF_TAPSTAT_TARGET_WAITED_ADDRESSES_H

#include "bpf/tapstat/target/snapshot.h"

#define ADDRESS_LABEL_SIZE 104

/* Sets each waiting thread's `variable`, if a global variable holds its address. */
void waited_addresses_name(struct snapshot *snapshot, struct process *process);

/* "0x11f0 (queue+8)", and its memory unless that is the first. */
const char *waited_address_label(const struct thread_snapshot *thread,
                                 char text[static ADDRESS_LABEL_SIZE]);

#endif

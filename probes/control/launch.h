/*
 * The handshake by which a tracer sees a launched command's first instruction. The command inherits
 * a door. Each VM among its descendants knocks, and waits until the tracer closes what it sent.
 */
#ifndef PROBES_CONTROL_LAUNCH_H
#define PROBES_CONTROL_LAUNCH_H

#include <sys/types.h>
#include <tapvm/base.h>

/* Its value is DESCRIPTOR:INODE. */
#define LAUNCH_VARIABLE "TAPVM_LAUNCH"
#define LAUNCH_WAIT_SECONDS 10

struct launch {
    int listener;   /* the tracer's end: readable when a VM waits */
    int inherited;  /* open across exec; the tracer closes it once the command has started */
    char value[40]; /* for LAUNCH_VARIABLE in the command's environment */
};

tapvm_error *launch_open(struct launch *launch);

/*
 * Takes one waiting VM, whose control channel already answers. Closing the returned descriptor lets
 * it run. Without one, returns -1 and sets errno as control_answer does.
 */
int launch_accept(const struct launch *launch, pid_t *pid);

/* The VM's half. Returns at once unless a living tracer launched this process. */
void launch_announce(uint64_t limit_ns);

#endif

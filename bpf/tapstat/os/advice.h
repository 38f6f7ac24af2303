/* What in tapstat's own circumstances lies behind a failure: its limits, or a ban on ptrace. */
#ifndef BPF_TAPSTAT_OS_ADVICE_H
#define BPF_TAPSTAT_OS_ADVICE_H

#include <tapvm/base.h>

/* Adds to an error for want of descriptors or memory the limit that is set. Accepts NULL. */
tapvm_error *advise_on_limits(tapvm_error *error);

/* Adds to an error of reaching into a process, if that was denied, what denies it. Accepts NULL. */
tapvm_error *advise_on_ptrace(tapvm_error *error);

#endif

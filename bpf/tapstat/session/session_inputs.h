/* Keeps -o from writing over what tapstat or its targets read. */
#ifndef BPF_TAPSTAT_SESSION_SESSION_INPUTS_H
#define BPF_TAPSTAT_SESSION_SESSION_INPUTS_H

#include "bpf/tapstat/session/command.h"

/* Fails with TAPVM_ERROR_USAGE if the output's file is such an input. */
tapvm_error *session_inputs_protect(const struct settings *settings);

#endif

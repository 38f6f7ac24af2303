/* Brings symbols that are kept aside into a session's names and its selection. */
#ifndef BPF_TAPSTAT_SESSION_SESSION_SYMBOLS_H
#define BPF_TAPSTAT_SESSION_SESSION_SYMBOLS_H

#include "bpf/tapstat/session/session.h"

/* For commands: the place of an instruction, by better symbols or else as the VM gave it. */
tapvm_source session_better_source(const struct session *session, const struct process_key *process,
                                   uint64_t function_id, uint32_t offset, tapvm_source given);

/* The rest is the core's. */

/* Reads the files of --symbols, and makes `copies` if the command shows functions. */
tapvm_error *session_symbols_open(struct session *session);

/* A name_override, with a session as its context. */
const char *session_better_name(void *context, const struct name_key *key);

/* Once the processes that were there have arrived, and at the end. */
tapvm_error *session_symbols_judge(struct session *session, bool is_over);

#endif

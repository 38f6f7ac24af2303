/* Lines for the user on standard error. They may quote a target, so they are made printable. */
#ifndef BPF_TAPSTAT_OS_MESSAGE_H
#define BPF_TAPSTAT_OS_MESSAGE_H

#include <stdio.h>
#include <tapvm/base.h>

/* "tapstat: …" */
void message(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Sends messages to `file` from now on, or with NULL to standard error again. */
void message_divert(FILE *file);

/* Shows the error as a warning and frees it. Accepts NULL. */
void warn_of(tapvm_error *error);

/* Shows the error, frees it, and returns EXIT_FAILURE. */
int show_failure(tapvm_error *error);

/* libbpf is silent unless `verbose`: its errors reach the user as one line of ours. */
void message_route_libbpf(bool verbose);

/* Whether libbpf has complained for want of memory, which it then reports as something else. */
bool message_libbpf_lacked_memory(void);

#endif

/* Lines for the user on standard error. They may quote a guest, so they are made printable. */
#ifndef PROBES_COMMAND_MESSAGE_H
#define PROBES_COMMAND_MESSAGE_H

#include <stdio.h>
#include <tapvm/base.h>

#define STATUS_USAGE 2

/* One line that starts with the program's name. The arguments may hold any bytes. */
void message(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Sends messages to `file` from now on, or with NULL to standard error again. */
void message_divert(FILE *file);

/* Shows the error as a warning and frees it. Accepts NULL. */
void warn_of(tapvm_error *error);

/* Shows the error, frees it, and returns EXIT_FAILURE; EXIT_SUCCESS for NULL. */
int show_failure(tapvm_error *error);

/* Fails if anything printed on standard output did not get there. */
tapvm_error *flush_standard_output(void);

#endif

/* What the tapvm program says on standard error, and the statuses that it exits with. */
#ifndef VM_CLI_MESSAGES_H
#define VM_CLI_MESSAGES_H

#include <tapvm/base.h>

enum {
    STATUS_FAILURE = 1,
    STATUS_USAGE = 2,
    STATUS_TRAP = 134,
};

/* One line that starts "tapvm: ". The arguments may hold any bytes. */
void say(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Says and frees a warning. Accepts NULL. */
void warn_of(tapvm_error *warning);

/* Says and frees an error, with its backtrace, and returns the exit status for it; 0 for NULL. */
int conclude(tapvm_error *error);

/* The backtrace alone. */
void show_backtrace(const tapvm_error *error);

/* Fails if anything printed on standard output did not get there. */
tapvm_error *flush_standard_output(void);

#endif

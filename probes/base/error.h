/* Ways to build errors that only the project's own code needs. */
#ifndef PROBES_BASE_ERROR_H
#define PROBES_BASE_ERROR_H

#include <tapvm/base.h>

#define usage_error(...) tapvm_error_new(TAPVM_ERROR_USAGE, __VA_ARGS__)

/* A shared error that needs no memory. Freeing it does nothing. */
tapvm_error *error_out_of_memory(void) __attribute__((returns_nonnull));

/* "MESSAGE: strerror(errno)" */
tapvm_error *error_from_errno(const char *format, ...)
    __attribute__((format(printf, 1, 2), returns_nonnull));

/* The errno behind an error of error_from_errno or error_out_of_memory, else 0. */
int error_errno(const tapvm_error *error);

/* Without the backtrace. */
tapvm_error *error_copy(const tapvm_error *error) __attribute__((returns_nonnull));

/* Puts "; SUFFIX" after the message, and returns the same error. */
tapvm_error *error_suffix(tapvm_error *error, const char *format, ...)
    __attribute__((format(printf, 2, 3), returns_nonnull));

/* Puts "PREFIX: " before the message, and returns the same error. */
tapvm_error *error_prefix(tapvm_error *error, const char *format, ...)
    __attribute__((format(printf, 2, 3), returns_nonnull));

void error_set_kind(tapvm_error *error, tapvm_error_kind kind);

/* A number by which whoever made the error knows it again. It is 0 at first, and in a copy. */
void error_set_serial(tapvm_error *error, uint64_t serial);
uint64_t error_serial(const tapvm_error *error);

/* A trap or an uncaught exception: the guest's own failure. False for NULL. */
static inline bool error_is_crash(const tapvm_error *error)
{
    return error && (tapvm_error_kind_of(error) == TAPVM_ERROR_TRAP ||
                     tapvm_error_kind_of(error) == TAPVM_ERROR_EXCEPTION);
}

/* True only the first time, since one error can end several nested calls. */
bool error_claim_report(tapvm_error *error);

/* Appends a copy of the frame to the backtrace. Without memory the backtrace stays shorter. */
void error_add_frame(tapvm_error *error, const tapvm_backtrace_frame *frame,
                     const tapvm_source_frame *sources, size_t source_count);

#endif

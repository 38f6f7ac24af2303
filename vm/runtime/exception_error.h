/*
 * Exceptions as the host sees them: errors. An error may outlive its store, so it holds only a
 * serial number, by which the store finds the exception among the last few that it gave out.
 */
#ifndef VM_RUNTIME_EXCEPTION_ERROR_H
#define VM_RUNTIME_EXCEPTION_ERROR_H

#include "vm/state/instance.h"

/* Printable. It lasts as long as the store. */
const char *exception_tag_name(tapvm_store *store, const tapvm_exception_tag *tag);

/* An error that only tells of it: "WHAT: TAG(PAYLOAD)". */
tapvm_error *exception_describe(tapvm_store *store, const struct exception *exception,
                                const char *what);

/* An error that stands for it, and the way back. That gives NULL for any other error. */
tapvm_error *exception_to_error(tapvm_store *store, struct exception *exception);
struct exception *exception_from_error(const tapvm_store *store, const tapvm_error *error);

/* The one in flight has reached the innermost tapvm_call, and ends it. */
_Noreturn void exception_escape(tapvm_store *store);
/* A host function has returned this error: puts its exception in flight, or else unwinds. */
void exception_raise_error(tapvm_store *store, tapvm_error *error);

#endif

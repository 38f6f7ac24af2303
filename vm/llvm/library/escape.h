/*
 * Ways out of LLVM, which ends the process when it fails and cannot be asked to stop. An escape
 * leaks what that work had allocated and may leave LLVM halfway, so it is never entered again.
 */
#ifndef VM_LLVM_LIBRARY_ESCAPE_H
#define VM_LLVM_LIBRARY_ESCAPE_H

#include <pthread.h>
#include <stdbool.h>

#define ESCAPE_TEXT_SIZE 256

/* Once, with LLVM's dlopen handle. */
void escape_prepare(void *library);

/* For a thread that blocks signals. False, with a sentence in `why`, unless `work` returned. */
bool escape_run(void (*work)(void *data), void *data, char why[static ESCAPE_TEXT_SIZE]);

/*
 * For an exiting process. Between the first and the last, which borrow SIGBUS, a nudge parks that
 * thread for good if it finds it in LLVM's own code. So nudge until it is parked or has come out.
 */
void escape_begin_nudging(void);
void escape_nudge(pthread_t thread);
int escape_parked_count(void);
void escape_end_nudging(void);

#endif

/* Stops the guest at --timeout and on a signal, so that reports and the last counts get out. */
#ifndef VM_CLI_STOP_H
#define VM_CLI_STOP_H

#include <tapvm/tapvm.h>

/* Both are called on the guest's thread. A timeout of 0 is none. */
tapvm_error *stop_arm(tapvm_store *store, uint64_t timeout_ns);
/* After this the store is left alone. A signal is still noted. */
void stop_disarm(void);

/* Whether the timeout is so long past that no reader is waited for any more. */
bool stop_is_overdue(void);
/* False if `fd` still has no room by then. Without a timeout it is true at once. */
bool stop_wait_for_reader(int fd);

/* Stops the guest as that signal would. From any thread. */
void stop_as_signal(int number);

/* The signal that asked the process to end, or 0. */
int stop_signal(void);

/* If there was such a signal, dies of it, so that the parent sees the true cause. */
void stop_obey_signal(void);

#endif

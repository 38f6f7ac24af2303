/* Runs part of a cmocka test in a process of its own, which may crash, hang or exit. */
#ifndef TESTS_UNIT_SUPPORT_CHILD_H
#define TESTS_UNIT_SUPPORT_CHILD_H

/*
 * Returns the child's wait status: that of exit(0) if `body` returns. A failed assertion there is
 * SIGABRT, and a hang is SIGALRM.
 */
int status_of_child(void (*body)(void *data), void *data);

#endif

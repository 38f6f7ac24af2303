/* Lets a cmocka test run a guest that goes out of bounds. */
#ifndef TESTS_UNIT_SUPPORT_FAULTS_H
#define TESTS_UNIT_SUPPORT_FAULTS_H

/*
 * The library installs its SIGSEGV handler once, and cmocka puts its own in that place for each
 * test and each fixture. This puts the library's back, until the running test ends.
 */
void restore_fault_handler(void);

#endif

/* For tests of what only the optimising level does. */
#ifndef TESTS_UNIT_SUPPORT_OPTIMISED_H
#define TESTS_UNIT_SUPPORT_OPTIMISED_H

#include <tapvm/tapvm.h>

/* Waits until each of the module's functions runs optimised code, or fails the test. */
void optimise_module(tapvm_module *module, const tapvm_store *store);

/*
 * Gives each function random branch counts, by which loops turn often: all of them for an even
 * seed. They are only a hint, so no unrolling and no placing of counters that follows from them may
 * change what is observed.
 */
void make_up_branch_counts(tapvm_module *module, uint64_t seed);

#endif

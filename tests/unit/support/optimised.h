/* For tests of what only the optimising level does. */
#ifndef TESTS_UNIT_SUPPORT_OPTIMISED_H
#define TESTS_UNIT_SUPPORT_OPTIMISED_H

#include <tapvm/tapvm.h>

/* Waits until each of the module's functions runs optimised code, or fails the test. */
void optimise_module(tapvm_module *module, const tapvm_store *store);

#endif

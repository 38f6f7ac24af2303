/* Runs the commands of one spec script. */
#ifndef TESTS_CONFORMANCE_SPEC_SCRIPT_H
#define TESTS_CONFORMANCE_SPEC_SCRIPT_H

#include <tapvm/tapvm.h>

#include <jansson.h>
#include <stdatomic.h>

struct tally {
    unsigned passed, failed, skipped;
    /* Raised by compiler threads too. A fault would pass unseen, as the engine interprets. */
    atomic_uint compilations, deoptimisations, compiler_faults;
};

/*
 * `commands` is wast2json's list, and its modules are in the working directory.
 * Prints each failed command with `path` and its line. An error means that it could not start.
 */
tapvm_error *spec_script_run(const char *path, const json_t *commands, const char *spectest,
                             tapvm_tiering tiering, struct tally *tally);

#endif

/* Runs the commands of one spec script. */
#ifndef TESTS_CONFORMANCE_SPEC_SCRIPT_H
#define TESTS_CONFORMANCE_SPEC_SCRIPT_H

#include <tapvm/tapvm.h>

#include <jansson.h>

struct tally {
    unsigned passed, failed, skipped;
};

/*
 * `commands` is wast2json's list, and its modules are in the working directory, as is `spectest`.
 * Prints each failed command with `path` and its line. An error means that it could not start.
 */
tapvm_error *spec_script_run(const char *path, const json_t *commands, const char *spectest,
                             struct tally *tally);

#endif

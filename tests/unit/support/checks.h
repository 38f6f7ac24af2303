/* cmocka with the headers that it needs first, and a check that a call fails for the right reason.
 */
#ifndef TESTS_UNIT_SUPPORT_CHECKS_H
#define TESTS_UNIT_SUPPORT_CHECKS_H

#include "probes/support/array.h"
#include "tests/unit/support/wat.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

/* Frees the error. Its message must contain `reason`. */
static inline void assert_fails(tapvm_error *error, tapvm_error_kind kind, const char *reason)
{
    const char *message = error ? tapvm_error_message(error) : "(no error)";
    if (!error || !strstr(message, reason) || tapvm_error_kind_of(error) != kind)
        fail_msg("expected an error of kind %d with \"%s\", got: %s", (int)kind, reason, message);
    tapvm_error_free(error);
}

#endif

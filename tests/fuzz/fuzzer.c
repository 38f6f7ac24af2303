/* The checks that the fuzzers share. */
#include "tests/fuzz/fuzzer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "probes/base/text.h"

void fault(const char *file, int line, const char *text)
{
    (void)fprintf(stderr, "%s:%d: %s\n", file, line, text);
    abort();
}

void require_no_error(tapvm_error *error)
{
    if (error)
        fault(__FILE__, __LINE__, tapvm_error_message(error));
}

void require_printable(const char *text)
{
    if (!text)
        return;
    char *printable = text_printable(text, strlen(text));
    REQUIRE(strcmp(printable, text) == 0);
    free(printable);
}

bool succeeded(tapvm_error *error)
{
    if (!error)
        return true;
    REQUIRE(*tapvm_error_message(error));
    require_printable(tapvm_error_message(error));
    tapvm_error_free(error);
    return false;
}

tapvm_engine *shared_engine(tapvm_tiering tiering)
{
    static tapvm_engine *engines[TAPVM_TIERING_COMPILED + 1];
    tapvm_engine_options options = {.size = sizeof(options), .tiering = tiering};
    if (!engines[tiering])
        require_no_error(tapvm_engine_new(&options, &engines[tiering]));
    return engines[tiering];
}

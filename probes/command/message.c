/* Lines for the user on standard error. */
#include "probes/command/message.h"

#include "probes/base/error.h"
#include "probes/base/text.h"
#include "probes/command/program.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static FILE *diversion;

void message_divert(FILE *file)
{
    diversion = file;
}

void message(const char *format, ...)
{
    char *line;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&line, format, arguments) < 0)
        line = NULL;
    va_end(arguments);
    size_t limit = this_program->max_message_bytes;
    char *printable =
        line ? text_printable(line, limit ? strnlen(line, limit) : strlen(line)) : NULL;
    fprintf(diversion ? diversion : stderr, "%s: %s\n", this_program->name,
            printable ? printable : "out of memory");
    free(printable);
    free(line);
}

static int show(const char *label, tapvm_error *error)
{
    if (!error)
        return EXIT_SUCCESS;
    error = this_program->advise ? this_program->advise(error) : error;
    message("%s%s", label, tapvm_error_message(error));
    tapvm_error_free(error);
    return EXIT_FAILURE;
}

void warn_of(tapvm_error *error)
{
    show("warning: ", error);
}

int show_failure(tapvm_error *error)
{
    return show("", error);
}

tapvm_error *flush_standard_output(void)
{
    if (fflush(stdout) != 0 || ferror(stdout))
        return error_from_errno("cannot write to standard output");
    return NULL;
}

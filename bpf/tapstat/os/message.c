/* Lines for the user on standard error. */
#include "bpf/tapstat/os/message.h"

#include "bpf/tapstat/os/advice.h"
#include "probes/base/text.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static FILE *diversion;
static bool shows_libbpf, libbpf_lacked_memory;

void message_divert(FILE *file)
{
    diversion = file;
}

void message(const char *format, ...)
{
    char line[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    char *printable = text_printable(line, strlen(line));
    fprintf(diversion ? diversion : stderr, "tapstat: %s\n",
            printable ? printable : "out of memory");
    free(printable);
}

void warn_of(tapvm_error *error)
{
    error = advise_on_limits(error);
    if (error)
        message("warning: %s", tapvm_error_message(error));
    tapvm_error_free(error);
}

int show_failure(tapvm_error *error)
{
    error = advise_on_limits(error);
    message("%s", tapvm_error_message(error));
    tapvm_error_free(error);
    return EXIT_FAILURE;
}

static int print_libbpf_message(enum libbpf_print_level level, const char *format,
                                va_list arguments)
{
    libbpf_lacked_memory |= errno == ENOMEM;
    return shows_libbpf && level != LIBBPF_DEBUG ? vfprintf(stderr, format, arguments) : 0;
}

void message_route_libbpf(bool verbose)
{
    shows_libbpf = verbose;
    libbpf_set_print(print_libbpf_message);
}

bool message_libbpf_lacked_memory(void)
{
    return libbpf_lacked_memory;
}

#include "bpf/tapstat/os/module_warning.h"

#include "probes/base/intern.h"
#include "probes/command/message.h"

#include <stdio.h>
#include <stdlib.h>

/* A host may load modules under new names without end. */
#define MAX_WARNINGS 16

void warn_of_module(const char *module, const char *warning)
{
    static struct set shown;
    size_t count = shown.count;
    char *text;
    if (!*warning || count == MAX_WARNINGS || asprintf(&text, "module %s: %s", module, warning) < 0)
        return;
    if (intern(&shown, text) && shown.count > count)
        message("warning: %s", text);
    free(text);
}

/* Forks, and takes cmocka's ways of recovering from the child. */
#include "tests/unit/support/child.h"

#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define LIMIT_SECONDS 120

static void leave_cmocka(void)
{
    static const int caught[] = {SIGFPE, SIGILL, SIGSEGV, SIGBUS, SIGSYS};
    for (size_t i = 0; i < sizeof(caught) / sizeof(*caught); i++)
        (void)signal(caught[i], SIG_DFL);
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
}

int status_of_child(void (*body)(void *data), void *data)
{
    static bool is_child;
    (void)fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        if (!is_child)
            leave_cmocka();
        is_child = true;
        alarm(LIMIT_SECONDS);
        body(data);
        exit(0);
    }
    int status = -1;
    if (child > 0)
        TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
    return status;
}

/* Notes the library's SIGSEGV handler before cmocka can replace it. */
#include "tests/unit/support/faults.h"

#include <signal.h>
#include <stddef.h>

#include "vm/api/faults.h"

static struct sigaction library_action;

__attribute__((constructor)) static void note_fault_handler(void)
{
    faults_install_handlers();
    sigaction(SIGSEGV, NULL, &library_action);
}

void restore_fault_handler(void)
{
    sigaction(SIGSEGV, &library_action, NULL);
}

/* Gives each request a thread, and ends guests whose time is up. */
#ifndef VM_CLI_SERVER_SERVER_THREADS_H
#define VM_CLI_SERVER_SERVER_THREADS_H

#include "vm/cli/server/request_handler.h"

/* Before the process has another thread, since those inherit what it blocks. */
void server_claim_signals(void);

/*
 * Serves until SIGTERM, SIGINT or SIGHUP, and then until the requests that have begun are over. A
 * second signal ends the process at once.
 */
tapvm_error *server_run(struct request_handler *handler, int listener, const char *authority);

#endif

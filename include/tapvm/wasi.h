/*
 * WASI preview 1: the arguments, environment, files and sockets that a guest may reach.
 *
 * A context starts with none of them, not even standard descriptors. It is used by one thread at a
 * time, like the store that it is defined in. Strings are copied and descriptors are duplicated, so
 * the caller keeps its own, and nothing that the guest closes is closed for the host.
 *
 * A guest's proc_exit comes out of tapvm_call as TAPVM_ERROR_EXIT. To end a guest that is blocked
 * in WASI, call tapvm_store_interrupt, then send its thread a signal whose handler was installed
 * without SA_RESTART. Repeat the signal until the call returns: one can arrive just too early.
 */
#ifndef TAPVM_WASI_H
#define TAPVM_WASI_H

#include <tapvm/tapvm.h>

typedef struct tapvm_wasi tapvm_wasi;

TAPVM_API tapvm_error *tapvm_wasi_new(tapvm_wasi **wasi);
/* Accepts NULL. Closes all that the guest left open. Free a context after its store. */
TAPVM_API void tapvm_wasi_free(tapvm_wasi *wasi);

/* The first argument is the program's name. */
TAPVM_API tapvm_error *tapvm_wasi_add_argument(tapvm_wasi *wasi, const char *argument);

/* Sets an environment variable. A later value replaces an earlier one. */
TAPVM_API tapvm_error *tapvm_wasi_set_variable(tapvm_wasi *wasi, const char *name,
                                               const char *value);

/* Gives the guest its descriptors 0, 1 and 2. One that is -1, or not open, is closed for it too. */
TAPVM_API tapvm_error *tapvm_wasi_set_stdio(tapvm_wasi *wasi, int input, int output, int error);

/*
 * Directories and listeners take the guest's descriptors from 3, in the order of these calls. Add
 * the directories first: a guest's libc stops looking for them at the first that is not one.
 *
 * The guest sees the directory at `guest_path`, and can read and change all that is beneath it.
 * That path is cleaned first: "/a//x/." becomes "/a/x", and "." becomes "/".
 */
TAPVM_API tapvm_error *tapvm_wasi_add_directory(tapvm_wasi *wasi, const char *host_path,
                                                const char *guest_path);
/* `socket` is listening already. It is made non-blocking, so that many guests can share it. */
TAPVM_API tapvm_error *tapvm_wasi_add_listener(tapvm_wasi *wasi, int socket);

/* Makes the modules "wasi_snapshot_preview1" and "wasi_unstable" importable in `store`. */
TAPVM_API tapvm_error *tapvm_wasi_define(tapvm_wasi *wasi, tapvm_store *store);

#endif

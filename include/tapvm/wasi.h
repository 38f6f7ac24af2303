/*
 * WASI: the arguments, environment, files and sockets that a guest may reach.
 *
 * A context starts with none of them, not even standard descriptors. Set it up on one thread; the
 * guest's threads then share it. Strings are copied and descriptors are duplicated, so the caller
 * keeps its own, and nothing that the guest closes is closed for the host.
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

/*
 * Lets a component look up, connect to and send to `host`: a name, an address or a CIDR range, with
 * or without a port, such as "example.com:443", "[::1]:80" or "10.0.0.0/8".
 */
TAPVM_API tapvm_error *tapvm_wasi_allow_network(tapvm_wasi *wasi, const char *host);

/* Makes the modules "wasi_snapshot_preview1" and "wasi_unstable" importable in `store`. */
TAPVM_API tapvm_error *tapvm_wasi_define(tapvm_wasi *wasi, tapvm_store *store);

/* Zero is the default of every member but `size`. */
typedef struct tapvm_wasi_thread_options {
    size_t size;
    uint32_t max_threads; /* that the guest has spawned and that still run; by default 1,024 */
    /* On each new thread: defines in its store what the module imports from the host itself. */
    tapvm_error *(*define_imports)(void *data, tapvm_store *store);
    void *data;
} tapvm_wasi_thread_options;

/*
 * wasi-threads. Makes "wasi" "thread-spawn" importable in `store`, and makes there each shared
 * memory that `module` imports. A new thread gets a store with the same limits, WASI, the shared
 * memories of its parent, and an instance of its own. `options` may be NULL.
 *
 * A trap, an exit or any other error in a spawned thread interrupts all the others, and `store`,
 * whose call then ends with TAPVM_ERROR_KILLED. To wake threads from system calls, the first spawn
 * in the process installs a handler for the highest real-time signal that has none.
 */
TAPVM_API tapvm_error *tapvm_wasi_define_threads(tapvm_wasi *wasi, tapvm_store *store,
                                                 tapvm_module *module,
                                                 const tapvm_wasi_thread_options *options);

/*
 * Ends the spawned threads and waits for them, as freeing that store does too. Call it while the
 * store is idle. It takes `outcome`, which is what the store's last call returned, and returns the
 * guest's: the error of a thread that failed first, or else `outcome`, which may be NULL.
 */
TAPVM_API tapvm_error *tapvm_wasi_join_threads(tapvm_wasi *wasi, tapvm_error *outcome);

#endif

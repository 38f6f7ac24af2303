/* Runs one request in an instance of its own. */
#ifndef VM_CLI_SERVER_REQUEST_HANDLER_H
#define VM_CLI_SERVER_REQUEST_HANDLER_H

#include "vm/cli/server/client_connection.h"
#include "vm/component/component.h"

#include <pthread.h>

/* All threads share it. */
struct request_handler {
    tapvm_engine *engine;
    const tapvm_component *component;
    const struct component_function *handle;
    tapvm_wasi *wasi;
    tapvm_store_options store_options;
    uint64_t timeout_ns;
    uint32_t most_requests;
    /* Takes over the error. It runs on the request's thread, once the client has its answer. */
    void (*on_failure)(const struct http_message *request, tapvm_error *error);

    atomic_uint running_count;
};

/* The guest that one thread runs, for the thread that enforces the timeout. */
struct running_guest {
    pthread_mutex_t lock; /* guards the rest; no other is taken under it */
    tapvm_store *store;   /* or NULL */
    uint64_t deadline_ns;
};

void handle_request(struct request_handler *handler, struct running_guest *running,
                    struct exchange *exchange);

/* Interrupts the guest if its time is up. Returns its deadline, or UINT64_MAX without one. */
uint64_t running_guest_check(struct running_guest *running, uint64_t time_ns);

#endif

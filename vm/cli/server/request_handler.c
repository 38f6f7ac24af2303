/* The life of one request: it starts and ends in handle_request. */
#include "vm/cli/server/request_handler.h"

#include "probes/base/error.h"
#include "probes/base/quantity.h"
#include "vm/api/store_api.h"
#include "vm/cli/server/libmicrohttpd.h"
#include "vm/state/module.h"
#include "vm/state/store.h"

/* Files, sockets and outgoing requests, so that one request cannot take all of the server's. */
#define MOST_GUEST_DESCRIPTORS 256

static void set_running(struct running_guest *running, tapvm_store *store, uint64_t deadline_ns)
{
    pthread_mutex_lock(&running->lock);
    running->store = store;
    running->deadline_ns = deadline_ns;
    pthread_mutex_unlock(&running->lock);
}

uint64_t running_guest_check(struct running_guest *running, uint64_t time_ns)
{
    pthread_mutex_lock(&running->lock);
    uint64_t deadline_ns = running->store ? running->deadline_ns : UINT64_MAX;
    if (running->store && deadline_ns <= time_ns) {
        running->store->interrupt_cause = "timeout";
        tapvm_store_interrupt(running->store);
    }
    pthread_mutex_unlock(&running->lock);
    return deadline_ns;
}

static tapvm_error *call_guest(const struct request_handler *handler, tapvm_store *store,
                               struct exchange *exchange)
{
    struct wasi_guest *guest = &exchange->guest;
    guest->wasi = handler->wasi;
    guest->store = store;
    guest->most_descriptors = MOST_GUEST_DESCRIPTORS;
    struct component_instance *instance = NULL;
    tapvm_error *error = component_instantiate(handler->component, store, guest, &instance);
    if (!error && !pollable_run_in_background(guest, &exchange->pollable))
        error = error_out_of_memory();
    if (!error) {
        struct wit_value arguments[] = {WIT_OBJECT(message_retain(exchange->request)),
                                        WIT_OBJECT(&exchange->outparam)};
        error = component_invoke(instance, handler->handle, arguments, NULL);
    }
    component_instance_free(instance);
    wasi_guest_end(guest);
    return error;
}

static tapvm_error *run_guest(const struct request_handler *handler, struct running_guest *running,
                              struct exchange *exchange, tapvm_request_event *event)
{
    tapvm_store *store;
    tapvm_error *error = tapvm_store_new(handler->engine, &handler->store_options, &store);
    if (error)
        return error;
    set_running(running, store, now_ns() + handler->timeout_ns);
    error = call_guest(handler, store, exchange);
    set_running(running, NULL, 0);
    event->has_instructions =
        store_free_and_count(store, tapvm_request_is_counted(event) ? &event->instructions : NULL);
    return error;
}

/* What to tell the operator, if anything. An exit after a whole response is no failure. */
static tapvm_error *explain(const struct request_handler *handler, const struct exchange *exchange,
                            tapvm_error *error)
{
    const char *fault = exchange->refusal ? NULL : exchange_fault(exchange);
    char text[QUANTITY_TEXT_SIZE];
    if (error && tapvm_error_kind_of(error) == TAPVM_ERROR_KILLED)
        return error_prefix(error, "timeout after %s", duration_text(handler->timeout_ns, text));
    if (error && tapvm_error_kind_of(error) == TAPVM_ERROR_EXIT && !fault &&
        tapvm_error_exit_status(error) == 0) {
        tapvm_error_free(error);
        return NULL;
    }
    return error || !fault ? error : tapvm_error_new(TAPVM_ERROR_USAGE, "the guest gave %s", fault);
}

/* It lasts as long as the request. One that is sent twice is void. */
static const char *traceparent_of(const struct http_message *request)
{
    const char *value = NULL;
    size_t count = 0;
    for (struct http_field field = {0}; fields_next(request->headers, &field);)
        if (strcmp(field.name, "traceparent") == 0 && count++ == 0)
            value = field.value;
    return count == 1 ? value : NULL;
}

static const char *failure_of(const struct exchange *exchange, const tapvm_error *error,
                              bool is_sent)
{
    if (!error)
        return exchange->refusal ? "refused" : is_sent ? NULL : "disconnected";
    switch (tapvm_error_kind_of(error)) {
    case TAPVM_ERROR_TRAP:
        return "trap";
    case TAPVM_ERROR_EXCEPTION:
        return "exception";
    case TAPVM_ERROR_KILLED:
        return "timeout";
    case TAPVM_ERROR_EXIT:
        return "exit";
    default:
        return "error";
    }
}

void handle_request(struct request_handler *handler, struct running_guest *running,
                    struct exchange *exchange)
{
    tapvm_request_event event = {.size = sizeof event,
                                 .unit = component_main_module(handler->component)->unit,
                                 .method = exchange->request->method,
                                 .target = exchange->request->target,
                                 .traceparent = traceparent_of(exchange->request)};
    tapvm_fire_request_start(&event);
    tapvm_error *error = NULL;
    if (++handler->running_count > handler->most_requests)
        exchange->refusal = MHD_HTTP_SERVICE_UNAVAILABLE;
    else
        error = explain(handler, exchange, run_guest(handler, running, exchange, &event));
    handler->running_count--;
    bool is_sent = exchange_complete(exchange);
    event.status = exchange->status;
    event.failure = failure_of(exchange, error, is_sent);
    tapvm_fire_request_done(&event);
    if (error)
        handler->on_failure(exchange->request, error);
}

/* Turns exceptions into errors and back. */
#include "vm/runtime/exception_error.h"

#include <stdio.h>
#include <stdlib.h>

#include "probes/base/error.h"
#include "probes/base/intern.h"
#include "probes/base/text.h"
#include "vm/runtime/activation.h"
#include "vm/runtime/exception.h"
#include "vm/runtime/trap.h"
#include "vm/symbols/name_section.h"

#define MOST_SHOWN_VALUES 8

/* A host's tag has the name under which an instance imports it. From malloc, or NULL. */
static char *find_tag_name(const tapvm_store *store, const tapvm_exception_tag *tag)
{
    if (tag->instance)
        return wasm_tag_name(tag->instance->module->wasm, tag->index);
    for (const tapvm_instance *at = store->instances; at; at = at->next)
        for (uint32_t i = 0; i < at->module->wasm->imported[WASM_TAG]; i++)
            if (at->tags[i] == tag)
                return wasm_tag_name(at->module->wasm, i);
    return NULL;
}

const char *exception_tag_name(tapvm_store *store, const tapvm_exception_tag *tag)
{
    if (!tag->name) {
        char *name = find_tag_name(store, tag);
        ((tapvm_exception_tag *)tag)->name = name ? intern(&store->tag_names, name) : NULL;
        free(name);
    }
    return tag->name ? tag->name : "tag";
}

tapvm_error *exception_describe(tapvm_store *store, const struct exception *exception,
                                const char *what)
{
    const tapvm_signature *signature = exception->signature;
    char payload[(MOST_SHOWN_VALUES + 1) * (VALUE_TEXT_SIZE + sizeof ", ")] = "";
    char *end = payload;
    for (uint32_t i = 0; i < signature->parameter_count && i <= MOST_SHOWN_VALUES; i++) {
        char text[VALUE_TEXT_SIZE];
        tapvm_value value = slot_to_value(&exception->values[i], signature->parameters[i]);
        end = stpcpy(stpcpy(end, i ? ", " : ""),
                     i < MOST_SHOWN_VALUES ? value_text(&value, text) : "...");
    }
    return tapvm_error_new(TAPVM_ERROR_EXCEPTION, "%s: %s(%s)", what,
                           exception_tag_name(store, exception->tag), payload);
}

tapvm_error *exception_to_error(tapvm_store *store, struct exception *exception)
{
    static _Atomic uint64_t last_serial; /* of the process, so that no other store mistakes one */
    struct exception_history *history = exception_history(exception);
    if (!history->serial)
        history->serial = ++last_serial;
    size_t at = 0;
    while (at < MOST_HOST_EXCEPTIONS - 1 && store->host_exceptions[at] != exception)
        at++;
    for (; at > 0; at--)
        store->host_exceptions[at] = store->host_exceptions[at - 1];
    store->host_exceptions[0] = exception;
    tapvm_error *error = exception_describe(store, exception, "uncaught exception");
    error_set_serial(error, history->serial);
    return error;
}

struct exception *exception_from_error(const tapvm_store *store, const tapvm_error *error)
{
    for (size_t i = 0; i < MOST_HOST_EXCEPTIONS && store->host_exceptions[i]; i++)
        if (exception_history(store->host_exceptions[i])->serial == error_serial(error))
            return store->host_exceptions[i];
    return NULL;
}

void exception_escape(tapvm_store *store)
{
    struct exception *exception = store->heap.exception;
    store->activation->uncaught = exception_history(exception);
    unwind(store, exception_to_error(store, exception));
}

void exception_raise_error(tapvm_store *store, tapvm_error *error)
{
    if (tapvm_error_kind_of(error) != TAPVM_ERROR_EXCEPTION)
        unwind(store, error);
    struct exception *exception = exception_from_error(store, error);
    tapvm_error_free(error);
    if (!exception)
        unwind(store, tapvm_error_new(TAPVM_ERROR_USAGE,
                                      "a host function threw an exception that is another store's, "
                                      "or older than the last %d",
                                      MOST_HOST_EXCEPTIONS));
    exception_history(exception)->catcher = NULL;
    exception_rethrow(store, exception);
}

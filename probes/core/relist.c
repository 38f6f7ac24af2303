/* Moves a function's counts and probes from its old code to its new. */
#include "probes/base/error.h"
#include "probes/core/counters.h"
#include "probes/core/listing.h"
#include "probes/core/misuse.h"
#include "probes/core/probe_site.h"
#include "probes/core/prober.h"

tapvm_error *tapvm_function_relist(tapvm_function *function, void (*change)(void *data), void *data)
{
    if (!function || !function->has_body || !change)
        return usage_error(
            "relisting needs a function with a body, and a callback that changes it");
    /* So that no other thread is still to publish a listing of the old code. */
    const struct listing *old;
    tapvm_error *error = listing_of(function, &old);
    if (error)
        return error;

    tapvm_instrumenter *instrumenter = function->unit->instrumenter;
    lock_take(&instrumenter->collecting, LOCK_COLLECTING);
    counters_collect_function(function);
    change(data);
    error = listing_renew(function);
    if (error)
        misuse_note(instrumenter, error_copy(error));
    else
        counters_restart_function(function);
    instrumenter_lock(instrumenter);
    sites_follow_listing(function);
    function_update_needs(function, true, "relisted");
    uint64_t newest = instrumenter->newest;
    instrumenter_unlock(instrumenter);
    lock_release(&instrumenter->collecting, LOCK_COLLECTING);
    function->unit->revision++;
    return error ? error : probers_visit_function(function, newest);
}

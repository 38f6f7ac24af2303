/* A request's texts are a stranger's, so only bounded and printable copies reach a tracer. */
#include "probes/live/usdt/served_requests.h"

#include "probes/base/clock.h"
#include "probes/base/hash.h"
#include "probes/core/instrumenter_queries.h"
#include "probes/live/usdt/labels.h"
#include "probes/live/usdt/usdt_sites.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

/* What the framework keeps in the `reserved` of a request. */
enum {
    STARTED_NS,
    COUNTING_SPELL,
};

/* A URI is ASCII, so any other byte is shown as \xNN. False if the text had to be cut. */
static bool copy_text(char *copy, size_t room, const char *text, size_t size)
{
    for (size_t i = 0, used = 0; i < size; i++) {
        unsigned char byte = (unsigned char)text[i];
        bool is_plain = byte >= ' ' && byte <= '~';
        if (used + (is_plain ? 1 : strlen("\\xNN")) >= room)
            return false;
        if (is_plain)
            copy[used++] = (char)byte;
        else
            used += (size_t)snprintf(copy + used, room - used, "\\x%02x", byte);
    }
    return true;
}

/* Without the query, and without the user and password that an absolute URI may have. */
static bool copy_path(char path[static TAPVM_USDT_PATH_SIZE], const char *target)
{
    const char *end = target + strcspn(target, "?#");
    const char *slashes = target + strcspn(target, "/?#");
    if (slashes == target)
        return copy_text(path, TAPVM_USDT_PATH_SIZE, target, (size_t)(end - target));
    const char *start = slashes;
    if (strncmp(slashes, "//", 2) == 0)
        start = slashes + 2 + strcspn(slashes + 2, "/?#");
    if (start == end)
        return copy_text(path, TAPVM_USDT_PATH_SIZE, strcmp(target, "*") ? "/" : "*", 1);
    return copy_text(path, TAPVM_USDT_PATH_SIZE, start, (size_t)(end - start));
}

/* https://www.w3.org/TR/trace-context/#traceparent-header: later versions may add to the end. */
static void copy_traceparent(char *copy, const char *header)
{
    static const char form[] = "00-00000000000000000000000000000000-0000000000000000-00";
    size_t size = strlen(form);
    for (size_t i = 0; i < size; i++)
        if (form[i] == '-' ? header[i] != '-' : !isxdigit((unsigned char)header[i]))
            return;
    if (!header[size] || strchr("- \t", header[size]))
        memcpy(copy, header, size);
}

static void describe(const tapvm_request_event *event, struct tapvm_usdt_request *detail)
{
    *detail = (struct tapvm_usdt_request){.size = sizeof *detail, .instructions = -1};
    const char *method = event->method ? event->method : "";
    copy_text(detail->method, sizeof detail->method, method, strlen(method));
    detail->is_path_cut = !copy_path(detail->path, event->target ? event->target : "");
    detail->path_length = (unsigned)strlen(detail->path);
    if (event->traceparent)
        copy_traceparent(detail->traceparent, event->traceparent);
    detail->route_id = hash_bytes_wide(detail->method, sizeof detail->method + detail->path_length);
}

_Static_assert(offsetof(struct tapvm_usdt_request, path) ==
                   offsetof(struct tapvm_usdt_request, method) + TAPVM_USDT_METHOD_SIZE,
               "one hash covers the method and the path");

static uint64_t counting_spell(const tapvm_request_event *event)
{
    return instrumenter_counting_spell(unit_instrumenter(event->unit));
}

void served_request_start(tapvm_request_event *event)
{
    event->reserved[STARTED_NS] = now_ns();
    event->reserved[COUNTING_SPELL] = counting_spell(event);
    if (!USDT_SEMAPHORE(request__start))
        return;
    struct tapvm_usdt_request detail;
    describe(event, &detail);
    usdt_fire_request__start(module_argument(event->unit), detail.method, detail.path,
                             detail.traceparent, &detail);
}

static bool is_end_awaited(void)
{
    return USDT_SEMAPHORE(request__done) || USDT_SEMAPHORE(request__count);
}

bool served_request_is_counted(const tapvm_request_event *event)
{
    uint64_t spell = event->reserved[COUNTING_SPELL];
    return is_end_awaited() && spell && spell == counting_spell(event);
}

void served_request_done(const tapvm_request_event *event)
{
    if (!is_end_awaited())
        return;
    uint64_t duration_ns = now_ns() - event->reserved[STARTED_NS];
    struct tapvm_usdt_request detail;
    describe(event, &detail);
    detail.status = event->status;
    detail.duration_ns = duration_ns;
    if (event->has_instructions)
        detail.instructions = (long long)event->instructions;
    if (event->failure)
        copy_text(detail.failure, sizeof detail.failure, event->failure, strlen(event->failure));
    const char *module = module_argument(event->unit);
    usdt_fire_request__done(module, detail.method, detail.path, detail.status, detail.duration_ns,
                            &detail);
    usdt_fire_request__count(module, detail.method, detail.path, (uint64_t)detail.instructions,
                             detail.duration_ns, &detail);
}

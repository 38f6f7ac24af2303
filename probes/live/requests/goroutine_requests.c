/* Gives a tracer a thread's goroutines, all from one snapshot, and unwinds its samples of Go. */
#include "probes/live/requests/goroutine_requests.h"

#include "probes/base/clock.h"
#include "probes/base/error.h"
#include "probes/base/json.h"
#include "probes/core/instrumenter_queries.h"
#include "probes/live/engines/by_id.h"
#include "probes/live/engines/engines.h"

#include <stdlib.h>

/* A further tracer takes the place of the one that began first. */
#define MOST_READERS 8

/* Guarded by the engines' lock. A snapshot may outlive its engine, and that one's table. */
static struct reader_of_pages {
    const void *session;
    uint64_t began_ns;
    void *tasks;
    size_t group_count;
    char *(*describe_tasks)(const void *tasks, size_t group);
    void (*free_tasks)(void *tasks);
} readers[MOST_READERS];

static struct reader_of_pages *reader_for(const void *session)
{
    for (size_t i = 0; i < MOST_READERS; i++)
        if (readers[i].session == session)
            return &readers[i];
    return NULL;
}

void goroutine_pages_drop(const void *session)
{
    struct reader_of_pages *reader = reader_for(session);
    if (!reader)
        return;
    reader->free_tasks(reader->tasks);
    *reader = (struct reader_of_pages){0};
}

static struct reader_of_pages *free_reader(void)
{
    struct reader_of_pages *reader = reader_for(NULL);
    if (reader)
        return reader;
    reader = &readers[0];
    for (size_t i = 1; i < MOST_READERS; i++)
        if (readers[i].began_ns < reader->began_ns)
            reader = &readers[i];
    goroutine_pages_drop(reader->session);
    return reader;
}

static void take_for(const void *session, uint32_t thread, uint64_t since_ns)
{
    for (size_t i = 0; engines_at(i); i++) {
        const tapvm_runtime *runtime = instrumenter_runtime(engines_at(i));
        if (!runtime->take_tasks)
            continue;
        size_t group_count = 0;
        void *tasks =
            runtime->take_tasks(instrumenter_engine(engines_at(i)), thread, since_ns, &group_count);
        if (!tasks)
            continue;
        *free_reader() = (struct reader_of_pages){.session = session,
                                                  .began_ns = now_ns(),
                                                  .tasks = tasks,
                                                  .group_count = group_count,
                                                  .describe_tasks = runtime->describe_tasks,
                                                  .free_tasks = runtime->free_tasks};
        return;
    }
}

static json_t *page_of(struct page *page, const struct reader_of_pages *reader)
{
    for (size_t i = 0; i < reader->group_count && !page->full; i++)
        if (page_wants_next(page))
            page_add(page, language_json(reader->describe_tasks(reader->tasks, i)));
    json_t *reply = with_members(page_close(page, "groups"), json_pack("{sb}", "answered", true));
    return with_members(reply,
                        language_json(reader->describe_tasks(reader->tasks, reader->group_count)));
}

tapvm_error *answer_goroutines(struct call *call)
{
    json_int_t thread, since_ns = (json_int_t)now_ns();
    json_error_t fault;
    if (json_unpack_ex(call->request, &fault, 0, "{sI s?I}", "thread", &thread, "since", &since_ns))
        return bad_arguments(&fault);
    struct page page;
    tapvm_error *error = page_open(&page, call->request, "start");
    if (error)
        return error;
    if (page.start == 0) {
        goroutine_pages_drop(call->session);
        take_for(call->session, (uint32_t)thread, (uint64_t)since_ns);
    }
    const struct reader_of_pages *reader = reader_for(call->session);
    if (reader) {
        call->reply = page_of(&page, reader);
        if (!page.full)
            goroutine_pages_drop(call->session);
        return NULL;
    }
    json_decref(page.items);
    if (page.start > 0)
        return usage_error("that snapshot is gone; begin again at start 0");
    call->reply = json_pack("{sb sI}", "answered", false, "since", since_ns);
    return NULL;
}

struct unwinding {
    const json_t *given;
    json_t *answer;
};

static void unwind_sample(void *data, size_t index, tapvm_function *function)
{
    (void)index;
    struct unwinding *unwinding = data;
    const tapvm_unit *unit = function ? tapvm_function_unit(function) : NULL;
    const tapvm_runtime *runtime = unit ? instrumenter_runtime(unit_instrumenter(unit)) : NULL;
    char *sample =
        runtime && runtime->unwind_sample ? json_dumps(unwinding->given, JSON_COMPACT) : NULL;
    json_t *answer =
        sample ? language_json(runtime->unwind_sample(tapvm_unit_data(unit), sample)) : NULL;
    unwinding->answer = answer ?: json_null();
    free(sample);
}

tapvm_error *answer_unwind(struct call *call)
{
    const json_t *samples = json_object_get(call->request, "samples");
    if (!json_is_array(samples))
        return usage_error("'samples' must be a list");
    struct page page;
    tapvm_error *error = page_open(&page, call->request, "start");
    if (error)
        return error;
    for (size_t i = 0; i < json_array_size(samples) && !page.full; i++) {
        if (!page_wants_next(&page))
            continue;
        struct unwinding unwinding = {json_array_get(samples, i), NULL};
        uint64_t id = (uint64_t)json_integer_value(json_object_get(unwinding.given, "first_id"));
        functions_visit_by_id(&id, 1, unwind_sample, &unwinding);
        page_add(&page, unwinding.answer);
    }
    call->reply = page_close(&page, "samples");
    return NULL;
}

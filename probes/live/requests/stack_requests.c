/* Gives tracers the threads' stacks, and tells them what addresses and offsets stand for. */
#include "probes/live/requests/stack_requests.h"

#include "probes/base/clock.h"
#include "probes/base/error.h"
#include "probes/base/json.h"
#include "probes/base/near_line.h"
#include "probes/base/places.h"
#include "probes/base/text.h"
#include "probes/control/protocol.h"
#include "probes/core/guest_stack.h"
#include "probes/core/instrumenter_queries.h"
#include "probes/live/engines/by_id.h"
#include "probes/live/engines/engines.h"
#include "probes/live/engines/threads.h"
#include "probes/live/requests/control_sessions.h"

#include <stdlib.h>
#include <string.h>

/* With these, no one item can overflow a reply. */
#define LONGEST_HOST_NAME 1024
#define LONGEST_PATH 4096
#define LONGEST_INLINED_NAME 1024
#define MOST_INLINED_BYTES 20480 /* each may take two in JSON */
#define INLINED_KEY_BYTES 32

static json_t *text_within(const char *text, size_t limit)
{
    return json_stringn(text, text_fitting_size(text, limit));
}

/* NULL unless there is one. */
static json_t *wait_item(const tapvm_address_wait *wait)
{
    if (!wait->bytes)
        return NULL;
    return json_pack("{sI sI sI sI so*}", "memory", (json_int_t)wait->memory, "address",
                     (json_int_t)wait->address, "bytes", (json_int_t)wait->bytes, "expected",
                     (json_int_t)wait->expected, "timeout_ns",
                     wait->timeout_ns < 0 ? NULL : json_integer(wait->timeout_ns));
}

static json_t *thread_item(const struct guest_thread *thread, uint64_t since_ns)
{
    bool is_known = thread->state != TAPVM_THREAD_RUNNING || thread->answered_ns >= since_ns;
    return json_pack(
        "{sI ss sI so so sb so sb so* so*}", "thread", (json_int_t)thread->thread, "state",
        thread_state_name(thread->state), "age_ns", (json_int_t)thread_age_ns(thread),
        "import_module", text_within(thread->host_module, LONGEST_HOST_NAME), "host_call",
        text_within(thread->host_call, LONGEST_HOST_NAME), "answered", is_known, "frames",
        places_item(thread->frames.items, is_known ? thread->frames.count : 0), "truncated",
        is_known && thread->is_cut, "goroutine",
        thread->has_tasks ? json_integer(is_known ? (json_int_t)thread->task : 0) : NULL, "wait",
        wait_item(&thread->wait));
}

/* Here a position is a thread's id. */
tapvm_error *answer_stacks(struct call *call)
{
    json_int_t since_ns = (json_int_t)now_ns();
    int asks = true;
    json_error_t fault;
    if (json_unpack_ex(call->request, &fault, 0, "{s?I s?b}", "since", &since_ns, "ask", &asks))
        return bad_arguments(&fault);
    struct page page;
    tapvm_error *error = page_open(&page, call->request, "start");
    if (error)
        return error;
    if (asks)
        threads_ask_for_stacks();
    struct guest_threads threads = threads_take(TAPVM_MAX_STACK_FRAMES);
    page.failed = threads.failed;
    for (size_t i = 0; i < threads.list.count && !page.full; i++) {
        page.position = threads.list.items[i].thread;
        if (page_wants_next(&page))
            page_add(&page, thread_item(&threads.list.items[i], (uint64_t)since_ns));
    }
    threads_free(&threads);
    call->reply = with_members(page_close(&page, "threads"), json_pack("{sI}", "since", since_ns));
    return NULL;
}

tapvm_error *answer_stack_layout(struct call *call)
{
    tapvm_instrumenter *describer = NULL;
    bool has_chain = false;
    for (size_t i = 0; engines_at(i); i++) {
        const tapvm_runtime *runtime = instrumenter_runtime(engines_at(i));
        if (runtime->stack_layout)
            describer = engines_at(i);
        has_chain |= runtime->frame_chain != NULL;
    }
    if (!describer && !has_chain)
        return tapvm_error_new(TAPVM_ERROR_UNSUPPORTED,
                               "it has no engine whose stacks can be sampled");
    sessions_set_sampler(call->session, true);
    engines_sync();
    json_t *layout = describer ? language_json(instrumenter_runtime(describer)->stack_layout(
                                     instrumenter_engine(describer)))
                               : json_object();
    call->reply = with_members(layout, json_pack("{sI}", "thread_chain", thread_chain_offset()));
    return NULL;
}

/* A list of [function id, number] pairs, and an answer to each. */
struct batch {
    const json_t *pairs;
    json_t **answers;
};

typedef void batch_visitor(void *batch, size_t index, tapvm_function *function);

static uint64_t member_of(const json_t *pairs, size_t index, size_t member)
{
    return (uint64_t)json_integer_value(json_array_get(json_array_get(pairs, index), member));
}

static bool is_list_of_pairs(json_t *list)
{
    json_int_t number;
    for (size_t i = 0; i < json_array_size(list); i++)
        if (json_unpack(json_array_get(list, i), "[II!]", &number, &number) != 0)
            return false;
    return json_is_array(list);
}

/* Answers the pairs under `key` in their order, as many as fit on a page. */
static tapvm_error *answer_batch(struct call *call, const char *key, batch_visitor *visit)
{
    json_t *pairs = json_object_get(call->request, key);
    if (!is_list_of_pairs(pairs))
        return tapvm_error_new(TAPVM_ERROR_USAGE, "'%s' must be a list of pairs of integers", key);
    struct page page;
    tapvm_error *error = page_open(&page, call->request, "start");
    if (error)
        return error;
    size_t count = json_array_size(pairs);
    struct batch batch = {pairs, calloc(count + 1, sizeof(json_t *))};
    uint64_t *ids = calloc(count + 1, sizeof *ids);
    for (size_t i = 0; ids && i < count; i++)
        ids[i] = member_of(pairs, i, 0);
    page.failed = !batch.answers || !ids || !functions_visit_by_id(ids, count, visit, &batch);
    for (size_t i = 0; batch.answers && i < count; i++) {
        if (page_wants_next(&page))
            page_add(&page, batch.answers[i]);
        else
            json_decref(batch.answers[i]);
    }
    free(ids);
    free((void *)batch.answers);
    call->reply = page_close(&page, key);
    return NULL;
}

static size_t locate_compiled(uintptr_t address, tapvm_place *places)
{
    size_t count = 0;
    for (size_t i = 0; count == 0 && engines_at(i); i++) {
        const tapvm_runtime *runtime = instrumenter_runtime(engines_at(i));
        if (runtime->locate_compiled)
            count = runtime->locate_compiled(instrumenter_engine(engines_at(i)), address, places);
    }
    return count;
}

static size_t locate_interpreted(tapvm_function *function, uintptr_t ip, tapvm_place *place)
{
    const tapvm_unit *unit = tapvm_function_unit(function);
    const tapvm_runtime *runtime = instrumenter_runtime(unit_instrumenter(unit));
    uint64_t id = tapvm_function_id(function);
    tapvm_caller found = {.offset = TAPVM_WHOLE_FUNCTION};
    if (tapvm_function_has_body(function) && runtime->locate_position)
        found = runtime->locate_position(tapvm_unit_data(unit), (uint32_t)id, ip);
    else if (!runtime->frame_chain)
        return 0;
    else if (tapvm_function_has_body(function))
        found.offset = (uint32_t)ip;
    *place = (tapvm_place){id, found.offset, found.tier};
    return 1;
}

static void locate(void *data, size_t index, tapvm_function *function)
{
    struct batch *batch = data;
    uintptr_t address = member_of(batch->pairs, index, 1);
    tapvm_place places[TAPVM_MAX_INLINED_FRAMES];
    size_t count = 0;
    if (function)
        count = locate_interpreted(function, address, places);
    else if (member_of(batch->pairs, index, 0) == 0)
        count = locate_compiled(address, places);
    batch->answers[index] = places_item(places, count);
}

tapvm_error *answer_locate(struct call *call)
{
    return answer_batch(call, "addresses", locate);
}

static size_t read_frames(void *function, uint32_t offset,
                          tapvm_source_frame frames[static TAPVM_MAX_SOURCE_FRAMES])
{
    return tapvm_function_frames(function, offset, frames, TAPVM_MAX_SOURCE_FRAMES);
}

/* NULL where nothing was inlined. Frames that do not fit are left out before the last. */
static json_t *inlined_item(const tapvm_source_frame *frames, size_t count)
{
    if (count < 2)
        return NULL;
    json_t *list = json_array();
    for (size_t i = 0, bytes = 0; i < count; i++) {
        if (bytes > MOST_INLINED_BYTES && i + 1 < count)
            continue;
        const char *file = frames[i].source.file ? frames[i].source.file : "";
        bytes += INLINED_KEY_BYTES + strnlen(frames[i].function, LONGEST_INLINED_NAME) +
                 strnlen(file, LONGEST_PATH);
        list = with_item(list, json_pack("{so so sI}", "function",
                                         text_within(frames[i].function, LONGEST_INLINED_NAME),
                                         "file", text_within(file, LONGEST_PATH), "line",
                                         (json_int_t)frames[i].source.line));
    }
    return list;
}

static json_t *warning_item(const tapvm_unit *unit)
{
    const tapvm_runtime *runtime = instrumenter_runtime(unit_instrumenter(unit));
    const char *warning =
        runtime->source_warning ? runtime->source_warning(tapvm_unit_data(unit)) : "";
    return *warning ? text_within(warning, LONGEST_INLINED_NAME) : NULL;
}

static json_t *symbol_item(tapvm_function *function, uint32_t offset)
{
    tapvm_source_frame frames[TAPVM_MAX_SOURCE_FRAMES];
    size_t count = tapvm_function_frames(function, offset, frames, COUNT_OF(frames));
    tapvm_source source = source_near(read_frames, function, offset, frames, count);
    const char *spelling = function_source_name(function) ? frames[count - 1].function : NULL;
    return json_pack(
        "{so so so sI so* so* so*}", "name", name_text(tapvm_function_name(function)), "module",
        text_within(tapvm_unit_name(tapvm_function_unit(function)), LONGEST_PATH), "file",
        text_within(source.file ? source.file : "", LONGEST_PATH), "line", (json_int_t)source.line,
        "source_name", spelling ? text_within(spelling, LONGEST_INLINED_NAME) : NULL, "inlined",
        inlined_item(frames, count), "warning",
        source.file ? NULL : warning_item(tapvm_function_unit(function)));
}

static void name(void *data, size_t index, tapvm_function *function)
{
    struct batch *batch = data;
    uint32_t offset = (uint32_t)member_of(batch->pairs, index, 1);
    batch->answers[index] = function ? symbol_item(function, offset) : json_null();
}

tapvm_error *answer_symbols(struct call *call)
{
    return answer_batch(call, "places", name);
}

tapvm_error *answer_linger(struct call *call)
{
    bool has_memories = json_is_true(json_object_get(call->request, "memories"));
    sessions_wait_for(call->session, WAIT_BEFORE_UNLOAD | (has_memories ? WAIT_FOR_MEMORIES : 0),
                      CONTROL_LINGER_SECONDS);
    if (has_memories)
        engines_sync();
    call->reply = json_object();
    return NULL;
}

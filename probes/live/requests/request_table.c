/* The table of control requests, and their answers. docs/control-channel.md is the reference. */
#include "probes/live/requests/request_table.h"

#include "probes/base/array.h"
#include "probes/base/error.h"
#include "probes/base/json.h"
#include "probes/base/label.h"
#include "probes/base/sized_struct.h"
#include "probes/base/text.h"
#include "probes/control/launch.h"
#include "probes/control/protocol.h"
#include "probes/core/instrumenter_queries.h"
#include "probes/core/unit_identity.h"
#include "probes/live/engines/engines.h"
#include "probes/live/engines/perf_map_file.h"
#include "probes/live/engines/selections.h"
#include "probes/live/requests/control_sessions.h"
#include "probes/live/requests/goroutine_requests.h"
#include "probes/live/requests/listing_requests.h"
#include "probes/live/requests/offers.h"
#include "probes/live/requests/request.h"
#include "probes/live/requests/selection_requests.h"
#include "probes/live/requests/stack_requests.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

static json_t *status_reply(void)
{
    struct batch_status status = engines_status();
    tapvm_error *misuse = NULL;
    for (size_t i = 0; !misuse && engines_at(i); i++)
        misuse = tapvm_instrumenter_check(engines_at(i));
    json_t *reply = json_pack("{sI sb sI so*}", "sequence", (json_int_t)status.sequence, "counting",
                              status.counting, "threads_behind", (json_int_t)status.threads_behind,
                              "misuse", misuse ? name_text(tapvm_error_message(misuse)) : NULL);
    tapvm_error_free(misuse);
    return reply;
}

static bool count_unit(void *data, tapvm_unit *unit)
{
    (void)unit;
    ++*(json_int_t *)data;
    return true;
}

static json_t *languages_item(void)
{
    json_t *list = json_array();
    size_t engine = 0;
    for (const tapvm_language *language; (language = engines_next_language(&engine));)
        list = with_item(list, json_pack("{ss? so}", "name", language->name, "offers",
                                         offers_of(engines_at(engine - 1))));
    return list;
}

static tapvm_error *answer_describe(struct call *call)
{
    /* More engines than this would not fit in a reply. */
    enum {
        MOST_LISTED = 1000
    };
    json_t *list = json_array();
    size_t count = 0;
    for (; engines_at(count); count++)
        if (count < MOST_LISTED)
            json_array_append_new(list, json_pack("{ss?}", "language",
                                                  instrumenter_language(engines_at(count))->name));
    json_int_t modules = 0;
    engines_visit_units(count_unit, &modules);
    call->reply = with_members(status_reply(),
                               json_pack("{ss si so sI sI si so}", "release", TAPVM_VERSION, "pid",
                                         getpid(), "engines", list, "engine_count",
                                         (json_int_t)count, "modules", modules, "selections",
                                         (int)selections_count(), "languages", languages_item()));
    return NULL;
}

static json_t *opcode_item(const tapvm_language *language, const tapvm_opcode *opcode)
{
    return json_pack("{ss sI ss* ss* ss* sI ss*}", "name", opcode->name, "number",
                     (json_int_t)opcode->number, "immediates", opcode->immediates, "inputs",
                     opcode->inputs, "results", opcode->results, "traits",
                     (json_int_t)opcode->traits, "language", language->name);
}

static tapvm_error *answer_opcodes(struct call *call)
{
    struct page page;
    tapvm_error *error = page_open(&page, call->request, "start");
    if (error)
        return error;
    size_t engine = 0;
    for (const tapvm_language *language; (language = engines_next_language(&engine));)
        for (size_t i = 0; i < language->opcode_count; i++)
            if (page_wants_next(&page))
                page_add(&page, opcode_item(language, &language->opcodes[i]));
    call->reply = page_close(&page, "opcodes");
    return NULL;
}

/* 0 for a unit that can have no functions. */
static json_int_t first_id(tapvm_unit *unit)
{
    return unit_most_functions(unit) ? (json_int_t)((uint64_t)unit_number(unit) << 32) : 0;
}

static json_t *image_members(tapvm_unit *unit, const json_t *labels)
{
    const tapvm_runtime *runtime = instrumenter_runtime(unit_instrumenter(unit));
    if (!runtime->unit_image)
        return json_pack("{sI}", "revision", (json_int_t)unit_revision(unit));
    tapvm_unit_image image = {.size = sizeof image};
    runtime->unit_image(tapvm_unit_data(unit), &image);
    json_t *links = json_array();
    for (size_t i = 0; i < image.link_count; i++)
        links = with_item(links, json_string(image.links[i]));
    const char *build_id = json_string_value(json_object_get(labels, LABEL_BUILD_ID));
    return json_pack("{sI ss so sb}", "address", (json_int_t)(uintptr_t)image.bytes, "build_id",
                     build_id ?: "", "links", links, "has_read_links", image.has_read_links);
}

static bool list_module(void *data, tapvm_unit *unit)
{
    struct page *page = data;
    if (!page_wants_next(page))
        return !page->full;
    json_t *labels = json_loads(unit_identity(tapvm_unit_name(unit))->labels, 0, NULL);
    json_t *image = image_members(unit, labels);
    json_t *module =
        json_pack("{so so sI sI sI}", "name", name_text(tapvm_unit_name(unit)), "labels", labels,
                  "bytes", (json_int_t)unit_bytes(unit), "functions",
                  (json_int_t)tapvm_unit_function_count(unit), "first_id", first_id(unit));
    page_add(page, with_members(module, image));
    return true;
}

static tapvm_error *answer_modules(struct call *call)
{
    struct page page;
    tapvm_error *error = page_open(&page, call->request, "start");
    if (error)
        return error;
    engines_visit_units(list_module, &page);
    call->reply = page_close(&page, "modules");
    return NULL;
}

/* Here a position is a function's id. */
static bool list_functions(void *data, tapvm_unit *unit)
{
    struct page *page = data;
    json_int_t first = first_id(unit);
    json_int_t end = first + tapvm_unit_function_count(unit);
    if (page->start < first || page->start >= end)
        return true;
    for (page->position = page->start; page->position < end && page_wants_next(page);) {
        json_int_t id = page->position - 1;
        tapvm_function *function = tapvm_unit_function(unit, (uint32_t)id);
        const char *source_name = function_source_name(function);
        page_add(page, json_pack("{sI so so*}", "id", id, "name",
                                 name_text(tapvm_function_name(function)), "source_name",
                                 source_name ? name_text(source_name) : NULL));
    }
    return false;
}

static tapvm_error *answer_functions(struct call *call)
{
    struct page page;
    tapvm_error *error = page_open(&page, call->request, "id");
    if (error)
        return error;
    engines_visit_units(list_functions, &page);
    if (page.position == 0) {
        json_decref(page.items);
        return tapvm_error_new(TAPVM_ERROR_USAGE, "no loaded function has the id 0x%llx",
                               (unsigned long long)page.start);
    }
    call->reply = page_close(&page, "functions");
    return NULL;
}

static tapvm_error *answer_hold_loads(struct call *call)
{
    int holds_all = false, is_patient = false;
    json_error_t fault;
    if (json_unpack_ex(call->request, &fault, 0, "{s?b s?b}", "all", &holds_all, "patient",
                       &is_patient) != 0)
        return bad_arguments(&fault);
    sessions_wait_for(call->session, WAIT_AFTER_LINKED_LOAD | (holds_all ? WAIT_AFTER_LOAD : 0),
                      is_patient ? LAUNCH_WAIT_SECONDS : CONTROL_LINGER_SECONDS);
    call->reply = json_object();
    return NULL;
}

struct memory_listing {
    struct page page;
    json_int_t index; /* an instance that has no such memory gives its main one */
};

static void list_memory(void *data, const tapvm_instance_report *given)
{
    struct memory_listing *listing = data;
    tapvm_instance_report instance;
    sized_copy(&instance, sizeof instance, given, given->size);
    bool has_it = listing->index >= 0 && listing->index < instance.memory_count;
    json_int_t index = has_it ? listing->index : instance.main_memory;
    if (index >= instance.memory_count)
        return;
    tapvm_memory_report memory = instance.memories[index];
    if (memory.base && instance.first_id && page_wants_next(&listing->page))
        page_add(&listing->page,
                 json_pack("{sI sI sI sI sI}", "first_id", (json_int_t)instance.first_id, "index",
                           index, "address", (json_int_t)(uintptr_t)memory.base, "bytes",
                           (json_int_t)memory.bytes, "largest_bytes",
                           (json_int_t)memory.largest_bytes));
}

static tapvm_error *answer_memories(struct call *call)
{
    struct memory_listing listing = {.index = -1};
    json_error_t fault;
    if (json_unpack_ex(call->request, &fault, 0, "{s?I}", "index", &listing.index) != 0)
        return bad_arguments(&fault);
    tapvm_error *error = page_open(&listing.page, call->request, "start");
    if (error)
        return error;
    for (size_t i = 0; engines_at(i); i++) {
        const tapvm_runtime *runtime = instrumenter_runtime(engines_at(i));
        if (runtime->visit_instances)
            runtime->visit_instances(instrumenter_engine(engines_at(i)), list_memory, &listing);
    }
    call->reply = page_close(&listing.page, "memories");
    return NULL;
}

static tapvm_error *answer_sync(struct call *call)
{
    engines_sync();
    call->reply = status_reply();
    return NULL;
}

static tapvm_error *answer_flush(struct call *call)
{
    engines_sync();
    engines_fire_batch();
    call->reply = status_reply();
    return NULL;
}

static tapvm_error *answer_perf_map(struct call *call)
{
    tapvm_error *error = perf_map_enable();
    if (!error)
        call->reply = json_pack("{ss}", "path", perf_map_path());
    return error;
}

static const struct {
    const char *name;
    tapvm_error *(*answer)(struct call *call);
} REQUESTS[] = {
    {"describe", answer_describe},         /* the process, in brief */
    {"opcodes", answer_opcodes},           /* the instruction set */
    {"modules", answer_modules},           /* what is loaded */
    {"functions", answer_functions},       /* whole names, by id */
    {"listing", answer_listing},           /* the code of a module that has no image */
    {"memories", answer_memories},         /* where each instance's is */
    {"sync", answer_sync},                 /* obey the semaphores now */
    {"flush", answer_flush},               /* that, and fire a batch */
    {"select", answer_select},             /* hold a selection until the session ends */
    {"capture", answer_capture},           /* give functions a capture program of their own */
    {"arm", answer_arm},                   /* turn on tracepoints of the guest */
    {"match", answer_match},               /* what a selection would match */
    {"perf_map", answer_perf_map},         /* name compiled code for perf, from now on */
    {"stacks", answer_stacks},             /* what each thread is doing */
    {"goroutines", answer_goroutines},     /* all those of one thread */
    {"stack_layout", answer_stack_layout}, /* how to sample that from outside */
    {"locate", answer_locate},             /* sampled addresses as functions and offsets */
    {"unwind", answer_unwind},             /* a sample in Go as its goroutine's stack */
    {"symbols", answer_symbols},           /* those as names and source lines */
    {"linger", answer_linger},             /* wait for this tracer before names go */
    {"hold_loads", answer_hold_loads},     /* wait for this tracer once a module has loaded */
    {"choose", answer_choose},             /* a selection's functions, by id */
};

tapvm_error *requests_answer(const void *session, json_t *request, json_t **reply)
{
    const char *name = json_string_value(json_object_get(request, "request"));
    if (!name)
        return tapvm_error_new(TAPVM_ERROR_USAGE, "the message names no request");
    for (size_t i = 0; i < COUNT_OF(REQUESTS); i++) {
        if (strcmp(name, REQUESTS[i].name) != 0)
            continue;
        struct call call = {.session = session, .request = request};
        tapvm_error *error = REQUESTS[i].answer(&call);
        *reply = call.reply;
        return error || call.reply ? error : error_out_of_memory();
    }
    return tapvm_error_new(TAPVM_ERROR_UNSUPPORTED, "tapvm %s has no request '%.*s'", TAPVM_VERSION,
                           (int)text_fitting_size(name, 64), name);
}

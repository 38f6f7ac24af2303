/* The table of control requests, and their answers. docs/control-channel.md is the reference. */
#include "probes/live/requests.h"

#include "probes/control/protocol.h"
#include "probes/core/inspect.h"
#include "probes/live/call.h"
#include "probes/live/engines.h"
#include "probes/live/perf_map.h"
#include "probes/live/selections.h"
#include "probes/live/stack_requests.h"
#include "probes/support/array.h"
#include "probes/support/error.h"
#include "probes/support/json.h"
#include "probes/support/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static json_t *status_reply(void)
{
    struct batch_status status = engines_status();
    return json_pack("{sI sb sI}", "sequence", (json_int_t)status.sequence, "counting",
                     status.counting, "threads_behind", (json_int_t)status.threads_behind);
}

static void visit_units(bool (*visit)(void *data, tapvm_unit *unit), void *data)
{
    for (size_t i = 0; engines_at(i); i++)
        instrumenter_visit_units(engines_at(i), visit, data);
}

static bool count_unit(void *data, tapvm_unit *unit)
{
    (void)unit;
    ++*(json_int_t *)data;
    return true;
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
    visit_units(count_unit, &modules);
    call->reply = with_members(
        status_reply(), json_pack("{ss si so sI sI si}", "release", TAPVM_VERSION, "pid", getpid(),
                                  "engines", list, "engine_count", (json_int_t)count, "modules",
                                  modules, "selections", (int)selections_count()));
    return NULL;
}

/* The instruction sets in use, each once. NULL past the last. */
static const tapvm_language *next_language(size_t *engine)
{
    for (; engines_at(*engine); ++*engine) {
        const tapvm_opcode *opcodes = instrumenter_language(engines_at(*engine))->opcodes;
        size_t first = 0;
        while (instrumenter_language(engines_at(first))->opcodes != opcodes)
            first++;
        if (first == *engine)
            return instrumenter_language(engines_at((*engine)++));
    }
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
    for (const tapvm_language *language; (language = next_language(&engine));)
        for (size_t i = 0; i < language->opcode_count; i++)
            if (page_wants_next(&page))
                page_add(&page, opcode_item(language, &language->opcodes[i]));
    call->reply = page_close(&page, "opcodes");
    return NULL;
}

/* 0 for a unit without functions. */
static json_int_t first_id(tapvm_unit *unit)
{
    const tapvm_function *first = tapvm_unit_function(unit, 0);
    return first ? (json_int_t)tapvm_function_id(first) : 0;
}

static bool list_module(void *data, tapvm_unit *unit)
{
    struct page *page = data;
    if (page_wants_next(page))
        page_add(page, json_pack("{so sI sI sI}", "name", name_text(tapvm_unit_name(unit)), "bytes",
                                 (json_int_t)unit_bytes(unit), "functions",
                                 (json_int_t)tapvm_unit_function_count(unit), "first_id",
                                 first_id(unit)));
    return !page->full;
}

static tapvm_error *answer_modules(struct call *call)
{
    struct page page;
    tapvm_error *error = page_open(&page, call->request, "start");
    if (error)
        return error;
    visit_units(list_module, &page);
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
        const char *name = tapvm_function_name(tapvm_unit_function(unit, (uint32_t)id));
        page_add(page, json_pack("{sI so}", "id", id, "name", name_text(name)));
    }
    return false;
}

static tapvm_error *answer_functions(struct call *call)
{
    struct page page;
    tapvm_error *error = page_open(&page, call->request, "id");
    if (error)
        return error;
    visit_units(list_functions, &page);
    if (page.position == 0) {
        json_decref(page.items);
        return tapvm_error_new(TAPVM_ERROR_USAGE, "no loaded function has the id 0x%llx",
                               (unsigned long long)page.start);
    }
    call->reply = page_close(&page, "functions");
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

/* How many names one of a selection's filters matches. */
struct tally {
    struct filter_survey survey;
    json_int_t count;
    bool has_seen_any;
};

struct tallies {
    struct tally modules, functions, opcodes;
};

static bool tally_add(struct tally *tally, const char *name)
{
    bool matches = filter_matches(tally->survey.filter, name);
    tally->count += matches;
    tally->has_seen_any = true;
    filter_survey_add(&tally->survey, name);
    return matches;
}

static bool tally_unit(void *data, tapvm_unit *unit)
{
    struct tallies *tallies = data;
    if (!tally_add(&tallies->modules, tapvm_unit_name(unit)))
        return true;
    for (uint32_t i = 0; i < tapvm_unit_function_count(unit); i++) {
        tapvm_function *function = tapvm_unit_function(unit, i);
        if (tapvm_function_has_body(function))
            tally_add(&tallies->functions, tapvm_function_name(function));
    }
    return true;
}

/* Ends the survey, and says in `warnings` if the filter matched none of the names there were. */
static void tally_finish(struct tally *tally, const char *noun, json_t *warnings)
{
    tapvm_error *warning = filter_survey_finish(&tally->survey, noun);
    if (warning && tally->has_seen_any)
        json_array_append_new(warnings, name_text(tapvm_error_message(warning)));
    tapvm_error_free(warning);
}

static json_t *matches_reply(const struct selection *selection)
{
    struct tallies tallies = {.modules.survey.filter = selection->modules,
                              .functions.survey.filter = selection->functions,
                              .opcodes.survey.filter = selection->opcodes};
    visit_units(tally_unit, &tallies);
    size_t engine = 0;
    for (const tapvm_language *language; (language = next_language(&engine));)
        for (size_t i = 0; i < language->opcode_count; i++)
            tally_add(&tallies.opcodes, language->opcodes[i].name);

    json_t *near = json_array();
    const struct filter_survey *survey = &tallies.functions.survey;
    for (size_t i = 0; !survey->matched && i < survey->near_count; i++)
        json_array_append_new(near, json_stringn(survey->near[i].name,
                                                 text_fitting_size(survey->near[i].name, 1024)));
    json_t *warnings = json_array();
    tally_finish(&tallies.modules, "module", warnings);
    tally_finish(&tallies.functions, "function", warnings);
    tally_finish(&tallies.opcodes, "opcode", warnings);
    return json_pack("{sI sI sI so so}", "modules", tallies.modules.count, "functions",
                     tallies.functions.count, "opcodes", tallies.opcodes.count, "near", near,
                     "warnings", warnings);
}

/* The watcher tries every item on every name, and other tracers wait meanwhile. */
static tapvm_error *parse_filter(const char *text, struct filter **filter)
{
    size_t commas = 0;
    for (const char *at = text; at && *at; at++)
        commas += *at == ',';
    if (commas > CONTROL_MAX_FILTER_COMMAS)
        return tapvm_error_new(TAPVM_ERROR_LIMIT,
                               "a selection's filter has over %d commas; use a glob or a substring",
                               CONTROL_MAX_FILTER_COMMAS);
    return filter_parse(text, filter);
}

static tapvm_error *parse_selection(json_t *request, struct selection *selection)
{
    const char *functions = NULL;
    const char *modules = NULL;
    const char *opcodes = NULL;
    int instructions = 0;
    int calls = 0;
    json_error_t fault;
    if (json_unpack_ex(request, &fault, 0, "{s?s s?s s?s s?b s?b}", "filter", &functions,
                       "module_filter", &modules, "opcode_filter", &opcodes, "instructions",
                       &instructions, "calls", &calls) != 0)
        return bad_arguments(&fault);
    if (instructions)
        selection->probes |= USDT_BIT(selected__instruction__enter);
    if (calls)
        selection->probes |=
            USDT_BIT(selected__function__entry) | USDT_BIT(selected__function__return);
    if (!selection->probes)
        return tapvm_error_new(TAPVM_ERROR_USAGE, "a selection needs 'instructions' or 'calls'");
    tapvm_error *error = parse_filter(functions, &selection->functions);
    if (!error)
        error = parse_filter(modules, &selection->modules);
    return error ? error : parse_filter(opcodes, &selection->opcodes);
}

static tapvm_error *answer_select(struct call *call)
{
    struct selection selection = {.owner = call->session};
    unsigned bit = 0;
    tapvm_error *error = parse_selection(call->request, &selection);
    if (!error)
        error = selections_add(&selection, &bit);
    if (error) {
        selection_clear(&selection);
        return error;
    }
    engines_mark_stale();
    engines_sync();
    call->reply = with_members(matches_reply(&selection),
                               json_pack("{si so}", "bit", (int)bit, "mask",
                                         json_sprintf("0x%" PRIx64, UINT64_C(1) << bit)));
    return NULL;
}

static tapvm_error *answer_match(struct call *call)
{
    struct selection selection = {0};
    tapvm_error *error = parse_selection(call->request, &selection);
    if (!error)
        call->reply = matches_reply(&selection);
    selection_clear(&selection);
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
    {"sync", answer_sync},                 /* obey the semaphores now */
    {"flush", answer_flush},               /* that, and fire a batch */
    {"select", answer_select},             /* hold a selection until the session ends */
    {"match", answer_match},               /* what a selection would match */
    {"perf_map", answer_perf_map},         /* name compiled code for perf, from now on */
    {"stacks", answer_stacks},             /* what each thread is doing */
    {"stack_layout", answer_stack_layout}, /* how to sample that from outside */
    {"locate", answer_locate},             /* sampled addresses as functions and offsets */
    {"symbols", answer_symbols},           /* those as names and source lines */
    {"linger", answer_linger},             /* wait for this tracer before names go */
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

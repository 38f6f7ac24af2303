/* Reads a tracer's selection, holds it, and tells the tracer what it matches. */
#include "probes/live/requests/selection_requests.h"

#include "probes/base/error.h"
#include "probes/base/json.h"
#include "probes/base/text.h"
#include "probes/control/protocol.h"
#include "probes/core/instrumenter_queries.h"
#include "probes/live/engines/armed_tracepoints.h"
#include "probes/live/engines/captures.h"
#include "probes/live/engines/engines.h"
#include "probes/live/engines/selections.h"
#include "probes/report/output.h"

#include <inttypes.h>

/* How many names one of a selection's filters matches. */
struct tally {
    struct filter_survey survey;
    json_int_t count;
    bool has_seen_any;
};

struct tallies {
    struct tally modules, functions, opcodes;
};

static bool tally_add(struct tally *tally, const char *name, const char *source_name)
{
    bool matches = filter_matches_function(tally->survey.filter, name, source_name);
    tally->count += matches;
    tally->has_seen_any = true;
    filter_survey_add_function(&tally->survey, name, source_name);
    return matches;
}

static bool tally_unit(void *data, tapvm_unit *unit)
{
    struct tallies *tallies = data;
    if (!tally_add(&tallies->modules, tapvm_unit_name(unit), NULL))
        return true;
    for (uint32_t i = 0; i < tapvm_unit_function_count(unit); i++) {
        tapvm_function *function = tapvm_unit_function(unit, i);
        if (tapvm_function_has_body(function))
            tally_add(&tallies->functions, tapvm_function_name(function),
                      function_source_name(function));
    }
    return true;
}

static const char *inlined_into(const void *function, size_t index)
{
    return function_inlined(function, index);
}

static bool survey_inlined(void *data, tapvm_unit *unit)
{
    struct tallies *tallies = data;
    if (!filter_matches(tallies->modules.survey.filter, tapvm_unit_name(unit)))
        return true;
    for (uint32_t i = 0; i < tapvm_unit_function_count(unit); i++) {
        tapvm_function *function = tapvm_unit_function(unit, i);
        filter_survey_add_inlined(
            &tallies->functions.survey,
            shown_name(tapvm_function_name(function), function_source_name(function)), inlined_into,
            function);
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
    /* A host call's filter is on imports, of which a unit knows nothing. */
    const struct filter *functions =
        selection->probes & USDT_BIT(captured__hostcall__return) ? NULL : selection->functions;
    struct tallies tallies = {.modules.survey.filter = selection->modules,
                              .functions.survey.filter = functions,
                              .opcodes.survey.filter = selection->opcodes};
    engines_visit_units(tally_unit, &tallies);
    if (functions && !tallies.functions.survey.matched)
        engines_visit_units(survey_inlined, &tallies);
    size_t engine = 0;
    for (const tapvm_language *language; (language = engines_next_language(&engine));)
        for (size_t i = 0; i < language->opcode_count; i++)
            tally_add(&tallies.opcodes, language->opcodes[i].name, NULL);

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
    json_t *capture = json_object_get(request, "capture");
    json_t *hostcalls = json_object_get(request, "hostcalls");
    json_error_t fault;
    if (json_unpack_ex(request, &fault, 0, "{s?s s?s s?s s?b s?b}", "filter", &functions,
                       "module_filter", &modules, "opcode_filter", &opcodes, "instructions",
                       &instructions, "calls", &calls) != 0)
        return bad_arguments(&fault);
    if (instructions)
        selection->probes |= USDT_BIT(selected__instruction__enter);
    if (calls && capture)
        selection->probes |= USDT_BIT(captured__function__return);
    else if (calls)
        selection->probes |=
            USDT_BIT(selected__function__entry) | USDT_BIT(selected__function__return);
    if (json_is_true(json_object_get(request, "values")))
        selection->probes |= USDT_BIT(selected__function__arguments) |
                             USDT_BIT(selected__function__result) |
                             USDT_BIT(selected__function__stack);
    if (hostcalls && (selection->probes || !capture || !json_is_array(hostcalls)))
        return tapvm_error_new(TAPVM_ERROR_USAGE, "'hostcalls' is a list that needs 'capture', and "
                                                  "excludes 'instructions' and 'calls'");
    if (hostcalls)
        selection->probes = USDT_BIT(captured__hostcall__return);
    if (json_is_true(json_object_get(request, "tracepoints"))) {
        selection->probes |= USDT_BIT(captured__tracepoint);
        selection->tracepoints = armed_tracepoints_new();
        if (!selection->tracepoints)
            return error_out_of_memory();
    }
    if (!selection->probes)
        return tapvm_error_new(TAPVM_ERROR_USAGE, "a selection needs 'instructions' or 'calls'");
    tapvm_error *error = parse_filter(functions, &selection->functions);
    if (!error && capture)
        error = captures_new(capture, &selection->captures);
    if (!error && hostcalls)
        error = captures_assign_imports(selection->captures, hostcalls);
    if (!error)
        error = parse_filter(modules, &selection->modules);
    return error ? error : parse_filter(opcodes, &selection->opcodes);
}

tapvm_error *answer_select(struct call *call)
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

tapvm_error *answer_capture(struct call *call)
{
    json_int_t bit;
    json_t *program, *functions;
    json_error_t fault;
    if (json_unpack_ex(call->request, &fault, 0, "{sI so so}", "bit", &bit, "program", &program,
                       "functions", &functions) != 0)
        return bad_arguments(&fault);
    struct captures *captures = selections_captures(call->session, (uint64_t)bit);
    if (!captures)
        return tapvm_error_new(TAPVM_ERROR_USAGE,
                               "this session holds no selection with that bit and a 'capture'");
    tapvm_error *error = captures_assign(captures, program, functions);
    if (!error)
        call->reply = json_object();
    return error;
}

tapvm_error *answer_arm(struct call *call)
{
    json_int_t bit;
    json_t *functions, *sites;
    json_error_t fault;
    if (json_unpack_ex(call->request, &fault, 0, "{sI so so}", "bit", &bit, "functions", &functions,
                       "sites", &sites) != 0)
        return bad_arguments(&fault);
    struct armed_tracepoints *armed = selections_tracepoints(call->session, (uint64_t)bit);
    if (!armed)
        return usage_error("this session holds no selection with that bit and 'tracepoints'");
    tapvm_error *error = armed_tracepoints_add(armed, functions, sites);
    if (json_array_size(functions) > 0) {
        engines_mark_stale();
        engines_sync();
    }
    if (!error)
        call->reply = json_object();
    return error;
}

tapvm_error *answer_match(struct call *call)
{
    struct selection selection = {0};
    tapvm_error *error = parse_selection(call->request, &selection);
    if (!error)
        call->reply = matches_reply(&selection);
    selection_clear(&selection);
    return error;
}

tapvm_error *answer_choose(struct call *call)
{
    int bit;
    json_int_t first_id;
    const char *choices;
    json_error_t fault;
    if (json_unpack_ex(call->request, &fault, 0, "{si sI ss}", "bit", &bit, "id", &first_id,
                       "choices", &choices) != 0)
        return bad_arguments(&fault);
    tapvm_error *error =
        selections_choose(call->session, (unsigned)bit, (uint64_t)first_id, choices);
    if (error)
        return error;
    engines_mark_stale();
    engines_sync();
    call->reply = json_object();
    return NULL;
}

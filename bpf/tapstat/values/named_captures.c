/* Sends each distinct program with its functions, and reports the names that none of them has. */
#include "bpf/tapstat/values/named_captures.h"

#include "bpf/tapstat/target/module_copies.h"
#include "bpf/tapstat/values/source_scope.h"
#include "probes/base/error.h"
#include "probes/command/message.h"
#include "probes/report/filter.h"

#define FUNCTIONS_PER_REQUEST 512

struct shared_program {
    struct capture_program program;
    json_t *functions; /* that have not been sent yet */
};

static tapvm_error *send_program(struct process *process, struct shared_program *shared)
{
    json_t *functions = shared->functions;
    shared->functions = NULL;
    json_t *arguments =
        json_pack("{si so so}", "bit", __builtin_ctzll(process->selection_mask), "program",
                  capture_program_json(&shared->program), "functions", functions);
    return arguments ? process_call(process, "capture", arguments, NULL) : error_out_of_memory();
}

static bool is_selected(const struct filter *filter, const struct wasm_module *module,
                        uint32_t function)
{
    char *name = filter ? wasm_function_name(module, function) : NULL;
    bool matches =
        !name || filter_matches_function(filter, name, wasm_function_source_name(module, function));
    free(name);
    return matches;
}

static tapvm_error *add_function(struct named_captures *captures, struct process *process,
                                 const struct copied_module *module, uint32_t function,
                                 struct set *programs)
{
    struct capture_program program;
    tapvm_error *error =
        source_scope_compile(captures->plan, module->wasm, function, &captures->outcomes, &program);
    if (error) {
        char *name = wasm_function_name(module->wasm, function);
        warn_of(error_prefix(error, "the calls of %s have no values", name ?: UNKNOWN_FUNCTION));
        free(name);
        error = value_plan_compile(captures->plan, NULL, &program);
    }
    if (error)
        return error;
    struct shared_program *shared = set_add(programs, &program, sizeof program, sizeof *shared);
    if (shared && !shared->functions)
        shared->functions = json_array();
    if (!shared ||
        json_array_append_new(shared->functions,
                              json_integer((json_int_t)module->first_id + function)) != 0)
        return error_out_of_memory();
    return json_array_size(shared->functions) < FUNCTIONS_PER_REQUEST
               ? NULL
               : send_program(process, shared);
}

static tapvm_error *add_module(void *context, struct process *process,
                               const struct copied_module *module)
{
    struct named_captures *captures = context;
    const struct wasm_module *wasm = module->wasm;
    struct set programs = {0};
    tapvm_error *error = NULL;
    for (uint32_t i = wasm->imported[WASM_FUNCTION]; !error && i < wasm->function_count; i++)
        if (is_selected(captures->session->settings->filter, wasm, i))
            error = add_function(captures, process, module, i, &programs);
    for (size_t i = 0; i < programs.count; i++) {
        struct shared_program *shared = programs.items[i];
        if (!error && shared->functions)
            error = send_program(process, shared);
        json_decref(shared->functions);
    }
    set_clear(&programs);
    return error;
}

/* A value that exists but cannot be read is null, so that only a wrong expression is an error. */
static tapvm_error *judge(void *context, bool is_complete)
{
    struct named_captures *captures = context;
    for (size_t i = 0; i < captures->outcomes.count; i++) {
        struct name_outcome *outcome = captures->outcomes.items[i];
        if (outcome->has_worked || !outcome->failure)
            continue;
        if (is_complete && tapvm_error_kind_of(outcome->failure) == TAPVM_ERROR_USAGE) {
            outcome->has_worked = true; /* so that it is said once */
            return error_copy(outcome->failure);
        }
        if (!outcome->has_warned)
            message("warning: %s", tapvm_error_message(outcome->failure));
        outcome->has_warned = true;
    }
    return NULL;
}

tapvm_error *named_captures_open(struct named_captures *captures, struct session *session,
                                 struct value_plan *plan)
{
    if (!value_plan_needs_scope(plan))
        return NULL;
    *captures = (struct named_captures){.session = session, .plan = plan};
    module_copies_want_all(session->copies);
    session->selection.refiner = (struct selection_refiner){add_module, judge, captures};
    json_t *common = json_object_get(session->selection.arguments, "capture");
    return json_object_set_new(common, "assigned_only", json_true()) == 0 ? NULL
                                                                          : error_out_of_memory();
}

void named_captures_close(struct named_captures *captures)
{
    for (size_t i = 0; i < captures->outcomes.count; i++)
        tapvm_error_free(((struct name_outcome *)captures->outcomes.items[i])->failure);
    set_clear(&captures->outcomes);
}

#include "bpf/tapstat/values/tracepoint_selection.h"

#include "bpf/tapstat/target/module_copies.h"
#include "probes/base/error.h"
#include "probes/base/intern.h"
#include "probes/base/json.h"
#include "probes/command/message.h"

#define MAX_EVENTS 65536
#define SITES_PER_REQUEST 8 /* so many fit in a packet, whatever their programs */

/* One module's turn. */
struct arming {
    struct tracepoint_selection *selection;
    struct process *process;
    const struct copied_module *module;
    json_t *sites; /* not sent yet */
    bool has_any;
};

/* Takes over `functions`. */
static tapvm_error *send_sites(struct arming *arming, json_t *functions)
{
    json_t *arguments =
        json_pack("{si so so}", "bit", __builtin_ctzll(arming->process->selection_mask),
                  "functions", functions, "sites", arming->sites);
    arming->sites = json_array();
    return arguments ? process_call(arming->process, "arm", arguments, NULL)
                     : error_out_of_memory();
}

static tapvm_error *find_tag(struct set *events, const char *event, size_t *tag)
{
    const char *kept = intern(events, event);
    if (!kept)
        return error_out_of_memory();
    for (*tag = events->count - 1; events->items[*tag] != kept;)
        --*tag;
    return *tag < MAX_EVENTS
               ? NULL
               : tapvm_error_new(TAPVM_ERROR_LIMIT,
                                 "there are over %d tracepoints; narrow the filters", MAX_EVENTS);
}

static tapvm_error *add_goroutine(struct value_plan *plan, struct capture_program *program)
{
    uint8_t step;
    tapvm_error *error =
        capture_add_step(program, (struct capture_step){.op = CAPTURE_goroutine}, &step);
    return error ? error
                 : value_compiler_show(&(struct value_compiler){.plan = plan, .program = program},
                                       step, (struct value_label){0});
}

static tapvm_error *add_site(void *context, const struct tracepoint_site *site)
{
    struct arming *arming = context;
    struct tracepoint_selection *selection = arming->selection;
    selection->has_seen_any = true;
    if (selection->is_filtered &&
        !report_filter_passes(&selection->session->filter, site->event, NULL, arming->module->name))
        return NULL;
    size_t tag = 0;
    struct capture_program program;
    tapvm_error *error = find_tag(&selection->events, site->event, &tag);
    if (!error)
        error = tracepoint_compile(selection->plan, site, &selection->names, &program);
    if (!error && selection->wants_goroutine)
        error = add_goroutine(selection->plan, &program);
    if (error)
        return error;
    arming->has_any = true;
    arming->sites = with_item(
        arming->sites,
        json_pack("{sI sI so}", "id", (json_int_t)arming->module->first_id + site->address, "tag",
                  (json_int_t)tag, "program", capture_program_json(&program)));
    if (!arming->sites)
        return error_out_of_memory();
    return json_array_size(arming->sites) < SITES_PER_REQUEST ? NULL
                                                              : send_sites(arming, json_array());
}

static json_t *functions_of(const struct copied_module *module)
{
    json_t *ids = json_array();
    for (uint32_t i = 0; i < module->wasm->function_count; i++)
        if (is_tracepoint_function(module->wasm, i))
            ids = with_item(ids, json_integer((json_int_t)module->first_id + i));
    return ids;
}

/* The functions go last, so that all of a module's tracepoints start together. */
static tapvm_error *add_module(void *context, struct process *process,
                               const struct copied_module *module)
{
    struct arming arming = {context, process, module, .sites = json_array()};
    tapvm_error *error = tracepoint_sites_visit(module->wasm, add_site, &arming);
    if (!error && arming.has_any) {
        json_t *functions = functions_of(module);
        if (functions && json_array_size(functions) == 0)
            message("warning: %s describes tracepoints, but has no marked function for them to "
                    "call, so they cannot fire",
                    module->name);
        error = send_sites(&arming, functions);
    }
    json_decref(arming.sites);
    return error;
}

static tapvm_error *judge(void *context, bool is_complete)
{
    struct tracepoint_selection *selection = context;
    const struct settings *settings = selection->session->settings;
    /* With pids, the answer waits for the rest of the modules that are there already. */
    if (!is_complete && settings->pids.count > 0 && !selection->session->start_ns)
        return NULL;
    if (selection->is_filtered)
        report_filter_warn(&selection->session->filter);
    tapvm_error *error = tracepoint_names_judge(&selection->names);
    if (is_complete || !error)
        return error;
    warn_of(error);
    return NULL;
}

tapvm_error *tracepoint_selection_open(struct tracepoint_selection *selection,
                                       struct session *session)
{
    selection->session = session;
    module_copies_want_all(session->copies);
    session->selection.refiner = (struct selection_refiner){add_module, judge, selection};
    if (selection->is_filtered)
        json_object_del(session->selection.arguments, "filter");
    return json_object_set_new(session->selection.arguments, "tracepoints", json_true()) == 0
               ? NULL
               : error_out_of_memory();
}

void tracepoint_selection_close(struct tracepoint_selection *selection)
{
    set_clear(&selection->events);
    tracepoint_names_clear(&selection->names);
}

const char *tracepoint_event(const struct tracepoint_selection *selection, uint64_t tag)
{
    return tag < selection->events.count ? selection->events.items[tag] : "unknown";
}

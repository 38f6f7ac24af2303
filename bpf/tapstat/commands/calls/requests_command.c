/* tapstat requests: the latency, errors and instructions of HTTP requests, by method and path. */
#include "bpf/tapstat/commands/calls/requests_report.h"
#include "bpf/tapstat/session/command_options.h"
#include "bpf/tapstat/session/losses.h"
#include "bpf/tapstat/values/path_filter.h"
#include "probes/base/error.h"
#include "probes/report/trace_lines.h"

#include "requests.skel.h"

/* Pairs of a process and a module. */
#define MAX_SPILL_KEYS 4096

struct requests {
    uint64_t min_ns, ring_bytes, top;
    uint32_t max_keys;
    bool leaves_counting_off;

    struct session *session;
    struct requests_bpf *bpf;
    struct rows rows;
    uint64_t written;
    bool has_other;
};

/* NULL if --module-filter leaves it out. */
static const char *module_of(const struct requests *requests, const struct process_key *process,
                             uint64_t id)
{
    struct session *session = requests->session;
    const char *module = sent_names_find_text(session->names, process, id);
    session->has_observed = true;
    return report_filter_passes_module(&session->filter, module) ? module : NULL;
}

static tapvm_error *write_request(void *state, const void *record, size_t size)
{
    (void)size;
    struct requests *requests = state;
    const struct session *session = requests->session;
    const struct slow_request *request = record;
    const char *module = module_of(requests, &request->process, request->module);
    if (!module)
        return NULL;
    requests->written++;
    return requests_write_one(session->settings, request, module,
                              event_clock_read(&session->clock, request->end_ns),
                              output_file(session->output));
}

/* Without a method, they go to (other). */
static tapvm_error *add_to_row(struct requests *requests, const struct route_key *key,
                               const char *method, const char *path,
                               const struct request_sums *sums)
{
    const char *module = module_of(requests, &key->process, key->module);
    if (!module)
        return NULL;
    struct row_key names = {
        .texts = {[ROUTE_PATH] = path, [ROUTE_MODULE] = module, [ROUTE_METHOD] = method}};
    if (!method || rows_are_full_for(&requests->rows, &names, requests->max_keys)) {
        requests->session->has_too_many_rows |= method != NULL;
        requests->has_other = true;
        names = (struct row_key){.texts = {[ROUTE_PATH] = OTHER_NAME, [ROUTE_MODULE] = module}};
    }
    struct route_row *row = rows_find_or_add(&requests->rows, &names, sizeof *row);
    if (!row)
        return error_out_of_memory();
    request_sums_merge(&row->sums, sums);
    return NULL;
}

static tapvm_error *add_route(void *state, const void *key, const void *value)
{
    const struct route_sums *route = value;
    char *method = request_text(route->method, sizeof route->method, false);
    char *path = request_text(route->path, sizeof route->path, route->is_path_cut);
    tapvm_error *error =
        method && path ? add_to_row(state, key, method, path, &route->sums) : error_out_of_memory();
    free(method);
    free(path);
    return error;
}

static tapvm_error *add_spill(void *state, const void *key, const void *sums)
{
    return add_to_row(state, key, NULL, NULL, sums);
}

static tapvm_error *open_maps(struct session *session, const struct requests *requests)
{
    const struct requests_bpf *bpf = requests->bpf;
    if (requests->min_ns)
        return session_read_ring(session, bpf->maps.slow_requests, write_request);
    tapvm_error *error =
        session_read_sums(session, bpf->maps.routes, sizeof(struct route_key),
                          sizeof(struct route_sums), requests->max_keys, add_route);
    return error ? error
                 : session_read_sums(session, bpf->maps.spill, sizeof(struct route_key),
                                     sizeof(struct request_sums), MAX_SPILL_KEYS, add_spill);
}

static tapvm_error *start(struct session *session, void *state)
{
    struct requests *requests = state;
    struct requests_bpf *bpf = requests->bpf = requests_bpf__open();
    if (!bpf)
        return error_out_of_memory();
    requests->session = session;
    bpf->rodata->settings.min_ns = requests->min_ns;
    ring_set_size(bpf->maps.slow_requests, requests->min_ns ? requests->ring_bytes : 0);
    tapvm_error *error =
        path_filter_configure(session->settings, bpf->obj, &bpf->rodata_captures->capture_settings);
    bpf_program__set_autoload(bpf->progs.request__done, requests->leaves_counting_off);
    bpf_program__set_autoload(bpf->progs.request__count, !requests->leaves_counting_off);
    if (!error)
        error = session_load(session, bpf->skeleton);
    return error ? error : open_maps(session, requests);
}

static tapvm_error *report(struct session *session, void *state, const struct window *window)
{
    struct requests *requests = state;
    FILE *file = output_file(session->output);
    report_filter_warn(&session->filter);
    losses_explain(session, &(struct loss_advice){
                                .outcome = requests->has_other ? "some requests are in " OTHER_NAME
                                                               : "requests were lost",
                                .max_keys = requests->max_keys,
                                .for_map = "use --path or --interval, or raise --max-keys",
                                .for_ring = "raise --min, or use a larger --buffer"});
    if (!path_filter_warn(session, window))
        explain_no_events(session, window,
                          requests->min_ns > 1 ? "request of at least --min ended"
                                               : "request ended",
                          "this command is for the HTTP requests of `tapvm serve`");
    if (requests->min_ns)
        return window->is_last ? trace_write_end(requests->written, session_lost(session),
                                                 session->settings->format, file)
                               : NULL;
    tapvm_error *error =
        requests_write_rows(session->settings, requests->top, &requests->rows, window, file);
    rows_clear(&requests->rows);
    requests->has_other = false;
    return error;
}

static void finish(void *state)
{
    struct requests *requests = state;
    rows_clear(&requests->rows);
    requests_bpf__destroy(requests->bpf);
}

static const struct command_option options[] = {
    {"--min", "DURATION", "one line for each request of at least this long, and no sums",
     INTO(option_minimum, requests, min_ns)},
    {"--no-instructions", NULL, "do not turn counting on, so that no code is compiled again",
     INTO(option_switch, requests, leaves_counting_off)},
    {"--top", "N", "only the N rows that took the most time; 0 shows all",
     INTO(option_count, requests, top)},
    {"--max-keys", "N",
     "pairs of a method and a path, past which\nrequests go to (other); 10,000 by default",
     INTO(option_positive, requests, max_keys), .preset = "10000"},
    {"--buffer", "SIZE", "of the kernel's ring buffer for --min; 4M by default",
     INTO(option_ring_size, requests, ring_bytes), .preset = "4M"},
    {0},
};

const struct command requests_command = {
    .name = "requests",
    .summary = "latency, errors and exact instructions of HTTP requests, by path",
    .examples = "  tapstat requests -p 4242 -d 10s\n"
                "  tapstat requests -p 4242 --path '/api/*' --min 50ms\n"
                "  tapstat requests --all --top 10 -i 5s\n",
    .takes = TAKES_ANY_SCOPE | TAKES_MODULE_FILTER | TAKES_PATH | TAKES_DURATION | TAKES_INTERVAL |
             TAKES_FORMAT,
    .filtered = {.name = "request", .module = "module that served a request"},
    .options = options,
    .state_size = sizeof(struct requests),
    .start = start,
    .report = report,
    .finish = finish,
};

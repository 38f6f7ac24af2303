/* tapstat serve: an exporter for Prometheus, and a live page. */
#include "bpf/tapstat/commands/serve/http.h"
#include "bpf/tapstat/commands/serve/ledger.h"
#include "bpf/tapstat/commands/serve/page_files.h"
#include "bpf/tapstat/commands/serve/page_profile.h"
#include "bpf/tapstat/commands/serve/pprof_route.h"
#include "bpf/tapstat/kernel/sums.h"
#include "bpf/tapstat/os/timer.h"
#include "bpf/tapstat/target/module_copies.h"
#include "probes/base/error.h"
#include "probes/command/message.h"

#include "serve.skel.h"

#define DEFAULT_ADDRESS "127.0.0.1:19435"
/* The kernel's map is emptied at least once a sample. */
#define MAX_KEYS (1 << 18)
#define SAMPLE_NS NS_PER_S

PAGE_FILES(PAGE_FILE_EMBED)

struct serve {
    struct address address;
    struct hosts hosts;
    uint32_t max_functions, max_series;
    struct label_keys label_keys;
    uint32_t max_label_sets;
    struct filter *timed_functions;
    bool times_hostcalls, times_requests, samples;
    uint32_t hz;

    struct session *session;
    struct serve_bpf *bpf;
    struct sums tallies;
    struct ledger ledger;
    struct history history;
    struct http *http;
    struct timer sample_timer;
    struct watch sample_watch;
};

static tapvm_error *collect(void *state)
{
    struct serve *serve = state;
    tapvm_error *error = sums_take(&serve->tallies, ledger_add_tally, &serve->ledger);
    ledger_end_collection(&serve->ledger, &serve->bpf->bss->spill);
    return error;
}

static tapvm_error *read_state(void *state, const void *record, size_t size)
{
    (void)size;
    struct serve *serve = state;
    ledger_add_state(&serve->ledger, record);
    return NULL;
}

static tapvm_error *read_end(void *state, const void *record, size_t size)
{
    (void)size;
    struct serve *serve = state;
    ledger_add_end(&serve->ledger, record);
    return NULL;
}

static tapvm_error *end_sample(void *state)
{
    struct serve *serve = state;
    struct ledger *ledger = &serve->ledger;
    uint64_t now = now_ns();
    tapvm_error *error = session_collect(serve->session);
    activity_end_sample(&ledger->activity, &ledger->vms, now);
    metrics_advance(&ledger->metrics, now);
    if (!error && serve->samples)
        error = history_advance(&serve->history, http_longest_delay_ns(serve->http));
    module_copies_sweep(serve->session->copies);
    /* From the end, so that however long a collection takes, clients get their turn. */
    timer_set(&serve->sample_timer, now_ns() + SAMPLE_NS);
    return error;
}

/* Reads only the kernel's maps: no request makes a VM do anything, or waits for one. */
static tapvm_error *write_metrics(void *state, const struct http_request *request, FILE *body)
{
    (void)request;
    struct serve *serve = state;
    tapvm_error *error = session_collect(serve->session);
    if (!error)
        ledger_write_metrics(&serve->ledger, serve->http, body);
    return error;
}

static tapvm_error *write_page_data(void *state, const struct http_request *request, FILE *body)
{
    const struct serve *serve = state;
    struct view view;
    return view_read(request, &view)
               ?: ledger_write_page_data(&serve->ledger, &view, serve->samples, body);
}

static tapvm_error *write_page_profile(void *state, const struct http_request *request, FILE *body)
{
    const struct serve *serve = state;
    struct view view;
    return view_read(request, &view) ?: page_profile_write(&serve->history, &view, body);
}

static tapvm_error *delay_profile(void *state, const struct http_request *request,
                                  uint64_t *delay_ns)
{
    return pprof_route_duration(&((struct serve *)state)->history, request, delay_ns);
}

static tapvm_error *write_profile(void *state, const struct http_request *request, FILE *body)
{
    const struct serve *serve = state;
    return pprof_route_write(&serve->history, &serve->label_keys, request, body);
}

static const struct http_route routes[] = {
    {"/metrics", "text/plain; version=0.0.4; charset=utf-8", .write = write_metrics,
     .is_for_any_host = true},
    {"/debug/pprof/profile", "application/octet-stream", .write = write_profile,
     .delay = delay_profile},
    {"/healthz", "text/plain; charset=utf-8", .text = "ok\n"},
    {"/page/data.json", "application/json", .write = write_page_data},
    {"/page/profile.json", "application/json", .write = write_page_profile},
    PAGE_FILES(PAGE_FILE_ROUTE){0},
};

static tapvm_error *select_timed_functions(struct serve *serve)
{
    bpf_program__set_autoload(serve->bpf->progs.selected__function__return, serve->timed_functions);
    bpf_program__set_autoload(serve->bpf->progs.function__dropped, serve->timed_functions);
    if (!serve->timed_functions)
        return NULL;
    tapvm_error *error = held_selection_request(serve->session, NULL, SELECT_CALLS, NULL);
    return error ? error : held_selection_filter(serve->session, serve->timed_functions);
}

static tapvm_error *load_programs(struct serve *serve)
{
    serve->bpf = serve_bpf__open();
    if (!serve->bpf)
        return error_out_of_memory();
    serve->bpf->rodata->keeps_ids = serve->session->copies != NULL;
    bpf_program__set_autoload(serve->bpf->progs.hostcall__return, serve->times_hostcalls);
    bpf_program__set_autoload(serve->bpf->progs.request__done, serve->times_requests);
    static const char *const newer_probes[] = {"guest__exit",   "hostcall__failed",
                                               "module__cpu",   "guest__backtrace",
                                               "request__done", "function__dropped",
                                               "gc__done",      "gc__allocation",
                                               "gc__state",     NULL};
    serve->session->programs.optional_probes = newer_probes;
    if (!serve->samples)
        sampler_leave_out(serve->bpf->obj);
    tapvm_error *error = select_timed_functions(serve);
    if (!error)
        error = session_load(serve->session, serve->bpf->skeleton);
    if (!error && serve->samples)
        error = history_open(&serve->history, serve->session, serve->hz ?: DEFAULT_HZ);
    if (!error)
        error = sums_open(&serve->tallies, serve->bpf->maps.tallies, sizeof(struct tally_key),
                          sizeof(struct tally), MAX_KEYS);
    if (!error)
        error = session_read_ring(serve->session, serve->bpf->maps.ends, read_end);
    return error ? error : session_read_ring(serve->session, serve->bpf->maps.states, read_state);
}

static tapvm_error *start(struct session *session, void *state)
{
    struct serve *serve = state;
    serve->session = session;
    serve->sample_watch = (struct watch){end_sample, serve};
    ledger_init(&serve->ledger, session, serve->max_series, serve->max_functions);
    series_labels_init(&serve->ledger.labels, &serve->label_keys, serve->max_label_sets,
                       &serve->ledger.metrics);
    if (session->settings->filter && !serve->max_functions)
        return usage_error("--filter picks the functions that get labels; add --functions N");
    if (serve->hz && !serve->samples)
        return usage_error("--hz is the rate of --profile; add that");
    tapvm_error *error =
        http_open(&session->loop, &serve->address, &serve->hosts, routes, serve, &serve->http);
    if (!error)
        error = load_programs(serve);
    if (!error)
        error = timer_open(&serve->sample_timer, &session->loop, &serve->sample_watch);
    if (error)
        return error;
    timer_set(&serve->sample_timer, now_ns() + SAMPLE_NS);
    char text[ADDRESS_TEXT_SIZE];
    message("listening on http://%s/", address_text(&serve->address, text));
    return NULL;
}

static tapvm_error *arrive(struct session *session, void *state, struct process *process)
{
    (void)session;
    struct serve *serve = state;
    process->data = vms_add(&serve->ledger.vms, process->pid);
    if (!process->data)
        return error_out_of_memory();
    return serve->samples ? sampler_add(serve->history.sampler, process) : NULL;
}

static void leave(void *state, struct process *process)
{
    struct serve *serve = state;
    if (serve->history.sampler)
        sampler_remove(serve->history.sampler, process);
    if (process->data)
        vms_remove(&serve->ledger.vms, process->data);
}

static void finish(void *state)
{
    struct serve *serve = state;
    http_close(serve->http);
    history_close(&serve->history);
    timer_close(&serve->sample_timer);
    sums_close(&serve->tallies);
    ledger_free(&serve->ledger);
    serve_bpf__destroy(serve->bpf);
}

static tapvm_error *option_address(const char *text, void *address)
{
    return address_parse(text, address);
}

static tapvm_error *option_hosts(const char *text, void *hosts)
{
    return hosts_add(hosts, text);
}

static tapvm_error *option_labels(const char *text, void *keys)
{
    return label_keys_add(keys, text);
}

static const struct command_option options[] = {
    {"--listen", "ADDR:PORT", DEFAULT_ADDRESS " by default; port 0 takes a free one",
     INTO(option_address, serve, address), .preset = DEFAULT_ADDRESS},
    {"--allow-host", "NAME", "serve the page under this name too; may be repeated",
     INTO(option_hosts, serve, hosts)},
    {"--hostcalls", NULL, "time host calls, at the cost of a probe's hit for each",
     INTO(option_switch, serve, times_hostcalls)},
    {"--requests", NULL, "time the HTTP requests of `tapvm serve`, by method and status",
     INTO(option_switch, serve, times_requests)},
    {"--functions", "N", "give up to N functions labels of their own",
     INTO(option_positive, serve, max_functions)},
    {"--labels", "LIST",
     "add these to the modules' series: container,\npod_uid, unit, build_id, or keys of --label",
     INTO(option_labels, serve, label_keys)},
    {"--latency", "FILTER", "time the calls of these functions",
     INTO(option_filter, serve, timed_functions)},
    {"--max-label-sets", "N",
     "combinations of the values of --labels, past\nwhich they are (other)",
     INTO(option_positive, serve, max_label_sets), .preset = "1000"},
    {"--profile", NULL, "sample stacks all the time, for the page and /debug/pprof/profile",
     INTO(option_switch, serve, samples)},
    {"--hz", "N", "samples a second of each thread; 99 by default", INTO(option_hz, serve, hz)},
    {"--max-series", "N", "series of each metric, past which values go to (other)",
     INTO(option_positive, serve, max_series), .preset = "20000"},
    {0},
};

const struct command serve_command = {
    .name = "serve",
    .summary = "every VM on this host, to Prometheus and on a live page",
    .examples = "  tapstat serve\n"
                "  tapstat serve --all --binary /usr/bin/tapvm --listen 0.0.0.0:19435\n"
                "  tapstat serve --labels tenant,container --latency =handle_request\n"
                "  tapstat serve -p 4242 --hostcalls --functions 50\n",
    .takes = TAKES_ANY_SCOPE | TAKES_NO_SCOPE | TAKES_FILTERS | TAKES_DURATION | TAKES_SYMBOLS,
    .copies_only_for_symbols = true,
    .uses = OFFER_BIT(counts) | OFFER_BIT(traps) | OFFER_BIT(hostcalls) | OFFER_BIT(growth) |
            OFFER_BIT(sizes) | OFFER_BIT(compilations),
    .options = options,
    .state_size = sizeof(struct serve),
    .start = start,
    .arrive = arrive,
    .leave = leave,
    .collect = collect,
    .finish = finish,
};

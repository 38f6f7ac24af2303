/* tapstat timeline: every kind of event on one clock, in Chrome's trace event format. */
#include "bpf/programs/timeline.h"
#include "bpf/tapstat/commands/calls/requests_report.h"
#include "bpf/tapstat/commands/timeline/tracks.h"
#include "bpf/tapstat/session/command_options.h"
#include "bpf/tapstat/session/losses.h"
#include "bpf/tapstat/target/module_copies.h"
#include "bpf/tapstat/values/path_filter.h"
#include "bpf/tapstat/values/tracepoint_selection.h"
#include "bpf/tapstat/values/value_output.h"
#include "probes/base/error.h"
#include "probes/base/json.h"
#include "probes/base/quantity.h"
#include "probes/command/message.h"
#include "vm/symbols/variables/name_list.h"

#include <inttypes.h>

#include "timeline.skel.h"

/* Above any thread id of Linux. */
#define FIRST_GOROUTINE_TID (1U << 24)

struct timeline {
    uint32_t limit;
    uint64_t ring_bytes;
    bool shows_values;

    struct session *session;
    struct timeline_bpf *bpf;
    struct value_plan values;
    struct tracepoint_selection tracepoints;
    struct set processes, tracks;
    uint64_t written, shown_lost;
    bool has_begun, is_cut;
};

/* The file */

static FILE *begin_item(struct timeline *timeline)
{
    FILE *file = output_file(timeline->session->output);
    fputs(timeline->has_begun ? "," : "{\"traceEvents\":[", file);
    timeline->has_begun = true;
    return file;
}

/* Times are in microseconds, which a double would round. */
static void print_time(FILE *file, const char *key, uint64_t ns)
{
    fprintf(file, ",\"%s\":%" PRIu64 ".%03" PRIu64, key, ns / 1000, ns % 1000);
}

/* Takes over `members`. Only a span has a duration. */
static tapvm_error *write_item(struct timeline *timeline, json_t *members, uint64_t start_ns,
                               const uint64_t *duration_ns)
{
    char *text = json_dumps(members, JSON_COMPACT | JSON_EMBED);
    json_decref(members);
    if (!text)
        return error_out_of_memory();
    FILE *file = begin_item(timeline);
    fprintf(file, "{%s", text);
    free(text);
    print_time(file, "ts", start_ns);
    if (duration_ns)
        print_time(file, "dur", *duration_ns);
    fputc('}', file);
    return NULL;
}

static tapvm_error *write_name(struct timeline *timeline, const char *kind,
                               const struct track *track, json_t *name)
{
    return write_item(timeline,
                      json_pack("{ss ss sI sI s{so}}", "name", kind, "ph", "M", "pid",
                                (json_int_t)track->key.process.pid, "tid", (json_int_t)track->tid,
                                "args", "name", name),
                      0, NULL);
}

/* A mark across all tracks, where tapstat has learnt of the loss. */
static tapvm_error *write_losses(struct timeline *timeline, uint64_t time_ns)
{
    /* As session_lost, but with no system call. */
    uint64_t lost =
        __atomic_load_n(&timeline->bpf->data_core->core_counters.lost, __ATOMIC_RELAXED) +
        timeline->session->skipped - timeline->shown_lost;
    timeline->shown_lost += lost;
    if (lost == 0)
        return NULL;
    return write_item(timeline,
                      json_pack("{ss ss ss ss si si s{sI}}", "name", "events lost", "cat", "lost",
                                "ph", "i", "s", "g", "pid", 0, "tid", 0, "args", "lost",
                                (json_int_t)lost),
                      time_ns, NULL);
}

/* Tracks */

static json_t *thread_name(const struct timeline_record *record)
{
    char name[sizeof record->thread_name + 1] = "";
    memcpy(name, record->thread_name, sizeof record->thread_name);
    return output_json_text(name);
}

static json_t *process_name(const struct session *session, const struct timeline_record *record)
{
    struct name_list modules = {0};
    struct copied_module module;
    for (size_t i = 0; module_copies_at(session->copies, i, &module); i++)
        if (module.pid == (pid_t)record->process.pid)
            name_list_add(&modules, NULL, module.name);
    return modules.size ? output_json_text(name_list_text(&modules)) : thread_name(record);
}

static tapvm_error *name_track(struct timeline *timeline, const struct track *track,
                               const struct timeline_record *record)
{
    const struct process_key *process = &record->process;
    size_t known = timeline->processes.count;
    if (!set_add(&timeline->processes, process, sizeof *process, sizeof *process))
        return error_out_of_memory();
    tapvm_error *error = NULL;
    if (timeline->processes.count > known)
        error =
            write_name(timeline, "process_name", track, process_name(timeline->session, record));
    return error ? error
                 : write_name(timeline, "thread_name", track,
                              track->key.goroutine
                                  ? json_sprintf("goroutine %" PRIu64, track->key.goroutine)
                                  : thread_name(record));
}

static tapvm_error *find_track(struct timeline *timeline, const struct timeline_record *record,
                               uint64_t goroutine, struct track **track)
{
    struct track_key key = {record->process, record->thread, goroutine};
    size_t known = timeline->tracks.count;
    *track = set_add(&timeline->tracks, &key, sizeof key, sizeof **track);
    if (!*track)
        return error_out_of_memory();
    if (timeline->tracks.count == known)
        return NULL;
    (*track)->tid = goroutine ? FIRST_GOROUTINE_TID + (uint32_t)known : record->thread;
    return name_track(timeline, *track, record);
}

/* Events */

static json_t *event_json(const char *category, const char *name, json_t *args)
{
    return json_pack("{ss ss so}", "name", name, "cat", category, "args", args);
}

static json_t *request_event(const struct timeline_record *record)
{
    json_t *args = request_json((const struct tapvm_usdt_request *)(record + 1));
    json_t *name = json_sprintf("%s %s", json_string_value(json_object_get(args, "method")) ?: "",
                                json_string_value(json_object_get(args, "path")) ?: "");
    return json_pack("{so ss so}", "name", name, "cat", "request", "args", args);
}

static json_t *describe(const struct timeline *timeline, const struct timeline_record *record,
                        const struct tapvm_usdt_capture *capture)
{
    struct sent_names *names = timeline->session->names;
    const struct process_key *process = &record->process;
    uint64_t id = record->function_id;
    const char *function = id ? shown_name(sent_names_find(names, process, NAME_FUNCTION, id),
                                           sent_names_find_source_name(names, process, id))
                              : NULL;
    /* clang-format off */
    switch (record->kind) {
    case TIMELINE_CALL:
        return event_json("call", function ? function : "unknown", json_pack("{ss so sI sb}",
            "function", sent_names_find(names, process, NAME_FUNCTION, id),
            "id", output_json_id(id),
            "depth", (json_int_t)record->call.depth,
            "unwound", record->call.unwound != 0));
    case TIMELINE_HOSTCALL:
        return event_json("hostcall", sent_names_find_text(names, process, record->hostcall.import),
                          json_pack("{ss ss* sI}",
            "import_module", sent_names_find_text(names, process, record->hostcall.import_module),
            "caller", function,
            "result", (json_int_t)record->hostcall.result));
    case TIMELINE_REQUEST:
        return request_event(record);
    case TIMELINE_COMPILATION:
        return event_json("compile", "compile", json_pack("{ss* sI ss sI}",
            "function", function,
            "level", (json_int_t)record->compilation.level,
            "configuration", sent_names_find_text(names, process, record->compilation.configuration),
            "code_bytes", (json_int_t)record->compilation.code_bytes));
    case TIMELINE_COLLECTION:
        return event_json("gc", "garbage collection", json_pack("{ss* sI sI sI}",
            "function", function,
            "live_bytes", (json_int_t)record->collection.live_bytes,
            "freed_bytes", (json_int_t)record->collection.freed_bytes,
            "heap_bytes", (json_int_t)record->collection.heap_bytes));
    case TIMELINE_GROWTH:
        return event_json("memory", "memory.grow", json_pack("{ss* sI sI sb}",
            "function", function,
            "old_bytes", (json_int_t)record->growth.old_bytes,
            "new_bytes", (json_int_t)record->growth.new_bytes,
            "granted", record->growth.granted != 0));
    case TIMELINE_TRAP:
        return event_json("trap", "trap", json_pack("{ss ss* sI ss}",
            "message", sent_names_find_text(names, process, record->trap.message),
            "function", function,
            "offset", (json_int_t)record->trap.offset,
            "place", sent_names_find_text(names, process, record->trap.place)));
    default:
        return event_json("tracepoint", tracepoint_event(&timeline->tracepoints, record->tag),
                          with_values(json_object(), &timeline->values, capture));
    }
    /* clang-format on */
}

/* Counted from the end: the goroutine is the last, and in a call the clock is before it. */
static uint64_t captured_number(const struct tapvm_usdt_capture *capture, size_t from_end)
{
    if (!capture || from_end >= capture->value_count)
        return 0;
    const struct tapvm_usdt_captured *value =
        &captured_values(capture)[capture->value_count - 1 - from_end];
    return value->kind == TAPVM_USDT_UNSIGNED ? value->bits : 0;
}

static tapvm_error *write_event(struct timeline *timeline, const struct timeline_record *record,
                                const struct tapvm_usdt_capture *capture)
{
    struct track *track;
    tapvm_error *error = find_track(timeline, record, captured_number(capture, 0), &track);
    if (error)
        return error;
    uint64_t start_ns, duration_ns = record->duration_ns;
    uint64_t entered_ns = record->kind == TIMELINE_CALL ? captured_number(capture, 1) : 0;
    if (!track_place(track, record->end_ns, duration_ns, entered_ns, &start_ns))
        return error_out_of_memory();
    bool is_span = record->kind <= TIMELINE_COMPILATION;
    json_t *place =
        json_pack("{ss ss* sI sI}", "ph", is_span ? "X" : "i", "s", is_span ? NULL : "t", "pid",
                  (json_int_t)record->process.pid, "tid", (json_int_t)track->tid);
    return write_item(timeline, with_members(describe(timeline, record, capture), place), start_ns,
                      is_span ? &duration_ns : NULL);
}

/* The selection has filtered calls and tracepoints already. */
static bool passes_filter(const struct session *session, const struct timeline_record *record)
{
    const struct filter *modules = session->settings->module_filter;
    if (record->kind == TIMELINE_REQUEST)
        return filter_matches(
            modules, sent_names_find_text(session->names, &record->process, record->module));
    return !modules ||
           filter_matches(modules, sent_names_find(session->names, &record->process, NAME_MODULE,
                                                   MODULE_OF(record->function_id)));
}

static void stop_at_limit(struct timeline *timeline)
{
    char limit[QUANTITY_TEXT_SIZE];
    message("stopped tracing after %s events; --limit raises that",
            count_text(timeline->limit, limit));
    timeline->is_cut = true;
    session_let_go(timeline->session);
    timeline->session->is_stopping |= !timeline->session->settings->launch;
}

static tapvm_error *read_record(void *state, const void *bytes, size_t size)
{
    struct timeline *timeline = state;
    struct session *session = timeline->session;
    const struct timeline_record *record = bytes;
    const struct tapvm_usdt_capture *capture =
        record->kind == TIMELINE_REQUEST ? NULL : capture_check(record + 1, size - sizeof *record);
    bool is_selected = record->kind == TIMELINE_CALL || record->kind == TIMELINE_TRACEPOINT;
    if (timeline->is_cut || (!is_selected && !passes_filter(session, record)))
        return NULL;
    if (is_selected && !capture) {
        session->skipped++;
        return NULL;
    }
    if (timeline->written == timeline->limit) {
        stop_at_limit(timeline);
        return NULL;
    }
    session->has_observed = true;
    timeline->written++;
    tapvm_error *error = write_losses(timeline, record->end_ns);
    return error ? error : write_event(timeline, record, capture);
}

/* The session */

static tapvm_error *select_calls(struct session *session)
{
    static const uint8_t ops[] = {CAPTURE_clock, CAPTURE_goroutine};
    struct capture_program program = {0};
    tapvm_error *error = NULL;
    for (size_t i = 0; !error && i < COUNT_OF(ops); i++) {
        uint8_t step;
        error = capture_add_step(&program, (struct capture_step){.op = ops[i]}, &step);
        if (!error)
            error = capture_add_output(&program, step, 0);
    }
    return error ? error : held_selection_capture(session, capture_program_json(&program));
}

static tapvm_error *start(struct session *session, void *state)
{
    struct timeline *timeline = state;
    struct timeline_bpf *bpf = timeline->bpf = timeline_bpf__open();
    if (!bpf)
        return error_out_of_memory();
    timeline->session = session;
    timeline->tracepoints =
        (struct tracepoint_selection){.plan = &timeline->values, .wants_goroutine = true};
    bool has_calls = session->settings->filter != NULL;
    bpf_program__set_autoload(bpf->progs.captured__function__return, has_calls);
    bpf_program__set_autoload(bpf->progs.function__dropped, has_calls);
    ring_set_size(bpf->maps.records, timeline->ring_bytes);
    tapvm_error *error =
        held_selection_request(session, bpf->obj, has_calls ? SELECT_CALLS : 0, NULL);
    if (!error && has_calls)
        error = select_calls(session);
    if (!error && timeline->shows_values)
        error = option_show("args", &timeline->values);
    if (!error)
        error = tracepoint_selection_open(&timeline->tracepoints, session);
    if (!error)
        error = path_filter_configure(session->settings, bpf->obj,
                                      &bpf->rodata_captures->capture_settings);
    bpf_program__set_autoload(bpf->progs.request__done, true);
    static const char *const newer_probes[] = {"request__done", "function__dropped", "gc__done",
                                               NULL};
    session->programs.optional_probes = newer_probes;
    if (!error)
        error = session_load(session, bpf->skeleton);
    return error ? error : session_read_ring(session, bpf->maps.records, read_record);
}

static tapvm_error *report(struct session *session, void *state, const struct window *window)
{
    struct timeline *timeline = state;
    losses_explain(session,
                   &(struct loss_advice){.outcome = "events were lost",
                                         .for_ring = "narrow --filter, or use a larger --buffer"});
    if (!path_filter_warn(session, window))
        explain_no_events(session, window, "event came", "--filter adds the calls of functions");
    tapvm_error *error = write_losses(timeline, now_ns() - session->clock.offset_ns);
    FILE *file = timeline->has_begun ? output_file(session->output) : begin_item(timeline);
    fprintf(file,
            "],\"displayTimeUnit\":\"ns\",\"events\":%" PRIu64 ",\"lost\":%" PRIu64
            ",\"truncated\":%s,\"unix_ns\":%" PRIu64,
            timeline->written, timeline->shown_lost, timeline->is_cut ? "true" : "false",
            event_clock_read(&session->clock, session->clock.start_ns).unix_ns);
    print_time(file, "start_ts", session->clock.start_ns);
    fputs("}\n", file);
    return error;
}

static void finish(void *state)
{
    struct timeline *timeline = state;
    for (size_t i = 0; i < timeline->tracks.count; i++)
        free(((struct track *)timeline->tracks.items[i])->outermost.items);
    set_clear(&timeline->tracks);
    set_clear(&timeline->processes);
    tracepoint_selection_close(&timeline->tracepoints);
    value_plan_free(&timeline->values);
    timeline_bpf__destroy(timeline->bpf);
}

static const struct command_option options[] = {
    {"--values", NULL, "add the values of tracepoints, which may be the guest's secrets",
     INTO(option_switch, timeline, shows_values)},
    {"--limit", "N", "stop after N events; 1,000,000 by default",
     INTO(option_positive, timeline, limit), .preset = "1000000"},
    {"--buffer", "SIZE", "of the kernel's ring buffer; 16M by default",
     INTO(option_ring_size, timeline, ring_bytes), .preset = "16M"},
    {0},
};

const struct command timeline_command = {
    .name = "timeline",
    .summary = "calls, host calls, compilations and more on one time axis, for Perfetto",
    .examples = "  tapstat timeline -p 4242 --filter handle_request,render -d 5s -o trace.json\n"
                "  tapstat timeline --values -o trace.json -- tapvm run app.wasm\n",
    .takes = TAKES_ANY_SCOPE | TAKES_FILTERS | TAKES_DURATION | TAKES_FORMAT | TAKES_SYMBOLS |
             TAKES_PATH,
    .uses = OFFER_BIT(traps) | OFFER_BIT(hostcalls) | OFFER_BIT(growth) | OFFER_BIT(compilations),
    .options = options,
    .state_size = sizeof(struct timeline),
    .start = start,
    .report = report,
    .finish = finish,
};

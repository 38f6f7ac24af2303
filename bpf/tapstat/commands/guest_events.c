/* tapstat events: lists, streams or counts the tracepoints that guests declare. */
#include "bpf/programs/events.h"
#include "bpf/tapstat/session/command_options.h"
#include "bpf/tapstat/session/losses.h"
#include "bpf/tapstat/target/module_copies.h"
#include "bpf/tapstat/values/tracepoint_selection.h"
#include "bpf/tapstat/values/value_groups.h"
#include "bpf/tapstat/values/value_output.h"
#include "probes/base/error.h"
#include "probes/base/intern.h"
#include "probes/base/json.h"
#include "probes/base/quantity.h"
#include "probes/command/message.h"
#include "probes/report/trace_lines.h"

#include <inttypes.h>

#include "events.skel.h"

#define NO_TRACEPOINTS "no module declares a tracepoint; see TAPVM_TRACEPOINT in <tapvm/guest.h>"

struct guest_events {
    struct value_plan values;
    bool lists, counts;
    uint64_t top, ring_bytes;
    uint32_t max_keys;

    struct session *session;
    struct events_bpf *bpf;
    struct tracepoint_selection tracepoints;
    struct rows rows;
    uint64_t written;
};

struct event_row {
    struct row_key key;
    struct value_group group;
    uint64_t count;
};

static bool is_json(const struct session *session)
{
    return session->settings->format == FORMAT_JSON;
}

/* --list */

struct listing {
    struct session *session;
    struct copied_module module;
    struct set lines; /* a tracepoint may have several sites */
};

static json_t *site_json(const struct copied_module *module, const struct tracepoint_site *site)
{
    json_t *values = json_object();
    for (size_t i = 0; i < site->value_count; i++)
        values = with_members(values, json_pack("{ss}", site->values[i].name,
                                                tracepoint_type_name(site->values[i].type)));
    return json_pack("{si ss ss so}", "pid", module->pid, "module", module->name, "event",
                     site->event, "values", values);
}

static void print_site(const struct listing *listing, const struct tracepoint_site *site,
                       FILE *file)
{
    if (listing->session->settings->spans_processes)
        fprintf(file, "%7d  ", listing->module.pid);
    fprintf(file, "%s  %s(", listing->module.name, site->event);
    for (size_t i = 0; i < site->value_count; i++)
        fprintf(file, "%s%s %s", i ? ", " : "", tracepoint_type_name(site->values[i].type),
                site->values[i].name);
    fputs(")\n", file);
}

static tapvm_error *list_site(void *context, const struct tracepoint_site *site)
{
    struct listing *listing = context;
    struct session *session = listing->session;
    session->has_observed = true;
    if (!report_filter_passes(&session->filter, site->event, NULL, listing->module.name))
        return NULL;
    json_t *json = site_json(&listing->module, site);
    char *line = json_dumps(json, JSON_COMPACT);
    json_decref(json);
    size_t earlier = listing->lines.count;
    bool is_kept = line && intern(&listing->lines, line);
    if (listing->lines.count > earlier && is_json(session))
        fprintf(output_file(session->output), "%s\n", line);
    else if (listing->lines.count > earlier)
        print_site(listing, site, output_file(session->output));
    free(line);
    return is_kept ? NULL : error_out_of_memory();
}

static tapvm_error *write_list(struct session *session)
{
    struct listing listing = {.session = session};
    tapvm_error *error = NULL;
    for (size_t i = 0; !error && module_copies_at(session->copies, i, &listing.module); i++)
        if (listing.module.wasm)
            error = tracepoint_sites_visit(listing.module.wasm, list_site, &listing);
    set_clear(&listing.lines);
    report_filter_warn(&session->filter);
    if (!session->has_observed)
        message(NO_TRACEPOINTS);
    return error;
}

/* The stream */

static tapvm_error *write_event(void *state, const void *record, size_t size)
{
    struct guest_events *events = state;
    struct session *session = events->session;
    const struct guest_event *event = record;
    const struct tapvm_usdt_capture *capture = capture_check(event + 1, size - sizeof *event);
    if (!capture) {
        session->skipped++;
        return NULL;
    }
    session->has_observed = true;
    events->written++;
    struct named_stack stack = {0};
    if (events->values.wants_stack)
        value_stacks_name(session, (pid_t)event->process.pid, capture, &stack);
    const char *name = tracepoint_event(&events->tracepoints, event->tag);
    struct event_time time = event_clock_read(&session->clock, event->time_ns);
    FILE *file = output_file(session->output);
    if (is_json(session)) {
        json_t *json =
            json_pack("{sI sI sI sI ss}", "time_ns", (json_int_t)time.since_start_ns, "unix_ns",
                      (json_int_t)time.unix_ns, "pid", (json_int_t)event->process.pid, "thread",
                      (json_int_t)event->thread, "event", name);
        json = with_values(json, &events->values, capture);
        return output_json_line(file, events->values.wants_stack ? with_stack(json, &stack) : json);
    }
    fprintf(file, "%4" PRIu64 ".%06" PRIu64 " ", time.since_start_ns / NS_PER_S,
            time.since_start_ns % NS_PER_S / 1000);
    if (session->settings->spans_processes)
        fprintf(file, "%7" PRIu32 " ", event->process.pid);
    fprintf(file, "%7" PRIu32 "  %s", event->thread, name);
    values_print(&events->values, capture, file);
    fputc('\n', file);
    stack_print(&stack, file);
    return NULL;
}

/* Counts */

static tapvm_error *add_sum(void *state, const void *key_bytes, const void *sum_bytes)
{
    struct guest_events *events = state;
    const struct guest_event_key *key = key_bytes;
    const struct guest_event_sum *sum = sum_bytes;
    const struct tapvm_usdt_capture *capture = capture_check(&sum->group, sizeof sum->group);
    char *identity = capture ? value_group_identity(&events->values, capture) : NULL;
    struct row_key names = {.name = tracepoint_event(&events->tracepoints, key->tag),
                            .group = identity};
    bool is_full = rows_are_full_for(&events->rows, &names, events->max_keys);
    events->session->has_too_many_rows |= is_full;
    events->session->has_observed = true;
    if (is_full || !identity)
        names = (struct row_key){.name = OTHER_NAME};
    struct event_row *row = rows_find_or_add(&events->rows, &names, sizeof *row);
    free(identity);
    if (!row)
        return error_out_of_memory();
    row->count += sum->count;
    return !row->key.group || row->group.key || row->group.json
               ? NULL
               : value_group_describe(&row->group, &events->rows, events->session,
                                      (pid_t)key->process.pid, &events->values, capture);
}

static int most_first(const void *left, const void *right)
{
    return larger_first(((const struct event_row *)left)->count,
                        ((const struct event_row *)right)->count);
}

static json_t *row_json(const void *context, const void *item)
{
    (void)context;
    const struct event_row *row = item;
    return with_members(with_group(json_pack("{ss}", "event", row->key.name), &row->group),
                        json_pack("{sI}", "count", (json_int_t)row->count));
}

static tapvm_error *write_rows(struct guest_events *events, const struct window *window, FILE *file)
{
    struct rows *rows = &events->rows;
    rows_sort(rows, most_first);
    uint64_t total = 0;
    for (size_t i = 0; i < rows->all.count; i++)
        total += ((const struct event_row *)rows->all.items[i])->count;
    if (is_json(events->session)) {
        json_t *head = json_pack(
            "{sI sI sI sI}", "total", (json_int_t)total, "lost", (json_int_t)window->lost,
            "duration_ns", (json_int_t)window->duration_ns, "unix_ns", (json_int_t)window->unix_ns);
        return rows_write_json(rows, events->top, head, row_json, NULL, file);
    }
    char count[QUANTITY_TEXT_SIZE], duration[QUANTITY_TEXT_SIZE];
    fprintf(file, "%s event%s in %s", count_text(total, count), total == 1 ? "" : "s",
            duration_text(window->duration_ns, duration));
    output_end_summary(file, window->lost);
    size_t shown = rows_shown(rows, events->top);
    for (size_t i = 0; i < shown; i++) {
        const struct event_row *row = rows->all.items[i];
        fprintf(file, "%13s  %s%s\n%s", count_text(row->count, count), row->key.name,
                row->group.key ? row->group.key : "", row->group.frames ? row->group.frames : "");
    }
    if (shown < rows->all.count)
        fprintf(file, "%13s  (%zu more)\n", "", rows->all.count - shown);
    return NULL;
}

/* The session */

static tapvm_error *load(struct session *session, struct guest_events *events)
{
    struct events_bpf *bpf = events->bpf = events_bpf__open();
    if (!bpf)
        return error_out_of_memory();
    bpf->rodata->is_counting = events->counts;
    ring_set_size(bpf->maps.events, events->counts ? 0 : events->ring_bytes);
    events->tracepoints =
        (struct tracepoint_selection){.plan = &events->values, .is_filtered = true};
    tapvm_error *error =
        value_plan_configure(&events->values, &bpf->rodata_captures->capture_settings);
    if (!error)
        error = held_selection_request(session, bpf->obj, 0, NULL);
    if (!error)
        error = tracepoint_selection_open(&events->tracepoints, session);
    if (!error)
        error = session_load(session, bpf->skeleton);
    if (error)
        return error;
    return events->counts
               ? session_read_sums(session, bpf->maps.counts, sizeof(struct guest_event_key),
                                   sizeof(struct guest_event_sum), events->max_keys, add_sum)
               : session_read_ring(session, bpf->maps.events, write_event);
}

static tapvm_error *start(struct session *session, void *state)
{
    struct guest_events *events = state;
    struct value_plan *values = &events->values;
    events->session = session;
    if (events->lists && (events->counts || !value_plan_is_empty(values)))
        return usage_error("--list turns nothing on, so it takes only the filters");
    if (events->lists) {
        module_copies_want_all(session->copies);
        session->is_stopping = !session->settings->launch && !session->settings->duration_ns;
        return NULL;
    }
    if (events->counts && values->shown.count)
        return usage_error("--count has no lines for --show; --key splits its rows by a value");
    events->counts |= values->key && !values->shown.count;
    /* Without a scope, this finds what is wrong with an expression at any tracepoint. */
    struct capture_program program;
    tapvm_error *error = value_plan_compile(values, NULL, &program);
    if (!error && !events->counts && !values->shown.count)
        error = option_show("args", values);
    return error ? error : load(session, events);
}

static tapvm_error *arrive(struct session *session, void *state, struct process *process)
{
    const struct guest_events *events = state;
    return events->values.wants_stack ? value_stacks_arrive(session, process) : NULL;
}

static void leave(void *state, struct process *process)
{
    (void)state;
    value_stacks_leave(process);
}

static tapvm_error *report(struct session *session, void *state, const struct window *window)
{
    struct guest_events *events = state;
    if (events->lists)
        return window->is_last ? write_list(session) : NULL;
    bool has_other = rows_find(&events->rows, &(struct row_key){.name = OTHER_NAME});
    losses_explain(session,
                   &(struct loss_advice){.outcome = has_other ? "some events are in " OTHER_NAME
                                                              : "events were lost",
                                         .max_keys = events->max_keys,
                                         .for_map = "raise --max-keys, or use --interval",
                                         .for_ring = "use --where, --count or a larger "
                                                     "--buffer"});
    explain_no_events(session, window,
                      events->values.conditions.count ? "tracepoint that passes --where fired"
                                                      : "tracepoint fired",
                      events->tracepoints.has_seen_any ? "--list names those that there are"
                                                       : NO_TRACEPOINTS);
    FILE *file = output_file(session->output);
    if (!events->counts)
        return window->is_last ? trace_write_end(events->written, session_lost(session),
                                                 session->settings->format, file)
                               : NULL;
    tapvm_error *error = write_rows(events, window, file);
    rows_clear(&events->rows);
    return error;
}

static void finish(void *state)
{
    struct guest_events *events = state;
    rows_clear(&events->rows);
    tracepoint_selection_close(&events->tracepoints);
    value_plan_free(&events->values);
    events_bpf__destroy(events->bpf);
}

static const struct command_option options[] = {
    {"--list", NULL, "name the tracepoints and their values, and turn none on",
     INTO(option_switch, guest_events, lists)},
    {"--show", "LIST", "these values in place of all, such as 'id, u32(cart + 4)'",
     INTO(option_show, guest_events, values)},
    {"--where", "CONDITION", "only events that pass it, such as 'price > 100'",
     INTO(option_where, guest_events, values)},
    {"--count", NULL, "one row for each tracepoint, in place of a line for each event",
     INTO(option_switch, guest_events, counts)},
    {"--key", "EXPRESSION", "count, and split rows by its value",
     INTO(option_key, guest_events, values)},
    {"--stack", NULL, "add the guest's stack to each line, or split rows by it",
     INTO(option_switch, guest_events, values.wants_stack)},
    {"--top", "N", "only the N largest rows; 0 shows all", INTO(option_count, guest_events, top)},
    {"--max-keys", "N", "keys in the kernel's map, past which events are lost",
     INTO(option_positive, guest_events, max_keys), .preset = "10000"},
    {"--buffer", "SIZE", "of the kernel's ring buffer; 4M by default",
     INTO(option_ring_size, guest_events, ring_bytes), .preset = "4M"},
    {0},
};

const struct command events_command = {
    .name = "events",
    .summary = "the guest's own tracepoints, with their values",
    .examples = "  tapstat events -p 4242 --list\n"
                "  tapstat events -p 4242 --filter shop:order --where 'price > 100' --stack\n"
                "  tapstat events --key customer -- tapvm run app.wasm\n",
    .takes = TAKES_ANY_SCOPE | TAKES_FILTERS | TAKES_DURATION | TAKES_INTERVAL | TAKES_FORMAT |
             TAKES_SYMBOLS,
    .needs = OFFER_BIT(tracepoints),
    .filtered = {"tracepoint", "module with a tracepoint", .is_host_call = true},
    .options = options,
    .state_size = sizeof(struct guest_events),
    .start = start,
    .arrive = arrive,
    .leave = leave,
    .report = report,
    .finish = finish,
};

/* Says which metrics and figures each kind of tally goes to. */
#include "bpf/tapstat/commands/serve/ledger.h"

#include "bpf/programs/calls.h"
#include "bpf/tapstat/target/module_copies.h"
#include "probes/base/json.h"
#include "probes/base/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The VM's reason when a tracer's coming or going moves a frame out of its code. */
#define TRACER_REASON "instrumentation changed"

enum {
    FUNCTION_INSTRUCTIONS,
    FUNCTION_CALLS,
    FUNCTION_VALUE_COUNT,
};

/* A tally with its strings. */
struct entry {
    enum tally_kind kind;
    struct origin origin;
    const char *module, *texts[2];
    const struct module_labels *labels;
    uint32_t variant;
    struct tally tally;
};

/* The labels of one of a module's series. `series` is what --labels adds. */
#define SERIES(series, ...) ((struct row_key){.texts = {__VA_ARGS__, [SERIES_LABELS] = (series)}})

void ledger_init(struct ledger *ledger, const struct session *session, size_t max_series,
                 size_t max_functions)
{
    *ledger = (struct ledger){.session = session, .functions.value_count = FUNCTION_VALUE_COUNT};
    metrics_init(&ledger->metrics, max_series, max_functions);
    metrics_advance(&ledger->metrics, now_ns());
    activity_init(&ledger->activity, session, now_ns());
}

void ledger_free(struct ledger *ledger)
{
    series_labels_free(&ledger->labels);
    metrics_free(&ledger->metrics);
    activity_free(&ledger->activity);
    rows_clear(&ledger->functions.rows);
    free(ledger->vms.all.items);
}

static void add_instructions(struct ledger *ledger, const struct entry *entry)
{
    uint32_t tier = entry->variant;
    uint64_t count = entry->tally.amount;
    metrics_add(&ledger->metrics, METRIC_INSTRUCTIONS,
                SERIES(entry->labels->series, entry->module, entry->texts[0], tier_name(tier)),
                count);
    activity_add_opcode(&ledger->activity, &entry->origin, entry->texts[0], tier, count);
}

static void add_function(struct ledger *ledger, const struct entry *entry)
{
    struct row_key labels = SERIES(entry->labels->series, entry->module, entry->texts[0]);
    const char *source_name = entry->texts[1] && *entry->texts[1] ? entry->texts[1] : NULL;
    activity_add_function(&ledger->activity, &entry->origin, LABELS(entry->texts[0], source_name),
                          entry->variant, &entry->tally);
    if (ledger->metrics.limits[METRIC_FUNCTION_CALLS] == 0)
        return;
    if (!filter_matches_function(ledger->session->settings->filter, entry->texts[0], source_name))
        labels = SERIES(ledger->labels.other.series, OTHER_NAME, OTHER_NAME);
    struct sheet_row *row = sheet_find(&ledger->functions, labels, true);
    if (!row) {
        ledger->metrics.dropped++;
        return;
    }
    row->values[FUNCTION_INSTRUCTIONS] += entry->tally.amount;
    row->values[FUNCTION_CALLS] += entry->tally.count;
}

static void add_traps(struct ledger *ledger, const struct entry *entry)
{
    char reason[TRAP_REASON_BYTES + 1];
    const char *message = entry->texts[0];
    size_t size = 0, limit = text_fitting_size(message, TRAP_REASON_BYTES);
    while (size < limit && message[size] != '(' &&
           !(message[size] == ' ' && isdigit((unsigned char)message[size + 1])))
        size++;
    *(char *)mempcpy(reason, message, size) = '\0';
    metrics_add(&ledger->metrics, METRIC_TRAPS,
                SERIES(entry->labels->series, entry->module, reason), entry->tally.count);
    activity_add_traps(&ledger->activity, &entry->origin, reason, entry->tally.count);
}

/* A full metric keeps the cause and the code, since alerts tell failures by them. */
static void add_exits(struct metrics *metrics, const struct entry *entry)
{
    static const char *const causes[] = {"exit",      "trap", "timeout", "signal",
                                         "interrupt", "kill", "error",   "exception"};
    const char *cause = OTHER_NAME;
    for (size_t i = 0; i < COUNT_OF(causes); i++)
        if (strcmp(entry->texts[0], causes[i]) == 0)
            cause = causes[i];
    char code[sizeof OTHER_NAME] = OTHER_NAME;
    if (entry->variant < LARGE_EXIT_CODE)
        snprintf(code, sizeof code, "%u", entry->variant);
    struct row_key labels = SERIES(entry->labels->series, entry->module, cause, code);
    metrics_add(metrics, METRIC_EXITS, labels, entry->tally.count);
    metrics_keep_highest(metrics, METRIC_LAST_EXIT, labels, unix_now_ns());
}

static void add_requests(struct ledger *ledger, const struct entry *entry)
{
#define METHOD_NAME(name) #name,
    static const char *const methods[] = {OTHER_NAME, REQUEST_METHODS(METHOD_NAME)};
    union request_variant variant = {.bits = entry->variant};
    const struct tally *tally = &entry->tally;
    char code[sizeof "65535"];
    snprintf(code, sizeof code, "%u", variant.status);
    metrics_observe(&ledger->metrics, METRIC_REQUEST_DURATION,
                    SERIES(entry->labels->series, entry->module, methods[variant.method], code),
                    variant.bucket, tally->count, tally->amount);
    activity_add(&ledger->activity, &entry->origin, FIGURE_REQUESTS, tally->count);
    activity_add(&ledger->activity, &entry->origin, FIGURE_REQUEST_NS, tally->amount);
    if (is_error_status(variant.status))
        activity_add(&ledger->activity, &entry->origin, FIGURE_FAILED_REQUESTS, tally->count);
}

/* Prometheus sees no increase in a series' first sample, so those that alerts need start at 0. */
static void open_series(struct metrics *metrics, const char *module, const char *series)
{
    static const char *const outcomes[] = {"done", "failed", "unqueued"};
    for (size_t i = 0; i < COUNT_OF(outcomes); i++)
        metrics_add(metrics, METRIC_COMPILATIONS, SERIES(series, module, outcomes[i]), 0);
    metrics_add(metrics, METRIC_MEMORY_GROWTHS, SERIES(series, module, "refused"), 0);
    metrics_observe(metrics, METRIC_COMPILE_DURATION, SERIES(series, module), 0, 0, 0);
}

static void add_entry(struct ledger *ledger, const struct entry *entry)
{
    struct metrics *metrics = &ledger->metrics;
    struct activity *activity = &ledger->activity;
    const char *module = entry->module, *text = entry->texts[0], *series = entry->labels->series;
    uint64_t count = entry->tally.count;
    switch (entry->kind) {
    case TALLY_INSTRUCTIONS:
        add_instructions(ledger, entry);
        break;
    case TALLY_FUNCTION:
        add_function(ledger, entry);
        break;
    case TALLY_COMPILED:
        metrics_add(metrics, METRIC_COMPILATIONS, SERIES(series, module, "done"), count);
        metrics_observe(metrics, METRIC_COMPILE_DURATION, SERIES(series, module), entry->variant,
                        count, entry->tally.amount);
        activity_add(activity, &entry->origin, FIGURE_COMPILATIONS, count);
        break;
    case TALLY_FAILED:
        metrics_add(metrics, METRIC_COMPILATIONS, SERIES(series, module, "failed"), count);
        activity_add(activity, &entry->origin, FIGURE_FAILURES, count);
        break;
    case TALLY_UNQUEUED:
        metrics_add(metrics, METRIC_COMPILATIONS, SERIES(series, module, "unqueued"), count);
        break;
    case TALLY_DEOPT:
        metrics_add(metrics, METRIC_DEOPTIMIZATIONS, SERIES(series, module, text), count);
        activity_add(activity, &entry->origin,
                     strcmp(text, TRACER_REASON) ? FIGURE_OTHER_DEOPTS : FIGURE_TRACER_DEOPTS,
                     count);
        break;
    case TALLY_INVALIDATED:
        metrics_add(metrics, METRIC_INVALIDATIONS, SERIES(series, module, text, entry->texts[1]),
                    count);
        break;
    case TALLY_HOSTCALL:
        metrics_observe(metrics, METRIC_HOSTCALL_DURATION, SERIES(series, module, text),
                        entry->variant, count, entry->tally.amount);
        break;
    case TALLY_TRAP:
        add_traps(ledger, entry);
        break;
    case TALLY_GROWTH:
        metrics_add(metrics, METRIC_MEMORY_GROWTHS,
                    SERIES(series, module, entry->variant ? "granted" : "refused"), count);
        break;
    case TALLY_LOAD:
        metrics_add(metrics, METRIC_MODULE_LOADS, SERIES(series, module), count);
        open_series(metrics, module, series);
        break;
    case TALLY_EXIT:
        add_exits(metrics, entry);
        break;
    case TALLY_HOSTCALL_ERROR:
        metrics_add(metrics, METRIC_HOSTCALL_ERRORS, SERIES(series, module, text, entry->texts[1]),
                    count);
        break;
    case TALLY_CPU:
        metrics_add(metrics, METRIC_CPU, SERIES(series, module), entry->tally.amount);
        break;
    case TALLY_CALL:
        metrics_observe(metrics, METRIC_CALL_DURATION, SERIES(series, module, text), entry->variant,
                        count, entry->tally.amount);
        break;
    case TALLY_COLLECTION:
        metrics_observe(metrics, METRIC_PAUSE, SERIES(series, module), entry->variant, count,
                        entry->tally.amount);
        activity_add(activity, &entry->origin, FIGURE_COLLECTIONS, count);
        activity_add(activity, &entry->origin, FIGURE_PAUSED_NS, entry->tally.amount);
        break;
    case TALLY_ALLOCATION:
        metrics_add(metrics, METRIC_ALLOCATED, SERIES(series, module, text), entry->tally.amount);
        activity_add_allocation(activity, &entry->origin, text, entry->tally.amount);
        break;
    case TALLY_REQUEST:
        add_requests(ledger, entry);
        break;
    case TALLY_UNKEPT_END:
        activity_add(activity, &entry->origin, FIGURE_UNKEPT_ENDS, count);
        break;
    case TALLY_KEYS:
        break;
    }
}

const struct module_labels *ledger_labels(struct ledger *ledger, const struct process_key *process,
                                          struct label_ids ids)
{
    return series_labels_find(&ledger->labels, ledger->session->names, process, ids);
}

tapvm_error *ledger_add_tally(void *context, const void *key_bytes, const void *tally)
{
    struct ledger *ledger = context;
    const struct tally_key *key = key_bytes;
    struct sent_names *names = ledger->session->names;
    struct entry entry = {
        .kind = key->kind,
        .module = sent_names_find_text(names, &key->process, key->module),
        .texts = {sent_names_find_text(names, &key->process, key->texts[0]),
                  sent_names_find_text(names, &key->process, key->has_id ? 0 : key->texts[1])},
        .variant = key->variant,
        .tally = *(const struct tally *)tally};
    if (entry.kind == TALLY_KEYS ||
        !filter_matches(ledger->session->settings->module_filter, entry.module))
        return NULL;
    if (key->has_id)
        entry.texts[0] = module_copies_better_name(ledger->session->copies, (pid_t)key->process.pid,
                                                   key->texts[1])
                             ?: entry.texts[0];
    entry.labels = ledger_labels(ledger, &key->process, key->labels);
    entry.origin = (struct origin){key->process, entry.module, key->labels};
    add_entry(ledger, &entry);
    return NULL;
}

static void add_spill(struct ledger *ledger, const struct serve_spill *spill)
{
    for (enum tally_kind kind = TALLY_INSTRUCTIONS; kind <= TALLY_FUNCTION; kind++) {
        for (uint32_t tier = 0; tier < 2; tier++) {
            struct tally all = spill->tallies[kind][tier],
                         *old = &ledger->spill.tallies[kind][tier];
            struct entry entry = {.kind = kind,
                                  .origin.module = OTHER_NAME,
                                  .module = OTHER_NAME,
                                  .texts = {OTHER_NAME},
                                  .labels = &ledger->labels.other,
                                  .variant = tier,
                                  .tally = {all.count - old->count, all.amount - old->amount}};
            *old = all;
            if (entry.tally.count || entry.tally.amount)
                add_entry(ledger, &entry);
        }
    }
}

void ledger_end_collection(struct ledger *ledger, const struct serve_spill *spill)
{
    add_spill(ledger, spill);
    /* The hottest get what labels are left. */
    sheet_sort(&ledger->functions);
    for (size_t i = 0; i < sheet_count(&ledger->functions); i++) {
        const struct sheet_row *row = sheet_at(&ledger->functions, i);
        metrics_add(&ledger->metrics, METRIC_FUNCTION_INSTRUCTIONS, row->labels,
                    row->values[FUNCTION_INSTRUCTIONS]);
        metrics_add(&ledger->metrics, METRIC_FUNCTION_CALLS, row->labels,
                    row->values[FUNCTION_CALLS]);
    }
    rows_clear(&ledger->functions.rows);
    series_labels_end_collection(&ledger->labels);
}

/* A thread that is in no function has the module "", and waits for add_thread_gauges. */
static bool add_state(struct ledger *ledger, struct vm *vm, const char *module,
                      const struct state_record *record)
{
    const struct module_labels *labels = ledger_labels(ledger, &record->process, record->labels);
    struct row_key key = SERIES(labels->series, module);
    if (!record->thread_state) {
        struct origin origin = {record->process, module, record->labels};
        activity_add_state(&ledger->activity, &origin, vm, record);
        key.texts[ALL_LABELS] = labels->all_text;
        return vms_add_module(&ledger->vms, vm, key, record);
    }
    key.texts[1] =
        sent_names_find_text(ledger->session->names, &record->process, record->thread_state);
    return vms_add_thread(vm, key, record);
}

void ledger_add_state(struct ledger *ledger, const struct state_record *record)
{
    struct vm *vm = vms_find(&ledger->vms, (pid_t)record->process.pid);
    if (!vm)
        return;
    const char *module =
        sent_names_find_text(ledger->session->names, &record->process, record->module);
    const struct filter *filter = ledger->session->settings->module_filter;
    if (!record->module)
        vms_end_batch(&ledger->vms, vm, record->is_counted);
    else if (!filter || (*module && filter_matches(filter, module)))
        ledger->metrics.dropped += !add_state(ledger, vm, module, record);
    else
        vm->has_filtered_module |= !record->thread_state;
}

void ledger_add_end(struct ledger *ledger, const struct end_record *record)
{
    struct sent_names *names = ledger->session->names;
    const struct process_key *process = &record->process;
    struct origin origin = {*process, sent_names_find_text(names, process, record->module),
                            record->labels};
    if (filter_matches(ledger->session->settings->module_filter, origin.module))
        activity_add_end(&ledger->activity, &origin,
                         sent_names_find_text(names, process, record->cause),
                         sent_names_find_text(names, process, record->message), record);
}

static void add_module_gauges(struct metrics *metrics, const struct sheet_row *module)
{
    const char *name = module->labels.texts[0], *series = module->labels.texts[SERIES_LABELS];
    struct row_key labels = SERIES(series, name);
    metrics_add(metrics, METRIC_MEMORY, labels, module->values[MODULE_MEMORY_BYTES]);
    metrics_add(metrics, METRIC_MEMORY_LIMIT, labels, module->values[MODULE_LIMIT_BYTES]);
    metrics_add(metrics, METRIC_CODE, labels, module->values[MODULE_CODE_BYTES]);
    metrics_raise(metrics, METRIC_MEMORY_FULLEST, labels, module_fullness(module));
    if (module->values[MODULE_HEAP_LIMIT_BYTES] > 0) {
        metrics_add(metrics, METRIC_HEAP, labels, module->values[MODULE_HEAP_BYTES]);
        metrics_add(metrics, METRIC_HEAP_LIVE, labels, module->values[MODULE_LIVE_BYTES]);
        metrics_add(metrics, METRIC_HEAP_LIMIT, labels, module->values[MODULE_HEAP_LIMIT_BYTES]);
        metrics_observe(metrics, METRIC_PAUSE, labels, 0, 0, 0);
    }
    open_series(metrics, name, series);
    /* The usual failures of a module that lives on. A Go panic is the exit with code 2. */
    static const char *const failures[][2] = {
        {"exit", "1"}, {"exit", "2"}, {"trap", "0"}, {"timeout", "0"}};
    for (size_t i = 0; i < COUNT_OF(failures); i++)
        metrics_add(metrics, METRIC_EXITS, SERIES(series, name, failures[i][0], failures[i][1]), 0);
}

static void add_thread_gauges(struct metrics *metrics, const struct vm *vm)
{
    for (size_t i = 0; i < sheet_count(&vm->threads); i++) {
        const struct sheet_row *row = sheet_at(&vm->threads, i), *owner = row;
        if (!*row->labels.texts[0] && sheet_count(&vm->modules) == 1)
            owner = sheet_at(&vm->modules, 0);
        struct row_key labels = SERIES(owner->labels.texts[SERIES_LABELS], owner->labels.texts[0],
                                       row->labels.texts[1]);
        metrics_add(metrics, METRIC_THREADS, labels, row->values[THREAD_COUNT]);
        metrics_keep_highest(metrics, METRIC_THREAD_AGE, labels, row->values[THREAD_LONGEST_NS]);
    }
}

static void set_metric(struct metrics *metrics, enum metric metric, const char *label,
                       uint64_t value)
{
    metrics_clear(metrics, metric);
    metrics_add(metrics, metric, LABELS(label), value);
}

static uint64_t lost_events(const struct ledger *ledger)
{
    return session_lost(ledger->session) + ledger->metrics.dropped;
}

struct reason_count {
    const char *reason;
    uint64_t count;
};

/* Each of these gives one reason by its index, and a NULL reason past the last. */
typedef struct reason_count reason_at(const void *source, size_t index);

static struct reason_count skipped_at(const void *source, size_t index)
{
    const struct scan *scan = source;
    if (index == SKIP_REASON_COUNT)
        return (struct reason_count){0};
    return (struct reason_count){skip_reason_name(index), scan->skipped[index].count};
}

static struct reason_count dropped_at(const void *source, size_t index)
{
    const struct ledger *ledger = source;
    struct core_counters kernel = programs_counters(&ledger->session->programs);
    _Static_assert(LOSS_CAUSE_COUNT == 5, "each cause has a row");
    const struct reason_count reasons[] = {
        {"map_full", kernel.failures[LOSS_MAP_FULL]},
        {"ring_full", kernel.failures[LOSS_RING_FULL]},
        {"names_full", kernel.failures[LOSS_NAMES_FULL]},
        {"unreadable", kernel.failures[LOSS_UNREADABLE]},
        {"map_refused", kernel.failures[LOSS_MAP_REFUSED]},
        {"foreign", kernel.foreign},
        {"backlog", ledger->session->skipped},
        {"no_memory", ledger->metrics.dropped},
        {"labels_full", ledger->labels.refused},
        {"ranking_full", ledger->activity.guests.unranked_count},
        {0},
    };
    return reasons[index];
}

static struct reason_count http_error_at(const void *http, size_t index)
{
    static const char *const names[] = {[HTTP_HOST_REFUSED] = "host_refused",
                                        [HTTP_BUSY] = "busy",
                                        [HTTP_FAILED] = "failed",
                                        [HTTP_TIMED_OUT] = "timed_out"};
    if (index == HTTP_ERROR_COUNT)
        return (struct reason_count){0};
    return (struct reason_count){names[index], http_error_count(http, index)};
}

static void set_reasons(struct metrics *metrics, enum metric metric, reason_at *at,
                        const void *source)
{
    metrics_clear(metrics, metric);
    struct reason_count row;
    for (size_t i = 0; (row = at(source, i)).reason; i++)
        metrics_add(metrics, metric, LABELS(row.reason), row.count);
}

static json_t *reasons_json(reason_at *at, const void *source)
{
    json_t *object = json_object();
    struct reason_count row;
    for (size_t i = 0; (row = at(source, i)).reason; i++)
        object = with_members(object, json_pack("{sI}", row.reason, row.count));
    return object;
}

void ledger_write_metrics(struct ledger *ledger, const struct http *http, FILE *file)
{
    static const enum metric module_gauges[] = {
        METRIC_MEMORY, METRIC_MEMORY_LIMIT, METRIC_MEMORY_FULLEST,
        METRIC_CODE,   METRIC_THREADS,      METRIC_THREAD_AGE,
        METRIC_HEAP,   METRIC_HEAP_LIVE,    METRIC_HEAP_LIMIT};
    struct metrics *metrics = &ledger->metrics;
    for (size_t i = 0; i < COUNT_OF(module_gauges); i++)
        metrics_clear(metrics, module_gauges[i]);
    uint64_t uncounted = 0;
    for (size_t i = 0; i < ledger->vms.all.count; i++) {
        const struct vm *vm = ledger->vms.all.items[i];
        uncounted += vm->is_uncounted;
        for (size_t j = 0; j < sheet_count(&vm->modules); j++)
            add_module_gauges(metrics, sheet_at(&vm->modules, j));
        add_thread_gauges(metrics, vm);
    }
    set_metric(metrics, METRIC_PROCESSES, NULL, ledger->vms.all.count);
    set_metric(metrics, METRIC_UNCOUNTED, NULL, uncounted);
    set_metric(metrics, METRIC_LOST, NULL, lost_events(ledger));
    set_metric(metrics, METRIC_ATTACH_ERRORS, NULL, ledger->session->attach_errors);
    set_reasons(metrics, METRIC_SKIPPED, skipped_at, &ledger->session->scan);
    set_reasons(metrics, METRIC_DROPPED, dropped_at, ledger);
    set_reasons(metrics, METRIC_HTTP_ERRORS, http_error_at, http);
    set_metric(metrics, METRIC_BUILD, TAPVM_VERSION, 1);
    metrics_write(metrics, file);
}

tapvm_error *ledger_write_page_data(const struct ledger *ledger, const struct view *view,
                                    bool is_profiling, FILE *file)
{
    const struct settings *settings = ledger->session->settings;
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    // clang-format off
    return output_json_line(file, json_pack(
        "{so ss so so? sI sI so so sb sI}",
        "host", output_json_text(host),
        "release", TAPVM_VERSION,
        "activity", view_json(view, &ledger->activity),
        "only_binary", settings->binary && !settings->all ? output_json_text(settings->binary) : NULL,
        "lost", lost_events(ledger),
        "attach_errors", ledger->session->attach_errors,
        "skipped", reasons_json(skipped_at, &ledger->session->scan),
        "dropped", reasons_json(dropped_at, ledger),
        "is_profiling", is_profiling,
        "unix_ns", unix_now_ns()));
    // clang-format on
}

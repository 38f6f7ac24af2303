/* tapstat stacks: what each guest thread is doing now. It loads no eBPF program. */
#include "bpf/tapstat/message.h"
#include "bpf/tapstat/session.h"
#include "bpf/tapstat/symbols.h"
#include "probes/support/error.h"
#include "probes/support/quantity.h"
#include "probes/support/text.h"

#include <string.h>
#include <sys/param.h>

/* A running thread answers within microseconds, once it has a CPU. */
#define ANSWER_WAIT_NS NS_PER_S
#define FIRST_PAUSE_NS (NS_PER_MS / 2)
#define MAX_NAME_COLUMNS 48

static bool have_all_answered(const json_t *threads)
{
    for (size_t i = 0; i < json_array_size(threads); i++)
        if (!json_is_true(json_object_get(json_array_get(threads, i), "answered")))
            return false;
    return true;
}

static tapvm_error *gather(struct process *process, json_t **threads)
{
    uint64_t deadline_ns = now_ns() + ANSWER_WAIT_NS;
    json_int_t since = 0;
    for (uint64_t pause_ns = FIRST_PAUSE_NS;; pause_ns *= 2) {
        tapvm_error *error = ask_stacks(process, &since, threads);
        if (error || have_all_answered(*threads) || now_ns() >= deadline_ns)
            return error;
        struct timespec pause = timespec_from_ns(pause_ns);
        nanosleep(&pause, NULL);
    }
}

static const json_t *frames_of(const json_t *thread)
{
    return json_object_get(thread, "frames");
}

static json_t *describe_frame(const struct symbol *symbol)
{
    bool has_source = symbol->name && *symbol->file;
    return json_pack(
        "{ss so ss sI ss ss* so*}", "function", symbol->name ? symbol->name : "unknown", "id",
        output_json_id(symbol->place.id), "module", symbol->name ? symbol->module : "unknown",
        "offset", (json_int_t)symbol->place.offset, "tier", tier_name(symbol->place.tier), "file",
        has_source ? symbol->file : NULL, "line", has_source ? json_integer(symbol->line) : NULL);
}

static const char *text_of(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static json_int_t integer_of(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static bool flag_of(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

static json_t *describe_thread(pid_t pid, const json_t *thread, struct symbols *symbols)
{
    json_t *frames = json_array();
    for (size_t i = 0; i < json_array_size(frames_of(thread)); i++) {
        const struct symbol *symbol = symbols_add(symbols, json_array_get(frames_of(thread), i));
        if (!symbol || json_array_append_new(frames, describe_frame(symbol)) != 0) {
            json_decref(frames);
            return NULL;
        }
    }
    return json_pack(
        "{si sI so sI so so sb sb so}", "pid", pid, "thread", integer_of(thread, "thread"), "state",
        output_json_text(text_of(thread, "state")), "age_ns", integer_of(thread, "age_ns"),
        "host_call", output_json_text(text_of(thread, "host_call")), "import_module",
        output_json_text(text_of(thread, "import_module")), "answered", flag_of(thread, "answered"),
        "truncated", flag_of(thread, "truncated"), "frames", frames);
}

static void print_frame(const json_t *frame, size_t number, size_t name_columns, FILE *file)
{
    const char *name = text_of(frame, "function");
    fprintf(file, "  #%-4zu %-*s  0x%06llx  %-11s  ", number, text_field_width(name, name_columns),
            name, integer_of(frame, "offset"), text_of(frame, "tier"));
    if (*text_of(frame, "file"))
        fprintf(file, "%s:%lld\n", text_of(frame, "file"), integer_of(frame, "line"));
    else
        fprintf(file, "%s\n", text_of(frame, "module"));
}

static void print_frames(const json_t *frames, FILE *file)
{
    size_t columns = 0;
    for (size_t i = 0; i < json_array_size(frames); i++)
        columns = MAX(columns, text_width(text_of(json_array_get(frames, i), "function")));
    for (size_t i = 0; i < json_array_size(frames); i++) {
        const json_t *frame = json_array_get(frames, i);
        print_frame(frame, i, MIN(columns, MAX_NAME_COLUMNS), file);
        size_t repeats = 0;
        while (json_equal(frame, json_array_get(frames, i + repeats + 1)))
            repeats++;
        if (repeats > 1) {
            fprintf(file, "        ... and %zu more of the same\n", repeats);
            i += repeats;
        }
    }
}

static void print_thread(const json_t *thread, FILE *file)
{
    char age[QUANTITY_TEXT_SIZE];
    fprintf(file, "process %lld, thread %lld: %s for %s", integer_of(thread, "pid"),
            integer_of(thread, "thread"), text_of(thread, "state"),
            duration_text((uint64_t)integer_of(thread, "age_ns"), age));
    if (strcmp(text_of(thread, "state"), "blocked") == 0)
        fprintf(file, " in %s (%s)", text_of(thread, "host_call"),
                text_of(thread, "import_module"));
    fputc('\n', file);
    if (!flag_of(thread, "answered"))
        fputs("        no answer within 1 s: it is in a tool's callback or one long instruction, "
              "or gets no CPU\n",
              file);
    print_frames(frames_of(thread), file);
    if (flag_of(thread, "truncated"))
        fputs("        ... and outer frames, which are left out\n", file);
    fputc('\n', file);
}

static tapvm_error *show_threads(struct session *session, pid_t pid, const json_t *threads,
                                 struct symbols *symbols)
{
    FILE *file = output_file(session->output);
    if (json_array_size(threads) == 0)
        message("no thread of process %d has run a guest", pid);
    tapvm_error *error = NULL;
    for (size_t i = 0; !error && i < json_array_size(threads); i++) {
        json_t *thread = describe_thread(pid, json_array_get(threads, i), symbols);
        if (session->settings->format == FORMAT_JSON || !thread) {
            error = output_json_line(file, thread);
        } else {
            print_thread(thread, file);
            json_decref(thread);
        }
    }
    return error;
}

/* Takes over the error. One process that fails must not hide the others. */
static tapvm_error *note_silence(const struct session *session, const struct process *process,
                                 tapvm_error *error)
{
    error = error_prefix(error, "cannot get the stacks of process %d", process->pid);
    if (process_is_gone(process) && session->settings->interval_ns)
        tapvm_error_free(error);
    else if (session->settings->pid && !session->settings->interval_ns)
        return error;
    else
        warn_of(error);
    return NULL;
}

static tapvm_error *show_process(struct session *session, struct process *process)
{
    json_t *threads = NULL;
    struct symbols symbols = {0};
    tapvm_error *error = process->flush == FLUSH_OVERDUE
                             ? tapvm_error_new(TAPVM_ERROR_LIMIT, "it does not answer")
                             : gather(process, &threads);
    if (!error)
        error = symbols_fetch_for(&symbols, process, threads);
    error = error ? note_silence(session, process, error)
                  : show_threads(session, process->pid, threads, &symbols);
    symbols_clear(&symbols);
    json_decref(threads);
    return error;
}

static tapvm_error *start(struct session *session, void *state)
{
    (void)state;
    const struct settings *settings = session->settings;
    session->is_stopping = !settings->duration_ns && !settings->interval_ns;
    if (session->is_stopping && settings->launch)
        return tapvm_error_new(TAPVM_ERROR_USAGE, "say when to look at the command: -d or -i");
    return NULL;
}

static tapvm_error *report(struct session *session, void *state, const struct window *window)
{
    (void)state;
    (void)window;
    tapvm_error *error = NULL;
    for (size_t i = 0; !error && i < session->processes.count; i++)
        if (!session->processes.items[i]->has_exited)
            error = show_process(session, session->processes.items[i]);
    return error;
}

static const struct session_hooks hooks = {.start = start, .report = report};

const struct command stacks_command = {
    .name = "stacks",
    .summary = "each guest thread's stack now, and what it is waiting for",
    .examples = "  tapstat stacks -p 4242\n"
                "  tapstat stacks --all --format json\n"
                "  tapstat stacks -i 1s -- tapvm run app.wasm\n",
    .takes = TAKES_ANY_SCOPE | TAKES_DURATION | TAKES_INTERVAL | TAKES_FORMAT,
    .hooks = &hooks,
};

/* tapstat stacks: what each guest thread is doing now. It loads no eBPF program. */
#include "bpf/tapstat/commands/stacks/goroutine_report.h"
#include "bpf/tapstat/commands/stacks/wait_report.h"
#include "bpf/tapstat/session/session.h"
#include "bpf/tapstat/target/frame_output.h"
#include "bpf/tapstat/target/snapshot.h"
#include "probes/base/error.h"
#include "probes/base/quantity.h"
#include "probes/command/message.h"

#include <inttypes.h>

/* A running thread answers within microseconds, once it has a CPU. */
#define ANSWER_WAIT_NS NS_PER_S
#define FIRST_PAUSE_NS (NS_PER_MS / 2)
#define SPINNING_NS NS_PER_S

static bool have_all_answered(const struct snapshot *snapshot)
{
    for (size_t i = 0; i < snapshot->threads.count; i++)
        if (!snapshot->threads.items[i].has_answered)
            return false;
    return true;
}

static tapvm_error *gather(struct process *process, struct snapshot *snapshot)
{
    if (process->flush == FLUSH_OVERDUE)
        return tapvm_error_new(TAPVM_ERROR_LIMIT, "it does not answer");
    uint64_t deadline_ns = now_ns() + ANSWER_WAIT_NS;
    for (uint64_t pause_ns = FIRST_PAUSE_NS;; pause_ns *= 2) {
        tapvm_error *error = snapshot_take(snapshot, process);
        if (error || have_all_answered(snapshot) || now_ns() >= deadline_ns)
            return error ? error : frame_names_fetch(snapshot->names, process);
        sleep_ns(pause_ns);
    }
}

static json_t *thread_json(pid_t pid, uint64_t unix_ns, const struct thread_snapshot *thread)
{
    json_t *frames = frames_json(thread->frames.items, thread->frames.count);
    return json_pack("{si sI sI ss sI ss ss sb sb so so* so*}", "pid", pid, "unix_ns",
                     (json_int_t)unix_ns, "thread", (json_int_t)thread->id, "state", thread->state,
                     "age_ns", (json_int_t)thread->age_ns, "host_call", thread->host_call,
                     "import_module", thread->import_module, "answered", thread->has_answered,
                     "truncated", thread->is_truncated, "frames", frames, "goroutine",
                     thread->goroutine ? json_integer((json_int_t)thread->goroutine) : NULL, "wait",
                     wait_json(thread));
}

static void print_thread(pid_t pid, const struct thread_snapshot *thread, FILE *file)
{
    char age[QUANTITY_TEXT_SIZE];
    fprintf(file, "process %d, thread %u: %s for %s", pid, thread->id, thread->state,
            duration_text(thread->age_ns, age));
    if (thread->wait.bytes)
        wait_print(thread, file);
    else if (thread_is(thread, "blocked"))
        fprintf(file, " in %s (%s)", thread->host_call, thread->import_module);
    else if (thread_is(thread, "idle"))
        fputs(" in the embedder's own code", file);
    else if (thread->age_ns >= SPINNING_NS)
        fputs(" without a host call: spinning, or in a long computation", file);
    if (thread->goroutine)
        fprintf(file, ", on goroutine %" PRIu64, thread->goroutine);
    else if (thread->is_go && thread->frames.count > 0)
        fputs(", in Go's scheduler", file);
    fputc('\n', file);
    if (!thread->has_answered)
        fputs("        no answer within 1 s: it is in a tool's callback or one long instruction, "
              "or gets no CPU\n",
              file);
    frames_print(thread->frames.items, thread->frames.count, file);
    if (thread->is_truncated)
        fputs("        ... and outer frames, which are left out\n", file);
    fputc('\n', file);
}

static tapvm_error *gather_goroutines(struct process *process, const struct thread_snapshot *thread,
                                      struct frame_names *names,
                                      struct goroutine_snapshot *goroutines)
{
    uint64_t deadline_ns = now_ns() + ANSWER_WAIT_NS;
    for (uint64_t pause_ns = FIRST_PAUSE_NS;; pause_ns *= 2) {
        tapvm_error *error = goroutine_snapshot_take(goroutines, process, thread->id, names);
        if (error || goroutines->has_answered)
            return error ? error : frame_names_fetch(names, process);
        if (now_ns() >= deadline_ns)
            return tapvm_error_new(TAPVM_ERROR_LIMIT, "no answer within 1 s");
        sleep_ns(pause_ns);
    }
}

/* False, after a warning, if there are none to show. */
static bool take_goroutines(struct process *process, const struct thread_snapshot *thread,
                            struct frame_names *names, struct goroutine_snapshot *goroutines)
{
    char count[QUANTITY_TEXT_SIZE];
    tapvm_error *error = gather_goroutines(process, thread, names, goroutines);
    if (error)
        warn_of(error_prefix(error, "cannot get the goroutines of process %d", process->pid));
    else if (!goroutines->is_listed)
        message("warning: process %d has no sound list of its goroutines", process->pid);
    else if (goroutines->left_out > 0)
        message("warning: process %d has too many goroutines or frames, so up to %s goroutines "
                "are left out",
                process->pid, count_text(goroutines->left_out, count));
    return !error;
}

static tapvm_error *show_thread(struct session *session, struct process *process,
                                const struct snapshot *snapshot,
                                const struct thread_snapshot *thread)
{
    FILE *file = output_file(session->output);
    struct goroutine_snapshot goroutines = {0};
    bool has_goroutines = thread->is_go && thread->has_answered &&
                          take_goroutines(process, thread, snapshot->names, &goroutines);
    tapvm_error *error = NULL;
    if (session->settings->format == FORMAT_JSON) {
        json_t *object = thread_json(process->pid, snapshot->unix_ns, thread);
        error = has_goroutines ? goroutines_write_json(object, &goroutines, file)
                               : output_json_line(file, object);
    } else {
        print_thread(process->pid, thread, file);
        if (has_goroutines)
            goroutines_print(&goroutines, file);
    }
    goroutine_snapshot_free(&goroutines);
    return error;
}

static tapvm_error *show_threads(struct session *session, struct process *process,
                                 const struct snapshot *snapshot)
{
    session->has_observed |= snapshot->threads.count > 0;
    if (snapshot->threads.count == 0)
        message("no thread of process %d holds a guest now", process->pid);
    tapvm_error *error = NULL;
    for (size_t i = 0; !error && i < snapshot->threads.count; i++)
        error = show_thread(session, process, snapshot, &snapshot->threads.items[i]);
    if (!error && session->settings->format != FORMAT_JSON)
        error = waiters_print(process->pid, snapshot, output_file(session->output));
    return error;
}

/* Takes over the error. One process that fails must not hide the others. */
static tapvm_error *note_silence(const struct session *session, const struct process *process,
                                 tapvm_error *error)
{
    error = error_prefix(error, "cannot get the stacks of process %d", process->pid);
    if (process_is_gone(process) && session->settings->interval_ns)
        tapvm_error_free(error);
    else if (session->settings->pids.count > 0 && !session->settings->interval_ns)
        return error;
    else
        warn_of(error);
    return NULL;
}

static tapvm_error *show_process(struct session *session, struct process *process)
{
    struct frame_names names = {0};
    struct snapshot snapshot = {.names = &names, .asks_running = true};
    tapvm_error *error = gather(process, &snapshot);
    if (!error)
        waited_addresses_name(&snapshot, process);
    error =
        error ? note_silence(session, process, error) : show_threads(session, process, &snapshot);
    snapshot_free(&snapshot);
    frame_names_clear(&names);
    return error;
}

static tapvm_error *start(struct session *session, void *state)
{
    (void)state;
    const struct settings *settings = session->settings;
    session->is_stopping = !settings->duration_ns && !settings->interval_ns;
    if (session->is_stopping && settings->launch)
        return usage_error("say when to look at the command: -d or -i");
    return NULL;
}

static tapvm_error *report(struct session *session, void *state, const struct window *window)
{
    (void)state;
    if (session->processes.count == 0 && window->is_last && !session->has_seen_a_vm &&
        !session->settings->launch)
        message("no VM is in scope; `tapstat ps` lists those on this host");
    tapvm_error *error = NULL;
    for (size_t i = 0; !error && i < session->processes.count; i++)
        if (!session->processes.items[i]->has_exited)
            error = show_process(session, session->processes.items[i]);
    return error;
}

const struct command stacks_command = {
    .name = "stacks",
    .summary = "each guest thread's stack now, and what it is waiting for",
    .examples = "  tapstat stacks -p 4242\n"
                "  tapstat stacks --all --format json\n"
                "  tapstat stacks -i 1s -- tapvm run app.wasm\n",
    .takes = TAKES_ANY_SCOPE | TAKES_DURATION | TAKES_INTERVAL | TAKES_FORMAT | TAKES_SYMBOLS,
    .needs = OFFER_BIT(stacks),
    .start = start,
    .report = report,
};

/* tapstat stacks: what each guest thread is doing now. It loads no eBPF program. */
#include "bpf/tapstat/session/session.h"
#include "bpf/tapstat/target/frame_output.h"
#include "bpf/tapstat/target/snapshot.h"
#include "probes/base/error.h"
#include "probes/base/quantity.h"
#include "probes/command/message.h"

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
    return json_pack("{si sI sI ss sI ss ss sb sb so}", "pid", pid, "unix_ns", (json_int_t)unix_ns,
                     "thread", (json_int_t)thread->id, "state", thread->state, "age_ns",
                     (json_int_t)thread->age_ns, "host_call", thread->host_call, "import_module",
                     thread->import_module, "answered", thread->has_answered, "truncated",
                     thread->is_truncated, "frames", frames);
}

static void print_thread(pid_t pid, const struct thread_snapshot *thread, FILE *file)
{
    char age[QUANTITY_TEXT_SIZE];
    fprintf(file, "process %d, thread %u: %s for %s", pid, thread->id, thread->state,
            duration_text(thread->age_ns, age));
    if (thread_is(thread, "blocked"))
        fprintf(file, " in %s (%s)", thread->host_call, thread->import_module);
    else if (thread_is(thread, "idle"))
        fputs(" in the embedder's own code", file);
    else if (thread->age_ns >= SPINNING_NS)
        fputs(" without a host call: spinning, or in a long computation", file);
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

static tapvm_error *show_threads(struct session *session, pid_t pid,
                                 const struct snapshot *snapshot)
{
    FILE *file = output_file(session->output);
    session->has_observed |= snapshot->threads.count > 0;
    if (snapshot->threads.count == 0)
        message("no thread of process %d has run a guest", pid);
    tapvm_error *error = NULL;
    for (size_t i = 0; !error && i < snapshot->threads.count; i++) {
        if (session->settings->format == FORMAT_JSON)
            error = output_json_line(
                file, thread_json(pid, snapshot->unix_ns, &snapshot->threads.items[i]));
        else
            print_thread(pid, &snapshot->threads.items[i], file);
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
    error = error ? note_silence(session, process, error)
                  : show_threads(session, process->pid, &snapshot);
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
    .takes = TAKES_ANY_SCOPE | TAKES_DURATION | TAKES_INTERVAL | TAKES_FORMAT,
    .start = start,
    .report = report,
};

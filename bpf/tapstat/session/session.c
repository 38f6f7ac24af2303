/* A session from start to end: attach, open a window, serve the loop, report, detach. */
#include "bpf/tapstat/session/session.h"

#include "bpf/tapstat/os/procfs.h"
#include "bpf/tapstat/session/flush.h"
#include "bpf/tapstat/session/scope.h"
#include "bpf/tapstat/session/session_symbols.h"
#include "bpf/tapstat/target/module_copies.h"
#include "probes/base/error.h"
#include "probes/command/message.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define FORGET_PAUSE_NS (2 * NS_PER_S)
/* This long without an event counts as having nothing to do. */
#define IDLE_NS (50 * NS_PER_MS)

tapvm_error *session_load(struct session *session, struct bpf_object_skeleton *skeleton)
{
    tapvm_error *error =
        programs_load(&session->programs, skeleton, session->scope->attaches_to_files);
    if (!error)
        error = event_clock_start(&session->clock, session->programs.object);
    if (!error)
        error = sent_names_open(&session->loop, session->programs.object, &session->names);
    if (!error)
        sent_names_override(session->names, session_better_name, session);
    return error;
}

tapvm_error *session_read_ring(struct session *session, const struct bpf_map *map,
                               ring_reader *read)
{
    if (!ARRAY_RESERVE(&session->rings, session->rings.count + 1))
        return error_out_of_memory();
    tapvm_error *error = ring_open(&session->loop, map, read, session->state,
                                   &session->rings.items[session->rings.count]);
    session->rings.count += !error;
    return error;
}

tapvm_error *session_read_sums(struct session *session, const struct bpf_map *map,
                               uint32_t key_size, uint32_t value_size, uint32_t max_keys,
                               sums_visitor *add)
{
    if (!ARRAY_PUSH(&session->summed_maps, (struct summed_map){.add = add}))
        return error_out_of_memory();
    struct summed_map *added = &session->summed_maps.items[session->summed_maps.count - 1];
    return sums_open(&added->sums, map, key_size, value_size, max_keys);
}

void session_let_go(struct session *session)
{
    session->has_let_go = true;
    for (size_t i = 0; i < session->processes.count; i++)
        programs_retire(&session->programs, &session->processes.items[i]->attachment);
    if (session->scope->let_go)
        session->scope->let_go(session);
    programs_detach_retired(&session->programs);
}

uint64_t session_lost(const struct session *session)
{
    return session->skipped +
           (session->programs.object ? programs_counters(&session->programs).lost : 0);
}

/* For steps that run whatever came before: the first error is the one to show. */
static void keep_first(tapvm_error **first, tapvm_error *error)
{
    if (*first)
        tapvm_error_free(error);
    else
        *first = error;
}

static tapvm_error *drain_rings(struct session *session)
{
    tapvm_error *error = NULL;
    for (size_t i = 0; i < session->rings.count; i++)
        keep_first(&error, ring_drain_or_skip(session->rings.items[i], &session->skipped));
    return error;
}

/* A language's counts are withheld. That fails a report, unless other processes go on with it. */
static tapvm_error *judge_misuse(struct session *session, tapvm_error *error)
{
    tapvm_error *misuse = session->listings.misuse;
    session->listings.misuse = NULL;
    if (!misuse || !programs_need_counting(&session->programs)) {
        tapvm_error_free(misuse);
    } else if (session->scope->scans || !session->command->report) {
        warn_of(misuse);
    } else {
        session->has_no_counts = session->has_no_report = true;
        keep_first(&error, misuse);
    }
    return error;
}

tapvm_error *session_collect(struct session *session)
{
    tapvm_error *error = drain_rings(session);
    for (size_t i = 0; i < session->summed_maps.count; i++) {
        struct summed_map *map = &session->summed_maps.items[i];
        keep_first(&error, sums_take(&map->sums, map->add, session->state));
    }
    /* After the sums, so that every function which they count is listed. */
    for (size_t i = 0; i < session->processes.count; i++)
        listings_refresh(&session->listings, session->processes.items[i]);
    error = judge_misuse(session, error);
    if (session->command->collect)
        keep_first(&error, session->command->collect(session->state));
    return error;
}

/* Then a report says nothing, and is not worth a file's last one if the command fails. */
static bool is_launch_unobserved(const struct session *session)
{
    return session->settings->launch && !session->has_observed && session_lost(session) == 0;
}

static tapvm_error *write_report(struct session *session, const struct window *window)
{
    output_hold(session->output);
    tapvm_error *error =
        session->command->report ? session->command->report(session, session->state, window) : NULL;
    session->has_no_report = error != NULL;
    keep_first(&error, output_flush(session->output));
    /* The last one waits for the session's outcome, as do empty ones that would replace another. */
    const char *path = session->settings->output_path;
    struct stat old;
    bool waits = window->is_last || (is_launch_unobserved(session) && path &&
                                     stat(path, &old) == 0 && old.st_size > 0);
    return error || waits ? error : output_release(session->output);
}

/* The file is named for the start of its interval, and appears when it is whole. */
static tapvm_error *write_dated_report(struct session *session, const struct window *window)
{
    uint64_t start_ns = window->unix_ns - window->duration_ns;
    struct tm time;
    char date[sizeof "20270101T023000"], path[PATH_MAX];
    strftime(date, sizeof date, "%Y%m%dT%H%M%S",
             gmtime_r(&(time_t){(time_t)(start_ns / NS_PER_S)}, &time));
    const char *pattern = session->settings->output_path, *mark = strstr(pattern, TIME_MARK);
    if (snprintf(path, sizeof path, "%.*s%s.%03uZ%s", (int)(mark - pattern), pattern, date,
                 (unsigned)(start_ns % NS_PER_S / NS_PER_MS), mark + strlen(TIME_MARK)) >= PATH_MAX)
        return usage_error("the name of -o is too long");

    struct output *undated = session->output, *dated;
    tapvm_error *error = output_open(path, STDOUT_FILENO, &dated);
    if (error)
        return error;
    output_hold(dated);
    session->output = dated;
    error = session->command->report(session, session->state, window);
    session->output = undated;
    if (!error)
        return output_close(dated);
    output_abandon(dated);
    return error;
}

static tapvm_error *report(struct session *session, bool is_last)
{
    tapvm_error *error = flush_all(session);
    uint64_t end_ns = now_ns();
    keep_first(&error, session_collect(session));
    uint64_t lost = session_lost(session);
    struct window window = {.duration_ns = end_ns - session->window_start_ns,
                            .unix_ns = unix_ns_at(end_ns),
                            .lost = lost - session->reported_lost,
                            .is_last = is_last};
    session->window_start_ns = end_ns;
    session->reported_lost = lost;
    if (!session->has_no_counts)
        keep_first(&error, has_dated_output(session->settings)
                               ? write_dated_report(session, &window)
                               : write_report(session, &window));
    listings_sweep(&session->listings);
    module_copies_sweep(session->copies);
    if (flush_warn_of_gaps(session) && is_last && !session->scope->scans)
        keep_first(&error, tapvm_error_new(TAPVM_ERROR_SYSTEM, "the report may be incomplete"));
    return error;
}

static tapvm_error *forget_exited(struct session *session)
{
    if (!session->names || !sent_names_mark_exited(session->names))
        return NULL;
    tapvm_error *error = session_collect(session);
    sent_names_forget_marked(session->names);
    return error;
}

/* A process's last records reach the command before the news that it has left. */
static tapvm_error *remove_exited(struct session *session)
{
    for (size_t i = 0; i < session->processes.count; i++) {
        if (session->processes.items[i]->has_exited) {
            tapvm_error *error = drain_rings(session);
            scope_remove_exited(session);
            return error;
        }
    }
    return NULL;
}

static tapvm_error *refresh_scope(struct session *session, bool now, uint64_t *next_ns)
{
    tapvm_error *error = remove_exited(session);
    if (!error && session->scope->refresh)
        error = session->scope->refresh(session, now, next_ns);
    module_copies_refresh(session->copies, next_ns);
    held_selection_refresh(session, next_ns);
    return error;
}

static bool should_stop(const struct session *session)
{
    return session->is_stopping || session->has_lost_its_reader || session->child.has_exited ||
           loop_stop_signal();
}

static tapvm_error *wait_and_serve(struct session *session, uint64_t deadline_ns)
{
    uint64_t idle_ns = session->programs.retired.count > 0 ? now_ns() + IDLE_NS : NO_DEADLINE;
    bool served;
    tapvm_error *error = loop_turn(&session->loop, MIN(deadline_ns, idle_ns), &served);
    if (!error && !served && now_ns() >= idle_ns)
        programs_detach_one_retired(&session->programs);
    return error ? error : output_flush(session->output);
}

static tapvm_error *serve(struct session *session)
{
    const struct settings *settings = session->settings;
    uint64_t end_ns =
        settings->duration_ns ? session->start_ns + settings->duration_ns : NO_DEADLINE;
    uint64_t interval_ns = settings->interval_ns;
    uint64_t report_ns = interval_ns ? session->start_ns + interval_ns : NO_DEADLINE;
    uint64_t forget_ns = session->start_ns + FORGET_PAUSE_NS;
    for (;;) {
        uint64_t next_ns = MIN(end_ns, MIN(report_ns, forget_ns));
        tapvm_error *error = refresh_scope(session, false, &next_ns);
        if (!error && !should_stop(session))
            error = wait_and_serve(session, next_ns);
        uint64_t now = now_ns();
        if (error || should_stop(session) || now >= end_ns)
            return error;
        if (interval_ns && now >= report_ns) {
            error = report(session, false);
            /* Reports keep to their beat, and skip the beats that a slow one has missed. */
            report_ns += ((now_ns() - report_ns) / interval_ns + 1) * interval_ns;
        } else if (now >= forget_ns) {
            error = forget_exited(session);
            forget_ns = now + FORGET_PAUSE_NS;
        }
        if (error)
            return error;
    }
}

static tapvm_error *note_hangup(void *context)
{
    struct session *session = context;
    session->has_lost_its_reader = true;
    return NULL;
}

static void note_write_failure(void *context, int error_number)
{
    if (error_number == EPIPE)
        note_hangup(context);
}

/* A pager may leave a stream unread for hours. The guest must not pay for what nobody will see. */
static void let_go_if_done(void *context)
{
    struct session *session = context;
    uint64_t duration_ns = session->settings->duration_ns;
    if (should_stop(session) || (duration_ns && now_ns() - session->start_ns >= duration_ns) ||
        (session->command->has_enough && session->command->has_enough(session->state)))
        session_let_go(session);
}

static void watch_output(struct session *session)
{
    const char *path = session->settings->output_path;
    session->hangup_watch = (struct watch){note_hangup, session};
    if (session->rings.count > 0)
        output_on_stall(session->output, let_go_if_done, session);
    if (!path || strcmp(path, "-") == 0)
        loop_watch_hangup(&session->loop, STDOUT_FILENO, &session->hangup_watch);
}

/* Each process and each link takes two descriptors. A launched command keeps the old limit. */
static void raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static tapvm_error *prepare(struct session *session)
{
    if (!session->settings->launch)
        raise_descriptor_limit();
    tapvm_error *error = loop_open(&session->loop);
    if (!error)
        error = session_symbols_open(session);
    if (!error)
        error = proc_check_mount();
    if (!error)
        error = proc_check_privileges();
    if (!error)
        error = session->scope->find(session);
    return error ? error : session->command->start(session, session->state);
}

static void announce(const struct session *session)
{
    const struct settings *settings = session->settings;
    const char *hint = settings->duration_ns || settings->companion ? "" : "; Ctrl-C ends";
    size_t count = session->processes.count;
    if (session->is_stopping && !session->programs.object)
        return;
    if (settings->pid)
        message("attached to process %d%s", settings->pid, hint);
    else if (settings->pids.count > 0)
        message("attached to %zu processes%s", count, hint);
    else if (!settings->launch)
        message("attached to %zu %s, and watching for more%s", count,
                count == 1 ? "process" : "processes", hint);
}

static tapvm_error *open_window(struct session *session)
{
    /* What another tracer has had the VMs count so far belongs before the window. */
    tapvm_error *error = flush_all(session);
    if (!error)
        error = session->scope->attach(session);
    if (!error)
        error = session_symbols_judge(session, false);
    if (!error && session->settings->companion)
        error = child_start(&session->child, &session->loop, session->settings->companion);
    raise_descriptor_limit();
    if (!error)
        error = flush_until_ready(session);
    if (error)
        return error;
    session->start_ns = session->window_start_ns = now_ns();
    session->has_no_report = has_dated_output(session->settings);
    if (!session->has_no_report)
        output_start(session->output);
    watch_output(session);
    announce(session);
    flush_warn_of_gaps(session);
    return NULL;
}

static tapvm_error *follow(struct session *session)
{
    tapvm_error *error = serve(session);
    uint64_t next_ns = NO_DEADLINE;
    keep_first(&error, refresh_scope(session, true, &next_ns));
    keep_first(&error, report(session, true));
    held_selection_warn_of_gaps(session);
    tapvm_error *lack =
        session->scope->check_outcome ? session->scope->check_outcome(session) : NULL;
    session->has_no_report |= lack && !session->has_seen_a_vm;
    session->has_no_report |= session->child.status != 0 && is_launch_unobserved(session);
    keep_first(&error, lack);
    tapvm_error *refusal = support_verdict(session);
    session->has_no_report |= refusal != NULL;
    keep_first(&error, refusal);
    keep_first(&error, session_symbols_judge(session, true));
    return error;
}

/* Returns the links of processes that have exited, which switch nothing on any more. */
static link_array close_session(struct session *session)
{
    for (size_t i = 0; i < session->processes.count; i++)
        session->processes.items[i]->has_exited |= process_is_gone(session->processes.items[i]);
    scope_remove_exited(session);
    link_array spent = session->programs.retired;
    session->programs.retired = (link_array){0};

    if (session->scope->close)
        session->scope->close(session);
    if (session->settings->companion && child_is_running(&session->child))
        child_end_with_descendants(&session->child);
    for (size_t i = 0; i < session->processes.count; i++)
        session->processes.items[i]->has_exited = true;
    scope_remove_exited(session);
    return spent;
}

static void free_session(struct session *session, link_array *spent)
{
    programs_detach_retired(&session->programs);
    links_detach_in_background(spent);
    for (size_t i = 0; i < session->rings.count; i++)
        ring_free(session->rings.items[i]);
    for (size_t i = 0; i < session->summed_maps.count; i++)
        sums_close(&session->summed_maps.items[i].sums);
    sent_names_free(session->names);
    held_selection_free(&session->selection);
    scan_free(&session->scan);
    support_free(&session->support);
    if (session->command->finish)
        session->command->finish(session->state);
    listings_free(&session->listings);
    module_copies_free(session->copies);
    loop_close(&session->loop);
    free(session->rings.items);
    free(session->summed_maps.items);
    free(session->processes.items);
    free(session->scope_state);
}

static int exit_status(const struct session *session, const tapvm_error *error)
{
    if (session->has_lost_its_reader)
        return STATUS_SIGNALLED + SIGPIPE;
    if (!error || session->child.status != 0)
        return session->child.status;
    return tapvm_error_kind_of(error) == TAPVM_ERROR_USAGE && !session->has_seen_a_vm
               ? STATUS_USAGE
               : EXIT_FAILURE;
}

/* The signal is tapstat's doing, so the user must not take the command's end for its own. */
static tapvm_error *add_fate_of_command(const struct child *child, tapvm_error *error)
{
    if (!child->sent_signal)
        return error;
    tapvm_error *copy = error_copy(error);
    tapvm_error_free(error);
    return error_suffix(copy, "the command, process %d, %s SIG%s", child->pid,
                        child->has_exited ? "was ended with" : "runs on in spite of",
                        sigabbrev_np(child->sent_signal));
}

static const struct scope *scope_of(const struct settings *settings)
{
    if (settings->pids.count > 0)
        return &pid_scope;
    if (settings->cgroups.count > 0)
        return &cgroup_scope;
    return settings->launch ? &launch_scope : &file_scope;
}

int session_run(const struct command *command, struct settings *settings, void *state,
                struct output *output)
{
    const struct scope *scope = scope_of(settings);
    struct session session = {.settings = settings,
                              .output = output,
                              .command = command,
                              .support = {.needs = command->needs, .uses = command->uses},
                              .filter = {.names.filter = settings->filter,
                                         .modules.filter = settings->module_filter,
                                         .nouns = command->filtered},
                              .state = state,
                              .scope = scope,
                              .scope_state = calloc(1, scope->state_size + 1)};
    if (!session.scope_state) {
        output_abandon(output);
        return show_failure(error_out_of_memory());
    }
    output_on_failure(output, note_write_failure, &session);
    tapvm_error *error = prepare(&session);
    if (!error)
        error = open_window(&session);
    bool has_begun = !error;
    if (has_begun)
        error = follow(&session);
    link_array spent = close_session(&session);
    if (has_begun && !session.has_no_report)
        keep_first(&error, output_close(output));
    else
        output_abandon(output);

    int status = exit_status(&session, error);
    if (error && !session.has_lost_its_reader)
        show_failure(add_fate_of_command(&session.child, error));
    else
        tapvm_error_free(error);
    /* Last, because detaching is slow. */
    free_session(&session, &spent);
    return status;
}

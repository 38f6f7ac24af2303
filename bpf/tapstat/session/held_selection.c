/* Asks each VM of a session for its selection, and keeps the map of their bits. */
#include "bpf/tapstat/session/held_selection.h"

#include "bpf/tapstat/session/scope.h"
#include "bpf/tapstat/target/module_copies.h"
#include "probes/base/error.h"
#include "probes/command/message.h"
#include "probes/control/protocol.h"
#include "vm/symbols/filter_check.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <inttypes.h>
#include <sys/param.h>

#define RETRY_PAUSE_NS (200 * NS_PER_MS)
/* Asking a frozen process holds up the loop, so this keeps that rare. */
#define PAUSE_PER_TRY_TIME 20

static void watch_loads(struct bpf_object *object, bool is_wanted)
{
    bpf_program__set_autoload(bpf_object__find_program_by_name(object, "module__load"), is_wanted);
}

tapvm_error *held_selection_request(struct session *session, struct bpf_object *object,
                                    unsigned selected, const struct filter *opcodes)
{
    const struct settings *settings = session->settings;
    if (object)
        watch_loads(object, session->scope->attaches_to_files);
    session->selection.filter = settings->filter;
    /* clang-format off */
    session->selection.arguments = json_pack("{sb sb sb ss* ss* ss*}",
                                             "instructions", selected & SELECT_INSTRUCTIONS,
                                             "calls", selected & SELECT_CALLS,
                                             "values", selected & SELECT_VALUES,
                                             "filter", filter_text(settings->filter),
                                             "module_filter", filter_text(settings->module_filter),
                                             "opcode_filter", filter_text(opcodes));
    /* clang-format on */
    return session->selection.arguments ? NULL : error_out_of_memory();
}

tapvm_error *held_selection_filter(struct session *session, const struct filter *filter)
{
    session->selection.filter = filter;
    json_t *text = json_string(filter_text(filter));
    return json_object_set_new(session->selection.arguments, "filter", text) == 0
               ? NULL
               : error_out_of_memory();
}

tapvm_error *held_selection_capture(struct session *session, json_t *program)
{
    return json_object_set_new(session->selection.arguments, "capture", program) == 0
               ? NULL
               : error_out_of_memory();
}

tapvm_error *held_selection_hostcalls(struct session *session, json_t *programs)
{
    return json_object_set_new(session->selection.arguments, "hostcalls", programs) == 0
               ? NULL
               : error_out_of_memory();
}

void held_selection_forgo(struct bpf_object *object)
{
    watch_loads(object, false);
}

static int masks_of(const struct session *session)
{
    return bpf_object__find_map_fd_by_name(session->programs.object, "selection_masks");
}

static tapvm_error *publish_mask(const struct session *session, pid_t pid, uint64_t mask)
{
    if (session->programs.object &&
        bpf_map_update_elem(masks_of(session), &pid, &mask, BPF_ANY) < 0)
        return error_from_errno("cannot write to an eBPF map");
    return NULL;
}

static void withdraw_mask(const struct session *session, pid_t pid)
{
    if (session->programs.object)
        bpf_map_delete_elem(masks_of(session), &pid);
}

static tapvm_error *ask(struct held_selection *selection, struct process *process,
                        const char *request, json_t **reply)
{
    *reply = NULL;
    json_t *arguments = json_copy(selection->arguments);
    tapvm_error *error =
        arguments ? process_call(process, request, arguments, reply) : error_out_of_memory();
    if (error)
        return error;
    json_t *warnings = json_object_get(*reply, "warnings");
    if (json_array_size(warnings) == 0)
        selection->has_matched |= json_integer_value(json_object_get(*reply, "functions")) > 0;
    else if (!selection->warnings)
        selection->warnings = json_incref(warnings);
    return NULL;
}

/* A character for each function from `first` on: '1' if the filter matches it. */
static json_t *choices_of(const struct filter *filter, const struct wasm_module *wasm,
                          uint32_t first)
{
    char choices[CONTROL_CHOICES_PER_REQUEST];
    size_t count = MIN(wasm->function_count - first, sizeof choices);
    for (uint32_t i = 0; i < count; i++) {
        char *name = wasm_function_name(wasm, first + i);
        if (!name)
            return NULL;
        choices[i] =
            filter_matches_function(filter, name, wasm_function_source_name(wasm, first + i)) ? '1'
                                                                                              : '0';
        free(name);
    }
    return json_stringn(choices, count);
}

static tapvm_error *choose(struct session *session, struct process *process,
                           const struct copied_module *module)
{
    const struct settings *settings = session->settings;
    struct held_selection *selection = &session->selection;
    if (!filter_matches(settings->module_filter, module->name) ||
        json_object_get(selection->arguments, "hostcalls"))
        return NULL;
    const struct selection_refiner *refiner = &selection->refiner;
    tapvm_error *error =
        refiner->add_module ? refiner->add_module(refiner->context, process, module) : NULL;
    if (error || !json_object_get(selection->arguments, "filter") || !module->has_symbols_aside)
        return error;
    if (!selection->has_matched && !selection->has_matched_better) {
        tapvm_error_free(selection->better_warning);
        selection->better_warning = filter_check(selection->filter, module->wasm);
        selection->has_matched_better = !selection->better_warning;
    }
    for (uint32_t first = 0; !error && first < module->wasm->function_count;
         first += CONTROL_CHOICES_PER_REQUEST) {
        json_t *arguments = json_pack("{si sI so}", "bit", __builtin_ctzll(process->selection_mask),
                                      "id", (json_int_t)module->first_id + first, "choices",
                                      choices_of(selection->filter, module->wasm, first));
        error =
            arguments ? process_call(process, "choose", arguments, NULL) : error_out_of_memory();
    }
    return error;
}

void held_selection_choose(struct session *session, struct process *process,
                           const struct copied_module *module)
{
    tapvm_error *error = process->selection_mask ? choose(session, process, module) : NULL;
    if (error && !process_is_gone(process))
        warn_of(error_prefix(error, "the selection cannot use the symbols of %s in process %d",
                             module->name, process->pid));
    else
        tapvm_error_free(error);
}

tapvm_error *held_selection_judge(struct session *session, bool is_complete)
{
    const struct selection_refiner *refiner = &session->selection.refiner;
    return refiner->judge ? refiner->judge(refiner->context, is_complete) : NULL;
}

static tapvm_error *hold(struct session *session, struct process *process)
{
    json_t *reply;
    tapvm_error *error = ask(&session->selection, process, "select", &reply);
    if (error)
        return error;
    uint64_t bit = (uint64_t)json_integer_value(json_object_get(reply, "bit"));
    json_decref(reply);
    process->selection_mask = UINT64_C(1) << bit % CONTROL_MAX_SELECTIONS;
    struct copied_module module;
    for (size_t i = 0; module_copies_at(session->copies, i, &module); i++)
        if (module.pid == process->pid && module.wasm)
            held_selection_choose(session, process, &module);
    return publish_mask(session, process->pid, process->selection_mask);
}

static void warn_of_refusal(struct process *process, tapvm_error *error)
{
    /* One that has made no engine yet has nothing to miss. */
    if (error && !process->has_refused_selection && !process_is_gone(process) &&
        tapvm_error_kind_of(error) != TAPVM_ERROR_UNSUPPORTED) {
        message("warning: process %d is left out until it takes a selection: %s", process->pid,
                tapvm_error_message(error));
        process->has_refused_selection = true;
    }
    tapvm_error_free(error);
}

tapvm_error *held_selection_acquire(struct session *session, struct process *process)
{
    tapvm_error *error = session->selection.arguments ? hold(session, process) : NULL;
    if (error && !session->scope->scans && !process_is_gone(process))
        return error_prefix(error, "cannot hold a selection in process %d", process->pid);
    warn_of_refusal(process, error);
    return NULL;
}

static void warn_if_unmatched(struct held_selection *selection)
{
    if (selection->has_matched || selection->has_warned || !selection->warnings)
        return;
    selection->has_warned = true;
    for (size_t i = 0; i < json_array_size(selection->warnings); i++) {
        const char *warning = json_string_value(json_array_get(selection->warnings, i));
        /* The VM has judged the functions by the names that it has. */
        if (warning && strncmp(warning, "no function ", strlen("no function ")) == 0) {
            if (selection->has_matched_better)
                continue;
            if (selection->better_warning)
                warning = tapvm_error_message(selection->better_warning);
        }
        if (warning)
            message("warning: %s", warning);
    }
}

void held_selection_survey(struct session *session, struct process *process)
{
    json_t *reply = NULL;
    tapvm_error *error = NULL;
    if (session->selection.arguments && !session->selection.has_matched)
        error = ask(&session->selection, process, "match", &reply);
    if (error && !process_is_gone(process))
        warn_of(
            error_prefix(error, "cannot learn what the filters match in process %d", process->pid));
    else
        tapvm_error_free(error);
    json_decref(reply);
    warn_if_unmatched(&session->selection);
}

void held_selection_drop(struct session *session, const struct process *process)
{
    /* After an exec, the pid's next program may be in the map already. */
    const struct process *successor = scope_find(session, process->pid);
    if (session->selection.arguments && (!successor || !successor->selection_mask))
        withdraw_mask(session, process->pid);
}

static void restore(struct session *session, struct process *process)
{
    uint64_t start_ns = now_ns();
    if (process->has_exited || !process->has_arrived || start_ns < process->selection_retry_ns ||
        (process_is_connected(process) && process->selection_mask))
        return;
    withdraw_mask(session, process->pid);
    /* A launched one that has called exec announces itself again. */
    if (!session->settings->launch)
        warn_of_refusal(process, hold(session, process));
    process->selection_retry_ns = start_ns + (now_ns() - start_ns) * PAUSE_PER_TRY_TIME;
}

void held_selection_refresh(struct session *session, uint64_t *next_ns)
{
    struct held_selection *selection = &session->selection;
    if (!selection->arguments)
        return;
    if (now_ns() >= selection->retry_ns) {
        for (size_t i = 0; i < session->processes.count; i++)
            restore(session, session->processes.items[i]);
        selection->retry_ns = now_ns() + RETRY_PAUSE_NS;
    }
    *next_ns = MIN(*next_ns, selection->retry_ns);
    warn_if_unmatched(selection);
}

void held_selection_warn_of_gaps(const struct session *session)
{
    uint64_t loads =
        session->programs.object ? programs_counters(&session->programs).unselected_loads : 0;
    if (loads > 0)
        message("warning: %" PRIu64 " %s began to run before a scan found the VM, and what ran "
                "until then is missing; `-- COMMAND` has no such gap",
                loads, loads == 1 ? "module" : "modules");
}

void held_selection_free(struct held_selection *selection)
{
    json_decref(selection->arguments);
    json_decref(selection->warnings);
    tapvm_error_free(selection->better_warning);
}

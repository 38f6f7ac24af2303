/* Joins the copies of modules to what the VMs send, and to the session's outcome. */
#include "bpf/tapstat/session/session_symbols.h"

#include "bpf/tapstat/session/scope.h"
#include "bpf/tapstat/target/module_copies.h"
#include "probes/base/error.h"
#include "probes/command/message.h"
#include "vm/symbols/filter_check.h"

static void note_copy(void *session, struct process *process, const struct copied_module *module)
{
    held_selection_choose(session, process, module);
    if (process->selection_mask)
        tapvm_error_free(held_selection_judge(session, false));
}

/* One process is enough for a hint, and a scope may have thousands. */
static void survey_inlined(void *context)
{
    struct session *session = context;
    if (session->processes.count > 0)
        module_copies_try_now(session->copies, session->processes.items[0]);
    struct filter_survey *survey = &session->filter.names;
    struct copied_module module;
    for (size_t i = 0; !survey->inlined && module_copies_at(session->copies, i, &module); i++)
        if (module.wasm && filter_matches(session->settings->module_filter, module.name))
            filter_check_inlined(survey, module.wasm);
}

tapvm_error *session_symbols_open(struct session *session)
{
    struct settings *settings = session->settings;
    if (!(session->command->takes & TAKES_SYMBOLS) ||
        (session->command->copies_only_for_symbols && settings->symbols.paths.count == 0))
        return NULL;
    session->copies = module_copies_new((struct copies_options){.symbols = &settings->symbols,
                                                                .is_launch = settings->launch,
                                                                .scans = session->scope->scans,
                                                                .on_copy = note_copy,
                                                                .context = session});
    if (session->command->filtered.name && !session->command->filtered.is_host_call) {
        session->filter.survey_inlined = survey_inlined;
        session->filter.context = session;
        /* A launched VM has gone by the time that the filter turns out to match nothing. */
        if (settings->launch && settings->filter)
            module_copies_try_all(session->copies);
    }
    return session->copies ? symbol_paths_open(&settings->symbols, warn_of) : error_out_of_memory();
}

const char *session_better_name(void *context, const struct name_key *key)
{
    const struct session *session = context;
    pid_t pid = (pid_t)key->process.pid;
    if (key->kind == NAME_FUNCTION)
        return module_copies_better_name(session->copies, pid, key->id);
    if (key->kind != NAME_SOURCE && key->kind != NAME_LANGUAGE)
        return NULL;
    const struct wasm_module *wasm = module_copies_find_better(session->copies, pid, key->id);
    if (!wasm)
        return NULL;
    return key->kind == NAME_SOURCE
               ? wasm_source(wasm, (uint32_t)key->id, TAPVM_WHOLE_FUNCTION).file
               : wasm_function_language(wasm, (uint32_t)key->id);
}

tapvm_source session_better_source(const struct session *session, const struct process_key *process,
                                   uint64_t function_id, uint32_t offset, tapvm_source given)
{
    const struct wasm_module *wasm =
        module_copies_find_better(session->copies, (pid_t)process->pid, function_id);
    tapvm_source better = wasm ? wasm_source(wasm, (uint32_t)function_id, offset) : given;
    return better.file ? better : given;
}

tapvm_error *session_symbols_judge(struct session *session, bool is_over)
{
    struct copied_module any;
    if (is_over && !session->has_seen_a_vm && session->settings->launch)
        return NULL;
    bool is_complete = is_over || (session->settings->pids.count > 0 &&
                                   module_copies_at(session->copies, 0, &any));
    return symbol_paths_judge(&session->settings->symbols, !is_complete)
               ?: held_selection_judge(session, is_complete);
}

#include "bpf/tapstat/session/support.h"

#include "bpf/tapstat/session/session.h"
#include "probes/base/error.h"
#include "probes/command/message.h"

/* Among many processes, a frozen one must not hold up the others for the sake of a warning. */
#define SCANNED_LIMIT_NS (300 * NS_PER_MS)
#define MAX_WARNED_LANGUAGES 32

static size_t ask_languages(const struct session *session, struct process *process,
                            struct language_offers languages[static MAX_LANGUAGES])
{
    const struct settings *settings = session->settings;
    json_t *reply = NULL;
    /* Whatever keeps it from answering is for the flush to explain. */
    if (process->flush != FLUSH_OVERDUE)
        tapvm_error_free(process_call_within(
            process, "describe", NULL,
            settings->pid || settings->launch ? ANSWER_LIMIT_NS : SCANNED_LIMIT_NS, &reply));
    size_t count = language_offers_read(reply, languages);
    json_decref(reply);
    return count;
}

/* Once for each language, however many processes run it. */
static void warn_of_lacks(struct support *support, pid_t pid,
                          const struct language_offers *language)
{
    unsigned lacks = (support->needs | support->uses) & ~language->offers;
    if (!lacks || set_find(&support->warned, language, sizeof *language) ||
        !set_add_within(&support->warned, MAX_WARNED_LANGUAGES, language, sizeof *language,
                        sizeof *language))
        return;
    for (; lacks; lacks &= lacks - 1)
        message("warning: process %d runs %s, which %s", pid, language->name,
                offer_lack((enum offer)__builtin_ctz(lacks)));
}

tapvm_error *support_check(struct session *session, struct process *process)
{
    struct support *support = &session->support;
    struct language_offers languages[MAX_LANGUAGES] = {0};
    size_t count = support->needs | support->uses ? ask_languages(session, process, languages) : 0;
    bool is_met = !support->needs || count == 0;
    for (size_t i = 0; i < count; i++)
        is_met |= (languages[i].offers & support->needs) != 0;
    support->has_been_met |= is_met;
    if (!is_met && !support->refusal)
        support->refusal = tapvm_error_new(
            TAPVM_ERROR_UNSUPPORTED,
            "process %d runs %s, which %s; `tapstat doctor -p PID` lists what a language offers",
            process->pid, languages[0].name, offer_lack((enum offer)__builtin_ctz(support->needs)));
    if (!is_met && session->settings->pid)
        return error_copy(support->refusal);
    for (size_t i = 0; i < count; i++)
        warn_of_lacks(support, process->pid, &languages[i]);
    return NULL;
}

tapvm_error *support_verdict(struct session *session)
{
    const struct support *support = &session->support;
    bool is_in_vain = support->refusal && !support->has_been_met && !session->has_observed;
    return is_in_vain ? error_copy(support->refusal) : NULL;
}

void support_free(struct support *support)
{
    tapvm_error_free(support->refusal);
    set_clear(&support->warned);
}

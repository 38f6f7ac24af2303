/* Gathers labels from /proc and the control channel, or from what eBPF programs have sent. */
#include "bpf/tapstat/target/target_labels.h"

#include "bpf/tapstat/os/cgroup_labels.h"
#include "probes/base/json.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define MAX_MODULES 10000
/* A VM that is slow to answer gets this share of the time at most. */
#define PAUSE_PER_TRY_TIME 20
#define RETRY_PAUSE_NS NS_PER_S

const char *label_in(const json_t *labels, const char *key)
{
    return json_string_value(json_object_get(labels, key)) ?: "";
}

json_t *target_labels_checked(json_t *given)
{
    json_t *labels = json_object(), *member;
    const char *key;
    json_object_foreach(given, key, member) {
        const char *text = json_string_value(member);
        tapvm_error *error = strcmp(key, LABEL_BUILD_ID) ? label_check_key(key) : NULL;
        if (!error && text && *text && json_object_size(labels) <= MAX_GIVEN_LABELS) {
            char *value = label_value(text);
            labels = with_members(labels, json_pack("{ss}", key, value));
            free(value);
        }
        tapvm_error_free(error);
    }
    return labels;
}

json_t *target_labels_sent(struct sent_names *names, const struct process_key *process,
                           struct label_ids ids)
{
    const char *cgroups =
        ids.cgroups ? sent_names_find(names, process, NAME_CGROUPS, ids.cgroups) : "";
    json_t *given = json_loads(sent_names_find_text(names, process, ids.module), 0, NULL);
    json_t *labels = with_members(cgroup_labels_of_text(cgroups), target_labels_checked(given));
    json_decref(given);
    return labels;
}

struct module_key {
    char text[sizeof "4294967295"];
};

static struct module_key key_of(uint64_t function_id)
{
    struct module_key key;
    snprintf(key.text, sizeof key.text, "%" PRIu32, (uint32_t)MODULE_OF(function_id));
    return key;
}

void target_labels_keep_common(json_t **common, json_t *labels)
{
    if (!*common)
        *common = json_copy(labels);
    const char *key;
    json_t *value;
    void *next;
    json_object_foreach_safe(*common, next, key, value)
    {
        if (!json_equal(value, json_object_get(labels, key)))
            json_object_del(*common, key);
    }
}

static void add_modules(json_t *known, const json_t *own, const json_t *modules, json_t **common)
{
    for (size_t i = 0; i < json_array_size(modules); i++) {
        const json_t *module = json_array_get(modules, i);
        uint64_t id = (uint64_t)json_integer_value(json_object_get(module, "first_id"));
        json_t *labels = with_members(json_deep_copy(own),
                                      target_labels_checked(json_object_get(module, "labels")));
        target_labels_keep_common(common, labels);
        json_object_set_new(known, key_of(id).text, labels);
    }
}

static void ask_for_labels(struct process *process)
{
    uint64_t start_ns = now_ns();
    json_t *own = cgroup_labels_of_process(process->pid), *common = NULL;
    tapvm_error *error = NULL;
    if (json_object_size(process->labels) > MAX_MODULES)
        json_object_clear(process->labels);
    json_int_t start = 0;
    do {
        json_t *reply = NULL;
        error = process_call(process, "modules", json_pack("{sI}", "start", start), &reply);
        add_modules(process->labels, own, json_object_get(reply, "modules"), &common);
        json_int_t next = json_integer_value(json_object_get(reply, "next"));
        json_decref(reply);
        start = next > start ? next : 0;
    } while (start && json_object_size(process->labels) < MAX_MODULES &&
             now_ns() - start_ns < ANSWER_LIMIT_NS);
    if (common || !json_object_get(process->labels, key_of(0).text))
        json_object_set(process->labels, key_of(0).text, common ?: own);
    json_decref(common);
    json_decref(own);
    if (error || !common)
        process->labels_retry_ns =
            now_ns() + MAX((now_ns() - start_ns) * PAUSE_PER_TRY_TIME, RETRY_PAUSE_NS);
    tapvm_error_free(error);
}

const json_t *target_labels(struct process *process, uint64_t function_id)
{
    if (!process->labels && !(process->labels = json_object()))
        return NULL;
    struct module_key key = key_of(function_id);
    if (!json_object_get(process->labels, key.text) && now_ns() >= process->labels_retry_ns) {
        ask_for_labels(process);
        if (!json_object_get(process->labels, key.text))
            process->labels_retry_ns = MAX(process->labels_retry_ns, now_ns() + RETRY_PAUSE_NS);
    }
    return json_object_get(process->labels, key.text)
               ?: json_object_get(process->labels, key_of(0).text);
}

bool target_has_label(struct process *process, const char *key)
{
    target_labels(process, 0);
    const char *module;
    json_t *labels;
    json_object_foreach(process->labels, module, labels) {
        if (json_object_get(labels, key))
            return true;
    }
    return false;
}

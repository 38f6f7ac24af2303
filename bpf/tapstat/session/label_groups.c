/* Says when a group names a label that nothing has. */
#include "bpf/tapstat/session/label_groups.h"

#include "bpf/tapstat/target/target_labels.h"
#include "probes/base/error.h"
#include "probes/command/message.h"

static tapvm_error *unknown_group(const char *key)
{
    return usage_error("'%s' is not a group, and no module has such a label; --help lists the "
                       "groups, and `tapstat ps` the labels",
                       key);
}

tapvm_error *label_groups_check(struct session *session, const struct groups *groups)
{
    for (size_t i = 0; session->settings->pids.count > 0 && i < groups->label_count; i++) {
        bool is_known = label_is_found(groups->labels[i]);
        for (size_t j = 0; !is_known && j < session->processes.count; j++)
            is_known = target_has_label(session->processes.items[j], groups->labels[i]);
        if (!is_known)
            return unknown_group(groups->labels[i]);
    }
    return NULL;
}

void label_groups_warn(const struct groups *groups, bool has_seen[static MAX_GROUP_LABELS])
{
    for (size_t i = 0; i < groups->label_count; i++) {
        if (!has_seen[i] && !label_is_found(groups->labels[i]))
            warn_of(unknown_group(groups->labels[i]));
        has_seen[i] = true;
    }
}

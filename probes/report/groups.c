/* The names of a histogram's groups, and lists of them. */
#include "probes/report/groups.h"

#include "probes/base/array.h"
#include "probes/base/text.h"

#include <stdio.h>
#include <string.h>

static const char *const names[] = {
    [GROUP_FUNCTION] = "function",   [GROUP_TIER] = "tier",     [GROUP_THREAD] = "thread",
    [GROUP_SOURCE] = "source",       [GROUP_MODULE] = "module", [GROUP_LANGUAGE] = "language",
    [GROUP_PROCESS] = "process",     [GROUP_LINE] = "line",     [GROUP_OPCODE] = "opcode",
    [GROUP_GOROUTINE] = "goroutine",
};

const char *group_name(enum group group)
{
    return group < GROUP_LABEL ? names[group] : "label";
}

const char *groups_name(const struct groups *groups, enum group group)
{
    return group < GROUP_LABEL ? names[group] : groups->labels[group - GROUP_LABEL];
}

bool groups_have(const struct groups *groups, enum group group)
{
    for (size_t i = 0; i < groups->count; i++)
        if (groups->items[i] == group)
            return true;
    return false;
}

static tapvm_error *find_label(struct groups *groups, const char *key, enum group *group)
{
    size_t index = 0;
    while (index < groups->label_count && strcmp(groups->labels[index], key) != 0)
        index++;
    if (index == MAX_GROUP_LABELS)
        return tapvm_error_new(TAPVM_ERROR_USAGE, "at most %d labels can be groups",
                               MAX_GROUP_LABELS);
    if (index == groups->label_count)
        memcpy(groups->labels[groups->label_count++], key, strlen(key) + 1);
    *group = GROUP_LABEL + index;
    return NULL;
}

static tapvm_error *find_group(struct groups *groups, const char *word, size_t size,
                               bool takes_labels, enum group *group)
{
    for (*group = 0; *group < COUNT_OF(names); ++*group)
        if (text_is_word(word, size, names[*group]))
            return NULL;
    char key[MAX_LABEL_KEY_BYTES + 2];
    snprintf(key, sizeof key, "%.*s", (int)size, word);
    tapvm_error *fault = label_is_found(key) ? NULL : label_check_key(key);
    bool is_key = !fault;
    tapvm_error_free(fault);
    if (takes_labels && is_key)
        return find_label(groups, key, group);
    return tapvm_error_new(TAPVM_ERROR_USAGE,
                           "'%.*s' is not a group: choose from function, tier, thread, source, "
                           "module, language, process and line%s",
                           (int)size, word, takes_labels ? ", or name a label" : "");
}

/* A group that an earlier text has named is no fault. */
static tapvm_error *add(const char *text, bool takes_labels, struct groups *groups)
{
    unsigned named = 0;
    while (text && *text) {
        const char *word = text, *end = strchrnul(text, ',');
        size_t size = text_trim(&word, (size_t)(end - text));
        text = end + (*end == ',');
        if (size == 0)
            continue;
        enum group group;
        tapvm_error *error = find_group(groups, word, size, takes_labels, &group);
        if (error)
            return error;
        if (named & 1U << GROUP_OPCODE)
            return tapvm_error_new(TAPVM_ERROR_USAGE,
                                   "the opcode is always innermost, so '%s' cannot follow it",
                                   groups_name(groups, group));
        if (named & 1U << group)
            return tapvm_error_new(TAPVM_ERROR_USAGE, "the group '%s' is named twice",
                                   groups_name(groups, group));
        named |= 1U << group;
        if (group != GROUP_OPCODE && !groups_have(groups, group))
            groups->items[groups->count++] = group;
    }
    return NULL;
}

static tapvm_error *refuse_goroutine(tapvm_error *error, const struct groups *groups)
{
    if (error || !groups_have(groups, GROUP_GOROUTINE))
        return error;
    return tapvm_error_new(TAPVM_ERROR_USAGE,
                           "counts are not kept by goroutine; `tapstat profile` has that group");
}

tapvm_error *groups_parse(const char *text, struct groups *groups)
{
    *groups = (struct groups){0};
    return groups_add(text, groups);
}

tapvm_error *groups_add(const char *text, struct groups *groups)
{
    return refuse_goroutine(add(text, false, groups), groups);
}

tapvm_error *groups_add_with_labels(const char *text, struct groups *groups)
{
    return refuse_goroutine(add(text, true, groups), groups);
}

tapvm_error *groups_add_for_profile(const char *text, struct groups *groups)
{
    return add(text, true, groups);
}

tapvm_error *groups_flatten(struct groups *groups)
{
    if (groups->count == 0)
        return tapvm_error_new(TAPVM_ERROR_USAGE, "a flat histogram has no opcodes, so it needs a "
                                                  "group, such as function or line");
    groups->is_flat = true;
    return NULL;
}

char *groups_text(const struct groups *groups, char text[static GROUPS_TEXT_SIZE])
{
    char *end = text;
    *end = '\0';
    for (size_t i = 0; i < groups->count; i++)
        end = stpcpy(stpcpy(end, i ? "," : ""), group_name(groups->items[i]));
    return text;
}

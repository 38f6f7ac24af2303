/* The names of a histogram's groups, and lists of them. */
#include "probes/report/groups.h"

#include "probes/base/array.h"
#include "probes/base/text.h"

#include <string.h>

static const char *const names[] = {
    [GROUP_FUNCTION] = "function",   [GROUP_TIER] = "tier",     [GROUP_THREAD] = "thread",
    [GROUP_SOURCE] = "source",       [GROUP_MODULE] = "module", [GROUP_LANGUAGE] = "language",
    [GROUP_PROCESS] = "process",     [GROUP_LINE] = "line",     [GROUP_OPCODE] = "opcode",
    [GROUP_GOROUTINE] = "goroutine",
};

const char *group_name(enum group group)
{
    return names[group];
}

bool groups_have(const struct groups *groups, enum group group)
{
    for (size_t i = 0; i < groups->count; i++)
        if (groups->items[i] == group)
            return true;
    return false;
}

static tapvm_error *append(struct groups *groups, const char *word, size_t size, bool *has_opcode)
{
    enum group group = 0;
    while (group < COUNT_OF(names) && !text_is_word(word, size, names[group]))
        group++;
    if (group == COUNT_OF(names))
        return tapvm_error_new(TAPVM_ERROR_USAGE,
                               "'%.*s' is not a group: choose from function, tier, thread, source, "
                               "module, language, process and line",
                               (int)size, word);
    if (*has_opcode)
        return tapvm_error_new(TAPVM_ERROR_USAGE,
                               "the opcode is always innermost, so '%s' cannot follow it",
                               names[group]);
    if (groups_have(groups, group))
        return tapvm_error_new(TAPVM_ERROR_USAGE, "the group '%s' is named twice", names[group]);
    *has_opcode = group == GROUP_OPCODE;
    if (!*has_opcode)
        groups->items[groups->count++] = group;
    return NULL;
}

static tapvm_error *parse(const char *text, struct groups *groups)
{
    *groups = (struct groups){0};
    bool has_opcode = false;
    while (text && *text) {
        const char *word = text, *end = strchrnul(text, ',');
        size_t size = text_trim(&word, (size_t)(end - text));
        tapvm_error *error = size ? append(groups, word, size, &has_opcode) : NULL;
        if (error)
            return error;
        text = end + (*end == ',');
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
    return refuse_goroutine(parse(text, groups), groups);
}

tapvm_error *groups_add(const char *text, struct groups *groups)
{
    return refuse_goroutine(groups_add_for_profile(text, groups), groups);
}

tapvm_error *groups_add_for_profile(const char *text, struct groups *groups)
{
    struct groups added;
    tapvm_error *error = parse(text, &added);
    for (size_t i = 0; !error && i < added.count; i++)
        if (!groups_have(groups, added.items[i]))
            groups->items[groups->count++] = added.items[i];
    return error;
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
        end = stpcpy(stpcpy(end, i ? "," : ""), names[groups->items[i]]);
    return text;
}

/* Builds the tree of calls, and makes it ready for a report. */
#include "bpf/tapstat/commands/profile/tree.h"

#include "bpf/tapstat/session/report_filter.h"
#include "probes/base/error.h"
#include "probes/base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KEY_SIZE(key) offsetof(__typeof__(*(key)), number)

#define TRUNCATED_LABEL "truncated"
/* So that a target cannot make each frame of each sample cost much. */
#define MAX_HOST_NAME_BYTES 1024

/* The set's item with this one's key, added and numbered if it is new. NULL without room. */
#define INTERN(set, most_items, key)                                                               \
    ({                                                                                             \
        __typeof__(key) item = set_add_within(set, most_items, key, KEY_SIZE(key), sizeof *(key)); \
        if (item && !item->number)                                                                 \
            item->number = (set)->count;                                                           \
        item;                                                                                      \
    })

static const struct profile_location *
add_location(struct tree *tree, struct profile_function function, struct profile_location location)
{
    function.name = intern_reply_text(&tree->texts, function.name);
    function.module = intern_reply_text(&tree->texts, function.module);
    location.file = intern_reply_text(&tree->texts, location.file);
    if (!function.name || !function.module || !location.file)
        return NULL;
    location.function = INTERN(&tree->functions, MAX_TREE_LOCATIONS, &function);
    return location.function ? INTERN(&tree->locations, MAX_TREE_LOCATIONS, &location) : NULL;
}

void path_cut(struct path *path)
{
    struct tree *tree = path->tree;
    struct profile_function function = {.name = CUT_NAME, .module = "", .kind = KIND_LABEL};
    struct profile_function *kept = INTERN(&tree->functions, SIZE_MAX, &function);
    if (kept)
        kept->title = CUT_NAME;
    struct profile_location location = {.function = kept, .file = ""};
    struct profile_node key = {.parent = path->node,
                               .location =
                                   kept ? INTERN(&tree->locations, SIZE_MAX, &location) : NULL};
    path->is_cut = true;
    path->node = key.location ? INTERN(&tree->nodes, MAX_TREE_NODES + MAX_CUT_NODES, &key) : NULL;
    key.parent = NULL;
    if (!path->node && key.location)
        path->node = INTERN(&tree->nodes, SIZE_MAX, &key);
}

static void add_node(struct path *path, const struct profile_location *location)
{
    struct profile_node key = {.parent = path->node, .location = location};
    struct profile_node *node = location ? INTERN(&path->tree->nodes, MAX_TREE_NODES, &key) : NULL;
    if (node)
        path->node = node;
    else
        path_cut(path);
}

static void add_placeless(struct path *path, enum frame_kind kind, const char *name)
{
    if (!path->is_cut)
        add_node(path,
                 add_location(path->tree, (struct profile_function){.name = name, .kind = kind},
                              (struct profile_location){0}));
}

static const struct profile_location *location_of(struct tree *tree, struct frame_name *frame)
{
    if (!frame->note)
        frame->note = add_location(tree,
                                   (struct profile_function){.name = frame->name,
                                                             .module = frame->module,
                                                             .index = (uint32_t)frame->place.id},
                                   (struct profile_location){.file = frame->file,
                                                             .line = frame->line,
                                                             .offset = frame->place.offset,
                                                             .tier = frame->place.tier});
    return frame->note;
}

void path_add_frame(struct path *path, struct frame_name *frame)
{
    if (!frame || !frame->name)
        add_placeless(path, KIND_UNKNOWN, "[unknown]");
    else if (!path->is_cut)
        add_node(path, location_of(path->tree, frame));
}

void path_add_host(struct path *path, const char *name)
{
    char cut[MAX_HOST_NAME_BYTES + 1];
    snprintf(cut, sizeof cut, "%.*s", (int)text_fitting_size(name, MAX_HOST_NAME_BYTES), name);
    add_placeless(path, KIND_HOST, cut);
}

void path_add_label(struct path *path, const char *format, ...)
{
    char text[128];
    char label[sizeof text + 2];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    snprintf(label, sizeof label, "[%s]", text);
    add_placeless(path, KIND_LABEL, label);
}

struct path path_start(struct tree *tree, const struct groups *groups, struct thread_key thread,
                       bool is_truncated)
{
    struct path path = {.tree = tree};
    for (size_t i = 0; i < groups->count; i++)
        path_add_label(&path, "%s %u", group_name(groups->items[i]),
                       groups->items[i] == GROUP_PROCESS ? thread.pid : thread.thread);
    if (is_truncated)
        path_add_label(&path, TRUNCATED_LABEL);
    return path;
}

void path_count(const struct path *path, uint64_t samples)
{
    if (path->node)
        path->node->samples += samples;
    else
        path->tree->dropped += samples;
}

struct name_use {
    const char *name;
    size_t count;
};

static const char *make_title(struct tree *tree, const struct profile_function *function,
                              bool is_shared)
{
    char *title;
    int size;
    if (function->kind == KIND_HOST)
        size = asprintf(&title, "%s [host]", function->name);
    else if (function->kind == KIND_GUEST && (is_shared || !*function->name))
        size = asprintf(&title, "%s (%s#%u)", function->name, function->module, function->index);
    else
        return function->name;
    if (size < 0)
        return NULL;
    const char *kept = intern_reply_text(&tree->texts, title);
    free(title);
    return kept ? kept : function->name;
}

static struct name_use *use_of(struct set *uses, const struct profile_function *function)
{
    return set_add(uses, (const void *)&function->name, sizeof function->name,
                   sizeof(struct name_use));
}

static bool set_titles(struct tree *tree)
{
    struct set uses = {0};
    bool is_whole = true;
    for (size_t i = 0; is_whole && i < tree->functions.count; i++) {
        const struct profile_function *function = tree->functions.items[i];
        struct name_use *use = use_of(&uses, function);
        is_whole = use;
        if (use && function->kind != KIND_HOST)
            use->count++;
    }
    for (size_t i = 0; is_whole && i < tree->functions.count; i++) {
        struct profile_function *function = tree->functions.items[i];
        function->title = make_title(tree, function, use_of(&uses, function)->count > 1);
        is_whole = function->title;
    }
    set_clear(&uses);
    return is_whole;
}

static bool passes(const struct profile_function *function, struct report_filter *filter)
{
    if (!filter->names.filter && !filter->modules.filter)
        return true;
    /* A profile of labels alone has samples too, and its reader should learn where they went. */
    filter->has_seen_any = true;
    return (function->kind == KIND_GUEST || function->kind == KIND_HOST) &&
           report_filter_passes(filter, function->name, NULL, function->module);
}

/* What holds for a node's whole stack. */
struct ancestry {
    uint32_t frames, unknown_frames;
    bool passes, is_truncated;
};

static void add_totals(struct tree *tree, const bool *function_passes, struct ancestry *ancestries,
                       struct tree_totals *totals)
{
    for (size_t i = 0; i < tree->nodes.count; i++) {
        struct profile_node *node = tree->nodes.items[i];
        const struct profile_function *function = node->location->function;
        struct ancestry *stack = &ancestries[node->number];
        *stack = ancestries[node->parent ? node->parent->number : 0];
        stack->frames += function->kind != KIND_LABEL;
        stack->unknown_frames += function->kind == KIND_UNKNOWN;
        stack->passes |= function_passes[function->number];
        stack->is_truncated |=
            function->kind == KIND_LABEL && strcmp(function->name, "[" TRUNCATED_LABEL "]") == 0;
        if (!stack->passes)
            node->samples = 0;
        totals->samples += node->samples;
        totals->truncated += node->samples * stack->is_truncated;
        totals->frames += node->samples * stack->frames;
        totals->unknown_frames += node->samples * stack->unknown_frames;
    }
}

tapvm_error *tree_prepare(struct tree *tree, struct report_filter *filter,
                          struct tree_totals *totals)
{
    *totals = (struct tree_totals){0};
    bool *function_passes = calloc(tree->functions.count + 1, sizeof *function_passes);
    struct ancestry *ancestries = calloc(tree->nodes.count + 1, sizeof *ancestries);
    bool has_memory = function_passes && ancestries && set_titles(tree);
    for (size_t i = 0; has_memory && i < tree->functions.count; i++)
        function_passes[i + 1] = passes(tree->functions.items[i], filter);
    if (has_memory)
        add_totals(tree, function_passes, ancestries, totals);
    free(function_passes);
    free(ancestries);
    return has_memory ? NULL : error_out_of_memory();
}

uint64_t tree_cut_samples(const struct tree *tree)
{
    uint64_t samples = 0;
    for (size_t i = 0; i < tree->nodes.count; i++) {
        const struct profile_node *node = tree->nodes.items[i];
        const struct profile_function *function = node->location->function;
        if (function->kind == KIND_LABEL && strcmp(function->name, CUT_NAME) == 0)
            samples += node->samples;
    }
    return samples;
}

bool tree_is_filling(const struct tree *tree)
{
    return tree->nodes.count > MAX_TREE_NODES / 2 ||
           tree->locations.count > MAX_TREE_LOCATIONS / 2 ||
           tree->texts.bytes > MAX_TEXTS_BYTES / 2;
}

void tree_clear_samples(struct tree *tree)
{
    for (size_t i = 0; i < tree->nodes.count; i++)
        ((struct profile_node *)tree->nodes.items[i])->samples = 0;
    tree->dropped = 0;
}

void tree_clear(struct tree *tree)
{
    set_clear(&tree->texts);
    set_clear(&tree->functions);
    set_clear(&tree->locations);
    set_clear(&tree->nodes);
}

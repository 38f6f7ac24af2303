/* Builds the tree of calls, and makes it ready for a report. */
#include "bpf/tapstat/commands/profile/tree.h"

#include "bpf/tapstat/commands/profile/titles.h"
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

/* NULL without room, as for the next two. */
static const struct profile_function *add_function(struct tree *tree,
                                                   struct profile_function function)
{
    function.name = intern_reply_text(&tree->texts, function.name);
    function.module = intern_reply_text(&tree->texts, function.module);
    if (function.build_id)
        function.build_id = intern_reply_text(&tree->texts, function.build_id);
    if (function.source_name)
        function.source_name = intern_reply_text(&tree->texts, function.source_name);
    return function.name && function.module
               ? INTERN(&tree->functions, MAX_TREE_LOCATIONS, &function)
               : NULL;
}

static const struct profile_location *add_location(struct tree *tree,
                                                   struct profile_location location)
{
    return location.function ? INTERN(&tree->locations, MAX_TREE_LOCATIONS, &location) : NULL;
}

static const struct profile_function *function_at(struct tree *tree, const struct frame_name *frame,
                                                  size_t level, const char *file)
{
    struct source_frame source = frame_source(frame, level);
    struct profile_function function = {
        .name = source.function, .module = frame->module, .kind = KIND_INLINED};
    if (level + 1 == frame_depth(frame))
        function = (struct profile_function){.name = frame->name,
                                             .module = frame->module,
                                             .build_id = frame->build_id,
                                             .source_name = frame->source_name,
                                             .index = (uint32_t)frame->place.id};
    if (tree->is_by_line && *file) {
        function.file = file;
        function.line = source.line;
    }
    return add_function(tree, function);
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
    if (path->is_cut)
        return;
    struct profile_location location = {
        .function = add_function(path->tree, (struct profile_function){.name = name, .kind = kind}),
        .file = ""};
    add_node(path, add_location(path->tree, location));
}

/* NULL without room. */
static const struct profile_location *location_of(struct tree *tree, const struct frame_name *frame)
{
    struct profile_line lines[SOURCE_MAX_FRAMES];
    size_t depth = frame_depth(frame);
    for (size_t level = 0; level < depth; level++) {
        struct source_frame source = frame_source(frame, level);
        const char *file = intern_reply_text(&tree->texts, source.file);
        lines[level] = (struct profile_line){file ? function_at(tree, frame, level, file) : NULL,
                                             file, source.line};
        if (!lines[level].function)
            return NULL;
    }
    struct profile_location location = {.function = lines[depth - 1].function,
                                        .file = lines[0].file,
                                        .line = frame->line,
                                        .offset = frame->place.offset,
                                        .tier = frame->place.tier,
                                        .inlined_count = frame->inlined_count};
    if (depth > 1)
        location.inlined = intern_reply_bytes(&tree->texts, lines, depth * sizeof *lines);
    return depth == 1 || location.inlined ? add_location(tree, location) : NULL;
}

void path_add_frame(struct path *path, struct frame_name *frame)
{
    if (!frame || !frame->name) {
        add_placeless(path, KIND_UNKNOWN, "[unknown]");
    } else if (!path->is_cut) {
        if (!frame->note)
            frame->note = location_of(path->tree, frame);
        add_node(path, frame->note);
    }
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
                       uint64_t goroutine, bool is_truncated)
{
    struct path path = {.tree = tree};
    for (size_t i = 0; i < groups->count; i++) {
        if (groups->items[i] != GROUP_GOROUTINE)
            path_add_label(&path, "%s %u", group_name(groups->items[i]),
                           groups->items[i] == GROUP_PROCESS ? thread.pid : thread.thread);
        else if (goroutine)
            path_add_label(&path, "goroutine %llu", (unsigned long long)goroutine);
        else
            path_add_label(&path, "no goroutine");
    }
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

static bool passes(const struct profile_function *function, struct report_filter *filter)
{
    if (!filter->names.filter && !filter->modules.filter)
        return true;
    /* A profile of labels alone has samples too, and its reader should learn where they went. */
    filter->has_seen_any = true;
    return function->kind != KIND_LABEL && function->kind != KIND_UNKNOWN &&
           report_filter_passes(filter, function->name, function->source_name, function->module);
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
        for (size_t level = 0; level < location_depth(node->location); level++)
            stack->passes |= function_passes[location_line(node->location, level).function->number];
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
    bool has_memory = function_passes && ancestries && titles_set(tree);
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

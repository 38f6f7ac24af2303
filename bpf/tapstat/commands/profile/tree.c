/* Builds the tree of calls, and makes it ready for a report. */
#include "bpf/tapstat/commands/profile/tree.h"

#include "bpf/tapstat/commands/profile/titles.h"
#include "bpf/tapstat/session/report_filter.h"
#include "bpf/tapstat/target/target_labels.h"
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

static void add_placeless(struct path *path, struct profile_function function)
{
    if (path->is_cut)
        return;
    struct profile_location location = {.function = add_function(path->tree, function), .file = ""};
    add_node(path, add_location(path->tree, location));
}

/* Takes its function, its file and what was inlined from `lines`. NULL without room. */
static const struct profile_location *add_location_with(struct tree *tree,
                                                        struct profile_location location,
                                                        const struct profile_line *lines,
                                                        size_t depth)
{
    location.function = lines[depth - 1].function;
    location.file = lines[0].file;
    if (depth > 1)
        location.inlined = intern_reply_bytes(&tree->texts, lines, depth * sizeof *lines);
    return depth == 1 || location.inlined ? add_location(tree, location) : NULL;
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
    struct profile_location location = {.line = frame->line,
                                        .offset = frame->place.offset,
                                        .tier = frame->place.tier,
                                        .inlined_count = frame->inlined_count};
    return add_location_with(tree, location, lines, depth);
}

void path_add_frame(struct path *path, struct frame_name *frame)
{
    if (!frame || !frame->name) {
        add_placeless(path, (struct profile_function){.name = "[unknown]", .kind = KIND_UNKNOWN});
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
    add_placeless(path, (struct profile_function){.name = cut, .kind = KIND_HOST});
}

void path_add_label(struct path *path, const char *format, ...)
{
    char text[MAX_LABEL_KEY_BYTES + MAX_LABEL_BYTES + 2];
    char label[sizeof text + 2];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    snprintf(label, sizeof label, "[%s]", text);
    add_placeless(path, (struct profile_function){.name = label, .kind = KIND_LABEL});
}

void path_add_owner(struct path *path, const struct groups *groups, struct stack_owner owner,
                    bool is_truncated)
{
    for (size_t i = 0; i < groups->count; i++) {
        enum group group = groups->items[i];
        const char *name = groups_name(groups, group);
        if (group == GROUP_PROCESS || group == GROUP_THREAD)
            path_add_label(path, "%s %u", name,
                           group == GROUP_PROCESS ? owner.thread.pid : owner.thread.thread);
        else if (group == GROUP_GOROUTINE && owner.goroutine)
            path_add_label(path, "%s %llu", name, (unsigned long long)owner.goroutine);
        else if (*label_in(owner.labels, name))
            path_add_label(path, "%s %s", name, label_in(owner.labels, name));
        else
            path_add_label(path, "no %s", name);
    }
    if (is_truncated)
        path_add_label(path, TRUNCATED_LABEL);
}

void path_add_tag(struct path *path, const char *key, const char *value)
{
    add_placeless(path, (struct profile_function){.name = value, .module = key, .kind = KIND_TAG});
}

static const struct profile_function *copy_function(struct tree *tree,
                                                    const struct profile_function *original)
{
    struct profile_function function = *original;
    function.number = 0;
    function.title = NULL;
    if (function.file)
        function.file = intern_reply_text(&tree->texts, function.file);
    return add_function(tree, function);
}

/* NULL without room. */
static const struct profile_location *copy_location(struct tree *tree,
                                                    const struct profile_location *original)
{
    struct profile_line lines[SOURCE_MAX_FRAMES];
    size_t depth = location_depth(original);
    for (size_t level = 0; level < depth; level++) {
        struct profile_line line = location_line(original, level);
        lines[level] = (struct profile_line){copy_function(tree, line.function),
                                             intern_reply_text(&tree->texts, line.file), line.line};
        if (!lines[level].function || !lines[level].file)
            return NULL;
    }
    struct profile_location location = *original;
    location.number = 0;
    return add_location_with(tree, location, lines, depth);
}

/* What a copy keeps for each node of the original. */
struct copied_node {
    struct path path;
    bool is_needed;
};

static void copy_nodes(const struct tree *from, const struct tree_copying *copying,
                       struct copied_node *nodes, const struct profile_location **locations)
{
    for (size_t i = from->nodes.count; i-- > 0;) {
        const struct profile_node *node = from->nodes.items[i];
        nodes[node->number].is_needed |= copying->samples[node->number] > 0;
        nodes[node->parent ? node->parent->number : 0].is_needed |= nodes[node->number].is_needed;
    }
    for (size_t i = 0; i < from->nodes.count; i++) {
        const struct profile_node *node = from->nodes.items[i];
        const struct profile_function *function = node->location->function;
        if (!nodes[node->number].is_needed)
            continue;
        struct path *path = &nodes[node->number].path;
        *path = nodes[node->parent ? node->parent->number : 0].path;
        if (!path->is_cut && (function->kind != KIND_TAG || !copying->keeps_tag ||
                              copying->keeps_tag(copying->context, function->module))) {
            const struct profile_location **location = &locations[node->location->number];
            if (!*location)
                *location = copy_location(path->tree, node->location);
            add_node(path, *location);
        }
        path_count(path, copying->samples[node->number]);
        if (copying->copies)
            copying->copies[node->number] = path->node;
    }
}

tapvm_error *tree_copy(const struct tree *from, const struct tree_copying *copying, struct tree *to)
{
    struct copied_node *nodes = calloc(from->nodes.count + 1, sizeof *nodes);
    const struct profile_location **locations =
        calloc(from->locations.count + 1, sizeof(const struct profile_location *));
    bool has_memory = nodes && locations;
    if (has_memory) {
        nodes[0].path.tree = to;
        copy_nodes(from, copying, nodes, locations);
    }
    free(nodes);
    free((void *)locations);
    return has_memory ? NULL : error_out_of_memory();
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
    return (is_guest_code(function) || function->kind == KIND_HOST) &&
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
        stack->frames += function->kind != KIND_LABEL && function->kind != KIND_TAG;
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

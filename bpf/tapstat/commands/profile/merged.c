/* Merges the nodes that differ only in where their functions stood. */
#include "bpf/tapstat/commands/profile/merged.h"

#include "probes/base/error.h"
#include "probes/base/text.h"
#include "probes/command/message.h"

#include <stdlib.h>
#include <string.h>

/* Past either, inlined calls get no node. The writers recurse as deep as the tree is. */
#define MAX_NODES (1 << 19)
#define MAX_DEPTH (1 << 13)

/* What is known of one node of the tree, by its number. Number 0 stands for the root. */
struct image {
    uint64_t total;
    struct merged_node *merged;
};

static struct image *parent_image(struct image *images, const struct profile_node *node)
{
    return &images[node->parent ? node->parent->number : 0];
}

/* The nodes of one frame, from the outermost. Returns the innermost, or NULL without memory. */
static struct merged_node *add_frame(struct merged *merged, struct merged_node *parent,
                                     const struct profile_location *location, uint64_t total)
{
    size_t depth = location_depth(location);
    bool has_room = merged->nodes.count < MAX_NODES && parent->depth < MAX_DEPTH;
    merged->lacks_inlined |= !has_room && depth > 1;
    for (size_t level = depth; level-- > (has_room ? 0 : depth - 1);) {
        const struct profile_function *function = location_line(location, level).function;
        struct merged_node key = {.parent = parent, .title = function->title};
        struct merged_node *node =
            set_add(&merged->nodes, &key, offsetof(struct merged_node, function), sizeof key);
        if (!node)
            return NULL;
        if (!node->number) {
            node->number = merged->nodes.count;
            node->function = function;
            node->depth = parent->depth + 1;
        }
        node->total += total;
        if (location->tier == TAPVM_COMPILED)
            node->compiled += total;
        else if (location->tier == TIER_SUSPENDED)
            node->suspended += total;
        parent = node;
    }
    return parent;
}

static bool add_nodes(const struct tree *tree, struct image *images, struct merged *merged)
{
    for (size_t i = tree->nodes.count; i-- > 0;) {
        const struct profile_node *node = tree->nodes.items[i];
        images[node->number].total += node->samples;
        parent_image(images, node)->total += images[node->number].total;
    }
    merged->root.total = images[0].total;
    images[0].merged = &merged->root;
    for (size_t i = 0; i < tree->nodes.count; i++) {
        const struct profile_node *node = tree->nodes.items[i];
        struct image *image = &images[node->number];
        if (image->total == 0)
            continue;
        image->merged =
            add_frame(merged, parent_image(images, node)->merged, node->location, image->total);
        if (!image->merged)
            return false;
        image->merged->self += node->samples;
    }
    return true;
}

static int by_title(const void *left, const void *right)
{
    return strcmp((*(struct merged_node *const *)left)->title,
                  (*(struct merged_node *const *)right)->title);
}

static bool link_children(struct merged *merged)
{
    size_t count = merged->nodes.count;
    struct merged_node **sorted = calloc(count + 1, sizeof *sorted);
    if (!sorted)
        return false;
    for (size_t i = 0; i < count; i++)
        sorted[i] = merged->nodes.items[i];
    qsort((void *)sorted, count, sizeof *sorted, by_title);
    for (size_t i = count; i-- > 0;) {
        sorted[i]->next_sibling = sorted[i]->parent->first_child;
        sorted[i]->parent->first_child = sorted[i];
    }
    free((void *)sorted);
    return true;
}

tapvm_error *merge_by_function(const struct tree *tree, struct merged *merged)
{
    *merged = (struct merged){0};
    struct image *images = calloc(tree->nodes.count + 1, sizeof *images);
    bool is_whole = images && add_nodes(tree, images, merged) && link_children(merged);
    free(images);
    if (merged->lacks_inlined)
        message("warning: the profile is so large or deep that some inlined functions count for "
                "their callers; use --filter, or --format pprof");
    return is_whole ? NULL : error_out_of_memory();
}

/* Merges the nodes that differ only in where their functions stood. */
#include "bpf/tapstat/commands/profile/merged.h"

#include "probes/base/error.h"

#include <stdlib.h>
#include <string.h>

/* What is known of one node of the tree, by its number. Number 0 stands for the root. */
struct image {
    uint64_t total;
    struct merged_node *merged;
};

static struct image *parent_image(struct image *images, const struct profile_node *node)
{
    return &images[node->parent ? node->parent->number : 0];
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
        struct merged_node key = {.parent = parent_image(images, node)->merged,
                                  .function = node->location->function};
        image->merged =
            set_add(&merged->nodes, &key, offsetof(struct merged_node, first_child), sizeof key);
        if (!image->merged)
            return false;
        if (!image->merged->number)
            image->merged->number = merged->nodes.count;
        image->merged->self += node->samples;
        image->merged->total += image->total;
        if (node->location->tier == TAPVM_COMPILED)
            image->merged->compiled += image->total;
    }
    return true;
}

static int by_title(const void *left, const void *right)
{
    return strcmp((*(struct merged_node *const *)left)->function->title,
                  (*(struct merged_node *const *)right)->function->title);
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
    return is_whole ? NULL : error_out_of_memory();
}

/* A profile: samples in a tree of calls. It holds its own copy of every name. */
#ifndef BPF_TAPSTAT_COMMANDS_PROFILE_TREE_H
#define BPF_TAPSTAT_COMMANDS_PROFILE_TREE_H

#include "bpf/tapstat/target/frame_names.h"
#include "probes/report/groups.h"

#define MAX_TREE_NODES (1 << 18)
#define MAX_TREE_LOCATIONS (1 << 17)
/* Past those, a stack ends in a node with this name. These have a limit of their own. */
#define CUT_NAME "[cut]"
#define MAX_CUT_NODES (1 << 16)

enum frame_kind {
    KIND_GUEST,
    KIND_INLINED, /* by the guest's own compiler; only ever in a location's `inlined` */
    KIND_HOST,
    KIND_LABEL, /* no function at all, such as "[kernel]" */
    KIND_UNKNOWN,
    KIND_TAG, /* a pprof label, before all frames: `module` is its key, `name` its value */
};

/* In each of these three, the members before `number` are its key. Numbers count from 1. */
struct profile_function {
    const char *name, *module;
    const char *build_id;    /* or NULL */
    const char *source_name; /* or NULL */
    const char *file;        /* with `line`; NULL unless the tree is by line and knows this one */
    uint64_t line;
    uint32_t index;
    uint32_t kind;

    size_t number;
    /* Set by tree_prepare. An inlined function has the same title as its own body. */
    const char *title;
};

static inline bool is_guest_code(const struct profile_function *function)
{
    return function->kind == KIND_GUEST || function->kind == KIND_INLINED;
}

struct profile_line {
    const struct profile_function *function;
    const char *file; /* empty if unknown */
    uint64_t line;
};

struct profile_location {
    const struct profile_function *function;
    const char *file; /* empty if unknown */
    uint32_t line, offset;
    uint32_t tier;
    /* Innermost first, and ending with `function`. None where nothing was inlined. */
    uint32_t inlined_count;
    const struct profile_line *inlined;

    size_t number;
};

static inline size_t location_depth(const struct profile_location *location)
{
    return location->inlined_count ? location->inlined_count : 1;
}

/* From the innermost at 0. */
static inline struct profile_line location_line(const struct profile_location *location,
                                                size_t level)
{
    return location->inlined_count
               ? location->inlined[level]
               : (struct profile_line){location->function, location->file, location->line};
}

struct profile_node {
    const struct profile_node *parent; /* NULL in an outermost frame */
    const struct profile_location *location;

    size_t number;
    uint64_t samples; /* in which this was the innermost frame */
};

/* A zeroed one is empty. Parents come before their children in `nodes`. */
struct tree {
    bool is_by_line; /* each line of a function is a function of its own */
    struct set texts;
    struct set functions, locations, nodes;
    uint64_t dropped; /* samples that found no stack, or no memory */
};

/* Follows one stack from its outermost frame inwards. Start with `tree`. */
struct path {
    struct tree *tree;
    struct profile_node *node;
    bool is_cut; /* it takes no more frames; without memory, `node` is then NULL */
};

struct thread_key {
    uint32_t pid, thread;
};

/* Whose a stack is. */
struct stack_owner {
    struct thread_key thread;
    uint64_t goroutine;   /* or 0 */
    const json_t *labels; /* or NULL */
};

/* Adds a label for each of `groups`: processes, threads, goroutines and the owner's labels. */
void path_add_owner(struct path *path, const struct groups *groups, struct stack_owner owner,
                    bool is_truncated);
void path_add_tag(struct path *path, const char *key, const char *value);
/* NULL, and a frame without a name, are an unknown frame. Its `note` then points into the tree. */
void path_add_frame(struct path *path, struct frame_name *frame);
void path_add_host(struct path *path, const char *name);
/* Shown in square brackets. */
void path_add_label(struct path *path, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
/* Ends it with a frame that stands for all that there is no room for. */
void path_cut(struct path *path);
void path_count(const struct path *path, uint64_t samples);

/* What to copy of a tree. Both lists go by the number of a node. */
struct tree_copying {
    const uint64_t *samples;
    struct profile_node *
        *copies; /* receives those of the nodes with samples; NULL without memory */
    bool (*keeps_tag)(const void *context, const char *key); /* NULL keeps all */
    const void *context;
};

/* Adds those stacks to `to`, which is by line if `from` is. */
tapvm_error *tree_copy(const struct tree *from, const struct tree_copying *copying,
                       struct tree *to);

/* In samples; the last two count every frame of each. */
struct tree_totals {
    uint64_t samples, truncated;
    uint64_t frames, unknown_frames;
};

struct report_filter;

/* Before a report: drops the samples in which no frame passes both filters, and sets the titles. */
tapvm_error *tree_prepare(struct tree *tree, struct report_filter *filter,
                          struct tree_totals *totals);

/* In stacks that end in CUT_NAME. */
uint64_t tree_cut_samples(const struct tree *tree);

/* Whether it has used half of any of its limits. */
bool tree_is_filling(const struct tree *tree);

void tree_clear_samples(struct tree *tree);
void tree_clear(struct tree *tree);

#endif

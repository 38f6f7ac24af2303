/* What a histogram is grouped by: an ordered list, outermost first. The opcode is innermost. */
#ifndef PROBES_REPORT_GROUPS_H
#define PROBES_REPORT_GROUPS_H

#include "probes/base/label.h"

#define MAX_GROUP_LABELS 4

enum group {
    GROUP_FUNCTION,
    GROUP_TIER,
    GROUP_THREAD,
    GROUP_SOURCE,
    GROUP_MODULE,
    GROUP_LANGUAGE,
    GROUP_PROCESS,
    GROUP_LINE,
    GROUP_GOROUTINE, /* only in a profile */
    GROUP_OPCODE,    /* implied, so never in a list */
    GROUP_LABEL,     /* the first of a list's `labels`; the others have the numbers after it */
};

/* A zeroed one groups by opcode alone. */
struct groups {
    size_t count;
    enum group items[GROUP_OPCODE + MAX_GROUP_LABELS];
    char labels[MAX_GROUP_LABELS][MAX_LABEL_KEY_BYTES + 1]; /* keys */
    size_t label_count;
    bool is_flat; /* without the opcode */
};

/* Reads "function, tier". NULL gives no groups. A last "opcode" is allowed and changes nothing. */
tapvm_error *groups_parse(const char *text, struct groups *groups);

/* For a repeated option: appends the groups of `text` that the list does not have yet. */
tapvm_error *groups_add(const char *text, struct groups *groups);
/* These two are tapstat's, and take any other word for the key of a label. */
tapvm_error *groups_add_with_labels(const char *text, struct groups *groups);
tapvm_error *groups_add_for_profile(const char *text, struct groups *groups);

/* Leaves out the opcode. That needs some other group. */
tapvm_error *groups_flatten(struct groups *groups);

#define GROUPS_TEXT_SIZE 112

/* "function,tier", which groups_parse reads back. Returns `text`. */
char *groups_text(const struct groups *groups, char text[static GROUPS_TEXT_SIZE]);

bool groups_have(const struct groups *groups, enum group group);
const char *group_name(enum group group);
/* The same, or a label's key. */
const char *groups_name(const struct groups *groups, enum group group);

#endif

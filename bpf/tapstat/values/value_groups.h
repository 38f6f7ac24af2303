/* The key and the stack of a row, in forms that outlast their process. */
#ifndef BPF_TAPSTAT_VALUES_VALUE_GROUPS_H
#define BPF_TAPSTAT_VALUES_VALUE_GROUPS_H

#include "bpf/tapstat/session/rows.h"
#include "bpf/tapstat/values/value_plan.h"
#include "bpf/tapstat/values/value_stacks.h"

/* Its texts are the rows' own. A zeroed one stands for no group. */
struct value_group {
    const char *key;    /* for text: as values_print has it */
    const char *frames; /* for text: as stack_print has them; NULL without --stack */
    const char *json;   /* for JSON: the members, as an object */
};

/* For a row_key's `group`. Stacks that differ only in their tiers are one. From malloc, or NULL. */
char *value_group_identity(const struct value_plan *plan, const struct tapvm_usdt_capture *capture);

/* For a new row. */
tapvm_error *value_group_describe(struct value_group *group, struct rows *rows,
                                  struct session *session, pid_t pid, const struct value_plan *plan,
                                  const struct tapvm_usdt_capture *capture);

/* Takes over the object, as in json.h. */
json_t *with_group(json_t *object, const struct value_group *group);

#endif

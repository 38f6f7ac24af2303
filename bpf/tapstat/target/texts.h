/* A bounded set of the strings in a target's replies. */
#ifndef BPF_TAPSTAT_TARGET_TEXTS_H
#define BPF_TAPSTAT_TARGET_TEXTS_H

#include "probes/base/set.h"

#include <jansson.h>

#define MAX_TEXTS_BYTES (16 << 20)

/* The one copy of this text's printable form, where NULL stands for "". NULL without room. */
const char *texts_add(struct set *texts, const char *text);
/* The same for a member of an object. One that is no string is "". */
const char *texts_add_member(struct set *texts, const json_t *object, const char *key);

#endif

/*
 * A set of strings keeps one copy of each, so that equal strings are equal pointers. A copy lasts
 * until set_clear, or until set_release has undone each call that interned it.
 */
#ifndef PROBES_BASE_INTERN_H
#define PROBES_BASE_INTERN_H

#include "probes/base/set.h"

/* NULL without memory. */
const char *intern(struct set *strings, const char *text);
/* Interns the text's printable form. NULL also for a new copy of over `room_bytes`. */
const char *intern_printable(struct set *strings, const char *text, size_t room_bytes);

#endif

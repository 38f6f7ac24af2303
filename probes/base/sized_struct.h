/* Reads the public option structs, which start with their own size so that they can grow. */
#ifndef PROBES_BASE_SIZED_STRUCT_H
#define PROBES_BASE_SIZED_STRUCT_H

#include <tapvm/base.h>

/*
 * Copies what the caller gave and zeroes the rest; NULL gives all zeroes. Fails when the size is
 * unset, or when a newer caller set a member that this library does not know.
 */
tapvm_error *options_copy(void *copy, size_t copy_size, const void *given);

/* For a struct that a language fills, where a member that this library lacks does no harm. */
void sized_copy(void *copy, size_t copy_size, const void *given, size_t given_size);

#endif

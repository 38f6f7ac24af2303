/* The paths at which a guest sees its directories. */
#ifndef VM_WASI_GUEST_PATH_H
#define VM_WASI_GUEST_PATH_H

#include <stdbool.h>

/*
 * The shortest spelling of `path`, by its text alone: "/a//x/." is "/a/x", and "x/.." is ".". Go
 * cleans each path like this before it looks for a directory whose name begins it. From malloc;
 * NULL without memory.
 */
char *guest_path_clean(const char *path);

/*
 * wasi-libc cleans nothing but the start of a directory's name. This says whether it finds the
 * directory named `clean` for a path that begins with `typed`.
 */
bool guest_path_is_found_as(const char *typed, const char *clean);

#endif

/*
 * Acts on a guest's paths beneath a directory. The kernel does all of the walking, so neither a
 * link nor a rename by another process leads outside. Each function returns 0 or an error number,
 * and EPERM for a path that would leave.
 */
#ifndef VM_WASI_SANDBOX_H
#define VM_WASI_SANDBOX_H

#include <limits.h>
#include <sys/stat.h>
#include <tapvm/tapvm.h>

/* A path as the guest gives it. */
struct sandbox_path {
    int directory;
    bool follow; /* a link in the last component */
    char text[PATH_MAX];
};

/* Copies a guest's bytes, which another of its threads may be changing. */
int sandbox_copy_path(char text[PATH_MAX], const void *bytes, size_t size);

/* `flags` are open's. The caller closes `*opened`. */
int sandbox_open(int directory, const char *path, int flags, int *opened);
/* Opening a FIFO waits for its other end, or until `store` is interrupted. */
int sandbox_open_path(const tapvm_store *store, const struct sandbox_path *path, int flags,
                      int *opened);

int sandbox_stat(const struct sandbox_path *path, struct stat *status);
int sandbox_set_times(const struct sandbox_path *path, const struct timespec times[2]);
/* Cuts the link's contents at `*size`, and sets that. */
int sandbox_read_link(const struct sandbox_path *path, char *contents, size_t *size);

int sandbox_make_directory(const struct sandbox_path *path);
/* `flags` are unlinkat's. */
int sandbox_remove(const struct sandbox_path *path, int flags);
int sandbox_rename(const struct sandbox_path *source, const struct sandbox_path *target);
int sandbox_link(const struct sandbox_path *source, const struct sandbox_path *target);
int sandbox_symlink(const char *contents, const struct sandbox_path *path);

#endif

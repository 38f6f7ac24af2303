/*
 * Resolves a guest's paths beneath a directory. The kernel does all of the walking, so neither a
 * link nor a rename by another process leads outside. Each function returns 0 or an error number,
 * and EPERM for a path that would leave.
 */
#ifndef VM_WASI_SANDBOX_H
#define VM_WASI_SANDBOX_H

/* `flags` are open's. The caller closes `*opened`. */
int sandbox_open(int directory, const char *path, int flags, int *opened);

/* A name in a directory, for the system calls that cannot confine a whole path. */
struct sandbox_entry {
    int parent;       /* owned; -1 until resolved */
    const char *name; /* one component, never "..", perhaps with trailing slashes */
};

#define SANDBOX_NO_ENTRY ((struct sandbox_entry){.parent = -1})

/*
 * The name points into `path`. It is safe only with calls that make or remove the name itself
 * (mkdirat, unlinkat, renameat). Those that look it up would follow a link before a trailing slash,
 * whatever their flags say.
 */
int sandbox_find_entry(int directory, const char *path, struct sandbox_entry *entry);

/* The same, but safe to look up: a path with a trailing slash is resolved whole, and named ".". */
int sandbox_find_bare_entry(int directory, const char *path, struct sandbox_entry *entry);

void sandbox_release(struct sandbox_entry *entry);

#endif

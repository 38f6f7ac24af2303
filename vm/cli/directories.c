/*
 * Gives a guest the directories of --dir, under the names that its language will look for.
 *
 * WASI has no working directory, and a guest finds a file's directory by comparing text. wasi-libc,
 * which C and Rust use, starts at the root and compares a path as it is spelt. Go starts at $PWD,
 * or else in the first directory, and compares a clean absolute path. Where no one name suits both,
 * the directory gets a second descriptor. With a listener there is no room for that, since its
 * number is promised and neither language looks for a directory beyond it.
 */
#include "vm/cli/directories.h"

#include "probes/base/error.h"
#include "probes/command/message.h"
#include "vm/wasi/context.h"
#include "vm/wasi/guest_path.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct directory {
    const char *host;
    const char *typed; /* such as "./x/" */
    char *clean;       /* "x" */
    char *rooted;      /* "/x" */
};

struct directories {
    struct directory *items;
    size_t count;
    bool has_root;
    bool has_room;
};

static bool is_root(const struct directory *directory)
{
    return strcmp(directory->clean, "/") == 0 || strcmp(directory->clean, ".") == 0;
}

static bool starts_above_root(const struct directory *directory)
{
    return strcmp(directory->clean, "..") == 0 || strncmp(directory->clean, "../", 3) == 0;
}

/* Beside a root, "/x" would hide a part of it: Go even takes "/xy" for "y" in "/x". */
static bool needs_rooted_name(const struct directories *all, const struct directory *directory)
{
    if (directory->clean[0] == '/' || is_root(directory))
        return false;
    return !all->has_root ||
           !(starts_above_root(directory) || strcmp(directory->host, directory->typed) == 0);
}

static tapvm_error *spell(const struct pair *pair, struct directory *directory)
{
    *directory = (struct directory){
        .host = pair->left, .typed = pair->right, .clean = guest_path_clean(pair->right)};
    char *rooted;
    if (!directory->clean || asprintf(&rooted, "/%s", pair->right) < 0)
        return error_out_of_memory();
    directory->rooted = guest_path_clean(rooted);
    free(rooted);
    return directory->rooted ? NULL : error_out_of_memory();
}

static tapvm_error *grant_first_name(tapvm_wasi *wasi, const struct directories *all,
                                     const struct directory *directory)
{
    bool is_rooted =
        !all->has_room && needs_rooted_name(all, directory) && !starts_above_root(directory);
    if (!all->has_room && !guest_path_is_found_as(directory->typed, directory->clean))
        message("warning: with --listen, the guest sees %s only as %s", directory->typed,
                directory->clean);
    return wasi_add_directory_as(wasi, directory->host,
                                 is_rooted ? directory->rooted : directory->clean);
}

static tapvm_error *grant_other_names(tapvm_wasi *wasi, const struct directories *all,
                                      const struct directory *directory)
{
    tapvm_error *error = NULL;
    if (!guest_path_is_found_as(directory->typed, directory->clean))
        error = wasi_add_directory_as(wasi, directory->host, directory->typed);
    if (!error && needs_rooted_name(all, directory))
        error = wasi_add_directory_as(wasi, directory->host, directory->rooted);
    return error;
}

static void warn_if_hidden(const struct directories *all, const struct directory *directory)
{
    for (const struct directory *other = all->items; other < directory; other++)
        if (strcmp(other->rooted, directory->rooted) == 0 && !starts_above_root(other) &&
            !starts_above_root(directory) && strcmp(other->host, directory->host) != 0)
            message("warning: %s and %s are both at %s for the guest, which will find only one of "
                    "them; give one another place with HOST::GUEST",
                    other->host, directory->host, directory->rooted);
}

static tapvm_error *grant_all(tapvm_wasi *wasi, struct directories *all)
{
    bool has_relative = false;
    for (size_t i = 0; i < all->count; i++) {
        all->has_root |= is_root(&all->items[i]);
        has_relative |= all->items[i].clean[0] != '/';
    }
    tapvm_error *error = NULL;
    for (size_t i = 0; !error && i < all->count; i++) {
        warn_if_hidden(all, &all->items[i]);
        error = grant_first_name(wasi, all, &all->items[i]);
    }
    for (size_t i = 0; !error && all->has_room && i < all->count; i++)
        error = grant_other_names(wasi, all, &all->items[i]);
    if (!error && has_relative && !is_root(&all->items[0]))
        error = tapvm_wasi_set_variable(wasi, "PWD", "/");
    return error;
}

tapvm_error *directories_grant(tapvm_wasi *wasi, const struct run_settings *settings)
{
    const pair_list *pairs = &settings->directories;
    if (pairs->count == 0)
        return NULL;
    struct directories all = {.items = calloc(pairs->count, sizeof *all.items),
                              .count = pairs->count,
                              .has_room = settings->listeners.count == 0};
    if (!all.items)
        return error_out_of_memory();
    tapvm_error *error = NULL;
    for (size_t i = 0; !error && i < all.count; i++)
        error = spell(&pairs->items[i], &all.items[i]);
    if (!error)
        error = grant_all(wasi, &all);
    for (size_t i = 0; i < all.count; i++) {
        free(all.items[i].clean);
        free(all.items[i].rooted);
    }
    free(all.items);
    return error;
}

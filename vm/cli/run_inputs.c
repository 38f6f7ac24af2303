/* Keeps the report of `tapvm run` from replacing what the run reads. */
#include "vm/cli/run_inputs.h"

#include "vm/cli/module_file.h"
#include "vm/wasi/guest_path.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_same(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static bool is_at(const struct stat *file, const char *path)
{
    struct stat other;
    return stat(path, &other) == 0 && is_same(file, &other);
}

static bool is_stdin(const struct stat *file)
{
    struct stat other;
    return fstat(STDIN_FILENO, &other) == 0 && is_same(file, &other);
}

static bool holds_module(const char *path)
{
    char magic[4];
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    bool holds = read(file, magic, sizeof magic) == sizeof magic &&
                 memcmp(magic, "\0asm", sizeof magic) == 0;
    close(file);
    return holds;
}

static bool is_beneath(const struct stat *file, const char *directory, const char *path)
{
    char whole[PATH_MAX];
    return snprintf(whole, sizeof whole, "%s/%s", directory, path) < (int)sizeof whole &&
           is_at(file, whole);
}

/* The guest's path may start with the directory's name, or, as in Go, start inside it. */
static bool leads_to(const struct stat *file, const struct pair *directory, const char *path)
{
    char *name = guest_path_clean(directory->right), *clean = guest_path_clean(path);
    bool leads = is_beneath(file, directory->left, path);
    if (name && clean && !leads) {
        const char *prefix = name + (*name == '/'), *rest = clean + (*clean == '/');
        size_t size = strlen(prefix);
        leads = strncmp(rest, prefix, size) == 0 && rest[size] == '/' &&
                is_beneath(file, directory->left, rest + size);
    }
    free(name);
    free(clean);
    return leads;
}

static const char *argument_for(const struct stat *file, const struct run_settings *settings)
{
    for (size_t i = 0; i < settings->argument_count; i++) {
        const char *word = settings->arguments[i], *equals = strchr(word, '=');
        const char *path = word[0] == '-' && equals ? equals + 1 : word;
        for (size_t j = 0; j < settings->directories.count; j++)
            if (leads_to(file, &settings->directories.items[j], path))
                return word;
    }
    return NULL;
}

tapvm_error *inputs_protect(const struct run_settings *settings)
{
    const char *path = settings->reports.path;
    struct stat file;
    if (!path || strcmp(path, "-") == 0 || stat(path, &file) != 0 || !S_ISREG(file.st_mode))
        return NULL;
    const char *victim = NULL;
    if (module_file_is_stdin(settings->module_path) ? is_stdin(&file)
                                                    : is_at(&file, settings->module_path))
        victim = "the module";
    else if (holds_module(path))
        victim = "a WebAssembly module";
    else if (is_stdin(&file))
        victim = "the guest's standard input";
    if (victim)
        return tapvm_error_new(TAPVM_ERROR_USAGE, "-o %s would overwrite %s", path, victim);
    const char *argument = argument_for(&file, settings);
    return argument ? tapvm_error_new(TAPVM_ERROR_USAGE,
                                      "-o %s would overwrite the file in the guest's argument '%s'",
                                      path, argument)
                    : NULL;
}

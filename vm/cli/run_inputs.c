/* Keeps the report and the core dump of `tapvm run` from replacing what the run reads. */
#include "vm/cli/run_inputs.h"

#include "probes/base/error.h"
#include "probes/command/overwrite.h"
#include "vm/cli/core_file.h"
#include "vm/cli/module_file.h"
#include "vm/wasi/guest_path.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool is_beneath(const struct file_identity *file, const char *directory, const char *path)
{
    char whole[PATH_MAX];
    return snprintf(whole, sizeof whole, "%s/%s", directory, path) < (int)sizeof whole &&
           is_file_at(file, whole);
}

/* The guest's path may start with the directory's name, or, as in Go, start inside it. */
static bool leads_to(const struct file_identity *file, const struct pair *directory,
                     const char *path)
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

static const char *argument_for(const struct file_identity *file,
                                const struct run_settings *settings)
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

static tapvm_error *refuse(const char *option, const char *path, const char *victim)
{
    return usage_error("%s %s would overwrite %s", option, path, victim);
}

static tapvm_error *protect(const struct run_settings *settings, const char *option,
                            const char *path, bool replaces_core)
{
    struct file_identity file;
    if (!overwrite_target(path, &file))
        return NULL;
    bool is_stdin = is_file_open_as(&file, STDIN_FILENO);
    const char *module = settings->module_path;
    if (module_file_is_stdin(module) ? is_stdin : is_file_at(&file, module))
        return refuse(option, path, "the module");
    if (symbol_paths_include(&settings->symbols, path))
        return refuse(option, path, "a file of --symbols");
    const char *kind = overwrite_kind_by_contents(path, false);
    if (kind && !(replaces_core && core_file_is_at(path)))
        return refuse(option, path, kind);
    if (is_stdin)
        return refuse(option, path, "the guest's standard input");
    const char *argument = argument_for(&file, settings);
    return argument ? usage_error("%s %s would overwrite the file in the guest's argument '%s'",
                                  option, path, argument)
                    : NULL;
}

tapvm_error *run_inputs_protect(const struct run_settings *settings)
{
    return protect(settings, "-o", settings->reports.path, false);
}

/* Whether or not there is a file at either. */
static bool are_one_path(const char *left, const char *right)
{
    char directory[PATH_MAX];
    struct file_identity identity;
    snprintf(directory, sizeof directory, "%.*s.", (int)(basename(left) - left), left);
    if (strcmp(basename(left), basename(right)) != 0 || !identify_path(directory, &identity))
        return false;
    snprintf(directory, sizeof directory, "%.*s.", (int)(basename(right) - right), right);
    return is_file_at(&identity, directory);
}

tapvm_error *run_inputs_protect_from_core(const struct run_settings *settings)
{
    const char *path = settings->core_path;
    if (settings->reports.path && are_one_path(path, settings->reports.path))
        return refuse("--coredump", path, "the report of -o");
    return protect(settings, "--coredump", path, true);
}

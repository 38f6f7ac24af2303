/* Recognises an input by its contents, or by a command line that names it. */
#include "bpf/tapstat/session/session_inputs.h"

#include "probes/command/overwrite.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* `process` is a directory in /proc, whose root and working directory the name is taken in. */
static bool names_file(const char *process, const char *name, size_t size,
                       const struct file_identity *file)
{
    char path[PATH_MAX];
    return size > 0 && size < PATH_MAX &&
           snprintf(path, sizeof path, "%s/%s/%.*s", process, *name == '/' ? "root" : "cwd",
                    (int)size, name) < PATH_MAX &&
           is_file_at(file, path);
}

/* As a whole, or in a part, as in `--config=FILE` and `sh -c 'app < FILE'`. */
static bool mentions_file(const char *process, const char *argument,
                          const struct file_identity *file)
{
    static const char separators[] = " \t\n'\"=<>|&;()";
    if (names_file(process, argument, strlen(argument), file))
        return true;
    for (const char *word = argument; *word; word += strspn(word, separators)) {
        size_t size = strcspn(word, separators);
        if (names_file(process, word, size, file))
            return true;
        word += size;
    }
    return false;
}

static bool is_input_of_launch(char *const *argv, const struct file_identity *file)
{
    bool is_input = is_file_open_as(file, STDIN_FILENO);
    for (; !is_input && *argv; argv++)
        is_input = mentions_file("/proc/self", *argv, file);
    return is_input;
}

static bool is_input_of_process(pid_t pid, const struct file_identity *file)
{
    char process[32], path[48];
    snprintf(process, sizeof process, "/proc/%d", pid);
    snprintf(path, sizeof path, "%s/fd/0", process);
    bool is_input = is_file_at(file, path);
    snprintf(path, sizeof path, "%s/cmdline", process);
    FILE *arguments = fopen(path, "re");
    if (!arguments) /* attaching will say why */
        return is_input;
    char *argument = NULL;
    size_t capacity = 0;
    while (!is_input && getdelim(&argument, &capacity, '\0', arguments) > 0)
        is_input = mentions_file(process, argument, file);
    free(argument);
    fclose(arguments);
    return is_input;
}

static const char *kind_of_input(const struct settings *settings, const struct file_identity *file)
{
    const char *kind = overwrite_kind_by_contents(settings->output_path, true);
    if (kind)
        return kind;
    if (settings->launch && is_input_of_launch(settings->launch, file))
        return "a file that the command is given";
    for (size_t i = 0; i < COUNT_OF(settings->files) && settings->files[i]; i++)
        if (strcmp(settings->files[i], "-") == 0 ? is_file_open_as(file, STDIN_FILENO)
                                                 : is_file_at(file, settings->files[i]))
            return "one of the files to read";
    if (symbol_paths_include(&settings->symbols, settings->output_path))
        return "a file of --symbols";
    if (settings->binary &&
        names_file("/proc/self", settings->binary, strlen(settings->binary), file))
        return "the file of --binary";
    for (size_t i = 0; i < settings->pids.count; i++)
        if (is_input_of_process(settings->pids.items[i], file))
            return "a file that the target was given";
    return NULL;
}

tapvm_error *session_inputs_protect(const struct settings *settings)
{
    struct file_identity file;
    /* The standard streams are added to, not replaced. */
    if (!overwrite_target(settings->output_path, &file) || is_file_open_as(&file, STDOUT_FILENO) ||
        is_file_open_as(&file, STDERR_FILENO))
        return NULL;
    return overwrite_refuse(settings->output_path, kind_of_input(settings, &file));
}

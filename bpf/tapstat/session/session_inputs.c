/* Recognises an input by its contents, or by a command line that names it. */
#include "bpf/tapstat/session/session_inputs.h"

#include "bpf/tapstat/os/file_identity.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* No report starts so. This holds however a script, or a process yet to start, comes by the file.
 */
static const char *kind_by_contents(const char *path)
{
    char start[4] = {0};
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return NULL;
    bool is_read = read(fd, start, sizeof start) == sizeof start;
    close(fd);
    if (is_read && memcmp(start, "\0asm", 4) == 0)
        return "a WebAssembly module";
    bool is_program = memcmp(start, "\177ELF", 4) == 0 || memcmp(start, "#!", 2) == 0;
    return is_read && is_program ? "a program or library" : NULL;
}

/* `process` is a directory in /proc, whose root and working directory the name is taken in. */
static bool names_file(const char *process, const char *name, size_t size,
                       const struct file_identity *file)
{
    char path[PATH_MAX];
    struct file_identity named;
    return size > 0 && size < PATH_MAX &&
           snprintf(path, sizeof path, "%s/%s/%.*s", process, *name == '/' ? "root" : "cwd",
                    (int)size, name) < PATH_MAX &&
           identify_path(path, &named) && is_same_file(&named, file);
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
    struct file_identity input;
    bool is_input = identify_descriptor(STDIN_FILENO, &input) && is_same_file(&input, file);
    for (; !is_input && *argv; argv++)
        is_input = mentions_file("/proc/self", *argv, file);
    return is_input;
}

static bool is_input_of_process(pid_t pid, const struct file_identity *file)
{
    char process[32], path[48];
    snprintf(process, sizeof process, "/proc/%d", pid);
    snprintf(path, sizeof path, "%s/fd/0", process);
    struct file_identity input;
    bool is_input = identify_path(path, &input) && is_same_file(&input, file);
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
    const char *kind = kind_by_contents(settings->output_path);
    if (kind)
        return kind;
    if (settings->launch && is_input_of_launch(settings->launch, file))
        return "a file that the command is given";
    if (settings->binary &&
        names_file("/proc/self", settings->binary, strlen(settings->binary), file))
        return "the file of --binary";
    for (size_t i = 0; i < settings->pids.count; i++)
        if (is_input_of_process(settings->pids.items[i], file))
            return "a file that the target was given";
    return NULL;
}

tapvm_error *inputs_check_output(const struct settings *settings)
{
    const char *path = settings->output_path;
    struct file_identity file, standard;
    if (!path || strcmp(path, "-") == 0 || !identify_path(path, &file) || !file.is_regular)
        return NULL;
    /* These are added to, not replaced. */
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        if (identify_descriptor(fd, &standard) && is_same_file(&standard, &file))
            return NULL;
    const char *kind = kind_of_input(settings, &file);
    return kind ? tapvm_error_new(TAPVM_ERROR_USAGE, "-o %s would overwrite %s", path, kind) : NULL;
}

/* tapvm_module_compile: puts the compiled module in its file, whole or not at all. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "probes/support/clock.h"
#include "probes/support/error.h"
#include "probes/support/options.h"
#include "vm/precompiled/batch.h"
#include "vm/precompiled/cpu.h"
#include "vm/precompiled/section.h"

struct output {
    char *path; /* past any symbolic link, which therefore stays */
    char *temporary;
    bool exists;
    mode_t mode;
};

static tapvm_error *cannot_write(void)
{
    return error_from_errno("cannot write it");
}

static tapvm_error *name_output(const char *path, struct output *output)
{
    struct stat status;
    output->exists = stat(path, &status) == 0;
    if (!output->exists && (errno != ENOENT || !*path))
        return cannot_write();
    if (output->exists && !S_ISREG(status.st_mode))
        return tapvm_error_new(TAPVM_ERROR_SYSTEM, "this is %s; name a regular file",
                               S_ISDIR(status.st_mode) ? "a directory" : "a device or a pipe");
    output->mode = output->exists ? status.st_mode & ACCESSPERMS : DEFFILEMODE;
    output->path = output->exists ? realpath(path, NULL) : strdup(path);
    if (!output->path)
        return cannot_write();
    const char *slash = strrchr(output->path, '/');
    int directory_size = slash ? (int)(slash + 1 - output->path) : 0;
    char *temporary;
    if (asprintf(&temporary, "%.*s.tapvm-%d-%" PRIx64, directory_size, output->path, gettid(),
                 now_ns()) < 0)
        return error_out_of_memory();
    output->temporary = temporary;
    return NULL;
}

static int create_temporary(const struct output *output)
{
    return open(output->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, output->mode);
}

/* So that a mistyped path is found before the minutes of compiling. */
static tapvm_error *try_output(const struct output *output)
{
    int file = create_temporary(output);
    if (file < 0)
        return cannot_write();
    unlink(output->temporary);
    close(file);
    return NULL;
}

static tapvm_error *write_output(const struct output *output, const struct wasm_module *wasm,
                                 const struct wasm_bytes *records, uint32_t cpu_level)
{
    int file = create_temporary(output);
    if (file < 0)
        return cannot_write();
    FILE *out = fdopen(file, "w");
    tapvm_error *error = out ? section_write_module(wasm, records, cpu_level, out) : cannot_write();
    if (!error && (fflush(out) != 0 || ferror(out) || fsync(file) != 0 ||
                   (output->exists && fchmod(file, output->mode) != 0)))
        error = cannot_write();
    if ((out ? fclose(out) : close(file)) != 0 && !error)
        error = cannot_write();
    if (!error && rename(output->temporary, output->path) != 0)
        error = cannot_write();
    if (error)
        unlink(output->temporary);
    return error;
}

/* The temporary file exists only while signals wait, so Ctrl-C cannot leave it behind. */
static sigset_t hold_signals(void)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    return before;
}

static tapvm_error *name_file(tapvm_error *error, const char *path)
{
    return error ? error_prefix(error, "%s", path) : NULL;
}

static tapvm_error *compile_to(tapvm_module *module, const char *path, const struct output *output,
                               const tapvm_compile_options *options, uint32_t cpu_level)
{
    sigset_t signals = hold_signals();
    tapvm_error *error = name_file(try_output(output), path);
    pthread_sigmask(SIG_SETMASK, &signals, NULL);
    if (error)
        return error;

    size_t count = slot_count_of(module->wasm);
    struct wasm_bytes *records = calloc(count + 1, sizeof(*records));
    if (!records)
        return error_out_of_memory();
    error = batch_compile(module, options, cpu_level, records);
    if (!error) {
        signals = hold_signals();
        error = name_file(write_output(output, module->wasm, records, cpu_level), path);
        pthread_sigmask(SIG_SETMASK, &signals, NULL);
    }
    for (size_t i = 0; i < count; i++)
        free((void *)records[i].data);
    free(records);
    return error;
}

tapvm_error *tapvm_module_compile(tapvm_module *module, const char *path,
                                  const tapvm_compile_options *given)
{
    tapvm_compile_options options;
    uint32_t cpu_level;
    struct output output = {0};
    tapvm_error *error = options_copy(&options, sizeof(options), given);
    if (!error)
        error = cpu_level_parse(options.cpu, &cpu_level);
    if (!error)
        error = name_file(name_output(path, &output), path);
    if (!error)
        error = compile_to(module, path, &output, &options, cpu_level);
    free(output.path);
    free(output.temporary);
    return error;
}

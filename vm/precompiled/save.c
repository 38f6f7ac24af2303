/* tapvm_module_compile: puts the compiled module in its file, whole or not at all. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "probes/base/clock.h"
#include "probes/base/error.h"
#include "probes/base/sized_struct.h"
#include "probes/base/text.h"
#include "vm/arch/cpu.h"
#include "vm/precompiled/batch.h"
#include "vm/precompiled/code_section.h"

struct output {
    const char *name;    /* as it was given */
    char path[PATH_MAX]; /* past any symbolic link, which therefore stays */
    char temporary[PATH_MAX + NAME_MAX];
    bool exists;
    mode_t mode;
};

static tapvm_error *cannot_write(const struct output *output)
{
    return error_from_errno("%s: cannot write it", output->name);
}

static tapvm_error *name_output(const char *path, struct output *output)
{
    output->name = path;
    struct stat status;
    output->exists = stat(path, &status) == 0;
    if (!output->exists && (errno != ENOENT || !*path))
        return cannot_write(output);
    if (output->exists && !S_ISREG(status.st_mode))
        return tapvm_error_new(TAPVM_ERROR_SYSTEM, "%s: this is %s; name a regular file", path,
                               S_ISDIR(status.st_mode) ? "a directory" : "a device or a pipe");
    output->mode = output->exists ? status.st_mode & ACCESSPERMS : DEFFILEMODE;
    if (!output->exists)
        text_format(output->path, sizeof(output->path), "%s", path);
    else if (!realpath(path, output->path))
        return cannot_write(output);
    const char *slash = strrchr(output->path, '/');
    int directory_size = slash ? (int)(slash + 1 - output->path) : 0;
    text_format(output->temporary, sizeof(output->temporary), "%.*s.tapvm-%d-%" PRIx64,
                directory_size, output->path, gettid(), now_ns());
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
        return cannot_write(output);
    unlink(output->temporary);
    close(file);
    return NULL;
}

static tapvm_error *write_output(const struct output *output, const struct wasm_module *wasm,
                                 const struct wasm_bytes *records, uint32_t cpu_level)
{
    int file = create_temporary(output);
    if (file < 0)
        return cannot_write(output);
    FILE *out = fdopen(file, "w");
    tapvm_error *error =
        out ? section_write_module(wasm, records, cpu_level, out) : cannot_write(output);
    if (!error && (fflush(out) != 0 || ferror(out) || fsync(file) != 0 ||
                   (output->exists && fchmod(file, output->mode) != 0)))
        error = cannot_write(output);
    if ((out ? fclose(out) : close(file)) != 0 && !error)
        error = cannot_write(output);
    if (!error && rename(output->temporary, output->path) != 0)
        error = cannot_write(output);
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

static tapvm_error *compile_to(tapvm_module *module, const struct output *output,
                               const tapvm_compile_options *options, uint32_t cpu_level)
{
    sigset_t signals = hold_signals();
    tapvm_error *error = try_output(output);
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
        error = write_output(output, module->wasm, records, cpu_level);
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
        error = name_output(path, &output);
    return error ? error : compile_to(module, &output, &options, cpu_level);
}

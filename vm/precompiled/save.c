/* tapvm_module_compile: writes the compiled module or component, whole or not at all. */
#include "vm/precompiled/save.h"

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
#include "vm/module/section.h"
#include "vm/precompiled/batch.h"
#include "vm/precompiled/code_section.h"

#define CORE_MODULE_SECTION 1
#define COMPONENT_SECTION 4

struct output {
    const char *name;    /* as it was given */
    char path[PATH_MAX]; /* past any symbolic link, which therefore stays */
    char temporary[PATH_MAX + NAME_MAX];
    bool exists;
    mode_t mode;
};

/* What goes into the file. */
struct product {
    struct wasm_bytes component; /* its `data` is NULL for a module by itself */
    tapvm_module *const *modules;
    const tapvm_module *main_module;
    struct wasm_bytes **records; /* by module */
    size_t module_count, written_count;
    uint32_t cpu_level;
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

static tapvm_error *write_module(struct product *product, FILE *out)
{
    size_t index = product->written_count++;
    return section_write_module(product->modules[index]->wasm, product->records[index],
                                product->cpu_level, out);
}

/* A section's size is filled in once its contents are there. */
static tapvm_error *write_component(struct product *product, struct wasm_bytes bytes, FILE *out)
{
    fwrite(bytes.data, 1, WASM_PREAMBLE_BYTES, out);
    struct reader reader = {
        .at = bytes.data + WASM_PREAMBLE_BYTES, .end = bytes.data + bytes.size, .file = bytes.data};
    tapvm_error *error = NULL;
    while (!error && reader_left(&reader)) {
        const uint8_t *start = reader.at;
        uint8_t id = read_byte(&reader);
        struct wasm_bytes contents = read_sized(&reader);
        if (id != CORE_MODULE_SECTION && id != COMPONENT_SECTION) {
            fwrite(start, 1, (size_t)(reader.at - start), out);
            continue;
        }
        long header = ftell(out);
        section_write_header(id, 0, out);
        long first = ftell(out);
        error = id == COMPONENT_SECTION ? write_component(product, contents, out)
                                        : write_module(product, out);
        long end = ftell(out);
        if (!error && fseek(out, header, SEEK_SET) != 0)
            return error_from_errno("cannot write the component");
        section_write_header(id, (size_t)(end - first), out);
        if (!error && fseek(out, end, SEEK_SET) != 0)
            return error_from_errno("cannot write the component");
    }
    if (!error && ftell(out) > WASM_MAX_MODULE_BYTES)
        return tapvm_error_new(TAPVM_ERROR_LIMIT,
                               "with its native code the component would be larger than %u MiB",
                               WASM_MAX_MODULE_BYTES >> 20);
    return error;
}

static tapvm_error *write_output(const struct output *output, struct product *product)
{
    int file = create_temporary(output);
    if (file < 0)
        return cannot_write(output);
    FILE *out = fdopen(file, "w");
    tapvm_error *error = !out ? cannot_write(output)
                         : product->component.data
                             ? write_component(product, product->component, out)
                             : write_module(product, out);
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

static tapvm_error *compile_to(struct product *product, const struct output *output,
                               const tapvm_compile_options *options)
{
    sigset_t signals = hold_signals();
    tapvm_error *error = try_output(output);
    pthread_sigmask(SIG_SETMASK, &signals, NULL);
    if (error)
        return error;

    struct wasm_bytes **records = calloc(product->module_count + 1, sizeof(struct wasm_bytes *));
    if (!records)
        return error_out_of_memory();
    for (size_t i = 0; !error && i < product->module_count; i++) {
        tapvm_module *module = product->modules[i];
        tapvm_compile_options own = *options;
        own.profile_path = module == product->main_module ? options->profile_path : NULL;
        records[i] = calloc(slot_count_of(module->wasm) + 1, sizeof(struct wasm_bytes));
        error = records[i] ? batch_compile(module, &own, product->component.data,
                                           product->cpu_level, records[i])
                           : error_out_of_memory();
    }
    if (!error) {
        product->records = records;
        signals = hold_signals();
        error = write_output(output, product);
        pthread_sigmask(SIG_SETMASK, &signals, NULL);
    }
    for (size_t i = 0; records[i]; i++) {
        for (size_t j = 0; j < slot_count_of(product->modules[i]->wasm); j++)
            free((void *)records[i][j].data);
        free(records[i]);
    }
    free((void *)records);
    return error;
}

static tapvm_error *save(struct product product, const char *path,
                         const tapvm_compile_options *given)
{
    tapvm_compile_options options;
    struct output output = {0};
    tapvm_error *error = options_copy(&options, sizeof(options), given);
    if (!error)
        error = cpu_level_parse(options.cpu, &product.cpu_level);
    if (!error)
        error = name_output(path, &output);
    return error ? error : compile_to(&product, &output, &options);
}

tapvm_error *tapvm_module_compile(tapvm_module *module, const char *path,
                                  const tapvm_compile_options *options)
{
    return save((struct product){.modules = &module, .main_module = module, .module_count = 1},
                path, options);
}

tapvm_error *precompiled_save_component(struct wasm_bytes file, tapvm_module *const *modules,
                                        const tapvm_module *main_module, const char *path,
                                        const tapvm_compile_options *options)
{
    struct product product = {.component = file, .modules = modules, .main_module = main_module};
    while (modules[product.module_count])
        product.module_count++;
    return save(product, path, options);
}

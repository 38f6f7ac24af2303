/* The directory is opened before the guest runs, so that the guest cannot redirect the path. */
#include "vm/cli/core_file.h"

#include "probes/base/error.h"
#include "vm/cli/core_encoding.h"
#include "vm/cli/core_format.h"
#include "vm/module/section.h"
#include "vm/state/store.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#define CORE_MODE (S_IRUSR | S_IWUSR)
#define CANNOT_WRITE "cannot write a core dump to %s"

struct core_file {
    const char *path, *name;
    int directory;
    char draft[NAME_MAX];
    tapvm_store *store; /* of the thread that trapped */
    struct core_stack stack;
};

/* -1 with errno on failure. */
static int create_draft(struct core_file *core)
{
    snprintf(core->draft, sizeof core->draft, ".tapvm-core-%d-%" PRIx64, getpid(), now_ns());
    return openat(core->directory, core->draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, CORE_MODE);
}

static tapvm_error *check_destination(struct core_file *core)
{
    struct stat status;
    bool exists = fstatat(core->directory, core->name, &status, AT_SYMLINK_NOFOLLOW) == 0;
    if (!*core->name || strcmp(core->path, "-") == 0 || (exists && !S_ISREG(status.st_mode)))
        return usage_error("--coredump needs the path of a regular file, which '%s' is not",
                           core->path);
    int draft = exists || errno == ENOENT ? create_draft(core) : -1;
    if (draft < 0)
        return error_from_errno(CANNOT_WRITE, core->path);
    close(draft);
    unlinkat(core->directory, core->draft, 0);
    return NULL;
}

static void record_stack(void *data, tapvm_store *store)
{
    struct core_file *core = data;
    core->store = store;
    core_stack_record(&core->stack, store);
}

tapvm_error *core_file_prepare(const char *path, tapvm_store *store, struct core_file **made)
{
    struct core_file *core = *made = malloc(sizeof *core);
    if (!core)
        return error_out_of_memory();
    *core =
        (struct core_file){.path = path, .name = basename(path), .directory = -1, .store = store};
    char *directory = strndup(path, (size_t)(core->name - path));
    if (directory)
        core->directory = open(*directory ? directory : ".", O_PATH | O_DIRECTORY | O_CLOEXEC);
    tapvm_error *error =
        core->directory < 0 ? error_from_errno(CANNOT_WRITE, path) : check_destination(core);
    free(directory);
    store->on_trap = record_stack;
    store->on_trap_data = core;
    return error;
}

/* Closes the draft. */
static tapvm_error *fill_draft(const struct core_file *core, int draft, const tapvm_error *trap)
{
    FILE *file = fchmod(draft, CORE_MODE) == 0 ? fdopen(draft, "w") : NULL;
    if (!file) {
        tapvm_error *error = error_from_errno(CANNOT_WRITE, core->path);
        close(draft);
        return error;
    }
    tapvm_error *error = core_encode(core_main_instance(core->store), &core->stack, trap, file);
    if (error)
        error = error_prefix(error, CANNOT_WRITE, core->path);
    else if (fflush(file) != 0 || ferror(file) || fdatasync(draft) != 0)
        error = error_from_errno(CANNOT_WRITE, core->path);
    (void)fclose(file);
    return error;
}

tapvm_error *core_file_write(struct core_file *core, const tapvm_error *trap)
{
    int draft = create_draft(core);
    if (draft < 0)
        return error_from_errno(CANNOT_WRITE, core->path);
    tapvm_error *error = fill_draft(core, draft, trap);
    if (!error && renameat(core->directory, core->draft, core->directory, core->name) != 0)
        error = error_from_errno(CANNOT_WRITE, core->path);
    if (error)
        unlinkat(core->directory, core->draft, 0);
    return error;
}

void core_file_free(struct core_file *core)
{
    if (!core)
        return;
    if (core->directory >= 0)
        close(core->directory);
    core_stack_free(&core->stack);
    free(core);
}

bool core_file_is_at(const char *path)
{
    uint8_t start[64] = {0};
    int file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (file < 0)
        return false;
    bool is_read = read(file, start, sizeof start) > WASM_PREAMBLE_BYTES;
    close(file);
    struct reader reader = {
        .at = start + WASM_PREAMBLE_BYTES, .end = start + sizeof start, .file = start};
    bool is_custom = read_byte(&reader) == SECTION_CUSTOM;
    read_u32(&reader);
    struct section section = {.id = SECTION_CUSTOM, .name = read_name(&reader)};
    bool is_core =
        is_read && is_custom && !reader.error && section_is_named(&section, CORE_SECTION);
    tapvm_error_free(reader.error);
    return is_core;
}

/* Creates the perf map in a directory that anyone can write to, and keeps it up to date. */
#include "probes/live/engines/perf_map_file.h"

#include "probes/base/array.h"
#include "probes/base/error.h"
#include "probes/core/instrumenter_queries.h"
#include "probes/live/engines/engines.h"
#include "probes/report/output.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define OPEN_FLAGS (O_WRONLY | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)

struct follower {
    tapvm_instrumenter *instrumenter;
    tapvm_tracer *tracer;
};

/* Under the engines' lock. */
static ARRAY(struct follower) followers;
static char path[sizeof "/tmp/perf-2147483647.map"];

/* Compiler threads write lines under this, which is the innermost of all locks. */
static pthread_mutex_t file_lock = PTHREAD_MUTEX_INITIALIZER;
static int file = -1;
static struct stat identity;
static int write_failure; /* the errno of the first line that is missing or cut */

static bool is_same_file(const struct stat *left, const struct stat *right)
{
    return left->st_dev == right->st_dev && left->st_ino == right->st_ino;
}

/* The host may have closed the descriptor, and opened something else under its number. */
static bool file_is_ours(void)
{
    struct stat status;
    return file >= 0 && fstat(file, &status) == 0 && is_same_file(&status, &identity);
}

/* 0, or an errno. One write a line keeps it whole among those of other writers. */
static int append(const char *line, size_t size)
{
    if (!file_is_ours())
        return EBADF;
    ssize_t written = TEMP_FAILURE_RETRY(write(file, line, size));
    return written < 0 ? errno : (size_t)written < size ? ENOSPC : 0;
}

static void write_line(void *data, tapvm_function *function, const void *address, uint32_t bytes)
{
    (void)data;
    char *line;
    int size = asprintf(&line, "%" PRIxPTR " %" PRIx32 " %s\n", (uintptr_t)address, bytes,
                        shown_name(tapvm_function_name(function), function_source_name(function)));
    pthread_mutex_lock(&file_lock);
    if (!write_failure)
        write_failure = size < 0 ? ENOMEM : append(line, (size_t)size);
    pthread_mutex_unlock(&file_lock);
    if (size >= 0)
        free(line);
}

void perf_map_add(tapvm_function *function, const void *address, uint32_t bytes)
{
    pthread_mutex_lock(&file_lock);
    bool is_on = file >= 0;
    pthread_mutex_unlock(&file_lock);
    if (is_on)
        write_line(NULL, function, address, bytes);
}

static void on_compilation(void *data, const tapvm_compilation *event)
{
    if (event->event == TAPVM_COMPILE_DONE && event->code_address)
        write_line(data, event->function, event->code_address, event->code_bytes);
}

/* Then another compiler in this process, such as the host's own, is keeping the map. */
static bool is_open_in_this_process(const struct stat *wanted)
{
    DIR *descriptors = opendir("/proc/self/fd");
    if (!descriptors)
        return false;
    bool found = false;
    for (const struct dirent *entry; !found && (entry = readdir(descriptors));) {
        struct stat status;
        found = fstatat(dirfd(descriptors), entry->d_name, &status, 0) == 0 &&
                is_same_file(&status, wanted);
    }
    closedir(descriptors);
    return found;
}

/* -1 unless the path holds a map that this very process is writing. */
static int join_existing(struct stat *status)
{
    struct stat found;
    if (lstat(path, &found) != 0 || !S_ISREG(found.st_mode) || found.st_uid != geteuid() ||
        found.st_nlink != 1 || !is_open_in_this_process(&found))
        return -1;
    int joined = open(path, OPEN_FLAGS);
    if (joined >= 0 && (fstat(joined, status) != 0 || !is_same_file(status, &found))) {
        close(joined);
        return -1;
    }
    return joined;
}

/* What is at the path is never written to: a dead process left it, or someone planted it. */
static int create_anew(struct stat *status)
{
    if (unlink(path) != 0 && errno != ENOENT)
        return -1;
    /* Private, since it gives away the addresses of code. */
    int created = open(path, OPEN_FLAGS | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR);
    if (created >= 0 && fstat(created, status) != 0) {
        close(created);
        return -1;
    }
    return created;
}

static void close_file(void)
{
    if (file_is_ours())
        close(file);
    file = -1;
}

static bool file_is_whole(void)
{
    struct stat status;
    return !write_failure && file_is_ours() && lstat(path, &status) == 0 &&
           is_same_file(&status, &identity);
}

static tapvm_error *open_file(void)
{
    close_file();
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    file = join_existing(&identity);
    if (file < 0)
        file = create_anew(&identity);
    write_failure = file < 0 ? errno : 0;
    return file < 0 ? error_from_errno("cannot create %s", path) : NULL;
}

static struct follower *find_follower(const tapvm_instrumenter *instrumenter)
{
    for (size_t i = 0; i < followers.count; i++)
        if (followers.items[i].instrumenter == instrumenter)
            return &followers.items[i];
    return NULL;
}

static tapvm_error *follow(tapvm_instrumenter *instrumenter)
{
    static const tapvm_tracer_options options = {
        .size = sizeof options, .name = "perf map", .on_compilation = on_compilation};
    if (find_follower(instrumenter))
        return NULL;
    if (!ARRAY_RESERVE(&followers, followers.count + 1))
        return error_out_of_memory();
    struct follower follower = {.instrumenter = instrumenter};
    tapvm_error *error = tapvm_tracer_attach(instrumenter, &options, &follower.tracer);
    if (!error)
        followers.items[followers.count++] = follower;
    return error;
}

/* Following comes first, so code that is compiled meanwhile is listed twice rather than never. */
static tapvm_error *list_engines(void)
{
    for (size_t i = 0; engines_at(i); i++) {
        tapvm_error *error = follow(engines_at(i));
        if (error)
            return error;
        const tapvm_runtime *runtime = instrumenter_runtime(engines_at(i));
        if (runtime->visit_machine_code)
            runtime->visit_machine_code(instrumenter_engine(engines_at(i)), write_line, NULL);
    }
    return NULL;
}

tapvm_error *perf_map_enable(void)
{
    pthread_mutex_lock(&file_lock);
    bool is_whole = file_is_whole();
    tapvm_error *error = is_whole ? NULL : open_file();
    pthread_mutex_unlock(&file_lock);
    if (is_whole || error)
        return error;

    error = list_engines();
    pthread_mutex_lock(&file_lock);
    if (error) {
        write_failure = ENOMEM;
    } else if (write_failure) {
        errno = write_failure;
        error = error_from_errno("cannot write to %s", path);
    }
    pthread_mutex_unlock(&file_lock);
    return error;
}

const char *perf_map_path(void)
{
    return path;
}

tapvm_error *perf_map_adopt(tapvm_instrumenter *instrumenter)
{
    return *path ? follow(instrumenter) : NULL;
}

void perf_map_release(tapvm_instrumenter *instrumenter)
{
    struct follower *follower = find_follower(instrumenter);
    if (!follower)
        return;
    tapvm_tracer_detach(follower->tracer);
    *follower = followers.items[--followers.count];
}

void perf_map_after_fork_in_child(void)
{
    pthread_mutex_init(&file_lock, NULL);
    close_file();
    *path = '\0';
}

/* Sets up a WASI context: all of <tapvm/wasi.h> but the definition of the functions. */
#include "vm/wasi/context.h"

#include "probes/base/error.h"
#include "vm/wasi/guest_path.h"
#include "vm/wasi/sandbox.h"
#include "vm/wasi/thread_group.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_STRINGS_MIB 64

tapvm_error *tapvm_wasi_new(tapvm_wasi **wasi)
{
    *wasi = calloc(1, sizeof **wasi);
    return *wasi ? NULL : error_out_of_memory();
}

static void strings_free(struct wasi_strings *strings)
{
    for (size_t i = 0; i < strings->list.count; i++)
        free(strings->list.items[i]);
    free(strings->list.items);
}

void tapvm_wasi_free(tapvm_wasi *wasi)
{
    if (!wasi)
        return;
    thread_group_free(wasi->threads);
    strings_free(&wasi->arguments);
    strings_free(&wasi->variables);
    descriptors_free(&wasi->descriptors);
    network_policy_free(&wasi->network);
    free(wasi->bindings);
    free(wasi);
}

void wasi_note_file_size_limit(tapvm_wasi *wasi)
{
    struct rlimit limit;
    wasi->has_file_size_limit =
        getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
}

/* Takes `text`, which is NULL if memory ran out. An `index` past the end appends. */
static tapvm_error *strings_put(struct wasi_strings *strings, size_t index, char *text)
{
    if (!text || !ARRAY_RESERVE(&strings->list, index + 1)) {
        free(text);
        return error_out_of_memory();
    }
    char *old = index < strings->list.count ? strings->list.items[index] : NULL;
    size_t total_bytes = strings->total_bytes + strlen(text) + 1 - (old ? strlen(old) + 1 : 0);
    if (total_bytes > (size_t)MAX_STRINGS_MIB << 20) {
        free(text);
        return tapvm_error_new(TAPVM_ERROR_LIMIT,
                               "a guest's arguments and environment are limited to %d MiB each",
                               MAX_STRINGS_MIB);
    }
    if (!old)
        strings->list.count++;
    free(old);
    strings->list.items[index] = text;
    strings->total_bytes = total_bytes;
    return NULL;
}

tapvm_error *tapvm_wasi_add_argument(tapvm_wasi *wasi, const char *argument)
{
    return strings_put(&wasi->arguments, wasi->arguments.list.count, strdup(argument));
}

tapvm_error *tapvm_wasi_set_variable(tapvm_wasi *wasi, const char *name, const char *value)
{
    if (!*name || strchr(name, '='))
        return tapvm_error_new(TAPVM_ERROR_USAGE,
                               "the name of an environment variable cannot be empty or hold '='");
    char *text;
    if (asprintf(&text, "%s=%s", name, value) < 0)
        return error_out_of_memory();
    struct wasi_strings *variables = &wasi->variables;
    size_t prefix_size = strlen(name) + 1;
    size_t index = 0;
    while (index < variables->list.count &&
           strncmp(variables->list.items[index], text, prefix_size) != 0)
        index++;
    return strings_put(variables, index, text);
}

/* The copy stays clear of the host's standard numbers, which may be free. */
static int duplicate(int host)
{
    return fcntl(host, F_DUPFD_CLOEXEC, FIRST_ORDINARY_DESCRIPTOR);
}

static int share_standard(tapvm_wasi *wasi, uint32_t number, int host)
{
    int status = fcntl(host, F_GETFL);
    if (status < 0) {
        descriptors_close(&wasi->descriptors, number);
        return 0;
    }
    struct wasi_descriptor descriptor = {
        .host = duplicate(host),
        .flags = status & O_APPEND ? FDFLAG_APPEND : 0,
        .shared = true,
        .writes_whole = number == STDERR_FILENO,
        /* So `< directory` opens nothing beneath it, and a socket cannot be shut down. */
        .rights = RIGHTS_OF_FILE,
    };
    if ((status & O_ACCMODE) == O_RDONLY)
        descriptor.rights &= ~(uint64_t)RIGHT_FD_WRITE;
    if ((status & O_ACCMODE) == O_WRONLY)
        descriptor.rights &= ~(uint64_t)RIGHT_FD_READ;
    int error = descriptor.host < 0 ? errno : descriptor_classify(&descriptor);
    return error ? error : descriptors_put(&wasi->descriptors, number, descriptor);
}

tapvm_error *tapvm_wasi_set_stdio(tapvm_wasi *wasi, int input, int output, int error)
{
    const int hosts[] = {input, output, error};
    for (uint32_t number = 0; number < COUNT_OF(hosts); number++) {
        errno = share_standard(wasi, number, hosts[number]);
        if (errno)
            return error_from_errno("cannot share descriptor %d with the guest", hosts[number]);
    }
    return NULL;
}

/* Takes what `descriptor` owns. */
static tapvm_error *add_descriptor(tapvm_wasi *wasi, struct wasi_descriptor descriptor)
{
    uint32_t number;
    int error = descriptors_reserve(&wasi->descriptors, &number);
    if (!error)
        return descriptors_put(&wasi->descriptors, number, descriptor) ? error_out_of_memory()
                                                                       : NULL;
    close(descriptor.host);
    free(descriptor.preopened_as);
    if (error == ENOMEM)
        return error_out_of_memory();
    return tapvm_error_new(TAPVM_ERROR_LIMIT, "a guest is limited to %d descriptors",
                           WASI_MAX_DESCRIPTORS);
}

/* Opens it the way that the guest will, so that a kernel that cannot confine it is found now. */
static tapvm_error *open_directory(const char *path, int *host)
{
    int directory = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0)
        return error_from_errno("cannot open directory %s", path);
    int error = sandbox_open(directory, ".", O_RDONLY | O_DIRECTORY, host);
    close(directory);
    errno = error;
    if (error == ENOSYS || error == EPERM)
        return error_from_errno("cannot confine a guest to %s without openat2, which needs "
                                "Linux 5.8 and a seccomp profile that allows it",
                                path);
    return error ? error_from_errno("cannot open directory %s", path) : NULL;
}

tapvm_error *wasi_add_directory_as(tapvm_wasi *wasi, const char *host_path, const char *name)
{
    struct wasi_descriptor directory = {
        .host = -1,
        .mode = S_IFDIR,
        .rights = RIGHTS_OF_DIRECTORY,
        .inherited_rights = RIGHTS_OF_DIRECTORY | RIGHTS_OF_FILE,
        .preopened_as = strdup(name),
    };
    if (!directory.preopened_as)
        return error_out_of_memory();
    tapvm_error *error = open_directory(host_path, &directory.host);
    if (!error)
        return add_descriptor(wasi, directory);
    free(directory.preopened_as);
    return error;
}

tapvm_error *tapvm_wasi_add_directory(tapvm_wasi *wasi, const char *host_path,
                                      const char *guest_path)
{
    if (!*guest_path)
        return tapvm_error_new(TAPVM_ERROR_USAGE, "the guest's path for %s is empty", host_path);
    char *name = guest_path_clean(guest_path);
    tapvm_error *error =
        name ? wasi_add_directory_as(wasi, host_path, name) : error_out_of_memory();
    free(name);
    return error;
}

/* wasi-libc takes "." and "/" for the same directory, but Go finds nothing beneath ".". */
const char *wasi_preopened_name(const struct wasi_descriptor *directory)
{
    return strcmp(directory->preopened_as, ".") == 0 ? "/" : directory->preopened_as;
}

tapvm_error *tapvm_wasi_allow_network(tapvm_wasi *wasi, const char *host)
{
    return network_policy_add(&wasi->network, host);
}

tapvm_error *tapvm_wasi_add_listener(tapvm_wasi *wasi, int socket)
{
    int listening = 0;
    socklen_t size = sizeof listening;
    if (getsockopt(socket, SOL_SOCKET, SO_ACCEPTCONN, &listening, &size) != 0 || !listening)
        return tapvm_error_new(TAPVM_ERROR_USAGE, "descriptor %d is not a listening socket",
                               socket);
    /* accept has no flag for one call, and another guest may take the connection that poll saw. */
    if (fcntl(socket, F_SETFL, fcntl(socket, F_GETFL) | O_NONBLOCK) != 0)
        return error_from_errno("cannot make listener %d non-blocking", socket);
    struct wasi_descriptor listener = {
        .host = duplicate(socket),
        .mode = S_IFSOCK,
        .shared = true,
        .rights = RIGHTS_OF_LISTENER,
        .inherited_rights = RIGHTS_OF_CONNECTION,
    };
    if (listener.host < 0)
        return error_from_errno("cannot share listener %d with the guest", socket);
    return add_descriptor(wasi, listener);
}

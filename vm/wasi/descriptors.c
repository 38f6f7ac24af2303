/* The guest's table of descriptors. */
#include "vm/wasi/descriptors.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

/* Its address marks a reserved slot. */
static struct wasi_descriptor reserved;

static void close_files(const struct wasi_descriptor *descriptor)
{
    close(descriptor->host);
    if (descriptor->reopened)
        close(descriptor->reopened);
    free(descriptor->preopened_as);
    free(descriptor->entry_offsets.items);
}

struct wasi_descriptor *descriptor_new(struct wasi_descriptor descriptor)
{
    struct wasi_descriptor *kept = malloc(sizeof(*kept));
    if (kept) {
        *kept = descriptor;
        kept->references = 1;
        pthread_mutex_init(&kept->lock, NULL);
    } else {
        close_files(&descriptor);
    }
    return kept;
}

void descriptor_release(struct wasi_descriptor *descriptor)
{
    if (!descriptor || descriptor == &reserved || --descriptor->references)
        return;
    close_files(descriptor);
    pthread_mutex_destroy(&descriptor->lock);
    free(descriptor);
}

/* This and the next three need the table's lock. */
static struct wasi_descriptor *find(const struct wasi_descriptors *table, uint32_t number)
{
    struct wasi_descriptor *found = number < table->slots.count ? table->slots.items[number] : NULL;
    return found == &reserved ? NULL : found;
}

static bool make_slot(struct wasi_descriptors *table, size_t number)
{
    while (table->slots.count <= number)
        if (!ARRAY_PUSH(&table->slots, NULL))
            return false;
    return true;
}

/* Returns what was there. A close can block, so that is released after the lock. */
static struct wasi_descriptor *replace(struct wasi_descriptors *table, uint32_t number,
                                       struct wasi_descriptor *descriptor)
{
    struct wasi_descriptor *old = table->slots.items[number];
    table->slots.items[number] = descriptor;
    if (!descriptor && number < table->lowest_free)
        table->lowest_free = number;
    return old;
}

static int reserve(struct wasi_descriptors *table, uint32_t *number)
{
    if (table->lowest_free < FIRST_ORDINARY_DESCRIPTOR)
        table->lowest_free = FIRST_ORDINARY_DESCRIPTOR;
    while (table->lowest_free < table->slots.count && table->slots.items[table->lowest_free])
        table->lowest_free++;
    if (table->lowest_free >= WASI_MAX_DESCRIPTORS)
        return EMFILE;
    if (!make_slot(table, table->lowest_free))
        return ENOMEM;
    *number = (uint32_t)table->lowest_free;
    replace(table, *number, &reserved);
    return 0;
}

struct wasi_descriptor *descriptors_get(struct wasi_descriptors *table, uint32_t number)
{
    pthread_mutex_lock(&table->lock);
    struct wasi_descriptor *descriptor = find(table, number);
    if (descriptor)
        descriptor->references++;
    pthread_mutex_unlock(&table->lock);
    return descriptor;
}

uint32_t descriptors_end(struct wasi_descriptors *table)
{
    pthread_mutex_lock(&table->lock);
    uint32_t end = (uint32_t)table->slots.count;
    pthread_mutex_unlock(&table->lock);
    return end;
}

int descriptors_reserve(struct wasi_descriptors *table, uint32_t *number)
{
    pthread_mutex_lock(&table->lock);
    int error = reserve(table, number);
    pthread_mutex_unlock(&table->lock);
    return error;
}

void descriptors_cancel(struct wasi_descriptors *table, uint32_t number)
{
    pthread_mutex_lock(&table->lock);
    replace(table, number, NULL);
    pthread_mutex_unlock(&table->lock);
}

int descriptors_put(struct wasi_descriptors *table, uint32_t number,
                    struct wasi_descriptor descriptor)
{
    struct wasi_descriptor *kept = descriptor_new(descriptor);
    pthread_mutex_lock(&table->lock);
    bool has_slot = make_slot(table, number);
    struct wasi_descriptor *unused = has_slot ? replace(table, number, kept) : kept;
    pthread_mutex_unlock(&table->lock);
    descriptor_release(unused);
    return kept && has_slot ? 0 : ENOMEM;
}

int descriptors_close(struct wasi_descriptors *table, uint32_t number)
{
    pthread_mutex_lock(&table->lock);
    struct wasi_descriptor *closed = find(table, number) ? replace(table, number, NULL) : NULL;
    pthread_mutex_unlock(&table->lock);
    int error = closed ? 0 : EBADF;
    descriptor_release(closed);
    return error;
}

int descriptors_move(struct wasi_descriptors *table, uint32_t from, uint32_t to)
{
    pthread_mutex_lock(&table->lock);
    bool are_open = find(table, from) && find(table, to);
    struct wasi_descriptor *closed =
        are_open ? replace(table, to, replace(table, from, NULL)) : NULL;
    pthread_mutex_unlock(&table->lock);
    descriptor_release(closed);
    return are_open ? 0 : EBADF;
}

void descriptors_free(struct wasi_descriptors *table)
{
    for (uint32_t number = 0; number < table->slots.count; number++)
        descriptor_release(table->slots.items[number]);
    free((void *)table->slots.items);
}

int descriptor_classify(struct wasi_descriptor *descriptor)
{
    struct stat status;
    if (fstat(descriptor->host, &status) != 0) {
        int error = errno;
        close(descriptor->host);
        return error;
    }
    descriptor->mode = status.st_mode & S_IFMT;
    if (S_ISDIR(status.st_mode)) {
        descriptor->rights &= RIGHTS_OF_DIRECTORY;
        return 0;
    }
    descriptor->rights &= RIGHTS_OF_FILE;
    descriptor->inherited_rights = 0;
    descriptor->is_terminal = S_ISCHR(status.st_mode) && isatty(descriptor->host);
    /* A guest's isatty looks for a character device that lacks these two. */
    if (descriptor->is_terminal)
        descriptor->rights &= ~(uint64_t)(RIGHT_FD_SEEK | RIGHT_FD_TELL);
    return 0;
}

/* Opening the master of a pseudo-terminal again, or /dev/tty, may give another terminal. */
static bool can_reopen(const struct wasi_descriptor *descriptor)
{
    struct stat status;
    unsigned terminal;
    return S_ISFIFO(descriptor->mode) ||
           (descriptor->is_terminal && ioctl(descriptor->host, TIOCGDEV, &terminal) == 0 &&
            fstat(descriptor->host, &status) == 0 && status.st_rdev == terminal);
}

/* Gives 0 without /proc, or for another user's file. Reads and writes then poll first. */
static int reopen_nonblocking(int host, int access)
{
    char path[sizeof "/proc/thread-self/fd/-2147483648"];
    snprintf(path, sizeof path, "/proc/thread-self/fd/%d", host);
    int opened = open(path, access | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (opened < 0)
        return 0;
    int moved = fcntl(opened, F_DUPFD_CLOEXEC, FIRST_ORDINARY_DESCRIPTOR);
    close(opened);
    return moved < 0 ? 0 : moved;
}

static int set_flags(struct wasi_descriptor *descriptor, uint32_t flags)
{
    int status = fcntl(descriptor->host, F_GETFL);
    if (status < 0)
        return errno;
    if (descriptor->shared) {
        /* A write can ask to append, but not to ignore the host's O_APPEND. */
        flags |= status & O_APPEND ? FDFLAG_APPEND : 0;
        if (flags & FDFLAG_NONBLOCK && !descriptor->reopened && !descriptor->writes_whole &&
            can_reopen(descriptor))
            descriptor->reopened = reopen_nonblocking(descriptor->host, status & O_ACCMODE);
    } else {
        status &= ~(O_APPEND | O_NONBLOCK);
        status |= flags & FDFLAG_APPEND ? O_APPEND : 0;
        status |= flags & FDFLAG_NONBLOCK ? O_NONBLOCK : 0;
        if (fcntl(descriptor->host, F_SETFL, status) != 0)
            return errno;
    }
    const uint32_t changeable = FDFLAG_APPEND | FDFLAG_NONBLOCK;
    descriptor->flags = (uint16_t)((descriptor->flags & ~changeable) | (flags & changeable));
    return 0;
}

int descriptor_set_flags(struct wasi_descriptor *descriptor, uint32_t flags)
{
    pthread_mutex_lock(&descriptor->lock);
    int error = set_flags(descriptor, flags);
    pthread_mutex_unlock(&descriptor->lock);
    return error;
}

/* The guest's table of descriptors. */
#include "vm/wasi/descriptors.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

static const struct wasi_descriptor free_slot = {.host = -1};

struct wasi_descriptor *descriptors_find(struct wasi_descriptors *table, uint32_t number)
{
    if (number >= table->slots.count || table->slots.items[number].host < 0)
        return NULL;
    return &table->slots.items[number];
}

int descriptors_reserve(struct wasi_descriptors *table, uint32_t *number)
{
    if (table->lowest_free < FIRST_ORDINARY_DESCRIPTOR)
        table->lowest_free = FIRST_ORDINARY_DESCRIPTOR;
    while (descriptors_find(table, (uint32_t)table->lowest_free))
        table->lowest_free++;
    if (table->lowest_free >= WASI_MAX_DESCRIPTORS)
        return EMFILE;
    while (table->slots.count <= table->lowest_free) {
        if (!ARRAY_PUSH(&table->slots, free_slot))
            return ENOMEM;
    }
    *number = (uint32_t)table->lowest_free;
    return 0;
}

void descriptors_put(struct wasi_descriptors *table, uint32_t number,
                     struct wasi_descriptor descriptor)
{
    struct wasi_descriptor *slot = &table->slots.items[number];
    if (slot->host >= 0)
        close(slot->host);
    if (slot->reopened)
        close(slot->reopened);
    free(slot->preopened_as);
    free(slot->entry_offsets.items);
    *slot = descriptor;
}

void descriptors_close(struct wasi_descriptors *table, uint32_t number)
{
    descriptors_put(table, number, free_slot);
    if (number < table->lowest_free)
        table->lowest_free = number;
}

void descriptors_move(struct wasi_descriptors *table, uint32_t from, uint32_t to)
{
    struct wasi_descriptor moved = table->slots.items[from];
    table->slots.items[from] = free_slot;
    descriptors_close(table, from);
    descriptors_put(table, to, moved);
}

void descriptors_free(struct wasi_descriptors *table)
{
    for (uint32_t number = 0; number < table->slots.count; number++)
        descriptors_close(table, number);
    free(table->slots.items);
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

int descriptor_set_flags(struct wasi_descriptor *descriptor, uint32_t flags)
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

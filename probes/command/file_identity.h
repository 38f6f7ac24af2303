/* Which file a path or descriptor leads to. It asks no network or FUSE server, which may stall. */
#ifndef PROBES_COMMAND_FILE_IDENTITY_H
#define PROBES_COMMAND_FILE_IDENTITY_H

#include <sys/types.h>
#include <tapvm/base.h>

struct file_identity {
    dev_t device;
    ino_t inode;
    uint64_t modified_ns;
    bool is_regular, is_deleted;
};

/* Both give false with errno, and a zeroed identity. */
bool identify_path(const char *path, struct file_identity *identity);
bool identify_descriptor(int fd, struct file_identity *identity);

static inline bool is_same_file(const struct file_identity *left, const struct file_identity *right)
{
    return left->device == right->device && left->inode == right->inode;
}

static inline bool is_file_at(const struct file_identity *file, const char *path)
{
    struct file_identity other;
    return identify_path(path, &other) && is_same_file(file, &other);
}

static inline bool is_file_open_as(const struct file_identity *file, int fd)
{
    struct file_identity other;
    return identify_descriptor(fd, &other) && is_same_file(file, &other);
}

#endif

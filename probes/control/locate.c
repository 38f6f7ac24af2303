/*
 * Finds the VM in another process by its ELF note. The headers are read from memory, not from
 * files, which may be gone or in another mount namespace.
 */
#include "probes/control/client.h"

#include "probes/base/error.h"

#include <elf.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>

#define MAX_SEGMENTS 64
#define MAX_NOTE_SEGMENTS 8
#define MAX_NOTE_BYTES 4096

struct mapping {
    uint64_t start, end, offset, inode;
    bool is_executable;
    const char *path;
};

struct memory {
    pid_t pid;
    int failure; /* an errno that is about the whole process */
};

/* An address that cannot be read only means that no VM is there. */
static bool read_memory(struct memory *memory, uint64_t address, void *bytes, size_t size)
{
    struct iovec local = {bytes, size};
    struct iovec remote = {(void *)(uintptr_t)address, size}; // NOLINT(performance-no-int-to-ptr)
    ssize_t done = process_vm_readv(memory->pid, &local, 1, &remote, 1, 0);
    if (done < 0 && errno != EFAULT)
        memory->failure = errno;
    return done == (ssize_t)size;
}

static size_t round_up(size_t size, size_t alignment)
{
    return (size + alignment - 1) / alignment * alignment;
}

/* The anchor's address, or 0. */
static uint64_t search_notes(struct memory *memory, uint64_t address, const Elf64_Phdr *segment)
{
    char notes[MAX_NOTE_BYTES];
    size_t size = segment->p_memsz < sizeof notes ? segment->p_memsz : sizeof notes;
    size_t alignment = segment->p_align == 8 ? 8 : 4;
    if (!read_memory(memory, address, notes, size))
        return 0;
    Elf64_Nhdr note;
    for (size_t at = 0; at + sizeof note <= size;) {
        memcpy(&note, notes + at, sizeof note);
        size_t name = at + sizeof note;
        size_t content = round_up(name + note.n_namesz, alignment);
        uint64_t distance;
        if (note.n_type == CONTROL_NOTE_TYPE && note.n_namesz == sizeof CONTROL_NOTE_NAME &&
            content + sizeof distance <= size &&
            memcmp(notes + name, CONTROL_NOTE_NAME, sizeof CONTROL_NOTE_NAME) == 0) {
            memcpy(&distance, notes + content, sizeof distance);
            return address + content + distance;
        }
        at = round_up(content + note.n_descsz, alignment);
    }
    return 0;
}

/* The anchor's address, or 0, in the ELF file whose first page is at `start`. */
static uint64_t search_image(struct memory *memory, uint64_t start)
{
    Elf64_Ehdr header;
    Elf64_Phdr segments[MAX_SEGMENTS];
    if (!read_memory(memory, start, &header, sizeof header) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64 ||
        header.e_phnum > MAX_SEGMENTS ||
        !read_memory(memory, start + header.e_phoff, segments, header.e_phnum * sizeof *segments))
        return 0;
    uint64_t bias = start;
    for (size_t i = 0; i < header.e_phnum; i++)
        if (segments[i].p_type == PT_LOAD && segments[i].p_offset == 0)
            bias = start - segments[i].p_vaddr;
    uint64_t anchor = 0;
    for (size_t i = 0, searched = 0; i < header.e_phnum && !anchor; i++)
        if (segments[i].p_type == PT_NOTE && searched++ < MAX_NOTE_SEGMENTS)
            anchor = search_notes(memory, bias + segments[i].p_vaddr, &segments[i]);
    return anchor;
}

/* True for a line of /proc/PID/maps that maps a file privately, for reading or running. */
static bool parse_mapping(char *line, struct mapping *mapping)
{
    char *rest;
    mapping->start = strtoull(line, &rest, 16);
    mapping->end = strtoull(rest + 1, &rest, 16);
    mapping->path = strchr(rest, '/');
    line[strcspn(line, "\n")] = '\0';
    mapping->is_executable = mapping->path && rest[3] == 'x';
    if (!mapping->path || (rest[1] != 'r' && !mapping->is_executable) || rest[4] != 'p')
        return false;
    mapping->offset = strtoull(rest + 5, &rest, 16);
    const char *after_device = strchr(rest + 1, ' ');
    mapping->inode = after_device ? strtoull(after_device, NULL, 10) : 0;
    return true;
}

/*
 * Reads on to the next file that is mapped as a program is: from its start, and executable or in
 * several parts. Data files are left alone, since reading one may fetch a page from a slow mount.
 */
static bool next_image(FILE *maps, char **line, size_t *capacity, struct mapping *image)
{
    struct mapping part;
    bool has_start = false;
    while (getline(line, capacity, maps) > 0) {
        if (!parse_mapping(*line, &part))
            continue;
        bool is_later_part = has_start && part.inode == image->inode && part.offset > 0;
        if (part.offset == 0) {
            *image = part;
            has_start = true;
        }
        if (is_later_part || (part.offset == 0 && part.is_executable)) {
            image->path = part.path;
            return true;
        }
    }
    return false;
}

static tapvm_error *unreadable(pid_t pid)
{
    if (errno == ENOENT || errno == ESRCH)
        return tapvm_error_new(TAPVM_ERROR_SYSTEM, "there is no process %d", pid);
    return error_from_errno("cannot read the memory of process %d", pid);
}

tapvm_error *control_locate(pid_t pid, struct control_location *location)
{
    char name[32];
    snprintf(name, sizeof name, "/proc/%d/maps", pid);
    FILE *maps = fopen(name, "re");
    if (!maps)
        return unreadable(pid);

    char *line = NULL;
    size_t capacity = 0;
    bool found = false;
    struct memory memory = {.pid = pid};
    struct mapping mapping = {0};
    /* A process may hold several copies: the first that has an engine is the one. */
    while (!(found && location->anchor.descriptor >= 0) && !memory.failure &&
           next_image(maps, &line, &capacity, &mapping)) {
        struct control_anchor anchor;
        uint64_t address = search_image(&memory, mapping.start);
        if (!address || !read_memory(&memory, address, &anchor, sizeof anchor) || !anchor.version)
            continue;
        found = true;
        location->anchor = anchor;
        snprintf(location->path, sizeof location->path, "%s", mapping.path);
        snprintf(location->file, sizeof location->file, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64,
                 pid, mapping.start, mapping.end);
    }
    tapvm_error *error = NULL;
    if (memory.failure)
        errno = memory.failure;
    if (!found && !feof(maps))
        error = unreadable(pid);
    else if (!found)
        error = tapvm_error_new(TAPVM_ERROR_UNSUPPORTED,
                                "process %d is not a tapvm, or was built without probes", pid);
    free(line);
    fclose(maps);
    return error;
}

/* libbpf attaches to every site that a file lists, and each takes about 100 ms to detach. */
#include "bpf/tapstat/kernel/probe_file.h"

#include "probes/base/error.h"

#include <errno.h>
#include <fcntl.h>
#include <gelf.h>
#include <linux/magic.h>
#include <signal.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

#define MAX_NOTE_BYTES (1 << 20)
#define MAX_PROBES 256
/* A probe's note holds three addresses, and then its provider and its name. */
#define PROVIDER_OFFSET (3 * sizeof(Elf64_Addr))
#define PROVIDER "tapvm"

static tapvm_error *refusal(const char *cause)
{
    return tapvm_error_new(TAPVM_ERROR_LIMIT, "%s", cause);
}

/* NULL for a note that is not of one of our probes. */
static const char *probe_name(const char *note, size_t size)
{
    size_t start = PROVIDER_OFFSET + sizeof PROVIDER;
    bool is_ours = size > start && memcmp(note + PROVIDER_OFFSET, PROVIDER, sizeof PROVIDER) == 0;
    return is_ours && memchr(note + start, '\0', size - start) ? note + start : NULL;
}

static tapvm_error *check_sites(Elf_Data *notes)
{
    const char *names[MAX_PROBES];
    size_t count = 0, next = 0, owner_at, note_at;
    GElf_Nhdr header;
    while ((next = gelf_getnote(notes, next, &header, &owner_at, &note_at)) > 0) {
        const char *name = probe_name((const char *)notes->d_buf + note_at, header.n_descsz);
        if (!name)
            continue;
        for (size_t i = 0; i < count; i++)
            if (strcmp(names[i], name) == 0)
                return refusal("it has several sites for one probe, which no tapvm has");
        if (count == MAX_PROBES)
            return refusal("it has more probes than any tapvm");
        names[count++] = name;
    }
    return NULL;
}

/* What is not ELF passes, for libbpf to refuse. */
static tapvm_error *check_notes(int fd)
{
    /* These two escapes allow billions of headers, and libelf makes room for all at once. */
    Elf64_Ehdr file;
    if (pread(fd, &file, sizeof file, 0) != sizeof file || memcmp(&file, ELFMAG, SELFMAG) != 0)
        return NULL;
    if (file.e_ident[EI_CLASS] != ELFCLASS64 || (file.e_shnum == 0 && file.e_shoff != 0) ||
        file.e_phnum == PN_XNUM)
        return refusal("its ELF header is not that of an ordinary 64-bit program");

    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
    tapvm_error *error = NULL;
    size_t room_bytes = MAX_NOTE_BYTES;
    for (Elf_Scn *section = NULL; !error && (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        if (!gelf_getshdr(section, &header) || header.sh_type != SHT_NOTE)
            continue;
        error = __builtin_sub_overflow(room_bytes, header.sh_size, &room_bytes)
                    ? refusal("its ELF notes take more than 1 MiB")
                    : check_sites(elf_getdata(section, NULL));
    }
    elf_end(elf);
    return error;
}

/* NFSv4 and SMB also give EAGAIN while the server has granted no delegation or oplock. */
static bool needs_server_for_lease(int fd)
{
    struct statfs system;
    return fstatfs(fd, &system) == 0 &&
           (system.f_type == NFS_SUPER_MAGIC || system.f_type == CIFS_SUPER_MAGIC ||
            system.f_type == SMB2_SUPER_MAGIC);
}

/* A file that shrinks under libelf raises SIGBUS. A lease stops that, where there are leases. */
static tapvm_error *hold_still(int fd)
{
    /* A writer's arrival is told by a signal. The usual one kills, and this one is ignored. */
    fcntl(fd, F_SETSIG, SIGURG);
    bool is_being_written =
        fcntl(fd, F_SETLEASE, F_RDLCK) != 0 && errno == EAGAIN && !needs_server_for_lease(fd);
    return is_being_written ? refusal("a process has it open for writing") : NULL;
}

tapvm_error *probe_file_open(const char *path, int *fd)
{
    /* Else the owner's own lease would hold this up. */
    *fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (*fd < 0)
        return error_from_errno("cannot read it");
    tapvm_error *error = hold_still(*fd);
    if (!error)
        error = check_notes(*fd);
    if (error)
        close(*fd);
    return error;
}

/* Recognises the file that -o would replace. Each program knows its own further inputs. */
#include "probes/command/overwrite.h"

#include "probes/base/error.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

bool overwrite_target(const char *path, struct file_identity *file)
{
    return path && strcmp(path, "-") != 0 && identify_path(path, file) && file->is_regular;
}

/* No report starts so. This holds however a script or a later process comes by the file. */
const char *overwrite_kind_by_contents(const char *path, bool knows_programs)
{
    char start[4] = {0};
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return NULL;
    bool is_read = read(fd, start, sizeof start) == sizeof start;
    close(fd);
    if (is_read && memcmp(start, "\0asm", 4) == 0)
        return "a WebAssembly module";
    bool is_program = memcmp(start, "\177ELF", 4) == 0 || memcmp(start, "#!", 2) == 0;
    return is_read && is_program && knows_programs ? "a program or library" : NULL;
}

tapvm_error *overwrite_refuse(const char *path, const char *victim)
{
    return victim ? usage_error("-o %s would overwrite %s", path, victim) : NULL;
}

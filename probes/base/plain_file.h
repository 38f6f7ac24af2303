/* Opens a path that a guest or a target chose. */
#ifndef PROBES_BASE_PLAIN_FILE_H
#define PROBES_BASE_PLAIN_FILE_H

#include <tapvm/base.h>

/* For reading, with openat2's `resolve` flags. Only a regular file that is not empty. */
tapvm_error *plain_file_open(int directory, const char *path, uint64_t resolve, int *descriptor);

/* Reads all of such a file. Sets *text, from malloc, with a NUL after it. */
tapvm_error *plain_file_read(int descriptor, size_t most_bytes, char **text, size_t *size);

#endif

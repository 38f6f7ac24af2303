/* The types of wasi:filesystem, and their translation to and from Linux's. */
#ifndef VM_WASI_PREVIEW2_FILESYSTEM_VALUES_H
#define VM_WASI_PREVIEW2_FILESYSTEM_VALUES_H

#include "vm/component/host_interface.h"

#include <sys/stat.h>

/* As WIT. */
extern const char filesystem_types[];

enum {
    DESCRIPTOR_READ = 1 << 0,
    DESCRIPTOR_WRITE = 1 << 1,
    DESCRIPTOR_FILE_SYNC = 1 << 2,
    DESCRIPTOR_DATA_SYNC = 1 << 3,
    DESCRIPTOR_REQUESTED_WRITE_SYNC = 1 << 4,
    DESCRIPTOR_MUTATE_DIRECTORY = 1 << 5,
};

enum {
    OPEN_CREATE = 1 << 0,
    OPEN_DIRECTORY = 1 << 1,
    OPEN_EXCLUSIVE = 1 << 2,
    OPEN_TRUNCATE = 1 << 3,
};

struct wit_value file_error_code(int error);
struct wit_value file_type_of(mode_t mode);

/* From two `new-timestamp`s. Returns 0 or an error number. */
int file_times_from(const struct wit_value *timestamps, struct timespec times[2]);

/* These end a function with the `error-code` for `error`, or if that is 0, with success. */
tapvm_error *file_return(struct component_call *call, int error, struct wit_value value);
tapvm_error *file_return_nothing(struct component_call *call, int error);
tapvm_error *file_return_stat(struct component_call *call, int error, const struct stat *status);
tapvm_error *file_return_hash(struct component_call *call, int error, const struct stat *status);

#endif

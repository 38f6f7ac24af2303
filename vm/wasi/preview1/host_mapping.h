/* Translates error numbers, file types, times and clocks between Linux and WASI. */
#ifndef VM_WASI_PREVIEW1_HOST_MAPPING_H
#define VM_WASI_PREVIEW1_HOST_MAPPING_H

#include "vm/wasi/preview1/wasi_abi.h"

#include <sys/stat.h>
#include <time.h>

/* The WASI code works in Linux's error numbers. This is the one that Linux lacks. */
#define ENOTCAPABLE 4096

uint16_t wasi_errno_of(int error);
uint8_t wasi_filetype_of(mode_t mode);

/* Times before 1970 become 0, and those after 2554 the largest value. */
uint64_t wasi_timestamp_of(struct timespec time);

struct wasi_filestat wasi_filestat_of(const struct stat *status);

/* Returns 0 or an error number. */
int wasi_host_clock(uint32_t id, clockid_t *clock);

#endif

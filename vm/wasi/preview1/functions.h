/* The functions of WASI preview 1, one row each. */
#ifndef VM_WASI_PREVIEW1_FUNCTIONS_H
#define VM_WASI_PREVIEW1_FUNCTIONS_H

#include "vm/wasi/preview1/wasi_call.h"

/* ROW(name, parameters). Each returns an error number; proc_exit, which does not, stands apart. */
#define WASI_FUNCTIONS(ROW)                                                                        \
    ROW(args_get, "i32 i32")                                                                       \
    ROW(args_sizes_get, "i32 i32")                                                                 \
    ROW(environ_get, "i32 i32")                                                                    \
    ROW(environ_sizes_get, "i32 i32")                                                              \
    ROW(clock_res_get, "i32 i32")                                                                  \
    ROW(clock_time_get, "i32 i64 i32")                                                             \
    ROW(fd_advise, "i32 i64 i64 i32")                                                              \
    ROW(fd_allocate, "i32 i64 i64")                                                                \
    ROW(fd_close, "i32")                                                                           \
    ROW(fd_datasync, "i32")                                                                        \
    ROW(fd_fdstat_get, "i32 i32")                                                                  \
    ROW(fd_fdstat_set_flags, "i32 i32")                                                            \
    ROW(fd_fdstat_set_rights, "i32 i64 i64")                                                       \
    ROW(fd_filestat_get, "i32 i32")                                                                \
    ROW(fd_filestat_set_size, "i32 i64")                                                           \
    ROW(fd_filestat_set_times, "i32 i64 i64 i32")                                                  \
    ROW(fd_pread, "i32 i32 i32 i64 i32")                                                           \
    ROW(fd_prestat_get, "i32 i32")                                                                 \
    ROW(fd_prestat_dir_name, "i32 i32 i32")                                                        \
    ROW(fd_pwrite, "i32 i32 i32 i64 i32")                                                          \
    ROW(fd_read, "i32 i32 i32 i32")                                                                \
    ROW(fd_readdir, "i32 i32 i32 i64 i32")                                                         \
    ROW(fd_renumber, "i32 i32")                                                                    \
    ROW(fd_seek, "i32 i64 i32 i32")                                                                \
    ROW(fd_sync, "i32")                                                                            \
    ROW(fd_tell, "i32 i32")                                                                        \
    ROW(fd_write, "i32 i32 i32 i32")                                                               \
    ROW(path_create_directory, "i32 i32 i32")                                                      \
    ROW(path_filestat_get, "i32 i32 i32 i32 i32")                                                  \
    ROW(path_filestat_set_times, "i32 i32 i32 i32 i64 i64 i32")                                    \
    ROW(path_link, "i32 i32 i32 i32 i32 i32 i32")                                                  \
    ROW(path_open, "i32 i32 i32 i32 i32 i64 i64 i32 i32")                                          \
    ROW(path_readlink, "i32 i32 i32 i32 i32 i32")                                                  \
    ROW(path_remove_directory, "i32 i32 i32")                                                      \
    ROW(path_rename, "i32 i32 i32 i32 i32 i32")                                                    \
    ROW(path_symlink, "i32 i32 i32 i32 i32")                                                       \
    ROW(path_unlink_file, "i32 i32 i32")                                                           \
    ROW(poll_oneoff, "i32 i32 i32 i32")                                                            \
    ROW(proc_raise, "i32")                                                                         \
    ROW(sched_yield, "")                                                                           \
    ROW(random_get, "i32 i32")                                                                     \
    ROW(sock_accept, "i32 i32 i32")                                                                \
    ROW(sock_recv, "i32 i32 i32 i32 i32 i32")                                                      \
    ROW(sock_send, "i32 i32 i32 i32 i32")                                                          \
    ROW(sock_shutdown, "i32 i32")

/* Returns 0 or one of Linux's error numbers. */
typedef int wasi_function(struct wasi_call *call);

#define DECLARE(name, parameters) wasi_function wasi_##name;
WASI_FUNCTIONS(DECLARE)
#undef DECLARE

#endif

/* The names are those of https://github.com/WebAssembly/WASI/tree/wasi-0.1/preview1/witx */
#include "bpf/tapstat/values/wasi_parameters.h"

#include "probes/base/array.h"

#include <tapvm/wasi_errno.h>

#define NAMES(...) .names = ((const char *const[]){__VA_ARGS__, NULL})
#define ERROR_NAME(name) , #name

const struct wasi_type WASI_ERRNO = {WASI_CHOICE, CAPTURE_U32,
                                     NAMES("success" TAPVM_WASI_ERRNOS(ERROR_NAME))};

/* A U32 is a size, or the address of what has no better form. */
static const struct wasi_type U32 = {WASI_NUMBER, .scalar = CAPTURE_U32};
static const struct wasi_type U64 = {WASI_NUMBER, .scalar = CAPTURE_U64};
static const struct wasi_type I64 = {WASI_NUMBER, .scalar = CAPTURE_I64};
static const struct wasi_type SIZE_OUT = {WASI_NUMBER, CAPTURE_U32, .is_result = true};
static const struct wasi_type U64_OUT = {WASI_NUMBER, CAPTURE_U64, .is_result = true};
static const struct wasi_type FD = {WASI_DESCRIPTOR, .scalar = CAPTURE_I32};
static const struct wasi_type FD_OUT = {WASI_DESCRIPTOR, CAPTURE_I32, .is_result = true};
static const struct wasi_type STRING = {WASI_STRING, .scalar = CAPTURE_U32};
static const struct wasi_type TEXT = {WASI_TEXT, .scalar = CAPTURE_U32};
static const struct wasi_type VECTOR = {WASI_VECTOR, .scalar = CAPTURE_U32};

static const struct wasi_type CLOCK = {
    WASI_CHOICE, CAPTURE_U32,
    NAMES("realtime", "monotonic", "process_cputime_id", "thread_cputime_id")};
static const struct wasi_type ADVICE = {
    WASI_CHOICE, CAPTURE_U32,
    NAMES("normal", "sequential", "random", "willneed", "dontneed", "noreuse")};
static const struct wasi_type OLD_WHENCE = {WASI_CHOICE, CAPTURE_U32, NAMES("cur", "end", "set")};
static const struct wasi_type WHENCE = {WASI_CHOICE, CAPTURE_U32, NAMES("set", "cur", "end"),
                                        .in_preview0 = &OLD_WHENCE};
static const struct wasi_type SIGNAL = {
    WASI_CHOICE, CAPTURE_U32,
    NAMES("none", "hup", "int", "quit", "ill", "trap", "abrt", "bus", "fpe", "kill", "usr1", "segv",
          "usr2", "pipe", "alrm", "term", "chld", "cont", "stop", "tstp", "ttin", "ttou", "urg",
          "xcpu", "xfsz", "vtalrm", "prof", "winch", "poll", "pwr", "sys")};

static const struct wasi_type FDFLAGS = {WASI_FLAGS, CAPTURE_U32,
                                         NAMES("append", "dsync", "nonblock", "rsync", "sync")};
static const struct wasi_type FSTFLAGS = {WASI_FLAGS, CAPTURE_U32,
                                          NAMES("atim", "atim_now", "mtim", "mtim_now")};
static const struct wasi_type LOOKUPFLAGS = {WASI_FLAGS, CAPTURE_U32, NAMES("symlink_follow")};
static const struct wasi_type OFLAGS = {WASI_FLAGS, CAPTURE_U32,
                                        NAMES("creat", "directory", "excl", "trunc")};
static const struct wasi_type RIFLAGS = {WASI_FLAGS, CAPTURE_U32,
                                         NAMES("recv_peek", "recv_waitall")};
static const struct wasi_type ROFLAGS_OUT = {WASI_FLAGS, CAPTURE_U16, .is_result = true,
                                             NAMES("recv_data_truncated")};
static const struct wasi_type SDFLAGS = {WASI_FLAGS, CAPTURE_U32, NAMES("rd", "wr")};
static const struct wasi_type RIGHTS = {
    WASI_FLAGS, CAPTURE_U64,
    NAMES("fd_datasync", "fd_read", "fd_seek", "fd_fdstat_set_flags", "fd_sync", "fd_tell",
          "fd_write", "fd_advise", "fd_allocate", "path_create_directory", "path_create_file",
          "path_link_source", "path_link_target", "path_open", "fd_readdir", "path_readlink",
          "path_rename_source", "path_rename_target", "path_filestat_get", "path_filestat_set_size",
          "path_filestat_set_times", "fd_filestat_get", "fd_filestat_set_size",
          "fd_filestat_set_times", "path_symlink", "path_remove_directory", "path_unlink_file",
          "poll_fd_readwrite", "sock_shutdown", "sock_accept")};

/* clang-format off */
#define P(parameter, its_type) {.name = #parameter, .type = &(its_type)}
#define DATA(parameter, its_type, its_length) {#parameter, &(its_type), #its_length}

const struct wasi_signature WASI_SIGNATURES[] = {
    {"args_get", {P(argv, U32), P(argv_buf, U32)}},
    {"args_sizes_get", {P(argc, SIZE_OUT), P(argv_buf_size, SIZE_OUT)}},
    {"environ_get", {P(environ, U32), P(environ_buf, U32)}},
    {"environ_sizes_get", {P(environc, SIZE_OUT), P(environ_buf_size, SIZE_OUT)}},
    {"clock_res_get", {P(id, CLOCK), P(resolution, U64_OUT)}},
    {"clock_time_get", {P(id, CLOCK), P(precision, U64), P(time, U64_OUT)}},
    {"fd_advise", {P(fd, FD), P(offset, U64), P(len, U64), P(advice, ADVICE)}},
    {"fd_allocate", {P(fd, FD), P(offset, U64), P(len, U64)}},
    {"fd_close", {P(fd, FD)}},
    {"fd_datasync", {P(fd, FD)}},
    {"fd_fdstat_get", {P(fd, FD), P(stat, U32)}},
    {"fd_fdstat_set_flags", {P(fd, FD), P(flags, FDFLAGS)}},
    {"fd_fdstat_set_rights", {P(fd, FD), P(fs_rights_base, RIGHTS),
        P(fs_rights_inheriting, RIGHTS)}},
    {"fd_filestat_get", {P(fd, FD), P(buf, U32)}},
    {"fd_filestat_set_size", {P(fd, FD), P(size, U64)}},
    {"fd_filestat_set_times", {P(fd, FD), P(atim, U64), P(mtim, U64), P(fst_flags, FSTFLAGS)}},
    {"fd_pread", {P(fd, FD), DATA(iovs, VECTOR, nread), P(iovs_len, U32), P(offset, U64),
        P(nread, SIZE_OUT)}},
    {"fd_prestat_get", {P(fd, FD), P(buf, U32)}},
    {"fd_prestat_dir_name", {P(fd, FD), DATA(path, TEXT, path_len), P(path_len, U32)}},
    {"fd_pwrite", {P(fd, FD), DATA(iovs, VECTOR, nwritten), P(iovs_len, U32), P(offset, U64),
        P(nwritten, SIZE_OUT)}},
    {"fd_read", {P(fd, FD), DATA(iovs, VECTOR, nread), P(iovs_len, U32), P(nread, SIZE_OUT)}},
    {"fd_readdir", {P(fd, FD), P(buf, U32), P(buf_len, U32), P(cookie, U64), P(bufused, SIZE_OUT)}},
    {"fd_renumber", {P(fd, FD), P(to, FD)}},
    {"fd_seek", {P(fd, FD), P(offset, I64), P(whence, WHENCE), P(newoffset, U64_OUT)}},
    {"fd_sync", {P(fd, FD)}},
    {"fd_tell", {P(fd, FD), P(offset, U64_OUT)}},
    {"fd_write", {P(fd, FD), DATA(iovs, VECTOR, nwritten), P(iovs_len, U32),
        P(nwritten, SIZE_OUT)}},
    {"path_create_directory", {P(fd, FD), P(path, STRING)}},
    {"path_filestat_get", {P(fd, FD), P(flags, LOOKUPFLAGS), P(path, STRING), P(buf, U32)}},
    {"path_filestat_set_times", {P(fd, FD), P(flags, LOOKUPFLAGS), P(path, STRING), P(atim, U64),
        P(mtim, U64), P(fst_flags, FSTFLAGS)}},
    {"path_link", {P(old_fd, FD), P(old_flags, LOOKUPFLAGS), P(old_path, STRING), P(new_fd, FD),
        P(new_path, STRING)}},
    {"path_open", {P(fd, FD), P(dirflags, LOOKUPFLAGS), P(path, STRING), P(oflags, OFLAGS),
        P(fs_rights_base, RIGHTS), P(fs_rights_inheriting, RIGHTS), P(fdflags, FDFLAGS),
        P(opened_fd, FD_OUT)}},
    {"path_readlink", {P(fd, FD), P(path, STRING), DATA(buf, TEXT, bufused), P(buf_len, U32),
        P(bufused, SIZE_OUT)}},
    {"path_remove_directory", {P(fd, FD), P(path, STRING)}},
    {"path_rename", {P(fd, FD), P(old_path, STRING), P(new_fd, FD), P(new_path, STRING)}},
    {"path_symlink", {P(old_path, STRING), P(fd, FD), P(new_path, STRING)}},
    {"path_unlink_file", {P(fd, FD), P(path, STRING)}},
    {"poll_oneoff", {P(in, U32), P(out, U32), P(nsubscriptions, U32), P(nevents, SIZE_OUT)}},
    {"proc_exit", {P(rval, U32)}},
    {"proc_raise", {P(sig, SIGNAL)}},
    {"sched_yield", {{0}}},
    {"random_get", {P(buf, U32), P(buf_len, U32)}},
    {"sock_accept", {P(fd, FD), P(flags, FDFLAGS), P(result_fd, FD_OUT)}},
    {"sock_recv", {P(fd, FD), DATA(ri_data, VECTOR, ro_datalen), P(ri_data_len, U32),
        P(ri_flags, RIFLAGS), P(ro_datalen, SIZE_OUT), P(ro_flags, ROFLAGS_OUT)}},
    {"sock_send", {P(fd, FD), DATA(si_data, VECTOR, so_datalen), P(si_data_len, U32),
        P(si_flags, U32), P(so_datalen, SIZE_OUT)}},
    {"sock_shutdown", {P(fd, FD), P(how, SDFLAGS)}},
};
/* clang-format on */

const size_t WASI_SIGNATURE_COUNT = COUNT_OF(WASI_SIGNATURES);

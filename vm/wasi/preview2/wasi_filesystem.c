/* wasi:filesystem. No path reaches the kernel except through the sandbox. */
#include "vm/wasi/preview2/interfaces.h"

#include "probes/base/error.h"
#include "probes/base/text.h"
#include "vm/wasi/preview2/filesystem_values.h"
#include "vm/wasi/preview2/open_file.h"
#include "vm/wasi/sandbox.h"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

static const struct wasi_descriptor *descriptor_of(struct wit_value handle)
{
    return ((const struct open_file *)handle.object)->descriptor;
}

static int host_of(struct wit_value handle)
{
    return descriptor_of(handle)->host;
}

static void drop_file(void *context, void *file)
{
    (void)context;
    open_file_release(file);
}

/* Whether the file may be read or written, as `direction` says, at `offset`. */
static int check_access(struct wit_value handle, short direction, uint64_t offset)
{
    const struct wasi_descriptor *descriptor = descriptor_of(handle);
    if (S_ISDIR(descriptor->mode))
        return EISDIR;
    if (!(descriptor->rights & (direction == POLLIN ? RIGHT_FD_READ : RIGHT_FD_WRITE)))
        return EBADF;
    return offset > INT64_MAX ? EINVAL : 0;
}

static tapvm_error *return_stream(struct component_call *call, struct wit_value handle,
                                  struct transfer how)
{
    int error = check_access(handle, how.direction, (uint64_t)how.offset);
    struct stream *stream = error ? NULL : file_stream_new(handle.object, how);
    return file_return(call, error || stream ? error : ENOMEM, WIT_OBJECT(stream));
}

static struct transfer transfer_at(short direction, struct wit_value offset)
{
    return (struct transfer){.direction = direction, .offset = offset.signed_number};
}

static tapvm_error *read_via_stream(struct component_call *call, const struct wit_value *in)
{
    return return_stream(call, in[0], transfer_at(POLLIN, in[1]));
}

static tapvm_error *write_via_stream(struct component_call *call, const struct wit_value *in)
{
    return return_stream(call, in[0], transfer_at(POLLOUT, in[1]));
}

static tapvm_error *append_via_stream(struct component_call *call, const struct wit_value *in)
{
    return return_stream(call, in[0], (struct transfer){.direction = POLLOUT, .appends = true});
}

static tapvm_error *read_at(struct component_call *call, const struct wit_value *in)
{
    uint64_t size = in[1].number;
    void *buffer = wasi_guest_buffer(call->context, &size);
    size_t count = 0;
    int error = buffer ? check_access(in[0], POLLIN, in[2].number) : ENOMEM;
    if (!error)
        error = open_file_move(in[0].object, transfer_at(POLLIN, in[2]), buffer, size, &count);
    bool is_at_end = size > 0 && count == 0;
    return file_return(call, error, WIT_TUPLE(WIT_DATA(buffer, count), WIT_NUMBER(is_at_end)));
}

static tapvm_error *write_at(struct component_call *call, const struct wit_value *in)
{
    size_t count = 0;
    int error = check_access(in[0], POLLOUT, in[2].number);
    if (!error)
        error = open_file_move(in[0].object, transfer_at(POLLOUT, in[2]), in[1].data, in[1].size,
                               &count);
    return file_return(call, error, WIT_NUMBER(count));
}

static tapvm_error *advise(struct component_call *call, const struct wit_value *in)
{
    int error = S_ISDIR(descriptor_of(in[0])->mode) ? EISDIR : 0;
    if (!error && (in[1].number > INT64_MAX || in[2].number > INT64_MAX))
        error = EINVAL;
    if (!error)
        error = advise_on_file(host_of(in[0]), in[1].signed_number, in[2].signed_number, in[3].tag);
    return file_return_nothing(call, error);
}

static tapvm_error *sync_data(struct component_call *call, const struct wit_value *in)
{
    return file_return_nothing(call, errno_of(fdatasync(host_of(in[0]))));
}

static tapvm_error *sync_all(struct component_call *call, const struct wit_value *in)
{
    return file_return_nothing(call, errno_of(fsync(host_of(in[0]))));
}

static tapvm_error *get_flags(struct component_call *call, const struct wit_value *in)
{
    const struct wasi_descriptor *file = descriptor_of(in[0]);
    unsigned flags = (file->rights & (RIGHT_FD_READ | RIGHT_FD_READDIR) ? DESCRIPTOR_READ : 0) |
                     (file->rights & RIGHT_FD_WRITE ? DESCRIPTOR_WRITE : 0) |
                     (file->flags & FDFLAG_SYNC ? DESCRIPTOR_FILE_SYNC : 0) |
                     (file->flags & FDFLAG_DSYNC ? DESCRIPTOR_DATA_SYNC : 0) |
                     (file->flags & FDFLAG_RSYNC ? DESCRIPTOR_REQUESTED_WRITE_SYNC : 0) |
                     (S_ISDIR(file->mode) ? DESCRIPTOR_MUTATE_DIRECTORY : 0);
    return file_return(call, 0, WIT_NUMBER(flags));
}

static tapvm_error *get_type(struct component_call *call, const struct wit_value *in)
{
    return file_return(call, 0, file_type_of(descriptor_of(in[0])->mode));
}

static tapvm_error *set_size(struct component_call *call, const struct wit_value *in)
{
    int error = check_access(in[0], POLLOUT, in[1].number);
    return file_return_nothing(call,
                               error ?: open_file_set_size(in[0].object, in[1].signed_number));
}

static tapvm_error *set_times(struct component_call *call, const struct wit_value *in)
{
    struct timespec times[2];
    int error = file_times_from(in + 1, times);
    return file_return_nothing(call, error ?: errno_of(futimens(host_of(in[0]), times)));
}

static tapvm_error *stat_file(struct component_call *call, const struct wit_value *in)
{
    struct stat status;
    return file_return_stat(call, errno_of(fstat(host_of(in[0]), &status)), &status);
}

static tapvm_error *hash_file(struct component_call *call, const struct wit_value *in)
{
    struct stat status;
    return file_return_hash(call, errno_of(fstat(host_of(in[0]), &status)), &status);
}

static tapvm_error *is_same_object(struct component_call *call, const struct wit_value *in)
{
    struct stat left, right;
    bool is_same = fstat(host_of(in[0]), &left) == 0 && fstat(host_of(in[1]), &right) == 0 &&
                   left.st_dev == right.st_dev && left.st_ino == right.st_ino;
    return call_return(call, WIT_NUMBER(is_same));
}

/* From a directory and a string. */
static int take_place(const struct wit_value *in, struct sandbox_path *path)
{
    path->directory = host_of(in[0]);
    path->follow = false;
    return sandbox_copy_path(path->text, in[1].text, in[1].size);
}

/* From a directory, `path-flags` and a string. */
static int take_lookup(const struct wit_value *in, struct sandbox_path *path)
{
    path->directory = host_of(in[0]);
    path->follow = in[1].number;
    return sandbox_copy_path(path->text, in[2].text, in[2].size);
}

static tapvm_error *stat_at(struct component_call *call, const struct wit_value *in)
{
    struct sandbox_path path;
    struct stat status;
    return file_return_stat(call, take_lookup(in, &path) ?: sandbox_stat(&path, &status), &status);
}

static tapvm_error *hash_at(struct component_call *call, const struct wit_value *in)
{
    struct sandbox_path path;
    struct stat status;
    return file_return_hash(call, take_lookup(in, &path) ?: sandbox_stat(&path, &status), &status);
}

static tapvm_error *set_times_at(struct component_call *call, const struct wit_value *in)
{
    struct sandbox_path path;
    struct timespec times[2];
    int error = take_lookup(in, &path) ?: file_times_from(in + 3, times);
    return file_return_nothing(call, error ?: sandbox_set_times(&path, times));
}

static tapvm_error *create_directory_at(struct component_call *call, const struct wit_value *in)
{
    struct sandbox_path path;
    return file_return_nothing(call, take_place(in, &path) ?: sandbox_make_directory(&path));
}

static tapvm_error *remove_directory_at(struct component_call *call, const struct wit_value *in)
{
    struct sandbox_path path;
    return file_return_nothing(call, take_place(in, &path) ?: sandbox_remove(&path, AT_REMOVEDIR));
}

static tapvm_error *unlink_file_at(struct component_call *call, const struct wit_value *in)
{
    struct sandbox_path path;
    return file_return_nothing(call, take_place(in, &path) ?: sandbox_remove(&path, 0));
}

static tapvm_error *rename_at(struct component_call *call, const struct wit_value *in)
{
    struct sandbox_path source, target;
    int error = take_place(in, &source) ?: take_place(in + 2, &target);
    return file_return_nothing(call, error ?: sandbox_rename(&source, &target));
}

static tapvm_error *link_at(struct component_call *call, const struct wit_value *in)
{
    struct sandbox_path source, target;
    int error = take_lookup(in, &source) ?: take_place(in + 3, &target);
    return file_return_nothing(call, error ?: sandbox_link(&source, &target));
}

static tapvm_error *symlink_at(struct component_call *call, const struct wit_value *in)
{
    char contents[PATH_MAX];
    struct sandbox_path path;
    int error = sandbox_copy_path(contents, in[1].text, in[1].size)
                    ?: take_place((struct wit_value[]){in[0], in[2]}, &path);
    return file_return_nothing(call, error ?: sandbox_symlink(contents, &path));
}

static tapvm_error *readlink_at(struct component_call *call, const struct wit_value *in)
{
    char contents[PATH_MAX];
    size_t size = sizeof contents;
    struct sandbox_path path;
    int error = take_place(in, &path) ?: sandbox_read_link(&path, contents, &size);
    /* Unlike preview 1, this version keeps an absolute link's contents from the guest. */
    if (!error && size > 0 && contents[0] == '/')
        error = EPERM;
    if (!error && !text_is_utf8(contents, size))
        error = EILSEQ;
    return file_return(call, error, WIT_DATA(contents, size));
}

static int host_open_flags(uint64_t how, uint64_t flags)
{
    int access = O_RDONLY;
    if (flags & DESCRIPTOR_WRITE)
        access = flags & DESCRIPTOR_READ ? O_RDWR : O_WRONLY;
    return access | O_NOCTTY | (how & OPEN_CREATE ? O_CREAT : 0) |
           (how & OPEN_DIRECTORY ? O_DIRECTORY : 0) | (how & OPEN_EXCLUSIVE ? O_EXCL : 0) |
           (how & OPEN_TRUNCATE ? O_TRUNC : 0) | (flags & DESCRIPTOR_DATA_SYNC ? O_DSYNC : 0) |
           (flags & (DESCRIPTOR_FILE_SYNC | DESCRIPTOR_REQUESTED_WRITE_SYNC) ? O_SYNC : 0);
}

static int open_beneath(struct wasi_guest *guest, const struct sandbox_path *path, uint64_t how,
                        uint64_t flags, struct open_file **file)
{
    /* Before Linux 6.4 this made a regular file. */
    if (how & OPEN_CREATE && how & OPEN_DIRECTORY)
        return EINVAL;
    if (!wasi_guest_may_open(guest))
        return EMFILE;
    struct wasi_descriptor opened = {
        .flags = (flags & DESCRIPTOR_FILE_SYNC ? FDFLAG_SYNC : 0) |
                 (flags & DESCRIPTOR_DATA_SYNC ? FDFLAG_DSYNC : 0) |
                 (flags & DESCRIPTOR_REQUESTED_WRITE_SYNC ? FDFLAG_RSYNC : 0),
        .rights = (flags & DESCRIPTOR_READ ? RIGHT_FD_READ | RIGHT_FD_READDIR : 0) |
                  (flags & DESCRIPTOR_WRITE ? RIGHT_FD_WRITE : 0),
    };
    int error = sandbox_open_path(guest->store, path, host_open_flags(how, flags), &opened.host)
                    ?: descriptor_classify(&opened);
    if (error)
        return error;
    *file = open_file_new(guest, descriptor_new(opened), true);
    return *file ? 0 : ENOMEM;
}

static tapvm_error *open_at(struct component_call *call, const struct wit_value *in)
{
    struct sandbox_path path;
    struct open_file *file = NULL;
    int error = take_lookup(in, &path)
                    ?: open_beneath(call->context, &path, in[3].number, in[4].number, &file);
    return file_return(call, error, WIT_OBJECT(file));
}

/* A listing opens the directory again, so that it has a position of its own. */
static tapvm_error *read_directory(struct component_call *call, const struct wit_value *in)
{
    struct wasi_guest *guest = call->context;
    if (!wasi_guest_may_open(guest))
        return file_return_nothing(call, EMFILE);
    int host, error = sandbox_open(host_of(in[0]), ".", O_RDONLY | O_DIRECTORY, &host);
    if (error)
        return file_return_nothing(call, error);
    DIR *listing = fdopendir(host);
    if (!listing) {
        close(host);
        return file_return_nothing(call, ENOMEM);
    }
    guest->descriptor_count++;
    return file_return(call, 0, WIT_OBJECT(listing));
}

static void drop_listing(void *context, void *listing)
{
    ((struct wasi_guest *)context)->descriptor_count--;
    closedir(listing);
}

static tapvm_error *read_directory_entry(struct component_call *call, const struct wit_value *in)
{
    const struct dirent *entry;
    do {
        errno = 0;
        entry = readdir(in[0].object);
    } while (entry && (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0));
    if (!entry)
        return file_return(call, errno, WIT_NONE);
    struct wit_value name = wit_string(entry->d_name);
    return file_return(call, text_is_utf8(name.text, name.size) ? 0 : EILSEQ,
                       WIT_SOME(WIT_RECORD(file_type_of(DTTOIF(entry->d_type)), name)));
}

static tapvm_error *error_code_of(struct component_call *call, const struct wit_value *in)
{
    const struct stream_error *error = in[0].object;
    bool is_ours = error->origin == STREAM_ERROR_FILE;
    return call_return(call, is_ours ? WIT_SOME(file_error_code(error->code)) : WIT_NONE);
}

#define FILE_METHOD(name) "[method]descriptor." name
#define GIVES(type) " -> result<" type ", error-code>"

const struct host_interface wasi_filesystem_types_interface = {
    .name = "wasi:filesystem/types@0.2",
    .types = filesystem_types,
    .resources =
        HOST_RESOURCES({"descriptor", drop_file}, {"directory-entry-stream", drop_listing}),
    .methods = HOST_METHODS(
        {FILE_METHOD("read-via-stream"), "u64" GIVES("input-stream"), read_via_stream},
        {FILE_METHOD("write-via-stream"), "u64" GIVES("output-stream"), write_via_stream},
        {FILE_METHOD("append-via-stream"), GIVES("output-stream"), append_via_stream},
        {FILE_METHOD("advise"), "u64, u64, advice" GIVES("_"), advise},
        {FILE_METHOD("sync-data"), GIVES("_"), sync_data},
        {FILE_METHOD("get-flags"), GIVES("descriptor-flags"), get_flags},
        {FILE_METHOD("get-type"), GIVES("descriptor-type"), get_type},
        {FILE_METHOD("set-size"), "u64" GIVES("_"), set_size},
        {FILE_METHOD("set-times"), "new-timestamp, new-timestamp" GIVES("_"), set_times},
        {FILE_METHOD("read"), "u64, u64" GIVES("tuple<list<u8>, bool>"), read_at},
        {FILE_METHOD("write"), "list<u8>, u64" GIVES("u64"), write_at},
        {FILE_METHOD("read-directory"), GIVES("directory-entry-stream"), read_directory},
        {FILE_METHOD("sync"), GIVES("_"), sync_all},
        {FILE_METHOD("create-directory-at"), "string" GIVES("_"), create_directory_at},
        {FILE_METHOD("stat"), GIVES("descriptor-stat"), stat_file},
        {FILE_METHOD("stat-at"), "path-flags, string" GIVES("descriptor-stat"), stat_at},
        {FILE_METHOD("set-times-at"), "path-flags, string, new-timestamp, new-timestamp" GIVES("_"),
         set_times_at},
        {FILE_METHOD("link-at"), "path-flags, string, borrow<descriptor>, string" GIVES("_"),
         link_at},
        {FILE_METHOD("open-at"),
         "path-flags, string, open-flags, descriptor-flags" GIVES("descriptor"), open_at},
        {FILE_METHOD("readlink-at"), "string" GIVES("string"), readlink_at},
        {FILE_METHOD("remove-directory-at"), "string" GIVES("_"), remove_directory_at},
        {FILE_METHOD("rename-at"), "string, borrow<descriptor>, string" GIVES("_"), rename_at},
        {FILE_METHOD("symlink-at"), "string, string" GIVES("_"), symlink_at},
        {FILE_METHOD("unlink-file-at"), "string" GIVES("_"), unlink_file_at},
        {FILE_METHOD("is-same-object"), "borrow<descriptor> -> bool", is_same_object},
        {FILE_METHOD("metadata-hash"), GIVES("metadata-hash-value"), hash_file},
        {FILE_METHOD("metadata-hash-at"), "path-flags, string" GIVES("metadata-hash-value"),
         hash_at},
        {"[method]directory-entry-stream.read-directory-entry", GIVES("option<directory-entry>"),
         read_directory_entry},
        {"filesystem-error-code", "borrow<error> -> option<error-code>", error_code_of}),
};

/* Makes a handle and a name at `pair`, and takes the reference to `directory`. */
static tapvm_error *share_directory(struct wasi_guest *guest, struct wasi_descriptor *directory,
                                    struct wit_value *pair)
{
    pair[1] = wit_string(wasi_preopened_name(directory));
    if (!text_is_utf8(pair[1].text, pair[1].size)) {
        descriptor_release(directory);
        return usage_error(
            "the guest's name for a directory is not UTF-8, which a component needs");
    }
    pair[0] = WIT_OBJECT(open_file_new(guest, directory, false));
    return pair[0].object ? NULL : error_out_of_memory();
}

static tapvm_error *get_directories(struct component_call *call, const struct wit_value *in)
{
    (void)in;
    struct wasi_guest *guest = call->context;
    uint32_t end = descriptors_end(&guest->wasi->descriptors), count = 0;
    /* The tuples, and then the members of each. */
    struct wit_value *tuples = call_allocate(call, 3 * (size_t)end + 1, sizeof *tuples);
    if (!tuples)
        return error_out_of_memory();
    tapvm_error *error = NULL;
    for (uint32_t number = FIRST_ORDINARY_DESCRIPTOR; !error && number < end; number++) {
        struct wasi_descriptor *directory = descriptors_get(&guest->wasi->descriptors, number);
        if (!directory || !directory->preopened_as) {
            descriptor_release(directory);
            continue;
        }
        struct wit_value *pair = tuples + end + 2 * (size_t)count;
        error = share_directory(guest, directory, pair);
        if (!error)
            tuples[count++] = WIT_LIST(pair, 2);
    }
    if (!error)
        return call_return(call, WIT_LIST(tuples, count));
    while (count > 0)
        open_file_release(tuples[--count].items[0].object);
    return error;
}

const struct host_interface wasi_preopens_interface = {
    .name = "wasi:filesystem/preopens@0.2",
    .methods =
        HOST_METHODS({"get-directories", "-> list<tuple<descriptor, string>>", get_directories}),
};

/* A stdio stream over a report's file, which remembers the first write error and its cause. */
#include "probes/report/output.h"

#include "probes/base/error.h"
#include "probes/base/quantity.h"
#include "probes/base/text.h"
#include "probes/report/destination.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define STALL_MS 100

/* The stream's lock guards `destination`, `draft`, `is_held` and `error_number`. */
struct output {
    FILE *file;
    char *name;
    struct destination destination; /* has no path if it is a standard stream */
    int draft;                      /* what is held back, or -1 for nothing */
    bool is_held;
    int error_number;
    void (*on_failure)(void *data, int error_number);
    void *failure_data;
    void (*on_stall)(void *data);
    void *stall_data;
    char buffer[64 * 1024];
};

tapvm_error *format_parse(const char *text, enum format *format)
{
    if (text_is_word(text, strlen(text), "text"))
        *format = FORMAT_TEXT;
    else if (text_is_word(text, strlen(text), "json"))
        *format = FORMAT_JSON;
    else
        return tapvm_error_new(TAPVM_ERROR_USAGE, "'%s' is not a format: choose text or json",
                               text);
    return NULL;
}

/* Accepts 0. */
static void fail(struct output *output, int error_number)
{
    if (output->error_number || !error_number)
        return;
    output->error_number = error_number;
    if (output->on_failure)
        output->on_failure(output->failure_data, error_number);
}

/* Returns how much of `size` can then be written without blocking. */
static size_t wait_for_room(const struct output *output, size_t size)
{
    struct pollfd room = {.fd = output->destination.fd, .events = POLLOUT};
    for (int ready; (ready = poll(&room, 1, STALL_MS)) == 0 || (ready < 0 && errno == EINTR);) {
        output->on_stall(output->stall_data);
        if (output->error_number)
            return 0;
    }
    return size < PIPE_BUF ? size : PIPE_BUF;
}

static size_t write_to(struct output *output, int fd, const char *bytes, size_t size)
{
    size_t done = 0;
    while (done < size && !output->error_number) {
        size_t part = output->on_stall ? wait_for_room(output, size - done) : size - done;
        if (output->error_number)
            break;
        ssize_t written = write(fd, bytes + done, part);
        if (written >= 0)
            done += (size_t)written;
        else if (errno == EAGAIN) /* whoever shares the descriptor made it non-blocking */
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            fail(output, errno);
    }
    return done;
}

static size_t write_to_pending_file(struct output *output, const char *bytes, size_t size)
{
    if (!output->is_held) {
        fail(output, destination_overwrite(&output->destination, bytes, size));
        return output->error_number ? 0 : size;
    }
    if (output->draft < 0)
        fail(output, destination_open_draft(&output->destination, &output->draft));
    return write_to(output, output->draft, bytes, size);
}

static ssize_t write_all(void *cookie, const char *bytes, size_t size)
{
    struct output *output = cookie;
    size_t done = output->destination.is_pending && !output->error_number
                      ? write_to_pending_file(output, bytes, size)
                      : write_to(output, output->destination.fd, bytes, size);
    if (done < size)
        errno = output->error_number;
    return (ssize_t)done;
}

/* Opened anew, /dev/stdout would write over what others have put in a redirected file. */
static int standard_fd_at(const char *path)
{
    if (strcmp(path, "-") == 0)
        return STDOUT_FILENO;
    struct stat named, opened;
    if (stat(path, &named) < 0)
        return -1;
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        if (fstat(fd, &opened) == 0 && opened.st_dev == named.st_dev &&
            opened.st_ino == named.st_ino)
            return fd;
    return -1;
}

static tapvm_error *open_stream(struct output *output, const char *path, int default_fd)
{
    int fd = output->destination.fd = path ? standard_fd_at(path) : default_fd;
    const char *standard_name = fd == STDERR_FILENO ? "standard error" : "standard output";
    output->name = strdup(path && fd < 0 ? path : standard_name);
    if (!output->name)
        return error_out_of_memory();
    errno = fd < 0 ? destination_open(&output->destination, output->name) : 0;
    if (errno)
        return error_from_errno("cannot write to %s", output->name);
    output->file = fopencookie(output, "w", (cookie_io_functions_t){.write = write_all});
    if (!output->file)
        return error_out_of_memory();
    /* Others write to the standard streams too, and must not land in the middle of a line. */
    bool by_line = fd >= 0 || output_is_terminal(output);
    setvbuf(output->file, output->buffer, by_line ? _IOLBF : _IOFBF, sizeof output->buffer);
    return NULL;
}

tapvm_error *output_open(const char *path, int default_fd, struct output **output)
{
    struct output *opened = calloc(1, sizeof *opened);
    if (!opened)
        return error_out_of_memory();
    opened->draft = -1;
    tapvm_error *error = open_stream(opened, path, default_fd);
    if (error)
        output_abandon(opened);
    else
        *output = opened;
    return error;
}

FILE *output_file(struct output *output)
{
    return output->file;
}

bool output_is_terminal(const struct output *output)
{
    return isatty(output->destination.fd);
}

void output_on_failure(struct output *output, void (*handler)(void *data, int error_number),
                       void *data)
{
    output->on_failure = handler;
    output->failure_data = data;
}

void output_on_stall(struct output *output, void (*handler)(void *data), void *data)
{
    struct stat status;
    bool has_a_reader = fstat(output->destination.fd, &status) == 0 && !S_ISREG(status.st_mode);
    output->on_stall = has_a_reader ? handler : NULL;
    output->stall_data = data;
}

void output_start(struct output *output)
{
    flockfile(output->file);
    if (!output->is_held)
        fail(output, destination_create(&output->destination));
    funlockfile(output->file);
}

void output_hold(struct output *output)
{
    flockfile(output->file);
    output->is_held = true;
    funlockfile(output->file);
}

static tapvm_error *first_error(const struct output *output)
{
    errno = output->error_number;
    return errno ? error_from_errno("cannot write to %s", output->name) : NULL;
}

tapvm_error *output_flush(struct output *output)
{
    flockfile(output->file);
    fflush(output->file);
    tapvm_error *error = first_error(output);
    funlockfile(output->file);
    return error;
}

static void release(struct output *output, bool is_final)
{
    fflush(output->file);
    output->is_held = false;
    if (output->draft < 0)
        return;
    if (!output->error_number)
        fail(output, destination_adopt(&output->destination, output->draft, is_final));
    close(output->draft);
    output->draft = -1;
}

tapvm_error *output_release(struct output *output)
{
    flockfile(output->file);
    release(output, false);
    tapvm_error *error = first_error(output);
    funlockfile(output->file);
    return error;
}

static void close_stream(struct output *output)
{
    if (output->file) {
        release(output, true);
        fclose(output->file);
    }
    /* A report may be empty. */
    if (output->destination.is_pending && !output->error_number)
        fail(output, destination_overwrite(&output->destination, "", 0));
    if (output->destination.path)
        fail(output, destination_close(&output->destination));
}

tapvm_error *output_close(struct output *output)
{
    close_stream(output);
    tapvm_error *error = first_error(output);
    free(output->name);
    free(output);
    return error;
}

void output_mute(struct output *output)
{
    output->error_number = ECANCELED;
}

void output_abandon(struct output *output)
{
    output_mute(output);
    close_stream(output);
    free(output->name);
    free(output);
}

void output_end_summary(FILE *file, uint64_t lost)
{
    char text[QUANTITY_TEXT_SIZE];
    if (lost)
        fprintf(file, " (events lost: %s)", count_text(lost, text));
    fputc('\n', file);
}

json_t *output_json_text(const char *text)
{
    char *printable = text_printable(text, strlen(text));
    json_t *string = printable ? json_string_nocheck(printable) : NULL;
    free(printable);
    return string;
}

json_t *output_json_id(uint64_t function_id)
{
    return json_sprintf("0x%llx", (unsigned long long)function_id);
}

tapvm_error *output_json_line(FILE *file, json_t *object)
{
    char *line = json_dumps(object, 0);
    json_decref(object);
    if (!line)
        return error_out_of_memory();
    /* In place of the NUL, so that stdio gets the whole line at once. */
    size_t size = strlen(line);
    line[size] = '\n';
    fwrite(line, 1, size + 1, file);
    free(line);
    return NULL;
}

/* Releases `value`. False without memory. */
static bool put_json(FILE *file, const char *before, json_t *value, size_t flags)
{
    char *text = json_dumps(value, flags);
    json_decref(value);
    if (!text)
        return false;
    fputs(before, file);
    fputs(text, file);
    free(text);
    return true;
}

tapvm_error *output_json_report(FILE *file, json_t *head, size_t row_count,
                                json_t *(*row_at)(const void *context, size_t index),
                                const void *context)
{
    flockfile(file);
    bool is_whole = put_json(file, "{", head, JSON_EMBED);
    if (is_whole)
        fputs(", \"rows\": [", file);
    for (size_t i = 0; is_whole && i < row_count; i++)
        is_whole = put_json(file, i ? ", " : "", row_at(context, i), 0);
    /* A report that lacks rows must not pass for JSON. */
    fputs(is_whole ? "]}\n" : "\n", file);
    funlockfile(file);
    return is_whole ? NULL : error_out_of_memory();
}

/* Errors as values: a kind, a message and, for traps and kills, a backtrace. */
#include "probes/base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "probes/base/array.h"
#include "probes/base/text.h"

/* A hundred frames, each with a hundred inlined ones, could hold a gigabyte of long names. */
#define MAX_INLINED_TEXT_BYTES (4 << 20)

struct kept_frame {
    tapvm_backtrace_frame frame;
    ARRAY(tapvm_source_frame) sources;
};

struct tapvm_error {
    tapvm_error_kind kind;
    int exit_status;
    int error_number;
    uint64_t serial;
    bool is_reported;
    bool is_shared; /* told by this and not by its address, since each library has one */
    char *message;
    ARRAY(struct kept_frame) frames;
    ARRAY(char *) texts; /* what the frames point to */
    size_t text_bytes;
};

static tapvm_error out_of_memory = {.kind = TAPVM_ERROR_SYSTEM,
                                    .error_number = ENOMEM,
                                    .is_shared = true,
                                    .message = "out of memory"};

tapvm_error *error_out_of_memory(void)
{
    return &out_of_memory;
}

bool error_claim_report(tapvm_error *error)
{
    bool is_first = !error->is_reported;
    if (!error->is_shared)
        error->is_reported = true;
    return is_first;
}

void error_set_kind(tapvm_error *error, tapvm_error_kind kind)
{
    if (error != &out_of_memory)
        error->kind = kind;
}

void error_set_serial(tapvm_error *error, uint64_t serial)
{
    if (error != &out_of_memory)
        error->serial = serial;
}

uint64_t error_serial(const tapvm_error *error)
{
    return error->serial;
}

/* Messages quote names, paths and requests, and end up on terminals. NULL without memory. */
static char *format_printable(const char *format, va_list arguments)
{
    char *text;
    int size = vasprintf(&text, format, arguments);
    if (size < 0)
        return NULL;
    char *printable = text_printable(text, (size_t)size);
    free(text);
    return printable;
}

static tapvm_error *format_error(tapvm_error_kind kind, const char *format, va_list arguments)
{
    tapvm_error *error = calloc(1, sizeof(*error));
    if (error)
        error->message = format_printable(format, arguments);
    if (!error || !error->message) {
        free(error);
        return &out_of_memory;
    }
    error->kind = kind;
    return error;
}

static tapvm_error *extend(tapvm_error *error, bool is_prefix, const char *format,
                           va_list arguments)
{
    char *text = error->is_shared ? NULL : format_printable(format, arguments);
    if (!text)
        return error;
    char *message;
    int size = is_prefix ? asprintf(&message, "%s: %s", text, error->message)
                         : asprintf(&message, "%s; %s", error->message, text);
    if (size >= 0) {
        free(error->message);
        error->message = message;
    }
    free(text);
    return error;
}

tapvm_error *tapvm_error_new(tapvm_error_kind kind, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    tapvm_error *error = format_error(kind, format, arguments);
    va_end(arguments);
    return error;
}

tapvm_error *tapvm_error_new_exit(int status)
{
    tapvm_error *error = tapvm_error_new(TAPVM_ERROR_EXIT, "exited with status %d", status);
    if (!error->is_shared)
        error->exit_status = status;
    return error;
}

tapvm_error *error_from_errno(const char *format, ...)
{
    int error_number = errno;
    tapvm_error *error = tapvm_error_new(TAPVM_ERROR_SYSTEM, "%s", strerror(error_number));
    if (!error->is_shared)
        error->error_number = error_number;
    struct rlimit limit;
    if (error_number == EFBIG && getrlimit(RLIMIT_FSIZE, &limit) == 0 &&
        limit.rlim_cur != RLIM_INFINITY)
        error = error_suffix(error, "the limit is %llu bytes (ulimit -f)",
                             (unsigned long long)limit.rlim_cur);
    va_list arguments;
    va_start(arguments, format);
    error = extend(error, true, format, arguments);
    va_end(arguments);
    return error;
}

tapvm_error *error_prefix(tapvm_error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    error = extend(error, true, format, arguments);
    va_end(arguments);
    return error;
}

tapvm_error *error_suffix(tapvm_error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    error = extend(error, false, format, arguments);
    va_end(arguments);
    return error;
}

int error_errno(const tapvm_error *error)
{
    return error->error_number;
}

tapvm_error *error_copy(const tapvm_error *error)
{
    tapvm_error *copy = tapvm_error_new(error->kind, "%s", error->message);
    if (!copy->is_shared) {
        copy->exit_status = error->exit_status;
        copy->error_number = error->error_number;
    }
    return copy;
}

/* Replaces a string, if there is one, with the error's own copy. */
static bool keep_text(tapvm_error *error, const char **text)
{
    if (!*text)
        return true;
    char *copy = strdup(*text);
    if (!copy || !ARRAY_PUSH(&error->texts, copy)) {
        free(copy);
        return false;
    }
    error->text_bytes += strlen(copy);
    *text = copy;
    return true;
}

void error_add_frame(tapvm_error *error, const tapvm_backtrace_frame *frame,
                     const tapvm_source_frame *sources, size_t source_count)
{
    if (error->is_shared)
        return;
    struct kept_frame kept = {.frame = *frame};
    bool is_whole = keep_text(error, &kept.frame.module) &&
                    keep_text(error, &kept.frame.function) &&
                    keep_text(error, &kept.frame.source.file);
    for (size_t i = 0; i < source_count && is_whole; i++) {
        tapvm_source_frame source = sources[i];
        if (error->text_bytes < MAX_INLINED_TEXT_BYTES || i + 1 == source_count)
            is_whole = keep_text(error, &source.function) &&
                       keep_text(error, &source.source.file) && ARRAY_PUSH(&kept.sources, source);
    }
    if (!is_whole || !ARRAY_PUSH(&error->frames, kept))
        free(kept.sources.items);
}

void tapvm_error_free(tapvm_error *error)
{
    if (!error || error->is_shared)
        return;
    for (size_t i = 0; i < error->frames.count; i++)
        free(error->frames.items[i].sources.items);
    for (size_t i = 0; i < error->texts.count; i++)
        free(error->texts.items[i]);
    free(error->texts.items);
    free(error->frames.items);
    free(error->message);
    free(error);
}

tapvm_error_kind tapvm_error_kind_of(const tapvm_error *error)
{
    return error->kind;
}

const char *tapvm_error_message(const tapvm_error *error)
{
    return error->message;
}

int tapvm_error_exit_status(const tapvm_error *error)
{
    return error->exit_status;
}

const tapvm_backtrace_frame *tapvm_error_frame(const tapvm_error *error, size_t index)
{
    return index < error->frames.count ? &error->frames.items[index].frame : NULL;
}

const tapvm_source_frame *tapvm_error_source_frame(const tapvm_error *error, size_t index,
                                                   size_t source_index)
{
    if (index >= error->frames.count || source_index >= error->frames.items[index].sources.count)
        return NULL;
    return &error->frames.items[index].sources.items[source_index];
}

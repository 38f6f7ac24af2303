/* Finds source files, keeps the latest ones, and cuts them into printable lines. */
#include "bpf/tapstat/commands/annotate/source_texts.h"

#include "probes/base/error.h"
#include "probes/base/intern.h"
#include "probes/base/plain_file.h"
#include "probes/base/text.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <unistd.h>

#define MAX_SOURCE_BYTES (16 << 20)
#define MAX_KEPT_BYTES (32 << 20)
#define MAX_LINE_BYTES 1000
#define TAB_COLUMNS 4
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static char *without_last_slashes(const char *path, size_t size)
{
    while (size > 0 && path[size - 1] == '/')
        size--;
    return strndup(path, size);
}

tapvm_error *option_source_dir(const char *text, void *member)
{
    struct source_texts *texts = member;
    const char *equals = strchr(text, '=');
    if (!equals || equals == text || !equals[1])
        return usage_error("'%s' is not OLD=NEW, such as /build/app=./app", text);
    struct source_move move = {without_last_slashes(text, (size_t)(equals - text)),
                               without_last_slashes(equals + 1, strlen(equals + 1)), -1};
    if (move.old && move.new &&ARRAY_PUSH(&texts->moves, move))
        return NULL;
    free(move.old);
    free(move.new);
    return error_out_of_memory();
}

tapvm_error *source_texts_open(struct source_texts *texts, struct module_copies *copies)
{
    texts->copies = copies;
    for (size_t i = 0; i < texts->moves.count; i++) {
        struct source_move *move = &texts->moves.items[i];
        move->directory = open(*move->new ? move->new : "/", O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (move->directory < 0)
            return error_from_errno("--source-dir: cannot open %s", move->new);
    }
    return NULL;
}

void source_texts_forget(struct source_texts *texts)
{
    for (size_t i = 0; i < texts->files.count; i++) {
        struct source_text *text = texts->files.items[i];
        tapvm_error_free(text->failure);
        free(text->bytes);
        free(text->starts.items);
    }
    set_clear(&texts->files);
    set_clear(&texts->paths);
    texts->bytes = 0;
}

void source_texts_free(struct source_texts *texts)
{
    source_texts_forget(texts);
    for (size_t i = 0; i < texts->moves.count; i++) {
        struct source_move *move = &texts->moves.items[i];
        if (move->directory >= 0)
            close(move->directory);
        free(move->old);
        free(move->new);
    }
    free(texts->moves.items);
}

/* What follows the directory `old` in the path, or NULL. "." holds every relative path. */
static const char *path_under(const char *old, const char *path)
{
    size_t size = strlen(old);
    if (strncmp(path, old, size) == 0 && path[size] == '/')
        return path + size + strspn(path + size, "/");
    return strcmp(old, ".") == 0 && *path != '/' ? path : NULL;
}

/* The one that leaves the least of the path, or NULL. */
static const struct source_move *move_of(const struct source_texts *texts, const char *path,
                                         const char **rest)
{
    const struct source_move *best = NULL;
    for (size_t i = 0; i < texts->moves.count; i++) {
        const char *under = path_under(texts->moves.items[i].old, path);
        if (under && (!best || under > *rest)) {
            best = &texts->moves.items[i];
            *rest = under;
        }
    }
    return best;
}

char *source_path_moved(const struct source_texts *texts, const char *path)
{
    const char *rest;
    const struct source_move *move = move_of(texts, path, &rest);
    char *moved;
    if (!move)
        return strdup(path);
    if (asprintf(&moved, "%s/%s", move->new, rest) < 0)
        return NULL;
    char *printable = text_printable(moved, strlen(moved));
    free(moved);
    return printable;
}

static tapvm_error *split_lines(struct source_text *text)
{
    const char *data = text->bytes;
    size_t size = text->size, mark_size = strlen(BYTE_ORDER_MARK);
    size_t start = size >= mark_size && !memcmp(data, BYTE_ORDER_MARK, mark_size) ? mark_size : 0;
    while (ARRAY_PUSH(&text->starts, (uint32_t)start)) {
        if (start == size)
            return NULL;
        const char *newline = memchr(data + start, '\n', size - start);
        start = newline ? (size_t)(newline - data) + 1 : size;
    }
    return error_out_of_memory();
}

static tapvm_error *read_bytes(const struct source_texts *texts, struct source_text *text)
{
    const char *path = text->key.path, *rest;
    const struct source_move *move = move_of(texts, path, &rest);
    if (!move)
        return module_copies_read_file(texts->copies, (pid_t)text->key.pid, path, MAX_SOURCE_BYTES,
                                       &text->bytes, &text->size);
    int file;
    tapvm_error *error = plain_file_open(move->directory, rest, RESOLVE_BENEATH, &file);
    if (error)
        return error;
    error = plain_file_read(file, MAX_SOURCE_BYTES, &text->bytes, &text->size);
    close(file);
    return error;
}

const struct source_text *source_text_of(struct source_texts *texts, pid_t pid, const char *path)
{
    if (texts->bytes > MAX_KEPT_BYTES && texts->files.count > 1)
        source_texts_forget(texts);
    struct source_key key = {intern(&texts->paths, path), (uint64_t)pid};
    size_t known = texts->files.count;
    struct source_text *text =
        key.path ? set_add(&texts->files, &key, sizeof key, sizeof *text) : NULL;
    if (!text || texts->files.count == known)
        return text;
    text->failure = read_bytes(texts, text);
    if (!text->failure)
        text->failure = split_lines(text);
    if (text->failure)
        text->starts.count = 0;
    else
        texts->bytes += text->size + text->starts.capacity * sizeof(uint32_t);
    return text;
}

char *source_line(const struct source_text *text, uint32_t line)
{
    if (line == 0 || line > source_line_count(text))
        return NULL;
    const char *at = text->bytes + text->starts.items[line - 1];
    const char *end = text->bytes + text->starts.items[line];
    while (end > at && (end[-1] == '\n' || end[-1] == '\r'))
        end--;
    char expanded[MAX_LINE_BYTES + TAB_COLUMNS + sizeof "..."];
    size_t size = 0;
    for (; at < end && size < MAX_LINE_BYTES; at++) {
        size_t width = *at == '\t' ? TAB_COLUMNS - size % TAB_COLUMNS : 1;
        memset(expanded + size, *at == '\t' ? ' ' : *at, width);
        size += width;
    }
    if (at < end)
        size = (size_t)(stpcpy(expanded + size, "...") - expanded);
    return text_printable(expanded, size);
}

/*
 * The text of source files. Their paths come from the target, so each is opened inside the target's
 * root and with its rights, or else inside a directory that the user has named.
 */
#ifndef BPF_TAPSTAT_COMMANDS_ANNOTATE_SOURCE_TEXTS_H
#define BPF_TAPSTAT_COMMANDS_ANNOTATE_SOURCE_TEXTS_H

#include "bpf/tapstat/target/module_copies.h"
#include "probes/base/set.h"

struct source_move {
    char *old, *new; /* without a slash at the end, so the root is "" */
    int directory;   /* `new`, from source_texts_open on */
};

/* A zeroed one is empty. */
struct source_texts {
    ARRAY(struct source_move) moves;
    struct module_copies *copies;
    struct set files, paths;
    size_t bytes;
};

struct source_text {
    struct source_key {
        const char *path; /* interned */
        uint64_t pid;
    } key;
    tapvm_error *failure; /* why it has no lines, or NULL */
    char *bytes;
    size_t size;
    ARRAY(uint32_t) starts; /* of each line, and past the last */
};

/* An option_reader of OLD=NEW, for a struct source_texts. */
tapvm_error *option_source_dir(const char *text, void *member);

tapvm_error *source_texts_open(struct source_texts *texts, struct module_copies *copies);
/* Files are read again after this. */
void source_texts_forget(struct source_texts *texts);
void source_texts_free(struct source_texts *texts);

/* Where the file is now, by the moves. From malloc; NULL without memory. */
char *source_path_moved(const struct source_texts *texts, const char *path);

/* Good until the next call. NULL without memory. */
const struct source_text *source_text_of(struct source_texts *texts, pid_t pid, const char *path);

static inline uint32_t source_line_count(const struct source_text *text)
{
    return text->starts.count ? (uint32_t)text->starts.count - 1 : 0;
}

/* Printable, with spaces for tabs, and from malloc. NULL if there is no such line, or no memory. */
char *source_line(const struct source_text *text, uint32_t line);

#endif

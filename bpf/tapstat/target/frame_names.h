/*
 * The names and source lines of the frames in one VM's replies. The VM may lie, so their number,
 * their size and the time spent asking are all bounded.
 */
#ifndef BPF_TAPSTAT_TARGET_FRAME_NAMES_H
#define BPF_TAPSTAT_TARGET_FRAME_NAMES_H

#include "bpf/tapstat/target/process.h"
#include "probes/base/intern.h"
#include "vm/symbols/symbols.h"

#define MAX_FRAME_NAMES (1 << 18)
#define MAX_TEXTS_BYTES (16 << 20)

struct place {
    uint64_t id;
    uint32_t offset;
    uint32_t tier;
};

struct frame_name {
    struct place place;
    /* Printable. `name` is NULL until it is fetched, and if its module was gone by then. */
    const char *name, *module, *file;
    const char *source_name; /* the author's spelling, or NULL where `name` is that */
    uint32_t line;           /* with `file`, in the innermost inlined function */
    /* As from wasm_source_frames, but an unknown file is empty. None where nothing was inlined. */
    uint32_t inlined_count;
    const struct source_frame *inlined;
    const char *build_id; /* of its module; NULL or empty if there is none */
    const void *note;     /* the user's own */
};

/* How many functions of the source a named frame stands for: its own, and those inlined into it. */
static inline size_t frame_depth(const struct frame_name *frame)
{
    return frame->inlined_count ? frame->inlined_count : 1;
}

/* One of those, from the innermost at 0, in its author's spelling. An unknown file is empty. */
struct source_frame frame_source(const struct frame_name *frame, size_t level);

/* Sets its `inlined` to a copy in `texts`. Without room there it has none, as with a count of 1. */
void frame_set_inlined(struct frame_name *frame, struct set *texts,
                       const struct source_frame *sources, size_t count);

/* Adds what the VM lacks for a named frame: its build id, and all from symbols kept aside. */
void frame_improve(struct frame_name *frame, struct set *texts, struct module_copies *copies,
                   pid_t pid);

/* A zeroed one is empty. */
struct frame_names {
    struct set places;
    struct set texts;
    struct set variables; /* see waited_addresses.c */
    size_t fetched;       /* how many of the places */
};

/* From a frame in a reply. It lasts until frame_names_clear. NULL without room or memory. */
struct frame_name *frame_names_add(struct frame_names *names, const json_t *frame);

/* Asks the VM about all that it has not yet answered for. */
tapvm_error *frame_names_fetch(struct frame_names *names, struct process *process);

void frame_names_clear(struct frame_names *names);

/* intern_printable within the limits on a VM's texts. NULL stands for "". */
const char *intern_reply_text(struct set *texts, const char *text);
/* One copy of a list, within the same limits. NULL without room. */
const void *intern_reply_bytes(struct set *texts, const void *bytes, size_t size);
/* intern_reply_text for a member of an object. One that is no string is "". */
const char *intern_reply_member(struct set *texts, const json_t *object, const char *key);

/* The request `locate`, `symbols` or `unwind`, about the items from `first` up to `end`. */
struct questions {
    const char *request, *key;
    size_t first, end;
    bool are_large; /* more than pairs. One that fits in no request is asked as null */
    void *context;
    json_t *(*pair)(void *context, size_t index);
    void (*take_answer)(void *context, size_t index, const json_t *answer);
};

/* In as many requests as that needs. The answers come in order. */
tapvm_error *ask_questions(struct process *process, const struct questions *questions);

/* An error once a VM has spent too long on all the pages of one list. */
tapvm_error *check_patience(uint64_t first_asked_ns);

#endif

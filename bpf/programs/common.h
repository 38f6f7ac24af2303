/* Layouts that every eBPF program shares with tapstat's core. */
#ifndef BPF_PROGRAMS_COMMON_H
#define BPF_PROGRAMS_COMMON_H

#include <linux/types.h>

/* The inode of the host's own PID namespace, which the kernel fixes. */
#define INITIAL_PID_NAMESPACE 0xEFFFFFFCU

/* How many probes may be attached at once: programs times files, or times launched processes. */
#define MAX_LINKS 4096

/*
 * One run of one program. Function ids and thread ids mean something only beside one of these.
 * The start time tells apart two holders of a pid, and `execs` two programs of one holder.
 */
struct process_key {
    __u64 start_ns;
    __u32 pid; /* in tapstat's PID namespace */
    __u32 execs;
};

/* What a name's `id` is. */
enum name_kind {
    NAME_FUNCTION,       /* the function id */
    NAME_MODULE,         /* MODULE_OF(function id) */
    NAME_SOURCE,         /* the function id */
    NAME_LANGUAGE,       /* the function id */
    NAME_OPCODE,         /* its name's address, since two languages' numbers overlap */
    NAME_TEXT,           /* what send_text() gave */
    NAME_CALLS_WARNING,  /* MODULE_OF(function id); tapstat shows it on arrival */
    NAME_SOURCE_WARNING, /* likewise */
    NAME_IN_SOURCE,      /* the function id; sent before NAME_FUNCTION, if there is one */
    /* `cgroups` of struct label_ids. Each hierarchy's path from its end: "x.service/y.slice//" */
    NAME_CGROUPS,
};

/* What an event's labels are made from: see labels.bpf.h. */
struct label_ids {
    __u64 module; /* a NAME_TEXT, or 0 without labels */
    __u64 cgroups;
};

#define MODULE_OF(function_id) ((function_id) >> 32)

struct name_key {
    struct process_key process;
    __u64 id;
    __u64 kind;
};

#define MAX_NAME_BYTES 16384

struct name_record {
    struct name_key key;
    __u32 size; /* of the text, with no NUL; above MAX_NAME_BYTES when it was cut */
    char text[];
};

/* With its key and the kernel's header, a piece takes 512 bytes. */
#define NAME_PIECE_BYTES 416
#define MAX_NAME_PIECES (MAX_NAME_BYTES / (NAME_PIECE_BYTES - 1) + 1)
#define MAX_PARKED_PIECES (1 << 17)

struct piece_key {
    struct name_key name;
    __u64 index;
};

/* Ends with a NUL. The last of a name is not full, unless the name was cut. */
struct name_piece {
    char text[NAME_PIECE_BYTES];
};

/* Why an event was lost, or its count went to "(other)". */
enum loss_cause {
    LOSS_MAP_FULL,
    LOSS_RING_FULL,
    LOSS_NAMES_FULL,
    LOSS_UNREADABLE,
    LOSS_MAP_REFUSED, /* a key, though it had room */
    LOSS_CAUSE_COUNT,
};

/* tapstat writes these before it loads a program. */
struct core_settings {
    __u32 pid_namespace; /* its inode */
    __u32 attaches_to_files;
};

/* Programs add to these atomically; they never fall. */
struct core_counters {
    __u64 lost;
    __u64 foreign;          /* hits in processes that tapstat's PID namespace does not hold */
    __u64 unselected_loads; /* modules loaded by processes that held no selection yet */
    __u64 parked_names;
    __u64 failures[LOSS_CAUSE_COUNT];
};

#endif

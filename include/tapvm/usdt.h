/*
 * What the USDT probes' arguments point to. This header includes nothing, so that bpftrace and
 * eBPF programs can read it. Each detail starts with its own size, and grows only at its end.
 *
 * Everything here is in the traced process, resident, and valid only while the probe fires. No
 * string is NULL, and each ends with a NUL that its length leaves out.
 */
#ifndef TAPVM_USDT_H
#define TAPVM_USDT_H

#define TAPVM_USDT_NAME_SIZE 64
#define TAPVM_USDT_IMMEDIATES_SIZE 256
#define TAPVM_USDT_MAX_VALUES 16
#define TAPVM_USDT_MAX_FRAMES 32
#define TAPVM_USDT_MAX_BLOCKS 1024

/*
 * Every `name` argument of every probe points to the `short_name` of one of these, which thus
 * starts TAPVM_USDT_NAME_OFFSET bytes earlier. Where there is no function, the id is 0 and the
 * strings are empty.
 */
#define TAPVM_USDT_NAME_OFFSET 8

struct tapvm_usdt_function {
    unsigned long long size;
    char short_name[TAPVM_USDT_NAME_SIZE]; /* unique in its module; zeroes follow it */
    unsigned long long id;
    const char *name; /* whole */
    const char *module;
    unsigned int name_length;
    unsigned int module_length;
    const char *calls_warning;  /* why its module's calls may be cut into pieces; mostly empty */
    const char *source_name;    /* the author's spelling, as in Go; elsewhere equal to `name` */
    const char *source_warning; /* why its module has no lines, though it should; mostly empty */
};

/*
 * One of these ends where a loaded module's name starts, in any `module` argument or member. So it
 * can grow only at its start. In a VM that has none, `name` does not lead back to that name.
 */
struct tapvm_usdt_module {
    unsigned long long labels_id; /* equal for equal labels in one process; 0 without any */
    const char *labels;           /* a JSON object: those of the host, and "build_id" */
    const char *name;
};

struct tapvm_usdt_value {
    unsigned long long low;  /* the value's bits; those of an i32 or f32 are zero-extended */
    unsigned long long high; /* the upper half of a v128, else 0 */
    /* 0 i32, 1 i64, 2 f32, 3 f64, 4 v128, 5 funcref, 6 externref, 7 anyref, 8 exnref */
    unsigned long long type;
};

/* A value as its language formats it. Empty if the language leaves that to the value's type. */
struct tapvm_usdt_text {
    char text[TAPVM_USDT_NAME_SIZE];
};

/* Bytes of the guest's memory; none when `bytes` is 0. */
struct tapvm_usdt_range {
    unsigned long long address;
    unsigned long long bytes;
};

/*
 * block__count points to an array of up to TAPVM_USDT_MAX_BLOCKS of these. So many instructions in
 * a row, from the one at `offset`, have each run `count` times. A block with none, at the offset
 * 0xffffffff, has the calls of a function in a language that counts those apart.
 */
struct tapvm_usdt_block {
    unsigned int offset;
    unsigned int instructions;
    unsigned long long count;
};

/* The detail of instruction__count, function__count and block__count. */
struct tapvm_usdt_count {
    unsigned long long size;
    const char *name; /* whole */
    const char *module;
    const char *source;   /* the function's file, or "unknown" */
    const char *language; /* or "unknown" */
    unsigned int name_length;
    unsigned int thread;
    unsigned int tier;   /* 0 interpreted, 1 compiled */
    unsigned int opcode; /* its number; 0 for the other two */
};

/*
 * The detail of instruction__enter and selected__instruction__enter. Up to `opcode` it is laid out
 * like struct tapvm_usdt_count.
 */
struct tapvm_usdt_instruction {
    unsigned long long size;
    const char *name;
    const char *module;
    const char *source;
    const char *language;
    unsigned int name_length;
    unsigned int thread;
    unsigned int tier;
    unsigned int opcode;

    unsigned long long selections; /* one bit for each that matches; 0 for instruction__enter */
    const char *file;              /* of this instruction; empty when unknown */
    unsigned int line;             /* 0 when unknown */
    unsigned int column;
    unsigned int input_count;   /* operands that the instruction takes; may exceed the next */
    unsigned int operand_count; /* how many of `operands` are set */
    char immediates[TAPVM_USDT_IMMEDIATES_SIZE];             /* as text, cut to fit */
    struct tapvm_usdt_value operands[TAPVM_USDT_MAX_VALUES]; /* [0] is the top of the stack */

    /* What it will touch unless it traps, with `offset=` added. Only memory.copy has both. */
    struct tapvm_usdt_range read;
    struct tapvm_usdt_range written;

    unsigned long long memory; /* as in struct tapvm_usdt_call */
    unsigned long long memory_bytes;
    /* TAPVM_USDT_MAX_VALUES of them, like `operands`. NULL in a language that formats no values. */
    const struct tapvm_usdt_text *operand_texts;

    unsigned int read_memory; /* the index of the memory that `read` is in */
    unsigned int written_memory;
};

/* The detail of compile__done. */
struct tapvm_usdt_compilation {
    unsigned long long size;
    unsigned long long code_address;
    const char *configuration;   /* "plain", "counting", "probed" or "probed+counting" */
    const char *file;            /* of the function; empty when unknown */
    unsigned long long front_ns; /* building and optimising the IR */
    unsigned long long back_ns;  /* making and loading machine code */
    unsigned int line;           /* 0 when unknown */
    unsigned int level;          /* 1 is quick to make, 2 is optimised */
    unsigned int body_bytes;
    unsigned int inlined_calls;
    unsigned int dispatched_calls;
    unsigned int ir_size_before; /* instructions, before and after optimisation */
    unsigned int ir_size_after;
};

struct tapvm_usdt_frame {
    const char *name; /* like a probe's `name` argument */
    unsigned long long id;
    const char *file;  /* empty when unknown */
    unsigned int line; /* 0 when unknown */
    unsigned int offset;
};

/* The detail of the *__stack probes and of hostcall__error. */
struct tapvm_usdt_stack {
    unsigned long long size;
    unsigned long long frame_count;
    struct tapvm_usdt_frame frames[TAPVM_USDT_MAX_FRAMES]; /* the innermost, from [0] outwards */
};

/* The detail of hostcall__entry. */
struct tapvm_usdt_hostcall {
    unsigned long long size;
    unsigned int thread;
    unsigned int argument_count; /* all of them; the first TAPVM_USDT_MAX_VALUES are here */
    struct tapvm_usdt_value arguments[TAPVM_USDT_MAX_VALUES];
    unsigned long long memory; /* as in struct tapvm_usdt_call */
    unsigned long long memory_bytes;
};

/*
 * The detail of a function's entry, which has its arguments, and of its return, which has its
 * results. That of selected__function__result has both. A word has a value's bits, zero-extended,
 * and 0 for a v128 or a reference. In Go the words are those of the function's frame.
 */
struct tapvm_usdt_call {
    unsigned long long size;
    /* Where the guest's address 0 is, or 0 without a memory. Untouched pages are not resident. */
    unsigned long long memory;
    unsigned long long memory_bytes;
    unsigned int argument_count; /* how many of the words are set */
    unsigned int result_count;
    unsigned long long arguments[TAPVM_USDT_MAX_VALUES];
    unsigned long long results[TAPVM_USDT_MAX_VALUES];
};

#define TAPVM_USDT_MAX_CAPTURED 32
#define TAPVM_USDT_MAX_TEXT 256
#define TAPVM_USDT_MAX_PLACES 64
/* The text of guest__backtrace, with its NUL. */
#define TAPVM_USDT_MAX_BACKTRACE 8192

enum tapvm_usdt_kind {
    TAPVM_USDT_NULL, /* it could not be read */
    TAPVM_USDT_I32,  /* WebAssembly's, whose sign is unknown; sign-extended */
    TAPVM_USDT_SIGNED,
    TAPVM_USDT_UNSIGNED,
    TAPVM_USDT_F32, /* widened to a double */
    TAPVM_USDT_F64,
    TAPVM_USDT_TEXT, /* the guest's bytes, with no NUL added */
    TAPVM_USDT_BYTES,
};

struct tapvm_usdt_captured {
    unsigned long long bits; /* for text and bytes, a hash of them */
    unsigned short label;    /* as the capture program gave it */
    unsigned short offset;   /* of text or bytes, from the start of the capture */
    unsigned short length;
    unsigned char kind;
    unsigned char is_cut;
};

struct tapvm_usdt_place {
    unsigned long long id;
    unsigned int offset;
    unsigned int tier;
};

/*
 * The detail of the captured__* probes. It holds no pointer, so a copy of its `size` bytes is
 * whole. Its values, its stack and its texts follow it, where the offsets say. That of guest__exit
 * has only a stack.
 */
struct tapvm_usdt_capture {
    unsigned long long size;
    unsigned long long selection;  /* the mask of the one that asked */
    unsigned long long stack_hash; /* of the ids and offsets */
    unsigned short values_offset;  /* of an array of struct tapvm_usdt_captured */
    unsigned short value_count;
    unsigned short places_offset; /* of an array of struct tapvm_usdt_place, innermost first */
    unsigned char place_count;
    unsigned char is_stack_cut;
};

/* The detail of exception__throw and exception__catch. */
struct tapvm_usdt_exception {
    unsigned long long size;
    const char *module;
    unsigned long long memory; /* as in struct tapvm_usdt_call */
    unsigned long long memory_bytes;
    unsigned long long value_count; /* of the payload; the first TAPVM_USDT_MAX_VALUES are here */
    struct tapvm_usdt_value values[TAPVM_USDT_MAX_VALUES];
    struct tapvm_usdt_capture stack; /* like that of guest__exit, with the places that follow */
    struct tapvm_usdt_place places[TAPVM_USDT_MAX_PLACES];
};

/* The detail of gc__done. */
struct tapvm_usdt_collection {
    unsigned long long size;
    unsigned long long module_id;
    unsigned long long function_id; /* 0 outside guest code */
    unsigned long long heap_bytes;
    unsigned long long live_objects;
};

#define TAPVM_USDT_METHOD_SIZE 32
#define TAPVM_USDT_PATH_SIZE 256

/* The detail of the request__* probes. It holds no pointer, and zeroes follow each text. */
struct tapvm_usdt_request {
    unsigned long long size;
    unsigned long long route_id; /* equal for an equal method and path in one process */
    char method[TAPVM_USDT_METHOD_SIZE];
    char path[TAPVM_USDT_PATH_SIZE]; /* without the query */
    char traceparent[56];            /* empty unless the request had a well-formed one */
    unsigned int path_length;
    unsigned int is_path_cut;

    /* The rest is for the end. */
    unsigned long long duration_ns;
    long long instructions;    /* -1 unless counting was on from its start to its end */
    unsigned long long status; /* 0 if none was sent */
    char failure[16];          /* such as "trap" or "timeout"; mostly empty */
};

#endif

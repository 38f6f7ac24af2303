/* Runs a capture program. It checks every address, and never writes to the guest. */
#ifndef PROBES_CAPTURE_CAPTURE_H
#define PROBES_CAPTURE_CAPTURE_H

#include "probes/capture/capture_program.h"

#include <tapvm/runtime.h>
#include <tapvm/usdt.h>

/* What a program may read, at the entry or at the return. */
struct capture_source {
    tapvm_guest_view guest;
    const tapvm_value *values; /* the arguments on entry, and the results at the return */
    size_t value_count;
    /* NULL, or how their language formats them; false leaves a value to its type. */
    bool (*format)(const tapvm_frame *frame, const tapvm_value *value, char *text, size_t size);
    const tapvm_frame *frame;
    const tapvm_runtime *lifter; /* set only in a host call whose values it lifts */
    const tapvm_place *places;   /* on entry, if the program wants the stack */
    size_t place_count;
    bool is_stack_cut;
};

/* What a step gave. */
struct capture_register {
    struct tapvm_usdt_captured value;
    uint64_t address; /* an i32 is signed as a number, but not as an address */
};

#define CAPTURE_MAX_BYTES                                                                          \
    (sizeof(struct tapvm_usdt_capture) + TAPVM_USDT_MAX_PLACES * sizeof(struct tapvm_usdt_place) + \
     TAPVM_USDT_MAX_CAPTURED * (sizeof(struct tapvm_usdt_captured) + TAPVM_USDT_MAX_TEXT))

/* A run in progress. It has room for any program, so it belongs on the stack. */
struct capture {
    const struct capture_program *program;
    struct capture_register registers[CAPTURE_MAX_STEPS];
    union {
        struct tapvm_usdt_capture detail;
        uint8_t bytes[CAPTURE_MAX_BYTES];
    };
};

/* The program must outlast the run. */
void capture_begin(struct capture *capture, const struct capture_program *program,
                   const struct capture_source *entry);

/* Gives the probe's detail. `exit` is NULL if there was no return, so late steps give null. */
const struct tapvm_usdt_capture *capture_end(struct capture *capture,
                                             const struct capture_source *exit, uint64_t selection);

/* One argument or result, with no program. `address` has its bits. */
struct capture_register capture_read(const struct capture_source *source, enum capture_op op,
                                     unsigned index);

/* Between its beginning and its end, a run can wait in no more memory than it needs. */
size_t capture_saved_size(const struct capture *capture);
void capture_save(const struct capture *capture, void *saved);
void capture_restore(struct capture *capture, const void *saved);

#endif

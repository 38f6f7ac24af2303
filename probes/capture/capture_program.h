/*
 * What a tracer wants copied out of a guest at an event. A program is a list of steps, each of
 * which gives one value from those of earlier steps, so it has no loop and no stack. A step with a
 * null operand gives null. Steps run on entry, but for those that depend on the return.
 */
#ifndef PROBES_CAPTURE_CAPTURE_PROGRAM_H
#define PROBES_CAPTURE_CAPTURE_PROGRAM_H

#include <jansson.h>
#include <tapvm/base.h>
#include <tapvm/usdt.h>

#define CAPTURE_MAX_STEPS 192

/* The name, and how many of the operands `a` and `b` it takes. `n` is the step's number. */
#define CAPTURE_OPS(X)                                                                             \
    X(null, 0)                                                                                     \
    X(constant, 0)  /* n */                                                                        \
    X(argument, 0)  /* parameter n; in Go, word n of the frame */                                  \
    X(result, 0)    /* result n, at the return; in Go, word n of the results */                    \
    X(frame, 0)     /* where Go's arguments start; with n = 1, at the return */                    \
    X(clock, 0)     /* the monotonic time, in nanoseconds */                                       \
    X(goroutine, 0) /* the id of the one that runs */                                              \
    X(later, 1)     /* a, but what depends on it is read at the return */                          \
    X(nonzero, 1)   /* a, or null if it is 0 */                                                    \
    X(add, 1)       /* a + n */                                                                    \
    X(load, 1)      /* the capture_scalar n at address a */                                        \
    X(cast, 1)      /* a's low bits as the capture_scalar n */                                     \
    X(field, 1)     /* n / 64 bits of a, from bit n % 64 up, signed if a is */                     \
    X(string, 1)    /* text at a up to a NUL; at most n bytes, unless n is 0 */                    \
    X(mask, 1)      /* a & n */                                                                    \
    X(file, 1)      /* the file of WASI's descriptor a; with n = 1, as "3</path>", or else a */    \
    X(unless, 2)    /* a if b is 0, as after a WASI call that succeeded */                         \
    X(gather, 2)    /* b bytes of text from the list of WASI's buffers at a */                     \
    X(text, 2)      /* b bytes of text at a */                                                     \
    X(bytes, 2)     /* b bytes at a */

/*
 * In a component's host call, `argument` n is a lifted parameter. These values of n ask for more;
 * to a VM that has no components they are only past the last, and so give null.
 */
#define CAPTURE_LIFTED_RESULT 0x80000000U   /* of `result` */
#define CAPTURE_PARAMETER_NAMES 0x80000000U /* of `argument`: text, with a space after each */
#define CAPTURE_LIFTED_ZERO 0x80000001U     /* of `argument`: 0, to tell such a call from others */
/* Of `argument`: the parameter of that name, in which `_` stands for `-`. */
uint32_t capture_parameter_named(const char *name);

#define CAPTURE_OP_CONSTANT(name, operands) CAPTURE_##name,
enum capture_op {
    CAPTURE_OPS(CAPTURE_OP_CONSTANT) CAPTURE_OP_COUNT
};

enum capture_scalar {
    CAPTURE_U8,
    CAPTURE_U16,
    CAPTURE_U32,
    CAPTURE_U64,
    CAPTURE_I8,
    CAPTURE_I16,
    CAPTURE_I32,
    CAPTURE_I64,
    CAPTURE_F32,
    CAPTURE_F64,
    CAPTURE_SCALAR_COUNT,
};

struct capture_step {
    uint8_t op;
    uint8_t a, b;
    bool is_late; /* set by capture_add_step */
    int64_t n;
};

/* A zeroed one captures nothing. Only the functions below add to it, and they validate. */
struct capture_program {
    bool wants_stack;
    uint8_t step_count, output_count;
    struct capture_output {
        uint8_t step;
        uint16_t label; /* the tracer's own; it comes back with the value */
    } outputs[TAPVM_USDT_MAX_CAPTURED];
    struct capture_step steps[CAPTURE_MAX_STEPS];
};

/* Gives the index of the step, which may be an equal one that was there already. */
tapvm_error *capture_add_step(struct capture_program *program, struct capture_step step,
                              uint8_t *index);
tapvm_error *capture_add_output(struct capture_program *program, uint8_t step, uint16_t label);

/* As the control channel carries it. NULL without memory. */
json_t *capture_program_json(const struct capture_program *program);
tapvm_error *capture_program_parse(json_t *json, struct capture_program *program);

#endif

/* Programs of affine loops (vm/flow/affine.h), which run at the edges of memory and of integers. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "probes/base/array.h"
#include "tests/unit/support/generator.h"
#include "tests/unit/support/wat.h"

#define LOOPS 6
#define CALLS_OF_EACH 40
#define MEMORY_BYTES 196608

static const struct element {
    const char *type, *load, *store, *mix;
    int64_t bytes;
} elements[] = {
    {"i32", "i32.load8_u", "i32.store8", "i32.add", 1},
    {"i32", "i32.load16_s", "i32.store16", "i32.sub", 2},
    {"i32", "i32.load", "i32.store", "i32.add", 4},
    {"i64", "i64.load", "i64.store", "i64.xor", 8},
    {"f32", "f32.load", "f32.store", "f32.sub", 4},
    {"f64", "f64.load", "f64.store", "f64.add", 8},
    {"v128", "v128.load", "v128.store", "i32x4.add", 16},
};

struct writer {
    uint64_t random;
    FILE *text;
    const char *address; /* its type */

    /* Of the current loop, in which $i goes from $first by `step`, and $q by $stride or with $p. */
    const struct element *element;
    const char *counter; /* its type */
    int64_t step, stride;
};

static int64_t below(struct writer *w, int64_t limit)
{
    return (int64_t)(next_random(&w->random) % (uint64_t)limit);
}

#define PICK(w, ...)                                                                               \
    ((const int64_t[]){__VA_ARGS__})[below(w, COUNT_OF(((int64_t[]){__VA_ARGS__})))]

static void write_index(struct writer *w)
{
    const char *a = w->address;
    if (below(w, 2))
        fputs("local.get $q ", w->text);
    else
        fprintf(w->text,
                "local.get $i local.get $first %s.sub %s %s.const %" PRId64
                " %s.mul local.get $p %s.add ",
                w->counter, a[1] == w->counter[1] ? "" : "i32.wrap_i64", a, w->stride / w->step, a,
                a);
    fprintf(w->text, "%s.const %" PRId64 " %s.add ", a,
            PICK(w, 0, 0, 0, 1, -1, 4) * w->element->bytes, a);
}

static void write_load(struct writer *w)
{
    write_index(w);
    fprintf(w->text, "%s offset=%" PRId64 " ", w->element->load, PICK(w, 0, 0, 0, 3, 32));
}

static void write_statement(struct writer *w)
{
    const char *type = w->element->type;
    bool stores = below(w, 4);
    if (stores)
        write_index(w);
    write_load(w);
    if (stores && below(w, 4))
        write_load(w);
    else
        fputs("local.get $sum ", w->text);
    fprintf(w->text, "%s ", w->element->mix);
    if (type[0] == 'f') /* the bits of a NaN may differ */
        fprintf(w->text, "local.tee $t %s.const 1 local.get $t local.get $t %s.eq select ", type,
                type);
    else if (type[0] == 'i' && below(w, 3) == 0)
        fprintf(w->text, "%s.const %" PRId64 " %s.div_s ", type, PICK(w, 1, 3, 7, -1), type);
    fprintf(w->text, "%s\n", stores ? w->element->store : "local.set $sum");
}

/* Mostly one that is true until $i reaches $last, or else its opposite. */
static void write_condition(struct writer *w, bool stays_if)
{
    static const char *const tests[][2] = {{"ne", "eq"},     {"ne", "eq"},     {"lt_s", "ge_s"},
                                           {"lt_u", "ge_u"}, {"le_s", "gt_s"}, {"le_u", "gt_u"}};
    bool is_negated = below(w, 3) == 0, is_rising = (w->step > 0) != (below(w, 10) == 0);
    fprintf(w->text, "local.get %s local.get %s %s.%s %s\n", is_rising ? "$i" : "$last",
            is_rising ? "$last" : "$i", w->counter,
            tests[below(w, COUNT_OF(tests))][stays_if == is_negated], is_negated ? "i32.eqz" : "");
}

static void write_results(const struct writer *w)
{
    const char *type = w->element->type;
    fprintf(w->text, " (result %s %s i32 %s)\n", w->counter, w->address,
            type[0] == 'v' ? "i64" : type);
}

static void write_loop(struct writer *w, int number)
{
    const char *a = w->address, *c = w->counter, *type = w->element->type;
    int64_t shape = below(w, 4);
    fprintf(w->text,
            "(func $loop%d (param $p %s) (param $q %s) (param $stride %s) (param $first %s)"
            " (param $last %s) (param $fuel i32)",
            number, a, a, a, c, c);
    write_results(w);
    fprintf(w->text,
            "(local $i %s) (local $sum %s) (local $t %s) local.get $first local.set $i block loop\n"
            "local.get $fuel i32.const 1 i32.sub local.tee $fuel i32.eqz br_if 1\n",
            c, type, type);
    write_statement(w);
    if (shape == 0) {
        write_condition(w, false);
        fputs("br_if 1\n", w->text);
    }
    fprintf(w->text, "local.get $i %s.const %" PRId64 " %s.add local.set $i\n", c, w->step, c);
    for (int64_t i = below(w, 3); i > 0; i--)
        write_statement(w);
    if (below(w, 3))
        fprintf(w->text, "%s.const %" PRId64 " ", a, w->stride);
    else
        fputs("local.get $stride ", w->text);
    fprintf(w->text, "local.get $q %s.add local.set $q\n", a);
    if (shape != 0)
        write_condition(w, true);
    fprintf(w->text, "%s end end local.get $i local.get $q local.get $fuel local.get $sum %s)\n",
            shape == 0   ? "br 0"
            : shape == 1 ? "if br 1 end"
                         : "br_if 0",
            type[0] == 'v' ? "i64x2.extract_lane 1" : "");
}

/* Mostly well inside. Otherwise one of the first or last turns is at an end of the memory. */
static int64_t pick_pointer(struct writer *w, int64_t turns)
{
    if (below(w, 4))
        return MEMORY_BYTES / 2 + below(w, 4096);
    int64_t turn = PICK(w, 0, turns - 2, turns - 1, turns / 2);
    return PICK(w, 0, MEMORY_BYTES) - turn * w->stride + (below(w, 9) - 4) * w->element->bytes +
           PICK(w, 0, 0, 1, -1, -32);
}

static void write_call(struct writer *w, int loop, int number)
{
    const char *a = w->address, *c = w->counter;
    int64_t turns = below(w, 8) ? below(w, 90) : PICK(w, 4096, 4097, 4098, 9000);
    int64_t p = pick_pointer(w, turns);
    int64_t q = below(w, 3) ? pick_pointer(w, turns) : p + below(w, 64) - 32;
    uint64_t top = c[1] == '3' ? INT32_MAX : INT64_MAX, mask = 2 * top + 1;
    uint64_t first = (uint64_t)PICK(w, 0, 1000, (int64_t)top) - (uint64_t)(below(w, 60) * w->step);
    uint64_t last = first + (uint64_t)(turns * w->step + PICK(w, 0, 0, 0, 1, -1));
    fprintf(w->text,
            "global.get $call i32.const %d i32.eq if %s.const %" PRId64 " %s.const %" PRId64
            " %s.const %" PRId64 " %s.const %" PRIu64 " %s.const %" PRIu64 " i32.const %" PRId64
            " return_call $loop%d end\n",
            number, a, p, a, q, a,
            PICK(w, w->stride, -w->stride, 0, 100, a[1] == '3' ? INT32_MIN : INT64_C(1) << 32), c,
            first & mask, c, last & mask, turns + PICK(w, 1, 50, 300), loop);
}

/* One function under many names, which makes the next of its calls each time. */
static void write_caller(struct writer *w, int loop)
{
    fputs("(func", w->text);
    for (int i = 1; i <= CALLS_OF_EACH; i++)
        fprintf(w->text, " (export \"run%d\")", loop * CALLS_OF_EACH + i);
    write_results(w);
    fputs("global.get $call i32.const 1 i32.add global.set $call\n", w->text);
    for (int i = 1; i <= CALLS_OF_EACH; i++)
        write_call(w, loop, loop * CALLS_OF_EACH + i);
    fputs("unreachable)\n", w->text);
}

/* Each call goes a byte further past the end of the memory, which chance would seldom do. */
static void write_creeping_loop(const struct writer *w)
{
    const char *a = w->address;
    fputs("(func", w->text);
    for (int i = 1; i <= CALLS_OF_EACH; i++)
        fprintf(w->text, " (export \"run%d\")", LOOPS * CALLS_OF_EACH + i);
    fprintf(w->text,
            "(local $at %s) (local $i i32) global.get $call i32.const 1 i32.add global.set $call\n"
            "global.get $call i32.const %d i32.add %s local.set $at loop\n"
            "local.get $at local.get $i i32.store local.get $at %s.const 4 %s.add local.set $at\n"
            "local.get $i i32.const 1 i32.add local.tee $i i32.const 20 i32.ne br_if 0 end)\n",
            a, MEMORY_BYTES - LOOPS * CALLS_OF_EACH - 90, a[1] == '6' ? "i64.extend_i32_u" : "", a,
            a);
}

binary generate_loops(uint64_t seed)
{
    char *text;
    size_t size;
    struct writer w = {.random = seed,
                       .text = open_memstream(&text, &size),
                       .address = seed % 4 == 3 ? "i64" : "i32"};
    const char *a = w.address;
    fprintf(w.text,
            "(module (memory (export \"memory\") %s 3) (global $call (mut i32) (i32.const 0))\n"
            "(func (export \"run0\") (local $at %s) (local $bits i32) loop local.get $at"
            " local.get $bits i32.const 69069 i32.mul i32.const 1 i32.add local.tee $bits i32.store"
            " local.get $at %s.const 4 %s.add local.tee $at %s.const %d %s.ne br_if 0 end)\n",
            seed % 4 == 3 ? "i64" : "", a, a, a, a, MEMORY_BYTES, a);
    for (int loop = 0; loop < LOOPS; loop++) {
        w.element = &elements[below(&w, COUNT_OF(elements))];
        w.counter = below(&w, 3) ? a : "i64";
        w.step = PICK(&w, 1, 1, -1, 2, 3, -4);
        w.stride = w.element->bytes * w.step * PICK(&w, 1, 1, 1, -1);
        write_loop(&w, loop);
        write_caller(&w, loop);
    }
    write_creeping_loop(&w);
    fputs(")", w.text);
    if (fclose(w.text) != 0)
        abort();
    binary program = {0};
    program.items = wat_bytes(text, WAT_UNCHECKED, &program.count);
    free(text);
    return program;
}

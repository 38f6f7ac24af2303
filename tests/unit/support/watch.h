/* Ready-made observers for tests of the instrument framework: they count, or write a transcript. */
#ifndef TESTS_UNIT_SUPPORT_WATCH_H
#define TESTS_UNIT_SUPPORT_WATCH_H

#include <stdatomic.h>

#include "tests/unit/support/rig.h"

/* Both assert success. The options need no size. */
tapvm_instrument *attach_instrument(tapvm_probe *probe, tapvm_instrument_options options);
tapvm_tracer *attach_tracer(struct rig *rig, tapvm_tracer_options options);

/* Safe on any threads. */
struct counter {
    atomic_uint enters, returns, unwinds;
};

tapvm_instrument *attach_counter(tapvm_probe *probe, struct counter *counter);
/* Raises the `enters` of the counter that is `data`. */
void count_enter(void *data, const tapvm_frame *frame);
void expect_counter(const struct counter *counter, unsigned enters, unsigned returns,
                    unsigned unwinds);

/* Sums the counts that a tracer hears, of the opcodes whose names contain `part`. */
struct totals {
    const char *part;
    uint64_t instructions, calls;
};

void add_to_totals(void *data, const tapvm_counts *counts);

/* Words with spaces between, from one thread. */
struct transcript {
    char text[1024];
};

void note(struct transcript *transcript, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
/* Also empties it. */
void expect_transcript(struct transcript *transcript, const char *expected);

/* The function's name, or the opcode's without its type and sign: "div" for i32.div_s. */
void note_site(void *transcript, const tapvm_frame *frame);
/* Notes ">SITE" on enter, "<SITE=VALUE,VALUE" on return and "!SITE" on an exceptional return. */
tapvm_instrument *attach_recorder(tapvm_probe *probe, struct transcript *transcript);
/* Notes "FUNCTION:CAUSE" for each invalidation in the rig from now on. One rig at a time. */
void record_invalidations(struct rig *rig, struct transcript *transcript);

#endif

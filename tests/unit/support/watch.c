/* Observers that count, or write a transcript. */
#include "tests/unit/support/watch.h"

#include <stdio.h>
#include <string.h>

#include "probes/base/text.h"
#include "probes/core/instrumenter.h"

tapvm_instrument *attach_instrument(tapvm_probe *probe, tapvm_instrument_options options)
{
    options.size = sizeof options;
    tapvm_instrument *instrument;
    assert_no_error(tapvm_instrument_attach(probe, &options, &instrument));
    return instrument;
}

tapvm_tracer *attach_tracer(struct rig *rig, tapvm_tracer_options options)
{
    options.size = sizeof options;
    tapvm_tracer *tracer;
    assert_no_error(tapvm_tracer_attach(rig->instrumenter, &options, &tracer));
    return tracer;
}

void count_enter(void *data, const tapvm_frame *frame)
{
    (void)frame;
    ((struct counter *)data)->enters++;
}

static void count_return(void *data, const tapvm_frame *frame, const tapvm_value *results,
                         size_t result_count)
{
    (void)frame, (void)results, (void)result_count;
    ((struct counter *)data)->returns++;
}

static void count_unwind(void *data, const tapvm_frame *frame, const tapvm_error *error)
{
    (void)frame, (void)error;
    ((struct counter *)data)->unwinds++;
}

tapvm_instrument *attach_counter(tapvm_probe *probe, struct counter *counter)
{
    return attach_instrument(probe, (tapvm_instrument_options){
                                        .data = counter,
                                        .on_enter = count_enter,
                                        .on_return = count_return,
                                        .on_exceptional_return = count_unwind,
                                    });
}

void expect_counter(const struct counter *counter, unsigned enters, unsigned returns,
                    unsigned unwinds)
{
    assert_int_equal(counter->enters, enters);
    assert_int_equal(counter->returns, returns);
    assert_int_equal(counter->unwinds, unwinds);
}

void add_to_totals(void *data, const tapvm_counts *counts)
{
    struct totals *totals = data;
    totals->calls += counts->calls;
    for (size_t i = 0; i < counts->opcode_count; i++)
        if (strstr(counts->opcodes[i].opcode->name, totals->part))
            totals->instructions += counts->opcodes[i].count;
}

void note(struct transcript *transcript, const char *format, ...)
{
    size_t used = strlen(transcript->text);
    if (used && used + 1 < sizeof transcript->text)
        transcript->text[used++] = ' ';
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(transcript->text + used, sizeof transcript->text - used, format, arguments);
    va_end(arguments);
}

void expect_transcript(struct transcript *transcript, const char *expected)
{
    assert_string_equal(transcript->text, expected);
    transcript->text[0] = '\0';
}

static void note_event(struct transcript *transcript, const char *mark, const tapvm_frame *frame,
                       const char *values)
{
    const tapvm_instruction *instruction = tapvm_frame_instruction(frame);
    const char *name =
        instruction ? instruction->opcode->name : tapvm_function_name(tapvm_frame_function(frame));
    const char *dot = strchr(name, '.');
    if (dot)
        name = dot + 1;
    note(transcript, "%s%.*s%s", mark, (int)strcspn(name, dot ? "_" : ""), name, values);
}

void note_site(void *transcript, const tapvm_frame *frame)
{
    note_event(transcript, "", frame, "");
}

static void note_enter(void *data, const tapvm_frame *frame)
{
    note_event(data, ">", frame, "");
}

static void note_return(void *data, const tapvm_frame *frame, const tapvm_value *results,
                        size_t result_count)
{
    char values[256] = "";
    for (size_t i = 0; i < result_count; i++) {
        char text[VALUE_TEXT_SIZE];
        size_t used = strlen(values);
        snprintf(values + used, sizeof values - used, "%c%s", i ? ',' : '=',
                 value_text(&results[i], text));
    }
    note_event(data, "<", frame, values);
}

static void note_unwind(void *data, const tapvm_frame *frame, const tapvm_error *error)
{
    (void)error;
    note_event(data, "!", frame, "");
}

tapvm_instrument *attach_recorder(tapvm_probe *probe, struct transcript *transcript)
{
    return attach_instrument(probe, (tapvm_instrument_options){
                                        .data = transcript,
                                        .on_enter = note_enter,
                                        .on_return = note_return,
                                        .on_exceptional_return = note_unwind,
                                    });
}

static tapvm_language spied_language;
static struct rig *spied_rig;
static struct transcript *invalidations;

static void note_invalidation(void *unit, uint32_t function, const char *cause)
{
    for (size_t i = 0; i < spied_rig->programs.count; i++) {
        tapvm_unit *loaded = spied_rig->programs.items[i]->unit;
        if (loaded && tapvm_unit_data(loaded) == unit)
            note(invalidations, "%s:%s", tapvm_function_name(tapvm_unit_function(loaded, function)),
                 cause);
    }
    spied_language.invalidate(unit, function, cause);
}

void record_invalidations(struct rig *rig, struct transcript *transcript)
{
    spied_language = rig->instrumenter->language;
    spied_rig = rig;
    invalidations = transcript;
    rig->instrumenter->language.invalidate = note_invalidation;
}

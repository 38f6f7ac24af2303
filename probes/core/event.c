/*
 * The path of an event, from the language to whoever listens. It takes no lock, but to drop
 * idle sites from a function's code.
 *
 * At a site the probe hears the enter first and the return last. So tracers never hear of an
 * instruction that an instrument killed, nor time the function's own instruments.
 */
#include "probes/base/clock.h"
#include "probes/base/error.h"
#include "probes/core/notes.h"
#include "probes/core/probe_site.h"
#include "probes/core/tracer.h"

/* What the framework keeps in the `reserved` of a frame. */
enum {
    NEWEST_AT_ENTER, /* later observers missed the enter; 0 once the site has been left */
    STARTED_NS,
    KILL, /* an error, UNWINDING or 0 */
    NOTES,
};

/* In an exceptional return, where there can be no kill. */
#define UNWINDING 1

static tapvm_instrumenter *instrumenter_of(const tapvm_frame *frame)
{
    return frame->function->unit->instrumenter;
}

static tapvm_probe *probe_of(const tapvm_frame *frame)
{
    return site_find(frame->function,
                     frame->instruction ? frame->instruction->offset : TAPVM_WHOLE_FUNCTION);
}

static bool is_readable(const tapvm_frame *frame)
{
    return frame->reserved[KILL] != UNWINDING ||
           instrumenter_of(frame)->language.reads_unwinding_frames;
}

bool tapvm_frame_local(const tapvm_frame *frame, uint32_t index, tapvm_value *value)
{
    const tapvm_language *language = &instrumenter_of(frame)->language;
    return is_readable(frame) && language->read_local && language->read_local(frame, index, value);
}

bool tapvm_frame_operand(const tapvm_frame *frame, uint32_t index, tapvm_value *value)
{
    const tapvm_language *language = &instrumenter_of(frame)->language;
    return is_readable(frame) && language->read_operand &&
           language->read_operand(frame, index, value);
}

void tapvm_frame_kill(const tapvm_frame *frame, const char *reason)
{
    if (frame->reserved[KILL])
        return;
    /* Callbacks get the frame as const so that this is their only way to change it. */
    ((tapvm_frame *)frame)->reserved[KILL] =
        (uintptr_t)tapvm_error_new(TAPVM_ERROR_KILLED, "%s", reason ? reason : "killed");
}

static tapvm_error *take_kill(tapvm_frame *frame)
{
    union {
        uint64_t bits;
        tapvm_error *error;
    } kill = {frame->reserved[KILL]};
    frame->reserved[KILL] = 0;
    return kill.bits == UNWINDING ? NULL : kill.error;
}

void *call_add_note(const tapvm_frame *frame, const void *key, size_t size)
{
    return notes_add(&((tapvm_frame *)frame)->reserved[NOTES], key, size);
}

const void *call_find_note(const tapvm_frame *frame, const void *key)
{
    return notes_find(frame->reserved[NOTES], key);
}

void tapvm_frame_release(tapvm_frame *frame)
{
    notes_free(&frame->reserved[NOTES]);
}

unsigned tapvm_instruction_needs(tapvm_function *function, const tapvm_instruction *instruction)
{
    const tapvm_probe *probe = site_find(function, instruction->offset);
    return (probe ? probe->needs : 0) | tracers_need(function, instruction->opcode);
}

/* A lite probe's callbacks, if it was there at the enter that noted `newest`. */
static const tapvm_instrument_options *lite_of(const tapvm_probe *probe, uint64_t newest)
{
    return probe && probe->lite && probe->lite->serial <= newest ? &probe->lite->options : NULL;
}

/* `gone` is NULL for a lite probe. An instrument may dispose of itself in the first callback. */
static void tell_return(const tapvm_instrument_options *options, const atomic_bool *gone,
                        const tapvm_frame *frame, const tapvm_value *results, size_t result_count)
{
    if (options->on_return)
        options->on_return(options->data, frame, results, result_count);
    if (options->on_any_return && !(gone && *gone))
        options->on_any_return(options->data, frame, NULL);
}

static void tell_unwind(const tapvm_instrument_options *options, const atomic_bool *gone,
                        const tapvm_frame *frame, const tapvm_error *error)
{
    if (options->on_exceptional_return)
        options->on_exceptional_return(options->data, frame, error);
    if (options->on_any_return && !(gone && *gone))
        options->on_any_return(options->data, frame, error);
}

static void enter_probe(tapvm_probe *probe, const tapvm_frame *frame, uint64_t newest)
{
    struct walk walk;
    if (probe->trapped) {
        ROSTER_FOREACH(struct tag_trap, trap, &walk, &instrumenter_of(frame)->tag_trap, HEARS_ENTER,
                       newest) {
            /* Another trap may have replaced the one that marked this probe. */
            if (tapvm_probe_has_tag(probe, trap->tag))
                trap->receive(trap->data, probe, frame);
        }
    }
    ROSTER_FOREACH(tapvm_instrument, instrument, &walk, &probe->instruments, HEARS_ENTER, newest) {
        instrument->options.on_enter(instrument->options.data, frame);
    }
}

static void trace_instruction(const tapvm_frame *frame, uint64_t newest)
{
    struct walk walk;
    ROSTER_FOREACH(tapvm_tracer, tracer, &walk, &frame->function->tracers, HEARS_INSTRUCTION,
                   newest) {
        if (tracer_selects_opcode(tracer, frame->instruction->opcode))
            tracer->options.on_instruction(tracer->options.data, frame);
    }
}

static void trace_entry(tapvm_frame *frame, uint64_t newest)
{
    bool timed = false;
    struct walk walk;
    ROSTER_FOREACH(tapvm_tracer, tracer, &walk, &frame->function->tracers,
                   HEARS_FUNCTION_ENTRY | HEARS_FUNCTION_RETURN, newest) {
        timed |= tracer->options.on_function_return != NULL;
        if (tracer->options.on_function_entry)
            tracer->options.on_function_entry(tracer->options.data, frame);
    }
    if (timed)
        frame->reserved[STARTED_NS] = now_ns();
}

static void trace_return(const tapvm_frame *frame, uint64_t newest, bool unwound)
{
    if (!frame->reserved[STARTED_NS])
        return;
    uint64_t duration_ns = now_ns() - frame->reserved[STARTED_NS];
    struct walk walk;
    ROSTER_FOREACH(tapvm_tracer, tracer, &walk, &frame->function->tracers, HEARS_FUNCTION_RETURN,
                   newest) {
        tracer->options.on_function_return(tracer->options.data, frame, unwound, duration_ns);
    }
}

tapvm_error *tapvm_fire_enter(tapvm_frame *frame)
{
    if (!frame->function ||
        (frame->instruction && !has_opcode(instrumenter_of(frame), frame->instruction->opcode)))
        return usage_error("tapvm_fire_enter needs a frame with a function, and an opcode that "
                           "points into the language's table");
    uint64_t newest = instrumenter_newest(instrumenter_of(frame));
    frame->reserved[NEWEST_AT_ENTER] = newest;
    frame->reserved[STARTED_NS] = frame->reserved[KILL] = frame->reserved[NOTES] = 0;

    tapvm_probe *probe = probe_of(frame);
    const tapvm_instrument_options *lite = lite_of(probe, newest);
    if (lite && lite->on_enter)
        lite->on_enter(lite->data, frame);
    else if (probe)
        enter_probe(probe, frame, newest);
    if (probe && !probe->needs)
        site_note_idle_event(frame->function);

    /* A walk costs fences, so not for tracers that only count or await a trap. */
    unsigned traced = frame->reserved[KILL] ? 0 : frame->function->tracer_needs;
    if (frame->instruction && traced & TAPVM_NEEDS_SITES)
        trace_instruction(frame, newest);
    else if (!frame->instruction && traced & TAPVM_NEEDS_ENTER)
        trace_entry(frame, newest);

    tapvm_error *kill = take_kill(frame);
    if (kill)
        tapvm_fire_unwind(frame, kill);
    return kill;
}

/* The newest observer that heard the enter. A site is left once, however often it is told to. */
static uint64_t leave_site(tapvm_frame *frame)
{
    uint64_t newest = frame->reserved[NEWEST_AT_ENTER];
    frame->reserved[NEWEST_AT_ENTER] = 0;
    return newest;
}

tapvm_error *tapvm_fire_return(tapvm_frame *frame, const tapvm_value *results, size_t result_count)
{
    uint64_t newest = leave_site(frame);
    trace_return(frame, newest, false);
    notes_free(&frame->reserved[NOTES]);
    tapvm_probe *probe = probe_of(frame);
    if (lite_of(probe, newest)) {
        tell_return(&probe->lite->options, NULL, frame, results, result_count);
    } else if (probe) {
        struct walk walk;
        ROSTER_FOREACH(tapvm_instrument, instrument, &walk, &probe->instruments, HEARS_RETURN,
                       newest) {
            tell_return(&instrument->options, &instrument->observer.gone, frame, results,
                        result_count);
        }
    }
    return take_kill(frame);
}

void tapvm_fire_unwind(tapvm_frame *frame, const tapvm_error *error)
{
    uint64_t newest = leave_site(frame);
    frame->reserved[KILL] = UNWINDING;
    trace_return(frame, newest, true);
    notes_free(&frame->reserved[NOTES]);
    tapvm_probe *probe = probe_of(frame);
    if (!probe || tapvm_error_kind_of(error) == TAPVM_ERROR_KILLED)
        return;
    if (lite_of(probe, newest))
        tell_unwind(&probe->lite->options, NULL, frame, error);
    struct walk walk;
    ROSTER_FOREACH(tapvm_instrument, instrument, &walk, &probe->instruments, HEARS_UNWIND, newest) {
        tell_unwind(&instrument->options, &instrument->observer.gone, frame, error);
    }
}

void tapvm_fire_call_dropped(tapvm_frame *frame)
{
    uint64_t newest = leave_site(frame);
    frame->reserved[KILL] = UNWINDING;
    notes_free(&frame->reserved[NOTES]);
    if (!(frame->function->needs & TAPVM_NEEDS_RETURN))
        return;
    struct walk walk;
    ROSTER_FOREACH(tapvm_tracer, tracer, &walk, &frame->function->tracers, HEARS_FUNCTION_DROPPED,
                   newest) {
        tracer->options.on_function_dropped(tracer->options.data, frame);
    }
}

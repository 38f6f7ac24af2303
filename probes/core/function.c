/* What tools may ask about a function or a frame, and what a function's code must do for them. */
#include <stdlib.h>

#include "probes/base/text.h"
#include "probes/core/instrumenter.h"
#include "probes/core/instrumenter_queries.h"

#define MOST_VALUE_BYTES 1024

static const tapvm_language *language_of(const tapvm_function *function)
{
    return &function->unit->instrumenter->language;
}

static tapvm_function_info describe(const tapvm_function *function, unsigned wanted)
{
    tapvm_function_info info = {0};
    language_of(function)->describe(function->unit->data, function->index, wanted, &info);
    return info;
}

uint64_t tapvm_function_id(const tapvm_function *function)
{
    return (uint64_t)function->unit->number << 32 | function->index;
}

tapvm_unit *tapvm_function_unit(const tapvm_function *function)
{
    return function->unit;
}

bool tapvm_function_has_body(const tapvm_function *function)
{
    return function->has_body;
}

const char *tapvm_function_name(tapvm_function *function)
{
    char *known = function->name;
    if (known)
        return known;
    char *name = describe(function, TAPVM_WANT_NAME).name;
    if (!name)
        return "?"; /* out of memory: ask again next time */
    if (atomic_compare_exchange_strong(&function->name, &known, name))
        return name;
    free(name);
    return known;
}

const char *tapvm_function_language(tapvm_function *function)
{
    if (!function->knows_language) {
        tapvm_function_info info = describe(function, TAPVM_WANT_LANGUAGE);
        free(info.name);
        function->language = info.language;
        function->knows_language = true;
    }
    return function->language;
}

tapvm_source tapvm_function_source(tapvm_function *function, uint32_t offset)
{
    const tapvm_language *language = language_of(function);
    if (!language->locate || !function->has_body)
        return (tapvm_source){0};
    return language->locate(function->unit->data, function->index, offset);
}

size_t tapvm_function_frames(tapvm_function *function, uint32_t offset, tapvm_source_frame *frames,
                             size_t most)
{
    const tapvm_language *language = language_of(function);
    if (most == 0)
        return 0;
    if (language->locate_frames && function->has_body)
        return language->locate_frames(function->unit->data, function->index, offset, frames, most);
    const char *spelling = function_source_name(function);
    frames[0] = (tapvm_source_frame){spelling ? spelling : tapvm_function_name(function),
                                     tapvm_function_source(function, offset)};
    return 1;
}

const char *function_source_name(const tapvm_function *function)
{
    const tapvm_language *language = language_of(function);
    if (!language->source_name || !function->has_body)
        return NULL;
    return language->source_name(function->unit->data, function->index);
}

const char *function_inlined(const tapvm_function *function, size_t index)
{
    const tapvm_language *language = language_of(function);
    if (!language->inlined_function || !function->has_body)
        return NULL;
    return language->inlined_function(function->unit->data, function->index, index);
}

struct instruction_visitor {
    bool (*visit)(void *data, const tapvm_instruction *);
    void *data;
};

static bool visit_without_counter(void *data, const tapvm_instruction *instruction,
                                  uint32_t counter)
{
    (void)counter;
    const struct instruction_visitor *visitor = data;
    return !instruction || visitor->visit(visitor->data, instruction);
}

tapvm_error *tapvm_function_instructions(tapvm_function *function,
                                         bool (*visit)(void *data, const tapvm_instruction *),
                                         void *data)
{
    if (!function->has_body)
        return NULL;
    struct instruction_visitor visitor = {visit, data};
    return language_of(function)->visit_code(function->unit->data, function->index,
                                             visit_without_counter, &visitor);
}

void tapvm_function_immediates(tapvm_function *function, uint32_t offset, char *text, size_t size)
{
    if (size == 0)
        return;
    text[0] = '\0';
    const tapvm_language *language = language_of(function);
    if (language->format_immediates && function->has_body)
        language->format_immediates(function->unit->data, function->index, offset, text, size);
}

unsigned tapvm_function_needs(const tapvm_function *function)
{
    return function->needs & ~TAPVM_NEEDS_LOCALS_AT_RETURN;
}

unsigned tapvm_function_all_needs(const tapvm_function *function)
{
    return function->needs;
}

void function_update_needs(tapvm_function *function, bool sites_changed, const char *cause)
{
    unsigned needs =
        function->unit->standing_needs | function->tracer_needs | function->probe_needs;
    if (function->probe_needs & TAPVM_NEEDS_RETURN)
        needs |= TAPVM_NEEDS_LOCALS_AT_RETURN;
    if (function->active_sites)
        needs |= TAPVM_NEEDS_SITES;
    if (needs == function->needs && !sites_changed)
        return;
    /* First, because a translation that overlaps the invalidation reads the needs again. */
    function->needs = needs;
    function->idle_events_left = 0;
    language_of(function)->invalidate(function->unit->data, function->index, cause);
    function->unit->instrumenter->must_publish = true;
}

tapvm_function *tapvm_frame_function(const tapvm_frame *frame)
{
    return frame->function;
}

const tapvm_instruction *tapvm_frame_instruction(const tapvm_frame *frame)
{
    return frame->instruction;
}

tapvm_tier tapvm_frame_tier(const tapvm_frame *frame)
{
    return frame->tier;
}

uint32_t tapvm_frame_thread(const tapvm_frame *frame)
{
    return frame->thread;
}

uint32_t tapvm_frame_depth(const tapvm_frame *frame)
{
    const tapvm_language *language = language_of(frame->function);
    return language->depth ? language->depth(frame) : 0;
}

/* Text that does not fit ends in dots. */
static void copy_to_fit(char *to, size_t size, const char *text)
{
    const char *mark = strlen(text) >= size && size > sizeof "..." ? "..." : "";
    stpcpy(mempcpy(to, text, text_fitting_size(text, size - 1 - strlen(mark))), mark);
}

bool frame_value_text(const tapvm_frame *frame, const tapvm_value *value, char *text, size_t size)
{
    const tapvm_language *language = language_of(frame->function);
    char raw[MOST_VALUE_BYTES];
    raw[0] = '\0';
    if (!language->format_value || !language->format_value(frame, value, raw, sizeof raw))
        return false;
    char *printable = text_printable(raw, strnlen(raw, sizeof raw));
    copy_to_fit(text, size, printable ? printable : "?");
    free(printable);
    return true;
}

void tapvm_frame_format_value(const tapvm_frame *frame, const tapvm_value *value, char *text,
                              size_t size)
{
    char plain[VALUE_TEXT_SIZE];
    if (size > 0 && !frame_value_text(frame, value, text, size))
        copy_to_fit(text, size, value_text(value, plain));
}

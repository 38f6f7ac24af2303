/* Unwinds a sample of Go from the words that the sampler kept of its goroutine's stack. */
#include <stdlib.h>

#include "probes/base/text.h"
#include "vm/runtime/go_guest.h"
#include "vm/runtime/inspect.h"

static int by_index(const void *index, const void *word)
{
    return ASCENDING(*(const uint64_t *)index, ((const tapvm_sampled_word *)word)->index);
}

/* Addresses count from the word below SP. */
static uint64_t read_sampled(const void *memory, uint64_t address)
{
    const tapvm_goroutine_sample *sample = memory;
    uint64_t index = address / GO_WORD_BYTES;
    const tapvm_sampled_word *word =
        sample->words.count
            ? bsearch(&index, sample->words.items, sample->words.count, sizeof(*word), by_index)
            : NULL;
    return word ? word->value : 0;
}

static bool wasm_frames_of(const tapvm_module *module, const tapvm_goroutine_sample *sample,
                           struct go_stack_frames *wasm)
{
    for (uint32_t i = 0; i < sample->frames.count; i++) {
        tapvm_place place = sample->frames.items[i];
        uint64_t index = place.id - module->functions[0].id;
        uint32_t function = index < module->wasm->function_count ? (uint32_t)index : GO_NO_FUNCTION;
        if (!ARRAY_PUSH(wasm, (struct go_stack_frame){function, place.offset, i}))
            return false;
    }
    return true;
}

static bool add_places(const tapvm_module *module, const tapvm_goroutine_sample *sample,
                       const struct go_stack_frames *frames, tapvm_unwound_goroutine *unwound)
{
    for (size_t i = 0; i < frames->count && i < TAPVM_MAX_STACK_FRAMES; i++) {
        struct go_stack_frame frame = frames->items[i];
        tapvm_place place =
            frame.origin == GO_SUSPENDED
                ? (tapvm_place){module->functions[frame.function].id, frame.offset, TIER_SUSPENDED}
                : sample->frames.items[frame.origin];
        if (!ARRAY_PUSH(&unwound->frames, place))
            return false;
    }
    unwound->is_cut |= frames->count > TAPVM_MAX_STACK_FRAMES;
    return true;
}

bool inspect_unwind_goroutine(void *unit, const tapvm_goroutine_sample *sample,
                              tapvm_unwound_goroutine *unwound)
{
    tapvm_module *module = unit;
    engine_lock(module->engine);
    const struct go_runtime *runtime = go_module_runtime(module);
    engine_unlock(module->engine);
    struct go_stack stack = {.read = read_sampled,
                             .memory = sample,
                             .sp = GO_WORD_BYTES,
                             .top = sample->stack_bytes,
                             .known_end = sample->known_bytes,
                             .saved_pc = sample->saved_pc};
    struct go_stack_frames wasm = {0}, frames = {0};
    bool is_unwound = runtime && wasm_frames_of(module, sample, &wasm);
    if (is_unwound) {
        enum go_stack_end end =
            go_stack_of_running(runtime, &stack, &wasm, TAPVM_MAX_STACK_FRAMES, &frames);
        unwound->is_cut = end == GO_STACK_TRUNCATED;
        unwound->is_of_scheduler = end == GO_STACK_OF_SCHEDULER;
        is_unwound = add_places(module, sample, &frames, unwound);
    }
    free(wasm.items);
    free(frames.items);
    return is_unwound;
}

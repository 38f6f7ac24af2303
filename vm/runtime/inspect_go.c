/* Answers a tracer about Go, in JSON: lists its goroutines, and unwinds the samples of one. */
#include <stdlib.h>

#include "probes/base/json.h"
#include "probes/base/text.h"
#include "vm/runtime/go_census.h"
#include "vm/runtime/go_guest.h"
#include "vm/runtime/inspect.h"

struct sampled_word {
    uint64_t index, value;
};

/* What a sampler kept of a goroutine's stack. docs/control-channel.md explains it. */
struct sample {
    uint64_t stack_bytes, known_bytes, saved_pc;
    ARRAY(struct sampled_word) words; /* by rising index */
    place_list frames;                /* the wasm frames */
};

struct unwound {
    place_list frames;
    bool is_cut, is_of_scheduler;
};

static json_t *group_item(const struct goroutine_group *group)
{
    json_t *ids = json_array();
    for (size_t i = 0; i < group->ids.count; i++)
        ids = with_item(ids, json_integer((json_int_t)group->ids.items[i]));
    return json_pack("{so ss sb sb sb so so}", "ids", ids, "state", group->state, "system",
                     group->is_system, "current", group->is_current, "truncated", group->is_cut,
                     "frames", places_item(group->frames.items, group->frames.count), "created_by",
                     places_item(&group->creator, group->creator.id != 0));
}

char *inspect_describe_goroutines(const void *tasks, size_t group)
{
    const struct goroutines *goroutines = tasks;
    if (group < goroutines->groups.count)
        return text_of_json(group_item(&goroutines->groups.items[group]));
    return text_of_json(json_pack("{sb sI sI}", "listed", !goroutines->is_unlisted, "left_out",
                                  (json_int_t)goroutines->left_out, "pause_ns",
                                  (json_int_t)goroutines->pause_ns));
}

void inspect_free_goroutines(void *tasks)
{
    go_census_free(tasks);
}

static uint64_t number_at(const json_t *list, size_t index)
{
    return (uint64_t)json_integer_value(json_array_get(list, index));
}

static uint64_t number_of(const json_t *object, const char *key)
{
    return (uint64_t)json_integer_value(json_object_get(object, key));
}

static bool read_sample(const json_t *given, struct sample *sample)
{
    sample->stack_bytes = number_of(given, "stack_bytes");
    sample->known_bytes = number_of(given, "known_bytes");
    sample->saved_pc = number_of(given, "saved_pc");
    const json_t *words = json_object_get(given, "words"),
                 *frames = json_object_get(given, "frames");
    bool is_read = json_array_size(words) / 2 <= MOST_UNWOUND_WORDS &&
                   json_array_size(frames) <= TAPVM_MAX_STACK_FRAMES;
    for (size_t i = 0; is_read && i + 1 < json_array_size(words); i += 2)
        is_read = ARRAY_PUSH(&sample->words,
                             (struct sampled_word){number_at(words, i), number_at(words, i + 1)});
    for (size_t i = 0; is_read && i < json_array_size(frames); i++) {
        const json_t *frame = json_array_get(frames, i);
        is_read =
            ARRAY_PUSH(&sample->frames,
                       (tapvm_place){number_at(frame, 0), (uint32_t)number_at(frame, 1),
                                     number_at(frame, 2) ? TAPVM_COMPILED : TAPVM_INTERPRETED});
    }
    return is_read;
}

static int by_index(const void *index, const void *word)
{
    return ASCENDING(*(const uint64_t *)index, ((const struct sampled_word *)word)->index);
}

/* Addresses count from the word below SP. */
static uint64_t read_sampled(const void *memory, uint64_t address)
{
    const struct sample *sample = memory;
    uint64_t index = address / GO_WORD_BYTES;
    const struct sampled_word *word =
        sample->words.count
            ? bsearch(&index, sample->words.items, sample->words.count, sizeof(*word), by_index)
            : NULL;
    return word ? word->value : 0;
}

static bool wasm_frames_of(const tapvm_module *module, const struct sample *sample,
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

static bool add_places(const tapvm_module *module, const struct sample *sample,
                       const struct go_stack_frames *frames, struct unwound *unwound)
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

static bool unwind(tapvm_module *module, const struct sample *sample, struct unwound *unwound)
{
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

char *inspect_unwind_goroutine(void *unit, const char *text)
{
    json_t *given = json_loads(text, 0, NULL), *answer = NULL;
    struct sample sample = {0};
    struct unwound unwound = {0};
    if (given && read_sample(given, &sample) && unwind(unit, &sample, &unwound))
        answer = json_pack("{so sb sb}", "frames",
                           places_item(unwound.frames.items, unwound.frames.count), "truncated",
                           unwound.is_cut, "scheduler", unwound.is_of_scheduler);
    json_decref(given);
    free(sample.words.items);
    free(sample.frames.items);
    free(unwound.frames.items);
    return text_of_json(answer);
}

#include "bpf/tapstat/commands/profile/goroutine_samples.h"

#include "probes/base/error.h"
#include "probes/base/json.h"
#include "vm/stack_layout.h"

#include <stdlib.h>
#include <tapvm/runtime.h>

/* A request must hold one sample: a frame takes about 30 bytes, and a word about 17. */
#define MAX_ASKED_FRAMES 440
_Static_assert(MAX_SAMPLED_WORDS <= MOST_UNWOUND_WORDS, "the VM takes all that the kernel keeps");

static json_t *place_json(struct place place)
{
    return json_pack("[III]", (json_int_t)place.id, (json_int_t)place.offset,
                     (json_int_t)place.tier);
}

/* A frame that has no place goes as id 0 and its index in the record, and comes back so. */
static json_t *frames_json(const struct addresses *addresses, struct unwound_sample *sample)
{
    const struct stack_record *record = sample->record;
    json_t *list = json_array();
    for (uint32_t i = 0; i < record->frame_count; i++) {
        struct frame_name *const *names;
        size_t count = addresses_find(addresses, &record->frames[i], &names);
        sample->is_truncated = json_array_size(list) + count >= MAX_ASKED_FRAMES;
        if (sample->is_truncated)
            break;
        if (count == 0)
            list = with_item(list, place_json((struct place){.offset = i}));
        for (size_t k = 0; k < count; k++)
            list = with_item(list, place_json(names[k] ? names[k]->place
                                                       : (struct place){.offset = UINT32_MAX}));
    }
    sample->is_truncated |= record->is_truncated;
    return list;
}

static json_t *words_json(const struct stack_record *record)
{
    const __u64 *words = record->words + 2 * (size_t)record->frame_count;
    json_t *list = json_array();
    for (size_t i = 0; i < record->word_count; i++) {
        list = with_item(list, json_integer((json_int_t)(words[i] & SAMPLED_WORD_INDEX_MASK)));
        list = with_item(list, json_integer((json_int_t)(words[i] >> SAMPLED_WORD_INDEX_BITS)));
    }
    return list;
}

static json_t *sample_json(void *context, size_t index)
{
    struct unwound_samples *samples = context;
    struct unwound_sample *sample = &samples->items[index];
    const struct sampled_goroutine *goroutine = &sample->record->goroutine;
    return json_pack("{sI sI sI sI so so}", "first_id", (json_int_t)goroutine->first_id,
                     "stack_bytes", (json_int_t)goroutine->stack_bytes, "known_bytes",
                     (json_int_t)goroutine->known_bytes, "saved_pc",
                     (json_int_t)goroutine->saved_pc, "frames",
                     frames_json(samples->addresses, sample), "words", words_json(sample->record));
}

static void take_sample(void *context, size_t index, const json_t *answer)
{
    struct unwound_samples *samples = context;
    struct unwound_sample *sample = &samples->items[index];
    const json_t *frames = json_object_get(answer, "frames");
    sample->is_truncated |= json_is_true(json_object_get(answer, "truncated"));
    sample->is_answered = true;
    sample->is_of_goroutine = !json_is_true(json_object_get(answer, "scheduler"));
    for (size_t i = 0; i < json_array_size(frames) && i < TAPVM_MAX_STACK_FRAMES; i++) {
        const json_t *given = json_array_get(frames, i);
        uint64_t own_index = (uint64_t)json_integer_value(json_array_get(given, 1));
        struct unwound_frame frame = {0};
        if (json_integer_value(json_array_get(given, 0)) != 0)
            frame.name = frame_names_add(&samples->addresses->names, given);
        else if (own_index < sample->record->frame_count)
            frame.sampled = &sample->record->frames[own_index];
        sample->is_truncated |= !ARRAY_PUSH(&sample->frames, frame);
    }
}

tapvm_error *unwound_samples_fetch(struct unwound_samples *samples, struct process *process,
                                   struct stack_record *const *records, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (is_sample_in_go(records[i]) &&
            !ARRAY_PUSH(samples, (struct unwound_sample){.record = records[i]}))
            return error_out_of_memory();
    tapvm_error *error = ask_questions(process, &(struct questions){.request = "unwind",
                                                                    .key = "samples",
                                                                    .end = samples->count,
                                                                    .are_large = true,
                                                                    .context = samples,
                                                                    .pair = sample_json,
                                                                    .take_answer = take_sample});
    return error ? error : frame_names_fetch(&samples->addresses->names, process);
}

const struct unwound_sample *unwound_samples_next(const struct unwound_samples *samples,
                                                  const struct stack_record *record, size_t *next)
{
    if (*next == samples->count || samples->items[*next].record != record)
        return NULL;
    const struct unwound_sample *sample = &samples->items[(*next)++];
    return sample->is_answered ? sample : NULL;
}

void unwound_samples_free(struct unwound_samples *samples)
{
    for (size_t i = 0; i < samples->count; i++)
        free(samples->items[i].frames.items);
    free(samples->items);
}

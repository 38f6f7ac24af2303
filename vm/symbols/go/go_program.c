#include "vm/symbols/go/go_program.h"

#include <stdlib.h>

#include "vm/symbols/go/go_places.h"

uint32_t go_release(const struct go_program *program)
{
    return program->version.release;
}

static struct go_record *record_of(const struct go_program *program, uint32_t function)
{
    uint32_t index = function - program->module->imported[WASM_FUNCTION];
    return index < program->record_count ? &program->records[index] : NULL;
}

const struct go_function *go_function(const struct go_program *program, uint32_t function)
{
    const struct go_record *record = record_of(program, function);
    return record ? &record->function : NULL;
}

uint32_t go_find_function(const struct go_program *program, const char *name)
{
    for (uint32_t i = 0; i < program->record_count; i++)
        if (strcmp(program->records[i].function.name, name) == 0)
            return program->module->imported[WASM_FUNCTION] + i;
    return GO_NO_FUNCTION;
}

uint32_t go_function_at(const struct go_program *program, uint64_t pc)
{
    uint64_t index = (pc >> GO_PLACE_BITS) - GO_FIRST_TABLE_SLOT;
    return index < program->record_count &&
                   go_place(pc) < program->records[index].function.place_count
               ? program->module->imported[WASM_FUNCTION] + (uint32_t)index
               : GO_NO_FUNCTION;
}

uint64_t go_entry_pc(const struct go_program *program, uint32_t function)
{
    uint32_t index = function - program->module->imported[WASM_FUNCTION];
    return (uint64_t)(GO_FIRST_TABLE_SLOT + index) << GO_PLACE_BITS;
}

uint32_t go_frame_bytes_at(const struct go_program *program, uint64_t pc)
{
    const struct go_record *record = record_of(program, go_function_at(program, pc));
    struct pc_run run = pc_runs(program, record ? record->sp_table : 0);
    while (pc_run_next(&run))
        if (go_place(pc) < run.end)
            return (uint32_t)run.value;
    return 0;
}

/* NULL when the function has no lines. Threads may race to read them; the first to finish wins. */
static const struct go_places *places_of(const struct go_program *program, uint32_t function)
{
    struct go_record *record = record_of(program, function);
    if (!record)
        return NULL;
    struct go_places *places = record->places;
    if (!places) {
        enum go_state trouble = GO_USABLE;
        struct go_places *read =
            go_places_read(program, (uint32_t)(record - program->records), &trouble);
        if (trouble != GO_USABLE)
            ((struct go_program *)program)->later_trouble = trouble;
        if (atomic_compare_exchange_strong(&record->places, &places, read))
            places = read;
        else
            free(read);
    }
    return places && places->count ? places : NULL;
}

size_t go_frames_at(const struct go_program *program, uint64_t pc, struct go_frame *frames,
                    size_t most)
{
    uint32_t index = go_function_at(program, pc);
    const struct go_function *function = go_function(program, index);
    if (!function || !most)
        return 0;
    const struct go_places *places = places_of(program, index);
    struct go_frame own = {.function = function->name, .role = function->role};
    size_t count = 0;
    if (places) {
        const struct go_place *place = &places->items[go_place(pc)];
        for (; place->inlined != GO_NO_OFFSET; place = &places->items[place->caller])
            if (count + 1 < most)
                frames[count++] = (struct go_frame){go_string_at(&program->names, place->inlined),
                                                    go_string_at(&program->files, place->file),
                                                    place->line, place->role};
        own.file = go_string_at(&program->files, place->file);
        own.line = place->line;
    }
    frames[count] = own;
    return count + 1;
}

uint64_t go_pc_at(const struct go_program *program, uint32_t function, uint32_t offset)
{
    const struct go_places *places = places_of(program, function);
    if (!places)
        return 0;
    uint32_t low = 0, high = offset < places->body_end ? places->count : 0;
    while (low + 1 < high) {
        uint32_t middle = low + (high - low) / 2;
        if (places->items[middle].start <= offset)
            low = middle;
        else
            high = middle;
    }
    return go_entry_pc(program, function) + low;
}

bool go_is_dispatch(const struct go_program *program, uint32_t function, uint32_t offset)
{
    const struct go_places *places = places_of(program, function);
    return places && (offset < places->body_start || offset >= places->body_end);
}

uint32_t go_offset_of(const struct go_program *program, uint64_t pc)
{
    uint32_t function = go_function_at(program, pc);
    const struct go_places *places = places_of(program, function);
    if (!places)
        return 0;
    const struct go_place *place = &places->items[go_place(pc)];
    if (place->call)
        return place->call;
    /* The entry may have no instruction but the dispatch, as that of runtime.goexit. */
    return go_place(pc) ? place->start : program->module->functions[function].code_offset;
}

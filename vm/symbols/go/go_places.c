#include "vm/symbols/go/go_places.h"

#include <stdlib.h>

#include "vm/symbols/go/go_layout.h"

/* runtime.inlinedCall */
struct inlined_call {
    uint8_t id, padding[3];
    uint32_t name, caller, start_line;
};

static uint32_t file_offset(const struct go_program *program, const struct go_record *record,
                            int32_t number)
{
    uint32_t offset = GO_NO_OFFSET;
    uint64_t at = ((uint64_t)record->first_file + (uint32_t)number) * sizeof(offset);
    if (number >= 0 && at + sizeof(offset) <= program->unit_files.size)
        memcpy(&offset, program->unit_files.data + at, sizeof(offset));
    return offset;
}

static bool read_positions(const struct go_program *program, const struct go_record *record,
                           struct go_places *places)
{
    struct pc_run files = pc_runs(program, record->file_table);
    struct pc_run lines = pc_runs(program, record->line_table);
    for (uint32_t i = 0; i < places->count; i++) {
        if ((i == files.end && !pc_run_next(&files)) || (i == lines.end && !pc_run_next(&lines)))
            return false;
        struct go_place *place = &places->items[i];
        place->file = lines.value > 0 ? file_offset(program, record, files.value) : GO_NO_OFFSET;
        place->line = lines.value > 0 ? (uint32_t)lines.value : 0;
        place->inlined = GO_NO_OFFSET;
    }
    return files.end == places->count && lines.end == places->count;
}

static struct inlined_call inlined_call(const struct go_program *program,
                                        const struct go_record *record, uint32_t index)
{
    struct inlined_call call;
    initial_memory_read(&program->memory,
                        program->function_data + record->inline_tree + index * sizeof(call), &call,
                        sizeof(call));
    return call;
}

uint32_t go_inlined_call_count(const struct go_program *program, const struct go_record *record)
{
    uint32_t count = 0, most = record->function.place_count;
    struct pc_run run = pc_runs(program, record->inline_table);
    while (record->inline_tree != GO_NO_OFFSET && pc_run_next(&run) && run.end <= most)
        if (run.value >= (int32_t)count && run.value < (int32_t)most)
            count = (uint32_t)run.value + 1;
    return count;
}

const char *go_inlined_name(const struct go_program *program, const struct go_record *record,
                            uint32_t call)
{
    return go_string_at(&program->names, inlined_call(program, record, call).name);
}

static bool read_inlining(const struct go_program *program, const struct go_record *record,
                          struct go_places *places)
{
    if (record->inline_tree == GO_NO_OFFSET)
        return true;
    struct pc_run run = pc_runs(program, record->inline_table);
    while (pc_run_next(&run)) {
        if (run.end > places->count || run.value >= (int32_t)places->count)
            return false;
        if (run.value < 0)
            continue;
        struct inlined_call call = inlined_call(program, record, (uint32_t)run.value);
        if (call.caller >= places->count || !go_string_at(&program->names, call.name))
            return false;
        for (uint32_t i = run.start; i < run.end; i++) {
            places->items[i].inlined = call.name;
            places->items[i].caller = (uint16_t)call.caller;
            places->items[i].role = (uint8_t)pclntab_role(program, call.id);
        }
    }
    for (uint32_t i = go_inlined_call_count(program, record); i--;) {
        uint32_t caller = inlined_call(program, record, i).caller;
        if (caller >= places->count)
            return false;
        places->items[caller].is_call_site = true;
    }
    return run.end == places->count;
}

static bool has_bounded_inlining(const struct go_places *places)
{
    for (uint32_t i = 0; i < places->count; i++) {
        const struct go_place *place = &places->items[i];
        for (uint32_t depth = 1; place->inlined != GO_NO_OFFSET; depth++) {
            if (depth == GO_MAX_INLINING)
                return false;
            place = &places->items[place->caller];
        }
    }
    return true;
}

struct go_places *go_places_read(const struct go_program *program, uint32_t index,
                                 enum go_state *trouble)
{
    const struct go_record *record = &program->records[index];
    uint32_t count = record->function.place_count;
    struct go_places *places = calloc(1, sizeof(*places) + count * sizeof(places->items[0]));
    if (!places || !count)
        return places;
    places->count = count;
    enum go_state state = GO_DAMAGED;
    if (read_positions(program, record, places) && read_inlining(program, record, places) &&
        has_bounded_inlining(places))
        state = go_layout_places(program, index, places);
    if (state != GO_USABLE) {
        *trouble = state;
        places->count = 0;
    }
    return places;
}

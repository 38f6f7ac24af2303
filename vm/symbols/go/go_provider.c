/* Names, lines and inlined calls from a Go program's own tables. */
#include <stdio.h>
#include <stdlib.h>

#include "probes/base/text.h"
#include "vm/symbols/go/go_layout.h"
#include "vm/symbols/provider.h"

_Static_assert(GO_MAX_INLINING <= SOURCE_MAX_FRAMES, "every inlined call has room");

#define WARNING_SIZE 320

struct named_function {
    const struct go_record *record; /* NULL unless the function is exactly one of Go's */
    bool is_merged, has_counted;
    uint32_t inlined_count;
    char *linker_spelling; /* made at first use */
};

struct go_tables {
    struct go_program *program;
    struct named_function *functions; /* for each of the module's */
    char warning[WARNING_SIZE];
};

/* An optimiser reorders and merges functions, but each keeps its slot in the table. */
static void name_functions(struct go_tables *tables)
{
    const struct wasm_element *table = pclntab_function_table(tables->program);
    for (uint32_t i = 0; table && i < table->item_count; i++) {
        if (table->items[i].opcode != OP_REF_FUNC)
            continue;
        struct named_function *function = &tables->functions[table->items[i].bits[0]];
        function->is_merged |= function->record != NULL;
        function->record = function->is_merged ? NULL : &tables->program->records[i];
    }
}

static void explain_refusal(struct go_tables *tables)
{
    const struct go_program *program = tables->program;
    char unknown[WARNING_SIZE / 2];
    snprintf(unknown, sizeof(unknown), "it was built with %s, and only Go 1.%d to 1.%d are known",
             program->version.text[0] ? program->version.text : "an unnamed release of Go",
             GO_OLDEST_RELEASE, GO_NEWEST_RELEASE);
    const char *const causes[] = {
        [GO_UNKNOWN_RELEASE] = unknown,
        [GO_DAMAGED] = "Go's tables are damaged",
        [GO_TOO_LARGE] = "Go's tables are too large to read",
        [GO_REWRITTEN] = "its code was changed after Go linked it, as by wasm-opt",
    };
    snprintf(tables->warning, sizeof(tables->warning),
             "%s, so it has no lines or goroutines, and a call that waits or grows its stack is "
             "counted and timed as several shorter ones",
             causes[program->state]);
}

static void *open_tables(const struct wasm_module *module)
{
    struct go_program *program = pclntab_read(module);
    if (!program)
        return NULL;
    struct go_tables *tables = calloc(1, sizeof(*tables));
    struct named_function *functions = calloc(module->function_count + 1, sizeof(*functions));
    if (!tables || !functions) {
        free(functions);
        free(tables);
        pclntab_free(program);
        return NULL;
    }
    if (program->state == GO_USABLE && !go_layout_fits(program))
        program->state = GO_REWRITTEN;
    tables->program = program;
    tables->functions = functions;
    name_functions(tables);
    if (program->state != GO_USABLE)
        explain_refusal(tables);
    return tables;
}

static void close_tables(void *data)
{
    struct go_tables *tables = data;
    for (uint32_t i = 0; i < tables->program->module->function_count; i++)
        free(tables->functions[i].linker_spelling);
    for (uint32_t i = 0; i < tables->program->record_count; i++)
        free(tables->program->records[i].places);
    pclntab_free(tables->program);
    free(tables->functions);
    free(tables);
}

static const struct go_program *usable_program(const struct go_tables *tables)
{
    return tables && tables->program->state == GO_USABLE ? tables->program : NULL;
}

const struct go_program *go_program_of(const struct wasm_module *module)
{
    return usable_program(wasm_provider_tables(module, &go_provider));
}

bool go_made_module(const struct wasm_module *module)
{
    return wasm_provider_tables(module, &go_provider) != NULL;
}

/* The function as a whole, and the code that all its jumps share, stand at its declaration. */
static size_t find_frames(void *data, uint32_t function, uint32_t offset,
                          struct source_frame frames[static SOURCE_MAX_FRAMES])
{
    const struct go_program *program = usable_program(data);
    if (!program)
        return 0;
    struct go_frame found[GO_MAX_INLINING];
    bool is_whole = offset == TAPVM_WHOLE_FUNCTION || go_is_dispatch(program, function, offset);
    size_t found_count = is_whole ? go_frames_at(program, go_entry_pc(program, function), found, 1)
                                  : go_frames_at(program, go_pc_at(program, function, offset),
                                                 found, COUNT_OF(found));
    if (!found_count || !found[0].file)
        return 0;
    if (is_whole && go_function(program, function)->start_line)
        found[0].line = go_function(program, function)->start_line;
    size_t count = 0;
    for (size_t i = 0; i < found_count; i++)
        if (found[i].role != GO_WRAPPER || (i + 1 == found_count && count == 0))
            frames[count++] =
                (struct source_frame){found[i].function, found[i].file, found[i].line, 0};
    return count;
}

static tapvm_source locate(void *data, uint32_t function, uint32_t offset)
{
    struct source_frame frames[SOURCE_MAX_FRAMES];
    if (!find_frames(data, function, offset, frames))
        return (tapvm_source){0};
    return (tapvm_source){.file = frames[0].file, .line = frames[0].line};
}

/* What the name section would have said, so that stripping a module changes no metric's labels. */
static const char *linker_name(void *data, uint32_t function)
{
    const struct go_tables *tables = data;
    struct named_function *named = &tables->functions[function];
    if (!named->record || named->linker_spelling)
        return named->linker_spelling;
    const char *name = (const char *)tables->program->raw_names.data + named->record->name_offset;
    size_t size = strnlen(name, GO_MAX_STRING_BYTES);
    named->linker_spelling = malloc(size + 1);
    if (named->linker_spelling)
        text_underscored(named->linker_spelling, name, size);
    return named->linker_spelling;
}

static const char *source_name(void *data, uint32_t function)
{
    const struct go_record *record = ((const struct go_tables *)data)->functions[function].record;
    return record ? record->function.name : NULL;
}

static const char *inlined_function(void *data, uint32_t function, size_t index)
{
    const struct go_program *program = usable_program(data);
    struct named_function *named = &((const struct go_tables *)data)->functions[function];
    if (program && !named->has_counted)
        named->inlined_count = go_inlined_call_count(program, named->record);
    named->has_counted = true;
    return index < named->inlined_count ? go_inlined_name(program, named->record, (uint32_t)index)
                                        : NULL;
}

static const char *language(void *data, uint32_t function)
{
    (void)function;
    return ((const struct go_tables *)data)->program->state == GO_UNKNOWN_RELEASE ? NULL : "Go";
}

static const char *warning(void *data)
{
    const struct go_tables *tables = data;
    if (tables->program->state != GO_USABLE)
        return tables->warning;
    return tables->program->later_trouble == GO_USABLE
               ? NULL
               : "Go's tables are damaged or do not fit some functions, which have no lines";
}

const struct source_provider go_provider = {
    .open = open_tables,
    .close = close_tables,
    .locate = locate,
    .frames = find_frames,
    .name = linker_name,
    .source_name = source_name,
    .inlined = inlined_function,
    .language = language,
    .warning = warning,
};

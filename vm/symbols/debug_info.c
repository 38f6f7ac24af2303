/* Puts a provider's questions to the units, lines and scopes of a module's DWARF. */
#include "vm/symbols/debug_info.h"

#include <stdlib.h>

#include "probes/base/large_stack.h"
#include "vm/module/section.h"
#include "vm/symbols/debug_lines.h"
#include "vm/symbols/debug_scopes.h"

struct question {
    struct debug_info *info;
    void (*answer)(struct debug_info *info, struct question *question);
    uint32_t function, offset;
    size_t index;
    struct source_frame *frames;
    struct answer {
        tapvm_source position;
        const char *text;
        size_t count;
    } result;
};

static void index_and_answer(void *data)
{
    struct question *question = data;
    struct debug_info *info = question->info;
    if (!info->is_indexed) {
        info->is_indexed = true;
        debug_units_index(info);
    }
    if (!info->is_unusable && question->answer)
        question->answer(info, question);
}

/* The one way into libdw. */
static struct answer ask(struct question question)
{
    if (!libdw_call(index_and_answer, &question))
        debug_note_no_memory(question.info);
    return question.info->is_unusable ? (struct answer){0} : question.result;
}

/* A definition is better than the first row, which after wasm-opt is often an inlined callee's. */
static void answer_position(struct debug_info *info, struct question *question)
{
    if (question->offset == TAPVM_WHOLE_FUNCTION)
        question->result.position = debug_scopes_declaration(info, question->function);
    if (!question->result.position.file)
        question->result.position = debug_lines_locate(info, question->function, question->offset);
}

static tapvm_source locate(void *info, uint32_t function, uint32_t offset)
{
    return ask((struct question){info, answer_position, .function = function, .offset = offset})
        .position;
}

static void answer_frames(struct debug_info *info, struct question *question)
{
    tapvm_source innermost = debug_lines_locate(info, question->function, question->offset);
    question->result.count = debug_scopes_frames(info, question->function, question->offset,
                                                 innermost, question->frames);
}

static size_t find_frames(void *info, uint32_t function, uint32_t offset,
                          struct source_frame frames[static SOURCE_MAX_FRAMES])
{
    struct question question = {info, answer_frames, .function = function, .offset = offset,
                                .frames = frames};
    return ask(question).count;
}

static void answer_inlined(struct debug_info *info, struct question *question)
{
    question->result.text = debug_scopes_inlined(info, question->function, question->index);
}

static const char *find_inlined(void *info, uint32_t function, size_t index)
{
    return ask((struct question){info, answer_inlined, .function = function, .index = index}).text;
}

static void answer_name(struct debug_info *info, struct question *question)
{
    question->result.text = debug_scopes_name(info, question->function);
}

static const char *find_name(void *info, uint32_t function)
{
    return ask((struct question){info, answer_name, .function = function}).text;
}

static void answer_language(struct debug_info *info, struct question *question)
{
    const struct debug_unit *unit = debug_unit_of(info, question->function);
    question->result.text = unit ? unit->language : NULL;
}

static const char *find_language(void *info, uint32_t function)
{
    return ask((struct question){info, answer_language, .function = function}).text;
}

static void read_units(struct debug_info *info, struct question *question)
{
    (void)question;
    for (size_t i = 0; i < info->units.count && !info->is_unusable; i++) {
        debug_lines_read(info, &info->units.items[i]);
        debug_scopes_read_definitions(info, &info->units.items[i]);
    }
}

static void read_all(void *info)
{
    ask((struct question){.info = info, .answer = read_units});
}

static const char *warning(void *info)
{
    return ((const struct debug_info *)info)->warning;
}

static bool has_dwarf(const struct wasm_module *module)
{
    return wasm_custom_section(module, ".debug_info").size > 0;
}

struct debug_info *debug_info_open(const struct wasm_module *module,
                                   const struct wasm_module *container)
{
    struct debug_info *info = has_dwarf(container) ? calloc(1, sizeof(*info)) : NULL;
    if (info)
        *info = (struct debug_info){.module = module, .container = container};
    return info;
}

static void *open_dwarf(const struct wasm_module *module)
{
    return debug_info_open(module, module);
}

static void close_dwarf(void *info)
{
    debug_scopes_free(info);
    debug_units_free(info);
    free(info);
}

const struct source_provider dwarf_provider = {
    .open = open_dwarf,
    .close = close_dwarf,
    .locate = locate,
    .frames = find_frames,
    .inlined = find_inlined,
    .name = find_name,
    .language = find_language,
    .read_all = read_all,
    .warning = warning,
};

static void ask_and_close(void *data)
{
    struct question *question = data;
    ask(*question);
    question->result.count = question->info->fit != DEBUG_FITS;
    close_dwarf(question->info);
}

bool debug_info_misfits(const struct wasm_module *module, const struct wasm_module *container)
{
    struct question question = {.info = debug_info_open(module, container)};
    if (question.info && !call_on_large_stack(ask_and_close, &question))
        free(question.info);
    return question.result.count;
}

tapvm_error *wasm_check_sources(const struct wasm_module *module)
{
    if (wasm_provider_tables(module, &dwarf_provider) && !libdw_open())
        return tapvm_error_new(TAPVM_ERROR_UNSUPPORTED, "source lines need " LIBDW_FILE
                                                        "; install elfutils (Debian: libdw1)");
    return NULL;
}

uint32_t wasm_source_units_read(const struct wasm_module *module)
{
    const struct debug_info *info = wasm_provider_tables(module, &dwarf_provider);
    return info ? info->units_read : 0;
}

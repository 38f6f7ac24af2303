/* Copies a backtrace, or a list of offsets, and adds the names and lines that a module has. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "probes/base/array.h"
#include "probes/base/error.h"
#include "probes/base/text.h"
#include "vm/cli/cli_command.h"
#include "vm/cli/frame_line.h"
#include "vm/cli/frame_parse.h"
#include "vm/cli/module_file.h"
#include "vm/cli/outcome.h"
#include "vm/decode/component/component_reading.h"
#include "vm/decode/module_reading.h"
#include "vm/module/instruction.h"
#include "vm/module/section.h"
#include "vm/symbols/symbols.h"

#define USAGE "tapvm symbolize MODULE [OFFSET...]"
#define MAX_LINE_BYTES (1 << 20)
#define INDENT "    "

struct symbolize_settings {
    struct symbol_paths symbols;
};

struct symbolizer {
    const struct wasm_component *component; /* may be NULL */
    const struct wasm_module *module;       /* of the line at hand */
    uint64_t added_frames; /* so far in this backtrace; the numbers that follow grow by as many */
    bool follows_inlined;  /* then the next frame has been symbolized already */
    bool has_seen_text, has_seen_place, has_seen_line;
    uint64_t misfit_count;
    uint64_t first_misfit;
};

/* The input may hold what a guest printed. Tabs are harmless, and part of Go's panics. */
static void copy_text(const char *text, size_t size)
{
    for (const char *end = text + size, *tab; text < end; text = tab + 1) {
        tab = memchr(text, '\t', (size_t)(end - text));
        char *printable = text_printable(text, (size_t)((tab ? tab : end) - text));
        printf("%s%s", printable ? printable : "?", tab ? "\t" : "");
        free(printable);
        if (!tab)
            break;
    }
}

static bool starts_instruction(const struct wasm_module *module, uint32_t function, uint64_t offset)
{
    struct wasm_instruction instruction = {.next_offset = module->functions[function].code_offset};
    while (instruction.next_offset < offset)
        wasm_decode(module, instruction.next_offset, &instruction);
    return instruction.next_offset == offset;
}

/* False if the place cannot be one of this module. A runtime's own frames are checked closely. */
static bool find_function(const struct wasm_module *module, const struct parsed_frame *parsed,
                          uint32_t *function)
{
    *function = (uint32_t)PARTITION_POINT(i, module->function_count,
                                          module->functions[i].end_offset <= parsed->offset);
    if (*function == module->function_count ||
        parsed->offset < module->functions[*function].body_offset ||
        (parsed->has_function && parsed->function != *function))
        return false;
    return parsed->style == HEX_OFFSET || parsed->style == DECIMAL_OFFSET ||
           parsed->offset < module->functions[*function].code_offset ||
           starts_instruction(module, *function, parsed->offset);
}

static void print_frame(const tapvm_backtrace_frame *place, const struct source_frame *frame,
                        bool is_inlined)
{
    tapvm_source_frame shown = {frame->function, {frame->file, frame->line, frame->column}};
    print_frame_line(stdout, place, &shown, is_inlined);
}

static void print_number(const struct symbolizer *symbolizer, const char *line,
                         const struct parsed_frame *parsed)
{
    copy_text(line, (size_t)(parsed->number_sign - line));
    printf("#%-2" PRIu64 " ", parsed->number + symbolizer->added_frames);
}

static bool has_names(const struct wasm_module *module)
{
    return wasm_custom_section(module, "name").data || module->links.are_read;
}

static bool names_part(const struct parsed_frame *parsed, const char *part)
{
    size_t size = strlen(part);
    if (size >= parsed->module_size)
        return false;
    const char *start = parsed->module + parsed->module_size - size;
    return start[-1] == '/' && memcmp(start, part, size) == 0;
}

/* The name of a component's lesser module ends with its own, or with its index. */
static const struct wasm_module *module_of(const struct wasm_component *component,
                                           const struct parsed_frame *parsed)
{
    size_t main = component_main_index(component);
    for (size_t i = 0; parsed->style == OWN_FRAME && i < component->modules.count; i++) {
        const struct wasm_module *module = component->modules.items[i].wasm;
        char index[24];
        snprintf(index, sizeof index, "%zu", i);
        if (i != main &&
            (names_part(parsed, index) || names_part(parsed, wasm_module_name(module))))
            return module;
    }
    return component->modules.items[main].wasm;
}

/* Replaces the line with its frames, unless that would lose what it says. */
static void rewrite_own(struct symbolizer *symbolizer, const char *line, size_t size,
                        const struct parsed_frame *parsed, const struct source_frame *frames,
                        size_t count)
{
    if (parsed->number == 0)
        symbolizer->added_frames = 0;
    const char *rest = parsed->after_number + strspn(parsed->after_number, " ");
    bool has_position = strncmp(parsed->after_place, " at ", 4) == 0;
    bool is_news = count > 0 && (frames[count - 1].file || strncmp(rest, "func[", 5) == 0 ||
                                 (has_names(symbolizer->module) && !has_position));
    char *module = text_printable(parsed->module, parsed->module_size);
    if (!is_news || !module || parsed->is_inlined || symbolizer->follows_inlined) {
        print_number(symbolizer, line, parsed);
        copy_text(rest, size - (size_t)(rest - line));
        putchar('\n');
        count = 0;
    }
    tapvm_backtrace_frame place = {
        .module = module, .function_id = parsed->function, .offset = (uint32_t)parsed->offset};
    for (size_t i = 0; i < count; i++) {
        print_number(symbolizer, line, parsed);
        print_frame(&place, &frames[i], i + 1 < count);
        if (!has_position)
            copy_text(parsed->after_place, size - (size_t)(parsed->after_place - line));
        putchar('\n');
        symbolizer->added_frames += i + 1 < count;
    }
    symbolizer->follows_inlined = parsed->is_inlined;
    free(module);
}

static void symbolize_line(struct symbolizer *symbolizer, const char *line, size_t size)
{
    struct parsed_frame parsed = frame_parse(line);
    /* Amid other text, a number is more likely the guest's output. */
    if (parsed.style == DECIMAL_OFFSET && symbolizer->has_seen_text)
        parsed.style = NOT_A_FRAME;
    symbolizer->has_seen_text |= parsed.style == NOT_A_FRAME && line[strspn(line, " \t")];
    symbolizer->has_seen_place |= parsed.style != NOT_A_FRAME;

    if (symbolizer->component)
        symbolizer->module = module_of(symbolizer->component, &parsed);
    struct source_frame frames[SOURCE_MAX_FRAMES];
    size_t count = 0;
    uint32_t function = 0;
    if (parsed.style != NOT_A_FRAME && find_function(symbolizer->module, &parsed, &function))
        count = wasm_source_frames(symbolizer->module, function, (uint32_t)parsed.offset, frames,
                                   COUNT_OF(frames));
    else if (parsed.style != NOT_A_FRAME && symbolizer->misfit_count++ == 0)
        symbolizer->first_misfit = parsed.offset;
    symbolizer->has_seen_line |= count > 0 && frames[count - 1].file;
    if (parsed.style == OWN_FRAME) {
        rewrite_own(symbolizer, line, size, &parsed, frames, count);
        return;
    }
    copy_text(line, size);
    putchar('\n');
    tapvm_backtrace_frame place = {.module = wasm_module_name(symbolizer->module),
                                   .function_id = function,
                                   .offset = (uint32_t)parsed.offset};
    for (size_t i = 0; i < count; i++) {
        printf("%.*s" INDENT, (int)strspn(line, " \t"), line);
        print_frame(&place, &frames[i], i + 1 < count);
        putchar('\n');
    }
}

static tapvm_error *symbolize_input(struct symbolizer *symbolizer)
{
    static char line[MAX_LINE_BYTES + 1];
    /* What comes through a pipe may be a log that is being followed. */
    if (lseek(STDIN_FILENO, 0, SEEK_CUR) < 0 || isatty(STDIN_FILENO))
        setlinebuf(stdout);
    for (int byte = 0; byte != EOF && !ferror(stdout);) {
        size_t size = 0;
        while ((byte = getchar()) != EOF && byte != '\n') {
            if (size == MAX_LINE_BYTES)
                return tapvm_error_new(TAPVM_ERROR_LIMIT,
                                       "a line of the input is longer than %d MiB",
                                       MAX_LINE_BYTES >> 20);
            line[size++] = (char)byte;
        }
        size -= size > 0 && line[size - 1] == '\r';
        line[size] = '\0';
        size_t mark = strncmp(line, "\ufeff", strlen("\ufeff")) == 0 ? strlen("\ufeff") : 0;
        if (size > 0 || byte != EOF)
            symbolize_line(symbolizer, line + mark, size - mark);
    }
    return ferror(stdin) ? error_from_errno("cannot read standard input") : NULL;
}

static tapvm_error *judge(const struct symbolizer *symbolizer)
{
    const char *name = wasm_module_name(symbolizer->module);
    if (symbolizer->misfit_count > 0)
        return tapvm_error_new(TAPVM_ERROR_NO_SUCH_SITE,
                               "%" PRIu64 " of the places, first 0x%" PRIx64
                               ", cannot be in the code "
                               "of %s; offsets count from the start of the very file that ran",
                               symbolizer->misfit_count, symbolizer->first_misfit, name);
    if (!symbolizer->has_seen_place)
        message("warning: the input has no frame of a backtrace, and no offset");
    else if (!symbolizer->has_seen_line)
        message("warning: %s has no source lines for these places; they come from a build with -g",
                name);
    return NULL;
}

static tapvm_error *symbolize_with(const struct wasm_module *module,
                                   const struct wasm_component *component, char **offsets)
{
    if (component && !component->modules.count)
        return usage_error("the component has no core module");
    if (component)
        module = component->modules.items[component_main_index(component)].wasm;
    struct symbolizer symbolizer = {.component = component, .module = module};
    warn_of(wasm_check_sources(module));
    tapvm_error *error = *offsets ? NULL : symbolize_input(&symbolizer);
    for (; *offsets; offsets++)
        symbolize_line(&symbolizer, *offsets, strlen(*offsets));
    if (!error)
        error = flush_standard_output();
    warn_of(source_warnings(module));
    symbolizer.module = module;
    return error ? error : judge(&symbolizer);
}

static int symbolize(void *values, const char *path, char **offsets)
{
    struct symbolize_settings *settings = values;
    if (!path)
        return conclude(usage_error("name a module: " USAGE));
    if (module_file_is_stdin(path) && !*offsets)
        return conclude(
            usage_error("standard input cannot hold both the module and the backtrace"));
    for (char **word = offsets; *word; word++)
        if (frame_parse(*word).style == NOT_A_FRAME)
            return conclude(usage_error(
                "'%s' is not an offset such as 0x1a3 or 419; a backtrace goes to standard input",
                *word));
    struct wasm_module *module = NULL;
    struct wasm_component *component = NULL;
    tapvm_error *error = module_file_decode_either(path, &settings->symbols, &module, &component);
    if (!error)
        error = symbolize_with(module, component, offsets);
    wasm_component_free(component);
    wasm_module_free(module);
    return conclude(error);
}

static const struct command_option options[] = {
    {.help = "Options:"},
    SYMBOLS_OPTION(symbolize_settings),
    HELP_OPTIONS,
    {0},
};

static void free_settings(void *values)
{
    symbol_paths_free(&((struct symbolize_settings *)values)->symbols);
}

const struct cli_command symbolize_command = {
    .name = "symbolize",
    .arguments = "MODULE [OFFSET...]",
    .summary = "add names and lines to a backtrace",
    .usage =
        USAGE "\n\n"
              "Adds function names, source lines and inlined calls to offsets in a module.\n"
              "Without offsets it copies standard input, which may hold offsets, one on a line,\n"
              "or backtraces of tapvm, node, a browser or wasmtime.",
    .examples = "  tapvm symbolize app.debug.wasm < crash.log\n"
                "  tapvm symbolize app.wasm 0x1a3 0x2f0",
    .options = options,
    .settings_size = sizeof(struct symbolize_settings),
    .takes_later_options = true,
    .run = symbolize,
    .free_settings = free_settings,
};

/* Lists a module's imports, exports and code, with file offsets and source lines; or a component's
 * world. */
#include <inttypes.h>
#include <tapvm/descriptor.h>

#include <stdlib.h>
#include <sys/param.h>

#include "probes/base/array.h"
#include "probes/base/error.h"
#include "probes/base/text.h"
#include "probes/report/filter.h"
#include "probes/report/output.h"
#include "vm/cli/cli_command.h"
#include "vm/cli/core_listing.h"
#include "vm/cli/module_file.h"
#include "vm/cli/outcome.h"
#include "vm/decode/component/component_reading.h"
#include "vm/decode/component/wit_text.h"
#include "vm/decode/module_reading.h"
#include "vm/module/instruction.h"
#include "vm/module/section.h"
#include "vm/symbols/filter_check.h"
#include "vm/symbols/symbols.h"

#define USAGE "tapvm dump [--filter FILTER] MODULE | --instructions"
#define OFFSET_DIGITS 6
#define MAX_INDENT_DEPTH 16 /* Go nests thousands deep */

struct dump_settings {
    struct symbol_paths symbols;
    struct filter *filter;
    bool wants_instructions;
};

struct listing {
    const struct wasm_module *module;
    ARRAY(char) immediates;
    wasm_type local_types[WASM_MAX_LOCALS];
};

static void print_types(const char *keyword, const wasm_type *types, uint32_t count)
{
    if (!count)
        return;
    printf(" (%s", keyword);
    for (uint32_t i = 0; i < count; i++)
        printf(" %s", wasm_type_text(types[i]).text);
    putchar(')');
}

static void print_signature(const struct wasm_signature *signature)
{
    print_types("param", signature->parameters, signature->parameter_count);
    print_types("result", signature->results, signature->result_count);
}

static void print_limits(struct wasm_limits limits, const char *unit)
{
    printf("%s%s %" PRIu64, limits.is_shared ? " shared" : "", limits.is_64_bit ? " i64" : "",
           limits.min);
    if (limits.has_max)
        printf(" to %" PRIu64, limits.max);
    printf(" %s", unit);
}

static void print_item(const struct wasm_module *module, enum wasm_extern_kind kind, uint32_t index)
{
    static const char *const kinds[] = {"func", "table", "memory", "global", "tag"};
    printf(": %s[%u]", kinds[kind], index);
    if (kind == WASM_FUNCTION)
        print_signature(&module->types[module->functions[index].type].exact);
    else if (kind == WASM_TAG)
        print_signature(&module->types[module->tags[index]].exact);
    else if (kind == WASM_TABLE)
        print_limits(module->tables[index].limits,
                     wasm_type_text(module->tables[index].exact).text);
    else if (kind == WASM_MEMORY)
        print_limits(module->memories[index], "pages");
    else
        printf(module->globals[index].is_mutable ? " (mut %s)" : " %s",
               wasm_type_text(module->globals[index].exact).text);
    putchar('\n');
}

/* This and the other printers that return a bool give false when memory runs out. */
static bool print_name(const char *before, struct wasm_bytes name)
{
    char *text = text_printable(name.data, name.size);
    if (!text)
        return false;
    printf("%s%s", before, text);
    free(text);
    return true;
}

static bool print_sections(const struct wasm_module *module)
{
    struct reader reader = reader_at(module, WASM_PREAMBLE_BYTES);
    struct section section;
    while (read_section(&reader, &section)) {
        printf("section %s", section_name(section.id));
        if (section.id == SECTION_CUSTOM && !print_name(" ", section.name))
            return false;
        printf(": %u bytes at 0x%tx\n", section.contents.size, section.contents.data - reader.file);
    }
    return true;
}

static void print_field(const struct wasm_defined_type *type, uint32_t index)
{
    const struct wasm_field *field = &type->fields[index];
    struct type_text name = wasm_type_text(type->exact.parameters[index]);
    printf(field->is_mutable ? " (mut %s)" : " %s", field->bytes == 1   ? "i8"
                                                    : field->bytes == 2 ? "i16"
                                                                        : name.text);
}

static void print_composite(const struct wasm_defined_type *type)
{
    if (type->form == WASM_FUNCTION_FORM) {
        printf("(func");
        print_signature(&type->exact);
    } else if (type->form == WASM_ARRAY_FORM) {
        printf("(array");
        print_field(type, 0);
    } else {
        printf("(struct");
        for (uint32_t i = 0; i < type->exact.parameter_count; i++) {
            printf(" (field");
            print_field(type, i);
            putchar(')');
        }
    }
    putchar(')');
}

static bool is_plain_function(const struct wasm_defined_type *type)
{
    bool is_plain =
        type->form == WASM_FUNCTION_FORM && type->is_final && !type->depth && type->group_size == 1;
    for (uint32_t i = 0; i < type->exact.parameter_count; i++)
        is_plain &= !(type->exact.parameters[i] & WASM_DEFINED);
    for (uint32_t i = 0; i < type->exact.result_count; i++)
        is_plain &= !(type->exact.results[i] & WASM_DEFINED);
    return is_plain;
}

/* Plain function types are written out where they are used. */
static void print_defined_types(const struct wasm_module *module)
{
    bool are_plain = true;
    for (uint32_t i = 0; i < module->type_count; i++)
        are_plain &= is_plain_function(&module->types[i]);
    for (uint32_t i = 0; !are_plain && i < module->type_count; i++) {
        const struct wasm_defined_type *type = &module->types[i];
        bool is_sub = !type->is_final || type->depth;
        printf("type[%u]: %s", i, !is_sub ? "" : type->is_final ? "(sub final " : "(sub ");
        if (type->depth)
            printf("%u ", type->supertype);
        print_composite(type);
        if (is_sub)
            putchar(')');
        if (type->group_size > 1)
            printf(" ;; in the group of %u to %u", type->group_first,
                   type->group_first + type->group_size - 1);
        putchar('\n');
    }
}

static bool print_interface(const struct wasm_module *module)
{
    print_defined_types(module);
    for (uint32_t i = 0; i < module->import_count; i++) {
        const struct wasm_import *import = &module->imports[i];
        if (!print_name("import ", import->module) || !print_name(".", import->name))
            return false;
        print_item(module, import->kind, import->index);
    }
    for (uint32_t i = 0; i < module->export_count; i++) {
        if (!print_name("export ", module->exports[i].name))
            return false;
        print_item(module, module->exports[i].kind, module->exports[i].index);
    }
    if (module->has_start)
        printf("start: func[%u]\n", module->start);
    return true;
}

static void print_locals(struct listing *listing, uint32_t function)
{
    const struct wasm_module *module = listing->module;
    const wasm_type *types = listing->local_types;
    wasm_exact_local_types(module, function, listing->local_types);
    uint32_t count = module->functions[function].local_count;
    uint32_t first = wasm_function_signature(module, function)->parameter_count;
    for (uint32_t last = first; last < count; last++) {
        if (last + 1 < count && types[last + 1] == types[first])
            continue;
        printf("%*s  local %u", OFFSET_DIGITS, "", first);
        if (last > first)
            printf("..%u", last);
        printf(" %s\n", wasm_type_text(types[first]).text);
        first = last + 1;
    }
}

static void print_new_line(tapvm_source source, tapvm_source *shown)
{
    if (!source.line || (source.line == shown->line && source.file == shown->file))
        return;
    printf("%*s  ;; %s:%u\n", OFFSET_DIGITS, "", source.file, source.line);
    *shown = source;
}

static bool print_immediates(struct listing *listing, const struct wasm_instruction *instruction)
{
    /* A byte of a try_table's clause takes at most ten characters. */
    size_t size = 10 * (size_t)(instruction->next_offset - instruction->offset) + VALUE_TEXT_SIZE;
    if (!ARRAY_RESERVE(&listing->immediates, size))
        return false;
    wasm_format_immediates(listing->module, instruction, listing->immediates.items, size);
    if (listing->immediates.items[0])
        printf(" %s", listing->immediates.items);
    if (opcode_effects[instruction->opcode].immediates != IMMEDIATE_FUNCTION)
        return true;
    char *callee = wasm_function_name(listing->module, instruction->index);
    if (!callee)
        return false;
    printf(" <%s>",
           shown_name(callee, wasm_function_source_name(listing->module, instruction->index)));
    free(callee);
    return true;
}

static bool print_code(struct listing *listing, uint32_t function)
{
    const struct wasm_function *body = &listing->module->functions[function];
    struct wasm_instruction instruction = {.next_offset = body->code_offset};
    tapvm_source shown = {0};
    int depth = 0;
    while (instruction.next_offset < body->end_offset) {
        wasm_decode(listing->module, instruction.next_offset, &instruction);
        enum opcode opcode = instruction.opcode;
        if (depth && (opcode_closes_block(opcode) || opcode_divides_block(opcode)))
            depth--;
        print_new_line(wasm_source(listing->module, function, instruction.offset), &shown);
        printf("%0*x: %*s%s", OFFSET_DIGITS, instruction.offset, 2 * MIN(depth, MAX_INDENT_DEPTH),
               "", opcode_rows[opcode].name);
        if (!print_immediates(listing, &instruction))
            return false;
        putchar('\n');
        if (opcode_opens_block(opcode) || opcode_divides_block(opcode))
            depth++;
    }
    return true;
}

static bool print_function(struct listing *listing, uint32_t function, const char *name)
{
    printf("\nfunc[%u] <%s>", function, name);
    print_signature(&listing->module->types[listing->module->functions[function].type].exact);
    const char *language = wasm_function_language(listing->module, function);
    if (language)
        printf(" ;; %s", language);
    tapvm_source source = wasm_source(listing->module, function, TAPVM_WHOLE_FUNCTION);
    if (source.file)
        printf("%s %s:%u", language ? "," : " ;;", source.file, source.line);
    putchar('\n');
    print_locals(listing, function);
    return print_code(listing, function);
}

static bool print_functions(struct listing *listing, const struct filter *filter)
{
    const struct wasm_module *module = listing->module;
    bool has_memory = true;
    for (uint32_t function = module->imported[WASM_FUNCTION];
         function < module->function_count && has_memory && !ferror(stdout); function++) {
        char *name = wasm_function_name(module, function);
        const char *source_name = wasm_function_source_name(module, function);
        has_memory = name && (!filter_matches_function(filter, name, source_name) ||
                              print_function(listing, function, shown_name(name, source_name)));
        free(name);
    }
    return has_memory;
}

static bool print_module(const struct wasm_module *module, const struct filter *filter)
{
    printf("module %s: %u bytes, %u functions, of which %u are imported\n",
           wasm_module_name(module), module->bytes.size, module->function_count,
           module->imported[WASM_FUNCTION]);
    if (!filter && !(print_sections(module) && print_interface(module)))
        return false;
    struct listing *listing = calloc(1, sizeof(*listing));
    if (!listing)
        return false;
    listing->module = module;
    bool has_memory = print_functions(listing, filter);
    free(listing->immediates.items);
    free(listing);
    return has_memory;
}

static tapvm_error *dump_core(const char *path, const struct wasm_module *core,
                              const struct dump_settings *settings)
{
    if (settings->filter)
        return usage_error("%s is a core dump, which has no code for --filter to choose", path);
    tapvm_error *error = core_list(core);
    return error ? error_prefix(error, "%s", path) : flush_standard_output();
}

static tapvm_error *dump_world(const char *path, const struct wasm_component *component)
{
    const char *name = component->name ? component->name : module_file_name(path);
    if (!print_name("component ",
                    (struct wasm_bytes){(const uint8_t *)name, (uint32_t)strlen(name)}))
        return error_out_of_memory();
    putchar('\n');
    wit_print_world(stdout, component->type);
    for (size_t i = 0; i < component->modules.count; i++) {
        const struct component_module *module = &component->modules.items[i];
        printf("core module %zu <%s>: %u bytes at 0x%x, %u functions\n", i,
               wasm_module_name(module->wasm), module->size, module->offset,
               module->wasm->function_count);
    }
    return flush_standard_output();
}

/* Only the modules in which the filter finds something. */
static tapvm_error *dump_core_modules(const struct wasm_component *component,
                                      const struct filter *filter)
{
    tapvm_error *mismatch = NULL;
    bool has_match = false, has_memory = true;
    for (size_t i = 0; i < component->modules.count && has_memory; i++) {
        const struct wasm_module *module = component->modules.items[i].wasm;
        tapvm_error *finding = filter_check(filter, module);
        if (!finding) {
            has_match = true;
            warn_of(wasm_check_sources(module));
            printf("core module %zu\n", i);
            has_memory = print_module(module, filter);
            warn_of(source_warnings(module));
        }
        if (mismatch)
            tapvm_error_free(finding);
        else
            mismatch = finding;
    }
    if (has_match)
        tapvm_error_free(mismatch);
    else
        warn_of(mismatch);
    return has_memory ? flush_standard_output() : error_out_of_memory();
}

static tapvm_error *dump_module(const char *path, struct dump_settings *settings)
{
    struct wasm_module *module = NULL;
    struct wasm_component *component = NULL;
    tapvm_error *error = module_file_decode_either(path, &settings->symbols, &module, &component);
    if (!error && component) {
        error = settings->filter ? dump_core_modules(component, settings->filter)
                                 : dump_world(path, component);
    } else if (!error && module_is_core_dump(module)) {
        error = dump_core(path, module, settings);
    } else if (!error) {
        warn_of(wasm_check_sources(module));
        warn_of(filter_check(settings->filter, module));
        error = print_module(module, settings->filter) ? flush_standard_output()
                                                       : error_out_of_memory();
        warn_of(source_warnings(module));
    }
    wasm_module_free(module);
    wasm_component_free(component);
    return error;
}

static const struct command_option options[] = {
    {.help = "Options:"},
    {"--filter", "FILTER", "only these functions: part, =whole, gl*b, ~not",
     INTO(option_filter, dump_settings, filter)},
    {"--instructions", NULL, "list the instruction set in place of a module",
     INTO(option_switch, dump_settings, wants_instructions)},
    SYMBOLS_OPTION(dump_settings),
    HELP_OPTIONS,
    {0},
};

static int dump(void *values, const char *module, char **rest)
{
    struct dump_settings *settings = values;
    if (*rest || (settings->wants_instructions ? module || settings->filter : !module))
        return conclude(usage_error("name one module, or the instruction set: " USAGE));
    return conclude(module ? dump_module(module, settings) : tapvm_instruction_set_dump(stdout));
}

static void free_settings(void *values)
{
    symbol_paths_free(&((struct dump_settings *)values)->symbols);
}

const struct cli_command dump_command = {
    .name = "dump",
    .arguments = "MODULE | --instructions",
    .summary = "list a module, core dump or opcodes",
    .usage =
        USAGE "\n\n"
              "Validates a module and lists its sections, imports, exports and code. Offsets are\n"
              "those of traces and backtraces. A module built with -g shows its source lines.\n"
              "Of a component, it lists the world, or with --filter the code of its modules.\n"
              "Of a core dump, it lists the frames and their locals.",
    .examples = "  tapvm dump app.wasm | less\n"
                "  tapvm dump --filter =main app.wasm",
    .options = options,
    .settings_size = sizeof(struct dump_settings),
    .takes_later_options = true,
    .run = dump,
    .free_settings = free_settings,
};

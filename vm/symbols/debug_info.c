/*
 * Source positions and languages from DWARF, whose addresses count from the code section's
 * contents. The first question indexes the compilation units; a unit's lines wait for one about it.
 * https://yurydelendik.github.io/webassembly-dwarf/
 */
#include "vm/symbols/debug_info.h"

#include <dwarf.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "probes/base/fork_guard.h"
#include "probes/base/large_stack.h"
#include "probes/base/set.h"
#include "probes/base/text.h"
#include "vm/module/section.h"
#include "vm/symbols/debug_cost.h"
#include "vm/symbols/debug_image.h"
#include "vm/symbols/libdw.h"
#include "vm/symbols/symbols.h"

#define MAX_SCOPE_DEPTH 32
#define MAX_PATH_BYTES 4096

struct definition {
    Dwarf_Addr address;
    Dwarf_Die entry;
};

struct unit {
    Dwarf_Die root;
    const char *language;
    bool has_read_lines;
    Dwarf_Lines *lines; /* in order of address */
    size_t line_count;
    bool has_read_definitions;
    ARRAY(struct definition) definitions; /* of functions, in order of address */
};

struct unit_range {
    uint32_t start, end;
    uint32_t unit;
};

struct source_file {
    const char *key; /* libdw's string for it, which is one for each unit that names it */
    char *path;
};

struct debug_info {
    atomic_bool has_nothing_to_read; /* known from the first question on */
    pthread_mutex_t lock; /* over all the rest, and over libdw, which caches as it reads */
    struct fork_guard fork_guard;
    bool is_indexed;
    bool is_spoilt; /* libdw ran out of memory halfway, or would take too much */
    const struct libdw *dw;
    char *image;
    Elf *elf;
    Dwarf *dwarf;
    ARRAY(struct unit) units;
    ARRAY(struct unit_range) ranges; /* in order of start */
    struct set files;                /* of struct source_file */
    uint32_t units_read;
};

struct debug_info *debug_info_new(void)
{
    struct debug_info *info = calloc(1, sizeof(*info));
    if (!info)
        return NULL;
    pthread_mutex_init(&info->lock, NULL);
    info->fork_guard.mutex = &info->lock;
    fork_guard_add(&info->fork_guard);
    return info;
}

static void end_dwarf(void *data)
{
    struct debug_info *info = data;
    info->dw->dwarf_end(info->dwarf);
    info->dw->elf_end(info->elf);
}

void debug_info_free(struct debug_info *info)
{
    if (!info)
        return;
    if (info->dw && !call_on_large_stack(end_dwarf, info))
        end_dwarf(info);
    for (size_t i = 0; i < info->files.count; i++)
        free(((struct source_file *)info->files.items[i])->path);
    set_clear(&info->files);
    free(info->image);
    for (size_t i = 0; i < info->units.count; i++)
        free(info->units.items[i].definitions.items);
    free(info->units.items);
    free(info->ranges.items);
    fork_guard_remove(&info->fork_guard);
    pthread_mutex_destroy(&info->lock);
    free(info);
}

static const char *language_name(int code)
{
    /* The bare numbers are newer than elfutils' list: https://dwarfstd.org/languages.html */
    static const char *const names[] = {
        [DW_LANG_C89] = "C",
        [DW_LANG_C] = "C",
        [DW_LANG_C99] = "C",
        [DW_LANG_C11] = "C",
        [0x2c] = "C",
        [DW_LANG_C_plus_plus] = "C++",
        [DW_LANG_C_plus_plus_03] = "C++",
        [DW_LANG_C_plus_plus_11] = "C++",
        [DW_LANG_C_plus_plus_14] = "C++",
        [0x2a] = "C++",
        [0x2b] = "C++",
        [DW_LANG_Rust] = "Rust",
        [DW_LANG_Go] = "Go",
        [DW_LANG_Swift] = "Swift",
        [DW_LANG_D] = "D",
        [DW_LANG_ObjC] = "Objective-C",
        [DW_LANG_Haskell] = "Haskell",
        [DW_LANG_Fortran90] = "Fortran",
        [DW_LANG_Fortran95] = "Fortran",
        [0x27] = "Zig",
    };
    if (code == DW_LANG_Mips_Assembler) /* what LLVM calls all assembly */
        return "assembly";
    return code >= 0 && (size_t)code < COUNT_OF(names) ? names[code] : NULL;
}

/* Units of a damaged file may all share one long list, so `budget` bounds the ranges read. */
static bool add_unit(struct debug_info *info, Dwarf_Die *root, uint32_t address_limit,
                     size_t *budget)
{
    struct unit unit = {.root = *root, .language = language_name(info->dw->dwarf_srclang(root))};
    uint32_t index = (uint32_t)info->units.count;
    if (!ARRAY_PUSH(&info->units, unit))
        return false;
    Dwarf_Addr base, start, end;
    for (ptrdiff_t next = 0;
         *budget > 0 && (next = info->dw->dwarf_ranges(root, next, &base, &start, &end)) > 0;) {
        --*budget;
        /* Linkers give the code that they dropped the address 0, -1 or -2. */
        if (start > 0 && start < end && end <= address_limit &&
            !ARRAY_PUSH(&info->ranges, (struct unit_range){start, end, index}))
            return false;
    }
    return true;
}

static int compare_ranges(const void *first, const void *second)
{
    const struct unit_range *a = first, *b = second;
    return ASCENDING(a->start, b->start);
}

static bool has_dwarf(const struct wasm_module *module)
{
    return wasm_custom_section(module, ".debug_info").size > 0;
}

static __thread jmp_buf *out_of_memory;

/* libdw's own handler ends the process, and none may return. */
static __attribute__((noreturn)) void on_out_of_memory(void)
{
    longjmp(*out_of_memory, 1);
}

static void index_units(const struct wasm_module *module, struct debug_info *info)
{
    if (info->is_indexed)
        return;
    info->is_indexed = true;
    info->dw = has_dwarf(module) ? libdw_open() : NULL;
    info->has_nothing_to_read = !info->dw;
    if (!info->dw)
        return;
    size_t size;
    info->image = debug_image_new(module, &size);
    info->elf = info->image ? info->dw->elf_memory(info->image, size) : NULL;
    info->dwarf = info->elf ? info->dw->dwarf_begin_elf(info->elf, DWARF_C_READ, NULL) : NULL;
    if (info->dwarf)
        info->dw->dwarf_new_oom_handler(info->dwarf, on_out_of_memory);

    Dwarf_CU *unit = NULL;
    Dwarf_Die root;
    size_t budget = size;
    struct debug_cost cost = debug_cost_begin(module);
    /* One unit's entries can lead into any other, so all must be affordable. */
    while (info->dwarf && !info->is_spoilt &&
           info->dw->dwarf_get_units(info->dwarf, unit, &unit, NULL, NULL, &root, NULL) == 0)
        info->is_spoilt = !root.addr || !debug_cost_add(&cost, info->dw, &root) ||
                          !add_unit(info, &root, module->bytes.size, &budget);
    ARRAY_SORT(&info->ranges, compare_ranges);
}

/* The addresses of a function's body. */
struct span {
    uint32_t start, end;
};

static struct span span_of(const struct wasm_module *module, uint32_t function)
{
    const struct wasm_function *body = &module->functions[function];
    if (!body->end_offset)
        return (struct span){0};
    return (struct span){body->body_offset - module->code_section,
                         body->end_offset - module->code_section};
}

/* Tools that rewrite code move a range's ends a little, so the function's middle decides. */
static struct unit *find_unit(const struct wasm_module *module, struct span span)
{
    struct debug_info *info = module->debug_info;
    index_units(module, info);
    if (!info->dw || info->is_spoilt)
        return NULL;
    uint32_t address = span.start + (span.end - span.start) / 2;
    size_t count = PARTITION_POINT(i, info->ranges.count, info->ranges.items[i].start <= address);
    const struct unit_range *range = count ? &info->ranges.items[count - 1] : NULL;
    return range && address < range->end ? &info->units.items[range->unit] : NULL;
}

static void read_lines(struct debug_info *info, struct unit *unit)
{
    if (unit->has_read_lines)
        return;
    unit->has_read_lines = true;
    info->units_read++;
    if (info->dw->dwarf_getsrclines(&unit->root, &unit->lines, &unit->line_count) != 0)
        unit->line_count = 0;
}

static int compare_definitions(const void *first, const void *second)
{
    const struct definition *a = first, *b = second;
    return ASCENDING(a->address, b->address);
}

/* Compilers define functions at the top of a unit, or inside its namespaces. */
static void read_definitions(const struct libdw *dw, struct unit *unit)
{
    if (unit->has_read_definitions)
        return;
    unit->has_read_definitions = true;
    Dwarf_Die path[MAX_SCOPE_DEPTH];
    size_t depth = dw->dwarf_child(&unit->root, &path[0]) == 0;
    while (depth) {
        Dwarf_Die *entry = &path[depth - 1];
        struct definition found = {.entry = *entry};
        int tag = dw->dwarf_tag(entry);
        if (tag == DW_TAG_subprogram && dw->dwarf_lowpc(entry, &found.address) == 0 &&
            !ARRAY_PUSH(&unit->definitions, found))
            break;
        if (tag == DW_TAG_namespace && depth < MAX_SCOPE_DEPTH &&
            dw->dwarf_child(entry, &path[depth]) == 0)
            depth++;
        else
            while (depth && dw->dwarf_siblingof(&path[depth - 1], &path[depth - 1]) != 0)
                depth--;
    }
    ARRAY_SORT(&unit->definitions, compare_definitions);
}

static int compare_span_to_definition(const void *key, const void *item)
{
    const struct span *span = key;
    Dwarf_Addr address = ((const struct definition *)item)->address;
    return (span->start > address) - (span->end <= address);
}

struct row {
    Dwarf_Line *line;
    Dwarf_Addr address;
    bool ends_sequence;
};

static struct row row_at(const struct libdw *dw, const struct unit *unit, size_t index)
{
    struct row row = {.line = dw->dwarf_onesrcline(unit->lines, index)};
    dw->dwarf_lineaddr(row.line, &row.address);
    dw->dwarf_lineendsequence(row.line, &row.ends_sequence);
    return row;
}

static size_t count_rows_below(const struct libdw *dw, const struct unit *unit, Dwarf_Addr address)
{
    return PARTITION_POINT(i, unit->line_count, row_at(dw, unit, i).address < address);
}

static Dwarf_Line *find_line(const struct libdw *dw, const struct unit *unit, struct span span,
                             uint32_t address)
{
    size_t count = count_rows_below(dw, unit, (Dwarf_Addr)address + 1);
    if (!count)
        return NULL;
    struct row row = row_at(dw, unit, count - 1);
    return row.ends_sequence || row.address < span.start ? NULL : row.line;
}

/* For a function without a definition. The end of the one before may share its address. */
static Dwarf_Line *find_first_line(const struct libdw *dw, const struct unit *unit,
                                   struct span span)
{
    for (size_t i = count_rows_below(dw, unit, span.start); i < unit->line_count; i++) {
        struct row row = row_at(dw, unit, i);
        if (row.address >= span.end)
            break;
        if (!row.ends_sequence)
            return row.line;
    }
    return NULL;
}

static char *printable_path(const struct libdw *dw, struct unit *unit, const char *name)
{
    Dwarf_Attribute attribute;
    const char *directory =
        dw->dwarf_formstring(dw->dwarf_attr(&unit->root, DW_AT_comp_dir, &attribute));
    if (strnlen(name, MAX_PATH_BYTES) == MAX_PATH_BYTES ||
        (directory && strnlen(directory, MAX_PATH_BYTES) == MAX_PATH_BYTES))
        return NULL;
    if (name[0] == '/' || !directory || directory[0] != '/')
        return text_printable(name, strlen(name));
    char *joined;
    if (asprintf(&joined, "%s/%s", directory, strncmp(name, "./", 2) == 0 ? name + 2 : name) < 0)
        return NULL;
    char *path = text_printable(joined, strlen(joined));
    free(joined);
    return path;
}

static const char *file_of(struct debug_info *info, struct unit *unit, const char *name)
{
    struct source_file *file =
        name ? set_add(&info->files, (const void *)&name, sizeof(name), sizeof(*file)) : NULL;
    if (file && !file->path)
        file->path = printable_path(info->dw, unit, name);
    return file ? file->path : NULL;
}

/* DWARF 5 numbers files from 0, which dwarf_decl_file takes for "none" in libdw 0.188. */
static const char *declaring_file(const struct libdw *dw, Dwarf_Die *entry)
{
    Dwarf_Attribute attribute;
    Dwarf_Word index;
    Dwarf_Die root;
    Dwarf_Half version;
    Dwarf_Files *files;
    if (dw->dwarf_formudata(dw->dwarf_attr_integrate(entry, DW_AT_decl_file, &attribute), &index) ||
        !dw->dwarf_cu_die(attribute.cu, &root, &version, NULL, NULL, NULL, NULL, NULL) ||
        (index == 0 && version < 5) || dw->dwarf_getsrcfiles(&root, &files, NULL))
        return NULL;
    return dw->dwarf_filesrc(files, index, NULL, NULL);
}

/* Better than the function's first row, which after wasm-opt is often that of an inlined callee. */
static tapvm_source locate_definition(struct debug_info *info, struct unit *unit, struct span span)
{
    read_definitions(info->dw, unit);
    struct definition *found = NULL;
    if (unit->definitions.count)
        found = bsearch(&span, unit->definitions.items, unit->definitions.count, sizeof(*found),
                        compare_span_to_definition);
    int line;
    if (!found || info->dw->dwarf_decl_line(&found->entry, &line) != 0)
        return (tapvm_source){0};
    return (tapvm_source){file_of(info, unit, declaring_file(info->dw, &found->entry)),
                          (uint32_t)line, 0};
}

static tapvm_source locate(const struct wasm_module *module, uint32_t function, uint32_t offset)
{
    struct debug_info *info = module->debug_info;
    struct span span = span_of(module, function);
    struct unit *unit = find_unit(module, span);
    if (!unit)
        return (tapvm_source){0};
    read_lines(info, unit);
    if (offset == TAPVM_WHOLE_FUNCTION) {
        tapvm_source definition = locate_definition(info, unit, span);
        if (definition.file)
            return definition;
    }
    Dwarf_Line *line = offset == TAPVM_WHOLE_FUNCTION
                           ? find_first_line(info->dw, unit, span)
                           : find_line(info->dw, unit, span, offset - module->code_section);
    const char *file = line ? file_of(info, unit, info->dw->dwarf_linesrc(line, NULL, NULL)) : NULL;
    if (!file)
        return (tapvm_source){0};
    int number = 0, column = 0;
    info->dw->dwarf_lineno(line, &number);
    info->dw->dwarf_linecol(line, &column);
    return (tapvm_source){file, (uint32_t)number, number ? (uint32_t)column : 0};
}

struct question {
    void (*answer)(struct question *question);
    const struct wasm_module *module;
    uint32_t function, offset;
    tapvm_source source;
    const char *language;
};

static void answer_under_lock(void *data)
{
    struct question *question = data;
    struct debug_info *info = question->module->debug_info;
    jmp_buf landing;
    pthread_mutex_lock(&info->lock);
    out_of_memory = &landing;
    if (setjmp(landing))
        info->is_spoilt = true;
    else if (!info->is_spoilt)
        question->answer(question);
    out_of_memory = NULL;
    pthread_mutex_unlock(&info->lock);
}

/* The one way into libdw, which takes more than 128 KiB of stack to read a line table. */
static void ask(void (*answer)(struct question *), struct question *question)
{
    question->answer = answer;
    if (!question->module->debug_info->has_nothing_to_read)
        call_on_large_stack(answer_under_lock, question);
}

static void answer_source(struct question *question)
{
    question->source = locate(question->module, question->function, question->offset);
}

tapvm_source wasm_source(const struct wasm_module *module, uint32_t function, uint32_t offset)
{
    struct question question = {.module = module, .function = function, .offset = offset};
    ask(answer_source, &question);
    return question.source;
}

static void answer_language(struct question *question)
{
    const struct unit *unit =
        find_unit(question->module, span_of(question->module, question->function));
    question->language = unit ? unit->language : NULL;
}

const char *wasm_function_language(const struct wasm_module *module, uint32_t function)
{
    struct question question = {.module = module, .function = function};
    ask(answer_language, &question);
    return question.language;
}

tapvm_error *wasm_check_sources(const struct wasm_module *module)
{
    if (has_dwarf(module) && !libdw_open())
        return tapvm_error_new(TAPVM_ERROR_UNSUPPORTED, "source lines need " LIBDW_FILE
                                                        "; install elfutils (Debian: libdw1)");
    return NULL;
}

static void read_all_units(struct question *question)
{
    struct debug_info *info = question->module->debug_info;
    index_units(question->module, info);
    for (size_t i = 0; info->dw && !info->is_spoilt && i < info->units.count; i++) {
        read_lines(info, &info->units.items[i]);
        read_definitions(info->dw, &info->units.items[i]);
    }
}

void wasm_read_sources(const struct wasm_module *module)
{
    ask(read_all_units, &(struct question){.module = module});
}

uint32_t wasm_source_units_read(const struct wasm_module *module)
{
    pthread_mutex_lock(&module->debug_info->lock);
    uint32_t count = module->debug_info->units_read;
    pthread_mutex_unlock(&module->debug_info->lock);
    return count;
}

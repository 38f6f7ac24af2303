/*
 * Source positions and languages from DWARF, whose addresses count from the code section's
 * contents. The first question indexes the compilation units; a unit's lines wait for one about it.
 * https://yurydelendik.github.io/webassembly-dwarf/
 */
#include "vm/symbols/debug_info.h"

#include <dwarf.h>
#include <search.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "probes/base/array.h"
#include "probes/base/text.h"
#include "vm/module/section.h"
#include "vm/symbols/debug_cost.h"
#include "vm/symbols/debug_image.h"
#include "vm/symbols/libdw.h"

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
    const struct wasm_module *module, *container;
    bool is_indexed;
    bool is_spoilt; /* libdw ran out of memory halfway, or would take too much */
    const struct libdw *dw;
    char *image;
    Elf *elf;
    Dwarf *dwarf;
    ARRAY(struct unit) units;
    ARRAY(struct unit_range) ranges; /* in order of start */
    void *files;                     /* a tsearch tree of source_file */
    uint32_t units_read;
};

static void free_file(void *file)
{
    free(((struct source_file *)file)->path);
    free(file);
}

static void close_dwarf(void *tables)
{
    struct debug_info *info = tables;
    if (info->dw) {
        info->dw->dwarf_end(info->dwarf);
        info->dw->elf_end(info->elf);
    }
    tdestroy(info->files, free_file);
    free(info->image);
    for (size_t i = 0; i < info->units.count; i++)
        free(info->units.items[i].definitions.items);
    free(info->units.items);
    free(info->ranges.items);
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
    uint32_t a = ((const struct unit_range *)first)->start;
    uint32_t b = ((const struct unit_range *)second)->start;
    return (a > b) - (a < b);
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

static void index_units(struct debug_info *info)
{
    const struct wasm_module *module = info->container;
    if (info->is_indexed)
        return;
    info->is_indexed = true;
    info->dw = libdw_open();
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
                          !add_unit(info, &root, info->module->bytes.size, &budget);
    if (info->ranges.count)
        qsort(info->ranges.items, info->ranges.count, sizeof(struct unit_range), compare_ranges);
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
static struct unit *find_unit(struct debug_info *info, struct span span)
{
    index_units(info);
    if (!info->dw || info->is_spoilt)
        return NULL;
    uint32_t address = span.start + (span.end - span.start) / 2;
    size_t low = 0, high = info->ranges.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (info->ranges.items[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    const struct unit_range *range = low ? &info->ranges.items[low - 1] : NULL;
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
    Dwarf_Addr a = ((const struct definition *)first)->address;
    Dwarf_Addr b = ((const struct definition *)second)->address;
    return (a > b) - (a < b);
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
    if (unit->definitions.count)
        qsort(unit->definitions.items, unit->definitions.count, sizeof(struct definition),
              compare_definitions);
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
    size_t low = 0, high = unit->line_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (row_at(dw, unit, middle).address < address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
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

static int compare_files(const void *first, const void *second)
{
    uintptr_t a = (uintptr_t)((const struct source_file *)first)->key;
    uintptr_t b = (uintptr_t)((const struct source_file *)second)->key;
    return (a > b) - (a < b);
}

static const char *file_of(struct debug_info *info, struct unit *unit, const char *name)
{
    struct source_file wanted = {.key = name};
    struct source_file **known = tfind(&wanted, &info->files, compare_files);
    if (known)
        return (*known)->path;
    struct source_file *file = wanted.key ? malloc(sizeof(*file)) : NULL;
    if (!file)
        return NULL;
    *file = (struct source_file){wanted.key, printable_path(info->dw, unit, wanted.key)};
    if (file->path && tsearch(file, &info->files, compare_files))
        return file->path;
    free_file(file);
    return NULL;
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

static tapvm_source locate(struct debug_info *info, uint32_t function, uint32_t offset)
{
    const struct wasm_module *module = info->module;
    struct span span = span_of(module, function);
    struct unit *unit = find_unit(info, span);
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

tapvm_error *wasm_check_sources(const struct wasm_module *module)
{
    if (has_dwarf(module) && !libdw_open())
        return tapvm_error_new(TAPVM_ERROR_UNSUPPORTED, "source lines need " LIBDW_FILE
                                                        "; install elfutils (Debian: libdw1)");
    return NULL;
}

struct question {
    uint32_t function, offset;
    tapvm_source source;
    const char *language;
};

/* The one way into libdw. */
static void ask(struct debug_info *info, void (*answer)(struct debug_info *, struct question *),
                struct question *question)
{
    jmp_buf landing;
    out_of_memory = &landing;
    if (setjmp(landing))
        info->is_spoilt = true;
    else if (!info->is_spoilt)
        answer(info, question);
    out_of_memory = NULL;
}

static void answer_source(struct debug_info *info, struct question *question)
{
    question->source = locate(info, question->function, question->offset);
}

static tapvm_source provide_source(void *tables, uint32_t function, uint32_t offset)
{
    struct question question = {.function = function, .offset = offset};
    ask(tables, answer_source, &question);
    return question.source;
}

static void answer_language(struct debug_info *info, struct question *question)
{
    const struct unit *unit = find_unit(info, span_of(info->module, question->function));
    question->language = unit ? unit->language : NULL;
}

static const char *provide_language(void *tables, uint32_t function)
{
    struct question question = {.function = function};
    ask(tables, answer_language, &question);
    return question.language;
}

static void read_all_units(struct debug_info *info, struct question *question)
{
    (void)question;
    index_units(info);
    for (size_t i = 0; info->dw && !info->is_spoilt && i < info->units.count; i++) {
        read_lines(info, &info->units.items[i]);
        read_definitions(info->dw, &info->units.items[i]);
    }
}

static void read_all(void *tables)
{
    ask(tables, read_all_units, NULL);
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

uint32_t wasm_source_units_read(const struct wasm_module *module)
{
    const struct debug_info *info = wasm_provider_tables(module, &dwarf_provider);
    return info ? info->units_read : 0;
}

const struct source_provider dwarf_provider = {
    .open = open_dwarf,
    .close = close_dwarf,
    .locate = provide_source,
    .language = provide_language,
    .read_all = read_all,
};

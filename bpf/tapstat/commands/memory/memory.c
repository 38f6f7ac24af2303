/* tapstat memory: each module's size and limit, what made it grow, and its GC heap. */
#include "bpf/tapstat/commands/memory/memory_report.h"
#include "bpf/tapstat/kernel/log2_histogram.h"
#include "bpf/tapstat/session/losses.h"
#include "bpf/tapstat/session/session.h"
#include "bpf/tapstat/target/module_copies.h"
#include "probes/base/error.h"
#include "probes/base/hash.h"
#include "probes/base/intern.h"
#include "probes/command/message.h"

#include "memory.skel.h"

#include <string.h>

#define MAX_KEYS (1 << 16)

/* Allocators and the containers above them: those of wasi-libc, libc++, Rust and Go. */
#define ALLOCATORS                                                                                 \
    "=sbrk,=sys_alloc,=malloc,=calloc,=realloc,=aligned_alloc,=posix_memalign,=strdup,=strndup,"   \
    "=internal_memalign,=dlmalloc,=dlcalloc,=dlrealloc,=dlmemalign,=dlposix_memalign,"             \
    "operator new*,std::*,void std::*,"                                                            \
    "__rust_*,__rdl_*,__rg_*,dlmalloc::*,alloc::*,<alloc::*,core::*,<core::*,<std::*,"             \
    "<T as alloc::*,hashbrown::*,"                                                                 \
    "runtime.*,=wasm_pc_f_loop,_rt0_*"
/* Inlined templates and generics of those libraries have names that start with any type. */
#define LIBRARY_FILES "/c++/v1/,/library/core/src/,/library/alloc/src/,/library/std/src/,/hashbrown"

struct memory {
    struct filter *skip;
    uint64_t top;

    struct session *session;
    struct memory_bpf *bpf;
    struct filter *allocators, *library_files;
    struct growth_counts reported_spill;
    bool has_too_many_modules;
    struct memory_report report;
};

static tapvm_error *add_size(void *state, const void *key_bytes, const void *size)
{
    struct memory *memory = state;
    const struct memory_key *key = key_bytes;
    const char *module =
        sent_names_find(memory->session->names, &key->process, NAME_MODULE, key->id);
    if (!report_filter_passes_module(&memory->session->filter, module))
        return NULL;
    struct row_key row_key = {.pid = key->process.pid, .id = key->id, .module = module};
    if (rows_are_full_for(&memory->report.modules, &row_key, MAX_KEYS)) {
        memory->has_too_many_modules = true;
        return NULL;
    }
    struct module_row *row = rows_find_or_add(&memory->report.modules, &row_key, sizeof *row);
    if (!row)
        return error_out_of_memory();
    const struct module_size *latest = size;
    memory->session->has_observed |= latest->instances > 0;
    if (latest->instances > 0 || row->size.instances == 0)
        row->size = *latest;
    return NULL;
}

/* The report's own copy, which outlasts the process. NULL without memory. */
static const char *keep_name(struct memory *memory, const struct process_key *process,
                             enum name_kind kind, uint64_t id)
{
    return intern(&memory->report.names,
                  sent_names_find(memory->session->names, process, kind, id));
}

/* The probe has the innermost line only; inlined calls come from our copy of the module. */
static void add_sources(struct memory *memory, pid_t pid, struct frame_name *frame)
{
    const struct wasm_module *module =
        module_copies_find(memory->session->copies, pid, frame->place.id);
    if (!module)
        return;
    struct source_frame sources[SOURCE_MAX_FRAMES];
    size_t count = wasm_source_frames(module, (uint32_t)frame->place.id, frame->place.offset,
                                      sources, COUNT_OF(sources));
    struct set *texts = &memory->report.inlined;
    const char *file = sources[0].file ? intern_reply_text(texts, sources[0].file) : NULL;
    if (file) {
        frame->file = file;
        frame->line = sources[0].line;
    }
    /* A wrapper of Go's gives way to the function that it has inlined. */
    const char *source_name =
        frame->source_name ? intern_reply_text(texts, sources[count - 1].function) : NULL;
    if (source_name)
        frame->source_name = source_name;
    frame_set_inlined(frame, texts, sources, count);
}

/* False without memory. */
static bool name_frame(struct memory *memory, const struct process_key *process,
                       const struct growth_frame *given, struct frame_name *frame)
{
    const char *source_name =
        sent_names_find_source_name(memory->session->names, process, given->function_id);
    *frame = (struct frame_name){
        .place = {.id = given->function_id, .offset = given->offset},
        .name = keep_name(memory, process, NAME_FUNCTION, given->function_id),
        .source_name = source_name ? intern(&memory->report.names, source_name) : NULL,
        .file = keep_name(memory, process, NAME_TEXT, given->file),
        .line = given->line,
    };
    add_sources(memory, (pid_t)process->pid, frame);
    return frame->name && frame->file;
}

static tapvm_error *keep_stack(struct memory *memory, const struct process_key *process,
                               const struct growth *growth, struct growth_row *row)
{
    row->frame_count = 0;
    for (size_t i = 0; i < growth->frame_count; i++)
        if (!name_frame(memory, process, &growth->frames[i], &row->frames[i]))
            return error_out_of_memory();
    row->frame_count = growth->frame_count;
    return NULL;
}

static bool is_allocator(const struct memory *memory, const char *name, const char *source_name)
{
    return filter_matches(memory->allocators, name) ||
           (memory->skip && filter_matches_function(memory->skip, name, source_name));
}

/* The innermost function that was inlined into the frame and is no allocator, or else its own. */
static size_t level_at_fault(const struct memory *memory, const struct frame_name *frame)
{
    size_t level = 0;
    for (; level + 1 < frame_depth(frame); level++) {
        struct source_frame source = frame_source(frame, level);
        if (!is_allocator(memory, source.function, NULL) &&
            !filter_matches(memory->library_files, source.file))
            break;
    }
    return level;
}

/* The innermost frame that is no allocator; the innermost of all if there is none. */
static size_t frame_at_fault(const struct memory *memory, const struct process_key *process,
                             const struct growth_frame *frames, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t id = frames[i].function_id;
        const char *name = sent_names_find(memory->session->names, process, NAME_FUNCTION, id);
        const char *source_name = sent_names_find_source_name(memory->session->names, process, id);
        if (!is_allocator(memory, name, source_name))
            return i;
    }
    return 0;
}

static struct growth_row *add_to_row(struct memory_report *report, const struct row_key *key,
                                     const struct growth_counts *counts)
{
    struct growth_row *row = rows_find_or_add(&report->growths, key, sizeof *row);
    struct growth_counts *sums[] = {&report->total, row ? &row->counts : NULL};
    for (size_t i = 0; row && i < COUNT_OF(sums); i++) {
        sums[i]->grown_bytes += counts->grown_bytes;
        sums[i]->grows += counts->grows;
        sums[i]->refused += counts->refused;
    }
    return row;
}

static tapvm_error *add_to_other(struct memory_report *report, const struct growth_counts *counts)
{
    return add_to_row(report, &(struct row_key){.name = OTHER_NAME}, counts)
               ? NULL
               : error_out_of_memory();
}

static tapvm_error *add_growth(void *state, const void *key_bytes, const void *value)
{
    struct memory *memory = state;
    struct sent_names *names = memory->session->names;
    const struct process_key *process = &((const struct memory_key *)key_bytes)->process;
    const struct growth *growth = value;
    if (growth->frame_count == 0)
        return NULL;
    size_t own_frame = frame_at_fault(memory, process, growth->frames, growth->frame_count);
    struct frame_name frame;
    if (!name_frame(memory, process, &growth->frames[own_frame], &frame))
        return error_out_of_memory();
    size_t own_level = level_at_fault(memory, &frame);
    struct row_key key = {
        .pid = process->pid,
        .id = frame.place.id,
        .name = frame.name,
        .source_name = frame.source_name,
        .caller = frame.inlined && own_level + 1 < frame.inlined_count
                      ? frame.inlined[own_level].function
                      : NULL,
        .module = sent_names_find(names, process, NAME_MODULE, MODULE_OF(frame.place.id))};
    if (!report_filter_passes(&memory->session->filter, key.name,
                              key.caller ? key.caller : key.source_name, key.module))
        return NULL;
    if (rows_are_full_for(&memory->report.growths, &key, MAX_KEYS)) {
        memory->session->has_too_many_rows = true;
        return add_to_other(&memory->report, &growth->counts);
    }
    struct growth_row *row = add_to_row(&memory->report, &key, &growth->counts);
    if (!row)
        return error_out_of_memory();
    if (row->frame_count > 0 && growth->counts.grown_bytes <= row->stack_bytes)
        return NULL;
    row->stack_bytes = growth->counts.grown_bytes;
    row->own_frame = own_frame;
    row->own_level = own_level;
    return keep_stack(memory, process, growth, row);
}

/* Sets `row` to NULL for a heap that is left out. */
static tapvm_error *find_heap(struct memory *memory, const struct memory_key *key,
                              struct heap_row **row)
{
    struct rows *heaps = &memory->report.heap.heaps;
    struct row_key row_key = {
        .pid = key->process.pid,
        .id = key->id,
        .module = sent_names_find(memory->session->names, &key->process, NAME_MODULE, key->id)};
    *row = NULL;
    if (!report_filter_passes_module(&memory->session->filter, row_key.module))
        return NULL;
    if (rows_are_full_for(heaps, &row_key, MAX_KEYS)) {
        memory->has_too_many_modules = true;
        return NULL;
    }
    *row = rows_find_or_add(heaps, &row_key, sizeof **row);
    return *row ? NULL : error_out_of_memory();
}

static tapvm_error *add_heap_size(void *state, const void *key, const void *size)
{
    struct heap_row *row;
    tapvm_error *error = find_heap(state, key, &row);
    if (row)
        row->size = *(const struct heap_size *)size;
    return error;
}

static tapvm_error *add_collections(void *state, const void *key, const void *value)
{
    const struct collections *collections = value;
    struct heap_row *row;
    tapvm_error *error = find_heap(state, key, &row);
    if (row) {
        log2_merge(&row->collections.pauses, &collections->pauses);
        row->collections.freed_bytes += collections->freed_bytes;
    }
    return error;
}

static void add_allocated(struct allocation_counts *sum, const struct allocation_counts *counts)
{
    sum->bytes += counts->bytes;
    sum->objects += counts->objects;
    sum->samples += counts->samples;
}

/* NULL without memory. */
static struct allocation_row *add_allocation_row(struct memory *memory, struct rows *rows,
                                                 struct row_key key,
                                                 const struct allocation_counts *counts)
{
    if (rows_are_full_for(rows, &key, MAX_KEYS)) {
        memory->session->has_too_many_rows = true;
        key = (struct row_key){.pid = key.pid, .name = OTHER_NAME, .module = OTHER_NAME};
    }
    struct allocation_row *row = rows_find_or_add(rows, &key, sizeof *row);
    if (row)
        add_allocated(&row->counts, counts);
    return row;
}

static tapvm_error *add_allocation(void *state, const void *key_bytes, const void *value)
{
    struct memory *memory = state;
    struct heap_report *heap = &memory->report.heap;
    struct sent_names *names = memory->session->names;
    const struct process_key *process = &((const struct memory_key *)key_bytes)->process;
    const struct allocation *allocation = value;
    if (allocation->counts.samples == 0)
        return NULL;
    size_t first = frame_at_fault(memory, process, allocation->frames, allocation->frame_count);
    const struct growth_frame *frames = &allocation->frames[first];
    size_t count = allocation->frame_count - first;
    struct row_key key = {.pid = process->pid,
                          .name = sent_names_find_text(names, process, allocation->type),
                          .module = sent_names_find_text(names, process, allocation->module)};
    if (!report_filter_passes(
            &memory->session->filter,
            count ? sent_names_find(names, process, NAME_FUNCTION, frames->function_id) : "",
            count ? sent_names_find_source_name(names, process, frames->function_id) : NULL,
            key.module))
        return NULL;
    add_allocated(&heap->total, &allocation->counts);
    if (!add_allocation_row(memory, &heap->types, key, &allocation->counts))
        return error_out_of_memory();
    key.id = hash_bytes_wide(frames, count * sizeof *frames);
    struct allocation_row *row =
        add_allocation_row(memory, &heap->stacks, key, &allocation->counts);
    if (!row)
        return error_out_of_memory();
    for (; row->key.id && row->frame_count < count; row->frame_count++)
        if (!name_frame(memory, process, &frames[row->frame_count], &row->frames[row->frame_count]))
            return error_out_of_memory();
    return NULL;
}

static tapvm_error *read_heaps(struct session *session, const struct memory_bpf *bpf)
{
    tapvm_error *error = session_read_sums(session, bpf->maps.heap_sizes, sizeof(struct memory_key),
                                           sizeof(struct heap_size), MAX_KEYS, add_heap_size);
    if (!error)
        error = session_read_sums(session, bpf->maps.heap_collections, sizeof(struct memory_key),
                                  sizeof(struct collections), MAX_KEYS, add_collections);
    return error ? error
                 : session_read_sums(session, bpf->maps.allocations, sizeof(struct memory_key),
                                     sizeof(struct allocation), MAX_KEYS, add_allocation);
}

static tapvm_error *start(struct session *session, void *state)
{
    struct memory *memory = state;
    memory->session = session;
    tapvm_error *error = filter_parse(ALLOCATORS, &memory->allocators);
    if (!error)
        error = filter_parse(LIBRARY_FILES, &memory->library_files);
    if (error)
        return error;
    module_copies_want_all(session->copies);
    static const char *const newer_probes[] = {"gc__state", "gc__done", "gc__allocation__stack",
                                               NULL};
    session->programs.optional_probes = newer_probes;
    memory->bpf = memory_bpf__open();
    error = memory->bpf ? session_load(session, memory->bpf->skeleton) : error_out_of_memory();
    if (!error)
        error = session_read_sums(session, memory->bpf->maps.sizes, sizeof(struct memory_key),
                                  sizeof(struct module_size), MAX_KEYS, add_size);
    if (!error)
        error = read_heaps(session, memory->bpf);
    return error ? error
                 : session_read_sums(session, memory->bpf->maps.growths, sizeof(struct memory_key),
                                     sizeof(struct growth), MAX_KEYS, add_growth);
}

static tapvm_error *add_spill(struct memory *memory)
{
    struct growth_counts now = memory->bpf->bss->spilled, then = memory->reported_spill;
    struct growth_counts counts = {now.grown_bytes - then.grown_bytes, now.grows - then.grows,
                                   now.refused - then.refused};
    memory->reported_spill = now;
    bool has_spill = counts.grown_bytes || counts.grows || counts.refused;
    losses_explain(memory->session,
                   &(struct loss_advice){.outcome = has_spill
                                                        ? "some growth is in " OTHER_NAME
                                                        : "sizes, collections or samples were lost",
                                         .max_keys = MAX_KEYS,
                                         .for_map = "use --interval"});
    return has_spill ? add_to_other(&memory->report, &counts) : NULL;
}

static tapvm_error *report(struct session *session, void *state, const struct window *window)
{
    struct memory *memory = state;
    session->has_observed |= session->filter.has_seen_any;
    report_filter_warn(&session->filter);
    if (memory->has_too_many_modules)
        message("warning: modules past the first %d are left out; use --interval", MAX_KEYS);
    memory->has_too_many_modules = false;
    tapvm_error *error = add_spill(memory);
    if (!error)
        error = memory_report_write(&memory->report, session->settings->format, memory->top, window,
                                    output_file(session->output));
    memory_report_clear(&memory->report);
    return error;
}

static void finish(void *state)
{
    struct memory *memory = state;
    memory_report_clear(&memory->report);
    filter_free(memory->allocators);
    filter_free(memory->library_files);
    memory_bpf__destroy(memory->bpf);
}

static const struct command_option options[] = {
    {"--skip", "FILTER", "more allocators, whose growth counts for their callers",
     INTO(option_filter, memory, skip)},
    {"--top", "N", "only the N largest functions, types and stacks",
     INTO(option_count, memory, top)},
    {0},
};

const struct command memory_command = {
    .name = "memory",
    .summary = "memory and GC heaps: limits, pauses, and what made them grow",
    .examples = "  tapstat memory -p 4242 -d 1m\n"
                "  tapstat memory --all -i 10s --format json\n"
                "  tapstat memory --skip xmalloc -- tapvm run app.wasm\n",
    .takes = TAKES_ANY_SCOPE | TAKES_FILTERS | TAKES_DURATION | TAKES_INTERVAL | TAKES_FORMAT |
             TAKES_SYMBOLS,
    .needs = OFFER_BIT(growth) | OFFER_BIT(sizes),
    .filtered = {.name = "growing function", .module = "module"},
    .options = options,
    .state_size = sizeof(struct memory),
    .start = start,
    .report = report,
    .finish = finish,
};

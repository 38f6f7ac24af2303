/* A run begins at a call's entry, waits in a note on that call, and ends at its return. */
#include "probes/live/engines/captures.h"

#include "probes/base/error.h"
#include "probes/base/hash.h"
#include "probes/base/json.h"
#include "probes/base/set.h"
#include "probes/core/guest_stack.h"
#include "probes/core/instrumenter_queries.h"
#include "probes/live/usdt/call_details.h"
#include "probes/live/usdt/events.h"
#include "probes/live/usdt/labels.h"
#include "probes/live/usdt/usdt_sites.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/param.h>

#define MOST_RESULTS 16

struct assignment {
    uint64_t id;
    const struct capture_program *program;
};

/* An open call may still need a program that has been replaced, so none is freed early. */
struct captures {
    struct capture_program common;
    bool is_assigned_only; /* a call that began before its function had a program is not shown */
    struct set programs;
    struct set assignments; /* under `assignments_lock` */
    atomic_bool has_assignments;
};

static pthread_rwlock_t assignments_lock = PTHREAD_RWLOCK_INITIALIZER;

tapvm_error *captures_new(json_t *program, struct captures **captures)
{
    *captures = calloc(1, sizeof **captures);
    if (!*captures)
        return error_out_of_memory();
    (*captures)->is_assigned_only = json_is_true(json_object_get(program, "assigned_only"));
    return capture_program_parse(program, &(*captures)->common);
}

void captures_free(struct captures *captures)
{
    if (!captures)
        return;
    set_clear(&captures->programs);
    set_clear(&captures->assignments);
    free(captures);
}

static bool assign(struct captures *captures, uint64_t id, const struct capture_program *program)
{
    pthread_rwlock_wrlock(&assignments_lock);
    struct assignment *assignment = set_add_within(&captures->assignments, MAX_CAPTURED_FUNCTIONS,
                                                   &id, sizeof id, sizeof *assignment);
    if (assignment)
        assignment->program = program;
    captures->has_assignments = true;
    pthread_rwlock_unlock(&assignments_lock);
    return assignment != NULL;
}

tapvm_error *captures_assign(struct captures *captures, json_t *program, const json_t *ids)
{
    struct capture_program parsed;
    tapvm_error *error = capture_program_parse(program, &parsed);
    if (error)
        return error;
    const struct capture_program *kept = set_add_within(&captures->programs, MAX_CAPTURE_PROGRAMS,
                                                        &parsed, sizeof parsed, sizeof parsed);
    for (size_t i = 0; kept && i < json_array_size(ids); i++) {
        if (!json_is_integer(json_array_get(ids, i)))
            return usage_error("'functions' is not a list of ids");
        if (!assign(captures, (uint64_t)json_integer_value(json_array_get(ids, i)), kept))
            kept = NULL;
    }
    return kept ? NULL
                : tapvm_error_new(TAPVM_ERROR_LIMIT,
                                  "a selection has room for %d capture programs and %d functions; "
                                  "narrow its filter",
                                  MAX_CAPTURE_PROGRAMS, MAX_CAPTURED_FUNCTIONS);
}

static const struct capture_program *program_for(const struct captures *captures, uint64_t id)
{
    if (!captures->has_assignments)
        return &captures->common;
    pthread_rwlock_rdlock(&assignments_lock);
    const struct assignment *assignment = set_find(&captures->assignments, &id, sizeof id);
    const struct capture_program *program = assignment ? assignment->program : &captures->common;
    pthread_rwlock_unlock(&assignments_lock);
    return program;
}

bool call_entry_read(struct call_entry *entry, const tapvm_frame *frame)
{
    entry->source = call_source(frame, false, entry->arguments, COUNT_OF(entry->arguments));
    entry->source.places = entry->places;
    return entry->source.guest.stack != NULL;
}

void call_entry_read_stack(struct call_entry *entry, const tapvm_frame *frame)
{
    struct capture_source *source = &entry->source;
    source->place_count =
        stack_read_places(runtime_of_frame(frame)->read_stack, source->guest.stack, entry->places,
                          COUNT_OF(entry->places), &source->is_stack_cut);
}

void captures_enter(const struct captures *captures, const tapvm_frame *frame)
{
    if (!runtime_of_frame(frame)->view_call)
        return;
    const struct capture_program *program =
        program_for(captures, tapvm_function_id(tapvm_frame_function(frame)));
    if (captures->is_assigned_only && program == &captures->common)
        return;
    struct call_entry entry;
    call_entry_read(&entry, frame);
    if (program->wants_stack)
        call_entry_read_stack(&entry, frame);

    struct capture capture;
    capture_begin(&capture, program, &entry.source);
    void *note = call_add_note(frame, captures, capture_saved_size(&capture));
    if (note)
        capture_save(&capture, note);
}

void captures_return(const struct captures *captures, const tapvm_frame *frame, bool unwound,
                     uint64_t duration_ns, uint64_t selection)
{
    const void *note = call_find_note(frame, captures);
    if (!note && captures->is_assigned_only)
        return;
    tapvm_value results[MOST_RESULTS];
    struct capture_source exit = {0};
    struct capture capture;
    if (note)
        capture_restore(&capture, note);
    else
        capture_begin(&capture, &captures->common, &exit);
    if (note && !unwound)
        exit = call_source(frame, true, results, COUNT_OF(results));

    const struct tapvm_usdt_function *label = label_of(tapvm_frame_function(frame));
    usdt_fire_captured__function__return(label->short_name, label->id, tapvm_frame_depth(frame),
                                         unwound, duration_ns,
                                         capture_end(&capture, unwound ? NULL : &exit, selection));
}

/* A selection of host calls has no functions, so an import's names can stand in for an id. */
static uint64_t import_id(const char *module, const char *name)
{
    return hash_bytes_wide(module, strlen(module)) * 3 + hash_bytes_wide(name, strlen(name));
}

static tapvm_error *assign_imports(struct captures *captures, json_t *program, json_t *imports)
{
    json_t *ids = json_array();
    for (size_t i = 0; i < json_array_size(imports); i++) {
        const char *module, *name;
        if (json_unpack(json_array_get(imports, i), "[ss!]", &module, &name) != 0) {
            json_decref(ids);
            return usage_error("an import is not [module, name]");
        }
        ids = with_item(ids, json_integer((json_int_t)import_id(module, name)));
    }
    tapvm_error *error = ids ? captures_assign(captures, program, ids) : error_out_of_memory();
    json_decref(ids);
    return error;
}

tapvm_error *captures_assign_imports(struct captures *captures, json_t *programs)
{
    tapvm_error *error = NULL;
    for (size_t i = 0; !error && i < json_array_size(programs); i++) {
        json_t *item = json_array_get(programs, i);
        error = assign_imports(captures, json_object_get(item, "program"),
                               json_object_get(item, "imports"));
    }
    return error;
}

static const tapvm_runtime *lifter_of(const tapvm_hostcall *call)
{
    const tapvm_runtime *runtime = hostcall_runtime(call);
    const void *frame = hostcall_guest(call).host_frame;
    return runtime->lift_value && frame &&
                   runtime->lift_value(frame, TAPVM_LIFTED_RESULT, NULL, NULL)
               ? runtime
               : NULL;
}

void captures_enter_host(const struct captures *captures, const tapvm_hostcall *call)
{
    const struct capture_program *program =
        program_for(captures, import_id(call->module, call->name));
    tapvm_place places[TAPVM_USDT_MAX_PLACES];
    struct capture_source entry = {.guest = hostcall_guest(call),
                                   .values = call->arguments,
                                   .value_count = call->argument_count,
                                   .lifter = lifter_of(call),
                                   .places = places};
    if (program->wants_stack)
        entry.place_count = stack_read_places(hostcall_runtime(call)->read_stack, entry.guest.stack,
                                              places, COUNT_OF(places), &entry.is_stack_cut);
    struct capture capture;
    capture_begin(&capture, program, &entry);
    void *note = hostcall_add_note(call, captures, capture_saved_size(&capture));
    if (note)
        capture_save(&capture, note);
}

void captures_return_from_host(const struct captures *captures, const tapvm_hostcall *call,
                               uint64_t selection)
{
    const void *note = hostcall_find_note(call, captures);
    struct capture capture;
    if (note)
        capture_restore(&capture, note);
    else
        capture_begin(&capture, &captures->common, &(struct capture_source){0});
    struct capture_source exit = {.guest = hostcall_guest(call),
                                  .values = call->results,
                                  .value_count = call->result_count,
                                  .lifter = lifter_of(call)};
    usdt_fire_captured__hostcall__return(
        call->name, call->module, label_of(call->caller)->short_name, hostcall_result(call),
        call->duration_ns, capture_end(&capture, call->error ? NULL : &exit, selection));
}

void captures_after_fork_in_child(void)
{
    pthread_rwlock_init(&assignments_lock, NULL);
}

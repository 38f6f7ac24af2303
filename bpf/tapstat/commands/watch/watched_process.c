/* Asks the VM for its memories, and shares the CPU's few breakpoints among them. */
#include "bpf/tapstat/commands/watch/watched_process.h"

#include "bpf/tapstat/target/module_copies.h"
#include "probes/base/error.h"

#include <sys/param.h>

static uint64_t number_in(const json_t *object, const char *key)
{
    return (uint64_t)json_integer_value(json_object_get(object, key));
}

static void drop(struct watched_process *watched, struct watched_range *range)
{
    if (range->breakpoints.start)
        breakpoints_clear(&range->breakpoints, watched->watching->bpf,
                          watched->target->process->pid);
}

void watched_process_clear(struct watched_process *watched)
{
    for (size_t i = 0; i < MAX_BREAKPOINTS; i++)
        drop(watched, &watched->ranges[i]);
}

const struct watched_range *watched_process_range(const struct watched_process *watched,
                                                  uint64_t number)
{
    for (size_t i = 0; i < MAX_BREAKPOINTS; i++)
        if (watched->ranges[i].number == number)
            return &watched->ranges[i];
    return NULL;
}

static void drop_ended(struct watched_process *watched, const json_t *memories)
{
    for (size_t i = 0; i < MAX_BREAKPOINTS; i++) {
        struct watched_range *range = &watched->ranges[i];
        bool is_listed = false;
        for (size_t k = 0; k < json_array_size(memories); k++)
            is_listed |= number_in(json_array_get(memories, k), "address") + range->guest.address ==
                         range->breakpoints.start;
        if (!is_listed)
            drop(watched, range);
    }
}

static tapvm_error *add_range(struct watched_process *watched, const struct subject *subject,
                              struct guest_range guest, const json_t *memory)
{
    uint64_t start = number_in(memory, "address") + guest.address;
    uint32_t needed = breakpoints_needed(start, guest.bytes);
    struct watched_range *unused = NULL;
    for (size_t i = 0; i < MAX_BREAKPOINTS; i++) {
        struct watched_range *range = &watched->ranges[i];
        const struct breakpoints *set = &range->breakpoints;
        if (!set->start)
            unused = range;
        else if (set->start == start && range->subject == subject)
            return NULL;
        else if (set->start < start + guest.bytes && start < set->start + set->bytes)
            return usage_error("%s overlaps %s", subject->text, range->subject->text);
        needed += breakpoints_needed(set->start, set->bytes);
    }
    if (!unused || needed > MAX_BREAKPOINTS)
        return tapvm_error_new(
            TAPVM_ERROR_LIMIT,
            "the CPU has %d breakpoints, and each instance takes one for every %d "
            "aligned bytes; watch less, or choose instances with --module-filter",
            MAX_BREAKPOINTS, MAX_BREAKPOINT_BYTES);
    *unused = (struct watched_range){
        ++watched->watching->range_count, subject, guest, {.start = start, .bytes = guest.bytes}};
    uint64_t size = number_in(memory, "bytes");
    tapvm_error *error = breakpoints_set(
        &unused->breakpoints, watched->watching->bpf, watched->target->process, unused->number,
        size > guest.address ? MIN(size - guest.address, guest.bytes) : 0);
    if (error)
        drop(watched, unused);
    return error;
}

static tapvm_error *add_memory(struct watched_process *watched, const json_t *memory)
{
    struct session *session = watched->watching->session;
    subject_array *subjects = &watched->watching->subjects;
    pid_t pid = watched->target->process->pid;
    uint64_t first_id = number_in(memory, "first_id");
    struct memory_choice choice = watched->watching->memory;
    uint64_t largest_bytes = number_in(memory, "largest_bytes") ?: UINT64_C(1) << 32; /* older VM */
    if (session->settings->module_filter &&
        !report_filter_passes_module(&session->filter,
                                     module_copies_name(session->copies, pid, first_id)))
        return NULL;
    tapvm_error *error = NULL;
    for (size_t i = 0; !error && i < subjects->count; i++) {
        struct subject *subject = &subjects->items[i];
        const struct wasm_module *module =
            subject->variable ? module_copies_find(session->copies, pid, first_id) : NULL;
        struct guest_range guest;
        tapvm_error *absence = subject_locate(subject, module, &guest);
        if (!absence && choice.is_given && number_in(memory, "index") != choice.index)
            absence = usage_error("the module has no memory %u", choice.index);
        if (!absence && guest.address + guest.bytes > largest_bytes)
            absence = usage_error("a 32-bit memory ends at 4 GiB");
        if (absence) {
            tapvm_error_free(subject->absence);
            subject->absence = error_prefix(absence, "cannot watch %s", subject->text);
        } else {
            subject->was_found = true;
            error = add_range(watched, subject, guest, memory);
        }
    }
    return error;
}

tapvm_error *watched_process_update(struct watched_process *watched)
{
    struct memory_choice choice = watched->watching->memory;
    json_t *reply, *request = json_pack("{si}", "index", choice.is_given ? (int)choice.index : -1);
    if (!request)
        return error_out_of_memory();
    tapvm_error *error = process_call(watched->target->process, "memories", request, &reply);
    if (error)
        return error;
    const json_t *memories = json_object_get(reply, "memories");
    drop_ended(watched, memories);
    for (size_t i = 0; !error && i < json_array_size(memories); i++)
        error = add_memory(watched, json_array_get(memories, i));
    if (!error && json_object_get(reply, "next"))
        error = tapvm_error_new(TAPVM_ERROR_LIMIT, "it has more than %zu instances",
                                json_array_size(memories));
    json_decref(reply);
    return error;
}

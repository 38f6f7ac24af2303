/* Gives each event to its guest, and works out each guest's state once a sample. */
#include "bpf/tapstat/commands/serve/activity.h"

#include "bpf/tapstat/os/procfs.h"
#include "probes/base/clock.h"
#include "probes/base/text.h"

/* A VM sends ten batches a second, but on a busy host it may miss a second or two. */
#define SILENT_SAMPLES 3
/* How long a process may wait for a scan to find it. */
#define UNSCANNED_SAMPLES 5
/* A failure this close to a guest's end is why it ended. */
#define FATAL_SAMPLES 2

void activity_init(struct activity *activity, const struct session *session, uint64_t time_ns)
{
    *activity = (struct activity){.guests.session = session, .sample_start_ns = time_ns};
}

void activity_free(struct activity *activity)
{
    guests_free(&activity->guests);
    recent_ends_free(&activity->ends);
}

static struct guest *guest_of(struct activity *activity, const struct origin *origin)
{
    struct guest *guest = guests_find(&activity->guests, origin);
    if (guest)
        guest->last_sample = activity->guests.sample;
    else
        activity->guests.unranked_count++;
    return guest;
}

void activity_add(struct activity *activity, const struct origin *origin, enum figure figure,
                  uint64_t count)
{
    struct guest *guest = guest_of(activity, origin);
    if (guest)
        guest->figures[figure] += count;
}

void activity_add_opcode(struct activity *activity, const struct origin *origin, const char *opcode,
                         uint32_t tier, uint64_t instructions)
{
    struct guest *guest = guest_of(activity, origin);
    if (!guest)
        return;
    guest->figures[FIGURE_INTERPRETED + tier] += instructions;
    guests_rank(&activity->guests, &guest->rankings[RANKED_OPCODES], LABELS(opcode), tier,
                &(struct tally){.amount = instructions});
}

void activity_add_function(struct activity *activity, const struct origin *origin,
                           struct row_key names, uint32_t tier, const struct tally *tally)
{
    struct guest *guest = guest_of(activity, origin);
    if (guest)
        guests_rank(&activity->guests, &guest->rankings[RANKED_FUNCTIONS], names, tier, tally);
}

void activity_add_allocation(struct activity *activity, const struct origin *origin,
                             const char *type, uint64_t bytes)
{
    struct guest *guest = guest_of(activity, origin);
    if (!guest)
        return;
    guest->figures[FIGURE_ALLOCATED_BYTES] += bytes;
    guests_rank(&activity->guests, &guest->rankings[RANKED_TYPES], LABELS(type), 0,
                &(struct tally){.amount = bytes});
}

static void note_failure(struct guest *guest, const char *cause, int code)
{
    if (code != 0)
        snprintf(guest->failure, sizeof guest->failure, "exit %d", code);
    else
        snprintf(guest->failure, sizeof guest->failure, "%.*s",
                 (int)text_fitting_size(cause, sizeof guest->failure - 1), cause);
    guest->failure_sample = guest->last_sample;
}

void activity_add_traps(struct activity *activity, const struct origin *origin, const char *reason,
                        uint64_t count)
{
    struct guest *guest = guest_of(activity, origin);
    if (!guest)
        return;
    guest->figures[FIGURE_TRAPS] += count;
    note_failure(guest, "trap", 0);
    if (!guest->sends_backtraces)
        recent_ends_add(&activity->ends, guest, "trap", reason, NULL, count);
}

void activity_add_end(struct activity *activity, const struct origin *origin, const char *cause,
                      const char *message, const struct end_record *record)
{
    struct guest *guest = guest_of(activity, origin);
    if (!guest)
        return;
    guest->sends_backtraces = true;
    note_failure(guest, cause, (int)record->code);
    recent_ends_add(&activity->ends, guest, cause, message, record->backtrace, 1);
}

static void take_sizes(struct guest *guest)
{
    memcpy(&guest->figures[FIRST_SIZE], guest->batch_sizes, sizeof guest->batch_sizes);
}

void activity_add_state(struct activity *activity, const struct origin *origin, const struct vm *vm,
                        const struct state_record *record)
{
    struct guest *guest = guests_find(&activity->guests, origin);
    if (guest && !guest->key.pid)
        guest = guests_find_rest(&activity->guests, origin->process.pid);
    if (!guest)
        return;
    if (guest->batch != vm->batch_count + 1) {
        take_sizes(guest);
        memset(guest->batch_sizes, 0, sizeof guest->batch_sizes);
        guest->batch = vm->batch_count + 1;
    }
    guest->batch_sizes[FIGURE_MEMORY_BYTES - FIRST_SIZE] += record->memory_bytes;
    guest->batch_sizes[FIGURE_LIMIT_BYTES - FIRST_SIZE] += record->limit_bytes;
    guest->batch_sizes[FIGURE_CODE_BYTES - FIRST_SIZE] += record->code_bytes;
    guest->batch_sizes[FIGURE_HEAP_BYTES - FIRST_SIZE] += record->heap_bytes;
    guest->batch_sizes[FIGURE_LIVE_BYTES - FIRST_SIZE] += record->live_bytes;
}

static void look_at(struct activity *activity, struct vm *vm)
{
    struct proc_status status;
    vm->silent_samples = vm->batch_count == vm->sampled_batch_count ? vm->silent_samples + 1 : 0;
    vm->sampled_batch_count = vm->batch_count;
    vm->is_stopped =
        vm->silent_samples > 0 && proc_status_read(vm->pid, &status) && status.is_stopped;
    if (sheet_count(&vm->modules) > 0)
        return;
    if (vm->has_filtered_module) {
        activity->filtered_count++;
    } else if (vm->batch_count > 0 || vm->silent_samples > 1) {
        struct origin origin = {.process.pid = (uint32_t)vm->pid};
        struct guest *guest = guests_find(&activity->guests, &origin);
        if (guest && guest->key.pid)
            guest->batch = vm->batch_count + (vm->batch_count == 0);
    }
}

static bool is_listed(const struct guest *guest, const struct vm *vm)
{
    bool is_outdated = !guest->key.module && (sheet_count(&vm->modules) || vm->has_filtered_module);
    return guest->batch > 0 && guest->batch - vm->batch_count <= 1 && !is_outdated;
}

static enum guest_state state_of(const struct guest *guest, const struct vm *vm, uint64_t sample)
{
    bool has_run = guest->figures[FIGURE_INTERPRETED] || guest->figures[FIGURE_COMPILED];
    enum guest_state busyness = has_run ? GUEST_RUNNING : GUEST_IDLE;
    uint64_t age = sample - guest->last_sample;
    if (!vm) {
        bool may_live = guest->key.pid && age < (guest_has_ended(guest) ? 1 : UNSCANNED_SAMPLES);
        return may_live && !proc_is_gone((pid_t)guest->key.pid) ? busyness : GUEST_ENDED;
    }
    if (!is_listed(guest, vm))
        return age == 0 && guest->key.module ? busyness : GUEST_UNLOADED;
    if (vm->is_stopped)
        return GUEST_STOPPED;
    if (vm->silent_samples >= SILENT_SAMPLES)
        return GUEST_SILENT;
    return vm->is_uncounted ? GUEST_PREPARING : busyness;
}

static void settle(struct guest *guest, const struct vm *vm, uint64_t sample)
{
    guest->state = state_of(guest, vm, sample);
    if (vm && is_listed(guest, vm)) {
        guest->last_sample = sample;
        if (guest->batch == vm->batch_count)
            take_sizes(guest);
    } else {
        guest->batch = 0;
        memset(guest->batch_sizes, 0, sizeof guest->batch_sizes);
        take_sizes(guest);
    }
    if (guest->last_sample - guest->failure_sample > FATAL_SAMPLES)
        guest->failure[0] = '\0';
}

void activity_end_sample(struct activity *activity, const struct vms *vms, uint64_t time_ns)
{
    struct guests *guests = &activity->guests;
    uint64_t unix_ns = unix_ns_at(time_ns);
    activity->filtered_count = 0;
    for (size_t i = 0; i < vms->all.count; i++)
        look_at(activity, vms->all.items[i]);
    for (size_t i = 0; i < guests->rows.all.count; i++) {
        struct guest *guest = guests_at(guests, i);
        settle(guest, vms_find(vms, (pid_t)guest->key.pid), guests->sample);
        if (guest->last_sample == guests->sample)
            guest->last_unix_ns = unix_ns;
    }
    activity->samples[guests->sample % SAMPLE_COUNT] =
        (struct sample){.duration_ns = time_ns - activity->sample_start_ns, .end_unix_ns = unix_ns};
    activity->sample_start_ns = time_ns;
    guests_end_sample(guests);
}

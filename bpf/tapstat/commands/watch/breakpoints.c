/* A perf event for each thread and each aligned part of the range. New threads inherit them. */
#include "bpf/tapstat/commands/watch/breakpoints.h"

#include "bpf/programs/watch.h"
#include "bpf/tapstat/os/procfs.h"
#include "bpf/tapstat/target/target_reading.h"
#include "probes/base/error.h"

#include "watch.skel.h"

#include <bpf/bpf.h>
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MAX_TRIES 50

static uint32_t part_bytes(uint64_t address, uint64_t end)
{
    uint32_t bytes = MAX_BREAKPOINT_BYTES;
    while (bytes > 1 && (address % bytes || bytes > end - address))
        bytes /= 2;
    return bytes;
}

#define EACH_PART(at, start, bytes)                                                                \
    for (uint64_t at = (start); (at) < (start) + (bytes); (at) += part_bytes(at, (start) + (bytes)))

uint32_t breakpoints_needed(uint64_t start, uint64_t bytes)
{
    uint32_t count = 0;
    EACH_PART(at, start, bytes)
    count++;
    return count;
}

static tapvm_error *set_in_thread(struct breakpoints *breakpoints, int program, pid_t thread,
                                  uint64_t address)
{
    struct perf_event_attr attributes = {
        .size = sizeof attributes,
        .type = PERF_TYPE_BREAKPOINT,
        .bp_type = HW_BREAKPOINT_W,
        .bp_addr = address,
        .bp_len = part_bytes(address, breakpoints->start + breakpoints->bytes),
        .sample_period = 1,
        .disabled = true,
        .inherit = true,
        .inherit_thread = true,
        .remove_on_exec = true};
    int event =
        (int)syscall(SYS_perf_event_open, &attributes, thread, -1, -1, PERF_FLAG_FD_CLOEXEC);
    if (event < 0 && errno == ESRCH)
        return NULL;
    if (event < 0 && errno == ENOSPC)
        return tapvm_error_new(TAPVM_ERROR_LIMIT,
                               "a debugger or another tapstat watch has taken too many of the "
                               "CPU's %d breakpoints",
                               MAX_BREAKPOINTS);
    if (event < 0)
        return error_from_errno("cannot set a hardware breakpoint");
    if (!ARRAY_PUSH(&breakpoints->events, event)) {
        close(event);
        return error_out_of_memory();
    }
    if (ioctl(event, PERF_EVENT_IOC_SET_BPF, program) < 0 ||
        ioctl(event, PERF_EVENT_IOC_ENABLE, 0) < 0)
        return error_from_errno("cannot attach to a hardware breakpoint");
    return NULL;
}

static void close_events(struct breakpoints *breakpoints)
{
    while (breakpoints->events.count > 0)
        close(breakpoints->events.items[--breakpoints->events.count]);
}

/* Both are in rising order. */
static bool has_new_thread(const pid_array *before, const pid_array *after)
{
    for (size_t i = 0; i < after->count; i++) {
        size_t place = PARTITION_POINT(k, before->count, before->items[k] < after->items[i]);
        if (place == before->count || before->items[place] != after->items[i])
            return true;
    }
    return false;
}

/* Nobody can tell what a thread that began meanwhile has inherited, so then it must start again. */
static tapvm_error *try_all_threads(struct breakpoints *breakpoints, int program, pid_t pid,
                                    bool *is_complete)
{
    pid_array before = {0}, after = {0};
    close_events(breakpoints);
    tapvm_error *error = proc_list_threads(pid, &before);
    for (size_t i = 0; i < before.count; i++)
        EACH_PART(at, breakpoints->start, breakpoints->bytes)
    error = error ?: set_in_thread(breakpoints, program, before.items[i], at);
    if (!error)
        error = proc_list_threads(pid, &after);
    *is_complete = !has_new_thread(&before, &after);
    free(before.items);
    free(after.items);
    return error;
}

/* A write since the breakpoints were set has left a newer value. Memory starts as zeroes. */
static tapvm_error *note_first_value(const struct breakpoints *breakpoints, int contents,
                                     struct process *process, uint32_t mapped_bytes)
{
    struct watched_contents first = {0};
    if (mapped_bytes) {
        uint8_t *bytes;
        tapvm_error *error = target_read_memory(process, breakpoints->start, mapped_bytes, &bytes);
        if (error)
            return error;
        memcpy(first.words, bytes, mapped_bytes);
        free(bytes);
    }
    struct host_address key = {process->pid, breakpoints->start};
    if (bpf_map_update_elem(contents, &key, &first, BPF_NOEXIST) < 0 && errno != EEXIST)
        return error_from_errno("cannot write to an eBPF map");
    return NULL;
}

/* Until the parts are in their map, the program ignores the breakpoints. */
tapvm_error *breakpoints_set(struct breakpoints *breakpoints, const struct watch_bpf *bpf,
                             struct process *process, uint64_t range, uint32_t mapped_bytes)
{
    tapvm_error *error = NULL;
    bool is_complete = false;
    for (int tries = 0; !error && !is_complete; tries++)
        error = tries < MAX_TRIES
                    ? try_all_threads(breakpoints, bpf_program__fd(bpf->progs.on_write),
                                      process->pid, &is_complete)
                    : tapvm_error_new(TAPVM_ERROR_LIMIT,
                                      "it starts threads too fast to reach them all");
    struct watched_part part = {breakpoints->start, range, breakpoints->bytes, 1};
    EACH_PART(at, breakpoints->start, breakpoints->bytes)
    {
        struct host_address key = {process->pid, at};
        if (!error && bpf_map_update_elem(bpf_map__fd(bpf->maps.parts), &key, &part, BPF_ANY) < 0)
            error = error_from_errno("cannot write to an eBPF map");
        part.bit <<= 1;
    }
    return error
               ?: note_first_value(breakpoints, bpf_map__fd(bpf->maps.contents), process,
                                   mapped_bytes);
}

void breakpoints_clear(struct breakpoints *breakpoints, const struct watch_bpf *bpf, pid_t pid)
{
    close_events(breakpoints);
    free(breakpoints->events.items);
    EACH_PART(at, breakpoints->start, breakpoints->bytes)
    bpf_map_delete_elem(bpf_map__fd(bpf->maps.parts), &(struct host_address){pid, at});
    bpf_map_delete_elem(bpf_map__fd(bpf->maps.contents),
                        &(struct host_address){pid, breakpoints->start});
    *breakpoints = (struct breakpoints){0};
}

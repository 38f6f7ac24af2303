/* Writes a thread's wait, and lists a process's waiters by address. */
#include "bpf/tapstat/commands/stacks/wait_report.h"

#include "probes/base/error.h"
#include "probes/base/quantity.h"

#include <inttypes.h>
#include <stdlib.h>

json_t *wait_json(const struct thread_snapshot *thread)
{
    const tapvm_address_wait *wait = &thread->wait;
    if (!wait->bytes)
        return NULL;
    return json_pack("{sI sI sI sI so* ss*}", "memory", (json_int_t)wait->memory, "address",
                     (json_int_t)wait->address, "bytes", (json_int_t)wait->bytes, "expected",
                     (json_int_t)wait->expected, "timeout_ns",
                     wait->timeout_ns < 0 ? NULL : json_integer(wait->timeout_ns), "variable",
                     thread->variable);
}

void wait_print(const struct thread_snapshot *thread, FILE *file)
{
    char address[ADDRESS_LABEL_SIZE], timeout[QUANTITY_TEXT_SIZE];
    fprintf(file, " in %s on %s, which held 0x%" PRIx64, thread->host_call,
            waited_address_label(thread, address), thread->wait.expected);
    if (thread->wait.timeout_ns >= 0)
        fprintf(file, ", with a timeout of %s",
                duration_text((uint64_t)thread->wait.timeout_ns, timeout));
}

static int compare_places(const tapvm_address_wait *left, const tapvm_address_wait *right)
{
    return ASCENDING(left->memory, right->memory) ?: ASCENDING(left->address, right->address);
}

static int by_place_and_age(const void *left_item, const void *right_item)
{
    const struct thread_snapshot *left = left_item, *right = right_item;
    return compare_places(&left->wait, &right->wait) ?: ASCENDING(right->age_ns, left->age_ns);
}

static void print_sorted(const struct thread_snapshot *waiters, size_t count, FILE *file)
{
    for (const struct thread_snapshot *thread = waiters; thread < waiters + count; thread++) {
        char address[ADDRESS_LABEL_SIZE], age[QUANTITY_TEXT_SIZE];
        if (thread == waiters || compare_places(&thread->wait, &thread[-1].wait) != 0)
            fprintf(file, "\n        %s:", waited_address_label(thread, address));
        else
            fputc(',', file);
        fprintf(file, " thread %u for %s", thread->id, duration_text(thread->age_ns, age));
    }
}

tapvm_error *waiters_print(pid_t pid, const struct snapshot *snapshot, FILE *file)
{
    struct thread_snapshot *waiters = calloc(snapshot->threads.count + 1, sizeof *waiters);
    if (!waiters)
        return error_out_of_memory();
    size_t count = 0;
    for (size_t i = 0; i < snapshot->threads.count; i++)
        if (snapshot->threads.items[i].wait.bytes)
            waiters[count++] = snapshot->threads.items[i];
    if (count > 1) {
        qsort(waiters, count, sizeof *waiters, by_place_and_age);
        fprintf(file, "process %d, waiters by address:", pid);
        print_sorted(waiters, count, file);
        fputs("\n\n", file);
    }
    free(waiters);
    return NULL;
}

/* Keeps the VMs in a sorted array, since each event looks one up. */
#include "bpf/tapstat/commands/serve/vms.h"

#include <stdlib.h>
#include <sys/param.h>

/* Past a limit on their names, modules share a row. No process can take another's first few. */
#define ASSURED_NAMES 16
#define MAX_PROCESS_NAMES 10000
#define MAX_TOTAL_NAMES 100000
#define MAX_THREAD_ROWS 1024

/* Of the first VM with a higher pid. A pid's new holder may arrive before its old one leaves. */
static size_t index_after(const struct vms *vms, pid_t pid)
{
    return PARTITION_POINT(i, vms->all.count, vms->all.items[i]->pid <= pid);
}

struct vm *vms_add(struct vms *vms, pid_t pid)
{
    struct vm *vm = ARRAY_RESERVE(&vms->all, vms->all.count + 1) ? malloc(sizeof *vm) : NULL;
    if (!vm)
        return NULL;
    *vm = (struct vm){.pid = pid,
                      .modules.value_count = MODULE_VALUE_COUNT,
                      .next_modules.value_count = MODULE_VALUE_COUNT,
                      .next_threads.value_count = THREAD_VALUE_COUNT};
    size_t index = index_after(vms, pid);
    ARRAY_INSERT(&vms->all, index, vm);
    return vm;
}

void vms_remove(struct vms *vms, struct vm *vm)
{
    size_t index = index_after(vms, vm->pid) - 1;
    while (vms->all.items[index] != vm)
        index--;
    ARRAY_REMOVE(&vms->all, index);
    vms->name_count -= sheet_count(&vm->modules) + sheet_count(&vm->next_modules);
    rows_clear(&vm->modules.rows);
    rows_clear(&vm->next_modules.rows);
    rows_clear(&vm->threads.rows);
    rows_clear(&vm->next_threads.rows);
    free(vm);
}

struct vm *vms_find(const struct vms *vms, pid_t pid)
{
    size_t index = index_after(vms, pid);
    return index > 0 && vms->all.items[index - 1]->pid == pid ? vms->all.items[index - 1] : NULL;
}

bool vms_add_module(struct vms *vms, struct vm *vm, struct row_key labels,
                    const struct state_record *record)
{
    struct sheet *modules = &vm->next_modules;
    size_t count = sheet_count(modules);
    size_t limit = vms->name_count < MAX_TOTAL_NAMES ? MAX_PROCESS_NAMES : ASSURED_NAMES;
    struct sheet_row *row = sheet_find(modules, labels, count < limit);
    labels.texts[0] = OTHER_NAME;
    labels.texts[ALL_LABELS] = NULL;
    if (!row && !(row = sheet_find(modules, labels, true)))
        return false;
    vms->name_count += sheet_count(modules) - count;
    row->values[MODULE_MEMORY_BYTES] += record->memory_bytes;
    row->values[MODULE_LIMIT_BYTES] += record->limit_bytes;
    row->values[MODULE_CODE_BYTES] += record->code_bytes;
    row->values[MODULE_HEAP_BYTES] += record->heap_bytes;
    row->values[MODULE_LIVE_BYTES] += record->live_bytes;
    row->values[MODULE_HEAP_LIMIT_BYTES] += record->heap_limit_bytes;
    return true;
}

bool vms_add_thread(struct vm *vm, struct row_key labels, const struct state_record *record)
{
    struct sheet *threads = &vm->next_threads;
    struct sheet_row *row = sheet_find(threads, labels, sheet_count(threads) < MAX_THREAD_ROWS);
    if (row) {
        row->values[THREAD_COUNT]++;
        row->values[THREAD_LONGEST_NS] = MAX(row->values[THREAD_LONGEST_NS], record->age_ns);
    }
    return row;
}

void vms_end_batch(struct vms *vms, struct vm *vm, bool is_counted)
{
    vms->name_count -= sheet_count(&vm->modules);
    rows_clear(&vm->modules.rows);
    vm->modules = vm->next_modules;
    vm->next_modules = (struct sheet){.value_count = MODULE_VALUE_COUNT};
    rows_clear(&vm->threads.rows);
    vm->threads = vm->next_threads;
    vm->next_threads = (struct sheet){.value_count = THREAD_VALUE_COUNT};
    vm->is_uncounted = !is_counted;
    vm->batch_count++;
}

double module_fullness(const struct sheet_row *module)
{
    uint64_t limit_bytes = module->values[MODULE_LIMIT_BYTES];
    return limit_bytes ? (double)module->values[MODULE_MEMORY_BYTES] / (double)limit_bytes : 0;
}

/* Looks each address up once, and copies a VM's modules only when one of its threads waits. */
#include "bpf/tapstat/target/waited_addresses.h"

#include "bpf/tapstat/target/module_copies.h"
#include "probes/base/text.h"
#include "vm/symbols/variables/variables.h"

#include <inttypes.h>

/* Each look-up visits every variable. */
#define MAX_LOOKUPS 256
#define MAX_VARIABLE_BYTES 64

struct variable_key {
    uint64_t address, first_id;
};

struct variable {
    struct variable_key key;
    const char *name;
    bool is_looked_up;
};

static const char *look_up(struct frame_names *names, struct process *process,
                           struct variable_key key)
{
    if (names->variables.count == 1)
        module_copies_try_now(process->copies, process);
    const struct wasm_module *module =
        module_copies_find(process->copies, process->pid, key.first_id);
    uint32_t offset = 0;
    const char *name = module ? source_variable_at(module, key.address, &offset) : NULL;
    if (!name)
        return NULL;
    char text[MAX_VARIABLE_BYTES + sizeof "+4294967295"];
    int size =
        snprintf(text, sizeof text, "%.*s", (int)text_fitting_size(name, MAX_VARIABLE_BYTES), name);
    if (offset)
        snprintf(text + size, sizeof text - (size_t)size, "+%" PRIu32, offset);
    return intern_reply_text(&names->texts, text);
}

void waited_addresses_name(struct snapshot *snapshot, struct process *process)
{
    for (size_t i = 0; i < snapshot->threads.count; i++) {
        struct thread_snapshot *thread = &snapshot->threads.items[i];
        const struct frame_name *frame = thread->frames.count ? thread->frames.items[0] : NULL;
        if (!thread->wait.bytes || thread->wait.memory || !frame)
            continue;
        struct variable_key key = {thread->wait.address, frame->place.id & ~(uint64_t)UINT32_MAX};
        struct variable *variable = set_add_within(&snapshot->names->variables, MAX_LOOKUPS, &key,
                                                   sizeof key, sizeof *variable);
        if (!variable)
            continue;
        if (!variable->is_looked_up)
            variable->name = look_up(snapshot->names, process, key);
        variable->is_looked_up = true;
        thread->variable = variable->name;
    }
}

const char *waited_address_label(const struct thread_snapshot *thread,
                                 char text[static ADDRESS_LABEL_SIZE])
{
    size_t size = (size_t)snprintf(text, ADDRESS_LABEL_SIZE, "0x%" PRIx64, thread->wait.address);
    if (thread->wait.memory)
        snprintf(text + size, ADDRESS_LABEL_SIZE - size, " of memory %" PRIu32,
                 thread->wait.memory);
    else if (thread->variable)
        snprintf(text + size, ADDRESS_LABEL_SIZE - size, " (%s)", thread->variable);
    return text;
}

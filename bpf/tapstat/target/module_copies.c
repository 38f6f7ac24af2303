/*
 * Follows which modules each process has. Where copies matter, a session of its own has the VM wait
 * after each load, so that no module comes and goes unseen. Elsewhere it asks when it meets a new
 * id.
 */
#include "bpf/tapstat/target/module_copies.h"

#include "bpf/tapstat/target/copy_pool.h"
#include "bpf/tapstat/target/frame_names.h"
#include "bpf/tapstat/target/target_reading.h"
#include "probes/base/error.h"
#include "probes/control/packet.h"
#include "vm/symbols/aside/build_id.h"

#include <errno.h>
#include <sys/param.h>
#include <unistd.h>

#define MAX_MODULES 65536
#define RETRY_PAUSE_NS (200 * NS_PER_MS)
/* Asking a frozen process holds up the loop, so this keeps that rare. */
#define PAUSE_PER_TRY_TIME 20

struct module_key {
    uint32_t pid, number;
};

/* One that has a build id, or that was to be copied. */
struct known_module {
    struct module_key key;
    json_int_t address;
    const char *name, *build_id;
    struct copy *copy;
    bool has_symbols_aside;
    uint64_t listing; /* the last that showed it */
};

struct owner {
    pid_t pid;
    struct module_copies *copies;
    struct process *process;    /* NULL once it has left */
    struct control_client door; /* on which it knocks after a load */
    struct watch door_watch;
    struct target_view *view; /* only where all modules are wanted */
    bool has_links, has_no_door;
    uint32_t highest_number; /* of the modules that it has listed */
    uint64_t listing, quiet_until_ns;
};

struct module_copies {
    struct copies_options options;
    bool wants_all;
    bool is_quiet; /* nothing but a hint needs all, so a failure to copy is not worth a warning */
    struct copy_pool pool;
    struct set owners, modules, texts;
    uint64_t listing_count;
};

struct module_copies *module_copies_new(struct copies_options options)
{
    struct module_copies *copies = malloc(sizeof *copies);
    if (copies)
        *copies = (struct module_copies){.options = options, .pool.symbols = options.symbols};
    return copies;
}

void module_copies_want_all(struct module_copies *copies)
{
    if (!copies)
        return;
    copies->wants_all = true;
    copies->is_quiet = false;
}

void module_copies_try_all(struct module_copies *copies)
{
    if (!copies || copies->wants_all)
        return;
    copies->wants_all = true;
    copies->is_quiet = copies->options.symbols->paths.count == 0;
}

static void complain(struct module_copies *copies, tapvm_error *warning)
{
    if (copies->is_quiet)
        tapvm_error_free(warning);
    else
        copy_pool_warn(&copies->pool, warning);
}

static bool needs_every_module(const struct module_copies *copies)
{
    return copies->wants_all || copies->options.symbols->paths.count > 0;
}

static struct owner *find_owner(const struct module_copies *copies, pid_t pid)
{
    return copies ? set_find(&copies->owners, &pid, sizeof pid) : NULL;
}

static struct copied_module describe(const struct known_module *module)
{
    return (struct copied_module){.pid = (pid_t)module->key.pid,
                                  .first_id = (uint64_t)module->key.number << 32,
                                  .name = module->name ? module->name : "",
                                  .build_id = module->build_id ? module->build_id : "",
                                  .wasm = module->copy ? module->copy->wasm : NULL,
                                  .has_symbols_aside = module->has_symbols_aside};
}

static void forget(struct module_copies *copies, struct known_module *module)
{
    if (module->copy)
        module->copy->users--;
    set_release(&copies->texts, module->name);
    set_release(&copies->texts, module->build_id);
    set_remove(&copies->modules, module);
}

static void copy_module(struct owner *owner, struct known_module *module, const json_t *item,
                        bool has_unread_links)
{
    struct module_copies *copies = owner->copies;
    struct copy *copy;
    tapvm_error *error = copy_pool_obtain(&copies->pool, owner->process, item, &copy);
    if (error && copies->is_quiet && !has_unread_links) {
        tapvm_error_free(error);
        return;
    }
    if (error) {
        copy_pool_warn(&copies->pool,
                       error_prefix(error, "cannot read the symbols of %s in process %d",
                                    describe(module).name, owner->pid));
        return;
    }
    module->has_symbols_aside =
        copy->has_given_symbols || (copy->has_linked_symbols && has_unread_links);
    if (!module->has_symbols_aside && !copies->wants_all) {
        copy_pool_drop(&copies->pool, copy);
        return;
    }
    module->copy = copy;
    copy->users++;
    struct copied_module copied = describe(module);
    copies->options.on_copy(copies->options.context, owner->process, &copied);
}

static void note_module(struct owner *owner, const json_t *item)
{
    struct module_copies *copies = owner->copies;
    uint64_t first_id = (uint64_t)json_integer_value(json_object_get(item, "first_id"));
    struct module_key key = {(uint32_t)owner->pid, (uint32_t)(first_id >> 32)};
    json_int_t address = json_integer_value(json_object_get(item, "address"));
    owner->highest_number = MAX(owner->highest_number, key.number);
    struct known_module *module = set_find(&copies->modules, &key, sizeof key);
    if (module && module->address == address) {
        module->listing = owner->listing;
        return;
    }
    if (module) /* of the program before an exec */
        forget(copies, module);

    bool has_unread_links = json_array_size(json_object_get(item, "links")) > 0 &&
                            !json_is_true(json_object_get(item, "has_read_links"));
    bool is_wanted = has_unread_links || needs_every_module(copies);
    const char *id = json_string_value(json_object_get(item, "build_id"));
    if (!id || id[strspn(id, "0123456789abcdef")] || strlen(id) >= sizeof(struct build_id))
        id = "";
    if (!first_id || !(is_wanted || *id))
        return;
    owner->has_links |= has_unread_links;
    module = set_add_within(&copies->modules, MAX_MODULES, &key, sizeof key, sizeof *module);
    if (!module) {
        copy_pool_warn(&copies->pool,
                       usage_error("tapstat reads the symbols of at most %d modules for one report",
                                   MAX_MODULES));
        return;
    }
    module->address = address;
    module->listing = owner->listing;
    module->name = intern_reply_member(&copies->texts, item, "name");
    module->build_id = intern_reply_text(&copies->texts, id);
    /* One with a revision has no image, and is listed instead. */
    if (is_wanted && !json_object_get(item, "revision"))
        copy_module(owner, module, item, has_unread_links);
}

tapvm_error *ask_for_modules(struct process *process, json_t **items)
{
    uint64_t first_asked_ns = now_ns();
    *items = json_array();
    tapvm_error *error = NULL;
    json_int_t start = 0;
    do {
        json_t *reply;
        error = process_call(process, "modules", json_pack("{sI}", "start", start), &reply);
        if (error)
            break;
        json_array_extend(*items, json_object_get(reply, "modules"));
        json_int_t next = json_integer_value(json_object_get(reply, "next"));
        json_decref(reply);
        start = next > start && json_array_size(*items) < MAX_MODULES ? next : 0;
    } while (start && !(error = check_patience(first_asked_ns)));
    return error;
}

/* Takes over the error. One that has made no engine yet, or is exiting, has nothing to miss. */
static void note_try(struct owner *owner, uint64_t start_ns, tapvm_error *error)
{
    uint64_t now = now_ns();
    owner->quiet_until_ns =
        now + MAX((now - start_ns) * PAUSE_PER_TRY_TIME, error ? RETRY_PAUSE_NS : 0);
    if (error && needs_every_module(owner->copies) && !process_is_gone(owner->process) &&
        tapvm_error_kind_of(error) != TAPVM_ERROR_UNSUPPORTED)
        complain(owner->copies,
                 error_prefix(error, "cannot list the modules of process %d", owner->pid));
    else
        tapvm_error_free(error);
}

static void list_modules(struct owner *owner)
{
    uint64_t start_ns = now_ns();
    json_t *items;
    tapvm_error *error = ask_for_modules(owner->process, &items);
    if (!error)
        owner->listing = ++owner->copies->listing_count;
    for (size_t i = 0; !error && i < json_array_size(items); i++)
        note_module(owner, json_array_get(items, i));
    json_decref(items);
    note_try(owner, start_ns, error);
}

static void close_door(struct owner *owner)
{
    if (owner->door.socket < 0)
        return;
    loop_unwatch(owner->process->loop, owner->door.socket);
    close(owner->door.socket);
    owner->door.socket = -1;
}

static tapvm_error *answer_knock(void *context)
{
    struct owner *owner = context;
    int hold = control_answer(owner->door.socket);
    if (hold >= 0) {
        list_modules(owner);
        close(hold);
    } else if (errno != EAGAIN && errno != EPROTO) {
        close_door(owner);
        /* It is exiting, or else after an exec it will number its modules anew. */
        owner->highest_number = 0;
        owner->quiet_until_ns = now_ns() + RETRY_PAUSE_NS;
    }
    return NULL;
}

static bool lacks_door(const struct owner *owner)
{
    const struct module_copies *copies = owner->copies;
    return owner->process && !owner->process->has_exited && owner->door.socket < 0 &&
           !owner->has_no_door &&
           (needs_every_module(copies) || copies->options.is_launch || owner->has_links);
}

static tapvm_error *open_door(struct owner *owner)
{
    const struct module_copies *copies = owner->copies;
    tapvm_error *error = process_connect(owner->process, &owner->door);
    if (error) {
        owner->door.socket = -1;
        return error;
    }
    json_t *arguments = json_pack("{sb sb}", "all", needs_every_module(copies), "patient",
                                  copies->options.is_launch);
    error = control_call(&owner->door, "hold_loads", arguments, ANSWER_LIMIT_NS, NULL);
    if (!error)
        error = loop_watch(owner->process->loop, owner->door.socket, &owner->door_watch);
    if (error)
        close_door(owner);
    return error;
}

/* The door comes first, so that each module is either listed or announced. */
static void reach(struct owner *owner)
{
    uint64_t start_ns = now_ns();
    tapvm_error *error = lacks_door(owner) ? open_door(owner) : NULL;
    if (error && tapvm_error_kind_of(error) == TAPVM_ERROR_USAGE) {
        owner->has_no_door = true;
        if (needs_every_module(owner->copies))
            complain(owner->copies,
                     error_prefix(
                         error,
                         "tapstat cannot read the modules of process %d, so it has no symbols "
                         "beyond the VM's own; a VM of the first release needs an upgrade for that",
                         owner->pid));
        else
            tapvm_error_free(error);
    } else if (error) {
        note_try(owner, start_ns, error);
    } else {
        process_is_connected(owner->process); /* drops the session of an earlier program */
        list_modules(owner);
    }
}

bool module_copies_remember(const struct module_copies *copies, pid_t pid)
{
    for (size_t i = 0; find_owner(copies, pid) && i < copies->modules.count; i++) {
        const struct known_module *module = copies->modules.items[i];
        if (module->key.pid == (uint32_t)pid && module->copy)
            return true;
    }
    return false;
}

/* Those of a process that has left, or that its last listing lacked. */
static void forget_ended(struct module_copies *copies, const struct owner *only)
{
    for (size_t i = copies->modules.count; i-- > 0;) {
        struct known_module *module = copies->modules.items[i];
        const struct owner *owner = find_owner(copies, (pid_t)module->key.pid);
        if ((!only || owner == only) && (!owner->process || module->listing != owner->listing))
            forget(copies, module);
    }
}

static void remove_owner(struct module_copies *copies, struct owner *owner)
{
    target_view_free(owner->view);
    set_remove(&copies->owners, owner);
}

void module_copies_arrive(struct module_copies *copies, struct process *process)
{
    struct owner *owner = find_owner(copies, process->pid);
    if (owner) {
        close_door(owner);
        owner->process = NULL;
        forget_ended(copies, owner);
        remove_owner(copies, owner);
    }
    owner =
        copies ? set_add(&copies->owners, &process->pid, sizeof process->pid, sizeof *owner) : NULL;
    if (!owner)
        return;
    process->copies = copies;
    *owner = (struct owner){.pid = process->pid,
                            .copies = copies,
                            .process = process,
                            .door.socket = -1,
                            .door_watch = {answer_knock, owner}};
    if (copies->wants_all)
        tapvm_error_free(target_view_open(process, &owner->view));
    if (!copies->options.scans || needs_every_module(copies))
        reach(owner);
}

void module_copies_try_now(struct module_copies *copies, const struct process *process)
{
    struct owner *owner = find_owner(copies, process->pid);
    if (!owner || owner->process != process || process->has_exited ||
        process->flush != FLUSH_DONE || copies->wants_all)
        return;
    for (size_t i = 0; i < copies->modules.count; i++) {
        struct known_module *module = copies->modules.items[i];
        if (module->key.pid == (uint32_t)process->pid && !module->copy)
            module->address = 0; /* so that the listing takes it for a new one */
    }
    module_copies_try_all(copies);
    list_modules(owner);
    copies->wants_all = copies->is_quiet = false;
}

void module_copies_leave(struct module_copies *copies, const struct process *process)
{
    struct owner *owner = find_owner(copies, process->pid);
    if (!owner || owner->process != process)
        return;
    close_door(owner);
    owner->process = NULL;
    if (copies->modules.count == 0)
        remove_owner(copies, owner);
}

void module_copies_refresh(struct module_copies *copies, uint64_t *next_ns)
{
    for (size_t i = 0; copies && i < copies->owners.count; i++) {
        struct owner *owner = copies->owners.items[i];
        if (lacks_door(owner) && now_ns() >= owner->quiet_until_ns)
            reach(owner);
        if (lacks_door(owner))
            *next_ns = MIN(*next_ns, owner->quiet_until_ns);
    }
}

static struct known_module *find_module(struct module_copies *copies, pid_t pid, uint64_t id)
{
    struct owner *owner = find_owner(copies, pid);
    if (!owner)
        return NULL;
    struct module_key key = {(uint32_t)pid, (uint32_t)(id >> 32)};
    const struct process *process = owner->process;
    if (key.number > owner->highest_number && process && !process->has_exited &&
        process->flush == FLUSH_DONE && now_ns() >= owner->quiet_until_ns)
        list_modules(owner);
    return set_find(&copies->modules, &key, sizeof key);
}

static struct known_module *find_copied(struct module_copies *copies, pid_t pid, uint64_t id)
{
    struct known_module *module = find_module(copies, pid, id);
    const struct owner *owner = find_owner(copies, pid);
    if (!module && copies && id && needs_every_module(copies) && !(owner && owner->has_no_door))
        complain(copies, usage_error("a module of process %d was out of tapstat's "
                                     "reach, so its symbols were not read",
                                     pid));
    /* The id is the target's word. */
    return module && module->copy && (uint32_t)id < module->copy->wasm->function_count ? module
                                                                                       : NULL;
}

const struct wasm_module *module_copies_find(struct module_copies *copies, pid_t pid,
                                             uint64_t function_id)
{
    const struct known_module *module = find_copied(copies, pid, function_id);
    return module ? module->copy->wasm : NULL;
}

const struct wasm_module *module_copies_find_better(struct module_copies *copies, pid_t pid,
                                                    uint64_t function_id)
{
    const struct known_module *module = find_copied(copies, pid, function_id);
    return module && module->has_symbols_aside ? module->copy->wasm : NULL;
}

const char *module_copies_better_name(struct module_copies *copies, pid_t pid, uint64_t function_id)
{
    const struct known_module *module = find_copied(copies, pid, function_id);
    return module && module->has_symbols_aside
               ? copy_function_name(module->copy, (uint32_t)function_id)
               : NULL;
}

const char *module_copies_name(struct module_copies *copies, pid_t pid, uint64_t function_id)
{
    const struct known_module *module = find_module(copies, pid, function_id);
    return module ? describe(module).name : "";
}

const char *module_copies_build_id(struct module_copies *copies, pid_t pid, uint64_t function_id)
{
    const struct known_module *module = find_module(copies, pid, function_id);
    return module ? describe(module).build_id : "";
}

tapvm_error *module_copies_read_file(struct module_copies *copies, pid_t pid, const char *path,
                                     size_t most_bytes, char **text, size_t *size)
{
    const struct owner *owner = find_owner(copies, pid);
    *text = NULL;
    if (!owner || !owner->view)
        return tapvm_error_new(TAPVM_ERROR_SYSTEM, "the files of process %d are out of reach", pid);
    return target_view_read(owner->view, path, most_bytes, text, size);
}

bool module_copies_at(struct module_copies *copies, size_t index, struct copied_module *module)
{
    if (!copies || index >= copies->modules.count)
        return false;
    *module = describe(copies->modules.items[index]);
    return true;
}

void module_copies_sweep(struct module_copies *copies)
{
    if (!copies)
        return;
    forget_ended(copies, NULL);
    for (size_t i = copies->owners.count; i-- > 0;)
        if (!((const struct owner *)copies->owners.items[i])->process)
            remove_owner(copies, copies->owners.items[i]);
    copy_pool_sweep(&copies->pool);
}

void module_copies_free(struct module_copies *copies)
{
    if (!copies)
        return;
    copy_pool_free(&copies->pool);
    while (copies->owners.count > 0)
        remove_owner(copies, copies->owners.items[0]);
    set_clear(&copies->owners);
    set_clear(&copies->modules);
    set_clear(&copies->texts);
    free(copies);
}

/* Fetches each module that has no image when it is new, and again when its revision has risen. */
#include "bpf/tapstat/target/listings.h"

#include "bpf/tapstat/target/frame_names.h"
#include "bpf/tapstat/target/linger.h"
#include "bpf/tapstat/target/module_copies.h"
#include "probes/base/error.h"
#include "probes/base/text.h"
#include "probes/command/message.h"

#define MAX_IDS (1 << 20)
#define MAX_TEXT_BYTES (256 << 20)
#define MAX_FUNCTION_INSTRUCTIONS (1 << 22)

struct listed_owner {
    uint64_t pid;
    struct listings *listings;
    struct process *process;
    struct linger_session linger;
    bool has_other_language;
};

struct listed_module {
    struct listed_key key;
    json_int_t revision;
    uint64_t round;
};

/* A function whose instructions are still arriving. */
struct draft {
    struct listed_key key;
    struct listed_function function; /* none without a name */
    ARRAY(struct listed_instruction) instructions;
};

static void warn_once(struct listings *listings, tapvm_error *warning)
{
    if (listings->has_warned)
        tapvm_error_free(warning);
    else
        warn_of(warning);
    listings->has_warned |= warning != NULL;
}

static const void *keep(struct listings *listings, const void *bytes, size_t size)
{
    const void *kept = set_find(&listings->texts, bytes, size);
    return kept || listings->texts.bytes > MAX_TEXT_BYTES
               ? kept
               : set_add(&listings->texts, bytes, size, size);
}

/* NULL unless it is a string. */
static const char *keep_text(struct listings *listings, const json_t *text)
{
    if (!json_is_string(text))
        return NULL;
    char *printable = text_printable(json_string_value(text), json_string_length(text));
    const char *kept = printable ? keep(listings, printable, strlen(printable) + 1) : NULL;
    free(printable);
    return kept ? kept : "?";
}

static bool end_function(struct listings *listings, struct draft *draft)
{
    struct listed_function *function = &draft->function;
    if (!function->name)
        return true;
    size_t count = draft->instructions.count;
    function->instruction_count = (uint32_t)count;
    function->instructions =
        count ? keep(listings, draft->instructions.items, count * sizeof *function->instructions)
              : NULL;
    const struct listed_function *kept =
        function->instructions || !count ? keep(listings, function, sizeof *function) : NULL;
    struct listed_id *id =
        kept ? set_add_within(&listings->ids, MAX_IDS, &draft->key, sizeof draft->key, sizeof *id)
             : NULL;
    if (id)
        id->function = kept;
    draft->instructions.count = 0;
    return id != NULL;
}

static void begin_function(struct listings *listings, struct draft *draft, const json_t *item)
{
    struct listed_function *function = &draft->function;
    uint32_t index = (uint32_t)json_integer_value(json_object_get(item, "id"));
    draft->key.id = draft->key.id >> 32 << 32 | index;
    function->name = keep_text(listings, json_object_get(item, "name"));
    function->source_name = keep_text(listings, json_object_get(item, "source_name"));
    function->start.file = keep_text(listings, json_object_get(item, "file"));
    function->start.line = (uint32_t)json_integer_value(json_object_get(item, "line"));
    function->has_entry_block = json_is_true(json_object_get(item, "has_entry_block"));
    uint64_t ago_ns = (uint64_t)json_integer_value(json_object_get(item, "rewritten_ago_ns"));
    if (function->name && ago_ns && ago_ns < now_ns() - listings->since_ns)
        warn_once(listings, usage_error("the code of %s changed while it was counted, so its "
                                        "earlier counts may be on the wrong lines",
                                        function->name));
}

/* False without room. One that is malformed or out of order is left out. */
static bool add_instruction(struct listings *listings, struct draft *draft, const json_t *item)
{
    struct listed_instruction instruction = {
        .offset = (uint32_t)json_integer_value(json_array_get(item, 0)),
        .opcode = keep_text(listings, json_array_get(item, 1)),
        .immediates = keep_text(listings, json_array_get(item, 2)),
        .file = keep_text(listings, json_array_get(item, 3)),
    };
    if (instruction.file)
        instruction.line = (uint32_t)json_integer_value(json_array_get(item, 4));
    if (!instruction.line)
        instruction.file = NULL;
    size_t count = draft->instructions.count;
    if (!draft->function.name || !instruction.opcode || !instruction.immediates ||
        (count && instruction.offset <= draft->instructions.items[count - 1].offset))
        return true;
    return count < MAX_FUNCTION_INSTRUCTIONS && ARRAY_PUSH(&draft->instructions, instruction);
}

static bool add_items(struct listings *listings, struct draft *draft, const json_t *items)
{
    bool has_room = true;
    for (size_t i = 0; has_room && i < json_array_size(items); i++) {
        const json_t *item = json_array_get(items, i);
        has_room = json_is_object(item) ? end_function(listings, draft)
                                        : add_instruction(listings, draft, item);
        if (json_is_object(item))
            begin_function(listings, draft, item);
    }
    return has_room;
}

static tapvm_error *fetch_module(struct listed_owner *owner, struct listed_key key,
                                 const char *name)
{
    struct draft draft = {.key = key, .function.module = name};
    uint64_t first_asked_ns = now_ns();
    tapvm_error *error = NULL;
    bool has_room = true;
    json_int_t start = 0;
    do {
        json_t *reply;
        error = process_call(owner->process, "listing",
                             json_pack("{sI sI}", "first_id", (json_int_t)key.id, "start", start),
                             &reply);
        if (error)
            break;
        has_room = add_items(owner->listings, &draft, json_object_get(reply, "items"));
        json_int_t next = json_integer_value(json_object_get(reply, "next"));
        json_decref(reply);
        start = next > start ? next : 0;
    } while (start && has_room && !(error = check_patience(first_asked_ns)));
    if (!error && !(has_room && end_function(owner->listings, &draft)))
        error = tapvm_error_new(TAPVM_ERROR_LIMIT, "tapstat has no room for more");
    free(draft.instructions.items);
    return error;
}

static tapvm_error *note_module(struct listed_owner *owner, const json_t *item)
{
    struct listings *listings = owner->listings;
    struct listed_key key = {owner->pid,
                             (uint64_t)json_integer_value(json_object_get(item, "first_id"))};
    json_int_t revision = json_integer_value(json_object_get(item, "revision"));
    const char *name = keep_text(listings, json_object_get(item, "name"));
    if (json_object_get(item, "address") || !key.id || !name)
        return NULL;
    struct listed_module *module =
        set_add_within(&listings->modules, MAX_IDS, &key, sizeof key, sizeof *module);
    if (!module)
        return error_out_of_memory();
    bool is_current = module->round && module->revision == revision;
    tapvm_error *error = is_current ? NULL : fetch_module(owner, key, name);
    if (!error)
        *module = (struct listed_module){key, revision, listings->round + 1};
    return error;
}

static void fetch_code(struct listed_owner *owner)
{
    json_t *modules;
    tapvm_error *error = ask_for_modules(owner->process, &modules);
    for (size_t i = 0; !error && i < json_array_size(modules); i++)
        error = note_module(owner, json_array_get(modules, i));
    json_decref(modules);
    if (error && !process_is_gone(owner->process))
        warn_once(owner->listings,
                  error_prefix(error, "cannot list the code of process %d", owner->process->pid));
    else
        tapvm_error_free(error);
}

/* A process that does not answer is the flush's to complain of. */
static void describe(struct listed_owner *owner)
{
    json_t *reply = NULL;
    tapvm_error *error = process_call(owner->process, "describe", json_object(), &reply);
    if (error) {
        tapvm_error_free(error);
        return;
    }
    const json_t *languages = json_object_get(reply, "languages");
    for (size_t i = 0; i < json_array_size(languages); i++) {
        const char *name = json_string_value(json_object_get(json_array_get(languages, i), "name"));
        owner->has_other_language |= !name || strcmp(name, "WebAssembly") != 0;
    }
    process_note_misuse(owner->process, reply);
    json_decref(reply);
}

static void take_misuse(struct listings *listings, struct process *process)
{
    if (process->misuse && !process->has_told_of_misuse && !listings->misuse) {
        listings->misuse = error_copy(process->misuse);
        process->has_told_of_misuse = true;
    }
}

static tapvm_error *answer_knock(void *context)
{
    struct listed_owner *owner = context;
    describe(owner);
    take_misuse(owner->listings, owner->process);
    if (owner->has_other_language && owner->listings->wants_code)
        fetch_code(owner);
    return NULL;
}

static void await_unloads(struct listed_owner *owner)
{
    if (!owner->linger.is_open)
        tapvm_error_free(
            linger_open(&owner->linger, owner->process, (struct watch){answer_knock, owner}));
}

static struct listed_owner *owner_of(const struct listings *listings, const struct process *process)
{
    struct listed_owner *owner =
        set_find(&listings->owners, &(uint64_t){process->pid}, sizeof(uint64_t));
    return owner && owner->process == process ? owner : NULL;
}

void listings_arrive(struct listings *listings, struct process *process, bool may_gain)
{
    uint64_t pid = (uint64_t)process->pid;
    struct listed_owner *owner = set_add(&listings->owners, &pid, sizeof pid, sizeof *owner);
    if (!owner)
        return;
    linger_close(&owner->linger);
    *owner = (struct listed_owner){.pid = pid, .listings = listings, .process = process};
    for (size_t i = 0; i < listings->modules.count; i++) {
        struct listed_module *module = listings->modules.items[i];
        if (module->key.pid == pid) /* of an earlier program */
            module->revision = -1;
    }
    if (!listings->since_ns)
        listings->since_ns = now_ns();
    if (!may_gain)
        describe(owner);
    if (may_gain || owner->has_other_language)
        await_unloads(owner);
}

void listings_leave(struct listings *listings, struct process *process)
{
    struct listed_owner *owner = owner_of(listings, process);
    if (!owner)
        return;
    take_misuse(listings, process);
    linger_close(&owner->linger);
    set_remove(&listings->owners, owner);
}

void listings_refresh(struct listings *listings, struct process *process)
{
    take_misuse(listings, process);
    struct listed_owner *owner = owner_of(listings, process);
    if (!owner || !listings->wants_code || process->has_exited || process->flush != FLUSH_DONE)
        return;
    answer_knock(owner);
    if (owner->has_other_language)
        await_unloads(owner);
}

void listings_sweep(struct listings *listings)
{
    listings->round++;
    listings->since_ns = now_ns();
    for (size_t i = listings->modules.count; i-- > 0;)
        if (((const struct listed_module *)listings->modules.items[i])->round != listings->round)
            set_remove(&listings->modules, listings->modules.items[i]);
    /* Texts are shared, so they go all at once, and what is still loaded is fetched again. */
    if (listings->texts.bytes > MAX_TEXT_BYTES / 4) {
        set_clear(&listings->modules);
        set_clear(&listings->texts);
    }
    for (size_t i = listings->ids.count; i-- > 0;) {
        struct listed_key key = ((const struct listed_id *)listings->ids.items[i])->key;
        key.id = key.id >> 32 << 32;
        if (!set_find(&listings->modules, &key, sizeof key))
            set_remove(&listings->ids, listings->ids.items[i]);
    }
}

void listings_free(struct listings *listings)
{
    set_clear(&listings->ids);
    set_clear(&listings->owners);
    set_clear(&listings->modules);
    set_clear(&listings->texts);
    tapvm_error_free(listings->misuse);
}

const struct listed_function *listings_find(const struct listings *listings, pid_t pid, uint64_t id)
{
    struct listed_key key = {(uint64_t)pid, id};
    const struct listed_id *found = set_find(&listings->ids, &key, sizeof key);
    return found ? found->function : NULL;
}

size_t listed_index_of(const struct listed_function *function, uint32_t offset)
{
    size_t count = function->instruction_count;
    size_t index = PARTITION_POINT(i, count, function->instructions[i].offset < offset);
    return index < count && function->instructions[index].offset == offset ? index : count;
}

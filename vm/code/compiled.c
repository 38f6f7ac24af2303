/* Loads, installs, retires and frees machine code. */
#include "vm/code/compiled.h"

#include <stdlib.h>

#include "probes/base/clock.h"
#include "vm/arch/cpu.h"
#include "vm/code/arena.h"
#include "vm/code/versions.h"
#include "vm/state/instance.h"

/* A profiler asks what its samples mean a moment later, so replaced code is kept this long. */
#define NAMING_GRACE_NS (500 * NS_PER_MS)

tapvm_compilation compilation_event(tapvm_compilation_event event, const struct recipe *recipe,
                                    uint64_t job)
{
    static const char *const configurations[2][2] = {{"plain", "counting"},
                                                     {"probed", "probed+counting"}};
    return (tapvm_compilation){
        .event = event,
        .function = recipe->function->observed,
        .job = job,
        .configuration =
            configurations[needs_frame(recipe->needs)][!!(recipe->needs & TAPVM_NEEDS_COUNTS)],
        .level = recipe->level,
        .reason = "",
        .cause = "",
    };
}

void compilation_fire(const tapvm_compilation *event)
{
    if (TAPVM_PROBES)
        tapvm_fire_compilation(event, sizeof *event);
}

static struct compiled *place(const struct recipe *recipe, struct image *image, uint64_t job)
{
    struct compiled *code =
        calloc(1, sizeof(*code) + image->functions.count * sizeof(struct membership));
    const uint8_t *address = code ? arena_add(image->bytes, image->size) : NULL;
    if (!address) {
        free(code);
        return NULL;
    }
    free(image->bytes);
    image->bytes = NULL;
    code->recipe = *recipe;
    code->image = *image;
    code->address = address;
    code->job = job;
    *image = (struct image){0};
    return code;
}

static void release(struct compiled *code)
{
    arena_remove(code->address, code->image.size);
    image_free(&code->image);
    free(code);
}

/* How many pieces of code start at or below the address. */
static size_t count_up_to(const tapvm_engine *engine, uintptr_t address)
{
    return PARTITION_POINT(i, engine->compiled_by_address.count,
                           (uintptr_t)engine->compiled_by_address.items[i]->address <= address);
}

struct compiled *compiled_at(tapvm_engine *engine, uintptr_t address)
{
    CHECK(held_locks & LOCK_ENGINE);
    size_t count = count_up_to(engine, address);
    struct compiled *code = count ? engine->compiled_by_address.items[count - 1] : NULL;
    return code && address - (uintptr_t)code->address < code->image.size ? code : NULL;
}

const struct polled_site *compiled_poll_at(tapvm_store *store, uintptr_t address)
{
    struct polled_site *known = &store->polled[(address ^ address >> 8) % COUNT_OF(store->polled)];
    uint64_t freed_count = store->engine->freed_count;
    if (known->address == address && known->freed_count == freed_count)
        return known;
    engine_lock(store->engine);
    const struct compiled *code = compiled_at(store->engine, address);
    engine_unlock(store->engine);
    *known = (struct polled_site){address, freed_count, code, compiled_site_at(code, address)};
    return known;
}

static bool make_known(struct compiled *code)
{
    tapvm_module *module = code->recipe.function->module;
    tapvm_engine *engine = module->engine;
    engine_lock(engine);
    bool is_known =
        ARRAY_RESERVE(&engine->compiled_by_address, engine->compiled_by_address.count + 1);
    if (is_known) {
        size_t index = count_up_to(engine, (uintptr_t)code->address);
        ARRAY_INSERT(&engine->compiled_by_address, index, code);
        LIST_INSERT_HEAD(&engine->compiled, code, link);
        module->native_bytes += code->image.size;
    }
    for (size_t i = 0; is_known && i < code->image.functions.count; i++) {
        struct function *member = &module->functions[code->image.functions.items[i]];
        code->members[i] = (struct membership){.code = code, .function = member};
        LIST_INSERT_HEAD(&member->native.memberships, &code->members[i], link);
    }
    engine_unlock(engine);
    return is_known;
}

struct compiled *compiled_load(const struct recipe *recipe, struct image *image, uint64_t job)
{
    struct compiled *code = place(recipe, image, job);
    if (!code)
        return NULL;
    if (!make_known(code)) {
        release(code);
        return NULL;
    }
    for (size_t i = 0; (recipe->needs & TAPVM_NEEDS_COUNTS) && i < code->image.functions.count; i++)
        tapvm_function_begin_counting(code->members[i].function->observed);
    return code;
}

static void destroy(struct compiled *code)
{
    CHECK(held_locks & LOCK_ENGINE);
    tapvm_module *module = code->recipe.function->module;
    for (size_t i = 0; i < code->image.functions.count; i++)
        LIST_REMOVE(&code->members[i], link);
    size_t index = count_up_to(module->engine, (uintptr_t)code->address) - 1;
    ARRAY_REMOVE(&module->engine->compiled_by_address, index);
    LIST_REMOVE(code, link);
    if (code->retired_epoch)
        LIST_REMOVE(code, retired_link);
    module->native_bytes -= code->image.size;
    module->engine->freed_count++;
    release(code);
}

bool compiled_fits(const struct compiled *code)
{
    const struct recipe *recipe = &code->recipe;
    if (needs_frame(recipe->needs) && recipe->generation != recipe->function->generation)
        return false;
    for (size_t i = 0; i < code->image.functions.count; i++)
        if (function_needs(code->members[i].function) !=
            (i ? recipe->needs & TAPVM_NEEDS_COUNTS : recipe->needs))
            return false;
    return true;
}

bool compiled_offers_twin(const struct compiled *code)
{
    CHECK(held_locks & LOCK_ENGINE);
    if (!code || !code->image.twin)
        return false;
    for (size_t i = 0; i < code->image.functions.count; i++)
        if (needs_frame(function_needs(code->members[i].function)))
            return false;
    return true;
}

static void report_invalidated(const struct compiled *code, const char *reason, const char *cause)
{
    tapvm_compilation event =
        compilation_event(TAPVM_COMPILE_INVALIDATED, &code->recipe, code->job);
    event.reason = reason;
    event.cause = cause;
    event.code_address = code->address;
    event.code_bytes = code->image.size;
    compilation_fire(&event);
}

const uint8_t *compiled_entry_point(const struct function *function)
{
    const struct compiled *code = function->native.installed;
    return code && !needs_frame(code->recipe.needs) ? code->address : native_call_stub;
}

/* `code` may be NULL, which sends calls to the interpreter. */
static void install(struct function *function, struct compiled *code, const char *reason,
                    const char *cause)
{
    CHECK(held_locks & LOCK_ENGINE);
    const struct compiled *old = function->native.installed;
    if (old == code)
        return;
    function->native.installed = code;
    function_update_entry(function);
    tapvm_instance *instance;
    LIST_FOREACH(instance, &function->module->instances, module_link)
        instance->callables[function->index].native = compiled_entry_point(function);
    function->native.next_look = 0;
    if (old && !old->recipe.is_precompiled)
        report_invalidated(old, reason, cause);
}

static void retire(struct compiled **kept)
{
    tapvm_engine *engine = (*kept)->recipe.function->module->engine;
    (*kept)->retired_epoch = engine->epoch + 1;
    LIST_INSERT_HEAD(&engine->retired_compiled, *kept, retired_link);
    *kept = NULL;
}

void compiled_keep(struct compiled *code)
{
    struct function *function = code->recipe.function;
    enum variant variant = variant_for(code->recipe.needs);
    struct compiled **kept = &function->native.kept[variant];
    bool fits = compiled_fits(code);
    if (fits || (*kept && function->native.installed == *kept))
        install(function, fits ? code : NULL, REASON_BETTER_CODE, "recompilation");
    if (*kept) {
        (*kept)->named_until_ns = now_ns() + NAMING_GRACE_NS;
        retire(kept);
    }
    *kept = code;
}

void compiled_note_change(struct function *function)
{
    CHECK(held_locks & LOCK_ENGINE);
    tapvm_engine *engine = function->module->engine;
    const struct membership *member;
    LIST_FOREACH(member, &function->native.memberships, link) {
        struct function *owner = member->code->recipe.function;
        engine->has_unpublished = true;
        if (owner->native.is_changed)
            continue;
        owner->native.is_changed = true;
        owner->native.next_changed = engine->changed;
        engine->changed = owner;
    }
}

/* Plain and counting code stay when the function itself needs something else for a while. */
static void choose_code(struct function *function, const char *cause)
{
    struct compiled **wanted = &function->native.kept[variant_for(function_needs(function))];
    struct compiled **probed = &function->native.kept[VARIANT_PROBED];
    bool fits = *wanted && compiled_fits(*wanted);
    install(function, fits ? *wanted : NULL, REASON_INSTRUMENTATION, cause);
    if (*wanted && !fits)
        retire(wanted);
    if (*probed && probed != wanted)
        retire(probed);
}

void compiled_apply_changes(tapvm_engine *engine)
{
    for (; engine->changed; engine->changed = engine->changed->native.next_changed) {
        engine->changed->native.is_changed = false;
        choose_code(engine->changed, engine->cause);
    }
}

void compiled_sweep(tapvm_engine *engine, uint64_t oldest_epoch)
{
    uint64_t now = now_ns();
    for (struct compiled *code = LIST_FIRST(&engine->retired_compiled), *next; code; code = next) {
        next = LIST_NEXT(code, retired_link);
        if (code->retired_epoch <= oldest_epoch && code->pinned_epoch < oldest_epoch &&
            now >= code->named_until_ns)
            destroy(code);
    }
}

void compiled_unload(tapvm_module *module, const char *cause)
{
    tapvm_engine *engine = module->engine;
    for (struct function **link = &engine->changed; *link;) {
        if ((*link)->module == module)
            *link = (*link)->native.next_changed;
        else
            link = &(*link)->native.next_changed;
    }
    for (uint32_t i = 0; module->native_bytes && i < module->wasm->function_count; i++) {
        struct function *function = &module->functions[i];
        install(function, NULL, REASON_UNLOADED, cause);
        for (struct membership *member = LIST_FIRST(&function->native.memberships), *next; member;
             member = next) {
            next = LIST_NEXT(member, link); /* of other code, since each holds a function once */
            struct compiled *code = member->code;
            install(code->recipe.function, NULL, REASON_UNLOADED, cause);
            destroy(code);
        }
    }
}

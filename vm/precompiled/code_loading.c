/* Opens a module's stored code, and puts it in service function by function. */
#include "vm/precompiled/code_loading.h"

#include <stdlib.h>

#include "probes/base/error.h"
#include "probes/base/fork_guard.h"
#include "vm/code/arena.h"
#include "vm/code/compiled.h"
#include "vm/code/versions.h"
#include "vm/precompiled/code_section.h"
#include "vm/symbols/symbols.h"
#include "vm/upcalls.h"

struct precompiled {
    struct stored_section section;
    atomic_bool is_abandoned; /* a load failed, so the compiler makes whatever is still wanted */
    pthread_mutex_t lock;     /* held while loading, and taken before the engine's */
    struct fork_guard fork_guard;
};

void precompiled_warn(const tapvm_module *module, const tapvm_error *cause)
{
    engine_warn(module->engine,
                "%s runs without its precompiled code, because %s; run `tapvm compile` on it again",
                wasm_module_name(module->wasm), tapvm_error_message(cause));
}

static tapvm_error *open_section(tapvm_module *module, struct wasm_trailer place)
{
    struct precompiled *stored = calloc(1, sizeof(*stored));
    if (!stored) {
        trailer_close(&place);
        return error_out_of_memory();
    }
    stored->section.place = place;
    pthread_mutex_init(&stored->lock, NULL);
    stored->fork_guard.mutex = &stored->lock;
    fork_guard_add(&stored->fork_guard);
    module->precompiled = stored;
    tapvm_error *error = section_open(&stored->section, module->wasm);
    if (error)
        precompiled_close(module);
    return error;
}

tapvm_error *precompiled_open(tapvm_module *module, struct wasm_trailer left)
{
    const tapvm_engine_options *options = &module->engine->options;
    if (!options->allow_precompiled || options->tiering == TAPVM_TIERING_INTERPRETED) {
        trailer_close(&left);
        return NULL;
    }
    struct wasm_trailer place =
        left.exists ? left : trailer_in_memory(module->wasm, PRECOMPILED_SECTION);
    return place.exists ? open_section(module, place) : NULL;
}

void precompiled_close(tapvm_module *module)
{
    struct precompiled *stored = module->precompiled;
    if (!stored)
        return;
    trailer_close(&stored->section.place);
    free(stored->section.index);
    fork_guard_remove(&stored->fork_guard);
    pthread_mutex_destroy(&stored->lock);
    free(stored);
    module->precompiled = NULL;
}

bool precompiled_covers(struct function *function, unsigned needs)
{
    const struct precompiled *stored = function->module->precompiled;
    return stored && !stored->is_abandoned && !needs_frame(needs) &&
           section_has(&stored->section, &(struct recipe){.function = function, .needs = needs});
}

bool precompiled_is_pending(struct function *function, unsigned needs)
{
    return precompiled_covers(function, needs) && !function->native.kept[variant_for(needs)];
}

static tapvm_error *load_if_pending(struct function *function, unsigned needs)
{
    tapvm_engine *engine = function->module->engine;
    engine_lock(engine);
    bool is_pending = precompiled_is_pending(function, needs);
    engine_unlock(engine);
    if (!is_pending)
        return NULL;

    struct recipe recipe = {.function = function, .needs = needs, .is_precompiled = true};
    struct image image = {0};
    tapvm_error *error = section_read(&function->module->precompiled->section, &recipe, &image);
    struct compiled *code = error ? NULL : compiled_load(&recipe, &image, 0);
    arena_seal();
    image_free(&image);
    if (!code)
        return error ? error : tapvm_error_new(TAPVM_ERROR_SYSTEM, "there is no room for code");
    tapvm_name_machine_code(function->observed, code->address, code->image.size);

    engine_lock(engine);
    compiled_keep(code);
    function_update_entry(function);
    engine_unlock(engine);
    return NULL;
}

/* Stored code does not fit while a function that it inlined is observed in another way. */
static bool wants_compiler(const struct function *function, unsigned needs)
{
    tapvm_engine *engine = function->module->engine;
    engine_lock(engine);
    const struct compiled *kept = function->native.kept[variant_for(needs)];
    /* Functions get their new needs one by one, so a misfit means nothing until all have. */
    bool is_wanted =
        kept && !engine->has_unpublished && !(kept->recipe.is_precompiled && compiled_fits(kept));
    engine_unlock(engine);
    return is_wanted;
}

bool precompiled_serve(struct function *function)
{
    tapvm_module *module = function->module;
    if (!module->precompiled)
        return false;
    const struct compiled *code = function->native.installed;
    unsigned needs = code ? code->recipe.needs : function_needs(function);
    if (!precompiled_covers(function, needs))
        return false;
    if (code)
        return code->recipe.is_precompiled;

    lock_take(&module->precompiled->lock, LOCK_PRECOMPILED);
    tapvm_error *error = load_if_pending(function, needs);
    lock_release(&module->precompiled->lock, LOCK_PRECOMPILED);
    if (error && !atomic_exchange(&module->precompiled->is_abandoned, true)) {
        if (arena_problem())
            engine_stop_compiling(module->engine, arena_problem());
        else
            precompiled_warn(module, error);
    }
    tapvm_error_free(error);
    return precompiled_covers(function, needs) && !wants_compiler(function, needs);
}

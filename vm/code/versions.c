/* Makes, finds and retires the versions of a function's threaded code. */
#include "vm/code/versions.h"
#include "probes/base/text.h"
#include "vm/code/compiled.h"
#include "vm/upcalls.h"

#include <tapvm/language.h>

static bool is_kept(unsigned needs)
{
    return (needs & NEEDS_STEPPING) || !(needs & ~TAPVM_NEEDS_COUNTS);
}

static struct code *find_kept(const struct function *function, unsigned needs)
{
    for (struct code *code = function->versions; code; code = code->next_of_function)
        if (code->needs == needs && is_kept(needs))
            return code;
    return NULL;
}

static void add_version(struct function *function, struct code *code)
{
    code->next_of_function = function->versions;
    function->versions = code;
}

/* A kept version is on the function's list when this returns. Any other is still private. */
static tapvm_error *obtain(struct function *function, unsigned needs, struct code **code)
{
    CHECK(held_locks < LOCK_ENGINE);
    tapvm_engine *engine = function->module->engine;
    engine_lock(engine);
    *code = find_kept(function, needs);
    engine_unlock(engine);
    if (*code)
        return NULL;

    if (needs & TAPVM_NEEDS_COUNTS)
        tapvm_function_begin_counting(function->observed);
    tapvm_error *error = code_translate(function, needs, code);
    if (error || !is_kept(needs))
        return error;

    engine_lock(engine);
    struct code *rival = find_kept(function, needs);
    if (rival) {
        code_free(*code);
        *code = rival;
    } else {
        add_version(function, *code);
    }
    engine_unlock(engine);
    return NULL;
}

tapvm_error *function_current_code(struct function *function, struct code **code)
{
    tapvm_engine *engine = function->module->engine;
    engine_lock(engine);
    while (!function->current) {
        /* Translation asks the framework, so it runs unlocked, and may turn out stale. */
        uint32_t generation = function->generation;
        engine_unlock(engine);
        unsigned needs = function_needs(function);
        struct code *made;
        tapvm_error *error = obtain(function, needs, &made);
        if (error)
            return error;
        engine_lock(engine);
        if (generation == function->generation && !function->current) {
            if (!is_kept(needs))
                add_version(function, made);
            function->current = made;
            function_update_entry(function);
        } else if (!is_kept(needs)) {
            code_free(made);
        }
    }
    *code = function->current;
    engine_unlock(engine);
    return NULL;
}

tapvm_error *function_stepping_code(struct function *function, bool counts, struct code **code)
{
    return obtain(function, NEEDS_STEPPING | TAPVM_NEEDS_ENTER | (counts ? TAPVM_NEEDS_COUNTS : 0),
                  code);
}

void function_update_entry(struct function *function)
{
    CHECK(held_locks & LOCK_ENGINE);
    bool interprets = function->current && !function->native.installed &&
                      function->module->engine->tiering != TAPVM_TIERING_COMPILED &&
                      !precompiled_is_pending(function, function->current->needs);
    function->entry = interprets ? function->current->cells : entry_that_chooses;
}

void function_invalidate(struct function *function, const char *cause)
{
    tapvm_engine *engine = function->module->engine;
    engine_lock(engine);
    function->generation++;
    *stpncpy(engine->cause, cause, text_fitting_size(cause, sizeof(engine->cause) - 1)) = '\0';
    compiled_note_change(function);
    struct code *code = function->current;
    if (code) {
        function->current = NULL;
        function_update_entry(function);
        engine->has_unpublished = true;
    }
    if (code && !is_kept(code->needs)) {
        code->is_stale = true;
        code->retired_epoch = engine->epoch + 1;
        code->next_retired = engine->retired;
        engine->retired = code;
    }
    engine_unlock(engine);
}

struct code *frame_code(const struct frame *frame)
{
    CHECK(held_locks & LOCK_ENGINE);
    struct code *code = frame->function->versions;
    while (code && (uintptr_t)frame->ip - (uintptr_t)code->cells >= code_size_bytes(code))
        code = code->next_of_function;
    return code;
}

void version_free(struct code *code)
{
    struct code **link = &code->function->versions;
    while (*link != code)
        link = &(*link)->next_of_function;
    *link = code->next_of_function;
    code_free(code);
}

void versions_free(tapvm_module *module)
{
    tapvm_engine *engine = module->engine;
    engine_lock(engine);
    for (struct code **link = &engine->retired; *link;) {
        if ((*link)->function->module == module)
            *link = (*link)->next_retired;
        else
            link = &(*link)->next_retired;
    }
    engine_unlock(engine);
    for (uint32_t i = 0; i < module->wasm->function_count; i++)
        while (module->functions[i].versions)
            version_free(module->functions[i].versions);
}

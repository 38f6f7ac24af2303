/* The policy of the compiled tier. */
#include "vm/tiering/tiering.h"

#include <sys/param.h>

#include "probes/base/clock.h"
#include "vm/precompiled/code_loading.h"
#include "vm/state/store.h"
#include "vm/tiering/queue.h"

/* A short run should not pay for loading LLVM. */
#define WARM_UP_NS (10 * NS_PER_MS)
#define HEAT_BETWEEN_LOOKS 64
/*
 * A call takes longer than a loop's turn, by about its body's size. The cap keeps a single sample
 * from making a function hot.
 */
#define BYTES_LIKE_A_TURN 32
#define MOST_CALL_HEAT 16

/*
 * How long a frame may run beside better code that has no OSR entry at its loop, in heat. Asking
 * for the outermost loops comes first, and sooner.
 */
#define LONG_FRAME_HEAT 500
#define MOST_INTERPRETED_MISSES 1000
#define MOST_BASELINE_MISSES 8000

/* Above this, missing counting versions are made as baseline code, or a tracer would wait minutes.
 */
#define MOST_AWAITED_OPTIMISED_BYTES 20000
/* A tracer that waits for them asks on every round of the watcher. */
#define REQUEST_LAPSES_NS (2 * NS_PER_S)

/* About what compiling it costs. */
static uint64_t heat_for_baseline_code(const struct function *function)
{
    return 2 + function_body_bytes(function) / 256;
}

/* About a tenth of what that costs, since it runs on another core. */
static uint64_t heat_for_optimised_code(const struct function *function)
{
    return 124 + function_body_bytes(function) / 4;
}

static bool may_compile(const struct function *function)
{
    return function->module->engine->tiering != TAPVM_TIERING_INTERPRETED &&
           !function->native.has_failed &&
           function->generation >= function->native.retry_generation;
}

static bool is_warm(tapvm_engine *engine)
{
    uint64_t now = now_ns();
    uint64_t since = 0;
    return !atomic_compare_exchange_strong(&engine->first_hot_ns, &since, now) &&
           now >= since + WARM_UP_NS;
}

static const struct compiled *compile_now(tapvm_store *store, struct function *function,
                                          enum level level)
{
    /* It is tried again only if its needs changed meanwhile, and no code fits them. */
    for (uint32_t generation = function->generation; may_compile(function);
         generation = function->generation) {
        unsigned needs = function_needs(function);
        queue_submit(function, needs, level, URGENCY_AWAITED);
        queue_wait(function, needs, generation, store);
        if (generation == function->generation || function->native.installed)
            break;
    }
    return function->native.installed;
}

/* An offset of 0 asks only for the outermost loops. */
static void ask_for_entry(struct function *function, uint32_t offset)
{
    struct native_state *native = &function->native;
    engine_lock(function->module->engine);
    bool is_asked = false;
    for (size_t i = 0; i < MOST_ASKED_LOOPS; i++)
        is_asked |= native->asked_loops[i] == offset;
    if (offset ? !is_asked : !native->asked_count)
        native->asked_loops[native->asked_count++ % MOST_ASKED_LOOPS] = offset;
    engine_unlock(function->module->engine);
}

static void stress(tapvm_store *store, struct function *function)
{
    const struct compiled *code = function->native.installed;
    if (!code && store_one_in(store, 3))
        compile_now(store, function, store_one_in(store, 2) ? LEVEL_BASELINE : LEVEL_OPTIMISED);
    else if (code && code->recipe.level == LEVEL_BASELINE && store_one_in(store, 8))
        compile_now(store, function, LEVEL_OPTIMISED);
}

static void look_at(struct function *function, uint64_t heat)
{
    const struct compiled *code = function->native.installed;
    uint64_t wanted = code ? heat_for_optimised_code(function) : heat_for_baseline_code(function);
    atomic_store_explicit(&function->native.next_look,
                          heat < wanted ? wanted : heat + HEAT_BETWEEN_LOOKS, memory_order_relaxed);
    if (heat < wanted || !may_compile(function))
        return;
    if (!code)
        queue_submit(function, function_needs(function), LEVEL_BASELINE, URGENCY_HOT);
    else if (code->recipe.measures && is_warm(function->module->engine))
        queue_submit(function, code->recipe.needs, LEVEL_OPTIMISED, URGENCY_OPTIMISING);
}

static void add_heat(tapvm_store *store, struct function *function, uint32_t units)
{
    if (precompiled_serve(function))
        return;
    uint64_t heat = function_heat(function) + units;
    atomic_store_explicit(&function->native.heat, heat, memory_order_relaxed);
    if (store->engine->stress_seed)
        stress(store, function);
    else if (heat >= atomic_load_explicit(&function->native.next_look, memory_order_relaxed))
        look_at(function, heat);
}

void tiering_add_heat_of_call(tapvm_store *store, struct function *function)
{
    if (function->module)
        add_heat(store, function,
                 MIN(1 + function_body_bytes(function) / BYTES_LIKE_A_TURN, MOST_CALL_HEAT));
}

void tiering_add_heat_of_loop(tapvm_store *store, struct function *function)
{
    add_heat(store, function, 1);
}

void tiering_add_heat_after_entry(tapvm_store *store, struct function *function, uint32_t age)
{
    if (age == LONG_FRAME_HEAT)
        ask_for_entry(function, 0);
    if (age >= LONG_FRAME_HEAT || store->engine->stress_seed)
        add_heat(store, function, 1);
}

const struct compiled *tiering_code_for_call(tapvm_store *store, struct function *function)
{
    if (precompiled_serve(function))
        return function->native.installed;
    if (store->engine->stress_seed)
        stress(store, function);
    const struct compiled *code = function->native.installed;
    if (!code && store->engine->tiering == TAPVM_TIERING_COMPILED)
        return compile_now(store, function, LEVEL_BASELINE);
    return code;
}

static void note_missed_entry(tapvm_store *store, const struct compiled *code, uint32_t offset,
                              uint32_t limit)
{
    struct function *function = code->recipe.function;
    bool is_stressed = store->engine->stress_seed;
    if (!code->recipe.asked_count)
        limit = LONG_FRAME_HEAT;
    if (is_stressed ? function->native.missed_entries++ > 2
                    : ++function->native.missed_entries < limit)
        return;
    ask_for_entry(function, code->recipe.asked_count ? offset : 0);
    if (is_stressed) {
        compile_now(store, function, LEVEL_OPTIMISED);
    } else if (may_compile(function)) {
        function->native.missed_entries = 0;
        queue_submit(function, code->recipe.needs, LEVEL_OPTIMISED, URGENCY_OPTIMISING);
    }
}

const struct compiled *tiering_code_for_loop(tapvm_store *store, struct function *function,
                                             uint32_t offset, const struct compiled *running)
{
    const struct compiled *code =
        running ? function->native.installed : tiering_code_for_call(store, function);
    if (!code || code == running || !compiled_fits(code))
        return NULL;
    if (!image_has_entry_loop(&code->image, offset)) {
        note_missed_entry(store, code, offset,
                          running ? MOST_BASELINE_MISSES : MOST_INTERPRETED_MISSES);
        return NULL;
    }
    if (!store->engine->stress_seed)
        function->native.missed_entries = 0;
    return code;
}

void tiering_plan_ahead(struct function *function)
{
    tapvm_engine *engine = function->module->engine;
    if (!TAPVM_PROBES || engine->options.no_counting_ahead || !may_compile(function))
        return;
    engine_lock(engine);
    const struct compiled *code = function->native.installed;
    if (code && !needs_frame(code->recipe.needs) &&
        !precompiled_covers(function, code->recipe.needs)) {
        unsigned needs = code->recipe.needs ^ TAPVM_NEEDS_COUNTS;
        const struct compiled *other = function->native.kept[variant_for(needs)];
        if (!other || other->recipe.level < code->recipe.level ||
            other->recipe.asked_count < code->recipe.asked_count)
            queue_submit(function, needs, code->recipe.level, URGENCY_AHEAD);
    }
    engine_unlock(engine);
}

static bool lacks_counting_version(const struct compiled *code)
{
    const struct function *function = code->recipe.function;
    return code == function->native.installed && !code->recipe.needs &&
           !function->native.kept[VARIANT_COUNTING] && may_compile(function) &&
           !precompiled_covers(code->recipe.function, TAPVM_NEEDS_COUNTS);
}

static bool awaits_counting_version(const struct compiled *code)
{
    return code->recipe.function->native.is_counting_awaited && lacks_counting_version(code);
}

bool tiering_counting_is_ready(tapvm_engine *engine)
{
    uint64_t missing_bytes = 0;
    const struct compiled *code;
    engine_lock(engine);
    bool is_new_request = now_ns() >= engine->counting_awaited_until_ns;
    LIST_FOREACH(code, &engine->compiled, link) {
        struct native_state *native = &code->recipe.function->native;
        if (is_new_request && code == native->installed)
            native->is_counting_awaited = true;
        if (awaits_counting_version(code))
            missing_bytes += function_body_bytes(code->recipe.function);
    }
    LIST_FOREACH(code, &engine->compiled, link)
        if (awaits_counting_version(code))
            queue_submit(code->recipe.function, TAPVM_NEEDS_COUNTS,
                         missing_bytes > MOST_AWAITED_OPTIMISED_BYTES ? LEVEL_BASELINE
                                                                      : code->recipe.level,
                         URGENCY_AWAITED);
    engine->counting_awaited_until_ns = missing_bytes ? now_ns() + REQUEST_LAPSES_NS : 0;
    engine_unlock(engine);
    return !missing_bytes || !queue_is_open();
}

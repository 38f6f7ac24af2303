/* The policy of the compiled tier. */
#include "vm/tiering/tiering.h"

#include <sys/param.h>

#include "probes/base/clock.h"
#include "vm/precompiled/code_loading.h"
#include "vm/state/store.h"
#include "vm/tiering/queue.h"

/* A short run should not pay for a compiler: it takes this much heat, and then this long. */
#define FIRST_HEAT 24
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
#define LONG_FRAME_HEAT 125
#define MOST_INTERPRETED_MISSES 1000
#define MOST_BASELINE_MISSES 2000

/*
 * Counting branches slows level 1, and most functions of a large program never reach level 2. Only
 * a small module counts them from the start.
 */
#define MOST_EAGERLY_PROFILED_BLOCKS 20000
/* The first function to be optimised must also repay some of the time that loading LLVM takes. */
#define HEAT_FOR_LLVM 750
/* A process that has lasted this long is likely to go on, and so to repay more optimising. */
#define LONG_LIVED_NS (2 * NS_PER_S)
#define LONG_LIVED_DISCOUNT 4
/*
 * How long a tracer waits for counting versions at level 2, before the rest are made at level 1.
 * One large function with no twin could take longer than that by itself.
 */
#define MOST_OPTIMISING_WAIT_NS (400 * NS_PER_MS)
#define MOST_AWAITED_BODY_BYTES 10000
/* A tracer that waits for them asks on every round of the watcher. */
#define REQUEST_LAPSES_NS (2 * NS_PER_S)

/* About what compiling it costs. */
static uint64_t heat_for_baseline_code(const struct function *function)
{
    return 6 + function_body_bytes(function) / 64;
}

/* About a quarter of what that costs, since it runs on another core. */
static uint64_t heat_for_optimised_code(const struct function *function)
{
    uint64_t heat = 150 + function_body_bytes(function);
    bool is_long_lived = now_ns() >= function->module->engine->started_ns + LONG_LIVED_NS;
    return is_long_lived ? heat / LONG_LIVED_DISCOUNT : heat;
}

static bool may_compile(const struct function *function)
{
    return function->module->engine->tiering != TAPVM_TIERING_INTERPRETED &&
           !function->native.has_failed &&
           function->generation >= function->native.retry_generation;
}

static bool is_warm(tapvm_engine *engine, bool has_hot_function)
{
    uint64_t since = engine->first_hot_ns;
    if (since)
        return now_ns() >= since + WARM_UP_NS;
    if (has_hot_function)
        atomic_compare_exchange_strong(&engine->first_hot_ns, &since, now_ns());
    return false;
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

static uint64_t heat_of_profile(const struct function *function)
{
    return heat_for_optimised_code(function) / 4;
}

static uint64_t heat_for_profiling(const struct function *function)
{
    return heat_for_optimised_code(function) - heat_of_profile(function);
}

void tiering_choose_measurements(struct recipe *recipe)
{
    const struct function *function = recipe->function;
    recipe->heat = function_heat(function);
    recipe->takes_heat = recipe->level == LEVEL_BASELINE && function_may_be_optimised(function);
    recipe->counts_branches =
        recipe->takes_heat && !function->native.is_profiled &&
        (function->module->wasm->counter_count <= MOST_EAGERLY_PROFILED_BLOCKS ||
         (function->module->engine->deserves_llvm && recipe->heat >= heat_for_profiling(function)));
}

/* `code` is NULL in the interpreter. */
static uint64_t heat_to_replace(const struct function *function, const struct compiled *code)
{
    if (!code)
        return heat_for_baseline_code(function) +
               (function->module->engine->first_hot_ns ? 0 : FIRST_HEAT);
    if (!code->recipe.counts_branches)
        return heat_for_profiling(function);
    return MAX(heat_for_optimised_code(function), code->recipe.heat + heat_of_profile(function));
}

static void replace_baseline_code(struct function *function, const struct compiled *code)
{
    if (code->recipe.counts_branches)
        function->native.is_profiled = true;
    /* If it has to wait for its turn, it first stops counting branches. */
    if (!function->native.is_profiled || (code->recipe.counts_branches && queue_is_optimising()))
        queue_submit(function, function_needs(function), LEVEL_BASELINE, URGENCY_HOT);
    else
        queue_submit(function, code->recipe.needs, LEVEL_OPTIMISED, URGENCY_OPTIMISING);
}

static void look_at(struct function *function, uint64_t heat)
{
    tapvm_engine *engine = function->module->engine;
    const struct compiled *code = function->native.installed;
    uint64_t wanted = heat_to_replace(function, code);
    /* Until the engine is warm, what is wanted may yet fall. */
    if (!is_warm(engine, heat >= wanted))
        return;
    /* It falls once more, when the process turns out to be long-lived. */
    uint64_t next_look = heat < wanted ? MIN(wanted, 2 * heat) : heat + HEAT_BETWEEN_LOOKS;
    atomic_store_explicit(&function->native.next_look, next_look, memory_order_relaxed);
    if (heat < wanted || !may_compile(function) || (code && !code->recipe.takes_heat))
        return;
    if (!code)
        return queue_submit(function, function_needs(function), LEVEL_BASELINE, URGENCY_HOT);
    if (heat >= wanted + HEAT_FOR_LLVM)
        engine->deserves_llvm = true;
    if (engine->deserves_llvm)
        replace_baseline_code(function, code);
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
    engine_lock(engine);
    for (enum variant variant = VARIANT_PLAIN; variant <= VARIANT_COUNTING; variant++) {
        const struct compiled *code = function->native.kept[variant];
        if (!compiled_offers_twin(code) || !may_compile(function) ||
            !function_may_be_optimised(function))
            continue;
        unsigned needs = code->recipe.needs ^ TAPVM_NEEDS_COUNTS;
        if (!precompiled_covers(function, needs))
            queue_submit(function, needs, LEVEL_OPTIMISED, URGENCY_AHEAD);
    }
    engine_unlock(engine);
}

/* The level of the counting version that a tracer still waits for, or 0. */
static enum level awaited_level(const struct compiled *code, bool is_late)
{
    const struct function *function = code->recipe.function;
    if (code != function->native.installed || code->recipe.needs ||
        !function->native.is_counting_awaited || !may_compile(function) ||
        precompiled_covers(code->recipe.function, TAPVM_NEEDS_COUNTS))
        return 0;
    bool may_optimise =
        !is_late && function_may_be_optimised(function) &&
        (code->image.twin || function_body_bytes(function) <= MOST_AWAITED_BODY_BYTES);
    enum level level = may_optimise ? code->recipe.level : LEVEL_BASELINE;
    const struct compiled *counting = function->native.kept[VARIANT_COUNTING];
    return counting && counting->recipe.level >= level ? 0 : level;
}

bool tiering_counting_is_ready(tapvm_engine *engine)
{
    bool is_ready = true;
    engine_lock(engine);
    uint64_t now = now_ns();
    bool is_new_request = now >= engine->counting_awaited_until_ns;
    if (is_new_request)
        engine->counting_awaited_since_ns = now;
    bool is_late = now >= engine->counting_awaited_since_ns + MOST_OPTIMISING_WAIT_NS;
    const struct compiled *code;
    LIST_FOREACH(code, &engine->compiled, link) {
        struct function *function = code->recipe.function;
        if (is_new_request && code == function->native.installed)
            function->native.is_counting_awaited = true;
        enum level level = awaited_level(code, is_late);
        if (level)
            queue_submit(function, TAPVM_NEEDS_COUNTS, level, URGENCY_AWAITED);
        is_ready &= !level;
    }
    engine->counting_awaited_until_ns = is_ready ? 0 : now + REQUEST_LAPSES_NS;
    engine_unlock(engine);
    return is_ready || !queue_is_open();
}

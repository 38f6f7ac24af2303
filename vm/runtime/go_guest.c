#include "vm/runtime/go_guest.h"

void go_guest_adopt(tapvm_instance *instance)
{
    const struct wasm_module *wasm = instance->module->wasm;
    const struct go_offsets *offsets = go_offsets_of(wasm);
    if (!offsets)
        return;
    uint64_t slot_count = GO_FIRST_TABLE_SLOT + (uint64_t)wasm->function_count;
    struct goroutine_layout layout = {
        .memory = (uintptr_t)instance->memory_base,
        .sp = (uintptr_t)instance_global(instance, GO_SP_GLOBAL),
        .g = (uintptr_t)instance_global(instance, GO_G_GLOBAL),
        .first_id = instance->module->functions[0].id,
        .pc_start = (uint64_t)GO_FIRST_TABLE_SLOT << GO_PLACE_BITS,
        .pc_end = slot_count << GO_PLACE_BITS,
        .g_stack = GO_G_STACK_BOTTOM,
        .g_m = GO_G_M,
        .g_saved = GO_G_SAVED_SP,
        .g_id = offsets->g_id,
        .m_current_g = offsets->m_current_g,
    };
    tapvm_store *store = instance->store;
    engine_lock(store->engine);
    store->go = (struct go_guest){.layout = layout, .instance = instance};
    engine_unlock(store->engine);
}

const struct go_runtime *go_module_runtime(tapvm_module *module)
{
    CHECK(held_locks & LOCK_ENGINE);
    struct go_runtime *runtime = &module->go_runtime;
    return runtime->program || go_runtime_find(module->wasm, runtime) ? runtime : NULL;
}

const struct go_runtime *go_guest_runtime(tapvm_store *store)
{
    const struct go_runtime *runtime =
        store->go.instance ? go_module_runtime(store->go.instance->module) : NULL;
    if (!runtime)
        store->go = (struct go_guest){0};
    return runtime;
}

static uint64_t read_word(const void *memory, uint64_t address)
{
    uint64_t size = memory_bytes(memory), word = 0;
    if (address < size && size - address >= sizeof(word))
        memcpy(&word, ((const struct memory *)memory)->base + address, sizeof(word));
    return word;
}

uint64_t go_guest_word(const tapvm_store *store, uint64_t address)
{
    return read_word(store->go.instance->memory, address);
}

uint64_t go_guest_running(const tapvm_store *store, bool follows_yield)
{
    uint64_t g = instance_global(store->go.instance, GO_G_GLOBAL)->bits;
    uint64_t m = g ? go_guest_word(store, g + GO_G_M) : 0;
    uint64_t current = m ? go_guest_word(store, m + store->go.layout.m_current_g) : 0;
    if (current || !m || !follows_yield)
        return current;
    /* runtime.mcall passes it as the argument of the scheduler's first function. */
    uint64_t g0 = go_guest_word(store, m + GO_M_G0);
    return go_guest_word(store, go_guest_word(store, g0 + GO_G_SAVED_SP) - GO_WORD_BYTES);
}

struct go_stack go_guest_stack(const tapvm_store *store, uint64_t g)
{
    struct go_stack stack = {.read = read_word, .memory = store->go.instance->memory};
    if (!g)
        return stack;
    stack.known_end = stack.top = go_guest_word(store, g + GO_G_STACK_TOP);
    stack.saved_pc = go_guest_word(store, g + GO_G_SAVED_PC);
    stack.sp = instance_global(store->go.instance, GO_SP_GLOBAL)->i32;
    if (stack.sp < go_guest_word(store, g + GO_G_STACK_BOTTOM) || stack.sp >= stack.top)
        stack.sp = go_guest_word(store, g + GO_G_SAVED_SP);
    return stack;
}

#include "vm/cli/core_encoding.h"

#include "probes/base/error.h"
#include "probes/base/text.h"
#include "vm/cli/core_format.h"
#include "vm/cli/memory_extents.h"
#include "vm/module/encoding.h"
#include "vm/module/section.h"
#include "vm/runtime/call_stack.h"
#include "vm/state/instance.h"
#include "vm/symbols/symbols.h"

#define MOST_SUSPENDED_FRAMES 1000000
#define REF_NULL "\xd0"
#define END_CODE 0x0b
#define LIMITS_64_BIT 4
#define SEGMENT_WITH_INDEX 2
/* Other readers of modules stop at 100,000. */
#define MOST_DATA_SEGMENTS 65536

static void put_bytes(struct core_bytes *out, const void *bytes, size_t size)
{
    out->has_failed = out->has_failed || !ARRAY_RESERVE(&out->all, out->all.count + size);
    if (out->has_failed || !size)
        return;
    memcpy(out->all.items + out->all.count, bytes, size);
    out->all.count += size;
}

static void put_byte(struct core_bytes *out, uint8_t byte)
{
    put_bytes(out, &byte, 1);
}

static void put_all(struct core_bytes *out, const struct core_bytes *more)
{
    out->has_failed |= more->has_failed;
    put_bytes(out, more->all.items, more->all.count);
}

static void put_unsigned(struct core_bytes *out, uint64_t number)
{
    for (; number >= LEB_MORE; number >>= 7)
        put_byte(out, (uint8_t)(number | LEB_MORE));
    put_byte(out, (uint8_t)number);
}

static void put_signed(struct core_bytes *out, int64_t number)
{
    for (; number < -LEB_SIGN || number >= LEB_SIGN; number >>= 7)
        put_byte(out, (uint8_t)(number | LEB_MORE));
    put_byte(out, (uint8_t)(number & ~LEB_MORE));
}

/* The text is printable, and so valid UTF-8. */
static void put_name(struct core_bytes *out, const char *text)
{
    size_t size = text_fitting_size(text, CORE_MAX_NAME_BYTES);
    put_unsigned(out, size);
    put_bytes(out, text, size);
}

/* As it follows a const instruction. */
static void put_number(struct core_bytes *out, tapvm_type type, const union slot *slot)
{
    if (type == TAPVM_I32 || type == TAPVM_I64)
        put_signed(out, type == TAPVM_I32 ? (int32_t)slot->i32 : (int64_t)slot->bits);
    else
        put_bytes(out, slot->v128, type == TAPVM_F32 ? 4 : type == TAPVM_F64 ? 8 : 16);
}

/* Frames */

static void put_locals(struct core_bytes *out, const struct call_frame *frame)
{
    struct function *function = frame->function;
    uint32_t count = frame->place.tier == TIER_SUSPENDED ? 0 : function_local_count(function);
    const tapvm_type *types = frame->interpreted && !function->native.was_deoptimised
                                  ? function_local_types(function)
                                  : NULL;
    /* Before its first instruction, a frame may not have cleared its other locals yet. */
    bool is_new =
        frame->place.offset == function->module->wasm->functions[function->index].code_offset;
    put_unsigned(out, count);
    for (uint32_t i = 0; i < count; i++) {
        if (!types || types[i] == TAPVM_V128 || type_is_reference(types[i])) {
            put_byte(out, CORE_MISSING_VALUE);
            continue;
        }
        bool is_zero = is_new && i >= function->signature->parameter_count;
        put_byte(out, wasm_type_code(types[i]));
        put_number(out, types[i], is_zero ? &(union slot){0} : &frame->interpreted->slots[i]);
    }
}

struct core_place {
    uint32_t function, offset;
};

static void put_position(struct core_bytes *out, const struct wasm_module *wasm,
                         struct core_place place)
{
    put_unsigned(out, place.function);
    put_unsigned(out, place.offset - wasm->functions[place.function].body_offset);
}

static void put_place(struct core_bytes *out, const struct wasm_module *wasm,
                      struct core_place place)
{
    struct source_frame sources[SOURCE_MAX_FRAMES];
    size_t count =
        wasm_source_frames(wasm, place.function, place.offset, sources, COUNT_OF(sources));
    put_position(out, wasm, place);
    put_unsigned(out, place.offset);
    put_unsigned(out, count);
    for (size_t i = 0; i < count; i++) {
        put_name(out, sources[i].function);
        put_name(out, sources[i].file ? sources[i].file : "");
        put_unsigned(out, sources[i].line);
        put_unsigned(out, sources[i].column);
    }
}

const tapvm_instance *core_main_instance(const tapvm_store *store)
{
    const tapvm_instance *main = store->instances;
    for (const tapvm_instance *other = main; other; other = other->next)
        if (other->module->wasm->bytes.size >= main->module->wasm->bytes.size)
            main = other;
    return main;
}

void core_stack_record(struct core_stack *stack, tapvm_store *store)
{
    const struct wasm_module *wasm = core_main_instance(store)->module->wasm;
    engine_lock(store->engine);
    struct call_stack calls = call_stack_open(store, MOST_SUSPENDED_FRAMES, true);
    for (struct call_frame frame; call_stack_next(&calls, &frame);) {
        if (frame.function->module->wasm != wasm)
            continue;
        stack->frame_count++;
        struct core_place place = {frame.function->index, frame.place.offset};
        stack->frames.has_failed |= !set_add(&stack->places, &place, sizeof place, sizeof place);
        put_byte(&stack->frames, CORE_VERSION);
        put_unsigned(&stack->frames, 0); /* the instance */
        put_position(&stack->frames, wasm, place);
        put_locals(&stack->frames, &frame);
        put_unsigned(&stack->frames, 0); /* operands */
    }
    call_stack_close(&calls);
    engine_unlock(store->engine);
}

void core_stack_free(struct core_stack *stack)
{
    free(stack->frames.all.items);
    set_clear(&stack->places);
}

/* Sections */

struct encoder {
    FILE *file;
    struct core_bytes section, head;
    bool is_too_large;
};

static void write_out(struct encoder *encoder, struct core_bytes *bytes)
{
    if (bytes->all.count)
        fwrite(bytes->all.items, 1, bytes->all.count, encoder->file);
    bytes->all.count = 0;
}

/* Writes the section that has been put together, to which the caller will add `more_bytes`. */
static void write_section(struct encoder *encoder, enum section_id id, uint64_t more_bytes)
{
    uint64_t size = encoder->section.all.count + more_bytes;
    encoder->is_too_large |= size > UINT32_MAX;
    put_byte(&encoder->head, id);
    put_unsigned(&encoder->head, size);
    write_out(encoder, &encoder->head);
    write_out(encoder, &encoder->section);
}

static void write_process(struct encoder *encoder, const tapvm_instance *instance)
{
    const struct wasm_module *wasm = instance->module->wasm;
    struct core_bytes *out = &encoder->section;
    put_name(out, CORE_SECTION);
    put_byte(out, CORE_VERSION);
    put_name(out, wasm_module_name(wasm));
    write_section(encoder, SECTION_CUSTOM, 0);

    put_name(out, CORE_MODULES_SECTION);
    put_unsigned(out, 1);
    put_byte(out, CORE_VERSION);
    put_name(out, wasm_module_name(wasm));
    write_section(encoder, SECTION_CUSTOM, 0);

    put_name(out, CORE_INSTANCES_SECTION);
    put_unsigned(out, 1);
    put_byte(out, CORE_VERSION);
    put_unsigned(out, 0); /* the module */
    put_unsigned(out, wasm->memory_count);
    for (uint32_t i = 0; i < wasm->memory_count; i++)
        put_unsigned(out, i);
    put_unsigned(out, wasm->global_count);
    for (uint32_t i = 0; i < wasm->global_count; i++)
        put_unsigned(out, i);
    write_section(encoder, SECTION_CUSTOM, 0);
}

static void write_stack(struct encoder *encoder, const struct wasm_module *wasm,
                        const struct core_stack *stack, const tapvm_error *trap)
{
    struct core_bytes *out = &encoder->section;
    put_name(out, CORE_STACK_SECTION);
    put_byte(out, CORE_VERSION);
    put_name(out, "main");
    put_unsigned(out, stack->frame_count);
    put_all(out, &stack->frames);
    write_section(encoder, SECTION_CUSTOM, 0);

    put_name(out, CORE_TRAP_SECTION);
    put_byte(out, CORE_TRAP_VERSION);
    put_name(out, tapvm_error_message(trap));
    put_unsigned(out, stack->places.count);
    for (size_t i = 0; i < stack->places.count; i++)
        put_place(out, wasm, *(const struct core_place *)stack->places.items[i]);
    write_section(encoder, SECTION_CUSTOM, 0);
}

/* A reference means nothing outside its process, so it only keeps the place of its global. */
static void put_constant(struct core_bytes *out, tapvm_type type, const union slot *slot)
{
    static const char *const opcodes[] = {
        [TAPVM_I32] = "\x41",         [TAPVM_I64] = "\x42",      [TAPVM_F32] = "\x43",
        [TAPVM_F64] = "\x44",         [TAPVM_V128] = "\xfd\x0c", [TAPVM_FUNCREF] = REF_NULL,
        [TAPVM_EXTERNREF] = REF_NULL, [TAPVM_ANYREF] = REF_NULL, [TAPVM_EXNREF] = REF_NULL};
    put_bytes(out, opcodes[type], strlen(opcodes[type]));
    if (type_is_reference(type))
        put_byte(out, wasm_type_code(type));
    else
        put_number(out, type, slot);
    put_byte(out, END_CODE);
}

static void write_globals(struct encoder *encoder, const tapvm_instance *instance)
{
    const struct wasm_module *wasm = instance->module->wasm;
    struct core_bytes *out = &encoder->section;
    put_unsigned(out, wasm->global_count);
    for (uint32_t i = 0; i < wasm->global_count; i++) {
        put_byte(out, wasm_type_code(wasm->globals[i].type));
        put_byte(out, false); /* mutable */
        put_constant(out, wasm->globals[i].type, instance_global(instance, i));
    }
    write_section(encoder, SECTION_GLOBAL, 0);
}

static void write_memory_types(struct encoder *encoder, const tapvm_instance *instance)
{
    struct core_bytes *out = &encoder->section;
    put_unsigned(out, instance->module->wasm->memory_count);
    for (uint32_t i = 0; i < instance->module->wasm->memory_count; i++) {
        struct wasm_limits limits = instance->memories[i]->declared;
        put_byte(out, limits.has_max | (limits.is_64_bit ? LIMITS_64_BIT : 0));
        put_unsigned(out, memory_bytes(instance->memories[i]) / WASM_PAGE_BYTES);
        if (limits.has_max)
            put_unsigned(out, limits.max);
    }
    write_section(encoder, SECTION_MEMORY, 0);
}

/* Of an active segment. */
static void put_segment_head(struct core_bytes *out, const tapvm_instance *instance,
                             struct memory_extent extent)
{
    if (extent.memory)
        put_unsigned(out, SEGMENT_WITH_INDEX);
    put_unsigned(out, extent.memory);
    put_constant(out, wasm_address_type(instance->memories[extent.memory]->declared),
                 &(union slot){.bits = extent.start});
    put_unsigned(out, extent.bytes);
}

/* The guest's bytes go straight to the file. */
static void write_data(struct encoder *encoder, const tapvm_instance *instance)
{
    memory_extents extents = {0};
    uint32_t count = instance->module->wasm->memory_count;
    for (uint32_t i = 0; i < count; i++)
        encoder->section.has_failed |=
            !memory_find_extents(instance->memories[i], i, MOST_DATA_SEGMENTS / count, &extents);
    uint64_t bytes = 0;
    for (size_t i = 0; i < extents.count; i++) {
        put_segment_head(&encoder->head, instance, extents.items[i]);
        bytes += encoder->head.all.count + extents.items[i].bytes;
        encoder->head.all.count = 0;
    }
    put_unsigned(&encoder->section, extents.count);
    write_section(encoder, SECTION_DATA, bytes);
    for (size_t i = 0; i < extents.count && !encoder->is_too_large && !ferror(encoder->file); i++) {
        struct memory_extent extent = extents.items[i];
        put_segment_head(&encoder->head, instance, extent);
        write_out(encoder, &encoder->head);
        fwrite(instance->memories[extent.memory]->base + extent.start, 1, extent.bytes,
               encoder->file);
    }
    free(extents.items);
}

tapvm_error *core_encode(const tapvm_instance *instance, const struct core_stack *stack,
                         const tapvm_error *trap, FILE *file)
{
    const struct wasm_module *wasm = instance->module->wasm;
    struct encoder encoder = {.file = file};
    fwrite(wasm->bytes.data, 1, WASM_PREAMBLE_BYTES, file);
    write_process(&encoder, instance);
    write_stack(&encoder, wasm, stack, trap);
    if (wasm->memory_count)
        write_memory_types(&encoder, instance);
    write_globals(&encoder, instance);
    if (wasm->memory_count)
        write_data(&encoder, instance);
    free(encoder.section.all.items);
    free(encoder.head.all.items);
    if (encoder.is_too_large)
        return tapvm_error_new(TAPVM_ERROR_LIMIT,
                               "a section would be larger than the format's 4 GiB");
    return encoder.section.has_failed || encoder.head.has_failed ? error_out_of_memory() : NULL;
}

/* The steps of a capture program. The detail grows in place: values, then the stack, then texts. */
#include "probes/capture/capture.h"

#include "probes/base/clock.h"
#include "probes/base/hash.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#define WORD_BYTES 8
#define MOST_BUFFERS 1024 /* that one call reads or writes */

static const struct capture_register NOTHING = {.value.kind = TAPVM_USDT_NULL};

static const struct {
    uint8_t bytes, kind;
} SCALARS[CAPTURE_SCALAR_COUNT] = {
    [CAPTURE_U8] = {1, TAPVM_USDT_UNSIGNED},  [CAPTURE_U16] = {2, TAPVM_USDT_UNSIGNED},
    [CAPTURE_U32] = {4, TAPVM_USDT_UNSIGNED}, [CAPTURE_U64] = {8, TAPVM_USDT_UNSIGNED},
    [CAPTURE_I8] = {1, TAPVM_USDT_SIGNED},    [CAPTURE_I16] = {2, TAPVM_USDT_SIGNED},
    [CAPTURE_I32] = {4, TAPVM_USDT_SIGNED},   [CAPTURE_I64] = {8, TAPVM_USDT_SIGNED},
    [CAPTURE_F32] = {4, TAPVM_USDT_F32},      [CAPTURE_F64] = {8, TAPVM_USDT_F64},
};

static struct capture_register number(enum tapvm_usdt_kind kind, uint64_t bits)
{
    return (struct capture_register){.value = {.kind = kind, .bits = bits}, .address = bits};
}

static bool is_integer(const struct capture_register *operand)
{
    uint8_t kind = operand->value.kind;
    return kind == TAPVM_USDT_I32 || kind == TAPVM_USDT_SIGNED || kind == TAPVM_USDT_UNSIGNED;
}

static uint64_t field_of(uint64_t bits, unsigned first, unsigned width, bool is_signed)
{
    bits <<= 64 - first - width;
    return is_signed ? (uint64_t)((int64_t)bits >> (64 - width)) : bits >> (64 - width);
}

static struct capture_register scalar(enum capture_scalar type, uint64_t bits)
{
    unsigned width = SCALARS[type].bytes * 8U;
    struct capture_register made = number(
        SCALARS[type].kind, field_of(bits, 0, width, SCALARS[type].kind == TAPVM_USDT_SIGNED));
    if (type == CAPTURE_I32)
        made.address = (uint32_t)bits;
    if (type == CAPTURE_F32) {
        float narrow;
        memcpy(&narrow, &bits, sizeof narrow);
        memcpy(&made.value.bits, &(double){narrow}, sizeof(double));
    }
    return made;
}

static struct capture_register signless_i32(uint64_t bits)
{
    struct capture_register made = scalar(CAPTURE_I32, bits);
    made.value.kind = TAPVM_USDT_I32;
    return made;
}

static bool is_in_memory(const tapvm_guest_view *guest, uint64_t address, uint64_t bytes)
{
    return guest->memory && address <= guest->memory_bytes &&
           bytes <= guest->memory_bytes - address;
}

static struct capture_register load(const tapvm_guest_view *guest, enum capture_scalar type,
                                    uint64_t address)
{
    uint64_t bits = 0;
    if (!is_in_memory(guest, address, SCALARS[type].bytes))
        return NOTHING;
    memcpy(&bits, guest->memory + address, SCALARS[type].bytes);
    return scalar(type, bits);
}

static struct capture_register wasm_value(const struct capture_source *source, uint64_t index)
{
    if (index >= source->value_count)
        return NOTHING;
    const tapvm_value *value = &source->values[index];
    switch (value->type) {
    case TAPVM_I32:
        return signless_i32((uint32_t)value->i32);
    case TAPVM_I64:
        return scalar(CAPTURE_I64, (uint64_t)value->i64);
    case TAPVM_F32:
        return scalar(CAPTURE_F32, (uint32_t)value->i32);
    case TAPVM_F64:
        return scalar(CAPTURE_F64, (uint64_t)value->i64);
    default:
        return NOTHING;
    }
}

/* Past its `bytes` a word is padding, which holds whatever was there before. */
static struct capture_register frame_word(const tapvm_guest_view *guest, uint64_t offset,
                                          unsigned bytes)
{
    struct capture_register word = load(guest, CAPTURE_I64, guest->frame_address + offset);
    if (offset >= guest->frame_bytes || !bytes || !is_integer(&word))
        return NOTHING;
    if (bytes == sizeof(uint32_t))
        return signless_i32(word.value.bits);
    return bytes >= WORD_BYTES
               ? word
               : scalar(CAPTURE_U64, field_of(word.value.bits, 0, bytes * 8, false));
}

static struct capture_register frame_argument(const tapvm_guest_view *guest, uint64_t index)
{
    unsigned used = index < guest->described_words ? guest->used_bytes[index] : 0;
    return index * WORD_BYTES < guest->results_offset
               ? frame_word(guest, index * WORD_BYTES, used ? used : WORD_BYTES)
               : NOTHING;
}

static struct capture_register frame_result(const tapvm_guest_view *guest, uint64_t index)
{
    uint64_t offset = guest->results_offset + index * WORD_BYTES;
    if (index == 0 && guest->is_result_float)
        return load(guest, guest->result_bytes == WORD_BYTES ? CAPTURE_F64 : CAPTURE_F32,
                    guest->frame_address + offset);
    return frame_word(guest, offset, index == 0 ? guest->result_bytes : WORD_BYTES);
}

static struct capture_register keep(struct capture *capture, enum tapvm_usdt_kind kind,
                                    const void *start, uint64_t bytes)
{
    size_t kept = MIN(bytes, TAPVM_USDT_MAX_TEXT), offset = capture->detail.size;
    if (kept > sizeof capture->bytes - offset)
        return NOTHING;
    memcpy(capture->bytes + offset, start, kept);
    capture->detail.size += kept;
    return (struct capture_register){
        .value = {.bits = hash_bytes_wide(capture->bytes + offset, kept),
                  .offset = (uint16_t)offset,
                  .length = (uint16_t)kept,
                  .kind = kind,
                  .is_cut = kept < bytes}};
}

static struct capture_register copy_bytes(struct capture *capture, const tapvm_guest_view *guest,
                                          enum tapvm_usdt_kind kind, uint64_t address,
                                          uint64_t bytes)
{
    return is_in_memory(guest, address, bytes) ? keep(capture, kind, guest->memory + address, bytes)
                                               : NOTHING;
}

/* Each item of the list is an address and a size. */
static struct capture_register gather(struct capture *capture, const tapvm_guest_view *guest,
                                      uint64_t list, uint64_t bytes)
{
    uint8_t text[TAPVM_USDT_MAX_TEXT];
    size_t wanted = MIN(bytes, sizeof text);
    for (size_t i = 0, size = 0; size < wanted; i++) {
        struct capture_register item = load(guest, CAPTURE_U64, list + i * WORD_BYTES);
        uint32_t address = (uint32_t)item.value.bits;
        size_t piece = MIN(item.value.bits >> 32, wanted - size);
        if (i == MOST_BUFFERS || !is_integer(&item) ||
            (piece && !is_in_memory(guest, address, piece)))
            return NOTHING;
        memcpy(text + size, guest->memory + address, piece);
        size += piece;
    }
    return keep(capture, TAPVM_USDT_TEXT, text, bytes);
}

static struct capture_register name_file(struct capture *capture, const tapvm_guest_view *guest,
                                         struct capture_register descriptor, bool has_number)
{
    char text[2 * TAPVM_USDT_MAX_TEXT]; /* so that a name which does not fit is marked as cut */
    uint32_t fd = (uint32_t)descriptor.address;
    size_t start = has_number ? (size_t)snprintf(text, sizeof text, "%u<", fd) : 0;
    size_t size = guest->name_file ? guest->name_file(guest->host_frame, fd, text + start,
                                                      sizeof text - start - 1)
                                   : 0;
    if (!size)
        return has_number ? descriptor : NOTHING;
    text[start + size] = '>';
    return keep(capture, TAPVM_USDT_TEXT, text, start + size + has_number);
}

static struct capture_register copy_string(struct capture *capture, const tapvm_guest_view *guest,
                                           uint64_t address, uint64_t most)
{
    if (!is_in_memory(guest, address, 1))
        return NOTHING;
    uint64_t wanted = most && most <= TAPVM_USDT_MAX_TEXT ? most : TAPVM_USDT_MAX_TEXT + 1;
    uint64_t searched = MIN(wanted, guest->memory_bytes - address);
    size_t length = strnlen((const char *)guest->memory + address, searched);
    /* It runs into the end of the memory. */
    if (length == searched && searched < wanted)
        return NOTHING;
    return copy_bytes(capture, guest, TAPVM_USDT_TEXT, address, length);
}

static struct capture_register run_leaf(const struct capture_step *step,
                                        const struct capture_source *source)
{
    const tapvm_guest_view *guest = &source->guest;
    uint64_t n = (uint64_t)step->n;
    switch (step->op) {
    case CAPTURE_constant:
        return number(TAPVM_USDT_SIGNED, n);
    case CAPTURE_argument:
        return guest->has_frame ? frame_argument(guest, n) : wasm_value(source, n);
    case CAPTURE_result:
        return guest->has_frame ? frame_result(guest, n) : wasm_value(source, n);
    case CAPTURE_frame:
        return guest->frame_bytes ? number(TAPVM_USDT_UNSIGNED, guest->frame_address) : NOTHING;
    case CAPTURE_clock:
        return number(TAPVM_USDT_UNSIGNED, now_ns());
    case CAPTURE_goroutine:
        return guest->task_id_address ? load(guest, CAPTURE_U64, guest->task_id_address) : NOTHING;
    default:
        return NOTHING;
    }
}

struct capture_register capture_read(const struct capture_source *source, enum capture_op op,
                                     unsigned index)
{
    return run_leaf(&(struct capture_step){.op = op, .n = index}, source);
}

static struct capture_register formatted(struct capture *capture, const struct capture_step *step,
                                         const struct capture_source *source)
{
    char text[TAPVM_USDT_MAX_TEXT + 2]; /* so that one which does not fit is marked as cut */
    text[0] = '\0';
    uint64_t index = (uint64_t)step->n;
    if (index >= source->value_count)
        return run_leaf(step, source); /* Go has its values in its frame */
    const tapvm_value *value = &source->values[index];
    if (source->format && source->format(source->frame, value, text, sizeof text))
        return keep(capture, TAPVM_USDT_TEXT, text, strnlen(text, sizeof text));
    if (value->type >= TAPVM_FUNCREF && value->ref)
        return keep(capture, TAPVM_USDT_TEXT, "ref", strlen("ref"));
    return run_leaf(step, source);
}

/* No function is asked for more, since a hostile one may have thousands. */
#define MOST_NAMED_PARAMETERS 64

static const char *parameter_name(const struct capture_source *source, uint32_t index)
{
    return index < MOST_NAMED_PARAMETERS
               ? source->lifter->lift_value(source->guest.host_frame, index, NULL, NULL)
               : NULL;
}

static struct capture_register parameter_names(struct capture *capture,
                                               const struct capture_source *source)
{
    char text[TAPVM_USDT_MAX_TEXT + 1];
    size_t size = 0;
    const char *name;
    for (uint32_t i = 0; size < sizeof text && (name = parameter_name(source, i)); i++)
        size += (size_t)snprintf(text + size, sizeof text - size, "%s ", name);
    return keep(capture, TAPVM_USDT_TEXT, text, MIN(size, TAPVM_USDT_MAX_TEXT));
}

static struct capture_register lifted(struct capture *capture, const struct capture_source *source,
                                      uint32_t index)
{
    char text[TAPVM_USDT_MAX_TEXT];
    struct tapvm_usdt_captured value = {.kind = TAPVM_USDT_NULL};
    source->lifter->lift_value(source->guest.host_frame, index, &value, text);
    return value.kind == TAPVM_USDT_TEXT
               ? keep(capture, TAPVM_USDT_TEXT, text, value.length + value.is_cut)
               : number(value.kind, value.bits);
}

static struct capture_register lifted_argument(struct capture *capture,
                                               const struct capture_source *source, uint32_t n)
{
    if (n == CAPTURE_PARAMETER_NAMES)
        return parameter_names(capture, source);
    if (n == CAPTURE_LIFTED_ZERO)
        return number(TAPVM_USDT_UNSIGNED, 0);
    if (n < CAPTURE_PARAMETER_NAMES)
        return lifted(capture, source, n);
    const char *name;
    for (uint32_t i = 0; (name = parameter_name(source, i)); i++)
        if (capture_parameter_named(name) == n)
            return lifted(capture, source, i);
    return NOTHING;
}

static struct capture_register run_step(struct capture *capture, const struct capture_step *step,
                                        const struct capture_source *source)
{
    if (source->lifter && step->op == CAPTURE_argument)
        return lifted_argument(capture, source, (uint32_t)step->n);
    if (source->lifter && step->op == CAPTURE_result && step->n == CAPTURE_LIFTED_RESULT)
        return lifted(capture, source, TAPVM_LIFTED_RESULT);
    if (step->op == CAPTURE_argument || step->op == CAPTURE_result)
        return formatted(capture, step, source);
    if (step->op < CAPTURE_later)
        return run_leaf(step, source);
    const tapvm_guest_view *guest = &source->guest;
    struct capture_register a = capture->registers[step->a];
    const struct capture_register *b = &capture->registers[step->b];
    uint64_t n = (uint64_t)step->n;
    bool is_float = a.value.kind == TAPVM_USDT_F32 || a.value.kind == TAPVM_USDT_F64;
    if (step->op == CAPTURE_later ||
        (step->op == CAPTURE_string && a.value.kind == TAPVM_USDT_TEXT) ||
        (step->op == CAPTURE_cast && is_float && SCALARS[n].kind == a.value.kind))
        return a;
    if (!is_integer(&a))
        return NOTHING;
    switch (step->op) {
    case CAPTURE_nonzero:
        return a.value.bits ? a : NOTHING;
    case CAPTURE_add:
        a.value.bits += n;
        a.address += n;
        a.value.kind = a.value.kind == TAPVM_USDT_I32 ? TAPVM_USDT_SIGNED : a.value.kind;
        return a;
    case CAPTURE_load:
        return load(guest, (enum capture_scalar)n, a.address);
    case CAPTURE_cast:
        return scalar((enum capture_scalar)n, a.value.bits);
    case CAPTURE_field:
        return number(a.value.kind, field_of(a.value.bits, n % 64, (unsigned)(n / 64),
                                             a.value.kind != TAPVM_USDT_UNSIGNED));
    case CAPTURE_string:
        return copy_string(capture, guest, a.address, n);
    case CAPTURE_mask:
        return number(TAPVM_USDT_UNSIGNED, a.address & n);
    case CAPTURE_file:
        return name_file(capture, guest, a, n != 0);
    case CAPTURE_unless:
        return is_integer(b) && !b->value.bits ? a : NOTHING;
    case CAPTURE_gather:
        return is_integer(b) ? gather(capture, guest, a.address, b->value.bits) : NOTHING;
    case CAPTURE_text:
    case CAPTURE_bytes: {
        enum tapvm_usdt_kind kind = step->op == CAPTURE_text ? TAPVM_USDT_TEXT : TAPVM_USDT_BYTES;
        return is_integer(b) ? copy_bytes(capture, guest, kind, a.address, b->value.bits) : NOTHING;
    }
    default:
        return NOTHING;
    }
}

static void run_steps(struct capture *capture, bool is_late, const struct capture_source *source)
{
    const struct capture_program *program = capture->program;
    for (size_t i = 0; i < program->step_count; i++)
        if (program->steps[i].is_late == is_late)
            capture->registers[i] = run_step(capture, &program->steps[i], source);
        else if (!is_late)
            capture->registers[i] = NOTHING;
}

static void copy_stack(struct capture *capture, const struct capture_source *entry)
{
    struct tapvm_usdt_capture *detail = &capture->detail;
    struct tapvm_usdt_place *places = (void *)(capture->bytes + detail->places_offset);
    detail->place_count = (uint8_t)MIN(entry->place_count, TAPVM_USDT_MAX_PLACES);
    detail->is_stack_cut = entry->is_stack_cut || detail->place_count < entry->place_count;
    for (size_t i = 0; i < detail->place_count; i++)
        places[i] = (struct tapvm_usdt_place){entry->places[i].id, entry->places[i].offset, 0};
    detail->stack_hash = hash_bytes_wide(places, detail->place_count * sizeof *places);
    for (size_t i = 0; i < detail->place_count; i++)
        places[i].tier = entry->places[i].tier;
    detail->size += detail->place_count * sizeof *places;
}

void capture_begin(struct capture *capture, const struct capture_program *program,
                   const struct capture_source *entry)
{
    size_t values_end =
        sizeof capture->detail + program->output_count * sizeof(struct tapvm_usdt_captured);
    capture->program = program;
    capture->detail = (struct tapvm_usdt_capture){.size = values_end,
                                                  .values_offset = sizeof capture->detail,
                                                  .value_count = program->output_count,
                                                  .places_offset = (uint16_t)values_end};
    if (program->wants_stack)
        copy_stack(capture, entry);
    run_steps(capture, false, entry);
}

const struct tapvm_usdt_capture *capture_end(struct capture *capture,
                                             const struct capture_source *exit, uint64_t selection)
{
    const struct capture_program *program = capture->program;
    if (exit)
        run_steps(capture, true, exit);
    struct tapvm_usdt_captured *values = (void *)(capture->bytes + capture->detail.values_offset);
    for (size_t i = 0; i < program->output_count; i++) {
        values[i] = capture->registers[program->outputs[i].step].value;
        values[i].label = program->outputs[i].label;
    }
    capture->detail.selection = selection;
    return &capture->detail;
}

/* A saved run is the start of the struct, up to the last register in use, and then the detail. */
static size_t head_size(const struct capture_program *program)
{
    return offsetof(struct capture, registers) +
           program->step_count * sizeof(struct capture_register);
}

size_t capture_saved_size(const struct capture *capture)
{
    return head_size(capture->program) + capture->detail.size;
}

void capture_save(const struct capture *capture, void *saved)
{
    memcpy(mempcpy(saved, capture, head_size(capture->program)), capture->bytes,
           capture->detail.size);
}

void capture_restore(struct capture *capture, const void *saved)
{
    size_t head = head_size(*(const struct capture_program *const *)saved);
    const struct tapvm_usdt_capture *detail = (const void *)((const char *)saved + head);
    memcpy(capture, saved, head);
    memcpy(capture->bytes, detail, detail->size);
}

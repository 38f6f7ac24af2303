/* Applies C's operators to a value's type and place. It knows Rust's slices, Vec and String too. */
#include "vm/symbols/variables/value_parts.h"

#include <dwarf.h>
#include <inttypes.h>
#include <stdio.h>

#include "probes/base/error.h"
#include "vm/symbols/variables/name_list.h"

#define unreadable(...) tapvm_error_new(TAPVM_ERROR_UNSUPPORTED, __VA_ARGS__)

static struct type type_of(const struct source_value *value)
{
    return type_describe(value->info, value->type);
}

static const char *label(const struct type *type)
{
    if (*type->name)
        return type->name;
    return type->kind == TYPE_ARRAY ? "an array" : type->kind == TYPE_POINTER ? "a pointer" : "it";
}

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static void move(struct source_value *value, int64_t offset, struct source_type type)
{
    value->type = type;
    value->address.addend += offset;
    for (uint32_t i = 0; i < value->piece_count; i++)
        value->pieces[i].offset -= offset;
}

/* Where the first `bytes` of a value are: a number's bits, or with *is_address, that address. */
static bool find_bytes(const struct source_value *value, uint32_t bytes,
                       struct source_number *number, bool *is_address)
{
    *number = value->address;
    *is_address = true;
    for (uint32_t i = 0; i < value->piece_count; i++) {
        const struct source_piece *piece = &value->pieces[i];
        if (piece->offset > 0 || piece->offset + piece->bytes < bytes)
            continue;
        *number = (struct source_number){.origin = piece->origin, .start = piece->start};
        *is_address = piece->is_address;
        if (*is_address)
            number->addend = -piece->offset;
        else
            number->low_bit = 8 * -piece->offset;
        return *is_address || bytes - piece->offset <= (int64_t)sizeof(uint64_t);
    }
    return !value->piece_count;
}

static uint32_t stored_bytes(const struct source_value *value, const struct type *type)
{
    return value->bits ? (value->low_bit + value->bits + 7) / 8 : type->bytes;
}

static tapvm_error *read_scalar(const struct source_value *value, const struct type *type,
                                struct source_number *number)
{
    uint32_t bytes = stored_bytes(value, type);
    bool is_address;
    if (!bytes)
        return unreadable("%s is empty", label(type));
    if (bytes > sizeof(uint64_t))
        return unreadable("it is wider than 64 bits; read its members low and high");
    if (!find_bytes(value, bytes, number, &is_address))
        return unreadable("that part is optimised out");
    if (is_address) {
        if (number->load_count == SOURCE_MAX_LOADS)
            return usage_error("it goes through more than %d pointers", SOURCE_MAX_LOADS - 1);
        while (bytes & (bytes - 1))
            bytes++;
        number->loads[number->load_count++] = (struct source_load){number->addend, bytes};
        number->addend = 0;
    }
    number->low_bit += value->low_bit;
    number->bits = value->bits ?: 8 * type->bytes;
    /* The low half of a 128-bit integer has no sign. */
    number->is_signed = type->is_signed && !value->is_low_half;
    return NULL;
}

static tapvm_error *read_address(const struct source_value *value, const struct type *type,
                                 struct source_number *number)
{
    bool is_address;
    if (!find_bytes(value, stored_bytes(value, type) ?: 1, number, &is_address) || !is_address)
        return unreadable("%s is not in memory as a whole; name a part of it", label(type));
    number->bits = 8 * pointer_bytes(value->info);
    return NULL;
}

static tapvm_error *follow(struct source_value *value, const struct type *pointer)
{
    struct source_number address = {0};
    tapvm_error *error = read_scalar(value, pointer, &address);
    if (!error && address.low_bit)
        error = unreadable("the pointer shares a parameter with other members");
    if (!error)
        *value =
            (struct source_value){value->module, value->info, pointer->target, .address = address};
    return error;
}

/* Goes through C++'s references, and if asked through pointers, and gives the type behind them. */
static tapvm_error *reach(struct source_value *value, bool follows_pointers, struct type *type)
{
    for (;;) {
        *type = type_of(value);
        if (type->kind != TYPE_REFERENCE && (type->kind != TYPE_POINTER || !follows_pointers))
            return NULL;
        tapvm_error *error = follow(value, type);
        if (error)
            return error;
    }
}

static void enter(struct source_value *value, const struct member *member)
{
    move(value, member->offset, member->type);
    value->low_bit = member->low_bit;
    value->bits = member->bits;
}

/* Rust calls the members of a tuple __0, __1 and so on. */
static const char *written_name(const char *name)
{
    return starts_with(name, "__") && name[2] >= '0' && name[2] <= '9' ? name + 2 : name;
}

/* Its own members hide those of its base classes and anonymous members. `names` may be NULL. */
static bool search_members(struct source_value *value, const char *name, struct name_list *names,
                           uint32_t depth)
{
    struct type type = type_of(value);
    for (int is_inner = 0; is_inner <= 1 && type.kind == TYPE_STRUCTURE; is_inner++) {
        struct entry_walk walk = {.entry = type.entry};
        while (walk_next_child(value->info, &walk)) {
            struct member member;
            if (!type_member_at(value->info, &walk.entry, &member) || is_inner != !member.name)
                continue;
            struct source_value part = *value;
            enter(&part, &member);
            if (is_inner ? depth < MAX_TYPE_DEPTH && search_members(&part, name, names, depth + 1)
                         : !strcmp(member.name, name) || !strcmp(written_name(member.name), name)) {
                *value = part;
                return true;
            }
            if (names && member.name)
                name_list_add(names, NULL, written_name(member.name));
        }
    }
    return false;
}

static bool enter_named(struct source_value *value, const char *name)
{
    return search_members(value, name, NULL, 0);
}

/* From a structure to the one member that fills it, as in Rust's NonNull, Cell and newtypes. */
static bool unwrap(struct source_value *value, const struct type *type)
{
    struct entry_walk walk = {.entry = type->entry};
    struct member member, only = {0};
    uint32_t count = 0;
    while (type->kind == TYPE_STRUCTURE && walk_next_child(value->info, &walk))
        if (type_member_at(value->info, &walk.entry, &member) &&
            type_describe(value->info, member.type).bytes) {
            only = member;
            count++;
        }
    if (count != 1 || type_describe(value->info, only.type).bytes != type->bytes)
        return false;
    enter(value, &only);
    return true;
}

static struct type unwrap_all(struct source_value *value)
{
    struct type type = type_of(value);
    for (uint32_t i = 0; i < MAX_TYPE_DEPTH && unwrap(value, &type); i++)
        type = type_of(value);
    return type;
}

static struct source_type first_template_argument(struct debug_info *info, const struct type *type)
{
    struct entry_walk walk = {.entry = type->entry};
    while (walk_next_child(info, &walk))
        if (info->dw->dwarf_tag(&walk.entry) == DW_TAG_template_type_parameter)
            return entry_type(info, &walk.entry);
    return (struct source_type){0};
}

/* A pointer to elements, and their number. */
struct sequence {
    struct source_value start, length;
    struct type pointer;
};

static bool as_sequence(const struct source_value *value, struct sequence *sequence)
{
    struct source_value whole = *value;
    struct type type = type_of(&whole);
    if (strcmp(type.name, "String") == 0 && enter_named(&whole, "vec"))
        type = type_of(&whole);
    sequence->start = sequence->length = whole;
    bool is_vec = starts_with(type.name, "Vec<") && enter_named(&sequence->start, "buf") &&
                  enter_named(&sequence->length, "len");
    if (is_vec)
        enter_named(&sequence->start, "inner"); /* in newer releases */
    if (is_vec ? !enter_named(&sequence->start, "ptr")
               : !enter_named(&sequence->start, "data_ptr") ||
                     !enter_named(&sequence->length, "length") ||
                     type.bytes != 2 * pointer_bytes(value->info))
        return false;
    sequence->pointer = unwrap_all(&sequence->start);
    if (is_vec)
        sequence->pointer.target = first_template_argument(value->info, &type);
    return sequence->pointer.kind == TYPE_POINTER;
}

static bool is_named(struct debug_info *info, struct source_type type, const char *name)
{
    struct type described = type_describe(info, type);
    return described.kind == TYPE_INTEGER && strcmp(described.name, name) == 0 &&
           described.bytes == 1;
}

/* Rust's text, also behind references. */
static bool as_text(struct source_value value, struct sequence *text)
{
    struct type type;
    tapvm_error *error = reach(&value, true, &type);
    bool is_text =
        !error && as_sequence(&value, text) && is_named(value.info, text->pointer.target, "u8");
    tapvm_error_free(error);
    return is_text;
}

tapvm_error *part_member(struct source_value *value, const char *name)
{
    struct type type;
    tapvm_error *error = reach(value, true, &type);
    struct name_list names = {0};
    if (error || search_members(value, name, &names, 0))
        return error;
    bool is_high = strcmp(name, "high") == 0;
    if (type.kind == TYPE_INTEGER && type.bytes == 2 * sizeof(uint64_t) && !value->bits &&
        (is_high || strcmp(name, "low") == 0)) {
        move(value, is_high ? sizeof(uint64_t) : 0, value->type);
        value->bits = 64;
        value->is_low_half = !is_high;
        return NULL;
    }
    if (type.kind == TYPE_UNKNOWN)
        return usage_error("DWARF does not say which members %s has", label(&type));
    return usage_error("%s has no member '%s'; it has %s", label(&type), name,
                       name_list_text(&names));
}

tapvm_error *part_element(struct source_value *value, int64_t index)
{
    struct type type;
    tapvm_error *error = reach(value, false, &type);
    if (error)
        return error;
    struct sequence sequence;
    if (as_sequence(value, &sequence)) {
        *value = sequence.start;
        type = sequence.pointer;
    }
    if (type.kind != TYPE_POINTER && type.kind != TYPE_ARRAY)
        return usage_error("%s is neither a pointer nor an array", label(&type));
    struct type element = type_describe(value->info, type.target);
    if (element.kind == TYPE_UNKNOWN)
        return usage_error(
            "it points to %s, whose size is unknown; say what to read, as in u32(...)",
            *element.name ? element.name : "something");
    /* An array of one often stands for any number at a structure's end. */
    if (type.kind == TYPE_ARRAY && (index < 0 || (type.count > 1 && index >= type.count)))
        return usage_error("%" PRId64 " is outside the array of %u", index, type.count);
    int32_t offset;
    if (__builtin_mul_overflow(index, element.bytes, &offset))
        return usage_error("element %" PRId64 " is more than 2 GiB away", index);
    error = type.kind == TYPE_POINTER ? follow(value, &type) : NULL;
    move(value, offset, type.target);
    return error;
}

tapvm_error *part_read(struct source_value *value, struct source_reading *reading)
{
    *reading = (struct source_reading){.form = SOURCE_ADDRESS};
    struct type type;
    tapvm_error *error = reach(value, false, &type);
    if (error)
        return error;
    struct sequence sequence;
    if (as_text(*value, &sequence)) {
        reading->form = SOURCE_TEXT;
        type = type_of(&sequence.length);
        return read_scalar(&sequence.start, &sequence.pointer, &reading->number)
                   ?: read_scalar(&sequence.length, &type, &reading->length);
    }
    if (as_sequence(value, &sequence))
        return read_scalar(&sequence.start, &sequence.pointer, &reading->number);
    type = unwrap_all(value);
    if ((type.kind == TYPE_POINTER || type.kind == TYPE_ARRAY) &&
        is_named(value->info, type.target, "char")) {
        reading->form = SOURCE_C_TEXT;
        reading->most_bytes = type.count;
    }
    switch (type.kind) {
    case TYPE_FLOAT:
        if (type.bytes != sizeof(float) && type.bytes != sizeof(double))
            return unreadable("%s is a float of neither 32 nor 64 bits", label(&type));
        reading->form = SOURCE_FLOAT;
        return read_scalar(value, &type, &reading->number);
    case TYPE_INTEGER:
        reading->form = SOURCE_INTEGER;
        return read_scalar(value, &type, &reading->number);
    case TYPE_POINTER:
    case TYPE_REFERENCE:
        return read_scalar(value, &type, &reading->number);
    default:
        return read_address(value, &type, &reading->number);
    }
}

tapvm_error *part_extent(struct source_value *value, uint64_t *address, uint32_t *size)
{
    struct type type = type_of(value);
    struct source_number number;
    tapvm_error *error = read_address(value, &type, &number);
    if (error)
        return error;
    if (number.origin != SOURCE_CONSTANT || number.load_count)
        return usage_error("its address depends on a pointer");
    *address = number.start + number.addend;
    *size = stored_bytes(value, &type);
    return *size ? NULL : unreadable("its size is unknown");
}

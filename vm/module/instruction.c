/* Decodes instructions and writes their immediates as text. */
#include "vm/module/instruction.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "probes/base/text.h"
#include "vm/module/encoding.h"

static void read_labels(struct reader *reader, struct wasm_instruction *instruction)
{
    instruction->table.count = read_u32(reader);
    instruction->table.labels_offset = reader_offset(reader);
    for (uint32_t i = 0; i <= instruction->table.count && !reader->error; i++)
        read_u32(reader);
}

struct wasm_access read_memarg(struct reader *reader)
{
    enum {
        HAS_INDEX = 1 << 6
    };
    const uint8_t *where = reader->at;
    uint32_t flags = read_u32(reader);
    if (flags >= 2 * HAS_INDEX)
        reader_fail(reader, where, TAPVM_ERROR_MALFORMED, "malformed memop flags 0x%x", flags);
    struct wasm_access access = {.align_log2 = flags % HAS_INDEX};
    access.index = flags & HAS_INDEX ? read_u32(reader) : 0;
    access.offset = read_u64(reader);
    return access;
}

struct wasm_catch read_catch(struct reader *reader)
{
    enum {
        KEEPS_REF = 1,
        CATCHES_ALL = 2
    };
    const uint8_t *where = reader->at;
    uint8_t flags = read_byte(reader);
    if (flags > (KEEPS_REF | CATCHES_ALL))
        reader_fail(reader, where, TAPVM_ERROR_MALFORMED, "malformed catch clause");
    struct wasm_catch clause = {.has_tag = !(flags & CATCHES_ALL), .keeps_ref = flags & KEEPS_REF};
    if (clause.has_tag)
        clause.tag = read_u32(reader);
    clause.label = read_u32(reader);
    return clause;
}

void read_ordering(struct reader *reader)
{
    if (read_byte(reader))
        reader_fail(reader, reader->at - 1, TAPVM_ERROR_MALFORMED, "zero byte expected");
}

static void read_catches(struct reader *reader, struct wasm_instruction *instruction)
{
    instruction->catch_count = read_u32(reader);
    instruction->catches_offset = reader_offset(reader);
    for (uint32_t i = 0; i < instruction->catch_count && !reader->error; i++)
        read_catch(reader);
}

static void read_label_cast(struct reader *reader, const struct wasm_module *module,
                            struct wasm_instruction *instruction)
{
    enum {
        SOURCE_IS_NULLABLE = 1,
        TARGET_IS_NULLABLE = 2
    };
    const uint8_t *where = reader->at;
    uint8_t flags = read_byte(reader);
    if (flags > (SOURCE_IS_NULLABLE | TARGET_IS_NULLABLE))
        reader_fail(reader, where, TAPVM_ERROR_MALFORMED, "malformed cast flags");
    instruction->cast.label = read_u32(reader);
    instruction->cast.source =
        read_heap_type(reader, module) | (flags & SOURCE_IS_NULLABLE ? 0 : WASM_NON_NULL);
    instruction->cast.target =
        read_heap_type(reader, module) | (flags & TARGET_IS_NULLABLE ? 0 : WASM_NON_NULL);
}

void read_instruction(struct reader *reader, const struct wasm_module *module,
                      struct wasm_instruction *instruction)
{
    *instruction = (struct wasm_instruction){.offset = reader_offset(reader), .bits = {0}};
    instruction->opcode = read_opcode(reader);
    enum immediate_kind kind = opcode_effects[instruction->opcode].immediates;
    switch (kind) {
    case IMMEDIATE_NONE:
        break;
    case IMMEDIATE_BLOCK:
        instruction->block = read_block_type(reader, module, NULL);
        break;
    case IMMEDIATE_CATCHES:
        instruction->block = read_block_type(reader, module, NULL);
        read_catches(reader, instruction);
        break;
    case IMMEDIATE_LABELS:
        read_labels(reader, instruction);
        break;
    case IMMEDIATE_CAST:
        instruction->cast.target = read_heap_type(reader, module);
        if (instruction->opcode == OP_REF_TEST || instruction->opcode == OP_REF_CAST)
            instruction->cast.target |= WASM_NON_NULL;
        break;
    case IMMEDIATE_LABEL_CAST:
        read_label_cast(reader, module, instruction);
        break;
    case IMMEDIATE_ORDERING:
        read_ordering(reader);
        break;
    case IMMEDIATE_VALUE_TYPE:
        for (uint32_t count = read_u32(reader); count > 0 && !reader->error; count--)
            instruction->exact_type = read_value_type(reader, module);
        break;
    case IMMEDIATE_HEAP_TYPE:
        instruction->exact_type = read_heap_type(reader, module);
        break;
    case IMMEDIATE_LABEL:
    case IMMEDIATE_FUNCTION:
    case IMMEDIATE_LOCAL:
    case IMMEDIATE_GLOBAL:
    case IMMEDIATE_TABLE:
    case IMMEDIATE_ELEMENT:
    case IMMEDIATE_MEMORY:
    case IMMEDIATE_DATA:
    case IMMEDIATE_TAG:
    case IMMEDIATE_TYPE:
        instruction->index = read_u32(reader);
        break;
    case IMMEDIATE_TYPE_TABLE:
    case IMMEDIATE_TABLES:
    case IMMEDIATE_ELEMENT_TABLE:
    case IMMEDIATE_MEMORIES:
    case IMMEDIATE_DATA_MEMORY:
    case IMMEDIATE_TYPES ... IMMEDIATE_TYPE_ELEMENT:
        instruction->index = read_u32(reader);
        instruction->second_index = read_u32(reader);
        break;
    case IMMEDIATE_ACCESS:
    case IMMEDIATE_LANE_ACCESS:
        instruction->memory = read_memarg(reader);
        if (kind == IMMEDIATE_LANE_ACCESS)
            instruction->memory.lane = read_byte(reader);
        break;
    case IMMEDIATE_LANE_OF_2 ... IMMEDIATE_LANE_OF_16:
        instruction->index = read_byte(reader);
        break;
    case IMMEDIATE_I32:
    case IMMEDIATE_I64:
    case IMMEDIATE_F32:
    case IMMEDIATE_F64:
    case IMMEDIATE_V128:
    case IMMEDIATE_SHUFFLE:
        read_constant_bits(reader, kind, instruction->bits);
        break;
    }
    instruction->next_offset = reader_offset(reader);
}

/* Flattened, it runs a seventh fewer machine instructions in translating esbuild. */
__attribute__((flatten)) void wasm_decode(const struct wasm_module *module, uint32_t offset,
                                          struct wasm_instruction *instruction)
{
    struct reader reader = reader_at(module, offset);
    read_instruction(&reader, module, instruction);
}

tapvm_type wasm_object_result(const struct wasm_module *module,
                              const struct wasm_instruction *instruction)
{
    switch (instruction->opcode) {
    case OP_STRUCT_GET:
    case OP_ARRAY_GET:
        return module->types[instruction->index].signature.parameters[instruction->second_index];
    case OP_REF_CAST ... OP_REF_CAST_NULL:
        return wasm_erase(instruction->cast.target);
    case OP_EXTERN_CONVERT_ANY:
        return TAPVM_EXTERNREF;
    case OP_STRUCT_NEW ... OP_STRUCT_NEW_DEFAULT:
    case OP_ARRAY_NEW ... OP_ARRAY_NEW_ELEM:
    case OP_ANY_CONVERT_EXTERN:
    case OP_REF_I31:
        return TAPVM_ANYREF;
    default:
        return opcode_effects[instruction->opcode].result;
    }
}

uint32_t wasm_next_label(const struct wasm_module *module, uint32_t *offset)
{
    struct reader reader = reader_at(module, *offset);
    uint32_t label = read_u32(&reader);
    *offset = reader_offset(&reader);
    return label;
}

struct wasm_catch wasm_next_catch(const struct wasm_module *module, uint32_t *offset)
{
    struct reader reader = reader_at(module, *offset);
    struct wasm_catch clause = read_catch(&reader);
    *offset = reader_offset(&reader);
    return clause;
}

/* The default label is last, so reading backwards finds it without a walk over the table. */
static uint32_t default_label(const struct wasm_module *module,
                              const struct wasm_instruction *instruction)
{
    uint32_t offset = instruction->next_offset - 1;
    while (module->bytes.data[offset - 1] & LEB_MORE)
        offset--;
    return wasm_next_label(module, &offset);
}

/* Negative unless it is the index of a type. */
static int64_t raw_block_type(const struct wasm_module *module,
                              const struct wasm_instruction *instruction)
{
    struct reader reader = reader_at(module, instruction->offset + 1);
    return read_signed(&reader, 33);
}

/* As encoded: the index of a type, or the negative number of an abstract one. */
static uint64_t raw_heap_type(wasm_type type)
{
    return type & WASM_DEFINED ? wasm_index_of(type) : (uint64_t)wasm_type_code(type) - LEB_MORE;
}

uint32_t wasm_raw_immediates(const struct wasm_module *module,
                             const struct wasm_instruction *instruction, uint64_t values[static 3])
{
    switch (opcode_effects[instruction->opcode].immediates) {
    case IMMEDIATE_NONE:
        return 0;
    case IMMEDIATE_BLOCK:
        values[0] = (uint64_t)raw_block_type(module, instruction);
        return 1;
    case IMMEDIATE_CATCHES:
        values[0] = (uint64_t)raw_block_type(module, instruction);
        values[1] = instruction->catch_count;
        return 2;
    case IMMEDIATE_CAST:
        values[0] = raw_heap_type(instruction->cast.target);
        return 1;
    case IMMEDIATE_LABEL_CAST:
        values[0] = instruction->cast.label;
        values[1] = raw_heap_type(instruction->cast.source);
        values[2] = raw_heap_type(instruction->cast.target);
        return 3;
    case IMMEDIATE_LABELS:
        values[0] = instruction->table.count;
        values[1] = default_label(module, instruction);
        return 2;
    case IMMEDIATE_VALUE_TYPE:
    case IMMEDIATE_HEAP_TYPE:
        values[0] = wasm_type_code(instruction->exact_type);
        return 1;
    case IMMEDIATE_TYPE_TABLE:
    case IMMEDIATE_TABLES:
    case IMMEDIATE_ELEMENT_TABLE:
    case IMMEDIATE_MEMORIES:
    case IMMEDIATE_DATA_MEMORY:
    case IMMEDIATE_TYPES ... IMMEDIATE_TYPE_ELEMENT:
        values[0] = instruction->index;
        values[1] = instruction->second_index;
        return 2;
    case IMMEDIATE_ACCESS:
        values[0] = instruction->memory.align_log2;
        values[1] = instruction->memory.offset;
        return 2;
    case IMMEDIATE_LANE_ACCESS:
        values[0] = instruction->memory.align_log2;
        values[1] = instruction->memory.offset;
        values[2] = instruction->memory.lane;
        return 3;
    case IMMEDIATE_V128:
    case IMMEDIATE_SHUFFLE:
        values[0] = instruction->bits[0];
        values[1] = instruction->bits[1];
        return 2;
    case IMMEDIATE_I32:
    case IMMEDIATE_I64:
    case IMMEDIATE_F32:
    case IMMEDIATE_F64:
        values[0] = instruction->bits[0];
        return 1;
    default:
        values[0] = instruction->index;
        return 1;
    }
}

/* Words with spaces between them. `length` passes `size` when some did not fit. */
struct words {
    char *text;
    size_t size, length;
};

__attribute__((format(printf, 2, 3))) static void add_word(struct words *words, const char *format,
                                                           ...)
{
    if (words->length && words->length < words->size)
        words->text[words->length++] = ' ';
    if (words->length >= words->size)
        return;
    va_list arguments;
    va_start(arguments, format);
    words->length += (size_t)vsnprintf(words->text + words->length, words->size - words->length,
                                       format, arguments);
    va_end(arguments);
}

static void add_block_type(struct words *words, const struct wasm_module *module,
                           const struct wasm_instruction *instruction)
{
    int64_t raw = raw_block_type(module, instruction);
    struct reader reader = reader_at(module, instruction->offset + 1);
    if (raw >= 0)
        add_word(words, "(type %u)", (uint32_t)raw);
    else if (instruction->block->result_count)
        add_word(words, "(result %s)", wasm_type_text(read_value_type(&reader, module)).text);
}

static void add_labels(struct words *words, const struct wasm_module *module,
                       const struct wasm_instruction *instruction)
{
    uint32_t offset = instruction->table.labels_offset;
    while (offset < instruction->next_offset && words->length < words->size)
        add_word(words, "%u", wasm_next_label(module, &offset));
}

static void add_catches(struct words *words, const struct wasm_module *module,
                        const struct wasm_instruction *instruction)
{
    uint32_t offset = instruction->catches_offset;
    while (offset < instruction->next_offset && words->length < words->size) {
        struct wasm_catch clause = wasm_next_catch(module, &offset);
        const char *suffix = clause.keeps_ref ? "_ref" : "";
        if (clause.has_tag)
            add_word(words, "(catch%s %u %u)", suffix, clause.tag, clause.label);
        else
            add_word(words, "(catch_all%s %u)", suffix, clause.label);
    }
}

static void add_cast_type(struct words *words, wasm_type type)
{
    add_word(words, "(ref %s%s)", type & WASM_NON_NULL ? "" : "null ", wasm_heap_text(type).text);
}

static void add_access(struct words *words, const struct wasm_instruction *instruction)
{
    uint32_t align = 1U << instruction->memory.align_log2;
    if (instruction->memory.index)
        add_word(words, "%u", instruction->memory.index);
    if (instruction->memory.offset)
        add_word(words, "offset=%" PRIu64, instruction->memory.offset);
    if (align != opcode_effects[instruction->opcode].access_bytes)
        add_word(words, "align=%u", align);
}

static void add_constant(struct words *words, const struct wasm_instruction *instruction)
{
    tapvm_value value = {.type = opcode_effects[instruction->opcode].result};
    memcpy(value.v128, instruction->bits, sizeof(value.v128));
    char text[VALUE_TEXT_SIZE];
    add_word(words, "%s", value_text(&value, text));
}

static void add_vector(struct words *words, const struct wasm_instruction *instruction)
{
    uint32_t lanes[4];
    memcpy(lanes, instruction->bits, sizeof(lanes));
    add_word(words, "i32x4 0x%08x 0x%08x 0x%08x 0x%08x", lanes[0], lanes[1], lanes[2], lanes[3]);
}

static void add_immediates(struct words *words, const struct wasm_module *module,
                           const struct wasm_instruction *instruction)
{
    switch (opcode_effects[instruction->opcode].immediates) {
    case IMMEDIATE_NONE:
    case IMMEDIATE_ORDERING:
        break;
    case IMMEDIATE_MEMORY:
        if (instruction->index)
            add_word(words, "%u", instruction->index);
        break;
    case IMMEDIATE_MEMORIES:
        if (instruction->index || instruction->second_index)
            add_word(words, "%u %u", instruction->index, instruction->second_index);
        break;
    case IMMEDIATE_DATA_MEMORY:
        if (instruction->second_index)
            add_word(words, "%u", instruction->second_index);
        add_word(words, "%u", instruction->index);
        break;
    case IMMEDIATE_CATCHES:
        add_block_type(words, module, instruction);
        add_catches(words, module, instruction);
        break;
    case IMMEDIATE_CAST:
        add_cast_type(words, instruction->cast.target);
        break;
    case IMMEDIATE_LABEL_CAST:
        add_word(words, "%u", instruction->cast.label);
        add_cast_type(words, instruction->cast.source);
        add_cast_type(words, instruction->cast.target);
        break;
    case IMMEDIATE_BLOCK:
        add_block_type(words, module, instruction);
        break;
    case IMMEDIATE_LABELS:
        add_labels(words, module, instruction);
        break;
    case IMMEDIATE_TYPE_TABLE:
        if (instruction->second_index)
            add_word(words, "%u", instruction->second_index);
        add_word(words, "(type %u)", instruction->index);
        break;
    case IMMEDIATE_VALUE_TYPE:
        add_word(words, "(result %s)", wasm_type_text(instruction->exact_type).text);
        break;
    case IMMEDIATE_HEAP_TYPE:
        add_word(words, "%s", wasm_heap_text(instruction->exact_type).text);
        break;
    case IMMEDIATE_TABLES:
    case IMMEDIATE_TYPES ... IMMEDIATE_TYPE_ELEMENT:
        add_word(words, "%u %u", instruction->index, instruction->second_index);
        break;
    case IMMEDIATE_ELEMENT_TABLE:
        add_word(words, "%u %u", instruction->second_index, instruction->index);
        break;
    case IMMEDIATE_ACCESS:
        add_access(words, instruction);
        break;
    case IMMEDIATE_LANE_ACCESS:
        add_access(words, instruction);
        add_word(words, "%u", instruction->memory.lane);
        break;
    case IMMEDIATE_V128:
        add_vector(words, instruction);
        break;
    case IMMEDIATE_SHUFFLE:
        for (unsigned i = 0; i < VECTOR_BYTES; i++)
            add_word(words, "%u", instruction->lanes[i]);
        break;
    case IMMEDIATE_I32:
    case IMMEDIATE_I64:
    case IMMEDIATE_F32:
    case IMMEDIATE_F64:
        add_constant(words, instruction);
        break;
    default:
        add_word(words, "%u", instruction->index);
    }
}

void wasm_format_immediates(const struct wasm_module *module,
                            const struct wasm_instruction *instruction, char *text, size_t size)
{
    static const char cut_mark[] = "...";
    if (!size)
        return;
    text[0] = '\0';
    struct words words = {text, size, 0};
    add_immediates(&words, module, instruction);
    if (words.length < size)
        return;
    text[size - 1] = '\0';
    if (size >= sizeof(cut_mark))
        memcpy(text + size - sizeof(cut_mark), cut_mark, sizeof(cut_mark));
}

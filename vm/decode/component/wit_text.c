/* https://github.com/WebAssembly/component-model/blob/main/design/mvp/WIT.md */
#include "vm/decode/component/wit_text.h"

/* Types share their parts, so their text can be far larger than the file. */
#define MOST_TYPE_BYTES 1000
#define MOST_LINE_BYTES 4000
#define MOST_WORLD_LINES 100000
#define INDENT_COLUMNS 2

struct wit_writer {
    FILE *out;
    size_t room; /* in bytes; zero once the text has been cut */
};

static void put(struct wit_writer *writer, const char *text)
{
    size_t size = strnlen(text, writer->room);
    fwrite(text, 1, size, writer->out);
    if (size && size == writer->room)
        fputs("…", writer->out);
    writer->room -= size;
}

static void put_definition(struct wit_writer *writer, const struct component_type *type);

static void put_type(struct wit_writer *writer, const struct component_type *type)
{
    if (!type)
        put(writer, "_");
    else if (type->name && type->kind != COMPONENT_FUNCTION)
        put(writer, type->name);
    else
        put_definition(writer, type);
}

static void put_members(struct wit_writer *writer, const char *open,
                        const struct component_type *type, const char *close)
{
    bool is_variant = type->kind == COMPONENT_VARIANT;
    put(writer, open);
    for (uint32_t i = 0; i < type->member_count && writer->room; i++) {
        const struct component_member *member = &type->members[i];
        put(writer, i ? ", " : "");
        put(writer, member->name);
        if (!member->type)
            continue;
        put(writer, is_variant ? "(" : *member->name ? ": " : "");
        put_type(writer, member->type);
        put(writer, is_variant ? ")" : "");
    }
    put(writer, close);
}

static void put_around(struct wit_writer *writer, const char *open,
                       const struct component_type *part, const char *close)
{
    put(writer, open);
    put_type(writer, part);
    put(writer, close);
}

static void put_result(struct wit_writer *writer, const struct component_type *ok,
                       const struct component_type *err)
{
    put(writer, "result");
    if (ok || err)
        put_around(writer, "<", ok, err ? "" : ">");
    if (err)
        put_around(writer, ", ", err, ">");
}

static void put_definition(struct wit_writer *writer, const struct component_type *type)
{
    static const char *const words[] = {
        [COMPONENT_BOOL] = "bool",
        [COMPONENT_S8] = "s8",
        [COMPONENT_U8] = "u8",
        [COMPONENT_S16] = "s16",
        [COMPONENT_U16] = "u16",
        [COMPONENT_S32] = "s32",
        [COMPONENT_U32] = "u32",
        [COMPONENT_S64] = "s64",
        [COMPONENT_U64] = "u64",
        [COMPONENT_F32] = "f32",
        [COMPONENT_F64] = "f64",
        [COMPONENT_CHAR] = "char",
        [COMPONENT_STRING] = "string",
        [COMPONENT_RECORD] = "record",
        [COMPONENT_VARIANT] = "variant",
        [COMPONENT_ENUM] = "enum",
        [COMPONENT_FLAGS] = "flags",
        [COMPONENT_RESOURCE] = "resource",
        [COMPONENT_INSTANCE] = "interface",
        [COMPONENT_COMPONENT] = "component",
        [COMPONENT_MODULE] = "core module",
        [COMPONENT_CORE_ITEM] = "core item",
    };
    char length[sizeof(", 4294967295>")];
    switch (type->kind) {
    case COMPONENT_LIST:
        if (type->is_map)
            put_members(writer, "map<", type->element, ">");
        else
            put_around(writer, "list<", type->element, ">");
        break;
    case COMPONENT_FIXED_LIST:
        snprintf(length, sizeof(length), ", %u>", type->length);
        put_around(writer, "list<", type->element, length);
        break;
    case COMPONENT_TUPLE:
        put_members(writer, "tuple<", type, ">");
        break;
    case COMPONENT_OPTION:
        put_around(writer, "option<", type->members[1].type, ">");
        break;
    case COMPONENT_RESULT:
        put_result(writer, type->members[0].type, type->members[1].type);
        break;
    case COMPONENT_OWN:
        put_type(writer, type->element);
        break;
    case COMPONENT_BORROW:
        put_around(writer, "borrow<", type->element, ">");
        break;
    case COMPONENT_FUNCTION:
        put_members(writer, "func(", type, ")");
        if (type->element)
            put_around(writer, " -> ", type->element, "");
        break;
    case COMPONENT_RECORD:
    case COMPONENT_VARIANT:
    case COMPONENT_ENUM:
    case COMPONENT_FLAGS:
        put(writer, words[type->kind]);
        put_members(writer, " { ", type, " }");
        break;
    default:
        put(writer, words[type->kind]);
    }
}

void wit_print_type(FILE *out, const struct component_type *type)
{
    put_type(&(struct wit_writer){out, MOST_TYPE_BYTES}, type);
}

void wit_print_definition(FILE *out, const struct component_type *type)
{
    put_definition(&(struct wit_writer){out, MOST_TYPE_BYTES}, type);
}

struct world_writer {
    FILE *out;
    size_t line_count;
    struct set resources; /* that earlier lines have introduced */
};

static const char *type_keyword(struct world_writer *world, const struct component_type *type)
{
    if (type->kind != COMPONENT_RESOURCE)
        return "type ";
    if (set_find(&world->resources, &type->resource, sizeof(type->resource)))
        return "use ";
    set_add(&world->resources, &type->resource, sizeof(type->resource), sizeof(type->resource));
    return "resource ";
}

static void print_externs(struct world_writer *world, const char *keyword,
                          const struct component_type *type, int indent);

static void print_extern(struct world_writer *world, const char *keyword,
                         const struct component_member *member, int indent)
{
    struct wit_writer line = {world->out, MOST_LINE_BYTES};
    const struct component_type *type = member->type;
    bool is_type = member->sort == SORT_TYPE, is_resource = type->kind == COMPONENT_RESOURCE;
    fprintf(world->out, "%*s%s%s", indent, "", keyword, is_type ? type_keyword(world, type) : "");
    put(&line, member->name);
    if (!is_resource && member->sort != SORT_INSTANCE) {
        put(&line, is_type ? " = " : ": ");
        put_definition(&line, type);
    }
    fputc('\n', world->out);
    if (type->kind == COMPONENT_COMPONENT) {
        print_externs(world, "import ", type->element, indent + INDENT_COLUMNS);
        print_externs(world, "export ", type, indent + INDENT_COLUMNS);
    } else if (type->kind == COMPONENT_INSTANCE) {
        print_externs(world, "", type, indent + INDENT_COLUMNS);
    }
}

static void print_externs(struct world_writer *world, const char *keyword,
                          const struct component_type *type, int indent)
{
    for (uint32_t i = 0; i < type->member_count && world->line_count <= MOST_WORLD_LINES; i++) {
        if (world->line_count++ < MOST_WORLD_LINES)
            print_extern(world, keyword, &type->members[i], indent);
        else
            fprintf(world->out, "… the world has more than %u lines\n", MOST_WORLD_LINES);
    }
}

void wit_print_world(FILE *out, const struct component_type *type)
{
    struct world_writer world = {.out = out};
    print_externs(&world, "import ", type->element, 0);
    print_externs(&world, "export ", type, 0);
    set_clear(&world.resources);
}

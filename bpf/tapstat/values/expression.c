/*
 * A recursive descent over this grammar. Space may stand between any two tokens.
 *
 *     sum     = unary { ("+" | "-") NUMBER }
 *     unary   = "*" unary | primary { ("." | "->") MEMBER | "[" NUMBER "]" }
 *     primary = NUMBER | NAME | FUNCTION "(" sum [ "," sum ] ")" | "(" sum ")"
 */
#include "bpf/tapstat/values/expression.h"

#include "probes/base/error.h"
#include "probes/base/text.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

struct parser {
    const char *source;
    size_t at;
    unsigned depth;
    tapvm_error *error; /* the first */
};

static const struct builtin {
    const char *name;
    enum expression_kind kind;
    enum capture_scalar scalar;
} BUILTINS[] = {
    {"u8", EXPRESSION_LOAD, CAPTURE_U8},   {"u16", EXPRESSION_LOAD, CAPTURE_U16},
    {"u32", EXPRESSION_LOAD, CAPTURE_U32}, {"u64", EXPRESSION_LOAD, CAPTURE_U64},
    {"i8", EXPRESSION_LOAD, CAPTURE_I8},   {"i16", EXPRESSION_LOAD, CAPTURE_I16},
    {"i32", EXPRESSION_LOAD, CAPTURE_I32}, {"i64", EXPRESSION_LOAD, CAPTURE_I64},
    {"f32", EXPRESSION_LOAD, CAPTURE_F32}, {"f64", EXPRESSION_LOAD, CAPTURE_F64},
    {"str", EXPRESSION_STRING, 0},         {"hex", EXPRESSION_HEX, 0},
};

static const char *const COMPARISONS[] = {
    [IS_EQUAL] = "==", [IS_NOT_EQUAL] = "!=", [IS_AT_MOST] = "<=", [IS_AT_LEAST] = ">=",
    [IS_LESS] = "<",   [IS_GREATER] = ">",    [IS_MATCHED] = "~",
};

tapvm_error *expression_error(const char *source, size_t position, const char *format, ...)
{
    char *message;
    va_list arguments;
    va_start(arguments, format);
    int size = vasprintf(&message, format, arguments);
    va_end(arguments);
    if (size < 0)
        return error_out_of_memory();
    size_t column = 1;
    for (size_t i = 0; i < position; i++)
        column += (source[i] & 0xc0) != 0x80;
    char *shown = text_printable(source, strlen(source));
    tapvm_error *error = shown ? usage_error("%s, at column %zu of '%s'", message, column, shown)
                               : error_out_of_memory();
    free(shown);
    free(message);
    return error;
}

static void fail_at(struct parser *parser, size_t position, const char *message)
{
    if (!parser->error)
        parser->error = expression_error(parser->source, position, "%s", message);
}

static void *check_memory(struct parser *parser, void *allocated)
{
    if (!allocated && !parser->error)
        parser->error = error_out_of_memory();
    return allocated;
}

/* The rest of the source, from the next token on. */
static const char *peek(struct parser *parser)
{
    while (isspace((unsigned char)parser->source[parser->at]))
        parser->at++;
    return parser->source + parser->at;
}

static bool take(struct parser *parser, const char *token)
{
    if (parser->error || strncmp(peek(parser), token, strlen(token)) != 0)
        return false;
    parser->at += strlen(token);
    return true;
}

static void expect(struct parser *parser, const char *token, const char *message)
{
    if (!take(parser, token))
        fail_at(parser, parser->at, message);
}

static bool is_name_byte(char byte)
{
    return isalnum((unsigned char)byte) || byte == '_' || byte == '$';
}

/* A name may be qualified, as in billing::quota, and have letters beyond ASCII. */
static char *take_name(struct parser *parser, const char *message)
{
    const char *start = peek(parser), *end = start;
    while (is_name_byte(*end) || !isascii(*end) || (end[0] == ':' && end[1] == ':'))
        end += *end == ':' ? 2 : 1;
    size_t size = (size_t)(end - start);
    char *name = check_memory(parser, text_printable(start, size));
    if (name && (!size || strlen(name) != size))
        fail_at(parser, parser->at, message);
    parser->at += size;
    return name;
}

static int64_t take_number(struct parser *parser)
{
    bool is_negative = take(parser, "-");
    const char *start = peek(parser);
    char *end;
    errno = 0;
    uint64_t number = strtoull(start, &end, *start == '0' && tolower(start[1]) == 'x' ? 16 : 10);
    if (!isdigit((unsigned char)*start) || is_name_byte(*end))
        fail_at(parser, parser->at, "expected a whole number, such as 8 or 0x10");
    else if (errno || number > INT64_MAX)
        fail_at(parser, parser->at, "the number is too large");
    if (parser->error)
        return 0;
    parser->at += (size_t)(end - start);
    return is_negative ? -(int64_t)number : (int64_t)number;
}

static unsigned height_of(const struct expression *expression)
{
    if (!expression)
        return 0;
    unsigned operand = height_of(expression->operand), length = height_of(expression->length);
    return 1 + (operand > length ? operand : length);
}

static void fail_for_depth(struct parser *parser, size_t position)
{
    if (!parser->error)
        parser->error =
            expression_error(parser->source, position, "the expression is nested over %d deep",
                             MAX_EXPRESSION_DEPTH);
}

/* Takes over the node's parts. After an error the tree is good only for freeing. */
static struct expression *make(struct parser *parser, struct expression node)
{
    node.source = parser->source;
    if (height_of(&node) > MAX_EXPRESSION_DEPTH)
        fail_for_depth(parser, node.position);
    if ((node.operand && node.operand->kind == EXPRESSION_ARGUMENTS) ||
        (node.length && node.length->kind == EXPRESSION_ARGUMENTS))
        fail_at(parser, node.position, "args is a list, and cannot be part of an expression");
    struct expression *made = check_memory(parser, malloc(sizeof *made));
    if (made)
        return memcpy(made, &node, sizeof node);
    free(node.name);
    expression_free(node.operand);
    expression_free(node.length);
    return NULL;
}

static struct expression *parse_sum(struct parser *parser);

static struct expression *parse_call(struct parser *parser, const char *name, size_t position)
{
    const struct builtin *builtin = BUILTINS;
    while (builtin < BUILTINS + COUNT_OF(BUILTINS) && strcasecmp(builtin->name, name) != 0)
        builtin++;
    if (builtin == BUILTINS + COUNT_OF(BUILTINS)) {
        fail_at(parser, position,
                "unknown function; there are str, hex, u8, u16, u32, u64, i8, i16, i32, i64, f32 "
                "and f64");
        return NULL;
    }
    struct expression node = {
        .kind = builtin->kind, .position = position, .number = builtin->scalar};
    node.operand = parse_sum(parser);
    if (node.kind != EXPRESSION_LOAD && take(parser, ","))
        node.length = parse_sum(parser);
    else if (node.kind == EXPRESSION_HEX)
        fail_at(parser, parser->at, "expected ',' and a length, as in hex(arg0, 16)");
    if (node.length && node.length->kind == EXPRESSION_NUMBER && node.length->number < 0)
        fail_at(parser, node.length->position, "a length cannot be negative");
    expect(parser, ")", "expected ')'");
    return make(parser, node);
}

static struct expression *parse_named(struct parser *parser)
{
    struct expression node = {.kind = EXPRESSION_NAME, .position = parser->at};
    char *name = take_name(parser, "expected an expression, such as arg0, ret or str(arg1)");
    if (parser->error || take(parser, "(")) {
        struct expression *call = parser->error ? NULL : parse_call(parser, name, node.position);
        free(name);
        return call;
    }
    if (strcmp(name, "ret") == 0) {
        node.kind = EXPRESSION_RESULT;
    } else if (strcmp(name, "args") == 0) {
        node.kind = EXPRESSION_ARGUMENTS;
    } else if (strncmp(name, "arg", 3) == 0 && name[3] &&
               !name[3 + strspn(name + 3, "0123456789")]) {
        node.kind = EXPRESSION_ARGUMENT;
        node.number = strtoll(name + 3, NULL, 10);
        if (node.number >= MAX_ARGUMENT_COUNT)
            fail_at(parser, node.position, "no function has that many arguments");
    }
    node.name = name;
    return make(parser, node);
}

static struct expression *parse_primary(struct parser *parser)
{
    char first = *peek(parser);
    size_t position = parser->at;
    if (isdigit((unsigned char)first) || first == '-')
        return make(parser, (struct expression){.kind = EXPRESSION_NUMBER,
                                                .position = position,
                                                .number = take_number(parser)});
    if (!take(parser, "("))
        return parse_named(parser);
    struct expression *inner = parse_sum(parser);
    expect(parser, ")", "expected ')'");
    return inner;
}

static struct expression *parse_postfix(struct parser *parser)
{
    for (struct expression *tree = parse_primary(parser);;) {
        peek(parser);
        struct expression node = {.position = parser->at, .operand = tree};
        if (take(parser, ".") || take(parser, "->")) {
            peek(parser);
            node.kind = EXPRESSION_MEMBER;
            node.position = parser->at;
            node.name = take_name(parser, "expected the name of a member");
        } else if (take(parser, "[")) {
            node.kind = EXPRESSION_INDEX;
            node.number = take_number(parser);
            expect(parser, "]", "expected ']'");
        } else {
            return tree;
        }
        tree = make(parser, node);
    }
}

static struct expression *parse_unary(struct parser *parser)
{
    peek(parser);
    struct expression *tree = NULL;
    size_t position = parser->at;
    if (++parser->depth > MAX_EXPRESSION_DEPTH)
        fail_for_depth(parser, position);
    else if (take(parser, "*"))
        tree = make(parser, (struct expression){.kind = EXPRESSION_DEREFERENCE,
                                                .position = position,
                                                .operand = parse_unary(parser)});
    else if (!parser->error)
        tree = parse_postfix(parser);
    parser->depth--;
    return tree;
}

static struct expression *parse_sum(struct parser *parser)
{
    for (struct expression *tree = parse_unary(parser);;) {
        bool is_minus = *peek(parser) == '-';
        struct expression node = {.kind = EXPRESSION_ADD, .position = parser->at, .operand = tree};
        if (!take(parser, is_minus ? "-" : "+"))
            return tree;
        int64_t number = take_number(parser);
        node.number = is_minus ? -number : number;
        tree = make(parser, node);
    }
}

/* NULL after an error. */
static struct expression *parse_root(struct parser *parser, bool may_be_list)
{
    const char *start = peek(parser);
    struct expression *root = parse_sum(parser);
    if (!parser->error && !may_be_list && root->kind == EXPRESSION_ARGUMENTS)
        fail_at(parser, root->position, "args is a list, which only --show takes");
    if (!parser->error) {
        size_t size = text_trim(&start, (size_t)(parser->source + parser->at - start));
        root->text = check_memory(parser, text_printable(start, size));
    }
    if (!parser->error)
        return root;
    expression_free(root);
    return NULL;
}

static struct parser start_parser(const char *source)
{
    struct parser parser = {.source = source};
    if (strlen(source) > MAX_EXPRESSION_BYTES)
        parser.error = usage_error("the expression is longer than %d bytes", MAX_EXPRESSION_BYTES);
    return parser;
}

tapvm_error *expression_parse(const char *source, struct expression **expression)
{
    struct parser parser = start_parser(source);
    *expression = parse_root(&parser, false);
    if (*peek(&parser)) {
        fail_at(&parser, parser.at, "expected the end of the expression");
        expression_free(*expression);
        *expression = NULL;
    }
    return parser.error;
}

tapvm_error *expression_parse_list(const char *source, expression_array *list)
{
    struct parser parser = start_parser(source);
    do {
        struct expression *item = parse_root(&parser, true);
        if (item && !ARRAY_PUSH(list, item)) {
            expression_free(item);
            return error_out_of_memory();
        }
    } while (take(&parser, ",") && *peek(&parser));
    if (*peek(&parser))
        fail_at(&parser, parser.at, "expected ',' or the end of the list");
    return parser.error;
}

/* Appends the byte that an escape such as \n or \x1b stands for, and gives its length. */
static size_t take_escape(const char *text, struct condition *condition)
{
    static const char letters[] = "nrt0", bytes[] = "\n\r\t";
    const char *letter = strchr(letters, text[1]);
    char *next = &condition->constant[condition->constant_size++];
    if (text[1] == 'x' && isxdigit((unsigned char)text[2]) && isxdigit((unsigned char)text[3])) {
        *next = (char)strtoul((char[]){text[2], text[3], 0}, NULL, 16);
        return 4;
    }
    *next = letter ? bytes[letter - letters] : text[1];
    return 2;
}

/* A filter has escapes of its own, so its backslashes stay. */
static void take_quoted(struct parser *parser, struct condition *condition)
{
    const char *text = peek(parser);
    char quote = *text++;
    while (*text && *text != quote) {
        bool is_escape = text[0] == '\\' && text[1];
        if (is_escape && condition->comparison != IS_MATCHED) {
            text += take_escape(text, condition);
            continue;
        }
        if (is_escape)
            condition->constant[condition->constant_size++] = *text++;
        condition->constant[condition->constant_size++] = *text++;
    }
    if (!*text)
        fail_at(parser, parser->at, "the quote is never closed");
    parser->at = (size_t)(text - parser->source) + (*text != 0);
    if (*peek(parser))
        fail_at(parser, parser->at, "expected the end; repeat --where for another condition");
}

static void take_constant(struct parser *parser, struct condition *condition)
{
    const char *text = peek(parser);
    condition->position = parser->at;
    condition->is_quoted = *text == '"' || *text == '\'';
    condition->constant = check_memory(parser, calloc(strlen(text) + 1, 1));
    const char *junction = strstr(text, "&&") ?: strstr(text, "||");
    if (parser->error)
        return;
    if (condition->is_quoted) {
        take_quoted(parser, condition);
    } else if (!*text || (condition->comparison != IS_MATCHED && strchr("=<>~", *text))) {
        fail_at(parser, parser->at, "expected a number or a text");
    } else if (junction) {
        fail_at(parser, (size_t)(junction - parser->source),
                "expected the end; repeat --where for another condition");
    } else {
        condition->constant_size = text_trim(&text, strlen(text));
        memcpy(condition->constant, text, condition->constant_size);
    }
}

tapvm_error *condition_parse(const char *source, struct condition *condition)
{
    struct parser parser = start_parser(source);
    *condition = (struct condition){.expression = parse_root(&parser, false)};
    while (!take(&parser, COMPARISONS[condition->comparison])) {
        if (condition->comparison == IS_MATCHED) {
            fail_at(&parser, parser.at, "expected ==, !=, <, <=, >, >= or ~");
            return parser.error;
        }
        condition->comparison++;
    }
    take_constant(&parser, condition);
    return parser.error;
}

void expression_free(struct expression *expression)
{
    if (!expression)
        return;
    expression_free(expression->operand);
    expression_free(expression->length);
    free(expression->name);
    free(expression->text);
    free(expression);
}

void condition_free(struct condition *condition)
{
    expression_free(condition->expression);
    free(condition->constant);
}

bool expression_needs_scope(const struct expression *expression)
{
    if (!expression)
        return false;
    return (expression->kind >= EXPRESSION_ARGUMENTS &&
            expression->kind <= EXPRESSION_DEREFERENCE) ||
           expression_needs_scope(expression->operand) ||
           expression_needs_scope(expression->length);
}

/* Parsing: JSON documents are read into a tree by recursive descent, and then queried. */
#include "rounds.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

enum {
    DOCUMENTS = 16,
    ORDERS = 40,
    TEXT_BYTES = 16384,
    MAX_VALUES = 2048
};

typedef enum {
    WORD,
    NUMBER,
    STRING,
    ARRAY,
    OBJECT
} Kind;

typedef struct Value {
    Kind kind;
    const char *key, *string;
    double number;
    struct Value *first, *next;
} Value;

typedef struct {
    const char *at;
    Value *free_value;
    char *free_text;
} Parser;

static char documents[DOCUMENTS][TEXT_BYTES];

static int write_order(char *text, uint32_t draw)
{
    static const char *const notes[] = {"null", "\"leave at the door\"", "\"caf\\u00e9\\n\"",
                                        "\"say \\\"hello\\\" to the dog\"", "[true, false, []]"};
    return sprintf(text,
                   "\n  {\"id\": %u, \"customer\": {\"name\": \"user-%x\", \"member\": %s},\n"
                   "   \"sizes\": [%u, -%u, %u], \"note\": %s, \"price\": %u.%02u},",
                   draw, draw / 7, draw % 3 ? "true" : "false", draw % 50, draw % 999, draw % 7,
                   notes[draw % 5], draw % 300, draw / 300 % 100);
}

void prepare(void)
{
    uint32_t random = 11;
    for (int i = 0; i < DOCUMENTS; i++) {
        char *end = documents[i];
        *end++ = '[';
        for (int order = 0; order < ORDERS; order++)
            end += write_order(end, next_random(&random));
        end[-1] = ']';
    }
}

static bool accept(Parser *parser, char wanted)
{
    while (*parser->at == ' ' || *parser->at == '\n' || *parser->at == '\t')
        parser->at++;
    if (*parser->at != wanted)
        return false;
    parser->at++;
    return true;
}

static void expect(Parser *parser, char wanted)
{
    if (!accept(parser, wanted))
        fail("unexpected character");
}

static void parse_escape(Parser *parser)
{
    char letter = *parser->at++;
    if (letter != 'u') {
        *parser->free_text++ = letter == 'n' ? '\n' : letter == 't' ? '\t' : letter;
        return;
    }
    int point = 0;
    for (int i = 0; i < 4; i++, parser->at++)
        point = point * 16 + (*parser->at <= '9' ? *parser->at - '0' : *parser->at - 'a' + 10);
    *parser->free_text++ = 0xc0 | point >> 6;
    *parser->free_text++ = 0x80 | (point & 0x3f);
}

/* From just after the opening quote. */
static const char *parse_string(Parser *parser)
{
    const char *string = parser->free_text;
    for (char letter; (letter = *parser->at++) != '"';) {
        if ((unsigned char)letter < ' ')
            fail("control character in a string");
        if (letter == '\\')
            parse_escape(parser);
        else
            *parser->free_text++ = letter;
    }
    *parser->free_text++ = '\0';
    return string;
}

static double parse_number(Parser *parser)
{
    double divisor = accept(parser, '-') ? -1 : 1;
    int64_t digits = 0;
    for (bool in_fraction = false;; parser->at++) {
        if (*parser->at >= '0' && *parser->at <= '9') {
            digits = digits * 10 + (*parser->at - '0');
            divisor *= in_fraction ? 10 : 1;
        } else if (*parser->at == '.' && !in_fraction) {
            in_fraction = true;
        } else {
            return (double)digits / divisor;
        }
    }
}

static const char *parse_word(Parser *parser)
{
    static const char *const words[] = {"true", "false", "null"};
    for (int i = 0; i < 3; i++) {
        if (strncmp(parser->at, words[i], strlen(words[i])) == 0) {
            parser->at += strlen(words[i]);
            return words[i];
        }
    }
    fail("unknown word");
}

static Value *parse_value(Parser *parser);

static Value *parse_members(Parser *parser, char closer)
{
    Value *first = NULL, **link = &first;
    while (!accept(parser, closer)) {
        const char *key = NULL;
        if (first)
            expect(parser, ',');
        if (closer == '}') {
            expect(parser, '"');
            key = parse_string(parser);
            expect(parser, ':');
        }
        *link = parse_value(parser);
        (*link)->key = key;
        link = &(*link)->next;
    }
    return first;
}

static Value *parse_value(Parser *parser)
{
    Value *value = parser->free_value++;
    if (accept(parser, '"'))
        *value = (Value){.kind = STRING, .string = parse_string(parser)};
    else if (accept(parser, '{'))
        *value = (Value){.kind = OBJECT, .first = parse_members(parser, '}')};
    else if (accept(parser, '['))
        *value = (Value){.kind = ARRAY, .first = parse_members(parser, ']')};
    else if (*parser->at >= 'a')
        *value = (Value){.kind = WORD, .string = parse_word(parser)};
    else
        *value = (Value){.kind = NUMBER, .number = parse_number(parser)};
    return value;
}

static const Value *member(const Value *object, const char *key)
{
    for (const Value *value = object->first; value; value = value->next)
        if (value->key && strcmp(value->key, key) == 0)
            return value;
    fail("missing key");
}

uint64_t run_unit(uint32_t seed)
{
    static Value values[MAX_VALUES];
    static char strings[TEXT_BYTES];
    Parser parser = {documents[seed % DOCUMENTS], values, strings};
    const Value *orders = parse_value(&parser);
    uint64_t checksum = mix(parser.free_value - values, parser.free_text - strings);
    for (const Value *order = orders->first; order; order = order->next) {
        checksum = mix(checksum, (uint64_t)(member(order, "price")->number * 100));
        checksum = mix(checksum, member(member(order, "customer"), "member")->kind);
        checksum = mix(checksum, member(order, "note")->kind);
    }
    return checksum;
}

/* eBPF has no floats, so every comparison becomes a range of ranks, worked out here. */
#include "bpf/tapstat/values/value_test.h"

#include "probes/base/error.h"
#include "probes/report/filter.h"

#include <ctype.h>
#include <math.h>

#define TEXT_TEST_STATES (TEXT_TEST_WORDS * 64)

_Static_assert(TEXT_TEST_STATES > TAPVM_USDT_MAX_TEXT, "any whole text can be compared");
_Static_assert(__LDBL_MANT_DIG__ >= 64, "a long double holds every 64-bit integer");

static const struct rank_range NONE = {.least = 1, .most = 0};
static const struct rank_range ALL = {.least = 0, .most = UINT64_MAX};

static tapvm_error *refuse(const struct condition *condition, const char *message)
{
    return expression_error(condition->expression->source, condition->position, "%s", message);
}

/* Numbers */

static struct rank_range range_of_integers(enum comparison_operator comparison, long double number,
                                           long double lowest)
{
    long double highest = lowest + UINT64_MAX, least = lowest, most = highest;
    if (comparison != IS_LESS && comparison != IS_AT_MOST)
        least = fmaxl(lowest, comparison == IS_GREATER ? floorl(number) + 1 : ceill(number));
    if (comparison != IS_GREATER && comparison != IS_AT_LEAST)
        most = fminl(highest, comparison == IS_LESS ? ceill(number) - 1 : floorl(number));
    return least > most ? NONE
                        : (struct rank_range){.least = (uint64_t)(least - lowest),
                                              .most = (uint64_t)(most - lowest)};
}

static uint64_t rank_of_double(double number)
{
    uint64_t bits;
    memcpy(&bits, &number, sizeof bits);
    return rank_of_number(TAPVM_USDT_F64, bits);
}

/* A NaN ranks outside the infinities, and zero has two ranks. */
static struct rank_range range_of_floats(enum comparison_operator comparison, double number)
{
    uint64_t first = rank_of_double(number == 0 ? -0.0 : number);
    uint64_t last = rank_of_double(number == 0 ? 0.0 : number);
    struct rank_range range = {.least = rank_of_double(-INFINITY),
                               .most = rank_of_double(INFINITY)};
    if (comparison != IS_LESS && comparison != IS_AT_MOST)
        range.least = comparison == IS_GREATER ? last + 1 : first;
    if (comparison != IS_GREATER && comparison != IS_AT_LEAST)
        range.most = comparison == IS_LESS ? first - 1 : last;
    return range;
}

static bool parse_number(const struct condition *condition, long double *number)
{
    const char *text = condition->constant;
    if (condition->is_quoted || condition->comparison == IS_MATCHED)
        return false;
    if (strcmp(text, "true") == 0 || strcmp(text, "false") == 0) {
        *number = *text == 't';
        return true;
    }
    char *end;
    *number = strtold(text, &end);
    return end != text && !*end && !isnan(*number);
}

static void test_numbers(enum comparison_operator comparison, long double number,
                         struct rank_range *by_kind)
{
    bool is_equality = comparison == IS_EQUAL || comparison == IS_NOT_EQUAL;
    /* The same bits may be typed either way: -1, or 0xffffffff. */
    bool wraps = is_equality && number > INT32_MAX && number <= UINT32_MAX;
    bool wraps_wide = is_equality && number > INT64_MAX && number <= UINT64_MAX;
    by_kind[TAPVM_USDT_I32] =
        range_of_integers(comparison, wraps ? number - 0x1p32L : number, INT64_MIN);
    by_kind[TAPVM_USDT_SIGNED] =
        range_of_integers(comparison, wraps_wide ? number - 0x1p64L : number, INT64_MIN);
    by_kind[TAPVM_USDT_UNSIGNED] = range_of_integers(comparison, number, 0);
    by_kind[TAPVM_USDT_F32] = range_of_floats(comparison, (float)number);
    by_kind[TAPVM_USDT_F64] = range_of_floats(comparison, (double)number);
}

/* Text */

struct automaton {
    struct text_test *test;
    size_t state_count; /* may exceed the room, and then the test is of no use */
};

static void mark_last(const struct automaton *automaton, __u64 *states)
{
    size_t state = automaton->state_count - 1;
    if (state < TEXT_TEST_STATES)
        states[state / 64] |= UINT64_C(1) << state % 64;
}

static void start_pattern(struct automaton *automaton)
{
    automaton->state_count++;
    mark_last(automaton, automaton->test->start);
}

static void add_byte(struct automaton *automaton, char byte)
{
    automaton->state_count++;
    mark_last(automaton, automaton->test->advance[(unsigned char)byte]);
}

static void add_star(struct automaton *automaton)
{
    mark_last(automaton, automaton->test->stay);
}

static bool read_hex_byte(const char *text, char *byte)
{
    if (!isxdigit((unsigned char)text[0]) || !isxdigit((unsigned char)text[1]))
        return false;
    *byte = (char)strtoul((char[]){text[0], text[1], 0}, NULL, 16);
    return true;
}

/* The kernel sees the guest's own bytes, where a filter has \xNN as it is shown. */
static const char *add_piece(struct automaton *automaton, const char *piece)
{
    while (*piece) {
        char byte = *piece;
        bool is_escape = piece[0] == '\\' && piece[1] == 'x' && read_hex_byte(piece + 2, &byte);
        add_byte(automaton, byte);
        piece += is_escape ? 4 : 1;
    }
    return piece + 1;
}

static void add_item(struct automaton *automaton, struct filter_item item)
{
    start_pattern(automaton);
    const char *piece = item.pieces;
    for (size_t i = 0; i < item.piece_count; i++) {
        if (i > 0 || item.is_substring)
            add_star(automaton);
        piece = add_piece(automaton, piece);
    }
    if (item.is_substring)
        add_star(automaton);
    mark_last(automaton, item.excludes ? automaton->test->reject : automaton->test->accept);
}

static tapvm_error *add_filter(struct automaton *automaton, const char *text)
{
    struct filter *filter;
    tapvm_error *error = filter_parse(text, &filter);
    bool has_inclusion = false;
    struct filter_item item;
    for (size_t i = 0; filter_item_at(filter, i, &item); i++) {
        add_item(automaton, item);
        has_inclusion |= !item.excludes;
    }
    if (!has_inclusion)
        add_item(automaton,
                 (struct filter_item){.pieces = "", .piece_count = 1, .is_substring = true});
    filter_free(filter);
    return error;
}

tapvm_error *text_test_make(const char *filter, struct text_test *test)
{
    struct automaton automaton = {.test = test};
    tapvm_error *error = add_filter(&automaton, filter);
    return error || automaton.state_count <= TEXT_TEST_STATES
               ? error
               : usage_error("the filter is longer than %d bytes", TEXT_TEST_STATES - 1);
}

static tapvm_error *add_whole(struct automaton *automaton, const struct condition *condition)
{
    const char *text = condition->constant, *end = text + condition->constant_size;
    bool is_hex = condition->expression->kind == EXPRESSION_HEX;
    start_pattern(automaton);
    for (text += is_hex && strncasecmp(text, "0x", 2) == 0 ? 2 : 0; text < end;
         text += 1 + is_hex) {
        char byte = *text;
        if (is_hex && !read_hex_byte(text, &byte))
            return refuse(condition, "expected pairs of hexadecimal digits");
        add_byte(automaton, byte);
    }
    mark_last(automaton, automaton->test->accept);
    if (automaton->state_count - 1 <= TAPVM_USDT_MAX_TEXT)
        return NULL;
    return expression_error(condition->expression->source, condition->position,
                            "a text is cut at %d bytes, so none can equal this one",
                            TAPVM_USDT_MAX_TEXT);
}

static tapvm_error *test_text(const struct condition *condition, struct value_test *test)
{
    struct automaton automaton = {.test = &test->text};
    test->by_kind[TAPVM_USDT_TEXT] = test->by_kind[TAPVM_USDT_BYTES] =
        (struct rank_range){.least = 1, .most = 1};
    if (condition->comparison != IS_MATCHED)
        return add_whole(&automaton, condition);
    if (condition->expression->kind == EXPRESSION_HEX)
        return refuse(condition, "~ is for text; use str() in place of hex()");
    tapvm_error *error = add_filter(&automaton, condition->constant);
    if (error || automaton.state_count <= TEXT_TEST_STATES)
        return error;
    return expression_error(condition->expression->source, condition->position,
                            "the filter is longer than %d bytes", TEXT_TEST_STATES - 1);
}

/* Only a scope knows whether the others are numbers or text. */
static tapvm_error *check_kinds(const struct condition *condition, bool is_number, bool is_ordered)
{
    enum expression_kind kind = condition->expression->kind;
    bool gives_text = kind == EXPRESSION_STRING || kind == EXPRESSION_HEX;
    bool gives_number = kind == EXPRESSION_NUMBER || kind == EXPRESSION_ARGUMENT ||
                        kind == EXPRESSION_ADD || kind == EXPRESSION_LOAD;
    if (gives_text && is_ordered)
        return refuse(condition, "text can be tested only with ==, != and ~");
    if (gives_number && !is_number)
        return refuse(condition,
                      "the expression gives a number, and this is none; str() reads text");
    return is_ordered && !is_number ? refuse(condition, "expected a number") : NULL;
}

tapvm_error *value_test_make(const struct condition *condition, struct value_test *test)
{
    enum comparison_operator comparison = condition->comparison;
    bool is_equality = comparison == IS_EQUAL || comparison == IS_NOT_EQUAL;
    bool is_null = is_equality && !condition->is_quoted && strcmp(condition->constant, "null") == 0;
    memset(test, 0, sizeof *test);
    for (size_t kind = 0; kind < VALUE_KINDS; kind++) {
        test->by_kind[kind] = is_null && kind == TAPVM_USDT_NULL ? ALL : NONE;
        test->by_kind[kind].is_inverted = is_null && comparison == IS_NOT_EQUAL;
    }
    if (is_null)
        return NULL;

    long double number = 0;
    bool is_number = parse_number(condition, &number);
    bool is_ordered = !is_equality && comparison != IS_MATCHED;
    tapvm_error *error = check_kinds(condition, is_number, is_ordered);
    if (!error && is_number)
        test_numbers(comparison, number, test->by_kind);
    if (!error && !is_ordered)
        error = test_text(condition, test);
    /* What could not be read passes no comparison. */
    for (size_t kind = TAPVM_USDT_NULL + 1; kind < VALUE_KINDS; kind++)
        test->by_kind[kind].is_inverted = comparison == IS_NOT_EQUAL;
    return error;
}

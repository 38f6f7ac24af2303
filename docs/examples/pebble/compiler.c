/*
 * Compiles source text to bytecode in one pass, by recursive descent.
 *
 *     program    = { "fn" NAME "(" [ NAME { "," NAME } ] ")" block }
 *     block      = "{" { statement } "}"
 *     statement  = ("if" | "while") expression block | "return" expression
 *                | NAME "=" expression | expression
 *     expression = operands joined by  ==  <  +  -  *  /  %
 *     operand    = NUMBER | NAME | NAME "(" [ expression { "," expression } ] ")"
 *                | "(" expression ")"
 *
 * A comment runs from # to the end of the line.
 */
#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pebble.h"

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

struct compiler {
    struct vm *vm;
    const char *next;     /* in the source, after the token */
    char token[MAX_NAME]; /* empty at the end */
    uint32_t line, previous_line, nesting;
    struct function *function;
    char locals[MAX_LOCALS][MAX_NAME];
};

static _Noreturn void fail(const struct compiler *c, const char *problem, const char *subject)
{
    fprintf(stderr, "%s:%u: %s '%s'\n", c->vm->path, c->line, problem, subject);
    exit(2);
}

static bool is_word_character(char character)
{
    return isalnum((unsigned char)character) || character == '_';
}

static void advance(struct compiler *c)
{
    c->previous_line = c->line;
    while (isspace((unsigned char)*c->next) || *c->next == '#') {
        c->line += *c->next == '\n';
        c->next += *c->next == '#' ? strcspn(c->next, "\n") : 1;
    }
    int length = 0;
    while (length < MAX_NAME && is_word_character(c->next[length]))
        length++;
    if (length == 0 && *c->next)
        length = strncmp(c->next, "==", 2) == 0 ? 2 : 1;
    if (*c->next && !isprint((unsigned char)*c->next))
        fail(c, "a byte that is not printable ASCII follows", c->token);
    snprintf(c->token, sizeof c->token, "%.*s", length, c->next);
    if (length == MAX_NAME)
        fail(c, "too long a word:", c->token);
    c->next += length;
}

static bool take(struct compiler *c, const char *token)
{
    bool is_there = strcmp(c->token, token) == 0;
    if (is_there)
        advance(c);
    return is_there;
}

static void expect(struct compiler *c, const char *token)
{
    if (!take(c, token))
        fail(c, "expected", token);
}

static void take_name(struct compiler *c, char name[MAX_NAME])
{
    if (!is_word_character(c->token[0]) || isdigit((unsigned char)c->token[0]))
        fail(c, "expected a name, and found", c->token);
    memcpy(name, c->token, MAX_NAME);
    advance(c);
}

/* Gives its offset. */
static uint32_t emit(struct compiler *c, enum opcode opcode, int64_t operand)
{
    struct function *function = c->function;
    if (function->length % 256 == 0)
        function->code = realloc(function->code, (function->length + 256) * sizeof *function->code);
    if (!function->code)
        fail(c, "out of memory in", function->name);
    function->code[function->length] = (struct instruction){
        .opcode = opcode, .handler = opcode, .line = c->previous_line, .operand = operand};
    return function->length++;
}

static uint32_t find_local(struct compiler *c, const char name[MAX_NAME], bool may_add)
{
    for (uint32_t i = 0; i < c->function->local_count; i++)
        if (strcmp(c->locals[i], name) == 0)
            return i;
    if (!may_add || c->function->local_count == MAX_LOCALS)
        fail(c, may_add ? "too many variables for" : "nothing has been assigned to", name);
    memcpy(c->locals[c->function->local_count], name, MAX_NAME);
    return c->function->local_count++;
}

/* A call may come before the definition, so whichever is first adds the function. */
static uint32_t find_function(struct compiler *c, const char *name, uint32_t parameter_count)
{
    struct vm *vm = c->vm;
    uint32_t i = 0;
    while (i < vm->function_count && strcmp(vm->functions[i].name, name) != 0)
        i++;
    if (i == MAX_FUNCTIONS)
        fail(c, "too many functions for", name);
    if (i == vm->function_count) {
        snprintf(vm->functions[vm->function_count++].name, MAX_NAME, "%s", name);
        vm->functions[i].parameter_count = parameter_count;
    }
    if (vm->functions[i].parameter_count != parameter_count)
        fail(c, "the wrong number of arguments for", name);
    return i;
}

static void expression(struct compiler *c, int lowest_precedence);

static void call(struct compiler *c, const char *name)
{
    uint32_t count = 0;
    for (; !take(c, ")"); count++) {
        if (count == 8)
            fail(c, "over 8 arguments for", name);
        if (count > 0)
            expect(c, ",");
        expression(c, 0);
    }
    static const struct {
        const char *name;
        uint32_t input_count;
        enum opcode opcode;
    } intrinsics[] = {{"peek", 1, OP_PEEK}, {"poke", 2, OP_POKE}, {"grow", 1, OP_GROW}};
    for (size_t i = 0; i < COUNT_OF(intrinsics); i++) {
        if (strcmp(name, intrinsics[i].name) == 0 && count == intrinsics[i].input_count) {
            emit(c, intrinsics[i].opcode, 0);
            return;
        }
    }
    for (const struct host_function *host = host_functions; host->name; host++) {
        if (strcmp(name, host->name) == 0 && count == host->parameter_count) {
            emit(c, OP_HOST, host - host_functions);
            return;
        }
    }
    emit(c, OP_CALL, find_function(c, name, count));
}

static void operand(struct compiler *c)
{
    char name[MAX_NAME];
    if (take(c, "(")) {
        expression(c, 0);
        expect(c, ")");
    } else if (isdigit((unsigned char)c->token[0])) {
        char *end;
        errno = 0;
        int64_t value = strtoll(c->token, &end, 10);
        if (errno || *end)
            fail(c, "not a 64-bit number:", c->token);
        advance(c);
        emit(c, OP_CONST, value);
    } else {
        take_name(c, name);
        if (take(c, "("))
            call(c, name);
        else
            emit(c, OP_GET, find_local(c, name, false));
    }
}

static void nest(struct compiler *c)
{
    if (++c->nesting == MAX_NESTING)
        fail(c, "nested too deeply at", c->token);
}

static void expression(struct compiler *c, int lowest_precedence)
{
    static const struct {
        const char *token;
        int precedence;
        enum opcode opcode;
    } operators[] = {{"==", 1, OP_EQUAL}, {"<", 1, OP_LESS}, {"+", 2, OP_ADD}, {"-", 2, OP_SUB},
                     {"*", 3, OP_MUL},    {"/", 3, OP_DIV},  {"%", 3, OP_REM}};
    nest(c);
    operand(c);
    for (size_t i = 0; i < COUNT_OF(operators);) {
        if (operators[i].precedence < lowest_precedence || !take(c, operators[i].token)) {
            i++;
            continue;
        }
        expression(c, operators[i].precedence + 1);
        emit(c, operators[i].opcode, 0);
        i = 0;
    }
    c->nesting--;
}

static bool is_at_assignment(const struct compiler *c)
{
    const char *after = c->next + strspn(c->next, " \t");
    return after[0] == '=' && after[1] != '=';
}

static void block(struct compiler *c);

static void statement(struct compiler *c)
{
    char name[MAX_NAME];
    uint32_t start = c->function->length;
    bool is_loop = take(c, "while");
    if (is_loop || take(c, "if")) {
        expression(c, 0);
        uint32_t jump = emit(c, OP_UNLESS, 0);
        block(c);
        if (is_loop)
            emit(c, OP_LOOP, start);
        c->function->code[jump].operand = c->function->length;
    } else if (take(c, "return")) {
        expression(c, 0);
        emit(c, OP_RETURN, 0);
    } else if (is_at_assignment(c)) {
        take_name(c, name);
        expect(c, "=");
        expression(c, 0);
        emit(c, OP_SET, find_local(c, name, true));
    } else {
        expression(c, 0);
        emit(c, OP_DROP, 0);
    }
}

static void block(struct compiler *c)
{
    nest(c);
    expect(c, "{");
    while (!take(c, "}"))
        statement(c);
    c->nesting--;
}

static void definition(struct compiler *c)
{
    char name[MAX_NAME];
    expect(c, "fn");
    take_name(c, name);
    expect(c, "(");
    uint32_t count = 0;
    for (; !take(c, ")"); count++) {
        if (count == 8)
            fail(c, "over 8 parameters for", name);
        if (count > 0)
            expect(c, ",");
        take_name(c, c->locals[count]);
    }
    struct function *function = c->function = &c->vm->functions[find_function(c, name, count)];
    if (function->code)
        fail(c, "a second definition of", name);
    function->local_count = count;
    emit(c, OP_ENTER, 0);
    block(c);
    emit(c, OP_CONST, 0);
    emit(c, OP_RETURN, 0);
    for (const struct instruction *at = function->code; at < function->code + function->length;
         at++)
        if (at->opcode == OP_UNLESS || at->opcode == OP_LOOP)
            function->code[at->operand].is_target = true;
}

struct function *compile(struct vm *vm, const char *source)
{
    struct compiler c = {.vm = vm, .next = source, .line = 1};
    for (advance(&c); c.token[0];)
        definition(&c);
    struct function *main_function = &vm->functions[find_function(&c, "main", 0)];
    for (uint32_t i = 0; i < vm->function_count; i++)
        if (!vm->functions[i].code)
            fail(&c, "there is no function", vm->functions[i].name);
    return main_function;
}

/* An interpreter: a small Forth, compiled to bytecode and run by one large switch. */
#include "rounds.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static char program[] =
    ": gcd begin dup while swap over mod repeat drop ; "
    ": fib dup 2 < if exit then dup 1 - fib swap 2 - fib + ; "
    ": collatz 0 swap begin 1 over < while "
    "    dup 1 and if 3 * 1 + else 2 / then swap 1 + swap repeat drop ; "
    ": clear 0 begin dup 300 < while 0 over ! 1 + repeat drop ; "
    ": strike dup dup * begin dup 300 < while 1 over ! over + repeat drop drop ; "
    ": primes clear 0 2 begin dup 300 < while "
    "    dup @ 0 = if dup strike swap 1 + swap then 1 + repeat drop ; "
    ": main dup collatz over 360360 gcd xor swap 3 mod 11 + fib + primes * ;";

/* The operations from DUP on are the words of `primitives`, in order. */
typedef enum {
    LITERAL,
    CALL,
    JUMP,
    JUMP_IF_ZERO,
    DUP,
    DROP,
    SWAP,
    OVER,
    ADD,
    SUBTRACT,
    MULTIPLY,
    DIVIDE,
    MODULO,
    AND,
    XOR,
    LESS,
    EQUAL,
    FETCH,
    STORE,
    EXIT,
} Operation;

static const char *const primitives[] = {"dup", "drop", "swap", "over", "+", "-", "*", "/",
                                         "mod", "and",  "xor",  "<",    "=", "@", "!", "exit"};

enum {
    CELLS = 512,
    STACK_SIZE = 64
};

static uint32_t code[CELLS], code_size, cells[CELLS];
static struct {
    const char *name;
    uint32_t start;
} words[16];
static int word_count;

/* Returns the place of the operand, for a jump whose target is not yet known. */
static uint32_t emit(Operation operation, uint32_t operand)
{
    code[code_size++] = operation;
    if (operation < DUP)
        code[code_size++] = operand;
    return code_size - 1;
}

static void compile_word(const char *word)
{
    for (Operation operation = DUP; operation <= EXIT; operation++) {
        if (strcmp(word, primitives[operation - DUP]) == 0) {
            emit(operation, 0);
            return;
        }
    }
    for (int i = 0; i < word_count; i++) {
        if (strcmp(word, words[i].name) == 0) {
            emit(CALL, words[i].start);
            return;
        }
    }
    if (!isdigit((unsigned char)*word))
        fail("unknown word");
    emit(LITERAL, strtoul(word, NULL, 10));
}

void prepare(void)
{
    static uint32_t open[STACK_SIZE];
    uint32_t *top = open + 1;
    for (char *word = strtok(program, " "); word; word = strtok(NULL, " ")) {
        if (strcmp(word, ":") == 0) {
            words[word_count].name = strtok(NULL, " ");
            words[word_count++].start = code_size;
        } else if (strcmp(word, "begin") == 0) {
            *++top = code_size;
        } else if (strcmp(word, "if") == 0 || strcmp(word, "while") == 0) {
            *++top = emit(JUMP_IF_ZERO, 0);
        } else if (strcmp(word, "else") == 0) {
            uint32_t jump = emit(JUMP, 0);
            code[*top] = code_size;
            *top = jump;
        } else if (strcmp(word, "then") == 0) {
            code[*top--] = code_size;
        } else if (strcmp(word, "repeat") == 0) {
            emit(JUMP, top[-1]);
            code[*top] = code_size;
            top -= 2;
        } else {
            compile_word(strcmp(word, ";") == 0 ? "exit" : word);
        }
    }
}

static uint32_t execute(const uint32_t *next, uint32_t top)
{
    static uint32_t stack[STACK_SIZE];
    const uint32_t *returns[STACK_SIZE];
    uint32_t *below = stack;
    for (int depth = 0;;) {
        uint32_t saved = top;
        // clang-format off
        switch ((Operation)*next++) {
        case LITERAL:      *++below = top; top = *next++; break;
        case CALL:         returns[depth++] = next + 1; next = code + *next; break;
        case JUMP:         next = code + *next; break;
        case JUMP_IF_ZERO: next = top ? next + 1 : code + *next; top = *below--; break;
        case DUP:          *++below = top; break;
        case DROP:         top = *below--; break;
        case SWAP:         top = *below; *below = saved; break;
        case OVER:         top = *below; *++below = saved; break;
        case ADD:          top = *below-- + top; break;
        case SUBTRACT:     top = *below-- - top; break;
        case MULTIPLY:     top = *below-- * top; break;
        case DIVIDE:       top = *below-- / (top ? top : 1); break;
        case MODULO:       top = *below-- % (top ? top : 1); break;
        case AND:          top = *below-- & top; break;
        case XOR:          top = *below-- ^ top; break;
        case LESS:         top = *below-- < top; break;
        case EQUAL:        top = *below-- == top; break;
        case FETCH:        top = cells[top % CELLS]; break;
        case STORE:        cells[top % CELLS] = *below--; top = *below--; break;
        case EXIT:         if (depth == 0) return top; next = returns[--depth]; break;
        }
        // clang-format on
    }
}

uint64_t run_unit(uint32_t seed)
{
    return execute(code + words[word_count - 1].start, 1 + next_random(&seed) % 10000);
}

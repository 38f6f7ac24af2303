/* The syntax of --show, --where and --key. docs/tapstat-values.md has the grammar. */
#ifndef BPF_TAPSTAT_VALUES_EXPRESSION_H
#define BPF_TAPSTAT_VALUES_EXPRESSION_H

#include "probes/base/array.h"
#include "probes/capture/capture_program.h"

#define MAX_EXPRESSION_BYTES 1024 /* of one option's value */
#define MAX_EXPRESSION_DEPTH 16
#define MAX_ARGUMENT_COUNT 128

enum expression_kind {
    EXPRESSION_NUMBER,      /* number */
    EXPRESSION_ARGUMENT,    /* arg<number> */
    EXPRESSION_RESULT,      /* ret */
    EXPRESSION_ARGUMENTS,   /* args; only as a whole item of a list */
    EXPRESSION_NAME,        /* name */
    EXPRESSION_MEMBER,      /* operand.name, operand->name */
    EXPRESSION_INDEX,       /* operand[number] */
    EXPRESSION_DEREFERENCE, /* *operand */
    EXPRESSION_ADD,         /* operand + number */
    EXPRESSION_LOAD,        /* u32(operand); number is the capture_scalar */
    EXPRESSION_STRING,      /* str(operand), str(operand, length) */
    EXPRESSION_HEX,         /* hex(operand, length) */
};

struct expression {
    enum expression_kind kind;
    const char *source; /* the option's whole value, which must outlast the tree */
    size_t position;    /* in it, of the name or the operator */
    char *text;         /* as typed, without the space around it; only in a root */
    char *name;
    int64_t number;
    struct expression *operand, *length;
};

typedef ARRAY(struct expression *) expression_array;

enum comparison_operator {
    IS_EQUAL,
    IS_NOT_EQUAL,
    IS_AT_MOST,
    IS_AT_LEAST,
    IS_LESS,
    IS_GREATER,
    IS_MATCHED,
};

struct condition {
    struct expression *expression;
    enum comparison_operator comparison;
    size_t position; /* of the constant */
    char *constant;  /* without its quotes and escapes; a NUL follows it */
    size_t constant_size;
    bool is_quoted;
};

tapvm_error *expression_parse(const char *source, struct expression **expression);
/* Adds the items between commas to `list`, whose owner frees them whatever the outcome. */
tapvm_error *expression_parse_list(const char *source, expression_array *list);
/* Free *condition whatever the outcome. */
tapvm_error *condition_parse(const char *source, struct condition *condition);

/* Accepts NULL. */
void expression_free(struct expression *expression);
void condition_free(struct condition *condition);

/* Whether it means nothing without a scope: it has a name, a member, an index, a `*` or `args`. */
bool expression_needs_scope(const struct expression *expression);

/* A usage error: "MESSAGE, at column N of 'SOURCE'". */
tapvm_error *expression_error(const char *source, size_t position, const char *format, ...)
    __attribute__((format(printf, 3, 4), returns_nonnull));

#endif

/*
 * What --show, --where, --key and --stack ask for, and the capture programs that get it. Every
 * program gives the conditions' values first, then the key, and then those to show.
 */
#ifndef BPF_TAPSTAT_VALUES_VALUE_PLAN_H
#define BPF_TAPSTAT_VALUES_VALUE_PLAN_H

#include "bpf/programs/captures.h"
#include "bpf/tapstat/values/expression.h"
#include "probes/command/options.h"

/* Gives a value another form, such as the names of flags. It never gets a null. */
typedef json_t *value_decoder(const void *context, const struct tapvm_usdt_capture *capture,
                              const struct tapvm_usdt_captured *value);

struct value_label {
    char *name;            /* printable; NULL for a value that is not shown */
    value_decoder *decode; /* may be NULL */
    const void *context;
    bool hides_null;         /* it stands for a parameter that a function may lack */
    bool is_parameter_names; /* of a component's call, for the values that follow it */
};

/* A zeroed one asks for nothing. */
struct value_plan {
    expression_array shown;
    ARRAY(struct condition) conditions;
    struct expression *key;
    bool wants_stack;
    ARRAY(struct value_label) labels;
};

/* The member of each is a struct value_plan. --stack is an option_switch into `wants_stack`. */
option_reader option_show, option_where, option_key;

bool value_plan_is_empty(const struct value_plan *plan);
bool value_plan_needs_scope(const struct value_plan *plan);
void value_plan_free(struct value_plan *plan);

struct value_compiler;

/* What names mean in one function, host call or tracepoint. */
struct value_scope {
    void *context;
    /*
     * Adds the steps for a name, a member, an index or a `*`. As an operand, such as that of str(),
     * a string or an array stands for its address. Otherwise it is text.
     */
    tapvm_error *(*compile)(struct value_compiler *compiler, const struct expression *expression,
                            bool is_operand, uint8_t *step);
    bool compiles_arguments; /* then `compile` gets `arg0` and the like too */
    bool compiles_result;    /* then `compile` gets `ret` too */
    /* Calls value_compiler_show for each parameter. */
    tapvm_error *(*show_arguments)(struct value_compiler *compiler);
};

struct value_compiler {
    struct value_plan *plan;
    const struct value_scope *scope;
    struct capture_program *program;
    /* `compile` may set these, for the value that it is asked for if that is no operand. */
    value_decoder *decode;
    const void *decode_context;
};

/* Without a scope, all that needs one is null, and `args` is nothing. */
tapvm_error *value_plan_compile(struct value_plan *plan, const struct value_scope *scope,
                                struct capture_program *program);

/* For a scope. `label.name` is copied. */
tapvm_error *value_compile(struct value_compiler *compiler, const struct expression *expression,
                           bool is_operand, uint8_t *step);
tapvm_error *value_compiler_show(struct value_compiler *compiler, uint8_t step,
                                 struct value_label label);

/* Fills in `capture_settings` of a program that includes captures.bpf.h, before it is loaded. */
tapvm_error *value_plan_configure(const struct value_plan *plan, struct capture_settings *settings);

#endif

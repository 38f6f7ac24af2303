/* Parses and runs the language of expression trees. */
#include "tests/unit/support/tree.h"

#include <assert.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum kind {
    CONST,
    ADD,
    DIV,
    CALL,
    WRAP,
    KIND_COUNT
};

static const tapvm_opcode opcodes[KIND_COUNT] = {
    [CONST] = {"const", "value", "", "int", CONST, 0},
    [ADD] = {"add", "", "int int", "int", ADD, 0},
    [DIV] = {"div", "", "int int", "int", DIV, 0},
    [CALL] = {"call", "function", "", "int", CALL, TAPVM_TRAIT_CALL},
    [WRAP] = {"wrap", "", "int", "int", WRAP, TAPVM_TRAIT_WRAPPER},
};

static const uint32_t child_counts[KIND_COUNT] = {[ADD] = 2, [DIV] = 2, [WRAP] = 1};

/* Its nodes lie in prefix order, and are one block whose counter is the function's index. */
struct function {
    uint32_t offset;
    const char *name; /* in the text */
    uint32_t first_node, end_node;
    atomic_uint version; /* raised by each invalidation */
};

struct tree {
    tapvm_unit *unit;
    char *text;
    tapvm_instruction *nodes;
    struct function *functions;
    uint32_t node_count, function_count;
};

struct translation {
    unsigned version; /* of the function, or 0 before the first */
    unsigned needs;
};

struct tree_copy {
    struct tree *tree;
    tapvm_counters *counters;
    struct translation *functions;
    unsigned *node_needs;
    uint32_t thread;
    uint32_t depth;
};

/* Room for one more than `count`, zeroed. */
static void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count + 1, size);
    assert(memory);
    return memory;
}

static char *skip_to_token(char *at)
{
    return at + strspn(at, " \n)");
}

static size_t word_size(const char *at)
{
    return strcspn(at, " \n()");
}

static char *parse_node(struct tree *tree, char *at)
{
    at = skip_to_token(at);
    tapvm_instruction *node = &tree->nodes[tree->node_count++];
    *node = (tapvm_instruction){.offset = (uint32_t)(at - tree->text), .result_count = 1};
    enum kind kind = CONST;
    if (*at == '(') {
        size_t size = word_size(++at);
        while (kind < WRAP && strncmp(opcodes[kind].name, at, size) != 0)
            kind++;
        at += size;
    }
    node->opcode = &opcodes[kind];
    if (*node->opcode->immediates)
        node->immediates[node->immediate_count++] = (uint64_t)strtol(at, &at, 10);
    for (uint32_t i = 0; i < child_counts[kind]; i++)
        at = parse_node(tree, at);
    return at;
}

static void parse(struct tree *tree)
{
    for (char *at = skip_to_token(tree->text); *at; at = skip_to_token(at)) {
        struct function *function = &tree->functions[tree->function_count++];
        bool has_body = strncmp(at, "(func", strlen("(func")) == 0;
        function->offset = (uint32_t)(at - tree->text);
        function->version = 1;
        at = skip_to_token(at + 1 + word_size(at + 1));
        function->name = at;
        at += word_size(at);
        function->first_node = tree->node_count;
        if (has_body)
            at = parse_node(tree, at);
        function->end_node = tree->node_count;
    }
}

static void describe(void *unit, uint32_t index, unsigned wanted, tapvm_function_info *info)
{
    const struct function *function = &((struct tree *)unit)->functions[index];
    if (wanted & TAPVM_WANT_NAME)
        info->name = strndup(function->name, word_size(function->name));
    info->language = "tree";
    info->has_body = function->first_node < function->end_node;
}

static tapvm_error *visit_code(void *unit, uint32_t index, tapvm_code_visitor *visit, void *data)
{
    const struct tree *tree = unit;
    const struct function *function = &tree->functions[index];
    for (uint32_t i = function->first_node; i < function->end_node; i++)
        if (!visit(data, &tree->nodes[i], index))
            break;
    return NULL;
}

static void invalidate(void *unit, uint32_t index, const char *cause)
{
    (void)cause;
    ((struct tree *)unit)->functions[index].version++;
}

static tapvm_source locate(void *unit, uint32_t index, uint32_t offset)
{
    const struct tree *tree = unit;
    if (offset == TAPVM_WHOLE_FUNCTION)
        offset = tree->functions[index].offset;
    tapvm_source source = {TREE_FILE, 1, 1};
    for (uint32_t i = 0; i < offset; i++) {
        source.line += tree->text[i] == '\n';
        source.column = tree->text[i] == '\n' ? 1 : source.column + 1;
    }
    return source;
}

static uint32_t depth(const tapvm_frame *frame)
{
    return ((const struct tree_copy *)frame->data)->depth;
}

const tapvm_language tree_language = {
    .size = sizeof tree_language,
    .name = "tree",
    .opcodes = opcodes,
    .opcode_count = KIND_COUNT,
    .describe = describe,
    .visit_code = visit_code,
    .invalidate = invalidate,
    .locate = locate,
    .depth = depth,
};

tapvm_error *tree_load(tapvm_instrumenter *instrumenter, const char *name, const char *text,
                       struct tree **tree)
{
    size_t size = strlen(text);
    struct tree *made = allocate(0, sizeof *made);
    made->text = memcpy(allocate(size, 1), text, size + 1);
    made->nodes = allocate(size / 2, sizeof *made->nodes);
    made->functions = allocate(size / 2, sizeof *made->functions);
    parse(made);
    tapvm_unit_options options = {
        .size = sizeof options,
        .data = made,
        .name = name,
        .function_count = made->function_count,
        .counter_count = made->function_count,
        .bytes = size,
    };
    tapvm_error *error = tapvm_unit_load(instrumenter, &options, &made->unit);
    if (error)
        tree_free(made);
    *tree = error ? NULL : made;
    return error;
}

tapvm_unit *tree_unit(const struct tree *tree)
{
    return tree->unit;
}

void tree_free(struct tree *tree)
{
    tapvm_unit_unload(tree->unit);
    free(tree->text);
    free(tree->nodes);
    free(tree->functions);
    free(tree);
}

struct tree_copy *tree_copy_new(struct tree *tree)
{
    struct tree_copy *copy = allocate(0, sizeof *copy);
    copy->tree = tree;
    copy->functions = allocate(tree->function_count, sizeof *copy->functions);
    copy->node_needs = allocate(tree->node_count, sizeof *copy->node_needs);
    return copy;
}

void tree_copy_free(struct tree_copy *copy)
{
    tapvm_counters_free(copy->counters);
    free(copy->functions);
    free(copy->node_needs);
    free(copy);
}

/* The safepoint before each function and node. Returns the function's needs. */
static unsigned translate_if_stale(struct tree_copy *copy, uint32_t index)
{
    const struct tree *tree = copy->tree;
    const struct function *function = &tree->functions[index];
    struct translation *translation = &copy->functions[index];
    tapvm_function *handle = tapvm_unit_function(tree->unit, index);
    while (translation->version != function->version) {
        translation->version = function->version;
        translation->needs = tapvm_function_needs(handle);
        if (translation->needs & TAPVM_NEEDS_COUNTS)
            tapvm_function_begin_counting(handle);
        for (uint32_t i = function->first_node; i < function->end_node; i++)
            copy->node_needs[i] = translation->needs & TAPVM_NEEDS_SITES
                                      ? tapvm_instruction_needs(handle, &tree->nodes[i])
                                      : 0;
    }
    return translation->needs;
}

struct activation {
    struct tree_copy *copy;
    uint32_t function;
    uint32_t next_node;
};

static tapvm_frame frame_at(const struct activation *activation, const tapvm_instruction *node)
{
    struct tree_copy *copy = activation->copy;
    return (tapvm_frame){
        .function = tapvm_unit_function(copy->tree->unit, activation->function),
        .instruction = node,
        .thread = copy->thread,
        .data = copy,
    };
}

static tapvm_error *enter(tapvm_frame *frame, unsigned needs)
{
    return needs & TAPVM_NEEDS_ENTER ? tapvm_fire_enter(frame) : NULL;
}

static tapvm_error *leave(tapvm_frame *frame, unsigned needs, tapvm_error *error, int32_t result)
{
    if (!(needs & TAPVM_NEEDS_RETURN))
        return error;
    if (!error)
        return tapvm_fire_return(frame, &(tapvm_value){.type = TAPVM_I32, .i32 = result}, 1);
    tapvm_fire_unwind(frame, error);
    return error;
}

static tapvm_error *call(struct tree_copy *copy, uint32_t index, int32_t *result);

static tapvm_error *apply(struct tree_copy *copy, const tapvm_instruction *node,
                          const int32_t *inputs, int32_t *result)
{
    switch (node->opcode->number) {
    case CONST:
        *result = (int32_t)node->immediates[0];
        return NULL;
    case CALL:
        return call(copy, (uint32_t)node->immediates[0], result);
    case DIV:
        if (inputs[1] == 0)
            return tapvm_error_new(TAPVM_ERROR_TRAP, "integer divide by zero");
        *result = inputs[0] / inputs[1];
        return NULL;
    default:
        *result = inputs[0] + inputs[1];
        return NULL;
    }
}

static tapvm_error *evaluate(struct activation *activation, int32_t *result)
{
    struct tree_copy *copy = activation->copy;
    translate_if_stale(copy, activation->function);
    const tapvm_instruction *node = &copy->tree->nodes[activation->next_node];
    unsigned needs = copy->node_needs[activation->next_node];
    tapvm_frame frame = frame_at(activation, node);
    tapvm_error *error = enter(&frame, needs);
    if (error)
        return error;

    activation->next_node++;
    int32_t inputs[2] = {0};
    for (uint32_t i = 0; i < child_counts[node->opcode->number] && !error; i++)
        error = evaluate(activation, &inputs[i]);
    if (!error)
        error = apply(copy, node, inputs, result);
    return leave(&frame, needs, error, *result);
}

static void count_block(const struct activation *activation)
{
    const struct tree_copy *copy = activation->copy;
    const struct tree *tree = copy->tree;
    if (activation->next_node < tree->functions[activation->function].end_node) {
        tapvm_counters_add_partial(
            copy->counters, tapvm_unit_function(tree->unit, activation->function),
            TAPVM_INTERPRETED, tree->nodes[activation->next_node].offset, false);
        return;
    }
    uint64_t *counter =
        &tapvm_counters_array(copy->counters, TAPVM_INTERPRETED)[activation->function];
    __atomic_store_n(counter, __atomic_load_n(counter, __ATOMIC_RELAXED) + 1, __ATOMIC_RELAXED);
}

static tapvm_error *call(struct tree_copy *copy, uint32_t index, int32_t *result)
{
    struct activation activation = {copy, index, copy->tree->functions[index].first_node};
    unsigned needs = translate_if_stale(copy, index);
    tapvm_frame frame = frame_at(&activation, NULL);
    copy->depth++;
    tapvm_error *error = enter(&frame, needs);
    if (!error) {
        error = evaluate(&activation, result);
        if (needs & TAPVM_NEEDS_COUNTS)
            count_block(&activation);
        error = leave(&frame, needs, error, *result);
    }
    copy->depth--;
    return error;
}

tapvm_error *tree_run(struct tree_copy *copy, int32_t *result)
{
    *result = 0;
    copy->thread = (uint32_t)gettid();
    if (!copy->counters) {
        tapvm_error *error = tapvm_counters_new(copy->tree->unit, copy->thread, &copy->counters);
        if (error)
            return error;
    }
    tapvm_counters_move(copy->counters, copy->thread);
    return call(copy, copy->tree->function_count - 1, result);
}

/* Interns, reads and writes function signatures. */
#include "vm/state/signature.h"

#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "probes/base/error.h"
#include "probes/base/text.h"
#include "vm/module/wasm_module.h"
#include "vm/state/engine.h"

static int compare_types(const tapvm_type *a, uint32_t a_count, const tapvm_type *b,
                         uint32_t b_count)
{
    if (a_count != b_count)
        return a_count < b_count ? -1 : 1;
    return a_count ? memcmp(a, b, a_count * sizeof(*a)) : 0;
}

static int compare_signatures(const void *left, const void *right)
{
    const tapvm_signature *a = left;
    const tapvm_signature *b = right;
    int order = compare_types(a->parameters, a->parameter_count, b->parameters, b->parameter_count);
    return order ? order : compare_types(a->results, a->result_count, b->results, b->result_count);
}

static tapvm_signature *copy_signature(const tapvm_signature *signature)
{
    size_t count = (size_t)signature->parameter_count + signature->result_count;
    tapvm_signature *copy = malloc(sizeof(*copy) + count * sizeof(tapvm_type));
    if (!copy)
        return NULL;
    tapvm_type *parameters = (tapvm_type *)(copy + 1);
    tapvm_type *results = parameters + signature->parameter_count;
    for (uint32_t i = 0; i < signature->parameter_count; i++)
        parameters[i] = signature->parameters[i];
    for (uint32_t i = 0; i < signature->result_count; i++)
        results[i] = signature->results[i];
    *copy = *signature;
    copy->parameters = parameters;
    copy->results = results;
    return copy;
}

const tapvm_signature *signature_intern(tapvm_engine *engine, const tapvm_signature *signature)
{
    tapvm_signature *copy = copy_signature(signature);
    if (!copy)
        return NULL;
    engine_lock(engine);
    tapvm_signature **node = tsearch(copy, &engine->signatures, compare_signatures);
    const tapvm_signature *interned = node ? *node : NULL;
    engine_unlock(engine);
    if (interned != copy)
        free(copy);
    return interned;
}

void signatures_free(tapvm_engine *engine)
{
    tdestroy(engine->signatures, free);
}

/* Returns the text after the last type name. */
static const char *parse_types(const char *text, tapvm_type *types, uint32_t *count)
{
    for (;;) {
        text += strspn(text, " \t,");
        size_t length = strcspn(text, " \t,-");
        tapvm_type type = TAPVM_I32;
        while (type <= TAPVM_EXTERNREF && (strlen(type_name(type)) != length ||
                                           strncasecmp(text, type_name(type), length) != 0))
            type++;
        if (type > TAPVM_EXTERNREF || *count == WASM_MAX_ARITY)
            return text;
        types[(*count)++] = type;
        text += length;
    }
}

tapvm_error *signature_parse(tapvm_engine *engine, const char *text,
                             const tapvm_signature **signature)
{
    tapvm_type parameters[WASM_MAX_ARITY];
    tapvm_type results[WASM_MAX_ARITY];
    tapvm_signature parsed = {.parameters = parameters, .results = results};
    const char *rest = parse_types(text, parameters, &parsed.parameter_count);
    bool has_arrow = strncmp(rest, "->", 2) == 0;
    if (has_arrow)
        rest = parse_types(rest + 2, results, &parsed.result_count);
    if (!has_arrow || *rest)
        return tapvm_error_new(TAPVM_ERROR_USAGE,
                               "cannot read the signature \"%s\" at \"%s\"; write it like "
                               "\"i32 i64 -> f64\"",
                               text, rest);
    *signature = signature_intern(engine, &parsed);
    return *signature ? NULL : error_out_of_memory();
}

static void append(char *text, const char *before, const char *word)
{
    size_t used = strlen(text);
    (void)snprintf(text + used, SIGNATURE_TEXT_SIZE - used, "%s%s", used ? before : "", word);
}

char *signature_text(const tapvm_signature *signature, char text[static SIGNATURE_TEXT_SIZE])
{
    text[0] = '\0';
    for (uint32_t i = 0; i < signature->parameter_count; i++)
        append(text, " ", type_name(signature->parameters[i]));
    append(text, " ", "->");
    for (uint32_t i = 0; i < signature->result_count; i++)
        append(text, " ", type_name(signature->results[i]));
    return text;
}

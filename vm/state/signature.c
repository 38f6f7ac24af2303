/* Interns, reads and writes function signatures. */
#include "vm/state/signature.h"

#include <stdio.h>
#include <string.h>

#include "probes/base/error.h"
#include "probes/base/text.h"
#include "vm/state/defined_type.h"

const tapvm_signature *signature_intern(tapvm_engine *engine, const tapvm_signature *signature)
{
    struct wasm_defined_type type = {.exact = {.parameters = signature->parameters,
                                               .results = signature->results,
                                               .parameter_count = signature->parameter_count,
                                               .result_count = signature->result_count},
                                     .supertype = WASM_NO_SUPERTYPE,
                                     .group_size = 1,
                                     .is_final = true};
    const tapvm_signature *interned;
    return defined_types_intern(engine, &type, 1, &interned) ? interned : NULL;
}

/* Returns the text after the last type name. */
static const char *parse_types(const char *text, tapvm_type *types, uint32_t *count)
{
    for (;;) {
        text += strspn(text, " \t,");
        size_t length = strcspn(text, " \t,-");
        tapvm_type type = TAPVM_I32;
        while (type <= TAPVM_EXNREF && (strlen(type_name(type)) != length ||
                                        strncasecmp(text, type_name(type), length) != 0))
            type++;
        if (type > TAPVM_EXNREF || *count == WASM_MAX_ARITY)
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

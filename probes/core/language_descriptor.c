/* The descriptor of any language: its instruction set, and the switches of an instrumenter. */
#include <tapvm/descriptor.h>

#include "probes/base/error.h"
#include "probes/base/sized_struct.h"
#include "probes/core/instrumenter.h"

#define COLUMNS "%-10s %-35s %-23s "

enum instrumenter_switch {
    SWITCH_INSTRUMENTATION = 1 << 0,
    SWITCH_SOURCE_INFORMATION = 1 << 1,
};

const tapvm_language *tapvm_instrumenter_language(const tapvm_instrumenter *instrumenter)
{
    return &instrumenter->language;
}

tapvm_error *tapvm_language_dump(const tapvm_language *language, FILE *stream)
{
    fprintf(stream, COLUMNS "%s\n", "OPCODE", "NAME", "IMMEDIATES", "STACK EFFECT");
    for (size_t i = 0; i < language->opcode_count; i++) {
        const tapvm_opcode *row = &language->opcodes[i];
        char number[sizeof "0xffffffff"];
        snprintf(number, sizeof number, "0x%02x", row->number);
        fprintf(stream, COLUMNS "[%s] -> [%s]\n", number, row->name,
                row->immediates && *row->immediates ? row->immediates : "-",
                row->inputs ? row->inputs : "", row->results ? row->results : "");
    }
    if (fflush(stream) != 0 || ferror(stream))
        return error_from_errno("cannot write the instruction set");
    return NULL;
}

static tapvm_error *read_source(void *data, tapvm_function *function)
{
    const tapvm_language *language = data;
    if (language->read_source)
        return language->read_source(function->unit->data, function->index);
    (void)tapvm_function_source(function, TAPVM_WHOLE_FUNCTION);
    return NULL;
}

static tapvm_error *register_prober(tapvm_instrumenter *instrumenter,
                                    enum instrumenter_switch which, tapvm_prober **prober)
{
    if (which == SWITCH_INSTRUMENTATION)
        return tapvm_prober_register_standard(instrumenter, NULL, prober);
    tapvm_prober_options reader = {.size = sizeof reader,
                                   .data = &instrumenter->language,
                                   .visit = read_source,
                                   .visit_loaded = true};
    return tapvm_prober_register(instrumenter, &reader, prober);
}

/* Threads that race both do the work, which is harmless, and so neither returns too soon. */
static tapvm_error *turn_on(tapvm_instrumenter *instrumenter, enum instrumenter_switch which)
{
    if (atomic_load(&instrumenter->switches) & which)
        return NULL;
    tapvm_prober *prober = NULL;
    tapvm_error *error = register_prober(instrumenter, which, &prober);
    if (!error && (atomic_fetch_or(&instrumenter->switches, which) & which))
        tapvm_prober_unregister(prober);
    return error;
}

tapvm_error *tapvm_instrumenter_update(tapvm_instrumenter *instrumenter,
                                       const tapvm_engine_config *config)
{
    tapvm_engine_config wanted;
    tapvm_error *error = options_copy(&wanted, sizeof wanted, config);
    if (!error && wanted.source_information)
        error = turn_on(instrumenter, SWITCH_SOURCE_INFORMATION);
    if (!error && wanted.instrumentation)
        error = turn_on(instrumenter, SWITCH_INSTRUMENTATION);
    return error;
}

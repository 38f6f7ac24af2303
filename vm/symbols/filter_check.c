/* Says why a --filter matches none of a module's functions. */
#include "vm/symbols/filter_check.h"

#include "probes/base/error.h"
#include "probes/base/text.h"
#include "probes/report/output.h"
#include "vm/module/section.h"
#include "vm/symbols/symbols.h"

#include <stdlib.h>

static tapvm_error *check_imports(const struct filter *filter, const struct wasm_module *module)
{
    tapvm_error *warning = NULL;
    for (uint32_t i = 0; i < module->import_count && !warning; i++) {
        const struct wasm_import *import = &module->imports[i];
        if (import->kind != WASM_FUNCTION)
            continue;
        char *name = text_printable(import->name.data, import->name.size);
        if (!name)
            return error_out_of_memory();
        if (filter_matches(filter, name))
            warning = usage_error("'%s' is an import, which has no instructions; `tapstat "
                                  "hostcalls` shows its calls",
                                  name);
        free(name);
    }
    return warning;
}

struct caller {
    const struct wasm_module *module;
    uint32_t function;
};

static const char *inlined_into(const void *data, size_t index)
{
    const struct caller *caller = data;
    return wasm_inlined_function(caller->module, caller->function, index);
}

void filter_check_inlined(struct filter_survey *survey, const struct wasm_module *module)
{
    for (uint32_t i = module->imported[WASM_FUNCTION]; i < module->function_count; i++) {
        if (!wasm_inlined_function(module, i, 0))
            continue;
        char *name = wasm_function_name(module, i);
        if (name)
            filter_survey_add_inlined(survey,
                                      shown_name(name, wasm_function_source_name(module, i)),
                                      inlined_into, &(struct caller){module, i});
        free(name);
    }
}

tapvm_error *filter_check(const struct filter *filter, const struct wasm_module *module)
{
    if (!filter)
        return NULL;
    /* Inlining may have left only exported functions, and so no func[N] to tell by. */
    struct filter_survey survey = {.filter = filter,
                                   .has_unnamed = !module->links.are_read &&
                                                  !wasm_custom_section(module, "name").data &&
                                                  !wasm_custom_section(module, ".debug_info").data};
    for (uint32_t i = module->imported[WASM_FUNCTION];
         i < module->function_count && !survey.matched; i++) {
        char *name = wasm_function_name(module, i);
        if (!name) {
            tapvm_error_free(filter_survey_finish(&survey, "function"));
            return error_out_of_memory();
        }
        filter_survey_add_function(&survey, name, wasm_function_source_name(module, i));
        free(name);
    }
    if (!survey.matched)
        filter_check_inlined(&survey, module);
    tapvm_error *miss = filter_survey_finish(&survey, "function");
    tapvm_error *import = miss ? check_imports(filter, module) : NULL;
    if (import)
        miss = error_suffix(miss, "%s", tapvm_error_message(import));
    tapvm_error_free(import);
    return miss;
}

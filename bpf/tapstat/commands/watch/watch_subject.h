/* What --address names: a variable, or a range of guest memory. */
#ifndef BPF_TAPSTAT_COMMANDS_WATCH_WATCH_SUBJECT_H
#define BPF_TAPSTAT_COMMANDS_WATCH_WATCH_SUBJECT_H

#include "bpf/tapstat/values/expression.h"
#include "probes/command/options.h"
#include "vm/symbols/variables/variables.h"

struct guest_range {
    uint64_t address;
    uint32_t bytes;
    /* Its value is `bits` from `low_bit` on. With none it is only bytes. */
    uint8_t low_bit, bits;
    bool is_signed, is_float;
};

struct subject {
    char *text; /* printable */
    struct expression *variable;
    struct guest_range range; /* without a variable */
    bool was_found;
    tapvm_error *absence; /* why the last module that lacked the variable did */
};

typedef ARRAY(struct subject) subject_array;

/* The member is a subject_array. */
option_reader option_subject;
void subjects_free(subject_array *subjects);

/* `module` is needed for a variable. */
tapvm_error *subject_locate(const struct subject *subject, const struct wasm_module *module,
                            struct guest_range *range);

#endif

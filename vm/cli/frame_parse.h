/* Finds the place in a module that a line of text names. */
#ifndef VM_CLI_FRAME_PARSE_H
#define VM_CLI_FRAME_PARSE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum frame_style {
    NOT_A_FRAME,
    OWN_FRAME,     /* #0  func[4] (app.wasm, function 4, offset 0x132) */
    FOREIGN_FRAME, /* wasm-function[4]:0x132, or 0: 0x132 - <unknown>!<wasm function 4> */
    HEX_OFFSET,
    DECIMAL_OFFSET,
};

struct parsed_frame {
    enum frame_style style;
    uint64_t offset;
    bool has_function;
    uint64_t function;
    /* The rest is for OWN_FRAME, and points into the line. */
    const char *number_sign, *after_number, *after_place;
    uint64_t number;
    const char *module;
    size_t module_size;
    bool is_inlined;
};

/* A frame may follow other text, such as a log's time stamp. An offset stands alone. */
struct parsed_frame frame_parse(const char *line);

#endif

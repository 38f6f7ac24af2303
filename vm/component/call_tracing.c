/* Lifts a call's values a second time, so a call that nobody traces does nothing for tracers. */
#include "vm/component/call_tracing.h"

#include <tapvm/wasi_errno.h>

#include <sys/param.h>

#include "vm/component/value_lifting.h"
#include "vm/component/wave_text.h"

/* NULL for a step that acts on a handle. */
static const struct component_function *function_of(const struct made_item *made)
{
    return made->step->kind == STEP_LOWER
               ? &made->owner->component->wasm->functions.items[made->step->index]
               : NULL;
}

/* All the parameters, or else the result. The caller closes `scratch`. */
static bool peek(const struct observed_host_call *call, bool is_result, struct scratch *scratch,
                 struct wit_value *value)
{
    const struct made_item *made = call->data;
    const struct component_step *step = made->step;
    struct lifter lifter = {
        .side = {.instance = made->owner, .inner = step->instance, .options = &step->options},
        .purpose = LIFT_TO_SHOW,
        .scratch = scratch};
    size_t memory_bytes;
    side_memory(&lifter.side, &memory_bytes);
    scratch_open(scratch, memory_bytes);
    const struct component_type *type = function_of(made)->type;
    const tapvm_value *flat = call->arguments;
    if (is_result) {
        type = type->element;
        if (!type || !call->results)
            return false;
        flat = type->flat_count > MAX_FLAT_RESULTS ? &flat[step->signature.parameter_count - 1]
                                                   : call->results;
    }
    tapvm_error *error =
        lift_values(&lifter, type, flat, is_result ? MAX_FLAT_RESULTS : MAX_FLAT_PARAMETERS, value);
    tapvm_error_free(error);
    return !error;
}

static void describe_text(size_t size, struct tapvm_usdt_captured *captured)
{
    *captured = (struct tapvm_usdt_captured){.kind = TAPVM_USDT_TEXT,
                                             .length = (uint16_t)MIN(size, TAPVM_USDT_MAX_TEXT),
                                             .is_cut = size > TAPVM_USDT_MAX_TEXT};
}

static void describe_as_wave(const struct component_type *type, const struct wit_value *value,
                             struct tapvm_usdt_captured *captured, char *text)
{
    char whole[TAPVM_USDT_MAX_TEXT + 2] = "";
    struct wave_writer writer = {.out = fmemopen(whole, sizeof whole, "w"),
                                 .room = sizeof whole,
                                 .shows_bytes_as_text = true};
    if (!writer.out)
        return;
    wave_write(&writer, type, value);
    fclose(writer.out);
    describe_text(strnlen(whole, sizeof whole), captured);
    memcpy(text, whole, captured->length);
}

static void describe(const struct component_type *type, const struct wit_value *value,
                     struct tapvm_usdt_captured *captured, char *text)
{
    enum component_type_kind kind = type->kind;
    if (kind == COMPONENT_STRING ||
        (kind == COMPONENT_LIST && type->element->kind == COMPONENT_U8)) {
        describe_text(value->size, captured);
        memcpy(text, value->data, captured->length);
    } else if (kind == COMPONENT_F32 || kind == COMPONENT_F64) {
        captured->kind = kind == COMPONENT_F32 ? TAPVM_USDT_F32 : TAPVM_USDT_F64;
        double wide = kind == COMPONENT_F32 ? value->f32 : value->f64;
        memcpy(&captured->bits, &wide, sizeof wide);
    } else if ((kind >= COMPONENT_S8 && kind <= COMPONENT_U64) || kind >= COMPONENT_OWN) {
        captured->kind = wit_is_signed(type) ? TAPVM_USDT_SIGNED : TAPVM_USDT_UNSIGNED;
        captured->bits = value->number;
    } else {
        describe_as_wave(type, value, captured, text);
    }
}

static const char *lift_value(const struct observed_host_call *call, uint32_t index,
                              struct tapvm_usdt_captured *captured, char *text)
{
    const struct made_item *made = call->data;
    const struct component_function *function = function_of(made);
    bool is_result = index == TAPVM_LIFTED_RESULT;
    if (!is_result && index >= (function ? function->type->member_count : 1))
        return NULL;
    if (captured && function) {
        struct scratch scratch;
        struct wit_value value;
        if (peek(call, is_result, &scratch, &value))
            describe(is_result ? function->type->element : function->type->members[index].type,
                     is_result ? &value : &value.items[index], captured, text);
        scratch_close(&scratch);
    } else if (captured && (!is_result || (call->results && made->step->signature.result_count))) {
        captured->kind = TAPVM_USDT_UNSIGNED;
        captured->bits = (uint32_t)(is_result ? call->results : call->arguments)->i32;
    }
    if (is_result)
        return "result";
    return function                                ? function->type->members[index].name
           : made->step->kind == STEP_RESOURCE_NEW ? "rep"
                                                   : "self";
}

/* Errors */

#define ERROR_NUMBER(name) PREVIEW1_##name,
enum preview1_error {
    PREVIEW1_SUCCESS,
    TAPVM_WASI_ERRNOS(ERROR_NUMBER) PREVIEW1_UNNAMED,
};

/* clang-format off */
static const struct {
    const char *name;
    enum preview1_error number;
} ERRORS[] = {
#define AS(name, error) {name, PREVIEW1_##error}
    AS("access", EACCES),                   AS("access-denied", EACCES),
    AS("address-in-use", EADDRINUSE),       AS("address-not-bindable", EADDRNOTAVAIL),
    AS("already", EALREADY),                AS("bad-descriptor", EBADF),
    AS("busy", EBUSY),                      AS("closed", EPIPE),
    AS("concurrency-conflict", EALREADY),   AS("connection-aborted", ECONNABORTED),
    AS("connection-refused", ECONNREFUSED), AS("connection-reset", ECONNRESET),
    AS("cross-device", EXDEV),              AS("datagram-too-large", EMSGSIZE),
    AS("deadlock", EDEADLK),                AS("exist", EEXIST),
    AS("file-too-large", EFBIG),            AS("illegal-byte-sequence", EILSEQ),
    AS("in-progress", EINPROGRESS),         AS("insufficient-memory", ENOMEM),
    AS("insufficient-space", ENOSPC),       AS("interrupted", EINTR),
    AS("invalid", EINVAL),                  AS("invalid-argument", EINVAL),
    AS("invalid-seek", ESPIPE),             AS("io", EIO),
    AS("is-directory", EISDIR),             AS("last-operation-failed", EIO),
    AS("loop", ELOOP),                      AS("message-size", EMSGSIZE),
    AS("name-too-long", ENAMETOOLONG),      AS("new-socket-limit", EMFILE),
    AS("no-device", ENODEV),                AS("no-entry", ENOENT),
    AS("no-lock", ENOLCK),                  AS("no-such-device", ENXIO),
    AS("no-tty", ENOTTY),                   AS("not-directory", ENOTDIR),
    AS("not-empty", ENOTEMPTY),             AS("not-permitted", EPERM),
    AS("not-recoverable", ENOTRECOVERABLE), AS("not-supported", ENOTSUP),
    AS("out-of-memory", ENOMEM),            AS("overflow", EOVERFLOW),
    AS("pipe", EPIPE),                      AS("quota", EDQUOT),
    AS("read-only", EROFS),                 AS("remote-unreachable", EHOSTUNREACH),
    AS("text-file-busy", ETXTBSY),          AS("timeout", ETIMEDOUT),
    AS("too-many-links", EMLINK),           AS("unsupported", ENOTSUP),
    AS("would-block", EAGAIN),
};
/* clang-format on */

static enum preview1_error error_in(const struct component_function *function,
                                    const struct component_type *type,
                                    const struct wit_value *value)
{
    /* A future's `get` has its failure inside an option and another result. */
    while (type && ((type->kind == COMPONENT_OPTION && value->tag) ||
                    (type->kind == COMPONENT_RESULT && !value->tag))) {
        type = type->members[value->tag].type;
        value = value->payload;
    }
    if (!type || type->kind != COMPONENT_RESULT)
        return PREVIEW1_SUCCESS;
    type = type->members[1].type;
    if (!type || (type->kind != COMPONENT_ENUM && type->kind != COMPONENT_VARIANT))
        return PREVIEW1_UNNAMED;
    const char *name = type->members[value->payload->tag].name;
    /* That is the end of a file, which is no failure. */
    if (strcmp(name, "closed") == 0 && strstr(function->name, "input-stream"))
        return PREVIEW1_SUCCESS;
    for (size_t i = 0; i < COUNT_OF(ERRORS); i++)
        if (strcmp(ERRORS[i].name, name) == 0)
            return ERRORS[i].number;
    return PREVIEW1_UNNAMED;
}

static uint32_t lift_error(const struct observed_host_call *call)
{
    const struct component_function *function = function_of(call->data);
    const struct component_type *type = function ? function->type->element : NULL;
    if (!type || (type->kind != COMPONENT_RESULT && type->kind != COMPONENT_OPTION))
        return PREVIEW1_SUCCESS;
    struct scratch scratch;
    struct wit_value value;
    uint32_t error = peek(call, true, &scratch, &value) ? error_in(function, type, &value) : 0;
    scratch_close(&scratch);
    return error;
}

const struct host_lifter canonical_lifter = {.value = lift_value, .error = lift_error};

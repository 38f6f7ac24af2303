/* A resource's object is a number, which the scripts choose and later ask about. */
#include "tests/conformance/component/script_host.h"

#include <stdlib.h>

#include "probes/base/error.h"

#define RETURNING(name, value)                                                                     \
    static tapvm_error *name(struct component_call *call, const struct wit_value *in)              \
    {                                                                                              \
        (void)in;                                                                                  \
        return call_return(call, value);                                                           \
    }

static uint32_t drop_count, last_dropped;

RETURNING(return_two, WIT_NUMBER(2))
RETURNING(return_three, WIT_NUMBER(3))
RETURNING(return_four, WIT_NUMBER(4))
RETURNING(return_hi, wit_string("hi"))
RETURNING(count_drops, WIT_NUMBER(drop_count))
RETURNING(last_drop, WIT_NUMBER(last_dropped))

static void drop_number(void *context, void *object)
{
    (void)context;
    drop_count++;
    last_dropped = *(uint32_t *)object;
    free(object);
}

static tapvm_error *make_number(struct component_call *call, const struct wit_value *in)
{
    uint32_t *number = malloc(sizeof(*number));
    if (!number)
        return error_out_of_memory();
    *number = (uint32_t)in[0].number;
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the handle owns it */
    return call_return(call, WIT_OBJECT(number));
}

static tapvm_error *check_borrowed(struct component_call *call, const struct wit_value *in)
{
    (void)call;
    return *(uint32_t *)in[0].object == in[1].number ? NULL : usage_error("it is another resource");
}

static tapvm_error *check_owned(struct component_call *call, const struct wit_value *in)
{
    tapvm_error *error = check_borrowed(call, in);
    free(in[0].object);
    return error;
}

static tapvm_error *take_borrow(struct component_call *call, const struct wit_value *in)
{
    (void)call, (void)in;
    return NULL;
}

static tapvm_error *take_own(struct component_call *call, const struct wit_value *in)
{
    (void)call;
    free(in[1].object);
    return NULL;
}

static const struct host_interface root = {
    .name = "",
    .methods = HOST_METHODS({"host-return-two", "-> u32", return_two}),
};

static const struct host_interface nested = {
    .name = "host#nested",
    .methods = HOST_METHODS({"return-four", "-> u32", return_four}),
};

static const struct host_interface host = {
    .name = "host",
    .types = "type resource1-again = resource1;",
    .resources = HOST_RESOURCES({"resource1", drop_number}, {"resource2", NULL}),
    .methods = HOST_METHODS({"return-three", "-> u32", return_three},
                            {"return-hi", "-> string", return_hi},
                            {"[constructor]resource1", "u32", make_number},
                            {"[static]resource1.assert", "resource1, u32", check_owned},
                            {"[static]resource1.last-drop", "-> u32", last_drop},
                            {"[static]resource1.drops", "-> u32", count_drops},
                            {"[method]resource1.simple", "u32", check_borrowed},
                            {"[method]resource1.take-borrow", "borrow<resource1>", take_borrow},
                            {"[method]resource1.take-own", "resource1", take_own}),
};

const struct host_interface *const script_host[] = {&root, &host, &nested, NULL};

/* wasi:random. The insecure interfaces get the kernel's bytes too. */
#include "vm/wasi/preview2/interfaces.h"

#include "vm/wasi/system_calls.h"

#include <inttypes.h>

/* The guest must get all that it asks for, and the host holds them first. */
#define MOST_RANDOM_MIB 64

static tapvm_error *get_bytes(struct component_call *call, const struct wit_value *in)
{
    uint64_t size = in[0].number;
    if (size > (uint64_t)MOST_RANDOM_MIB << 20)
        return guest_trap("a request for %" PRIu64 " random bytes; the limit for one is %d MiB",
                          size, MOST_RANDOM_MIB);
    void *bytes = malloc(size ?: 1);
    int failure = bytes ? fill_with_random(call->store, bytes, size) : ENOMEM;
    tapvm_error *error =
        failure ? guest_failure(failure) : call_return(call, WIT_DATA(bytes, size));
    free(bytes);
    return error;
}

static tapvm_error *get_number(struct component_call *call, const struct wit_value *in)
{
    (void)in;
    uint64_t number;
    int error = fill_with_random(call->store, &number, sizeof number);
    return error ? guest_failure(error) : call_return(call, WIT_NUMBER(number));
}

static tapvm_error *get_seed(struct component_call *call, const struct wit_value *in)
{
    (void)in;
    uint64_t seed[2];
    int error = fill_with_random(call->store, seed, sizeof seed);
    return error ? guest_failure(error)
                 : call_return(call, WIT_TUPLE(WIT_NUMBER(seed[0]), WIT_NUMBER(seed[1])));
}

const struct host_interface wasi_random_interface = {
    .name = "wasi:random/random@0.2",
    .methods = HOST_METHODS({"get-random-bytes", "u64 -> list<u8>", get_bytes},
                            {"get-random-u64", "-> u64", get_number}),
};

const struct host_interface wasi_insecure_interface = {
    .name = "wasi:random/insecure@0.2",
    .methods = HOST_METHODS({"get-insecure-random-bytes", "u64 -> list<u8>", get_bytes},
                            {"get-insecure-random-u64", "-> u64", get_number}),
};

const struct host_interface wasi_insecure_seed_interface = {
    .name = "wasi:random/insecure-seed@0.2",
    .methods = HOST_METHODS({"insecure-seed", "-> tuple<u64, u64>", get_seed}),
};

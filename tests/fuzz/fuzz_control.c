/* Control requests, answered while a guest is in a host call. An input is one packet a line. */
#include <string.h>

#include "probes/control/packet.h"
#include "probes/control/protocol.h"
#include "probes/live/engines/engines.h"
#include "probes/live/engines/selections.h"
#include "probes/live/requests/request_table.h"
#include "tests/fuzz/fuzzer.h"

/* (import "h" "f" (func)) (func (export "run") (call 0)) */
static const char GUEST[] = "\0asm\1\0\0\0"
                            "\1\4\1\x60\0\0"
                            "\2\7\1\1h\1f\0\0"
                            "\3\2\1\0"
                            "\7\7\1\3run\0\1"
                            "\12\6\1\4\0\x10\0\13";

static struct {
    const uint8_t *at, *end;
} input;

/* Three need a real session, and the last leaves a file behind. */
static bool is_left_out(const json_t *request)
{
    const char *name = json_string_value(json_object_get(request, "request"));
    return name && (strcmp(name, "linger") == 0 || strcmp(name, "hold_loads") == 0 ||
                    strcmp(name, "stack_layout") == 0 || strcmp(name, "perf_map") == 0);
}

static void answer(const uint8_t *packet, size_t size)
{
    json_t *request = NULL, *reply = NULL;
    if (size <= CONTROL_MAX_REQUEST_BYTES && succeeded(control_decode(packet, size, &request)) &&
        !is_left_out(request) && succeeded(requests_answer(&input, request, &reply))) {
        size_t reply_bytes = json_dumpb(reply, NULL, 0, JSON_COMPACT);
        REQUIRE(reply_bytes > 0 && reply_bytes <= CONTROL_MAX_REPLY_BYTES);
    }
    json_decref(reply);
    json_decref(request);
}

static tapvm_error *hold_session(void *data, tapvm_instance *caller, const tapvm_value *arguments,
                                 tapvm_value *results)
{
    (void)data, (void)caller, (void)arguments, (void)results;
    pthread_mutex_lock(&engines_lock);
    while (input.at < input.end) {
        const uint8_t *end = memchr(input.at, '\n', (size_t)(input.end - input.at));
        answer(input.at, (size_t)((end ? end : input.end) - input.at));
        input.at = end ? end + 1 : input.end;
    }
    selections_withdraw(&input);
    engines_mark_stale();
    engines_sync();
    REQUIRE(selections_count() == 0);
    pthread_mutex_unlock(&engines_lock);
    return NULL;
}

static tapvm_callable *start_guest(void)
{
    tapvm_engine *engine = shared_engine(TAPVM_TIERING_INTERPRETED);
    tapvm_module *module = NULL;
    tapvm_store *store = NULL;
    tapvm_instance *instance = NULL;
    require_no_error(tapvm_module_parse(engine, "guest", GUEST, sizeof(GUEST) - 1, &module));
    require_no_error(tapvm_store_new(engine, NULL, &store));
    require_no_error(tapvm_store_define_function(store, "h", "f", "->", hold_session, NULL));
    require_no_error(tapvm_instantiate(store, module, &instance));
    return tapvm_instance_function(instance, "run", strlen("run"));
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static tapvm_callable *run;
    if (!run)
        run = start_guest();
    input.at = bytes;
    input.end = bytes + size;
    require_no_error(tapvm_call(run, NULL, 0, NULL, 0));
    return 0;
}

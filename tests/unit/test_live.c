/*
 * The watcher and the control channel of this very process. The test stands in for the kernel by
 * raising the semaphores itself; tests/e2e has the real tracers.
 */
#include "probes/base/array.h"
#include "probes/base/clock.h"
#include "probes/control/client.h"
#include "probes/control/packet.h"
#include "probes/live/usdt/usdt_sites.h"
#include "tests/unit/support/eventually.h"
#include "tests/unit/support/wat.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cmocka.h>
#include <tapvm/runtime.h>

enum {
    PARSE,
    RENDER
};
static const char GUEST[] = "(module $shop (func $parse (drop (i32.const 1))) (func $render))";

static tapvm_engine *engine;
static tapvm_module *module;
static struct control_client client;
static json_t *reply;

static int set_up(void **state)
{
    (void)state;
    assert_no_error(tapvm_engine_new(NULL, &engine));
    module = wat_module(engine, GUEST);
    assert_no_error(control_connect(getpid(), &client));
    return 0;
}

static tapvm_error *ask(struct control_client *who, const char *request, const char *arguments)
{
    json_decref(reply);
    return control_call(who, request, json_loads(arguments, 0, NULL), PATIENCE_NS, &reply);
}

static json_int_t number(const char *key)
{
    assert_true(json_is_integer(json_object_get(reply, key)));
    return json_integer_value(json_object_get(reply, key));
}

static json_int_t described(const char *key)
{
    assert_no_error(ask(&client, "describe", "{}"));
    return number(key);
}

#define LOWER(name, ...) tapvm_##name##_semaphore = 0;

static int tear_down(void **state)
{
    (void)state;
    USDT_PROBES(LOWER)
    json_decref(reply);
    reply = NULL;
    close(client.socket);
    tapvm_module_free(module);
    tapvm_engine_free(engine);
    return 0;
}

static void expect_refusal(tapvm_error *error, const char *words)
{
    assert_non_null(error);
    if (!strstr(tapvm_error_message(error), words))
        fail_msg("'%s' lacks '%s'", tapvm_error_message(error), words);
    tapvm_error_free(error);
}

static const char *item_name(const char *list, size_t index)
{
    return json_string_value(
        json_object_get(json_array_get(json_object_get(reply, list), index), "name"));
}

static unsigned needs(uint32_t index)
{
    return tapvm_function_needs(tapvm_unit_function(tapvm_module_unit(module), index));
}

static void each_semaphore_turns_on_only_what_it_needs(void **state)
{
    (void)state;
    const struct {
        volatile unsigned short *semaphore;
        unsigned needs;
    } cases[] = {
        {&tapvm_instruction__count_semaphore, TAPVM_NEEDS_COUNTS},
        {&tapvm_function__count_semaphore, TAPVM_NEEDS_COUNTS},
        {&tapvm_instruction__enter_semaphore, TAPVM_NEEDS_SITES},
        {&tapvm_function__entry_semaphore, TAPVM_NEEDS_ENTER},
        {&tapvm_function__return_semaphore, TAPVM_NEEDS_ENTER | TAPVM_NEEDS_RETURN},
        {&tapvm_selected__function__entry_semaphore, 0},
        {&tapvm_batch__done_semaphore, 0},
        {&tapvm_hostcall__entry_semaphore, 0},
        {&tapvm_memory__grow_semaphore, 0},
        {&tapvm_trap_semaphore, 0},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        *cases[i].semaphore = 1;
        assert_no_error(ask(&client, "sync", "{}"));
        assert_int_equal(needs(PARSE), cases[i].needs);
        assert_int_equal(json_is_true(json_object_get(reply, "counting")),
                         cases[i].needs == TAPVM_NEEDS_COUNTS);
        *cases[i].semaphore = 0;
        tapvm_catch_up();
        assert_int_equal(needs(PARSE), 0);
    }
}

static void one_watcher_notices_a_semaphore_for_every_engine(void **state)
{
    (void)state;
    tapvm_engine *other;
    assert_no_error(tapvm_engine_new(NULL, &other));
    tapvm_module *its_module = wat_module(other, GUEST);
    const tapvm_function *function = tapvm_unit_function(tapvm_module_unit(its_module), 0);
    assert_int_equal(described("engine_count"), 2);
    assert_int_equal(described("modules"), 2);

    tapvm_function__entry_semaphore = 1;
    assert_eventually(needs(PARSE) && tapvm_function_needs(function));
    tapvm_module_free(its_module);
    tapvm_engine_free(other);
    assert_int_equal(described("engine_count"), 1);
    tapvm_function__entry_semaphore = 0;
    assert_eventually(!needs(PARSE));
}

static void a_flush_fires_one_batch(void **state)
{
    (void)state;
    json_int_t before = described("sequence");
    assert_no_error(ask(&client, "flush", "{}"));
    assert_int_equal(number("sequence"), before + 1);
}

static void the_vm_lists_its_modules_and_instruction_set(void **state)
{
    (void)state;
    assert_int_equal(described("pid"), getpid());
    assert_string_equal(json_string_value(json_object_get(reply, "release")), TAPVM_VERSION);
    assert_no_error(ask(&client, "modules", "{}"));
    assert_string_equal(item_name("modules", 0), "shop");
    assert_null(json_object_get(reply, "next"));

    assert_no_error(ask(&client, "opcodes", "{\"limit\": 1}"));
    assert_string_equal(item_name("opcodes", 0), "unreachable");
    assert_int_equal(number("next"), 1);
    assert_no_error(ask(&client, "opcodes", "{\"start\": 1}"));
    assert_string_equal(item_name("opcodes", 0), "nop");
}

static void many_long_names_come_whole_in_pages(void **state)
{
    (void)state;
    enum {
        FUNCTIONS = 1000
    };
    static char text[FUNCTIONS * 320];
    char *end = text;
    for (int i = 0; i < FUNCTIONS; i++)
        end += sprintf(end, "(func $%0300d)", i);
    tapvm_module *large = wat_module(engine, text);
    json_int_t id = (json_int_t)tapvm_function_id(tapvm_unit_function(tapvm_module_unit(large), 0));

    int seen = 0;
    int pages = 0;
    for (; id; pages++, id = json_integer_value(json_object_get(reply, "next"))) {
        sprintf(text, "{\"id\": %lld}", id);
        assert_no_error(ask(&client, "functions", text));
        for (size_t i = 0; item_name("functions", i); i++) {
            sprintf(text, "%0300d", seen++);
            assert_string_equal(item_name("functions", i), text);
        }
    }
    assert_int_equal(seen, FUNCTIONS);
    assert_true(pages > 1);
    tapvm_module_free(large);
}

static void a_bad_request_is_refused_and_the_session_goes_on(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"dance", "{}", "no request 'dance'"},
        {"opcodes", "{\"start\": \"one\"}", "bad arguments"},
        {"opcodes", "{\"start\": -1}", "below 0"},
        {"functions", "{}", "no loaded function"},
        {"functions", "{\"id\": 9223372036854775807}", "no loaded function"},
        {"select", "{\"filter\": \"parse\"}", "needs 'instructions' or 'calls'"},
        {"select", "{\"filter\": 1, \"calls\": true}", "bad arguments"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_refusal(ask(&client, cases[i][0], cases[i][1]), cases[i][2]);

    char long_filter[CONTROL_MAX_FILTER_COMMAS + 64];
    char *end = stpcpy(long_filter, "{\"calls\": true, \"filter\": \"");
    memset(end, ',', CONTROL_MAX_FILTER_COMMAS + 1);
    stpcpy(end + CONTROL_MAX_FILTER_COMMAS + 1, "\"}");
    expect_refusal(ask(&client, "select", long_filter), "commas");

    static char nested[CONTROL_MAX_REQUEST_BYTES + 1];
    memset(nested, '[', sizeof nested);
    for (size_t size = sizeof nested - 1; size <= sizeof nested; size++) {
        json_t *answer;
        assert_int_equal(send(client.socket, nested, size, 0), size);
        assert_true(control_wait(client.socket, now_ns() + PATIENCE_NS));
        assert_no_error(control_receive(client.socket, CONTROL_MAX_REPLY_BYTES, &answer));
        assert_true(json_is_string(json_object_get(answer, "error")));
        json_decref(answer);
    }
    assert_int_equal(described("engine_count"), 1);
}

static void a_tracer_that_never_reads_loses_its_session(void **state)
{
    (void)state;
    struct control_client deaf;
    assert_no_error(control_connect(getpid(), &deaf));
    assert_no_error(ask(&deaf, "select", "{\"calls\": true}"));
    static const char request[] = "{\"version\": 1, \"request\": \"opcodes\"}";
    assert_eventually(send(deaf.socket, request, strlen(request), MSG_DONTWAIT | MSG_NOSIGNAL) <
                          0 &&
                      errno != EAGAIN);
    assert_int_equal(described("selections"), 0);
    close(deaf.socket);
}

static void a_session_that_sends_a_reply_is_ended(void **state)
{
    (void)state;
    expect_refusal(ask(&client, "describe", "{\"error\": \"no\"}"), "has closed");
}

static void sessions_past_the_limit_are_told_so(void **state)
{
    (void)state;
    struct control_client others[CONTROL_MAX_SESSIONS];
    for (size_t i = 0; i < CONTROL_MAX_SESSIONS; i++)
        assert_no_error(control_connect(getpid(), &others[i]));
    struct control_client *last = &others[CONTROL_MAX_SESSIONS - 1];
    assert_true(control_wait(last->socket, now_ns() + PATIENCE_NS));
    expect_refusal(ask(last, "describe", "{}"), "sessions are taken");
    assert_no_error(ask(last - 1, "describe", "{}"));
    for (size_t i = 0; i < CONTROL_MAX_SESSIONS; i++)
        close(others[i].socket);
}

static void a_selection_instruments_its_matches_until_its_tracer_leaves(void **state)
{
    (void)state;
    struct control_client tracer;
    assert_no_error(control_connect(getpid(), &tracer));
    assert_no_error(ask(&tracer, "select", "{\"filter\": \"pars\", \"calls\": true}"));
    assert_int_equal(number("functions"), 1);
    assert_int_equal(needs(PARSE), 0);

    tapvm_selected__function__entry_semaphore = 1;
    tapvm_selected__instruction__enter_semaphore = 1;
    assert_no_error(ask(&client, "select", "{\"filter\": \"=render\", \"instructions\": true}"));
    assert_int_equal(needs(PARSE), TAPVM_NEEDS_ENTER);
    assert_int_equal(needs(RENDER), TAPVM_NEEDS_SITES);

    close(tracer.socket);
    assert_eventually(!needs(PARSE));
    assert_int_equal(needs(RENDER), TAPVM_NEEDS_SITES);
}

static bool expect_only_drop(void *function, const tapvm_instruction *instruction)
{
    assert_int_equal(tapvm_instruction_needs(function, instruction) != 0,
                     strcmp(instruction->opcode->name, "drop") == 0);
    return true;
}

static void a_selection_covers_only_its_opcodes_in_modules_that_load_later(void **state)
{
    (void)state;
    tapvm_selected__instruction__enter_semaphore = 1;
    assert_no_error(ask(&client, "select",
                        "{\"module_filter\": \"late\", \"opcode_filter\": \"=drop\", "
                        "\"instructions\": true}"));
    assert_int_equal(number("modules"), 0);
    assert_int_equal(number("opcodes"), 1);
    assert_int_equal(needs(PARSE), 0);

    tapvm_module *late = wat_module(engine, "(module $late (func (drop (i32.const 1))))");
    tapvm_function *function = tapvm_unit_function(tapvm_module_unit(late), 0);
    assert_int_equal(tapvm_function_needs(function), TAPVM_NEEDS_SITES);
    assert_no_error(tapvm_function_instructions(function, expect_only_drop, function));
    tapvm_module_free(late);
}

static void a_filter_that_matches_nothing_gets_near_names(void **state)
{
    (void)state;
    assert_no_error(ask(&client, "select", "{\"filter\": \"rendre\", \"calls\": true}"));
    assert_int_equal(number("functions"), 0);
    assert_string_equal(json_string_value(json_array_get(json_object_get(reply, "near"), 0)),
                        "render");
    assert_int_equal(json_array_size(json_object_get(reply, "warnings")), 1);
}

static void each_selection_has_a_bit_up_to_the_limit(void **state)
{
    (void)state;
    assert_eventually(described("selections") == 0);
    uint64_t masks = 0;
    for (int i = 0; i < CONTROL_MAX_SELECTIONS; i++) {
        assert_no_error(ask(&client, "select", "{\"calls\": true}"));
        uint64_t mask = strtoull(json_string_value(json_object_get(reply, "mask")), NULL, 16);
        assert_int_equal(mask, UINT64_C(1) << number("bit"));
        masks |= mask;
    }
    assert_int_equal(masks, UINT64_MAX);
    expect_refusal(ask(&client, "select", "{\"calls\": true}"), "all 64 selections");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(each_semaphore_turns_on_only_what_it_needs),
        TEST(one_watcher_notices_a_semaphore_for_every_engine),
        TEST(a_flush_fires_one_batch),
        TEST(the_vm_lists_its_modules_and_instruction_set),
        TEST(many_long_names_come_whole_in_pages),
        TEST(a_bad_request_is_refused_and_the_session_goes_on),
        TEST(a_tracer_that_never_reads_loses_its_session),
        TEST(a_session_that_sends_a_reply_is_ended),
        TEST(sessions_past_the_limit_are_told_so),
        TEST(a_selection_instruments_its_matches_until_its_tracer_leaves),
        TEST(a_selection_covers_only_its_opcodes_in_modules_that_load_later),
        TEST(a_filter_that_matches_nothing_gets_near_names),
        TEST(each_selection_has_a_bit_up_to_the_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Memories that are used again: each must be as new, whatever the last guest wrote. */
#include "vm/module/opcode.h"
#include "vm/state/linear_memory.h"
#include "vm/state/memory_template.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

#define PAGE_BYTES 4096
#define FIRST_BYTES (6 << 20)
#define GROWN_BYTES (FIRST_BYTES + WASM_PAGE_BYTES)
#define DATA_OFFSET (3 * PAGE_BYTES + 100)
#define DATA_BYTES (20 * PAGE_BYTES)

static uint8_t expected[GROWN_BYTES];
static struct wasm_limits limits = {.min = FIRST_BYTES / WASM_PAGE_BYTES};

static struct memory_template *new_template(bool has_data)
{
    memset(expected, 0, sizeof expected);
    for (size_t i = 0; has_data && i < DATA_BYTES; i++)
        expected[DATA_OFFSET + i] = (uint8_t)(1 + i % 251);
    struct wasm_data data = {.mode = WASM_ACTIVE,
                             .offset = {.opcode = OP_I32_CONST, .bits = {DATA_OFFSET}},
                             .bytes = {.data = expected + DATA_OFFSET, .size = DATA_BYTES}};
    struct memory_template *template = memory_template_new(&(struct wasm_module){
        .memories = &limits, .memory_count = 1, .datas = &data, .data_count = has_data});
    assert_non_null(template);
    return template;
}

static struct memory *new_memory(struct memory_template *template)
{
    struct memory *memory = NULL;
    assert_null(memory_new(limits, UINT64_MAX, template, &memory));
    assert_int_equal(memory_bytes(memory), FIRST_BYTES);
    return memory;
}

/* More pages than are kept, more ranges than are listed, and ranges across the image's ends. */
static void spoil_in_many_ways(struct memory_template *template)
{
    static const struct {
        size_t start, end, stride;
    } ways[] = {{0, 1, 1},
                {DATA_OFFSET + PAGE_BYTES, DATA_OFFSET + 2 * PAGE_BYTES, 7},
                {0, 2 * DATA_BYTES, 1},
                {FIRST_BYTES - 1, GROWN_BYTES, 9},
                {0, FIRST_BYTES, 2 * PAGE_BYTES},
                {5, GROWN_BYTES, PAGE_BYTES},
                {0, 0, 1}};
    for (size_t i = 0; i < sizeof ways / sizeof *ways; i++) {
        struct memory *memory = new_memory(template);
        if (i % 2)
            assert_int_equal(memory_grow(memory, 1), FIRST_BYTES);
        assert_int_equal(memcmp(memory->base, expected, memory_bytes(memory)), 0);
        for (size_t at = ways[i].start; at < ways[i].end; at += ways[i].stride)
            memory->base[at] ^= 0xff;
        memory_release(memory);
    }
    struct memory *memory = new_memory(template);
    assert_int_equal(memory_grow(memory, 1), FIRST_BYTES);
    assert_int_equal(memcmp(memory->base, expected, GROWN_BYTES), 0);
    memory_release(memory);
    memory_template_free(template);
}

static void nothing_that_a_guest_wrote_is_left_for_the_next(void **state)
{
    (void)state;
    spoil_in_many_ways(new_template(true));
    spoil_in_many_ways(new_template(false));
}

static void nor_where_the_kernel_cannot_tell_what_was_written(void **state)
{
    (void)state;
    struct memory_template *template = new_template(true);
    close(template->pagemap);
    template->pagemap = -1;
    spoil_in_many_ways(template);
}

static size_t resident_bytes(uint8_t *base)
{
    unsigned char pages[FIRST_BYTES / PAGE_BYTES];
    assert_int_equal(mincore(base, FIRST_BYTES, pages), 0);
    size_t bytes = 0;
    for (size_t i = 0; i < sizeof pages; i++)
        bytes += pages[i] & 1 ? PAGE_BYTES : 0;
    return bytes;
}

static void a_spare_memory_keeps_at_most_4_mib_and_not_for_ever(void **state)
{
    (void)state;
    struct memory_template *template = new_template(false);
    struct memory *memory = new_memory(template);
    uint8_t *base = memset(memory->base, 1, FIRST_BYTES);
    memory_release(memory);
    assert_int_equal(resident_bytes(base), template->pagemap < 0 ? 0 : 4 << 20);
    for (int i = 0; i < 251; i++)
        memory_release(new_memory(template));
    assert_int_equal(resident_bytes(base), 0);
    memory_template_free(template);
}

static void a_block_that_is_used_again_is_all_zeros(void **state)
{
    (void)state;
    struct memory_template *blank = memory_template_new_blank();
    memset(expected, 0, sizeof expected);
    size_t bytes = FIRST_BYTES + 24;
    for (size_t stride = bytes; stride >= PAGE_BYTES / 16; stride /= 8) {
        uint8_t *block = memory_template_take(blank, bytes);
        assert_int_equal(memcmp(block, expected, bytes), 0);
        for (size_t at = 0; at < bytes; at += stride)
            block[bytes - 1 - at] = 1;
        memory_template_give(blank, block, bytes);
    }
    memory_template_free(blank);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nothing_that_a_guest_wrote_is_left_for_the_next),
        cmocka_unit_test(nor_where_the_kernel_cannot_tell_what_was_written),
        cmocka_unit_test(a_spare_memory_keeps_at_most_4_mib_and_not_for_ever),
        cmocka_unit_test(a_block_that_is_used_again_is_all_zeros),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

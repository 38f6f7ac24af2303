/* Packs an image into a record, and unpacks and checks one. */
#include "vm/precompiled/record.h"

#include <stdio.h>
#include <stdlib.h>

#include "vm/module/reader.h"

#define MEMBERS_OF(table) (sizeof(__typeof__(*(table).items)) / sizeof(uint32_t))

typedef uint32_t __attribute__((may_alias)) member;

/* Signed LEB128, which for a number that is not negative reads as unsigned too. */
static void put_number(FILE *out, int32_t number)
{
    for (; number < -LEB_SIGN || number >= LEB_SIGN; number >>= 7)
        fputc_unlocked(LEB_MORE | (number & 0x7f), out);
    fputc_unlocked(number & 0x7f, out);
}

static void put_table(FILE *out, const member *members, size_t rows, size_t width)
{
    put_number(out, (int32_t)rows);
    for (size_t i = 0; i < rows * width; i++)
        put_number(out, (int32_t)(members[i] - (i < width ? 0 : members[i - width])));
}

struct wasm_bytes record_pack(enum level level, const struct image *image)
{
    char *bytes = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&bytes, &size);
    if (!out)
        return (struct wasm_bytes){0};
    put_number(out, level);
    put_number(out, (int32_t)image->size);
    fwrite(image->bytes, 1, image->size, out);
#define PUT(name)                                                                                  \
    put_table(out, (const member *)image->name.items, image->name.count, MEMBERS_OF(image->name));
    IMAGE_TABLES(PUT)
    bool has_failed = ferror(out);
    if (fclose(out) == 0 && !has_failed)
        return (struct wasm_bytes){(const uint8_t *)bytes, (uint32_t)size};
    free(bytes);
    return (struct wasm_bytes){0};
}

/* From malloc. */
static void *take_table(struct reader *reader, size_t width, size_t *count)
{
    size_t rows = read_u32(reader);
    if (rows * width > reader_left(reader))
        reader_fail_at_end(reader);
    if (!rows || reader->error)
        return NULL;
    member *members = malloc(rows * width * sizeof(*members));
    if (!members) {
        reader_fail_without_memory(reader);
        return NULL;
    }
    for (size_t i = 0; i < rows * width; i++)
        members[i] = (uint32_t)read_signed(reader, 32) + (i < width ? 0 : members[i - width]);
    *count = rows;
    return members;
}

static bool has_body(const struct wasm_module *wasm, uint32_t function)
{
    return function >= wasm->imported[WASM_FUNCTION] && function < wasm->function_count;
}

static bool lies_in(const struct wasm_module *wasm, uint32_t function, uint32_t offset)
{
    return has_body(wasm, function) && offset >= wasm->functions[function].code_offset &&
           offset < wasm->functions[function].end_offset;
}

/* The sites before it are known to be sound. */
static bool is_site_sound(const struct function *owner, const struct image *image, size_t index)
{
    const struct wasm_module *wasm = owner->module->wasm;
    const struct native_site *site = &image->sites.items[index];
    if (!lies_in(wasm, site->function, site->offset) || site->parent > index ||
        site->height * sizeof(union slot) > owner->module->functions[site->function].frame_bytes)
        return false;
    unsigned depth = 0;
    for (; site->parent; site = image_parent_site(image, site))
        depth++;
    return depth <= MOST_INLINE_DEPTH && site->function == owner->index;
}

static bool are_rows_sound(const struct image *image, const struct address_row *rows, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (rows[i].address > image->size || !rows[i].site || rows[i].site > image->sites.count)
            return false;
    return true;
}

static bool are_tables_sound(const struct function *owner, const struct image *image)
{
    const struct wasm_module *wasm = owner->module->wasm;
    bool is_sound =
        image->sites.count && image->functions.count && image->functions.items[0] == owner->index;
    for (size_t i = 0; is_sound && i < image->functions.count; i++)
        is_sound = has_body(wasm, image->functions.items[i]);
    for (size_t i = 0; is_sound && i < image->sites.count; i++)
        is_sound = is_site_sound(owner, image, i);
    for (size_t i = 0; is_sound && i < image->entry_loops.count; i++)
        is_sound = lies_in(wasm, owner->index, image->entry_loops.items[i]);
    return is_sound && are_rows_sound(image, image->rows.items, image->rows.count) &&
           are_rows_sound(image, image->accesses.items, image->accesses.count);
}

bool record_unpack(struct wasm_bytes record, struct recipe *recipe, struct image *image)
{
    struct reader reader = {
        .at = record.data, .end = record.data + record.size, .file = record.data};
    uint32_t level = read_u32(&reader);
    struct wasm_bytes code = read_sized(&reader);
#define TAKE(name)                                                                                 \
    image->name.items = take_table(&reader, MEMBERS_OF(image->name), &image->name.count);
    IMAGE_TABLES(TAKE)
    bool is_whole = !reader.error && !reader_left(&reader);
    tapvm_error_free(reader.error);
    if (!is_whole || !code.size || (level != LEVEL_BASELINE && level != LEVEL_OPTIMISED))
        return false;
    image->bytes = malloc(code.size);
    if (!image->bytes)
        return false;
    memcpy(image->bytes, code.data, code.size);
    image->size = code.size;
    recipe->level = level;
    return are_tables_sound(recipe->function, image);
}

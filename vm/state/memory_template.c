/* Writes a module's data segments into an image, and brings memories back to it. */
#include "vm/state/memory_template.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "vm/module/opcode.h"
#include "vm/state/written_pages.h"

/* A hole in the image takes memory for good once a guest has touched it. */
#define MOST_IMAGE_BYTES (UINT64_C(1) << 30)
/* Of a spare memory, in pages of 4 KiB. */
#define MOST_KEPT_PAGES 1024
/*
 * A page that is kept counts as written ever after, so now and then none is. A prime, so that
 * memories which take turns all come to it.
 */
#define RESETS_FOR_ONE_DROP 251

static bool fills_first_memory(const struct wasm_data *data)
{
    return data->mode == WASM_ACTIVE && data->memory == 0;
}

/* UINT64_MAX if only an instance can tell. */
static uint64_t offset_of(const struct wasm_data *data)
{
    return data->offset.opcode == OP_I32_CONST   ? (uint32_t)data->offset.bits[0]
           : data->offset.opcode == OP_I64_CONST ? data->offset.bits[0]
                                                 : UINT64_MAX;
}

/* False if there is nothing to map, or a segment may not fit. */
static bool find_extent(const struct wasm_module *wasm, struct memory_template *template)
{
    uint64_t most =
        MIN(wasm->memories[0].min, MOST_IMAGE_BYTES / WASM_PAGE_BYTES) * WASM_PAGE_BYTES;
    uint64_t start = most, end = 0, page_bytes = (uint64_t)sysconf(_SC_PAGESIZE);
    for (const struct wasm_data *data = wasm->datas; data < wasm->datas + wasm->data_count;
         data++) {
        if (!fills_first_memory(data))
            continue;
        if (offset_of(data) > most || data->bytes.size > most - offset_of(data))
            return false;
        start = MIN(start, offset_of(data));
        end = MAX(end, offset_of(data) + data->bytes.size);
    }
    template->image_start = start - start % page_bytes;
    template->image_bytes = roundup(end, page_bytes) - template->image_start;
    return end > start;
}

static int write_image(const struct wasm_module *wasm, struct memory_template *template)
{
    int image = memfd_create("tapvm-memory-image", MFD_CLOEXEC);
    if (image < 0)
        return -1;
    bool is_whole = ftruncate(image, (off_t)(template->image_bytes)) == 0;
    for (uint32_t i = 0; is_whole && i < wasm->data_count; i++) {
        const struct wasm_data *data = &wasm->datas[i];
        if (fills_first_memory(data))
            is_whole = pwrite(image, data->bytes.data, data->bytes.size,
                              (off_t)(offset_of(data) - template->image_start)) == data->bytes.size;
    }
    if (is_whole)
        template->image_view = mmap(NULL, template->image_bytes, PROT_READ, MAP_SHARED, image, 0);
    if (is_whole && template->image_view != MAP_FAILED)
        return image;
    close(image);
    return -1;
}

struct memory_template *memory_template_new_blank(void)
{
    struct memory_template *template = malloc(sizeof *template);
    if (template)
        *template = (struct memory_template){
            .reservations = mapping_pool_new(), .image = -1, .pagemap = written_pages_open()};
    return template;
}

struct memory_template *memory_template_new(const struct wasm_module *wasm)
{
    if (!wasm->memory_count || wasm->imported[WASM_MEMORY] || wasm->memories[0].is_shared)
        return NULL;
    struct memory_template *template = memory_template_new_blank();
    if (template && wasm->data_count && find_extent(wasm, template))
        template->image = write_image(wasm, template);
    return template;
}

void memory_template_free(struct memory_template *template)
{
    if (!template)
        return;
    mapping_pool_free(template->reservations);
    if (template->image >= 0) {
        munmap((void *)template->image_view, template->image_bytes);
        close(template->image);
    }
    if (template->pagemap >= 0)
        close(template->pagemap);
    free(template);
}

static void refill(const struct memory_template *template, uint8_t *base, uint64_t start,
                   uint64_t end)
{
    uint64_t from = end, to = end;
    if (template->image >= 0) {
        from = MIN(MAX(template->image_start, start), end);
        to = MIN(MAX(template->image_start + template->image_bytes, start), end);
    }
    memset(base + start, 0, from - start);
    if (to > from)
        memcpy(base + from, template->image_view + (from - template->image_start), to - from);
    memset(base + to, 0, end - to);
}

/*
 * Dropping a page interrupts the other cores and costs the next guest a fault. With one page
 * written, that was over a quarter of a request's time.
 */
bool memory_template_reset(struct memory_template *template, uint8_t *base, uint64_t first_bytes,
                           uint64_t bytes)
{
    uint64_t clean_bytes = 0;
    if (++template->reset_count % RESETS_FOR_ONE_DROP) {
        struct written_pages written;
        written_pages_find(template->pagemap, base, first_bytes, MOST_KEPT_PAGES, &written);
        for (size_t i = 0; i < written.count; i++)
            refill(template, base, written.ranges[i].start - (uintptr_t)base,
                   written.ranges[i].end - (uintptr_t)base);
        clean_bytes = written.known_end - (uintptr_t)base;
    }
    return clean_bytes == bytes ||
           madvise(base + clean_bytes, bytes - clean_bytes, MADV_DONTNEED) == 0;
}

void *memory_template_take(struct memory_template *blank, size_t bytes)
{
    if (!blank)
        return calloc(1, bytes);
    void *block = mapping_pool_take(blank->reservations, bytes);
    if (block)
        return block;
    block = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (block == MAP_FAILED)
        return NULL;
    madvise(block, bytes, MADV_NOHUGEPAGE);
    return block;
}

void memory_template_give(struct memory_template *blank, void *block, size_t bytes)
{
    if (!blank) {
        free(block);
        return;
    }
    size_t mapped_bytes = roundup(bytes, (size_t)sysconf(_SC_PAGESIZE));
    bool is_reset = memory_template_reset(blank, block, mapped_bytes, mapped_bytes);
    mapping_pool_give(is_reset ? blank->reservations : NULL, block, bytes);
}

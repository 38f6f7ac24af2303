#include "vm/symbols/go/initial_memory.h"

#include <stdlib.h>

static uint64_t end_of(const struct initial_segment *segment)
{
    return segment->address + segment->bytes.size;
}

static int by_address(const void *a, const void *b)
{
    const struct initial_segment *first = a, *second = b;
    return (first->address > second->address) - (first->address < second->address);
}

bool initial_memory_index(struct initial_memory *memory, const struct wasm_module *module)
{
    struct initial_segment *segments = calloc(module->data_count + 1, sizeof(*segments));
    if (!segments)
        return false;
    size_t count = 0;
    for (uint32_t i = 0; i < module->data_count; i++) {
        const struct wasm_data *data = &module->datas[i];
        bool is_placed =
            data->offset.opcode == OP_I32_CONST ||
            (data->offset.opcode == OP_I64_CONST && data->offset.bits[0] <= UINT32_MAX);
        if (data->mode == WASM_ACTIVE && data->memory == module->main_memory && is_placed &&
            data->bytes.size)
            segments[count++] = (struct initial_segment){data->offset.bits[0], data->bytes};
    }
    qsort(segments, count, sizeof(*segments), by_address);
    for (size_t i = 1; i < count; i++)
        if (segments[i].address < end_of(&segments[i - 1]))
            count = 0;
    *memory = (struct initial_memory){segments, count};
    return true;
}

static size_t first_ending_after(const struct initial_memory *memory, uint64_t address)
{
    size_t low = 0, high = memory->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (end_of(&memory->segments[middle]) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void initial_memory_read(const struct initial_memory *memory, uint64_t address, void *to,
                         size_t size)
{
    memset(to, 0, size);
    for (size_t i = first_ending_after(memory, address); i < memory->count; i++) {
        const struct initial_segment *segment = &memory->segments[i];
        if (segment->address >= address + size)
            break;
        uint64_t start = segment->address > address ? segment->address : address;
        uint64_t end = end_of(segment) < address + size ? end_of(segment) : address + size;
        memcpy((uint8_t *)to + (start - address), segment->bytes.data + (start - segment->address),
               end - start);
    }
}

bool initial_memory_search(const struct initial_memory *memory,
                           bool (*visit)(void *data, uint64_t address, uint64_t word), void *data)
{
    uint64_t word;
    for (size_t i = memory->count; i--;) {
        const struct initial_segment *segment = &memory->segments[i];
        uint64_t address = (end_of(segment) + sizeof(word) - 1) & -sizeof(word);
        while (address > segment->address) {
            address -= sizeof(word);
            if (address >= segment->address && address + sizeof(word) <= end_of(segment))
                memcpy(&word, segment->bytes.data + (address - segment->address), sizeof(word));
            else
                initial_memory_read(memory, address, &word, sizeof(word));
            if (word && visit(data, address, word))
                return true;
        }
    }
    return false;
}

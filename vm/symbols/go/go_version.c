#include "vm/symbols/go/go_version.h"

#include <stdlib.h>

#include "vm/module/section.h"

#define COMPILER "Go cmd/compile"
#define RELEASE_PREFIX "go1."

/* Experiments follow the release, and a development build has a word before it. */
static struct go_version parse_version(struct wasm_bytes bytes)
{
    struct go_version version = {0};
    for (uint32_t i = 0; i < bytes.size && i < sizeof(version.text) - 1; i++)
        version.text[i] =
            (char)(bytes.data[i] >= ' ' && bytes.data[i] <= '~' ? bytes.data[i] : '?');
    if (strncmp(version.text, RELEASE_PREFIX, strlen(RELEASE_PREFIX)) == 0) {
        unsigned long release = strtoul(version.text + strlen(RELEASE_PREFIX), NULL, 10);
        version.release = release <= UINT32_MAX ? (uint32_t)release : 0;
    }
    return version;
}

/* https://github.com/WebAssembly/tool-conventions/blob/main/ProducersSection.md */
bool go_version_from_producers(const struct wasm_module *module, struct go_version *version)
{
    const struct wasm_bytes compiler = {(const uint8_t *)COMPILER, sizeof(COMPILER) - 1};
    struct wasm_bytes section = wasm_custom_section(module, "producers");
    if (!section.data)
        return false;
    struct reader reader = reader_of(module, section);
    bool is_go = false;
    for (uint32_t fields = read_u32(&reader); fields && !reader.error; fields--) {
        read_sized(&reader);
        for (uint32_t tools = read_u32(&reader); tools && !reader.error; tools--) {
            bool is_compiler = wasm_bytes_compare(read_sized(&reader), compiler) == 0;
            struct wasm_bytes text = read_sized(&reader);
            if (is_compiler)
                *version = parse_version(text);
            is_go |= is_compiler;
        }
    }
    tapvm_error_free(reader.error);
    return is_go;
}

struct search {
    const struct initial_memory *memory;
    uint64_t start, end;
    struct go_version found;
};

/* Unlike the compiler's strings, one that the linker sets is followed by a NUL. */
static bool visit_string_size(void *data, uint64_t address, uint64_t size)
{
    struct search *search = data;
    uint8_t text[4 * GO_VERSION_SIZE];
    uint64_t pointer;
    if (address <= search->start || address >= search->end || size >= sizeof(text))
        return address <= search->start;
    initial_memory_read(search->memory, address - sizeof(pointer), &pointer, sizeof(pointer));
    initial_memory_read(search->memory, pointer, text, size + 1);
    struct go_version version = parse_version((struct wasm_bytes){text, (uint32_t)size});
    if (text[size] || !version.release)
        return false;
    bool is_ambiguous = search->found.release && search->found.release != version.release;
    search->found = is_ambiguous ? (struct go_version){0} : version;
    return is_ambiguous;
}

struct go_version go_version_from_data(const struct initial_memory *memory, uint64_t start,
                                       uint64_t end)
{
    struct search search = {.memory = memory, .start = start, .end = end};
    initial_memory_search(memory, visit_string_size, &search);
    return search.found;
}

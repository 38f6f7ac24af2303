/* Checks, reads and writes the section's header and index. */
#include "vm/precompiled/code_section.h"

#include <stdlib.h>
#include <sys/param.h>

#include "probes/base/error.h"
#include "vm/arch/cpu.h"
#include "vm/module/section.h"
#include "vm/precompiled/record.h"

#define FORMAT_VERSION 1
/* Small enough to stay in the cache between the read and the checksum. */
#define CHUNK_BYTES 131072
#define PADDED_LEB_BYTES 5

/* Only `version` has the same place in every format. */
struct header {
    uint32_t version;
    uint32_t checksum; /* of all that follows it in the section */
    uint64_t build_id;
    uint32_t cpu_level;
    uint32_t function_count;
    uint32_t module_bytes, module_checksum; /* all that precedes the section */
};

struct index_entry {
    uint32_t offset; /* from the header's start */
    uint32_t size;   /* 0 for none */
    uint32_t checksum;
};

#define FIRST_CHECKED_BYTE offsetof(struct header, build_id)

/* A fuzzer would never get past a checksum, and its corpus must outlive a build. */
static bool matches(uint64_t stored, uint64_t actual)
{
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
    actual = stored;
#endif
    return stored == actual;
}

static tapvm_error *damaged(void)
{
    return tapvm_error_new(TAPVM_ERROR_MALFORMED, "it is damaged");
}

static tapvm_error *check_contents(const struct wasm_trailer *place, uint32_t expected)
{
    uint8_t *chunk = malloc(CHUNK_BYTES);
    if (!chunk)
        return error_out_of_memory();
    uint32_t checksum = 0;
    bool is_read = true;
    for (uint32_t at = FIRST_CHECKED_BYTE; is_read && at < place->size; at += CHUNK_BYTES) {
        uint32_t size = MIN(place->size - at, CHUNK_BYTES);
        is_read = trailer_read(place, at, size, chunk);
        checksum = is_read ? checksum_of(checksum, chunk, size) : 0;
    }
    free(chunk);
    return is_read && matches(expected, checksum)
               ? NULL
               : tapvm_error_new(TAPVM_ERROR_MALFORMED, "it is damaged: its checksum is wrong");
}

static tapvm_error *check_platform(const struct header *header)
{
    if (!matches(header->build_id, BUILD_ID))
        return tapvm_error_new(TAPVM_ERROR_UNSUPPORTED, "another build of tapvm made it");
    if (header->cpu_level < LOWEST_CPU_LEVEL || header->cpu_level > HIGHEST_CPU_LEVEL)
        return tapvm_error_new(TAPVM_ERROR_UNSUPPORTED, "it is for an unknown CPU");
    const char *feature = cpu_missing_feature(header->cpu_level);
    return feature ? tapvm_error_new(TAPVM_ERROR_UNSUPPORTED, "it is for %s, and this CPU lacks %s",
                                     cpu_level_name(header->cpu_level), feature)
                   : NULL;
}

static tapvm_error *check_module(const struct header *header, const struct wasm_module *wasm,
                                 uint32_t module_bytes)
{
    bool is_same = header->function_count == wasm->function_count &&
                   matches(header->module_bytes, module_bytes) &&
                   matches(header->module_checksum, checksum_of(0, wasm->bytes.data, module_bytes));
    return is_same ? NULL
                   : tapvm_error_new(TAPVM_ERROR_MALFORMED,
                                     "the rest of the module has changed since it was made");
}

static tapvm_error *read_index_entries(struct stored_section *section, size_t count)
{
    size_t index_bytes = count * sizeof(struct index_entry);
    uint32_t size = section->place.size;
    if (index_bytes > size)
        return damaged();
    section->index = malloc(index_bytes + 1);
    if (!section->index)
        return error_out_of_memory();
    if (!trailer_read(&section->place, sizeof(struct header), (uint32_t)index_bytes,
                      section->index))
        return damaged();
    for (size_t i = 0; i < count; i++)
        if ((uint64_t)section->index[i].offset + section->index[i].size > size)
            return damaged();
    return NULL;
}

tapvm_error *section_open(struct stored_section *section, const struct wasm_module *wasm)
{
    const struct wasm_trailer *place = &section->place;
    struct header header;
    if (!trailer_read(place, 0, sizeof(header.version), &header.version))
        return damaged();
    if (header.version != FORMAT_VERSION)
        return tapvm_error_new(TAPVM_ERROR_UNSUPPORTED,
                               "its format is version %u, and this tapvm reads version %u",
                               header.version, FORMAT_VERSION);
    if (!trailer_read(place, 0, sizeof(header), &header))
        return damaged();
    tapvm_error *error = check_platform(&header);
    if (!error)
        error = check_contents(place, header.checksum);
    if (!error)
        error = check_module(&header, wasm, place->module_bytes);
    return error ? error : read_index_entries(section, slot_count_of(wasm));
}

bool section_has(const struct stored_section *section, const struct recipe *recipe)
{
    return section->index[slot_of(recipe)].size;
}

tapvm_error *section_read(const struct stored_section *section, struct recipe *recipe,
                          struct image *image)
{
    const struct index_entry *entry = &section->index[slot_of(recipe)];
    uint8_t *bytes = malloc(entry->size);
    if (!bytes)
        return error_out_of_memory();
    tapvm_error *error = NULL;
    if (!trailer_read(&section->place, entry->offset, entry->size, bytes) ||
        !matches(entry->checksum, checksum_of(0, bytes, entry->size)))
        error = tapvm_error_new(TAPVM_ERROR_MALFORMED, "its file has changed since it was opened");
    else if (!record_unpack((struct wasm_bytes){bytes, entry->size}, recipe, image))
        error = damaged();
    free(bytes);
    return error;
}

/* Leaves out earlier sections of this kind, unless that would move an instruction. */
static void write_other_sections(const struct wasm_module *wasm, struct header *header, FILE *out)
{
    struct reader reader = reader_at(wasm, WASM_PREAMBLE_BYTES);
    struct section section = {0};
    const uint8_t *from = wasm->bytes.data;
    do {
        size_t size = (size_t)(reader.at - from);
        bool is_replaced = from > wasm->bytes.data + wasm->code_section &&
                           section_is_named(&section, PRECOMPILED_SECTION);
        if (!is_replaced) {
            fwrite(from, 1, size, out);
            header->module_bytes += (uint32_t)size;
            header->module_checksum = checksum_of(header->module_checksum, from, size);
        }
        from = reader.at;
    } while (read_section(&reader, &section));
}

void section_write_header(uint8_t id, size_t size, FILE *out)
{
    fputc(id, out);
    for (unsigned i = 1; i <= PADDED_LEB_BYTES; i++, size >>= 7)
        fputc((int)(size & 0x7f) | (i < PADDED_LEB_BYTES ? LEB_MORE : 0), out);
}

static void write_frame(size_t contents_bytes, FILE *out)
{
    section_write_header(SECTION_CUSTOM, 1 + strlen(PRECOMPILED_SECTION) + contents_bytes, out);
    fputc(strlen(PRECOMPILED_SECTION), out);
    fputs(PRECOMPILED_SECTION, out);
}

tapvm_error *section_write_module(const struct wasm_module *wasm, const struct wasm_bytes *records,
                                  uint32_t cpu_level, FILE *out)
{
    struct header header = {.version = FORMAT_VERSION,
                            .build_id = BUILD_ID,
                            .cpu_level = cpu_level,
                            .function_count = wasm->function_count};
    write_other_sections(wasm, &header, out);

    size_t count = slot_count_of(wasm);
    struct index_entry *index = calloc(count + 1, sizeof(*index));
    if (!index)
        return error_out_of_memory();
    size_t size = sizeof(header) + count * sizeof(*index);
    for (size_t i = 0; i < count; size += records[i++].size)
        index[i] = (struct index_entry){(uint32_t)size, records[i].size,
                                        checksum_of(0, records[i].data, records[i].size)};
    header.checksum = checksum_of(0, (const char *)&header + FIRST_CHECKED_BYTE,
                                  sizeof(header) - FIRST_CHECKED_BYTE);
    header.checksum = checksum_of(header.checksum, index, count * sizeof(*index));
    for (size_t i = 0; i < count; i++)
        header.checksum = checksum_of(header.checksum, records[i].data, records[i].size);

    size_t frame_bytes = 1 + PADDED_LEB_BYTES + 1 + strlen(PRECOMPILED_SECTION);
    bool fits = header.module_bytes + frame_bytes + size <= WASM_MAX_MODULE_BYTES;
    if (fits) {
        write_frame(size, out);
        fwrite(&header, sizeof(header), 1, out);
        fwrite(index, sizeof(*index), count, out);
    }
    for (size_t i = 0; fits && i < count; i++)
        if (records[i].size)
            fwrite(records[i].data, 1, records[i].size, out);
    free(index);
    return fits ? NULL
                : tapvm_error_new(TAPVM_ERROR_LIMIT,
                                  "with its native code the module would be larger than %u MiB",
                                  WASM_MAX_MODULE_BYTES >> 20);
}

/* Finds a trailer, and reads from it. */
#include "vm/module/trailer.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "vm/module/section.h"

/* Each costs a system call. A file with more is read whole. */
#define MOST_WALKED_SECTIONS 256
#define MOST_FRAME_BYTES 64

struct wasm_trailer trailer_in_file(int file, const char *name)
{
    struct stat status;
    if (fstat(file, &status) != 0 || !S_ISREG(status.st_mode) ||
        status.st_size > WASM_MAX_MODULE_BYTES)
        return (struct wasm_trailer){0};
    return trailer_in_part(file, 0, (uint32_t)status.st_size, name);
}

struct wasm_trailer trailer_in_part(int file, uint32_t offset, uint32_t size, const char *name)
{
    off_t start = (off_t)offset + WASM_PREAMBLE_BYTES, module_end = (off_t)offset + size;
    for (size_t i = 0; i < MOST_WALKED_SECTIONS && start < module_end; i++) {
        uint8_t frame[MOST_FRAME_BYTES];
        ssize_t frame_bytes =
            pread(file, frame, MIN(sizeof(frame), (size_t)(module_end - start)), start);
        if (frame_bytes <= 0)
            break;
        struct reader reader = {.at = frame, .end = frame + frame_bytes, .file = frame};
        struct section section = {.id = read_byte(&reader)};
        off_t end = start + read_u32(&reader);
        end += reader_offset(&reader);
        if (end == module_end)
            section.name = read_sized(&reader);
        bool has_failed = reader.error;
        tapvm_error_free(reader.error);
        if (has_failed)
            break;
        off_t contents = start + reader_offset(&reader);
        if (section_is_named(&section, name))
            return (struct wasm_trailer){.exists = true,
                                         .module_bytes = (uint32_t)(start - offset),
                                         .size = (uint32_t)(end - contents),
                                         .file = file,
                                         .file_offset = (uint32_t)contents};
        start = end;
    }
    return (struct wasm_trailer){0};
}

struct wasm_trailer trailer_in_memory(const struct wasm_module *module, const char *name)
{
    struct wasm_trailer trailer = {0};
    struct reader reader = reader_at(module, WASM_PREAMBLE_BYTES);
    struct section section;
    for (uint32_t start = WASM_PREAMBLE_BYTES; read_section(&reader, &section);
         start = reader_offset(&reader))
        if (section_is_named(&section, name))
            trailer = (struct wasm_trailer){.exists = true,
                                            .module_bytes = start,
                                            .size = section.contents.size,
                                            .data = section.contents.data};
    return trailer;
}

void trailer_close(struct wasm_trailer *trailer)
{
    if (trailer->exists && !trailer->data)
        close(trailer->file);
    trailer->exists = false;
}

bool trailer_read(const struct wasm_trailer *trailer, uint32_t offset, uint32_t size, void *to)
{
    if ((uint64_t)offset + size > trailer->size)
        return false;
    if (trailer->data) {
        memcpy(to, trailer->data + offset, size);
        return true;
    }
    return TEMP_FAILURE_RETRY(pread(trailer->file, to, size, trailer->file_offset + offset)) ==
           (ssize_t)size;
}

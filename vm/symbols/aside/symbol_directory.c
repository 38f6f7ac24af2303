/* Tries the names that a build id gives, and then a list of the files, which is made once. */
#include "vm/symbols/aside/symbol_directory.h"

#include <fcntl.h>
#include <fts.h>
#include <limits.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "vm/module/section.h"

#define MAX_SECTIONS_SEEN 100
#define HEAD_BYTES (32 + MAX_BUILD_ID_BYTES)

struct listed_file {
    char *path;
    struct build_id id;
    uint32_t code_bytes;
    bool has_symbols;
};

/* Notes what the head of a section tells. Returns its whole size, or 0 if there is none. */
static off_t note_section(int descriptor, off_t offset, struct listed_file *file)
{
    uint8_t head[HEAD_BYTES];
    ssize_t got = pread(descriptor, head, sizeof head, offset);
    struct reader reader = {.at = head, .end = head + MAX(got, 0), .file = head};
    uint8_t id = read_byte(&reader);
    uint32_t size = read_u32(&reader);
    off_t whole = reader.error ? 0 : (off_t)reader_offset(&reader) + size;
    bool is_in_head = size <= reader_left(&reader);
    reader.end = reader.at + MIN(size, reader_left(&reader));
    struct section section = {.id = id, .name = read_sized(&reader)};
    if (id == SECTION_CODE)
        file->code_bytes = size;
    if (is_in_head && section_is_named(&section, BUILD_ID_SECTION))
        file->id = build_id_in((struct wasm_bytes){reader.at, reader_left(&reader)});
    file->has_symbols |=
        section_is_named(&section, "name") || section_is_named(&section, ".debug_info");
    tapvm_error_free(reader.error);
    return whole;
}

static void list_file(struct symbol_directory *directory, const char *path)
{
    int descriptor = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC | O_NOCTTY);
    if (descriptor < 0)
        return;
    struct listed_file file = {0};
    uint8_t magic[4];
    if (read(descriptor, magic, sizeof magic) == sizeof magic && memcmp(magic, "\0asm", 4) == 0)
        for (off_t at = WASM_PREAMBLE_BYTES, size = 1, i = 0; size && i < MAX_SECTIONS_SEEN; i++)
            at += size = note_section(descriptor, at, &file);
    close(descriptor);
    file.path = file.has_symbols ? strdup(path) : NULL;
    if (file.path && !ARRAY_PUSH(&directory->files, file))
        free(file.path);
}

static void list_files(struct symbol_directory *directory)
{
    directory->is_listed = true;
    char *roots[] = {(char *)directory->path, NULL};
    FTS *walk = fts_open(roots, FTS_LOGICAL | FTS_NOCHDIR, NULL);
    size_t count = 0;
    for (FTSENT *entry; walk && !directory->is_cut && (entry = fts_read(walk));) {
        if (entry->fts_info == FTS_F)
            list_file(directory, entry->fts_path);
        else if (entry->fts_info == FTS_D && entry->fts_level >= MAX_DIRECTORY_DEPTH)
            fts_set(walk, entry, FTS_SKIP);
        directory->is_cut = ++count > MAX_DIRECTORY_ENTRIES;
    }
    if (walk)
        fts_close(walk);
}

static bool offer_by_name(const char *directory, const char *id,
                          bool (*take)(void *context, const char *path), void *context)
{
    static const char *const folders[] = {".build-id/", ""};
    static const char *const suffixes[] = {".debug", ".debug.wasm", ".wasm", "", ".map"};
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        for (size_t j = 0; j < COUNT_OF(suffixes); j++) {
            char path[PATH_MAX];
            struct stat status;
            if (snprintf(path, sizeof path, "%s/%s%.2s/%s%s", directory, folders[i], id, id + 2,
                         suffixes[j]) < PATH_MAX &&
                stat(path, &status) == 0 && S_ISREG(status.st_mode) && take(context, path))
                return true;
        }
    }
    return false;
}

bool symbol_directory_search(struct symbol_directory *directory, const struct wasm_module *module,
                             bool (*take)(void *context, const char *path), void *context)
{
    struct build_id id = wasm_build_id(module);
    if (*id.text && offer_by_name(directory->path, id.text, take, context))
        return true;
    if (!directory->is_listed)
        list_files(directory);
    uint32_t code_bytes = wasm_section(module, SECTION_CODE).size;
    for (size_t i = 0; i < directory->files.count; i++) {
        const struct listed_file *file = &directory->files.items[i];
        /* Most toolchains write no id unless they are asked. The code itself then has to tell. */
        bool may_match = *id.text && *file->id.text ? strcmp(id.text, file->id.text) == 0
                                                    : code_bytes && code_bytes == file->code_bytes;
        if (may_match && take(context, file->path))
            return true;
    }
    return false;
}

void symbol_directory_free(struct symbol_directory *directory)
{
    for (size_t i = 0; i < directory->files.count; i++)
        free(directory->files.items[i].path);
    free(directory->files.items);
}

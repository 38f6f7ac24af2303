/* Lays out an ELF header, a section table, the sections' names, and then copies of the sections. */
#include "vm/symbols/debug_image.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>

#include "probes/base/array.h"
#include "vm/module/section.h"

/* Those that units, their ranges and their lines need. The first two entries are ELF's own. */
#define NAME_TABLE 1
#define FIRST_COPIED 2
static const char section_names[][24] = {
    "",
    ".shstrtab",
    ".debug_info",
    ".debug_abbrev",
    ".debug_line",
    ".debug_str",
    ".debug_line_str",
    ".debug_addr",
    ".debug_str_offsets",
    ".debug_ranges",
    ".debug_rnglists",
};

struct image_head {
    Elf32_Ehdr file;
    Elf32_Shdr sections[COUNT_OF(section_names)];
    char names[sizeof(section_names)];
};

static const Elf32_Ehdr file_header = {
    .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS32, ELFDATA2LSB, EV_CURRENT},
    .e_type = ET_EXEC,
    .e_version = EV_CURRENT,
    .e_shoff = offsetof(struct image_head, sections),
    .e_ehsize = sizeof(Elf32_Ehdr),
    .e_shentsize = sizeof(Elf32_Shdr),
    .e_shnum = COUNT_OF(section_names),
    .e_shstrndx = NAME_TABLE,
};

static Elf32_Shdr section_header(size_t index, uint32_t type, size_t offset, size_t size)
{
    return (Elf32_Shdr){
        .sh_name = (uint32_t)(index * sizeof(section_names[0])),
        .sh_type = type,
        .sh_offset = (uint32_t)offset,
        .sh_size = (uint32_t)size,
        .sh_addralign = 1,
    };
}

char *debug_image_new(const struct wasm_module *module, size_t *size)
{
    struct image_head head = {.file = file_header};
    memcpy(head.names, section_names, sizeof(head.names));
    head.sections[NAME_TABLE] = section_header(
        NAME_TABLE, SHT_STRTAB, offsetof(struct image_head, names), sizeof(head.names));

    /* A zero follows each section, so that a damaged string still ends inside the image. */
    struct wasm_bytes contents[COUNT_OF(section_names)];
    *size = sizeof(head);
    for (size_t i = FIRST_COPIED; i < COUNT_OF(section_names); i++) {
        contents[i] = wasm_custom_section(module, section_names[i]);
        head.sections[i] = section_header(i, SHT_PROGBITS, *size, contents[i].size);
        *size += contents[i].size + 1;
    }
    char *image = calloc(1, *size);
    if (!image)
        return NULL;
    memcpy(image, &head, sizeof(head));
    for (size_t i = FIRST_COPIED; i < COUNT_OF(section_names); i++)
        if (contents[i].size)
            memcpy(image + head.sections[i].sh_offset, contents[i].data, contents[i].size);
    return image;
}

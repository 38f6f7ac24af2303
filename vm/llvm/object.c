/* A linker for one self-contained object: code, constants and jump tables, and no imports. */
#include "vm/llvm/object.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "vm/arch/cpu.h"
#include "vm/symbols/libdw.h"

#define MOST_SECTIONS 64
#define NOT_PLACED UINT32_MAX

struct object {
    const char *bytes;
    const Elf64_Shdr *sections;
    size_t section_count;
    uint32_t places[MOST_SECTIONS];
};

static uint32_t place_sections(struct object *object, uint32_t size, bool executable)
{
    for (size_t i = 0; i < object->section_count; i++) {
        const Elf64_Shdr *section = &object->sections[i];
        if (section->sh_type != SHT_PROGBITS || !(section->sh_flags & SHF_ALLOC) ||
            !!(section->sh_flags & SHF_EXECINSTR) != executable)
            continue;
        object->places[i] = (uint32_t)roundup(size, MAX(section->sh_addralign, 1));
        size = object->places[i] + (uint32_t)section->sh_size;
    }
    return size;
}

static bool relocate(const struct object *object, const Elf64_Shdr *section, uint8_t *image)
{
    const Elf64_Sym *symbols =
        (const void *)(object->bytes + object->sections[section->sh_link].sh_offset);
    const Elf64_Rela *rows = (const void *)(object->bytes + section->sh_offset);
    for (size_t i = 0; i < section->sh_size / sizeof(*rows); i++) {
        const Elf64_Sym *symbol = &symbols[ELF64_R_SYM(rows[i].r_info)];
        if (symbol->st_shndx >= object->section_count ||
            object->places[symbol->st_shndx] == NOT_PLACED)
            return false;
        uint32_t at = object->places[section->sh_info] + (uint32_t)rows[i].r_offset;
        uint64_t target = object->places[symbol->st_shndx] + symbol->st_value + rows[i].r_addend;
        if (!cpu_relocate(ELF64_R_TYPE(rows[i].r_info), image + at, (int64_t)(target - at)))
            return false;
    }
    return true;
}

static bool link_sections(const char *bytes, struct image *image)
{
    const Elf64_Ehdr *header = (const void *)bytes;
    struct object object = {.bytes = bytes,
                            .sections = (const void *)(bytes + header->e_shoff),
                            .section_count = header->e_shnum};
    if (object.section_count > MOST_SECTIONS)
        return false;
    memset(object.places, 0xff, sizeof(object.places));
    image->size = place_sections(&object, place_sections(&object, 0, true), false);
    image->bytes = image->size ? calloc(1, image->size) : NULL;
    if (!image->bytes)
        return false;
    for (size_t i = 0; i < object.section_count; i++)
        if (object.places[i] != NOT_PLACED)
            memcpy(image->bytes + object.places[i], bytes + object.sections[i].sh_offset,
                   object.sections[i].sh_size);
    for (size_t i = 0; i < object.section_count; i++) {
        const Elf64_Shdr *section = &object.sections[i];
        if (section->sh_type == SHT_RELA && object.places[section->sh_info] != NOT_PLACED &&
            !relocate(&object, section, image->bytes))
            return false;
    }
    return true;
}

static bool read_rows(const struct libdw *libdw, Dwarf *dwarf, struct image *image)
{
    Dwarf_CU *unit;
    Dwarf_Die die;
    Dwarf_Lines *lines;
    size_t count;
    if (libdw->dwarf_get_units(dwarf, NULL, &unit, NULL, NULL, &die, NULL) != 0 ||
        libdw->dwarf_getsrclines(&die, &lines, &count) != 0)
        return false;
    uint32_t previous = 0;
    for (size_t i = 0; i < count; i++) {
        Dwarf_Line *line = libdw->dwarf_onesrcline(lines, i);
        Dwarf_Addr address;
        int site;
        int column;
        libdw->dwarf_lineaddr(line, &address);
        libdw->dwarf_lineno(line, &site);
        libdw->dwarf_linecol(line, &column);
        struct address_row row = {(uint32_t)address, (uint32_t)site};
        if (site && column && !ARRAY_PUSH(&image->accesses, row))
            return false;
        /* Line 0 is LLVM's own glue, which goes with what precedes it. */
        if (site == 0 || column || row.site == previous)
            continue;
        previous = row.site;
        if (!ARRAY_PUSH(&image->rows, row))
            return false;
    }
    return true;
}

/* The debug sections need no relocation: all that they refer to is at offset 0. */
bool object_link(const char *object, size_t size, struct image *image)
{
    const struct libdw *libdw = libdw_open();
    Elf *elf = libdw->elf_memory((char *)object, size);
    Dwarf *dwarf = libdw->dwarf_begin_elf(elf, DWARF_C_READ, NULL);
    bool is_linked = dwarf && read_rows(libdw, dwarf, image) && link_sections(object, image);
    libdw->dwarf_end(dwarf);
    libdw->elf_end(elf);
    return is_linked;
}

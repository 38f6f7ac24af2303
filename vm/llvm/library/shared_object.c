/* Reads a loaded library's program headers, and patches its table of imports. */
#include "vm/llvm/library/shared_object.h"

#include <dlfcn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "vm/arch/cpu.h"

static int find_segments(struct dl_phdr_info *info, size_t size, void *data)
{
    (void)size;
    struct shared_object *object = data;
    if (info->dlpi_addr != object->map->l_addr)
        return 0;
    for (size_t i = 0; i < info->dlpi_phnum; i++) {
        const Elf64_Phdr *segment = &info->dlpi_phdr[i];
        uintptr_t start = info->dlpi_addr + segment->p_vaddr;
        uintptr_t end = start + segment->p_memsz;
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X)
            object->code = (struct address_range){start, end};
        else if (segment->p_type == PT_GNU_RELRO)
            object->read_only = (struct address_range){start & -PAGE_BYTES, end & -PAGE_BYTES};
    }
    return 1;
}

struct shared_object shared_object_of(void *handle)
{
    struct shared_object object = {0};
    dlinfo(handle, RTLD_DI_LINKMAP, (void *)&object.map);
    dl_iterate_phdr(find_segments, &object);
    return object;
}

void shared_object_drop_code_pages(const struct shared_object *object)
{
    uintptr_t start = roundup(object->code.start, PAGE_BYTES);
    madvise((void *)start, (object->code.end & -PAGE_BYTES) - start, MADV_DONTNEED);
}

/* glibc has made the addresses among these absolute. */
static uintptr_t dynamic_value(const struct shared_object *object, Elf64_Sxword tag)
{
    const Elf64_Dyn *entry = object->map->l_ld;
    while (entry->d_tag != DT_NULL && entry->d_tag != tag)
        entry++;
    return entry->d_un.d_val;
}

static void write_slot(const struct shared_object *object, uintptr_t slot, void *value)
{
    bool is_read_only = address_range_has(object->read_only, slot);
    void *page = (void *)(slot & -PAGE_BYTES);
    if (is_read_only && mprotect(page, PAGE_BYTES, PROT_READ | PROT_WRITE) != 0)
        return;
    *(void **)slot = value;
    if (is_read_only)
        mprotect(page, PAGE_BYTES, PROT_READ);
}

void shared_object_redirect(const struct shared_object *object, const char *import,
                            void *replacement)
{
    const char *names = (const char *)dynamic_value(object, DT_STRTAB);
    const Elf64_Sym *symbols = (const Elf64_Sym *)dynamic_value(object, DT_SYMTAB);
    const Elf64_Rela *slots = (const Elf64_Rela *)dynamic_value(object, DT_JMPREL);
    size_t count = dynamic_value(object, DT_PLTRELSZ) / sizeof(*slots);
    for (size_t i = 0; i < count; i++)
        if (strcmp(names + symbols[ELF64_R_SYM(slots[i].r_info)].st_name, import) == 0)
            write_slot(object, object->map->l_addr + slots[i].r_offset, replacement);
}

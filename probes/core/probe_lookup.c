/* Finds probes by tag and by their place in the source. */
#include <stdlib.h>
#include <string.h>

#include "probes/base/error.h"
#include "probes/core/probe_site.h"

struct search {
    const tapvm_tag *tag;                /* or NULL */
    const tapvm_source_section *section; /* or NULL */
    ARRAY(tapvm_probe *) found;
    bool fits;
};

/* "b/c.c" names "a/b/c.c", but not "ab/c.c". */
static bool names_file(const char *wanted, const char *path)
{
    size_t wanted_size = strlen(wanted);
    size_t path_size = strlen(path);
    if (wanted_size > path_size || strcmp(path + path_size - wanted_size, wanted) != 0)
        return false;
    return wanted_size == path_size || path[path_size - wanted_size - 1] == '/';
}

static uint64_t position(uint32_t line, uint32_t column)
{
    return (uint64_t)line << 32 | column;
}

static bool section_holds(const tapvm_source_section *section, tapvm_source source)
{
    if (!source.file || source.line == 0)
        return false;
    uint32_t last_column = section->last_column ? section->last_column : UINT32_MAX;
    /* An unknown column counts as the line's first. */
    uint64_t here = position(source.line, source.column ? source.column : 1);
    return here >= position(section->first_line, section->first_column) &&
           here <= position(section->last_line, last_column) &&
           (!section->file || names_file(section->file, source.file));
}

static bool search_unit(void *data, tapvm_unit *unit)
{
    struct search *search = data;
    size_t kept = search->found.count;
    instrumenter_lock(unit->instrumenter);
    for (size_t i = 0; i < unit->probes.count && search->fits; i++) {
        tapvm_probe *probe = unit->probes.items[i];
        if (!probe->lite && !probe->is_retired &&
            (!search->tag || tapvm_probe_has_tag(probe, search->tag)))
            search->fits = ARRAY_PUSH(&search->found, probe);
    }
    instrumenter_unlock(unit->instrumenter);

    /* Without the lock, since the language may first have to read its line tables. */
    if (search->section) {
        for (size_t i = kept; i < search->found.count; i++)
            if (section_holds(search->section, tapvm_probe_source(search->found.items[i])))
                search->found.items[kept++] = search->found.items[i];
        search->found.count = kept;
    }
    return search->fits;
}

static tapvm_error *find(tapvm_instrumenter *instrumenter, const tapvm_tag *tag,
                         const tapvm_source_section *section, tapvm_probe_list *found)
{
    struct search search = {.tag = tag, .section = section, .fits = true};
    instrumenter_visit_units(instrumenter, search_unit, &search);
    if (!search.fits) {
        free(search.found.items);
        *found = (tapvm_probe_list){0};
        return error_out_of_memory();
    }
    *found = (tapvm_probe_list){search.found.items, search.found.count};
    return NULL;
}

tapvm_error *tapvm_probes_with_tag(tapvm_instrumenter *instrumenter, const tapvm_tag *tag,
                                   tapvm_probe_list *found)
{
    return find(instrumenter, tag, NULL, found);
}

tapvm_error *tapvm_probes_at_line(tapvm_instrumenter *instrumenter, const char *file, uint32_t line,
                                  tapvm_probe_list *found)
{
    tapvm_source_section section = {.file = file, .first_line = line, .last_line = line};
    return find(instrumenter, NULL, &section, found);
}

tapvm_error *tapvm_probes_in_section(tapvm_instrumenter *instrumenter,
                                     const tapvm_source_section *section, tapvm_probe_list *found)
{
    return find(instrumenter, NULL, section, found);
}

/* A title is the author's name, with what tells it from its namesakes, and then its line. */
#include "bpf/tapstat/commands/profile/titles.h"

#include "probes/report/output.h"

#include <inttypes.h>

struct name_use {
    const char *name;
    const struct profile_function *first, *first_body;
    bool has_several_bodies, spans_modules;
};

/* Go's wrappers and generic instances share a name, and Go's own tools take them for one. */
static bool is_known_by_index(const struct profile_function *function)
{
    return function->kind != KIND_INLINED && !function->source_name;
}

static struct name_use *use_of(struct set *uses, const struct profile_function *function)
{
    const char *name = shown_name(function->name, function->source_name);
    return set_add(uses, (const void *)&name, sizeof name, sizeof(struct name_use));
}

static void note_use(struct name_use *use, const struct profile_function *function)
{
    if (function->kind == KIND_HOST || function->kind == KIND_TAG)
        return;
    if (!use->first)
        use->first = function;
    use->spans_modules |= use->first->module != function->module;
    if (!is_known_by_index(function))
        return;
    if (!use->first_body)
        use->first_body = function;
    const struct profile_function *body = use->first_body;
    use->has_several_bodies |= body->module != function->module || body->index != function->index ||
                               body->kind != function->kind;
}

static void write_title(const struct profile_function *function, const struct name_use *use,
                        FILE *file)
{
    fputs(use->name, file);
    if (function->kind == KIND_HOST)
        fputs(" [host]", file);
    else if (function->kind == KIND_GUEST && is_known_by_index(function) &&
             (use->has_several_bodies || !*use->name))
        fprintf(file, " (%s#%u)", function->module, function->index);
    else if (is_guest_code(function) && (use->spans_modules || !*use->name))
        fprintf(file, " (%s)", function->module);
    if (function->file)
        fprintf(file, " at %s:%" PRIu64, function->file, function->line);
}

static bool set_title(struct tree *tree, struct profile_function *function,
                      const struct name_use *use)
{
    char *title = NULL;
    size_t size;
    FILE *file = open_memstream(&title, &size);
    if (!file)
        return false;
    write_title(function, use, file);
    bool is_whole = fclose(file) == 0 && title;
    const char *kept = is_whole ? intern_reply_text(&tree->texts, title) : NULL;
    function->title = kept ? kept : use->name;
    free(title);
    return is_whole;
}

bool titles_set(struct tree *tree)
{
    struct set uses = {0};
    bool is_whole = true;
    for (size_t i = 0; is_whole && i < tree->functions.count; i++) {
        struct name_use *use = use_of(&uses, tree->functions.items[i]);
        is_whole = use;
        if (use)
            note_use(use, tree->functions.items[i]);
    }
    for (size_t i = 0; is_whole && i < tree->functions.count; i++) {
        struct profile_function *function = tree->functions.items[i];
        is_whole = set_title(tree, function, use_of(&uses, function));
    }
    set_clear(&uses);
    return is_whole;
}

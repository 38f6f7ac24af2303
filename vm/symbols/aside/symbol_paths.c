/* Offers each module to each path, and remembers why a path has matched none. */
#include "vm/symbols/aside/symbol_paths.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "probes/base/error.h"
#include "vm/symbols/aside/symbol_directory.h"
#include "vm/symbols/aside/symbol_file.h"
#include "vm/symbols/aside/symbol_links.h"
#include "vm/symbols/symbols.h"

struct symbol_path {
    const char *text;
    struct symbol_file *file;          /* or else */
    struct symbol_directory directory; /* if this has a path */
    bool is_settled;                   /* it has matched, or the user has heard why not */
    tapvm_error *refusal;              /* by the first module */
};

tapvm_error *option_symbols(const char *text, void *value)
{
    struct symbol_paths *paths = value;
    if (!*text)
        return usage_error("the path is empty");
    for (size_t i = 0; i < paths->paths.count; i++)
        if (strcmp(paths->paths.items[i].text, text) == 0)
            return NULL;
    return ARRAY_PUSH(&paths->paths, (struct symbol_path){.text = text}) ? NULL
                                                                         : error_out_of_memory();
}

static tapvm_error *read_path(const char *path, struct symbol_file **file)
{
    *file = NULL;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (descriptor < 0)
        return error_from_errno("cannot open it");
    tapvm_error *error = symbol_file_read(descriptor, file);
    close(descriptor);
    return error;
}

tapvm_error *symbol_paths_open(struct symbol_paths *paths, void (*warn)(tapvm_error *warning))
{
    paths->warn = warn;
    for (size_t i = 0; i < paths->paths.count; i++) {
        struct symbol_path *path = &paths->paths.items[i];
        struct stat status;
        if (stat(path->text, &status) == 0 && S_ISDIR(status.st_mode) &&
            eaccess(path->text, X_OK) == 0) {
            path->directory.path = path->text;
            continue;
        }
        tapvm_error *error = read_path(path->text, &path->file);
        if (error && tapvm_error_kind_of(error) != TAPVM_ERROR_MALFORMED)
            return error_prefix(error, "--symbols %s", path->text);
        if (error)
            warn(error_prefix(error, "--symbols %s is left out", path->text));
        path->is_settled = error != NULL;
    }
    return NULL;
}

void symbol_paths_free(struct symbol_paths *paths)
{
    for (size_t i = 0; i < paths->paths.count; i++) {
        symbol_file_release(paths->paths.items[i].file);
        symbol_directory_free(&paths->paths.items[i].directory);
        tapvm_error_free(paths->paths.items[i].refusal);
    }
    free(paths->paths.items);
}

bool symbol_paths_include(const struct symbol_paths *paths, const char *path)
{
    struct stat wanted, found;
    for (size_t i = 0; i < paths->paths.count && stat(path, &wanted) == 0; i++)
        if (stat(paths->paths.items[i].text, &found) == 0 && found.st_dev == wanted.st_dev &&
            found.st_ino == wanted.st_ino)
            return true;
    return false;
}

struct offer {
    struct symbol_paths *paths;
    struct symbol_path *path;
    struct wasm_module *module;
};

static void note_refusal(struct symbol_path *path, tapvm_error *refusal)
{
    if (path->refusal)
        tapvm_error_free(refusal);
    else
        path->refusal = refusal;
}

static bool try_file(const struct offer *offer, struct symbol_file *file, const char *name)
{
    const char *module = wasm_module_name(offer->module), *doubt;
    tapvm_error *error = symbol_file_apply(file, offer->module, &doubt);
    if (error) {
        note_refusal(offer->path, error_prefix(error, "%s does not match %s", name, module));
        return false;
    }
    if (doubt && !offer->path->is_settled)
        offer->paths->warn(tapvm_error_new(TAPVM_ERROR_INVALID, "%s is taken to match %s: %s", name,
                                           module, doubt));
    offer->path->is_settled = true;
    symbol_links_add_read(offer->module, name);
    return true;
}

static bool try_found(void *context, const char *name)
{
    const struct offer *offer = context;
    struct symbol_file *file;
    tapvm_error *error = read_path(name, &file);
    if (error)
        note_refusal(offer->path, error_prefix(error, "%s", name));
    bool matches = file && try_file(offer, file, name);
    symbol_file_release(file);
    return matches;
}

static bool try_directory(struct offer *offer)
{
    struct symbol_directory *directory = &offer->path->directory;
    if (symbol_directory_search(directory, offer->module, try_found, offer))
        return true;
    struct build_id id = wasm_build_id(offer->module);
    tapvm_error *lack =
        tapvm_error_new(TAPVM_ERROR_INVALID, "%s has no symbols for %s, %s%s", directory->path,
                        wasm_module_name(offer->module),
                        *id.text ? "whose build id is " : "which has no build id", id.text);
    if (directory->is_cut)
        lack = error_suffix(lack, "only its first %d entries were seen", MAX_DIRECTORY_ENTRIES);
    note_refusal(offer->path, lack);
    return false;
}

bool symbol_paths_apply(struct symbol_paths *paths, struct wasm_module *module)
{
    bool has_matched = false;
    for (size_t i = 0; i < paths->paths.count; i++) {
        struct offer offer = {paths, &paths->paths.items[i], module};
        if (offer.path->file)
            has_matched |= try_file(&offer, offer.path->file, offer.path->text);
        else if (offer.path->directory.path)
            has_matched |= try_directory(&offer);
    }
    return has_matched;
}

tapvm_error *symbol_paths_judge(struct symbol_paths *paths, bool may_match_later)
{
    for (size_t i = 0; i < paths->paths.count; i++) {
        struct symbol_path *path = &paths->paths.items[i];
        if (path->is_settled || (may_match_later && !path->refusal))
            continue;
        path->is_settled = true;
        bool is_error = path->refusal && path->file && !may_match_later;
        tapvm_error *verdict =
            path->refusal ? error_prefix(path->refusal, "--symbols")
                          : tapvm_error_new(TAPVM_ERROR_INVALID,
                                            "--symbols: %s was not used, since no module was read",
                                            path->text);
        path->refusal = NULL;
        if (is_error)
            return verdict;
        paths->warn(may_match_later ? error_suffix(verdict, "it is kept for modules to come")
                                    : verdict);
    }
    return NULL;
}

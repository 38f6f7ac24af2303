/* Turns a module's links into paths, and follows those that stay beside it. */
#include "vm/symbols/aside/symbol_links.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "probes/base/array.h"
#include "probes/base/error.h"
#include "probes/base/plain_file.h"
#include "probes/base/text.h"
#include "vm/module/section.h"

static void add_link(struct wasm_links *links, const char *path)
{
    size_t size = strlen(path);
    char *printable = size <= MAX_LINK_BYTES ? text_printable(path, size) : NULL;
    if (printable && strcmp(printable, path) == 0 && links->count < WASM_MAX_LINKS)
        links->paths[links->count++] = printable;
    else
        free(printable);
}

static void decode_percents(char *text)
{
    char *to = text;
    for (const char *at = text; *at; at++) {
        bool is_escape = *at == '%' && isxdigit((uint8_t)at[1]) && isxdigit((uint8_t)at[2]);
        *to++ = is_escape ? (char)strtol((char[]){at[1], at[2], '\0'}, NULL, 16) : *at;
        at += is_escape ? 2 : 0;
    }
    *to = '\0';
}

static bool has_scheme(const char *url)
{
    return url[strcspn(url, ":/")] == ':' || strncmp(url, "//", 2) == 0;
}

static void add_url(struct wasm_links *links, struct wasm_bytes bytes)
{
    /* A URL may hold a whole file. Its start is enough for the warning. */
    char text[MAX_LINK_BYTES + 1], path[2 * MAX_LINK_BYTES];
    snprintf(text, sizeof text, "%.*s", (int)bytes.size, bytes.data);
    char *url = text + (strncasecmp(text, "file:///", 8) == 0 ? strlen("file://") : 0);
    bool is_local = !has_scheme(url);
    if (is_local)
        decode_percents(url);
    snprintf(path, sizeof path, "%s%s",
             is_local && *url != '/' && links->directory ? links->directory : "", url);
    add_link(links, path);
}

void symbol_links_find(struct wasm_module *module, const char *path)
{
    static const char *const sections[] = {"external_debug_info", "sourceMappingURL"};
    struct wasm_links *links = &module->links;
    for (size_t i = 0; i < COUNT_OF(sections); i++) {
        struct wasm_bytes section = wasm_custom_section(module, sections[i]);
        if (!section.size)
            continue;
        if (path && !links->directory && (links->directory = realpath(path, NULL)))
            strrchr(links->directory, '/')[1] = '\0';
        struct reader reader = reader_of(module, section);
        struct wasm_bytes url = read_sized(&reader);
        tapvm_error_free(reader.error);
        if (url.size)
            add_url(links, url);
    }
}

void symbol_links_free(struct wasm_module *module)
{
    for (size_t i = 0; i < WASM_MAX_LINKS; i++) {
        free(module->links.paths[i]);
        tapvm_error_free(module->links.warnings[i]);
    }
    free(module->links.directory);
    module->links = (struct wasm_links){0};
}

void symbol_links_add_read(struct wasm_module *module, const char *path)
{
    if (!module->links.are_read)
        symbol_links_free(module);
    module->links.are_read = true;
    char *whole = realpath(path, NULL);
    if (whole)
        add_link(&module->links, whole);
    free(whole);
}

tapvm_error *symbol_link_check(const char *link)
{
    if (has_scheme(link))
        return tapvm_error_new(TAPVM_ERROR_UNSUPPORTED, "only local files are read");
    if (*link != '/')
        return tapvm_error_new(TAPVM_ERROR_UNSUPPORTED,
                               "it is relative to the module, which came from no file");
    return NULL;
}

bool symbol_link_apply(struct wasm_module *module, size_t index, const char *link,
                       struct symbol_file *file, tapvm_error *failure)
{
    const char *doubt = NULL;
    if (!failure)
        failure = symbol_file_apply(file, module, &doubt);
    if (failure)
        module->links.warnings[index] =
            error_suffix(error_prefix(failure, "its link to %s is not used", link),
                         "--symbols names a file of your choice");
    else if (doubt)
        module->links.warnings[index] =
            tapvm_error_new(TAPVM_ERROR_INVALID, "%s is taken to match: %s", link, doubt);
    return !failure;
}

static tapvm_error *read_nearby(const char *home, const char *link, struct symbol_file **file)
{
    tapvm_error *error = symbol_link_check(link);
    if (error)
        return error;
    if (home && strncmp(link, home, strlen(home)) == 0) {
        int directory = open(home, O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (directory < 0)
            return error_from_errno("cannot open the module's directory");
        int descriptor;
        error = plain_file_open(directory, link + strlen(home), RESOLVE_BENEATH, &descriptor);
        close(directory);
        if (!error) {
            error = symbol_file_read(descriptor, file);
            close(descriptor);
        }
        if (!error || error_errno(error) != EXDEV)
            return error;
        tapvm_error_free(error);
    }
    return tapvm_error_new(TAPVM_ERROR_UNSUPPORTED, "it leads out of the module's directory");
}

void symbol_links_follow_nearby(struct wasm_module *module)
{
    struct wasm_links *links = &module->links;
    bool are_read = links->count > 0;
    for (size_t i = 0; i < links->count; i++) {
        struct symbol_file *file = NULL;
        tapvm_error *error = read_nearby(links->directory, links->paths[i], &file);
        are_read &= symbol_link_apply(module, i, links->paths[i], file, error);
        symbol_file_release(file);
    }
    links->are_read = are_read;
}

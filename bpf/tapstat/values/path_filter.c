#include "bpf/tapstat/values/path_filter.h"

#include "bpf/tapstat/values/value_test.h"
#include "probes/base/error.h"
#include "probes/base/quantity.h"
#include "probes/command/message.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

tapvm_error *path_filter_configure(const struct settings *settings, struct bpf_object *object,
                                   struct capture_settings *tests)
{
    static const char *const probes[] = {"request__start", "request__done"};
    const char *text = filter_text(settings->path_filter);
    for (size_t i = 0; i < COUNT_OF(probes); i++) {
        struct bpf_program *program = bpf_object__find_program_by_name(object, probes[i]);
        if (program)
            bpf_program__set_autoload(program, text != NULL);
    }
    if (!text)
        return NULL;
    if (strchr(text, '?'))
        return usage_error("--path: the query is never traced, so no path has a '?'");
    tests->has_path_test = true;
    tapvm_error *error = text_test_make(text, &tests->tests[PATH_TEST].text);
    return error ? error_prefix(error, "--path") : NULL;
}

bool path_filter_warn(const struct session *session, const struct window *window)
{
    const char *text = filter_text(session->settings->path_filter);
    if (!text || !window->is_last || !session->has_seen_a_vm)
        return false;
    uint64_t tested[2] = {0};
    uint32_t slot = 0;
    bpf_map_lookup_elem(bpf_object__find_map_fd_by_name(session->programs.object, ".data.paths"),
                        &slot, tested);
    if (tested[true] > 0)
        return false;
    char count[QUANTITY_TEXT_SIZE];
    if (tested[false] == 0)
        message("no HTTP request came meanwhile, so --path has left out everything");
    else
        message("warning: --path '%s' matches no request of %s; `tapstat requests` lists the paths",
                text, count_text(tested[false], count));
    return true;
}

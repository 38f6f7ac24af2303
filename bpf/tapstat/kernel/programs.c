/* Loads and attaches eBPF programs with libbpf. */
#include "bpf/tapstat/kernel/programs.h"

#include "bpf/tapstat/kernel/multi_uprobe.h"
#include "bpf/tapstat/kernel/probe_file.h"
#include "bpf/tapstat/os/procfs.h"
#include "probes/base/error.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Past this many, a session that is never idle detaches anyway. */
#define MAX_RETIRED_LINKS 256
/* What libbpf opens for a moment, beside the descriptors that it keeps. */
#define PASSING_DESCRIPTORS 4

static bool shows_libbpf;
/* It reports a want of memory as something else. */
static bool libbpf_lacked_memory;

static int print_libbpf_message(enum libbpf_print_level level, const char *format,
                                va_list arguments)
{
    libbpf_lacked_memory |= errno == ENOMEM;
    return shows_libbpf && level != LIBBPF_DEBUG ? vfprintf(stderr, format, arguments) : 0;
}

void programs_route_libbpf(bool verbose)
{
    shows_libbpf = verbose;
    libbpf_set_print(print_libbpf_message);
}

tapvm_error *programs_check_descriptors(size_t needed)
{
    int *taken = calloc(needed, sizeof *taken);
    if (!taken)
        return error_out_of_memory();
    size_t count = 0;
    while (count < needed && (taken[count] = open("/", O_PATH | O_CLOEXEC)) >= 0)
        count++;
    tapvm_error *error = count < needed ? error_from_errno("too few descriptors are left") : NULL;
    while (count > 0)
        close(taken[--count]);
    free(taken);
    return error;
}

static tapvm_error *load(struct bpf_object_skeleton *skeleton)
{
    size_t needed = (size_t)skeleton->map_cnt + PASSING_DESCRIPTORS;
    for (int i = 0; i < skeleton->prog_cnt; i++)
        needed += bpf_program__autoload(*skeleton->progs[i].prog);
    tapvm_error *error = programs_check_descriptors(needed);
    if (error || multi_uprobe_load_safely(skeleton))
        return error;
    if (libbpf_lacked_memory)
        errno = ENOMEM;
    if (errno == ENOMEM || errno == EMFILE || errno == ENFILE)
        return error_from_errno("cannot load the eBPF programs");
    return error_from_errno("the kernel refused the eBPF programs (see `tapstat doctor`, and "
                            "--verbose)");
}

tapvm_error *programs_load(struct programs *programs, struct bpf_object_skeleton *skeleton,
                           bool attaches_to_files)
{
    struct core_settings settings = {.pid_namespace = proc_own_pid_namespace(),
                                     .attaches_to_files = attaches_to_files};
    struct bpf_map *map = bpf_object__find_map_by_name(*skeleton->obj, ".rodata.core");
    if (bpf_map__set_initial_value(map, &settings, sizeof settings) != 0)
        return error_from_errno("cannot set up the eBPF programs");
    tapvm_error *error = load(skeleton);
    programs->object = error ? NULL : *skeleton->obj;
    return error;
}

static bool is_probe(const struct bpf_program *program)
{
    return bpf_program__autoload(program) &&
           strcmp(bpf_program__section_name(program), "usdt") == 0;
}

static bool may_be_missing(const struct programs *programs, const char *probe)
{
    for (const char *const *name = programs->optional_probes; name && *name; name++)
        if (strcmp(probe, *name) == 0)
            return true;
    return false;
}

static tapvm_error *attach_failure(const char *probe)
{
    /* libbpf has one errno for all that can go wrong in reading a file. */
    if (errno == EBADF && libbpf_lacked_memory)
        errno = ENOMEM;
    if (errno == ENOENT)
        return tapvm_error_new(TAPVM_ERROR_UNSUPPORTED, "it has no probe tapvm:%s", probe);
    if (errno == EBADF)
        return tapvm_error_new(TAPVM_ERROR_UNSUPPORTED, "it is not an x86-64 program or library");
    if (errno == E2BIG)
        return tapvm_error_new(TAPVM_ERROR_LIMIT, "%d probes are attached already", MAX_LINKS);
    return error_from_errno("tapvm:%s", probe);
}

tapvm_error *programs_attach(struct programs *programs, int file, pid_t pid,
                             struct attachment *attachment)
{
    /* Through the descriptor, every probe lands in the same file, whatever becomes of its path. */
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    *attachment = (struct attachment){.number = ++programs->attachment_count};
    LIBBPF_OPTS(bpf_usdt_opts, options, .usdt_cookie = attachment->number);

    int held;
    tapvm_error *error = programs_check_descriptors(PASSING_DESCRIPTORS);
    if (!error)
        error = probe_file_open(path, &held);
    if (error)
        return error;
    struct bpf_program *program = NULL;
    while (!error && (program = bpf_object__next_program(programs->object, program))) {
        if (!is_probe(program))
            continue;
        const char *probe = bpf_program__name(program);
        struct bpf_link *link =
            bpf_program__attach_usdt(program, pid, path, "tapvm", probe, &options);
        if (!link && errno == ENOENT && may_be_missing(programs, probe))
            continue;
        if (!link) {
            error = attach_failure(probe);
        } else if (!ARRAY_PUSH(&attachment->links, link)) {
            bpf_link__destroy(link);
            error = error_out_of_memory();
        }
    }
    close(held);
    if (error) {
        programs_retire(programs, attachment);
        programs_detach_retired(programs);
    }
    return error;
}

void programs_retire(struct programs *programs, struct attachment *attachment)
{
    for (size_t i = 0; i < attachment->links.count; i++) {
        struct bpf_link *link = attachment->links.items[i];
        if (programs->retired.count >= MAX_RETIRED_LINKS || !ARRAY_PUSH(&programs->retired, link))
            bpf_link__destroy(link);
    }
    free(attachment->links.items);
    *attachment = (struct attachment){0};
}

void programs_detach_one_retired(struct programs *programs)
{
    if (programs->retired.count > 0)
        bpf_link__destroy(programs->retired.items[--programs->retired.count]);
}

static void detach_all(link_array *links)
{
    for (size_t i = 0; i < links->count; i++)
        bpf_link__destroy(links->items[i]);
    free(links->items);
    *links = (link_array){0};
}

void programs_detach_retired(struct programs *programs)
{
    detach_all(&programs->retired);
}

/* Only the last close of a link is slow, so the child keeps its copies until ours are closed. */
void links_detach_in_background(link_array *links)
{
    int done[2];
    bool has_pipe = links->count > 0 && pipe(done) == 0;
    if (has_pipe && fork() == 0) {
        close_range(STDIN_FILENO, STDERR_FILENO, 0);
        close(done[1]);
        char end;
        _exit(read(done[0], &end, 1) < 0);
    }
    detach_all(links);
    if (has_pipe) {
        close(done[0]);
        close(done[1]);
    }
}

bool programs_need_counting(const struct programs *programs)
{
    static const char *const counting_probes[] = {"instruction__count", "function__count",
                                                  "block__count", "request__count"};
    for (size_t i = 0; programs->object && i < COUNT_OF(counting_probes); i++) {
        const struct bpf_program *program =
            bpf_object__find_program_by_name(programs->object, counting_probes[i]);
        if (program && is_probe(program))
            return true;
    }
    return false;
}

struct core_counters programs_counters(const struct programs *programs)
{
    struct core_counters counters = {0};
    uint32_t slot = 0;
    bpf_map_lookup_elem(bpf_object__find_map_fd_by_name(programs->object, ".data.core"), &slot,
                        &counters);
    return counters;
}

static int claims_fd(const struct programs *programs)
{
    return bpf_object__find_map_fd_by_name(programs->object, "claims");
}

bool programs_have_been_hit(const struct programs *programs)
{
    struct process_key process;
    return bpf_map_get_next_key(claims_fd(programs), NULL, &process) == 0;
}

bool programs_serve_a_living_process(const struct programs *programs,
                                     const struct attachment *attachment)
{
    int claims = claims_fd(programs);
    struct process_key process;
    for (void *last = NULL; bpf_map_get_next_key(claims, last, &process) == 0; last = &process) {
        uint64_t owner;
        if (bpf_map_lookup_elem(claims, &process, &owner) == 0 && owner == attachment->number &&
            (kill((pid_t)process.pid, 0) == 0 || errno == EPERM))
            return true;
    }
    return false;
}

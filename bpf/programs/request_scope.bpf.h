/* --path: knows which threads are serving a request whose path passes the filter. */
#ifndef BPF_PROGRAMS_REQUEST_SCOPE_BPF_H
#define BPF_PROGRAMS_REQUEST_SCOPE_BPF_H

#include "bpf/programs/text_test.bpf.h"

/* Requests that were tested, by whether they passed. */
__u64 tested_paths[2] SEC(".data.paths") = {};

/* `detail` is an address in the target. */
__noinline int path_passes(__u64 detail)
{
    const struct tapvm_usdt_request *request = (const void *)detail;
    __u32 length, is_cut;
    if (!capture_settings.has_path_test)
        return true;
    if (!read_target(&length, sizeof length, &request->path_length) ||
        !read_target(&is_cut, sizeof is_cut, &request->is_path_cut)) {
        count_lost();
        return false;
    }
    if (!text_matches(PATH_TEST, (__u64)request->path, length, is_cut)) {
        __sync_fetch_and_add(&tested_paths[false], 1);
        return false;
    }
    __sync_fetch_and_add(&tested_paths[true], 1);
    return true;
}

#ifndef HAS_NO_THREAD_SCOPE
/* By the host's pid and thread. A process that is killed in a request leaves its entry. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, 1 << 14);
    __type(key, __u64);
    __type(value, struct serving_thread);
} serving_threads SEC(".maps");

static __always_inline bool is_in_scope(const struct process_key *process)
{
    if (!capture_settings.has_path_test)
        return true;
    __u64 thread = bpf_get_current_pid_tgid();
    const struct serving_thread *serving = bpf_map_lookup_elem(&serving_threads, &thread);
    return serving && serving->start_ns == process->start_ns;
}

static __always_inline int leave_scope(void)
{
    __u64 thread = bpf_get_current_pid_tgid();
    if (capture_settings.has_path_test)
        bpf_map_delete_elem(&serving_threads, &thread);
    return 0;
}

#ifndef HAS_OWN_REQUEST_DONE
PROBE(request__done, const char *module)
{
    return leave_scope();
}
#endif

PROBE(request__start, const char *module, const char *method, const char *path,
      const char *traceparent, const void *detail)
{
    struct process_key process;
    if (!probe_process(ctx, &process))
        return 0;
    if (!path_passes((__u64)detail))
        return leave_scope();
    __u64 thread = bpf_get_current_pid_tgid();
    struct serving_thread serving = {process.start_ns, process.pid, current_thread()};
    int result = bpf_map_update_elem(&serving_threads, &thread, &serving, BPF_ANY);
    if (result != 0) {
        fail_for_update(result);
        count_lost();
    }
    return 0;
}
#endif

#endif

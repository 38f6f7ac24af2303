/*
 * Which Host headers to answer. In DNS rebinding, a web page points a name of its own at this
 * server, and the browser then lets it read the answers. Its requests still carry that name.
 */
#ifndef BPF_TAPSTAT_COMMANDS_SERVE_HOSTS_H
#define BPF_TAPSTAT_COMMANDS_SERVE_HOSTS_H

#include <tapvm/base.h>

#define MAX_HOSTS 64
#define MAX_HOST_BYTES 253

/* A zeroed one has no names. */
struct hosts {
    char names[MAX_HOSTS][MAX_HOST_BYTES + 1];
    size_t count;
};

/* Names with commas between them. A port after a name is ignored. */
tapvm_error *hosts_add(struct hosts *hosts, const char *list);

/* True for those names, and for what no DNS server can redirect: addresses and localhost. */
bool hosts_allow(const struct hosts *hosts, const char *header);

#endif

/*
 * Reads the names that systemd and the container runtimes give to cgroups, in either version:
 *
 *     systemd     /system.slice/shop.service
 *     Docker      /docker/ID                       /system.slice/docker-ID.scope
 *     podman      /libpod_parent/libpod-ID         /machine.slice/libpod-ID.scope/container
 *     containerd  /kubepods/burstable/podUID/ID    …-podUID.slice/cri-containerd-ID.scope
 *                 /NAMESPACE/ID                    …/kubepods-podUID.slice:cri-containerd:ID
 *     CRI-O       /kubepods/podUID/crio-ID         …-podUID.slice/crio-ID.scope
 *
 * Where they nest, as in a user's session or in a cluster that runs in containers, the innermost
 * counts.
 */
#include "bpf/tapstat/os/cgroup_labels.h"

#include "probes/base/array.h"
#include "probes/base/json.h"
#include "probes/base/label.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define HEX_DIGITS "0123456789abcdef"
#define CONTAINER_ID_DIGITS 64
/* The kubelet names a static pod by a hash, and any other by a UUID. */
#define POD_HASH_DIGITS 32
#define UUID_BYTES 36

static bool ends_with(const char *text, size_t size, const char *end)
{
    return size >= strlen(end) && memcmp(text + size - strlen(end), end, strlen(end)) == 0;
}

static bool find_container(const char *name, char *value)
{
    static const char *const runtimes[] = {"docker-", "libpod-",         "libpod-payload-",
                                           "crio-",   "cri-containerd-", "nerdctl-"};
    size_t size = strlen(name);
    size -= ends_with(name, size, ".scope") ? strlen(".scope") : 0;
    if (size < CONTAINER_ID_DIGITS)
        return false;
    size_t start = size - CONTAINER_ID_DIGITS;
    bool is_known = start == 0 || name[start - 1] == ':';
    for (size_t i = 0; i < COUNT_OF(runtimes); i++)
        is_known |= start == strlen(runtimes[i]) && memcmp(name, runtimes[i], start) == 0;
    if (!is_known || strspn(name + start, HEX_DIGITS) != CONTAINER_ID_DIGITS)
        return false;
    memcpy(value, name + start, CONTAINER_ID_DIGITS);
    return true;
}

/* In a slice's name a dash marks a level, so the UUID has underscores there. */
static bool find_pod(const char *name, char *value)
{
    const char *mark = strstr(name, "kubepods") ? strstr(name, "-pod") : NULL;
    const char *pod = mark ? mark + 1 : name;
    if (strncmp(pod, "pod", strlen("pod")) != 0)
        return false;
    const char *uid = pod + strlen("pod");
    size_t size = strspn(uid, HEX_DIGITS "-_");
    if ((size != UUID_BYTES && size != POD_HASH_DIGITS) || (uid[size] && uid[size] != '.'))
        return false;
    for (size_t i = 0; i < size; i++)
        value[i] = (char)(uid[i] == '_' ? '-' : uid[i]);
    return true;
}

/* systemd puts an underscore before a name that starts with one, or could be a kernel's file. */
static bool find_unit(const char *name, char *value)
{
    size_t size = strlen(name);
    if (!ends_with(name, size, ".service") && !ends_with(name, size, ".scope"))
        return false;
    snprintf(value, MAX_LABEL_BYTES + 1, "%s", name + (*name == '_'));
    return true;
}

static const struct {
    const char *key;
    bool (*find)(const char *name, char *value); /* which is zeroed */
} finders[] = {
    {LABEL_CONTAINER, find_container},
    {LABEL_POD_UID, find_pod},
    {LABEL_UNIT, find_unit},
};

/* By finder. A deeper cgroup wins, whichever hierarchy it is in. */
struct findings {
    char values[COUNT_OF(finders)][MAX_LABEL_BYTES + 1];
    size_t depths[COUNT_OF(finders)];
};

static void add_name(struct findings *findings, const char *name, size_t depth)
{
    for (size_t i = 0; i < COUNT_OF(finders); i++) {
        char value[MAX_LABEL_BYTES + 1] = "";
        if (depth > findings->depths[i] && finders[i].find(name, value)) {
            memcpy(findings->values[i], value, sizeof value);
            findings->depths[i] = depth;
        }
    }
}

static json_t *labels_of(const struct findings *findings)
{
    json_t *labels = json_object();
    for (size_t i = 0; i < COUNT_OF(finders); i++) {
        if (findings->depths[i] == 0)
            continue;
        char *value = label_value(findings->values[i]);
        labels = with_members(labels, json_pack("{ss}", finders[i].key, value));
        free(value);
    }
    return labels;
}

json_t *cgroup_labels_of_process(pid_t pid)
{
    char path[32], *line = NULL;
    snprintf(path, sizeof path, "/proc/%d/cgroup", pid);
    struct findings findings = {0};
    FILE *file = fopen(path, "re");
    for (size_t room = 0; file && getline(&line, &room, file) > 0;) {
        /* "ID:CONTROLLERS:/PATH" */
        char *rest = strchr(line, '/');
        for (size_t depth = 0; rest; depth++)
            add_name(&findings, strsep(&rest, "/\n"), depth);
    }
    free(line);
    if (file)
        fclose(file);
    return labels_of(&findings);
}

json_t *cgroup_labels_of_text(const char *text)
{
    struct findings findings = {0};
    char *copy = strdup(text);
    if (!copy)
        return NULL;
    for (char *path = copy, *end; (end = strstr(path, "//")); path = end + strlen("//")) {
        *end = '\0';
        path += strspn(path, "/");
        size_t depth = 1;
        for (const char *at = path; *at; at++)
            depth += *at == '/';
        while (path)
            add_name(&findings, strsep(&path, "/"), depth--);
    }
    free(copy);
    return labels_of(&findings);
}

#include "bpf/tapstat/commands/stacks/goroutine_report.h"

#include "bpf/tapstat/target/frame_output.h"
#include "probes/base/error.h"
#include "probes/base/json.h"
#include "probes/base/quantity.h"

#include <inttypes.h>
#include <stdlib.h>

#define MAX_PRINTED_IDS 8

static void print_heading(const struct alike_goroutines *group, FILE *file)
{
    char count[QUANTITY_TEXT_SIZE];
    if (group->ids.count == 1) {
        fprintf(file, "goroutine %" PRIu64 " [%s]", group->ids.items[0], group->state);
    } else {
        fprintf(file, "%s goroutines [%s]:", count_text(group->ids.count, count), group->state);
        for (size_t i = 0; i < group->ids.count && i < MAX_PRINTED_IDS; i++)
            fprintf(file, "%s %" PRIu64, i ? "," : "", group->ids.items[i]);
        if (group->ids.count > MAX_PRINTED_IDS)
            fputs(", ...", file);
    }
    fputs(group->is_system ? " (Go's own)\n" : "\n", file);
}

static void print_creator(const struct frame_name *creator, FILE *file)
{
    if (!creator || !creator->name)
        return;
    struct source_frame source = frame_source(creator, 0);
    fprintf(file, "        created by %s", source.function);
    if (*source.file)
        fprintf(file, " at %s:%u", source.file, source.line);
    fputc('\n', file);
}

void goroutines_print(const struct goroutine_snapshot *snapshot, FILE *file)
{
    for (size_t i = 0; i < snapshot->groups.count; i++) {
        const struct alike_goroutines *group = &snapshot->groups.items[i];
        print_heading(group, file);
        frames_print(group->frames.items, group->frames.count, file);
        if (group->is_truncated)
            fputs("        ... and outer frames, which are left out\n", file);
        print_creator(group->creator, file);
        fputc('\n', file);
    }
}

/* Takes over the object, and gives its members without the braces. NULL without memory. */
static char *members_text(json_t *object)
{
    char *text = json_dumps(object, JSON_EMBED);
    json_decref(object);
    return text;
}

static json_t *group_json(const struct alike_goroutines *group)
{
    json_t *creators = frames_json(&group->creator, group->creator != NULL);
    json_t *object =
        json_pack("{ss sb sb sO* so}", "state", group->state, "system", group->is_system,
                  "truncated", group->is_truncated, "created_by", json_array_get(creators, 0),
                  "frames", frames_json(group->frames.items, group->frames.count));
    json_decref(creators);
    return object;
}

/* The line can have hundreds of megabytes, mostly repeated, so it is never whole in memory. */
tapvm_error *goroutines_write_json(json_t *thread, const struct goroutine_snapshot *snapshot,
                                   FILE *file)
{
    char *members =
        members_text(with_members(thread, json_pack("{sb}", "goroutines_truncated",
                                                    snapshot->left_out || !snapshot->is_listed)));
    if (!members)
        return error_out_of_memory();
    fprintf(file, "{%s, \"goroutines\": [", members);
    free(members);
    for (size_t i = 0; i < snapshot->groups.count; i++) {
        const struct alike_goroutines *group = &snapshot->groups.items[i];
        members = members_text(group_json(group));
        if (!members)
            return error_out_of_memory();
        for (size_t k = 0; k < group->ids.count; k++)
            fprintf(file, "%s{\"id\": %" PRId64 ", %s}", i + k > 0 ? ", " : "",
                    (int64_t)group->ids.items[k], members);
        free(members);
    }
    fputs("]}\n", file);
    return NULL;
}

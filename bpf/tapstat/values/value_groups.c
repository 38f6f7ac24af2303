#include "bpf/tapstat/values/value_groups.h"

#include "bpf/tapstat/values/value_output.h"
#include "probes/base/error.h"
#include "probes/base/json.h"

/* Closes a stream from open_memstream, and gives its text or NULL. */
static char *finish_text(FILE *file, char **text)
{
    if (!file)
        return NULL;
    bool has_failed = ferror(file);
    if (fclose(file) == 0 && !has_failed)
        return *text;
    free(*text);
    return NULL;
}

static char *key_text(const struct value_plan *plan, const struct tapvm_usdt_capture *capture,
                      bool with_places)
{
    char *text;
    size_t size;
    FILE *file = open_memstream(&text, &size);
    if (file)
        values_print(plan, capture, file);
    for (size_t i = 0; file && with_places && i < capture->place_count; i++)
        fprintf(file, "\n%llx %x", captured_places(capture)[i].id,
                captured_places(capture)[i].offset);
    return finish_text(file, &text);
}

char *value_group_identity(const struct value_plan *plan, const struct tapvm_usdt_capture *capture)
{
    return key_text(plan, capture, true);
}

static char *frames_text(const struct named_stack *stack)
{
    char *text;
    size_t size;
    FILE *file = open_memstream(&text, &size);
    if (file)
        stack_print(stack, file);
    return finish_text(file, &text);
}

/* Takes over the text. */
static bool keep(struct rows *rows, char *text, const char **kept)
{
    *kept = text ? intern(&rows->names, text) : NULL;
    free(text);
    return *kept != NULL;
}

tapvm_error *value_group_describe(struct value_group *group, struct rows *rows,
                                  struct session *session, pid_t pid, const struct value_plan *plan,
                                  const struct tapvm_usdt_capture *capture)
{
    struct named_stack stack;
    value_stacks_name(session, pid, capture, &stack);
    bool is_kept;
    if (session->settings->format == FORMAT_JSON) {
        json_t *json = with_values(json_object(), plan, capture);
        json = plan->wants_stack ? with_stack(json, &stack) : json;
        is_kept = keep(rows, json_dumps(json, JSON_COMPACT), &group->json);
        json_decref(json);
    } else {
        is_kept = keep(rows, key_text(plan, capture, false), &group->key) &&
                  (!plan->wants_stack || keep(rows, frames_text(&stack), &group->frames));
    }
    return is_kept ? NULL : error_out_of_memory();
}

json_t *with_group(json_t *object, const struct value_group *group)
{
    return group->json ? with_members(object, json_loads(group->json, 0, NULL)) : object;
}

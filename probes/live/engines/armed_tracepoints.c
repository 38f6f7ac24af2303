#include "probes/live/engines/armed_tracepoints.h"

#include "probes/base/error.h"
#include "probes/base/set.h"
#include "probes/live/engines/captures.h"
#include "probes/live/usdt/usdt_sites.h"

#include <pthread.h>

#define MAX_ARMED 8192 /* sites, and functions */

/* It never changes, and lasts as long as its selection. */
struct armed_site {
    uint64_t id; /* its module's first function id, plus its address */
    uint64_t tag;
    struct capture_program program;
};

struct armed_tracepoints {
    struct set functions, sites; /* under `armed_lock` */
};

static pthread_rwlock_t armed_lock = PTHREAD_RWLOCK_INITIALIZER;

struct armed_tracepoints *armed_tracepoints_new(void)
{
    return calloc(1, sizeof(struct armed_tracepoints));
}

void armed_tracepoints_free(struct armed_tracepoints *armed)
{
    if (!armed)
        return;
    set_clear(&armed->functions);
    set_clear(&armed->sites);
    free(armed);
}

static const void *find(const struct set *set, uint64_t id)
{
    pthread_rwlock_rdlock(&armed_lock);
    const void *item = set_find(set, &id, sizeof id);
    pthread_rwlock_unlock(&armed_lock);
    return item;
}

/* The item starts with its id. The first of each id stays. */
static tapvm_error *add(struct set *set, const void *item, size_t size)
{
    if (find(set, *(const uint64_t *)item))
        return NULL;
    pthread_rwlock_wrlock(&armed_lock);
    void *added = set_add_within(set, MAX_ARMED, item, sizeof(uint64_t), size);
    if (added)
        memcpy(added, item, size);
    pthread_rwlock_unlock(&armed_lock);
    return added ? NULL
                 : tapvm_error_new(TAPVM_ERROR_LIMIT,
                                   "a selection has room for %d tracepoints; narrow its filter",
                                   MAX_ARMED);
}

static tapvm_error *add_site(struct armed_tracepoints *armed, json_t *item)
{
    json_int_t id, tag;
    json_t *program;
    if (json_unpack(item, "{sI sI so}", "id", &id, "tag", &tag, "program", &program) != 0)
        return usage_error("each of 'sites' needs an 'id', a 'tag' and a 'program'");
    struct armed_site site = {.id = (uint64_t)id, .tag = (uint64_t)tag};
    tapvm_error *error = capture_program_parse(program, &site.program);
    return error ? error : add(&armed->sites, &site, sizeof site);
}

tapvm_error *armed_tracepoints_add(struct armed_tracepoints *armed, const json_t *functions,
                                   const json_t *sites)
{
    if (!json_is_array(functions) || !json_is_array(sites))
        return usage_error("'functions' and 'sites' must be lists");
    tapvm_error *error = NULL;
    for (size_t i = 0; !error && i < json_array_size(sites); i++)
        error = add_site(armed, json_array_get(sites, i));
    for (size_t i = 0; !error && i < json_array_size(functions); i++) {
        const json_t *item = json_array_get(functions, i);
        uint64_t id = (uint64_t)json_integer_value(item);
        error = json_is_integer(item) ? add(&armed->functions, &id, sizeof id)
                                      : usage_error("'functions' is not a list of ids");
    }
    return error;
}

unsigned armed_tracepoints_revision(const struct armed_tracepoints *armed)
{
    pthread_rwlock_rdlock(&armed_lock);
    unsigned count = (unsigned)armed->functions.count;
    pthread_rwlock_unlock(&armed_lock);
    return count;
}

bool armed_tracepoints_use(const struct armed_tracepoints *armed, tapvm_function *function)
{
    return find(&armed->functions, tapvm_function_id(function)) != NULL;
}

void armed_tracepoints_hit(const struct armed_tracepoints *armed, const tapvm_frame *frame,
                           uint64_t selection)
{
    struct call_entry entry;
    if (!call_entry_read(&entry, frame))
        return;
    /* After wasm-opt, Go's tables are of no use. A frame that starts with a site is a true one. */
    tapvm_guest_view *guest = &entry.source.guest;
    if (guest->has_frame && !guest->frame_bytes)
        guest->frame_bytes = guest->results_offset = COUNT_OF(entry.arguments) * sizeof(uint64_t);
    uint64_t address = capture_read(&entry.source, CAPTURE_argument, 0).address;
    uint64_t first_id = tapvm_function_id(tapvm_frame_function(frame)) & ~(uint64_t)UINT32_MAX;
    const struct armed_site *site =
        address <= UINT32_MAX ? find(&armed->sites, first_id + address) : NULL;
    if (!site)
        return;
    if (site->program.wants_stack)
        call_entry_read_stack(&entry, frame);
    /* The stack starts at the tracepoint, and not in the function that stands for it. */
    if (entry.source.place_count > 0) {
        entry.source.places++;
        entry.source.place_count--;
    }
    struct capture capture;
    capture_begin(&capture, &site->program, &entry.source);
    usdt_fire_captured__tracepoint(site->tag, capture_end(&capture, NULL, selection));
}

void armed_tracepoints_after_fork_in_child(void)
{
    pthread_rwlock_init(&armed_lock, NULL);
}

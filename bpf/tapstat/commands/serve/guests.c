/* Bounds the number of guests. What is dropped of one goes to another, so that sums stay exact. */
#include "bpf/tapstat/commands/serve/guests.h"

#include "bpf/tapstat/target/target_labels.h"

#include <sys/param.h>

#define MAX_GUESTS 4096
#define MAX_PROCESS_GUESTS 256
#define MAX_ENDED_GUESTS 200
/* Those with the pid 0, besides the one that takes all the rest. */
#define MAX_SUMMED_GUESTS 200
#define MAX_RANKED_ROWS 100000

struct process_guests {
    uint32_t pid, count;
};

static struct process_guests *guests_of(struct guests *guests, uint32_t pid)
{
    return set_add(&guests->processes, &pid, sizeof pid, sizeof(struct process_guests));
}

/* NULL if there is no room, unless `is_forced`. */
static struct guest *find_or_add(struct guests *guests, struct row_key key, bool is_forced)
{
    struct guest *guest = rows_find(&guests->rows, &key);
    if (guest || (!is_forced && key.pid && guests->rows.all.count >= MAX_GUESTS))
        return guest;
    struct process_guests *own = guests_of(guests, key.pid);
    if (!own || (!is_forced && own->count >= (key.pid ? MAX_PROCESS_GUESTS : MAX_SUMMED_GUESTS)))
        return NULL;
    guest = rows_find_or_add(&guests->rows, &key, sizeof *guest);
    if (!guest)
        return NULL;
    own->count++;
    guest->last_sample = guests->sample;
    for (size_t i = 0; i < RANKED_COUNT; i++)
        guest->rankings[i] = ranking_empty();
    return guest;
}

static struct row_key rest_key(uint32_t pid)
{
    return (struct row_key){.pid = pid, .module = OTHER_NAME};
}

struct guest *guests_find_rest(struct guests *guests, uint32_t pid)
{
    return find_or_add(guests, rest_key(pid), true);
}

struct guest *guests_find(struct guests *guests, const struct origin *origin)
{
    char room[MAX_LABEL_BYTES + 1];
    struct row_key key = {.pid = origin->process.pid,
                          .id = origin->labels.module,
                          .module = origin->module ? sheet_shorten(origin->module, room) : NULL};
    struct guest *guest = find_or_add(guests, key, false);
    if (!guest)
        return find_or_add(guests, rest_key(key.pid), guests->rows.all.count < MAX_GUESTS)
                   ?: guests_find_rest(guests, 0);
    /* The ids rise with time, and a collection may hold tallies from before a move. */
    if (origin->labels.cgroups > guest->cgroups_id) {
        json_decref(guest->labels);
        guest->labels =
            target_labels_sent(guests->session->names, &origin->process, origin->labels);
        guest->cgroups_id = origin->labels.cgroups;
    }
    return guest;
}

void guests_rank(struct guests *guests, struct sheet *ranking, struct row_key names, uint32_t tier,
                 const struct tally *tally)
{
    size_t count = sheet_count(ranking);
    guests->unranked_count +=
        !ranking_add(ranking, names, tier, tally, guests->ranked_rows < MAX_RANKED_ROWS);
    guests->ranked_rows += sheet_count(ranking) - count;
}

static void release(struct guest *guest)
{
    json_decref(guest->labels);
    for (size_t i = 0; i < RANKED_COUNT; i++)
        rows_clear(&guest->rankings[i].rows);
}

/* To the guest that stands for the earlier processes with this module and these labels. */
static void bequeath(struct guests *guests, const struct guest *guest)
{
    char *labels = json_dumps(guest->labels, JSON_SORT_KEYS);
    struct guest *heir =
        find_or_add(guests, (struct row_key){.module = guest->key.module, .group = labels}, false);
    free(labels);
    if (heir && !heir->labels)
        heir->labels = json_incref(guest->labels);
    if (!heir && !(heir = guests_find_rest(guests, 0)))
        return;
    heir->state = GUEST_ENDED;
    heir->last_sample = MAX(heir->last_sample, guest->last_sample);
    heir->last_unix_ns = MAX(heir->last_unix_ns, guest->last_unix_ns);
    for (size_t sample = 0; sample < SAMPLE_COUNT; sample++)
        for (size_t i = 0; i < FIGURE_COUNT; i++)
            heir->history[sample][i] += guest->history[sample][i];
    for (size_t i = 0; i < RANKED_COUNT; i++)
        ranking_merge(&heir->rankings[i], &guest->rankings[i], NULL, SIZE_MAX);
}

static int by_worth(const void *left_row, const void *right_row)
{
    const struct guest *left = left_row, *right = right_row;
    if (guest_has_ended(left) != guest_has_ended(right))
        return guest_has_ended(left) ? 1 : -1;
    if (!guest_has_ended(left))
        return ASCENDING(left->key.pid, right->key.pid);
    return larger_first(left->failure[0] != 0, right->failure[0] != 0)
               ?: larger_first(left->last_sample, right->last_sample);
}

static void drop(struct guests *guests, struct guest *guest)
{
    struct process_guests *own = guests_of(guests, guest->key.pid);
    if (own && --own->count == 0)
        set_remove(&guests->processes, own);
    release(guest);
    rows_remove(&guests->rows, guest);
}

/* One that failed stays for as long as there is room, and any other while the charts show it. */
static void drop_ended(struct guests *guests)
{
    size_t ended = 0;
    for (size_t i = 0; i < guests->rows.all.count; i++)
        ended += guest_has_ended(guests_at(guests, i)) && guests_at(guests, i)->key.pid;
    for (size_t i = guests->rows.all.count; i-- > 0;) {
        struct guest *guest = guests_at(guests, i);
        if (!guest_has_ended(guest))
            continue;
        bool is_charted = guest->key.module && guests->sample - guest->last_sample < SAMPLE_COUNT;
        bool has_room = !guest->key.pid || ended <= MAX_ENDED_GUESTS;
        if (has_room && (is_charted || guest->failure[0]))
            continue;
        ended -= guest->key.pid != 0;
        if (is_charted)
            bequeath(guests, guest);
        drop(guests, guest);
    }
}

/* Leaves half of the room free, so that a newly hot row always has a chance. */
static void advance_rankings(struct guests *guests)
{
    size_t busy = 0;
    for (size_t i = 0; i < guests->rows.all.count; i++)
        for (size_t j = 0; j < RANKED_COUNT; j++)
            busy += sheet_count(&guests_at(guests, i)->rankings[j]) > 0;
    size_t share = MAX_RANKED_ROWS / 2 / MAX(busy, 1);
    guests->ranked_rows = 0;
    for (size_t i = 0; i < guests->rows.all.count; i++) {
        for (size_t j = 0; j < RANKED_COUNT; j++) {
            struct sheet *ranking = &guests_at(guests, i)->rankings[j];
            ranking_advance(ranking, guests->sample, share);
            guests->ranked_rows += sheet_count(ranking);
        }
    }
}

void guests_end_sample(struct guests *guests)
{
    for (size_t i = 0; i < guests->rows.all.count; i++) {
        struct guest *guest = guests_at(guests, i);
        memcpy(guest->history[guests->sample % SAMPLE_COUNT], guest->figures,
               sizeof guest->figures);
        memset(guest->figures, 0, FIRST_SIZE * sizeof *guest->figures);
    }
    rows_sort(&guests->rows, by_worth);
    drop_ended(guests);
    rows_sort(&guests->rows, by_worth);
    advance_rankings(guests);
    guests->sampled_count = guests->rows.all.count;
    guests->sample++;
}

void guests_free(struct guests *guests)
{
    for (size_t i = 0; i < guests->rows.all.count; i++)
        release(guests_at(guests, i));
    rows_clear(&guests->rows);
    set_clear(&guests->processes);
}

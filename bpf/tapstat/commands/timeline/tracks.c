/* A span keeps its duration, and moves by as much as it takes to hold what ended within it. */
#include "bpf/tapstat/commands/timeline/tracks.h"

#include "probes/base/clock.h"

#include <sys/param.h>

/* A VM whose clock is further off than this is in a time namespace of its own. */
#define MOST_DELAY_NS NS_PER_S

bool track_place(struct track *track, uint64_t seen_ns, uint64_t duration_ns, uint64_t entered_ns,
                 uint64_t *start_ns)
{
    uint64_t start = seen_ns - MIN(duration_ns, seen_ns);
    if (entered_ns && entered_ns < start && start - entered_ns < MOST_DELAY_NS)
        start = entered_ns;
    struct span held = {.start_ns = UINT64_MAX};
    while (track->outermost.count > 0) {
        struct span last = track->outermost.items[track->outermost.count - 1];
        if (last.end_ns <= start)
            break;
        held = (struct span){last.start_ns, MAX(held.end_ns, last.end_ns)};
        track->outermost.count--;
    }
    if (held.end_ns > start + duration_ns)
        start = held.end_ns - duration_ns;
    *start_ns = MIN(start, held.start_ns);
    return ARRAY_PUSH(&track->outermost, ((struct span){*start_ns, *start_ns + duration_ns}));
}

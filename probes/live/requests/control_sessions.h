/*
 * The VM's end of the control channel: the door that tracers find, and their sessions. Callers hold
 * the engines' lock, except where a comment says otherwise.
 */
#ifndef PROBES_LIVE_REQUESTS_CONTROL_SESSIONS_H
#define PROBES_LIVE_REQUESTS_CONTROL_SESSIONS_H

#include <tapvm/base.h>

/* Makes a door, unless there is one that the host has not closed. */
tapvm_error *sessions_open_door(void);

/* Closes the door and ends every session. Safe in a forked child, whose parent keeps them. */
void sessions_close_all(void);

/* Whether its tracer follows the frames of this process from outside. */
void sessions_set_sampler(const void *session, bool samples);

enum wait_occasion {
    WAIT_BEFORE_UNLOAD = 1 << 0,
    WAIT_AFTER_LOAD = 1 << 1,
    WAIT_AFTER_LINKED_LOAD = 1 << 2, /* of a unit whose symbols are in files that nobody has read */
    WAIT_FOR_MEMORIES = 1 << 3,      /* when the reply to `memories` has changed */
};

/* From now on sessions_linger waits for this session's tracer, on those occasions too. */
void sessions_wait_for(const void *session, unsigned occasions, unsigned seconds);
/* Whether any has asked for that. Needs no lock. */
bool sessions_may_linger(void);
/*
 * Knocks on each such session, and waits until its tracer closes what it got. The lock is let go
 * meanwhile, so that the watcher can answer. A tracer that is too slow is not waited for again.
 */
void sessions_linger(enum wait_occasion occasion);

/* For the watcher, without the lock: waits at most until the deadline, and serves what arrives. */
void sessions_serve(uint64_t deadline_ns);

#endif

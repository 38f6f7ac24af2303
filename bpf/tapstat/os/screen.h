/* The whole terminal, for a live view. A process has one at most. */
#ifndef BPF_TAPSTAT_OS_SCREEN_H
#define BPF_TAPSTAT_OS_SCREEN_H

#include "bpf/tapstat/os/loop.h"

struct screen;

/* `draw` runs after each key and each change of size, and on screen_update. */
struct screen_view {
    void (*draw)(void *context, struct screen *screen, int height);
    void (*press)(void *context, int character);
    void *context;
};

/*
 * Takes over standard output, and standard input if that is a terminal. Until it is closed,
 * messages show in its last line. *screen is NULL if the terminal cannot move its cursor.
 */
tapvm_error *screen_open(struct loop *loop, const struct screen_view *view, struct screen **screen);

/* Restores the terminal, and prints the messages that came meanwhile. Accepts NULL. */
void screen_close(struct screen *screen);

/* `repaints` mends whatever another program has written over it. */
void screen_update(struct screen *screen, bool repaints);

/* For `draw`: the next line, of printable text, which is cut to fit. */
void screen_add_line(struct screen *screen, const char *text, bool is_heading);

#endif

/* ncurses, driven by the event loop. */
#include "bpf/tapstat/os/screen.h"

#include "probes/base/error.h"
#include "probes/command/message.h"

#include <curses.h>
#include <errno.h>
#include <locale.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define CONTROL_L 12

struct screen {
    SCREEN *terminal;
    struct screen_view view;
    struct loop *loop;
    struct watch key_watch, resize_watch;
    int next_line;

    FILE *messages; /* NULL when they go elsewhere than the terminal */
    char *message_text;
    size_t message_size;
};

/* ncurses notices a new size only while it waits for a key, which the loop never lets it do. */
static int resize_fd = -1;

static void note_resize(int number)
{
    (void)number;
    int saved_errno = errno;
    eventfd_write(resize_fd, 1);
    errno = saved_errno;
}

void screen_add_line(struct screen *screen, const char *text, bool is_heading)
{
    int line = screen->next_line++;
    /* Unlike adding, inserting does not wrap. */
    mvinsstr(line, 0, text);
    if (is_heading)
        mvchgat(line, 0, -1, A_REVERSE, 0, NULL);
}

static void show_last_message(struct screen *screen)
{
    if (!screen->messages || fflush(screen->messages) != 0 || screen->message_size == 0)
        return;
    const char *text = screen->message_text, *end = text + screen->message_size - 1;
    const char *previous_end = memrchr(text, '\n', (size_t)(end - text));
    const char *start = previous_end ? previous_end + 1 : text;
    mvinsnstr(LINES - 1, 0, start, (int)(end - start));
}

void screen_update(struct screen *screen, bool repaints)
{
    erase();
    screen->next_line = 0;
    screen->view.draw(screen->view.context, screen, LINES - 1);
    show_last_message(screen);
    clearok(stdscr, repaints);
    refresh();
}

static tapvm_error *read_keys(void *context)
{
    struct screen *screen = context;
    bool repaints = false;
    for (int key; (key = getch()) != ERR;) {
        repaints |= key == CONTROL_L;
        screen->view.press(screen->view.context, key);
    }
    screen_update(screen, repaints);
    return NULL;
}

static tapvm_error *resize(void *screen)
{
    eventfd_t count;
    eventfd_read(resize_fd, &count);
    struct winsize size;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row > 0 && size.ws_col > 0)
        resize_term(size.ws_row, size.ws_col);
    screen_update(screen, true);
    return NULL;
}

static void restore_terminal(void)
{
    endwin();
}

static tapvm_error *watch_terminal(struct screen *screen)
{
    screen->key_watch = (struct watch){read_keys, screen};
    screen->resize_watch = (struct watch){resize, screen};
    resize_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    sigaction(SIGWINCH, &(struct sigaction){.sa_handler = note_resize, .sa_flags = SA_RESTART},
              NULL);
    tapvm_error *error = loop_watch(screen->loop, resize_fd, &screen->resize_watch);
    if (!error && isatty(STDIN_FILENO))
        error = loop_watch(screen->loop, STDIN_FILENO, &screen->key_watch);
    return error;
}

static SCREEN *open_terminal(void)
{
    setlocale(LC_CTYPE, "");
    SCREEN *terminal = newterm(NULL, stdout, stdin);
    if (terminal && !tigetstr("cup")) {
        endwin();
        delscreen(terminal);
        return NULL;
    }
    return terminal;
}

tapvm_error *screen_open(struct loop *loop, const struct screen_view *view, struct screen **screen)
{
    struct screen *new = *screen = malloc(sizeof *new);
    if (!new)
        return error_out_of_memory();
    *new = (struct screen){.terminal = open_terminal(), .view = *view, .loop = loop};
    if (!new->terminal) {
        free(new);
        *screen = NULL;
        return NULL;
    }
    cbreak();
    noecho();
    curs_set(0);
    keypad(stdscr, true);
    nodelay(stdscr, true);
    set_escdelay(0);
    typeahead(-1);
    loop_before_forced_exit(restore_terminal);
    if (isatty(STDERR_FILENO))
        new->messages = open_memstream(&new->message_text, &new->message_size);
    message_divert(new->messages);
    screen_update(new, false);
    return watch_terminal(new);
}

void screen_close(struct screen *screen)
{
    if (!screen)
        return;
    (void)signal(SIGWINCH, SIG_DFL);
    close(resize_fd);
    loop_unwatch(screen->loop, STDIN_FILENO);
    endwin();
    loop_before_forced_exit(NULL);
    /* ncurses has a handler for Ctrl-Z, which would take the screen again. */
    (void)signal(SIGTSTP, SIG_DFL);
    delscreen(screen->terminal);
    message_divert(NULL);
    if (screen->messages && fclose(screen->messages) == 0)
        fputs(screen->message_text, stderr);
    free(screen->message_text);
    free(screen);
}

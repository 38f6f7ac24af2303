/*
 * The file that -o names. A regular file keeps what it holds until all that is to replace it has
 * found room. One thread at a time may use a destination.
 */
#ifndef PROBES_REPORT_DESTINATION_H
#define PROBES_REPORT_DESTINATION_H

#include <stdbool.h>
#include <stddef.h>

struct destination {
    const char *path; /* borrowed */
    int fd;           /* -1 while there is no such file yet */
    bool is_pending;  /* a regular file, or none, that has had no new contents so far */
    bool is_new;      /* made here, and so removed if it is closed while pending */
};

/* Those that return an int give 0 or an errno value. */

/* Checks that `path` can be written, and changes nothing. Close it in any case. */
int destination_open(struct destination *destination, const char *path);
int destination_close(struct destination *destination);

/* Makes an empty file if there is none, so that a reader can follow it. */
int destination_create(struct destination *destination);

/* Gives a pending file its new contents. Later writes to `fd` add to them. */
int destination_overwrite(struct destination *destination, const char *bytes, size_t size);

/* A file without a name, to gather a report in. The caller closes it. */
int destination_open_draft(const struct destination *destination, int *draft);

/* Like destination_overwrite, from a draft. If `is_final`, nothing more may be written. */
int destination_adopt(struct destination *destination, int draft, bool is_final);

#endif

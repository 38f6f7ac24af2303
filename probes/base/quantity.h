/* Durations, sizes and counts, as people type and read them. */
#ifndef PROBES_BASE_QUANTITY_H
#define PROBES_BASE_QUANTITY_H

#include <tapvm/base.h>

/*
 * All three ignore spaces around the number and letter case, and fail with a usage error that
 * quotes the text. Zero is accepted; the caller knows whether it makes sense.
 */

/* "250ms", "1.5s", "2m", "1h", "7d", "1m30s", also "ns" and "us". A bare number is seconds. */
tapvm_error *duration_parse(const char *text, uint64_t *duration_ns);
/* "4096", "64K", "64M", "64MB", "1.5GiB". Every unit is a power of 1024. */
tapvm_error *size_parse(const char *text, uint64_t *bytes);
/* A whole decimal number. */
tapvm_error *count_parse(const char *text, uint64_t *count);

#define QUANTITY_TEXT_SIZE 32

/* Each returns `text`: "1.5 ms", "64 MiB" and "1,234,567". The first two keep three digits. */
char *duration_text(uint64_t duration_ns, char text[static QUANTITY_TEXT_SIZE]);
char *size_text(uint64_t bytes, char text[static QUANTITY_TEXT_SIZE]);
char *count_text(uint64_t count, char text[static QUANTITY_TEXT_SIZE]);

#endif

/* The service's work: a sales report on orders that are generated from a seed. */
#ifndef SERVICE_REPORT_H
#define SERVICE_REPORT_H

#include <stddef.h>

/* Holds the longest report. */
#define REPORT_MAX_BYTES 16384

/*
 * Answers a query such as "seed=7&orders=500&top=3" with a JSON document. Returns NULL, or else
 * what is wrong with the query.
 */
const char *build_report(char *query, char json[REPORT_MAX_BYTES]);

#endif

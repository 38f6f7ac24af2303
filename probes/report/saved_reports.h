/* Reads back a file of JSON reports, whether one a line or laid out by another tool. */
#ifndef PROBES_REPORT_SAVED_REPORTS_H
#define PROBES_REPORT_SAVED_REPORTS_H

#include <jansson.h>
#include <tapvm/base.h>

typedef tapvm_error *saved_report_visitor(void *data, const json_t *report);

/*
 * Visits each report in the file, which is standard input for "-". An error gets the file's name
 * and the report's line before it. `not_a_report` is the message for text that is no JSON.
 */
tapvm_error *saved_reports_read(const char *path, const char *not_a_report,
                                saved_report_visitor *visit, void *data);

/* The name that errors give the file. */
const char *saved_reports_name(const char *path);

/* NULL if the member is missing or is no string. */
const char *saved_text_at(const json_t *object, const char *key);
/* -1 unless the member is a whole number from 0. Other tools may write one as 12.0. */
int64_t saved_count_at(const json_t *object, const char *key);

#endif

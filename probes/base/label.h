/* What a label's key and value may be. A set of labels is a JSON object of strings. */
#ifndef PROBES_BASE_LABEL_H
#define PROBES_BASE_LABEL_H

#include <tapvm/base.h>

#define MAX_GIVEN_LABELS 16
#define MAX_LABEL_KEY_BYTES 63
#define MAX_LABEL_BYTES 256

#define LABEL_BUILD_ID "build_id"
#define LABEL_CONTAINER "container"
#define LABEL_POD_UID "pod_uid"
#define LABEL_UNIT "unit"

/* Whether tapvm or tapstat finds this label's value for itself. */
bool label_is_found(const char *key);

/* Fails unless a host may give a label of this key: valid in Prometheus, and not built in. */
tapvm_error *label_check_key(const char *key);
tapvm_error *label_check_all(const tapvm_label *labels, size_t count);

/*
 * Printable `text`, or else its start in `room`, followed by "..." and a checksum of the whole, so
 * that long values stay apart.
 */
const char *label_shorten(const char *text, char room[static MAX_LABEL_BYTES + 1],
                          uint32_t (*checksum)(const void *bytes, size_t size));

/* Any text as a value: printable and short. From malloc; NULL without memory. */
char *label_value(const char *text);

#endif

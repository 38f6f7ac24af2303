/* What a tracer may ask on the control channel. */
#ifndef PROBES_LIVE_REQUESTS_REQUEST_TABLE_H
#define PROBES_LIVE_REQUESTS_REQUEST_TABLE_H

#include <jansson.h>
#include <tapvm/base.h>

/*
 * Runs on the watcher, under the engines' lock. `session` stands for the tracer. On success the
 * caller releases *reply.
 */
tapvm_error *requests_answer(const void *session, json_t *request, json_t **reply);

#endif

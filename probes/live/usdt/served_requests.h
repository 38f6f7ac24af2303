/* Fires the probes of the requests that a host serves. */
#ifndef PROBES_LIVE_USDT_SERVED_REQUESTS_H
#define PROBES_LIVE_USDT_SERVED_REQUESTS_H

#include <tapvm/runtime.h>

void served_request_start(tapvm_request_event *event);
bool served_request_is_counted(const tapvm_request_event *event);
void served_request_done(const tapvm_request_event *event);

#endif

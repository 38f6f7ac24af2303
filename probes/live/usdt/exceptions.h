/* Fires exception__throw and exception__catch, which need nothing in a guest's code. */
#ifndef PROBES_LIVE_USDT_EXCEPTIONS_H
#define PROBES_LIVE_USDT_EXCEPTIONS_H

#include <tapvm/runtime.h>

/* Of these tapvm_events. */
bool exceptions_have_tracer(unsigned events);
void exceptions_fire(const tapvm_exception_event *event);

#endif

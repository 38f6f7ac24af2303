/* Fires exception__throw and exception__catch, which need nothing in a guest's code. */
#ifndef PROBES_LIVE_USDT_EXCEPTIONS_H
#define PROBES_LIVE_USDT_EXCEPTIONS_H

#include "probes/core/runtime_hooks.h"

bool exceptions_have_tracer(bool is_catch);
void exceptions_fire(const struct exception_event *event);

#endif

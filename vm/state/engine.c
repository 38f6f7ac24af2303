/* An engine's warnings. */
#include "vm/state/engine.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void engine_warn(const tapvm_engine *engine, const char *format, ...)
{
    CHECK(held_locks < LOCK_ENGINE);
    if (!engine->options.on_warning)
        return;
    char *message;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&message, format, arguments) < 0)
        message = NULL;
    va_end(arguments);
    engine->options.on_warning(engine->options.warning_data, message ? message : "out of memory");
    free(message);
}

void engine_stop_compiling(tapvm_engine *engine, const char *problem)
{
    if (atomic_exchange(&engine->tiering, TAPVM_TIERING_INTERPRETED) != TAPVM_TIERING_INTERPRETED)
        engine_warn(engine, "%s", problem);
}

void engine_stop_optimising(tapvm_engine *engine, const char *problem)
{
    if (!atomic_exchange(&engine->lacks_optimiser, true))
        engine_warn(engine, "%s", problem);
}

/* A unit's name and labels, laid out as the probes pass them: see struct tapvm_usdt_module. */
#ifndef PROBES_CORE_UNIT_IDENTITY_H
#define PROBES_CORE_UNIT_IDENTITY_H

#include <tapvm/language.h>
#include <tapvm/usdt.h>

/* Gives the name, for unit_identity_free. NULL without memory. The labels have been checked. */
char *unit_identity_new(const tapvm_unit_options *options);
/* Accepts NULL. */
void unit_identity_free(char *name);

static inline const struct tapvm_usdt_module *unit_identity(const char *name)
{
    return (const struct tapvm_usdt_module *)(const void *)name - 1;
}

#endif

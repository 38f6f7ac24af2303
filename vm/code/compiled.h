/*
 * Loaded machine code, and the choice of which of it a function's calls run.
 *
 * Code fits while every function in it needs what it was compiled for. Code that stops fitting is
 * taken out of service, and its frames leave at their next poll. Unless a comment says otherwise,
 * call these with the engine's lock held.
 */
#ifndef VM_CODE_COMPILED_H
#define VM_CODE_COMPILED_H

#include <tapvm/compilation.h>

#include "vm/code/recipe.h"
#include "vm/state/store.h"

#define REASON_INSTRUMENTATION "instrumentation changed"
#define REASON_BETTER_CODE "better code"
#define REASON_STRESS "stress test"
#define REASON_UNLOADED "not needed any more"

struct membership {
    struct compiled *code;
    struct function *function;
    LIST_ENTRY(membership) link; /* in that function, which thousands may have inlined */
};

/* After it is loaded only the links and epochs change, and a job may take its image's twin. */
struct compiled {
    struct recipe recipe;
    struct image image;
    const uint8_t *address;
    uint64_t job; /* 0 for precompiled code */

    LIST_ENTRY(compiled) link, retired_link;
    uint64_t retired_epoch; /* 0 while its function keeps it */
    uint64_t pinned_epoch;
    uint64_t named_until_ns;
    struct membership members[]; /* one for each of image.functions */
};

/*
 * Without the lock: makes the image's code ready to run, and known to stack walks. NULL without
 * memory. Either way the caller frees what is left of the image.
 */
struct compiled *compiled_load(const struct recipe *recipe, struct image *image, uint64_t job);

/* Makes it its function's code for its variant, and puts it in service if it fits. */
void compiled_keep(struct compiled *code);

/* With or without the lock, on a thread that has the code on its stack or just loaded it. */
bool compiled_fits(const struct compiled *code);

/* Whether the code, which may be NULL, has a twin, and no function in it has probes by now. */
bool compiled_offers_twin(const struct compiled *code);

/* Where a call from compiled code goes. */
const uint8_t *compiled_entry_point(const struct function *function);

/* NULL when the address is in none of this engine's code. */
struct compiled *compiled_at(tapvm_engine *engine, uintptr_t address);

static inline const struct native_site *compiled_site_at(const struct compiled *code,
                                                         uintptr_t address)
{
    return image_site_at(&code->image, (uint32_t)(address - (uintptr_t)code->address));
}

/*
 * Without the lock: both, for code that the store's own thread is running. It remembers its
 * answers, since an exception polls in each frame that it meets. Good until the next call.
 */
const struct polled_site *compiled_poll_at(tapvm_store *store, uintptr_t address);

/* Notes that a function's needs changed. Nothing switches until compiled_apply_changes. */
void compiled_note_change(struct function *function);
void compiled_apply_changes(tapvm_engine *engine);

/* Frees the retired code that no stack has held since that epoch.  */
void compiled_sweep(tapvm_engine *engine, uint64_t oldest_epoch);
void compiled_unload(tapvm_module *module, const char *cause);

/* With or without the lock: an event about this recipe, for the caller to finish and fire. */
tapvm_compilation compilation_event(tapvm_compilation_event event, const struct recipe *recipe,
                                    uint64_t job);
void compilation_fire(const tapvm_compilation *event);

#endif

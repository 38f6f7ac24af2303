/*
 * Probes mark sites in guest code, and instruments attached to them hear those sites run. A site is
 * an instruction, named by its offset, or a function, named by TAPVM_WHOLE_FUNCTION.
 *
 * Everything here may be called from any thread, and from any callback declared here. Probes and
 * their instruments end with their unit; probers, listeners and the tag trap with the instrumenter.
 *
 * What removes a callback (dispose, unregister, remove, clear) returns once no other thread is
 * inside it, so its data can then be freed. The exception is a thread that is blocked inside it in
 * removing a callback that the caller is in. All accept a NULL handle.
 */
#ifndef TAPVM_PROBE_H
#define TAPVM_PROBE_H

#include <tapvm/code.h>

typedef struct tapvm_probe tapvm_probe;
typedef struct tapvm_instrument tapvm_instrument;
typedef struct tapvm_prober tapvm_prober;
typedef struct tapvm_listener tapvm_listener;

/*
 * Gives the site's one probe, which adds nothing to the code until it has an instrument. A failure
 * changes nothing, names the site, and is TAPVM_ERROR_NO_SUCH_SITE, TAPVM_ERROR_NOT_INSTRUMENTABLE
 * or TAPVM_ERROR_LITE_PROBED.
 */
TAPVM_API tapvm_error *tapvm_probe_at(tapvm_function *function, uint32_t offset,
                                      tapvm_probe **probe);
/* Whether tapvm_probe_at would succeed. */
TAPVM_API bool tapvm_can_probe(tapvm_function *function, uint32_t offset);

TAPVM_API tapvm_function *tapvm_probe_function(const tapvm_probe *probe);
TAPVM_API uint32_t tapvm_probe_offset(const tapvm_probe *probe);
/* NULL for a whole function. */
TAPVM_API const tapvm_opcode *tapvm_probe_opcode(const tapvm_probe *probe);
TAPVM_API tapvm_source tapvm_probe_source(const tapvm_probe *probe);

/*
 * Any callback may be NULL. They run on the guest's thread, in order of attaching. An instrument
 * hears a return only if it was attached at the enter.
 */
typedef struct tapvm_instrument_options {
    size_t size; /* sizeof this struct, so that it can grow */
    void *data;
    void (*on_enter)(void *data, const tapvm_frame *frame);
    /* Before control leaves the instruction; for a call, after the callee has returned. */
    void (*on_return)(void *data, const tapvm_frame *frame, const tapvm_value *results,
                      size_t result_count);
    /* A trap, an exit or a host function's error unwinds the site. Not called for a kill. */
    void (*on_exceptional_return)(void *data, const tapvm_frame *frame, const tapvm_error *error);
    const char *name; /* the cause given when this instrument invalidates code; copied */
    /* After either of those two returns. `error` is NULL for the first kind. */
    void (*on_any_return)(void *data, const tapvm_frame *frame, const tapvm_error *error);
} tapvm_instrument_options;

/* `instrument` may be NULL, for one that stays as long as the unit. */
TAPVM_API tapvm_error *tapvm_instrument_attach(tapvm_probe *probe,
                                               const tapvm_instrument_options *options,
                                               tapvm_instrument **instrument);
TAPVM_API void tapvm_instrument_dispose(tapvm_instrument *instrument);

/*
 * From a callback: once the site's other instruments have heard this event, the guest's call ends
 * with TAPVM_ERROR_KILLED and `reason` as its message. Does nothing in an exceptional return.
 */
TAPVM_API void tapvm_frame_kill(const tapvm_frame *frame, const char *reason);

/*
 * A lite probe calls one receiver on entering a site, for as long as the unit lives. It is cheaper
 * than an instrument, and exposes no probe. It fails like tapvm_probe_at, and with
 * TAPVM_ERROR_USAGE where there is a probe already.
 */
typedef void tapvm_lite_receiver(void *data, const tapvm_frame *frame);
TAPVM_API tapvm_error *tapvm_probe_lite(tapvm_function *function, uint32_t offset,
                                        tapvm_lite_receiver *receiver, void *data);
/* The same with an instrument's callbacks, so that it can hear returns of both kinds. */
TAPVM_API tapvm_error *tapvm_probe_lite_with(tapvm_function *function, uint32_t offset,
                                             const tapvm_instrument_options *options);

/* A tag is known by its address, and must outlive the probes that carry it: make it static. */
typedef struct tapvm_tag {
    const char *name;
    const char *description;
} tapvm_tag;

typedef enum tapvm_standard_tag_id {
    TAPVM_TAG_FUNCTION,
    TAPVM_TAG_CALL,
    TAPVM_TAG_LOOP,
    TAPVM_TAG_BRANCH,
    TAPVM_TAG_MEMORY_ACCESS,
    TAPVM_TAG_STATEMENT, /* needs source lines */
} tapvm_standard_tag_id;

/* NULL past the last. */
TAPVM_API const tapvm_tag *tapvm_standard_tag(tapvm_standard_tag_id id);

/* Adding a tag that the probe already has does nothing. */
TAPVM_API tapvm_error *tapvm_probe_add_tag(tapvm_probe *probe, const tapvm_tag *tag);
/* The value stays the caller's. Another value for a tag that is there is TAPVM_ERROR_USAGE. */
TAPVM_API tapvm_error *tapvm_probe_add_tag_value(tapvm_probe *probe, const tapvm_tag *tag,
                                                 void *value);
/* NULL if the probe lacks the tag, or the tag a value. */
TAPVM_API void *tapvm_probe_tag_value(const tapvm_probe *probe, const tapvm_tag *tag);
TAPVM_API bool tapvm_probe_has_tag(const tapvm_probe *probe, const tapvm_tag *tag);
/* In order of tagging; NULL past the last. */
TAPVM_API const tapvm_tag *tapvm_probe_tag(const tapvm_probe *probe, size_t index);

typedef struct tapvm_prober_options {
    size_t size;
    void *data;
    /* Gets each function with a body as it is loaded, added or relisted. An error fails that. */
    tapvm_error *(*visit)(void *data, tapvm_function *function);
    /* Also visit the units that are already loaded. An error there fails the registration. */
    bool visit_loaded;
} tapvm_prober_options;

/* `prober` may be NULL. Unregistering leaves the probes and tags that it made. */
TAPVM_API tapvm_error *tapvm_prober_register(tapvm_instrumenter *instrumenter,
                                             const tapvm_prober_options *options,
                                             tapvm_prober **prober);
/* Applies one standard tag, or with NULL all of them, to units loaded already and later. */
TAPVM_API tapvm_error *tapvm_prober_register_standard(tapvm_instrumenter *instrumenter,
                                                      const tapvm_tag *only, tapvm_prober **prober);
TAPVM_API void tapvm_prober_unregister(tapvm_prober *prober);

/* Any callback may be NULL. They run on the thread that probes. Lite probes are not heard. */
typedef struct tapvm_listener_options {
    size_t size;
    void *data;
    /* Around the probers' visit to a unit. */
    void (*on_probing_start)(void *data, tapvm_unit *unit);
    void (*on_probing_end)(void *data, tapvm_unit *unit);
    void (*on_probe)(void *data, tapvm_probe *probe);
    void (*on_tag)(void *data, tapvm_probe *probe, const tapvm_tag *tag);
    /* Right after on_tag, for every tag. `value` is NULL for one that has none. */
    void (*on_tag_value)(void *data, tapvm_probe *probe, const tapvm_tag *tag, void *value);
} tapvm_listener_options;

/* `listener` may be NULL. */
TAPVM_API tapvm_error *tapvm_listener_add(tapvm_instrumenter *instrumenter,
                                          const tapvm_listener_options *options,
                                          tapvm_listener **listener);
TAPVM_API void tapvm_listener_remove(tapvm_listener *listener);

/* In order of unit, and then of creation. The caller passes `items` to free(). */
typedef struct tapvm_probe_list {
    tapvm_probe **items;
    size_t count;
} tapvm_probe_list;

/* Both ends are included. A column of 0 is the line's start in `first` and its end in `last`. */
typedef struct tapvm_source_section {
    const char *file; /* a whole path or its last components; NULL is any file */
    uint32_t first_line, first_column;
    uint32_t last_line, last_column;
} tapvm_source_section;

/* The source that the site stands for. False where the language does not say where that ends. */
TAPVM_API bool tapvm_probe_extent(const tapvm_probe *probe, tapvm_source_section *extent);

/* A NULL tag finds every probe. */
TAPVM_API tapvm_error *tapvm_probes_with_tag(tapvm_instrumenter *instrumenter, const tapvm_tag *tag,
                                             tapvm_probe_list *found);
TAPVM_API tapvm_error *tapvm_probes_at_line(tapvm_instrumenter *instrumenter, const char *file,
                                            uint32_t line, tapvm_probe_list *found);
TAPVM_API tapvm_error *tapvm_probes_in_section(tapvm_instrumenter *instrumenter,
                                               const tapvm_source_section *section,
                                               tapvm_probe_list *found);

/*
 * The tag trap fires on entering any probe with the tag, before its instruments, even if the probe
 * is tagged later. Setting a second one, or clearing none, is TAPVM_ERROR_USAGE.
 */
typedef void tapvm_tag_trap(void *data, tapvm_probe *probe, const tapvm_frame *frame);
TAPVM_API tapvm_error *tapvm_tag_trap_set(tapvm_instrumenter *instrumenter, const tapvm_tag *tag,
                                          tapvm_tag_trap *trap, void *data);
TAPVM_API tapvm_error *tapvm_tag_trap_clear(tapvm_instrumenter *instrumenter);

#endif
